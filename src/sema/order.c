// The built-in functions whose results follow the order of an axis: `sort`, `argsort`, `top_k` and
// `scan`.
#include "sema/builtin.h"

// The operand and its axis, or an operation without operands after an error.
static Op check_sorting(Sema *sema, const Ast *call, const char *option, const Ast **found) {
    const Ast *options[2] = {0};
    Value value = check_tile_call(sema, call, (const char *[]){"over", option}, 2, options);
    *found = options[1];
    if (value.kind == VALUE_ERROR)
        return (Op){0};
    const Format *format = value.op->type.element;
    if (format->bits > 32 || format == FORMAT(BOOL)) {
        diag_help(sema_error(sema, DIAG_BAD_OPERAND, call->span, "`%s` does not apply to %s",
                             call->name, format->name),
                  "convert it to a number of at most 32 bits");
        return (Op){0};
    }
    const Axis *axis = check_over(sema, call, options[0], &value.op->type);
    return (Op){OP_SORT,
                .span = call->span,
                .type = value.op->type,
                .operands = {axis ? value.op : NULL},
                .whole = axis,
                .outer = axis};
}

static Value add_sorting(Sema *sema, Op parts, OpKind kind) {
    parts.kind = kind;
    parts.type.element = kind == OP_SORT ? parts.type.element : FORMAT(I32);
    return parts.operands[0] ? tile_value(op_add(sema, parts), parts.span) : POISON;
}

static Value sort_whole(Sema *sema, const Ast *call, OpKind kind) {
    const Ast *descending;
    Op parts = check_sorting(sema, call, "descending", &descending);
    parts.descends = read_switch(sema, descending);
    return add_sorting(sema, parts, kind);
}

Value check_sort(Sema *sema, const Ast *call) {
    return sort_whole(sema, call, OP_SORT);
}

Value check_argsort(Sema *sema, const Ast *call) {
    return sort_whole(sema, call, OP_ARGSORT);
}

Value check_top_k(Sema *sema, const Ast *call) {
    const Ast *count;
    Op parts = check_sorting(sema, call, "count", &count);
    if (!parts.operands[0])
        return POISON;
    if (!count)
        return FAIL(sema, DIAG_ARGUMENTS, call->span, "`top_k` needs `count:` and a constant");
    parts.outer = check_new_axis(sema, count->value, &parts.type, NULL);
    if (!parts.outer)
        return POISON;
    if (parts.outer->window || parts.outer->length > parts.whole->length ||
        axis_position(&parts.type, parts.outer) >= 0)
        return FAIL(sema, DIAG_OUT_OF_RANGE, count->value->span,
                    "`count` must be a constant of at most %d that is no axis of the tile",
                    parts.whole->length);
    parts.type.axes[axis_position(&parts.type, parts.whole)] = parts.outer;
    parts.descends = true;
    Value *results = ARENA_ARRAY(sema->arena, Value, 2);
    results[0] = add_sorting(sema, parts, OP_SORT);
    results[1] = add_sorting(sema, parts, OP_ARGSORT);
    return (Value){VALUE_TUPLE, .parts = results, .part_count = 2};
}

enum { MOST_SCANNED = 8 };

// Tiles of the same axes that are scanned together.
typedef struct Scanned {
    int count;
    const Op *tiles[MOST_SCANNED];
} Scanned;

static Value call_by_name(Sema *sema, const Ast *name, const Op *const *tiles, int count) {
    Ast *call = ARENA_NEW(sema->arena, Ast);
    *call = *name;
    call->kind = AST_CALL;
    int earlier = sema->at->substitutes.count;
    for (int i = 0; i < count; i++) {
        Ast *argument = arena_copy(sema->arena, name, sizeof *name);
        VEC_PUSH(sema->arena, &call->items, argument);
        VEC_PUSH(sema->arena, &sema->at->substitutes,
                 (Substitute){argument, tile_value(tiles[i], name->span)});
    }
    Value result = check_expr(sema, call);
    sema->at->substitutes.count = earlier;
    return result;
}

// One level of Sklansky's tree: the second of each two runs takes in the total of the first.
static bool double_runs(Sema *sema, const Ast *function, const Axis *axis, int run, Scanned *all) {
    Span span = function->span;
    const Op *arguments[2 * MOST_SCANNED] = {0};
    for (int i = 0; i < all->count; i++) {
        const Op *own = arguments[all->count + i] = all->tiles[i];
        arguments[i] = op_add(sema, (Op){OP_CARRY, .span = span, .type = own->type,
                                         .operands = {own}, .whole = axis, .offset = run});
    }
    Value result = call_by_name(sema, function, arguments, 2 * all->count);
    bool is_tuple = result.kind == VALUE_TUPLE;
    if (result.kind != VALUE_ERROR && (is_tuple ? result.part_count : 1) != all->count)
        result = FAIL(sema, DIAG_ARGUMENTS, span, "`%s` must give a result for each of %d tiles",
                      function->name, all->count);
    const Op *position = op_index(sema, axis, span), *zero = op_integer(sema, FORMAT(I32), 0, span);
    if (axis->window)
        position = op_math(sema, MATH_SUB, position,
                           op_window_bound(sema, OP_WINDOW_START, axis->window, span), NULL, span);
    const Op *bit =
        op_math(sema, MATH_AND, position, op_integer(sema, FORMAT(I32), run, span), NULL, span);
    const Op *is_second = op_math(sema, MATH_NE, bit, zero, NULL, span);
    for (int i = 0; i < all->count && result.kind != VALUE_ERROR; i++) {
        const TileType *type = &all->tiles[i]->type;
        Value part = value_to_tile(sema, is_tuple ? result.parts[i] : result, type->element);
        const Op *grown = check_element(sema, part, &(Type){.tensor = {type->element}})
                              ? axes_fit(sema, part.op, type, span)
                              : NULL;
        if (!grown)
            return false;
        all->tiles[i] =
            op_add(sema, (Op){OP_MATH, .span = span, .type = *type,
                              .operands = {is_second, grown, all->tiles[i]}, .math = MATH_SELECT});
    }
    return result.kind != VALUE_ERROR;
}

static bool read_scanned(Sema *sema, const Ast *node, Scanned *all) {
    Value value = check_expr(sema, node);
    all->count = value.kind == VALUE_TUPLE ? value.part_count : 1;
    if (all->count > MOST_SCANNED) {
        sema_error(sema, DIAG_LIMIT, node->span, "a scan takes at most %d tiles", MOST_SCANNED);
        return false;
    }
    for (int i = 0; i < all->count; i++) {
        Value tile = value_to_tile(sema, value.kind == VALUE_TUPLE ? value.parts[i] : value, NULL);
        if (!check_arithmetic(sema, tile))
            return false;
        all->tiles[i] = tile.op;
    }
    TileType axes;
    if (!axes_unify(sema, all->tiles, all->count, &axes, node->span))
        return false;
    for (int i = 0; i < all->count; i++)
        all->tiles[i] = axes_view(sema, all->tiles[i], &axes, node->span);
    return true;
}

Value check_scan(Sema *sema, const Ast *call) {
    AstList plain, labeled;
    const Ast *options[2];
    Scanned all;
    if (refuse_in_shorthand(sema, call->span) ||
        !split_arguments(sema, call, 1, &plain, &labeled) ||
        !read_options(sema, labeled, (const char *[]){"over", "with"}, 2, false, options))
        return POISON;
    if (!options[1] || options[1]->value->kind != AST_NAME)
        return FAIL(sema, DIAG_ARGUMENTS, call->span, "`scan` needs `with:` and a function's name");
    const Axis *axis = read_scanned(sema, plain.items[0], &all)
                           ? check_over(sema, call, options[0], &all.tiles[0]->type)
                           : NULL;
    if (!axis)
        return POISON;
    for (int run = 1; run < axis->length; run *= 2)
        if (!double_runs(sema, options[1]->value, axis, run, &all))
            return POISON;
    Value *results = ARENA_ARRAY(sema->arena, Value, all.count);
    for (int i = 0; i < all.count; i++)
        results[i] = tile_value(all.tiles[i], call->span);
    return all.count == 1 ? *results
                          : (Value){VALUE_TUPLE, .parts = results, .part_count = all.count};
}
