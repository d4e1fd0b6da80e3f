// `a @ b`: the axis that it contracts, the agreement of its operands' block scaling, and the
// pairing of their leaves with each other and with the accumulator's.
#include "sema/checker.h"
#include "sema/operand.h"

#include "ir/meaning.h"
#include "ir/tile_query.h"

// How far below a variable's new value a product still counts as summed into it.
enum { ACCUMULATE_DEPTH = 6 };

static const char *const sides[] = {"lhs", "rhs"};

static bool check_operand(Sema *sema, Value value) {
    if (value.kind == VALUE_ERROR ||
        !(value.op->scaled || check_data_format(sema, value.op->type.element, value.span)))
        return false;
    const Format *format = value.op->type.element;
    if (value.op->type.rank == 0)
        diag_help(sema_error(sema, DIAG_RANK, value.span,
                             "a matmul operand needs an axis to contract, and this is a scalar"),
                  "use `*`, or give its window a `by`");
    else if (format->kind == KIND_BOOL || (format_is_integer(format) && format->bits == 64))
        diag_help(sema_error(sema, DIAG_BAD_OPERAND, value.span, "a matmul does not apply to %s",
                             format->name),
                  "convert it with `as`");
    else
        return true;
    return false;
}

static void report_contraction(Sema *sema, const Value *values, const Ast *node) {
    const TileType *a = &values[0].op->type, *b = &values[1].op->type;
    const Axis *last = a->axes[a->rank - 1], *first = b->axes[0];
    Diagnostic *error =
        sema_error(sema, DIAG_CONTRACTION, node->name_span,
                   "a matmul contracts the left's last axis with the right's first, but they are "
                   "`%s` and `%s`",
                   axis_text(sema, last), axis_text(sema, first));
    diag_note(error, "lhs has axes %s, and rhs has %s", axes_text(sema, a), axes_text(sema, b));
    if (b->rank == 2 && b->axes[1] == last) {
        diag_help(error, "transpose the right operand with `.T`");
        fix_transpose(sema, error, values[1].span);
    } else if (a->rank >= 2 && a->axes[a->rank - 2] == first) {
        diag_help(error, "transpose the left operand with `.T`");
        fix_transpose(sema, error, values[0].span);
    } else if (last->length == first->length) {
        diag_note(error, "axes match by name, even when their lengths are equal");
    }
}

// What the left's last axis and the right's first have in common, or NULL.
static const Axis *facing_axis(const Value *values) {
    const TileType *a = &values[0].op->type, *b = &values[1].op->type;
    const Axis *last = a->axes[a->rank - 1], *first = b->axes[0];
    const Axis *axis = last->name || !first->name ? last : first;
    bool by_length = (!last->name || !first->name) && !last->window && !first->window &&
                     last->length == first->length &&
                     (!axis->name || axis_position(axis == last ? b : a, axis) < 0);
    return last == first || by_length ? axis : NULL;
}

// A `select` takes the order of its mask, although it is the values' that a reader has in mind.
// Returns the last axis of the values that the tile was selected from, or else its own.
static const Axis *last_of_values(const Op *tile) {
    for (const Op *op = tile; op->kind == OP_MATH || op->kind == OP_CONVERT;) {
        int next = op_is_math(op, MATH_SELECT);
        int count = (int)min_i64(op->operand_count, COUNT_OF(op->operands));
        while (next < count && op->operands[next]->type.rank < tile->type.rank)
            next++;
        if (next >= count)
            break;
        tile = op = op->operands[next];
    }
    return tile->type.axes[tile->type.rank - 1];
}

static const Op *with_axis_at(Sema *sema, Value value, const Axis *axis, int place) {
    TileType type = axes_without(&value.op->type, axis);
    for (int d = type.rank++; d > place; d--)
        type.axes[d] = type.axes[d - 1];
    type.axes[place] = axis;
    return axes_view(sema, value.op, &type, value.span);
}

// Makes the axis face itself, if only batch axes come before it in the right operand.
static bool line_up_on(Sema *sema, Value *values, const Axis *axis) {
    const TileType *a = &values[0].op->type, *b = &values[1].op->type;
    int place = axis_position(b, axis), batch = 0;
    while (batch < place && axis_position(a, b->axes[batch]) >= 0)
        batch++;
    if (batch != place || (place > 0 && a->rank < 3))
        return false;
    values[0].op = with_axis_at(sema, values[0], axis, a->rank - 1);
    values[1].op = with_axis_at(sema, values[1], axis, 0);
    return true;
}

// Moves the contracted axis past the right operand's batch axes, or out of a mask's order. That may
// end in a batch axis, which then faces itself only by accident.
static void line_up(Sema *sema, Value *values) {
    const TileType *a = &values[0].op->type;
    const Axis *last = a->axes[a->rank - 1], *meant = last_of_values(values[0].op);
    if (meant != last && a->rank >= 3 && line_up_on(sema, values, meant))
        return;
    if (!facing_axis(values) && !line_up_on(sema, values, last))
        line_up_on(sema, values, meant);
}

// Gives both operands one contracted axis, and keeps their other unnamed axes apart.
static const Axis *match_contracted(Sema *sema, Value *values, const Ast *node) {
    line_up(sema, values);
    const Axis *contracted = facing_axis(values);
    if (!contracted) {
        report_contraction(sema, values, node);
        return NULL;
    }
    TileType a = values[0].op->type, b = values[1].op->type;
    a.axes[a.rank - 1] = b.axes[0] = contracted;
    for (int d = 1; d < b.rank; d++)
        if (!b.axes[d]->name && axis_position(&a, b.axes[d]) >= 0)
            b.axes[d] = axis_unnamed(sema, b.axes[d]->length, &a, &b);
    values[0].op = axes_rename(sema, values[0].op, &a, values[0].span);
    values[1].op = axes_rename(sema, values[1].op, &b, values[1].span);
    return contracted;
}

// How an operand is scaled along the contracted axis.
typedef struct Blocking {
    const TensorType *type; // NULL if it has no scales
    int64_t length;         // 0 if one scale spans the axis
    bool lies_across;
} Blocking;

static Blocking blocking_along(const Op *operand, const Axis *contracted) {
    if (!operand->scaled)
        return (Blocking){0};
    Blocking blocking = {&operand->scaled->access.param->type};
    const Scale *scale = &blocking.type->scales[0];
    int along = scaled_dimension(operand, contracted);
    if (record_of(operand))
        blocking.length = record_of(operand)->length;
    if (along < 0 || record_of(operand))
        return blocking;
    const Extent *extent = blocking.type->shape[along];
    if (extent->kind != EXTENT_CONSTANT || scale->block[along] < extent->value)
        blocking.length = scale->block[along];
    for (int d = 0; d < blocking.type->rank; d++)
        blocking.lies_across |= blocking.length == 1 && scale->block[d] != 1;
    return blocking;
}

static bool have_same_scale(Sema *sema, const TensorType *a, const TensorType *b) {
    if (!a || !b || !a->scale_count || a->scales[0].format != b->scales[0].format)
        return false;
    const Extent *one = extent_constant(sema, 1, NULL);
    for (int i = a->rank - 1, j = b->rank - 1; i >= 0 || j >= 0; i--, j--)
        if (!extent_equal(i < 0 ? one : scale_block(sema, a, &a->scales[0], i),
                          j < 0 ? one : scale_block(sema, b, &b->scales[0], j)))
            return false;
    return true;
}

static const char *scaling_text(Sema *sema, const Op *operand, Blocking blocking) {
    if (record_of(operand))
        return operand->type.element->name;
    if (blocking.type)
        return scale_string(sema->arena, blocking.type, &blocking.type->scales[0]);
    return arena_printf(sema->arena, "unscaled %s", operand->type.element->name);
}

static bool check_scaling(Sema *sema, const Value *values, const Axis *contracted, Span span) {
    if (!op_is_quantized(values[0].op) || !op_is_quantized(values[1].op))
        return true;
    Blocking blockings[] = {blocking_along(values[0].op, contracted),
                            blocking_along(values[1].op, contracted)};
    Blocking a = blockings[0], b = blockings[1];
    bool agree = a.length == b.length &&
                 (a.length == 0 || (a.type->scales[0].format == b.type->scales[0].format &&
                                    record_of(values[0].op) == record_of(values[1].op)));
    // One that spans the axis goes outside the sum, whatever happens within it.
    agree |= (a.type && a.length == 0 && b.type) || (b.type && b.length == 0 && a.type);
    if (!agree && !values[0].clauses.mixes && !values[1].clauses.mixes &&
        !have_same_scale(sema, a.type, b.type)) {
        Diagnostic *error = sema_error(sema, DIAG_SCALING_DISAGREES, span,
                                       "matmul operands disagree on block scaling");
        diag_note(error, "lhs is %s, rhs is %s", scaling_text(sema, values[0].op, a),
                  scaling_text(sema, values[1].op, b));
        diag_help(error, "to mix them on purpose, state `with (mix: true)` on one, which keeps an "
                         "8-bit instruction; or convert one with `as bf16`");
        for (int i = 0; i < 2; i++)
            if (values[0].clauses.until != UNTIL_MMA && values[1].clauses.until != UNTIL_MMA)
                fix_convert(sema, error, values[i].span, FORMAT(BF16));
        return false;
    }
    for (int i = 0; i < 2; i++)
        if (blockings[i].lies_across)
            diag_help(
                diag_report(sema->diags, DIAG_BLOCKS_ACROSS, values[i].span,
                            "the blocks of `%s` lie across the contracted axis `%s`, so it is "
                            "decoded before the matmul",
                            values[i].op->scaled->access.param->name, axis_text(sema, contracted)),
                "store it transposed, so that its blocks run along `%s`",
                axis_text(sema, contracted));
    return true;
}

// The kind of leaf that an operand's clauses call for, and the clause that says so. `until: mma`
// calls for `mma`, unless the product is `stated` to be at a later leaf.
static Clauses implied_leaf(const Clauses *clauses, Leaf stated) {
    if (!clauses->leaf && clauses->until == UNTIL_MMA)
        return (Clauses){.leaf = leaf_consumes_formats(stated) ? stated : LEAF_MMA,
                         .leaf_span = clauses->until_span};
    return (Clauses){.leaf = clauses->leaf, .leaf_span = clauses->leaf_span};
}

// What an operand or the accumulator says of `promote` holds for the whole product.
static bool give_promotion(Sema *sema, Op *matmul, Clauses from) {
    for (int i = 0; i < 2 && from.promote_span.source; i++) {
        Clauses *own = &matmul->clauses[i];
        if (own->promote_span.source && own->fast_sum != from.fast_sum) {
            Diagnostic *error = sema_error(sema, DIAG_CLAUSES_CONFLICT, matmul->span,
                                           "`promote` is stated both ways for this matmul");
            diag_note_at(error, own->promote_span, "`%s` is stated here",
                         sema_excerpt(sema, own->promote_span));
            diag_note_at(error, from.promote_span, "`%s` is stated here",
                         sema_excerpt(sema, from.promote_span));
            return false;
        }
        own->fast_sum = from.fast_sum;
        own->promote_span = from.promote_span;
    }
    return true;
}

static bool check_same_kind(Sema *sema, Span span, const char *const names[2], Clauses a,
                            Clauses b) {
    if (!a.leaf || !b.leaf || a.leaf == b.leaf)
        return true;
    const char *kinds[] = {operand_leaf_name(a.leaf, LOAD_ANY),
                           operand_leaf_name(b.leaf, LOAD_ANY)};
    Diagnostic *error =
        sema_error(sema, DIAG_LEAVES_DIFFER, span,
                   "the leaves of this matmul differ in kind: `%s` and `%s`", kinds[0], kinds[1]);
    diag_note_at(error, a.leaf_span, "%s is at the `%s` leaf", names[0], kinds[0]);
    diag_note_at(error, b.leaf_span, "%s is at the `%s` leaf", names[1], kinds[1]);
    diag_help(error, "one instruction takes both: state the same kind, or state only one");
    return false;
}

// A leaf that one party states is the leaf of all, so each operand must be able to live at it.
static bool check_at_leaf(Sema *sema, const Op *matmul, Clauses leaf, Span span) {
    bool stay_quantized = true;
    for (int i = 0; i < 2; i++) {
        Clauses clauses = matmul->clauses[i];
        Type type = type_of_value(sema, tile_value(matmul->operands[i], span));
        if (!merge_clauses(sema, &clauses, &leaf) ||
            !operand_check(sema, &type.tensor, &clauses, span))
            return false;
        stay_quantized &= op_is_quantized(matmul->operands[i]) && clauses.until != UNTIL_LOAD;
    }
    if (leaf.leaf != LEAF_MEMORY || !stay_quantized)
        return true;
    Diagnostic *error = sema_error(sema, DIAG_BOTH_QUANTIZED, span,
                                   "the `memory` leaf decodes one operand, but both are still "
                                   "quantized");
    diag_note_at(error, leaf.leaf_span, "the leaf is stated here");
    diag_help(error,
              "state `until: load` on one of them, convert one with `as`, or use `leaf: mma`");
    return false;
}

static const Format *product_format(const Op *a, const Op *b) {
    if (a->type.element == FORMAT(F64) || b->type.element == FORMAT(F64))
        return FORMAT(F64);
    bool is_exact = format_is_integer(a->type.element) && format_is_integer(b->type.element) &&
                    !a->scaled && !b->scaled;
    return is_exact ? FORMAT(I32) : FORMAT(F32);
}

Value apply_matmul(Sema *sema, Value left, Value right, const Ast *node) {
    Value values[2];
    values[0] = value_to_tile(sema, left, NULL);
    values[1] = value_to_tile(sema, right, NULL);
    bool left_ok = check_operand(sema, values[0]), right_ok = check_operand(sema, values[1]);
    const Axis *contracted = left_ok && right_ok ? match_contracted(sema, values, node) : NULL;
    if (!contracted)
        return POISON;
    Span span = node->name_span;
    Op op = {OP_MATMUL, .span = span, .type = {product_format(values[0].op, values[1].op)},
             .contracted = contracted};
    for (int i = 0; i < 2; i++) {
        op.operands[i] = values[i].op;
        op.clauses[i] = values[i].clauses;
        for (int d = 0; d < values[i].op->type.rank; d++) {
            const Axis *axis = values[i].op->type.axes[d];
            if (axis != contracted && !axes_include(sema, &op.type, axis, span))
                return POISON;
        }
    }
    Leaf stated = op.clauses[0].leaf ? op.clauses[0].leaf : op.clauses[1].leaf;
    Clauses a = implied_leaf(&op.clauses[0], stated), b = implied_leaf(&op.clauses[1], stated);
    bool scaling_agrees = check_scaling(sema, values, contracted, span);
    if (!check_same_kind(sema, span, sides, a, b) ||
        !check_at_leaf(sema, &op, a.leaf ? a : b, span) || !scaling_agrees ||
        !give_promotion(sema, &op, op.clauses[1]) || !give_promotion(sema, &op, op.clauses[0]))
        return POISON;
    return tile_value(op_add(sema, op), node->span);
}

static void give_leaf(Sema *sema, Op *matmul, Clauses leaf) {
    for (int i = 0; i < 2; i++) {
        const char *const names[] = {sides[i], "the accumulator"};
        Clauses own = implied_leaf(&matmul->clauses[i], leaf.leaf);
        if (!check_same_kind(sema, matmul->span, names, own, leaf))
            return;
    }
    if (!check_at_leaf(sema, matmul, leaf, matmul->span))
        return;
    for (int i = 0; i < 2; i++)
        if (!matmul->clauses[i].leaf)
            merge_clauses(sema, &matmul->clauses[i], &leaf);
}

static void find_products(Sema *sema, const Op *op, const Clauses *stated, int depth) {
    if (op->kind == OP_MATMUL && stated->leaf)
        give_leaf(sema, (Op *)op, implied_leaf(stated, LEAF_ANY));
    if (op->kind == OP_MATMUL)
        give_promotion(sema, (Op *)op, *stated);
    bool passes_through = op->kind == OP_VIEW || op->kind == OP_RENAME ||
                          (op->kind == OP_MATH && op->math <= MATH_MUL);
    for (int i = 0; passes_through && depth > 0 && i < op->operand_count; i++)
        find_products(sema, op->operands[i], stated, depth - 1);
}

void matmul_accumulate(Sema *sema, const Variable *variable, const Op *value) {
    if (variable->clauses.leaf || variable->clauses.promote_span.source)
        find_products(sema, value, &variable->clauses, ACCUMULATE_DEPTH);
}
