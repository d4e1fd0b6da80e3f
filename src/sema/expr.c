// Expressions: the walk itself, how each kind of value becomes a tile, `as`, and the fields.
#include "sema/checker.h"

#include <string.h>

static Value window_to_tile(Sema *sema, Value value) {
    const Window *window = value.window;
    if (!window->axis)
        return tile_value(op_window_bound(sema, OP_WINDOW_START, window, value.span), value.span);
    diag_help(sema_expected(sema, value, "a value"),
              "`index(%s)` is a tile of its positions, and `%s.start` is the first", window->name,
              window->name);
    return POISON;
}

static Value tensor_to_tile(Sema *sema, Value value) {
    Selection place;
    if (tensor_value_type(sema, value).rank == 0)
        return place_at(sema, value, NULL, value.span, &place) ? place_load(sema, &place) : POISON;
    diag_help(sema_expected(sema, value, "a tile"),
              "inside a `grid`, index it with windows, as in `%s[...]`",
              sema_excerpt(sema, value.span));
    return POISON;
}

Value value_to_tile(Sema *sema, Value value, const Format *format) {
    Span span = value.span;
    switch (value.kind) {
    case VALUE_TILE:
        return value;
    case VALUE_NUMBER:
        format = format ? format : number_default_format(value.number);
        if (!check_data_format(sema, format, span))
            return POISON;
        return tile_value(number_to_op(sema, value, format), span);
    case VALUE_EXTENT:
        return tile_value(op_extent(sema, value.extent, span), span);
    case VALUE_WINDOW:
        return window_to_tile(sema, value);
    case VALUE_VARIABLE:
        return tile_value(op_add(sema, (Op){OP_READ, .span = span, .type = value.variable->type,
                                            .variable = value.variable}),
                          span);
    case VALUE_TENSOR:
        return tensor_to_tile(sema, value);
    default:
        sema_expected(sema, value, "a value");
        return POISON;
    }
}

Value value_snapshot(Sema *sema, Value value) {
    bool stays = value.kind == VALUE_NUMBER || value.kind == VALUE_EXTENT ||
                 value.kind == VALUE_WINDOW || value.kind == VALUE_TABLE ||
                 value.kind == VALUE_FIELD ||
                 (value.kind == VALUE_TENSOR &&
                  (!sema->at->grid || tensor_value_type(sema, value).rank > 0));
    return stays ? value : value_to_tile(sema, value, NULL);
}

// A number that does not fit is converted from a format that holds it, as a run-time value would
// be.
static const Format *format_before_cast(Number number, const Format *to) {
    const Format *const choices[] = {to, FORMAT(BOOL), FORMAT(I32), FORMAT(I64), FORMAT(U64)};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (number_fits(number, choices[i]))
            return choices[i];
    return FORMAT(F64);
}

static Value check_cast(Sema *sema, const Ast *node) {
    Value value = check_expr(sema, node->left);
    const Format *format = check_format(sema, node->type, NULL);
    if (!format || !check_data_format(sema, format, node->type->span))
        return POISON;
    value = value_to_tile(
        sema, value, value.kind == VALUE_NUMBER ? format_before_cast(value.number, format) : NULL);
    if (value.kind == VALUE_ERROR)
        return POISON;
    const Op *converted = op_convert(sema, value.op, format, node->span);
    if (converted == value.op)
        return value;
    if (value.clauses.until == UNTIL_MMA) {
        diag_note_at(sema_error(sema, DIAG_CLAUSES_CONFLICT, node->span,
                                "`as` decodes an operand that is to stay quantized until the mma"),
                     value.clauses.until_span, "`until: mma` is stated here");
        return POISON;
    }
    // The result is a new tile. Of what was stated, only the kind of instruction still applies.
    Value result = tile_value(converted, node->span);
    result.clauses = (Clauses){.leaf = value.clauses.leaf,
                               .leaf_span = value.clauses.leaf_span,
                               .fast_sum = value.clauses.fast_sum,
                               .promote_span = value.clauses.promote_span};
    return result;
}

static Value transpose(Sema *sema, Value value, const Ast *node) {
    if (value.kind == VALUE_TENSOR)
        return view_transposed(sema, value);
    value = value_to_tile(sema, value, NULL);
    if (value.kind == VALUE_ERROR || value.op->type.rank < 2)
        return value;
    TileType type = value.op->type;
    type.axes[type.rank - 1] = value.op->type.axes[type.rank - 2];
    type.axes[type.rank - 2] = value.op->type.axes[type.rank - 1];
    value.op = axes_view(sema, value.op, &type, node->span);
    return operand_guard(sema, value, (AstList){0});
}

// `x as torch.float16` reads as a field of a conversion.
static bool refuse_foreign_format(Sema *sema, const Ast *field) {
    const Ast *type = field->left->kind == AST_CAST ? field->left->type : NULL;
    if (!type || type->span.end != field->left->span.end || scope_find(sema, type) ||
        format_named(type->name, strlen(type->name)))
        return false;
    Suggestion suggestion = {.best = format_spelled_elsewhere(field->name)};
    Span span = span_join(type->span, field->name_span);
    return suggestion.best &&
           suggestion_offer(&suggestion,
                            sema_error(sema, DIAG_UNKNOWN_NAME, span, "unknown format `%s.%s`",
                                       type->name, field->name),
                            span);
}

static Value check_field(Sema *sema, const Ast *node) {
    if (refuse_foreign_format(sema, node))
        return POISON;
    Value value = check_expr(sema, node->left);
    if (value.kind == VALUE_ERROR)
        return POISON;
    if (value.kind == VALUE_PART)
        return check_part_field(sema, value.merge, node);
    if (value.kind != VALUE_WINDOW)
        return strcmp(node->name, "T") == 0 ? transpose(sema, value, node)
                                            : check_plane(sema, value, node);
    bool is_start = strcmp(node->name, "start") == 0;
    if (!is_start && strcmp(node->name, "end") != 0) {
        Suggestion suggestion = {node->name};
        suggestion_consider_word(&suggestion, "start");
        suggestion_consider_word(&suggestion, "end");
        suggestion_offer(&suggestion,
                         sema_error(sema, DIAG_UNKNOWN_NAME, node->name_span,
                                    "a window has `.start` and `.end`, but no `.%s`", node->name),
                         node->name_span);
        return POISON;
    }
    OpKind kind = is_start ? OP_WINDOW_START : OP_WINDOW_END;
    return tile_value(op_window_bound(sema, kind, value.window, node->span), node->span);
}

static Value divide_window(Sema *sema, const Window *window, Value by, Span span) {
    int64_t divisor;
    if (!value_to_constant(sema, by, "a window's divisor", 1, MAX_TILE_LENGTH, &divisor))
        return POISON;
    window = window_divided(sema, window, divisor, span);
    return window ? (Value){VALUE_WINDOW, .window = window} : POISON;
}

static Value check_binary(Sema *sema, const Ast *node) {
    Value left = check_expr(sema, node->left), right = check_expr(sema, node->right);
    if (node->op == OPERATOR_DIV && left.kind == VALUE_WINDOW && left.window->axis)
        return divide_window(sema, left.window, right, node->span);
    if (node->op != OPERATOR_MATMUL)
        return apply_operator(sema, node, left, right);
    return refuse_in_shorthand(sema, node->span) ? POISON : apply_matmul(sema, left, right, node);
}

static Value check_literal(Sema *sema, const Ast *node) {
    Value value = {VALUE_NUMBER, node->span};
    if (number_parse(sema->arena, node->name, &value.number))
        return value;
    return FAIL(sema, DIAG_BAD_LITERAL, node->span, "this number does not fit 64 bits");
}

static Value check_tuple(Sema *sema, const Ast *node) {
    Value *parts = ARENA_ARRAY(sema->arena, Value, node->items.count);
    for (int i = 0; i < node->items.count; i++)
        parts[i] = value_snapshot(sema, check_expr(sema, node->items.items[i]));
    return (Value){VALUE_TUPLE, .parts = parts, .part_count = node->items.count};
}

static Value evaluate(Sema *sema, const Ast *node) {
    VEC_FOR (substitute, &sema->at->substitutes)
        if (substitute->node == node)
            return substitute->place ? place_load(sema, substitute->place) : substitute->value;
    switch (node->kind) {
    case AST_BROKEN:
        return POISON;
    case AST_NUMBER:
        return check_literal(sema, node);
    case AST_NAME:
        return check_name(sema, node, "name");
    case AST_UNARY:
        return apply_operator(sema, node, check_expr(sema, node->left), POISON);
    case AST_BINARY:
        return check_binary(sema, node);
    case AST_CAST:
        return check_cast(sema, node);
    case AST_FIELD:
        return check_field(sema, node);
    case AST_INDEX:
        return check_indexing(sema, node);
    case AST_TUPLE:
        return check_tuple(sema, node);
    case AST_COLON:
        return node->left ? check_slice(sema, node) : (Value){VALUE_COLON};
    case AST_ASSIGN:
        return check_atomic_value(sema, node);
    case AST_CALL:
        return check_call(sema, node);
    default:
        return FAIL(sema, DIAG_WRONG_KIND, node->span, "expected a single value, found `%s`",
                    sema_excerpt(sema, node->span));
    }
}

Value check_expr(Sema *sema, const Ast *node) {
    if (!sema_enter(sema, node->span))
        return POISON;
    Value value = evaluate(sema, node);
    sema_leave(sema);
    sema->failures += value.kind == VALUE_ERROR;
    value.span = node->span;
    return value;
}
