// Calls, and the built-in functions that are not elementwise: reductions, `index`, `matmul` and
// `transfer`. Functions have their own namespace, so a local named `sum` hides nothing.
#include "sema/checker.h"

#include <string.h>

static int count_plain(const Node *call) {
    int count = 0;
    while (count < call->items.count && call->items.items[count]->kind != NODE_LABELED)
        count++;
    return count;
}

bool split_arguments(Sema *sema, const Node *call, int count, Nodes *plain, Nodes *labeled) {
    int given = count_plain(call);
    *plain = (Nodes){call->items.items, given};
    Nodes rest = {0};
    if (given < call->items.count)
        rest = (Nodes){call->items.items + given, call->items.count - given};
    if (labeled)
        *labeled = rest;
    else if (!read_options(sema, rest, NULL, 0, false, NULL))
        return false;
    if (given != count)
        sema_error(sema, DIAG_ARGUMENTS, call->span, "`%s` takes %d argument%s, but is given %d",
                   call->name, count, count == 1 ? "" : "s", given);
    return given == count;
}

bool refuse_in_shorthand(Sema *sema, Span span) {
    if (sema->at->is_shorthand)
        diag_help(sema_error(sema, DIAG_MISPLACED, span,
                             "a whole-tensor expression cannot reduce, nor call a function that "
                             "contracts"),
                  "write the `grid` and its loop yourself");
    return sema->at->is_shorthand;
}

// The axis among `type`'s that a window, a named dimension or a length stands for.
static const Axis *find_axis(Value value, const TileType *type) {
    if (value.kind == VALUE_WINDOW)
        return value.window->axis;
    if (value.kind == VALUE_EXTENT && value.axis)
        return value.axis;
    bool is_number = value.kind == VALUE_NUMBER;
    if (!is_number && value.extent->kind != EXTENT_CONSTANT)
        return NULL;
    const char *name = is_number ? value.const_name : value.extent->name;
    Wide length = is_number ? value.number.integer : value.extent->value;
    const Axis *by_length = NULL;
    for (int d = 0; d < type->rank; d++) {
        const Axis *axis = type->axes[d];
        if (axis->window || axis->length != length)
            continue;
        if (name && axis->name && strcmp(name, axis->name) == 0)
            return axis;
        if (!name || !axis->name)
            by_length = axis;
    }
    return by_length;
}

static bool drop_axis(Sema *sema, const Node *node, const TileType *whole, TileType *type) {
    Value value = check_expr(sema, node);
    if (value.kind != VALUE_WINDOW && value.kind != VALUE_EXTENT && value.kind != VALUE_NUMBER) {
        sema_expected(sema, value, "an axis");
        return false;
    }
    int position = axis_position(type, find_axis(value, type));
    if (position < 0) {
        diag_note(sema_error(sema, DIAG_AXIS_MISMATCH, node->span,
                             "the tile has no axis `%s` to reduce", sema_excerpt(sema, node->span)),
                  "its axes are %s", axes_text(sema, whole));
        return false;
    }
    TileType rest = {type->element};
    for (int d = 0; d < type->rank; d++)
        if (d != position)
            rest.axes[rest.rank++] = type->axes[d];
    *type = rest;
    return true;
}

// Without `over:`, every axis goes.
static bool reduced_type(Sema *sema, const Node *over, const TileType *whole, TileType *type) {
    *type = over ? *whole : (TileType){whole->element};
    if (!over)
        return true;
    if (over->value->kind != NODE_LIST)
        return drop_axis(sema, over->value, whole, type);
    bool ok = true;
    for (int i = 0; i < over->value->items.count; i++)
        ok &= drop_axis(sema, over->value->items.items[i], whole, type);
    return ok;
}

static Value check_reduction(Sema *sema, const Node *call, Math math) {
    Value value;
    if (count_plain(call) == 2 && check_math_call(sema, call, &value))
        return value;
    Nodes plain, labeled;
    const Node *over;
    if (refuse_in_shorthand(sema, call->span) ||
        !split_arguments(sema, call, 1, &plain, &labeled) ||
        !read_options(sema, labeled, (const char *[]){"over"}, 1, false, &over))
        return POISON;
    value = value_to_tile(sema, check_expr(sema, plain.items[0]), NULL);
    if (!check_arithmetic(sema, value))
        return POISON;
    const Format *format = value.op->type.element;
    if ((math == MATH_AND || math == MATH_OR) != (format == FORMAT(BOOL))) {
        diag_help(sema_error(sema, DIAG_BAD_OPERAND, call->span, "`%s` does not apply to %s",
                             call->name, format->name),
                  format == FORMAT(BOOL) ? "convert with `as i32`"
                                         : "compare first, as in `x != 0`");
        return POISON;
    }
    TileType type;
    if (!reduced_type(sema, over, &value.op->type, &type))
        return POISON;
    if (type.rank == value.op->type.rank)
        return tile_value(value.op, call->span);
    // A running sum in 16 bits would soon stop growing.
    if (math == MATH_ADD && format_is_float(format) && format->bits < 32)
        type.element = FORMAT(F32);
    const Op *operand = op_convert(sema, value.op, type.element, call->span);
    const Op *reduced = op_add(sema, (Op){OP_REDUCE, .span = call->span, .type = type,
                                          .operands = {operand}, .math = math});
    return tile_value(op_convert(sema, reduced, format, call->span), call->span);
}

static Value check_index(Sema *sema, const Node *call) {
    Nodes plain;
    if (!split_arguments(sema, call, 1, &plain, NULL))
        return POISON;
    Value value = check_expr(sema, plain.items[0]);
    if (value.kind == VALUE_WINDOW && !value.window->axis)
        return value_to_tile(sema, value, NULL);
    const Axis *axis = NULL;
    if (value.kind == VALUE_WINDOW || (value.kind == VALUE_EXTENT && value.axis)) {
        axis = value.kind == VALUE_WINDOW ? value.window->axis : value.axis;
    } else if (value.kind == VALUE_EXTENT || value.kind == VALUE_NUMBER) {
        const Extent *extent = value_to_extent(sema, value);
        axis = extent ? axis_of_dimension(sema, extent, &(TileType){0}, value.span) : NULL;
    } else {
        sema_expected(sema, value, "a window or a constant dimension");
    }
    if (!axis || !check_in_grid(sema, call->span, "a tile"))
        return POISON;
    return tile_value(
        op_add(sema, (Op){OP_INDEX, .span = call->span, .type = {FORMAT(I32), 1, {axis}}}),
        call->span);
}

static Value check_matmul_call(Sema *sema, const Node *call) {
    Nodes plain;
    if (!split_arguments(sema, call, 2, &plain, NULL) || refuse_in_shorthand(sema, call->span))
        return POISON;
    Value left = check_expr(sema, plain.items[0]), right = check_expr(sema, plain.items[1]);
    return apply_matmul(sema, left, right, call);
}

static Value check_transfer(Sema *sema, const Node *call) {
    Nodes plain;
    if (!split_arguments(sema, call, 2, &plain, NULL))
        return POISON;
    Value value = value_to_tile(sema, check_expr(sema, plain.items[0]), NULL);
    Node memory = {NODE_LABELED, .name = "transfer", .value = plain.items[1]};
    if (read_option_word(sema, &memory, (const char *[]){"shared"}, 1) < 0 ||
        value.kind == VALUE_ERROR || !check_in_grid(sema, call->span, "a `transfer`"))
        return POISON;
    value.op = op_unary(sema, OP_TRANSFER, value.op, value.op->type, call->span);
    return operand_guard(sema, value, (Nodes){0});
}

static Value check_stray_quantize(Sema *sema, const Node *call) {
    diag_help(sema_error(sema, DIAG_BAD_QUANTIZE, call->name_span,
                         "`quantize` must be the whole right side of a store to a scaled tensor"),
              "the destination's type says how to quantize: `y[m, n] = quantize(tile);`");
    return POISON;
}

static const struct {
    const char *name;
    Value (*check)(Sema *sema, const Node *call); // NULL for a reduction
    Math reduction;
} builtins[] = {
    {"sum", NULL, MATH_ADD},       {"min", NULL, MATH_MIN},      {"max", NULL, MATH_MAX},
    {"any", NULL, MATH_OR},        {"all", NULL, MATH_AND},      {"index", check_index},
    {"matmul", check_matmul_call}, {"transfer", check_transfer}, {"quantize", check_stray_quantize},
};

static void report_unknown_function(Sema *sema, const Node *call) {
    Diagnostic *error =
        sema_error(sema, DIAG_UNKNOWN_NAME, call->name_span, "unknown function `%s`", call->name);
    Suggestion suggestion = {call->name};
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        suggestion_consider(&suggestion, builtins[i].name);
    suggest_math_functions(&suggestion);
    for (int i = 0; i < sema->declarations.count && sema->diags->dropped_count == 0; i++)
        if (sema->declarations.items[i]->node->kind == NODE_FN)
            suggestion_consider(&suggestion, sema->declarations.items[i]->name);
    const Format *format = format_spelled_elsewhere(call->name);
    if (format)
        diag_help(error, "a conversion is written `x as %s`", format->name);
    else
        suggestion_offer(&suggestion, error);
}

Value check_call(Sema *sema, const Node *call) {
    const Binding *declared = scope_find_declaration(sema, call->name);
    if (declared && declared->node->kind == NODE_FN)
        return inline_function(sema, declared->node, call);
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (strcmp(builtins[i].name, call->name) == 0)
            return builtins[i].check ? builtins[i].check(sema, call)
                                     : check_reduction(sema, call, builtins[i].reduction);
    Value result = POISON;
    if (check_math_call(sema, call, &result) || (declared && declared->node->kind == NODE_BROKEN))
        return result;
    if (scope_find(sema, call->name))
        return FAIL(sema, DIAG_WRONG_KIND, call->name_span, "`%s` is not a function", call->name);
    report_unknown_function(sema, call);
    return POISON;
}
