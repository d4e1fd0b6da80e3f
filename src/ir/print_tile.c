// Prints the tile IR: an operation a line, but for constants and the like, which stand in place.
#include "ir/printer.h"

static Filler fill_op;

static bool is_inline(const Op *op) {
    return op->kind <= OP_WINDOW_END && !op->name;
}

static void print_operand(Printer *printer, const Op *op) {
    if (is_inline(op))
        print_syntax(printer, op_syntax(op), true, fill_op, op);
    else
        text_printf(printer->out, "%s", value_name(printer, op->id, op->name));
}

static const char *plane_name(const Param *param, int plane) {
    Plane planes[MAX_PLANES];
    tensor_planes(&param->type, planes);
    return planes[plane].name;
}

static void print_access(Printer *printer, const Access *access) {
    Text *out = printer->out;
    text_printf(out, "%s", access->param->name);
    if (access->plane != ALL_PLANES)
        text_printf(out, ".%s", plane_name(access->param, access->plane));
    text_printf(out, "[");
    for (int d = 0; d < access->rank; d++) {
        const Index *index = &access->indices[d];
        text_printf(out, "%s", d ? ", " : "");
        if (index->value)
            print_operand(printer, index->value);
        if (index->window || index->axis)
            text_printf(out, "%s%s", index->value ? " + " : "",
                        index->window ? index->window->name : axis_name(out->arena, index->axis));
    }
    text_printf(out, "]");
}

static void print_window(Printer *printer, const Window *window) {
    text_printf(printer->out, "%s in ", window->name);
    print_operand(printer, window->begin);
    text_printf(printer->out, "..");
    print_operand(printer, window->end);
    print_window_length(printer, window);
}

static void print_header(Printer *printer, const Op *op) {
    if (op->kind == OP_FOR && !op->is_while)
        print_window(printer, op->window);
    if (op->proceeds)
        text_printf(printer->out, "%s while %s", op->is_while ? "ever," : ",", op->proceeds->name);
    for (int i = 0; i < op->operand_count; i++) {
        text_printf(printer->out, i ? ".." : ", only ");
        print_operand(printer, op->operands[i]);
    }
    VEC_FOR (window, &op->windows) {
        text_printf(printer->out, "%s", window > op->windows.items ? ", " : "");
        print_window(printer, *window);
    }
    if (op->kind == OP_GRID && grid_deal(op)) {
        text_printf(printer->out, ", dealt to ");
        print_window(printer, grid_deal(op)->job);
    }
}

static const char *axes_text(Arena *arena, const TileType *type, bool with_lengths) {
    Text text = {arena};
    for (int d = 0; d < type->rank; d++)
        text_printf(&text, with_lengths ? "%s%s %d" : "%s%s", d ? ", " : "",
                    axis_name(arena, type->axes[d]), type->axes[d]->length);
    return text_string(&text);
}

// The placeholders that are one word.
static const char *word_for(Arena *arena, const Op *op, char placeholder) {
    switch (placeholder) {
    case 'p':
        return op->param->name;
    case 'e':
        return extent_string(arena, op->extent);
    case 'w':
        return op->window->name;
    case 'x':
        return op->variable->name;
    case 'f':
        return op->type.element->name;
    case 's':
        return axes_text(arena, &op->type, false);
    case 'r':
        return reduction_name(op->math);
    case 'o':
        return arena_printf(arena, "%d", op->offset);
    case 'd':
        return op->descends ? "descending" : "ascending";
    case 'u':
        return update_name(arena, op->combine);
    case 'k':
        return axis_name(arena, op->contracted);
    case 'h':
        return axis_name(arena, op->whole);
    default:
        return op->kind == OP_LOOKUP ? op->table->name
               : op->kind == OP_FIELD
                   ? op->field->name
                   : plane_name(op->operands[0]->scaled->access.param, op->plane);
    }
}

static void fill_op(Printer *printer, const void *subject, char placeholder) {
    const Op *op = subject;
    if (placeholder >= '0' && placeholder <= '2') {
        print_operand(printer, op->operands[placeholder - '0']);
    } else if (placeholder == '?') {
        for (int i = op->kind == OP_QUANTIZE; i < op->operand_count; i++) {
            text_printf(printer->out, ", ");
            print_operand(printer, op->operands[i]);
        }
    } else if (placeholder == 'c') {
        print_constant(printer, op->type.element, op->real, op->integer);
    } else if (placeholder == 'a') {
        print_access(printer, &op->access);
    } else if (placeholder == 't') {
        print_quoted(printer, op->text);
    } else if (placeholder == 'l') {
        print_header(printer, op);
    } else {
        text_printf(printer->out, "%s", word_for(printer->out->arena, op, placeholder));
    }
}

static const char *type_of(Arena *arena, const Op *op) {
    const char *element = op->type.element->name;
    if (op->type.rank == 0)
        return element;
    return arena_printf(arena, "%s%s[%s]", op->scaled ? "scaled " : "", element,
                        axes_text(arena, &op->type, true));
}

static void print_block(Printer *printer, const Block *block) {
    printer->depth++;
    VEC_FOR (item, block) {
        const Op *op = *item;
        bool yields = op->kind < OP_WRITE && op->type.element;
        if (is_inline(op))
            continue;
        begin_line(printer);
        if (yields)
            text_printf(printer->out, "%s = ", value_name(printer, op->id, op->name));
        print_syntax(printer, op_syntax(op), false, fill_op, op);
        text_append(printer->out, ":", op->kind >= OP_IF);
        end_line(printer, yields ? type_of(printer->out->arena, op) : NULL, op->span);
        if (op->kind >= OP_IF)
            print_block(printer, &op->body);
        if (op->kind == OP_IF && op->otherwise.count > 0) {
            text_printf(printer->out, "%*selse:\n", 2 * printer->depth, "");
            print_block(printer, &op->otherwise);
        }
        if (op->kind == OP_FOR && op->merge) {
            text_printf(printer->out, "%*smerge:\n", 2 * printer->depth, "");
            print_block(printer, &op->merge->body);
        }
    }
    printer->depth--;
}

void print_kernel(const Kernel *kernel, Text *out) {
    Printer printer = {out, .source = kernel->span.source,
                       .names = ARENA_ARRAY(out->arena, const char *, kernel->op_count)};
    text_printf(out, "kernel %s:\n", kernel->name);
    VEC_FOR (param, &kernel->params)
        text_printf(out, "  parameter %s: %s%s\n", (*param)->name, (*param)->is_mut ? "mut " : "",
                    (*param)->is_tensor ? tensor_type_string(out->arena, &(*param)->type)
                                        : (*param)->type.element->name);
    print_block(&printer, &kernel->body);
}
