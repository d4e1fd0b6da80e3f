// Splits an axis in two, and merges two into one. `split`, `halves`, `join` and `concat` are such a
// reshape with an axis of length 2, whose positions are picked or stacked with `select`.
#include "sema/builtin.h"

#include "support/checked.h"

#include <math.h>

// Position p of `whole` is position p / inner->length of `outer`, and the remainder of `inner`.
typedef struct Cut {
    const Axis *whole, *outer, *inner;
} Cut;

static bool check_cut(Sema *sema, Cut cut, Span span) {
    const char *whole = axis_text(sema, cut.whole);
    if (cut.inner->window || !is_power_of_two(cut.inner->length)) {
        sema_error(sema, DIAG_BAD_RESHAPE, span,
                   "the inner part of `%s` must be a constant power of two, but is `%s`", whole,
                   axis_text(sema, cut.inner));
        return false;
    }
    if (cut.whole->window) {
        const Window *outer = window_divided(sema, cut.whole->window, cut.inner->length, span);
        if (outer && outer->axis != cut.outer)
            sema_error(sema, DIAG_BAD_RESHAPE, span, "the outer part of `%s` is `%s`, not `%s`",
                       whole, outer->name, axis_text(sema, cut.outer));
        if (!outer || outer->axis != cut.outer)
            return false;
    }
    if (cut.outer->window && !cut.whole->window)
        sema_error(sema, DIAG_BAD_RESHAPE, span, "the window `%s` is not a part of `%s`",
                   cut.outer->name, whole);
    else if ((int64_t)cut.outer->length * cut.inner->length != cut.whole->length)
        sema_error(sema, DIAG_BAD_RESHAPE, span, "`%s` has %d positions, not %d times %d", whole,
                   cut.whole->length, cut.outer->length, cut.inner->length);
    else if (cut.outer == cut.whole || cut.inner == cut.whole || cut.inner->length == 1)
        sema_error(sema, DIAG_BAD_RESHAPE, span, "this does not divide `%s`", whole);
    else
        return true;
    return false;
}

static bool append_axis(Sema *sema, TileType *type, const Axis *axis, Span span) {
    if (axis_position(type, axis) < 0)
        return axes_include(sema, type, axis, span);
    report_repeated_axis(sema, axis, span);
    return false;
}

// The parts take the place of the whole axis, or the whole takes that of the outer part.
static const Op *reshape(Sema *sema, const Op *tile, Cut cut, bool splits, Span span) {
    if (!check_cut(sema, cut, span))
        return NULL;
    TileType type = {tile->type.element};
    bool ok = true;
    for (int d = 0; d < tile->type.rank && ok; d++) {
        const Axis *axis = tile->type.axes[d];
        if (splits && axis == cut.whole)
            ok = append_axis(sema, &type, cut.outer, span) &&
                 append_axis(sema, &type, cut.inner, span);
        else if (splits || axis != cut.inner)
            ok = append_axis(sema, &type, !splits && axis == cut.outer ? cut.whole : axis, span);
    }
    if (!ok)
        return NULL;
    return op_add(sema, (Op){OP_RESHAPE, .span = span, .type = type, .operands = {tile},
                             .whole = cut.whole, .outer = cut.outer, .inner = cut.inner});
}

const Axis *check_new_axis(Sema *sema, const Ast *node, const TileType *type, const Axis *other) {
    Value value = check_expr(sema, node);
    if (value.kind == VALUE_WINDOW && value.window->axis)
        return value.window->axis;
    if (value.kind == VALUE_EXTENT && value.axis)
        return value.axis;
    if (value.kind != VALUE_EXTENT && value.kind != VALUE_NUMBER) {
        sema_expected(sema, value, "an axis");
        return NULL;
    }
    const Extent *extent = value_to_extent(sema, value);
    const Axis *axis = extent ? axis_of_dimension(sema, extent, type, node->span) : NULL;
    if (axis && !axis->name)
        return axis_unnamed(sema, axis->length, type, &(TileType){NULL, 1, {other}});
    return axis;
}

static bool is_pair(const Ast *option) {
    return option->value->kind == AST_LIST && option->value->items.count == 2;
}

Value check_reshape(Sema *sema, const Ast *call) {
    const Ast *options[2];
    Value value = check_tile_call(sema, call, (const char *[]){"from", "to"}, 2, options);
    if (value.kind == VALUE_ERROR)
        return POISON;
    const Ast *from = options[0], *to = options[1];
    if (!from || !to || is_pair(from) == is_pair(to)) {
        diag_help(sema_error(sema, DIAG_ARGUMENTS, call->span,
                             "`reshape` goes `from:` one axis `to:` two, or from two to one"),
                  "write `reshape(x, from: n, to: [n / 16, 16])`");
        return POISON;
    }
    const TileType *type = &value.op->type;
    Ast *const *parts = (is_pair(to) ? to : from)->value->items.items;
    Cut cut;
    if (is_pair(to)) {
        cut.whole = check_axis(sema, from->value, type, "split");
        cut.inner = check_new_axis(sema, parts[1], type, NULL);
        cut.outer = check_new_axis(sema, parts[0], type, cut.inner);
    } else {
        cut.inner = check_axis(sema, parts[1], type, "merge");
        TileType rest = axes_without(type, cut.inner);
        cut.outer = check_axis(sema, parts[0], &rest, "merge");
        cut.whole = check_new_axis(sema, to->value, type, NULL);
    }
    if (!cut.whole || !cut.outer || !cut.inner)
        return POISON;
    return tile_value(reshape(sema, value.op, cut, is_pair(to), call->span), call->span);
}

// The axis with half of the positions: `n / 2`, or an unnamed one that `type` lacks.
static const Axis *half_of(Sema *sema, const Axis *whole, bool interleaves, const TileType *type,
                           Span span) {
    if (whole->window && !interleaves) {
        diag_help(sema_error(sema, DIAG_BAD_RESHAPE, span,
                             "only a `:` axis has halves, and `%s` is a window", whole->name),
                  "load each half by its own index, or take even and odd positions with `split`");
    } else if (whole->window) {
        const Window *half = window_divided(sema, whole->window, 2, span);
        return half ? half->axis : NULL;
    } else if (whole->length % 2 != 0) {
        sema_error(sema, DIAG_BAD_RESHAPE, span, "`%s` has %d positions, which is odd",
                   axis_text(sema, whole), whole->length);
    } else {
        return axis_unnamed(sema, whole->length / 2, type, type);
    }
    return NULL;
}

// Its name is not one that a program can write, so no tile has it already.
static const Axis *pair_axis(Sema *sema, Span span) {
    return axis_of_dimension(sema, extent_constant(sema, 2, "(pair)"), &(TileType){0}, span);
}

// Two positions interleave just as they follow each other, and the inner part must be the longer.
static Cut cut_in_two(const Axis *whole, const Axis *half, const Axis *pair, bool interleaves) {
    return interleaves || half->length == 1 ? (Cut){whole, half, pair} : (Cut){whole, pair, half};
}

static const Op *is_position(Sema *sema, const Axis *pair, int position, Span span) {
    const Op *index = op_index(sema, pair, span);
    return op_math(sema, MATH_EQ, index, op_integer(sema, FORMAT(I32), position, span), NULL, span);
}

// The other position becomes what the reduction ignores.
static Value pick(Sema *sema, const Op *tile, const Axis *pair, int position, Span span) {
    const Format *format = tile->type.element;
    Op nothing = {OP_CONSTANT, .span = span, .type = {format}};
    if (format_is_float(format))
        nothing.real = NAN;
    else
        nothing.integer = (int64_t)format->lowest;
    const Op *is_picked = is_position(sema, pair, position, span);
    const Op *kept = op_math(sema, MATH_SELECT, is_picked, tile, op_add(sema, nothing), span);
    Math math = format == FORMAT(BOOL) ? MATH_OR : MATH_MAX;
    return tile_value(op_reduce(sema, math, kept, pair, span), span);
}

static Value take_apart(Sema *sema, const Ast *call, bool interleaves) {
    const Ast *over;
    Value value = check_tile_call(sema, call, (const char *[]){"over"}, 1, &over);
    if (value.kind == VALUE_ERROR)
        return POISON;
    Span span = call->span;
    const Axis *whole = check_over(sema, call, over, &value.op->type),
               *pair = pair_axis(sema, span);
    const Axis *half = whole ? half_of(sema, whole, interleaves, &value.op->type, span) : NULL;
    Value *parts = ARENA_ARRAY(sema->arena, Value, 2);
    if (half && !interleaves && !is_power_of_two(half->length)) {
        for (int i = 0; i < 2; i++)
            parts[i] =
                tile_value(op_slice(sema, value.op, whole, half, i * half->length, span), span);
        return (Value){VALUE_TUPLE, .parts = parts, .part_count = 2};
    }
    const Op *both =
        half ? reshape(sema, value.op, cut_in_two(whole, half, pair, interleaves), true, span)
             : NULL;
    if (!both)
        return POISON;
    for (int position = 0; position < 2; position++)
        parts[position] = pick(sema, both, pair, position, span);
    return (Value){VALUE_TUPLE, .parts = parts, .part_count = 2};
}

// The axis of the operands that has half of the positions. Two scalars repeat along it.
static const Axis *find_half(Sema *sema, const Ast *call, const Axis *whole, bool interleaves,
                             const TileType *type) {
    const Axis *half = half_of(sema, whole, interleaves, type, call->span);
    if (!half || type->rank == 0)
        return half;
    for (int d = type->rank - 1; d >= 0; d--) {
        const Axis *axis = type->axes[d];
        if (axis->window == half->window && axis->length == half->length)
            return axis;
    }
    diag_note(sema_error(sema, DIAG_AXIS_MISMATCH, call->span, "the tiles have no axis `%s` to %s",
                         axis_text(sema, half), call->name),
              "their axes are %s", axes_text(sema, type));
    return NULL;
}

// Halves that no bit tells apart are each read at their own positions.
static Value concat_by_index(Sema *sema, const Value *values, const TileType *type,
                             const Axis *half, const Axis *whole, Span span) {
    if (axis_position(type, whole) >= 0) {
        report_repeated_axis(sema, whole, span);
        return POISON;
    }
    const Op *index = op_index(sema, whole, span), *parts[2];
    const Op *middle = op_integer(sema, FORMAT(I32), half->length, span);
    for (int i = 0; i < 2; i++)
        parts[i] = op_gather(sema, axes_view(sema, values[i].op, type, span), half,
                             i ? op_math(sema, MATH_SUB, index, middle, NULL, span) : index, span);
    const Op *is_first = op_math(sema, MATH_LT, index, middle, NULL, span);
    return tile_value(
        op_add(sema, (Op){OP_MATH, .span = span, .type = parts[0]->type,
                          .operands = {is_first, parts[0], parts[1]}, .math = MATH_SELECT}),
        span);
}

static Value put_together(Sema *sema, const Ast *call, bool interleaves) {
    AstList plain, labeled;
    const Ast *into;
    Span span = call->span;
    if (refuse_in_shorthand(sema, span) || !split_arguments(sema, call, 2, &plain, &labeled) ||
        !read_options(sema, labeled, (const char *[]){"into"}, 1, false, &into))
        return POISON;
    if (!into)
        return FAIL(sema, DIAG_ARGUMENTS, span, "`%s` needs `into:` and an axis", call->name);
    Value values[2];
    for (int i = 0; i < 2; i++)
        values[i] = check_expr(sema, plain.items[i]);
    TileType type;
    if (!check_alike(sema, call, values, &type))
        return POISON;
    const Axis *whole = check_new_axis(sema, into->value, &type, NULL),
               *pair = pair_axis(sema, span);
    const Axis *half = whole ? find_half(sema, call, whole, interleaves, &type) : NULL;
    if (!half || !axes_include(sema, &type, half, span))
        return POISON;
    if (!interleaves && !is_power_of_two(half->length))
        return concat_by_index(sema, values, &type, half, whole, span);
    if (!axes_include(sema, &type, pair, span))
        return POISON;
    const Op *both = op_math(sema, MATH_SELECT, is_position(sema, pair, 0, span), values[0].op,
                             values[1].op, span);
    // The merged axis takes the place of the outer part, which must be where the half is.
    Cut cut = cut_in_two(whole, half, pair, interleaves);
    int place = axis_position(&type, half);
    type.axes[place] = cut.outer;
    type.axes[type.rank - 1] = cut.inner;
    return tile_value(reshape(sema, axes_view(sema, both, &type, span), cut, false, span), span);
}

Value check_split(Sema *sema, const Ast *call) {
    return take_apart(sema, call, true);
}

Value check_halves(Sema *sema, const Ast *call) {
    return take_apart(sema, call, false);
}

Value check_join(Sema *sema, const Ast *call) {
    return put_together(sema, call, true);
}

Value check_concat(Sema *sema, const Ast *call) {
    return put_together(sema, call, false);
}
