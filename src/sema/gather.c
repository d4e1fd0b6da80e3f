// Reading other positions of a tile: indexing it, slicing it, and renaming its axes.
#include "sema/builtin.h"

static TileType with_axis(const TileType *type, const Axis *from, const Axis *to) {
    TileType result = *type;
    result.axes[axis_position(type, from)] = to;
    return result;
}

const Op *op_slice(Sema *sema, const Op *tile, const Axis *from, const Axis *to, int offset,
                   Span span) {
    if (to != from && axis_position(&tile->type, to) >= 0) {
        report_repeated_axis(sema, to, span);
        return NULL;
    }
    TileType type = with_axis(&tile->type, from, to);
    if (from == to || (!from->window && !to->window && from->length == to->length))
        return axes_rename(sema, tile, &type, span);
    if (!check_arithmetic(sema, tile_value(tile, span)))
        return NULL;
    return op_add(sema, (Op){OP_SLICE, .span = span, .type = type, .operands = {tile},
                             .whole = from, .outer = to, .offset = offset});
}

const Op *op_gather(Sema *sema, const Op *tile, const Axis *axis, const Op *index, Span span) {
    TileType type = {tile->type.element}, rest = axes_without(&tile->type, axis);
    bool fits = check_arithmetic(sema, tile_value(tile, span));
    for (int d = 0; fits && d < tile->type.rank; d++) {
        if (tile->type.axes[d] != axis)
            fits = axes_include(sema, &type, tile->type.axes[d], span);
        for (int i = 0; fits && tile->type.axes[d] == axis && i < index->type.rank; i++)
            if (axis_position(&rest, index->type.axes[i]) < 0)
                fits = axes_include(sema, &type, index->type.axes[i], span);
    }
    return fits ? op_add(sema, (Op){OP_GATHER, .span = span, .type = type,
                                    .operands = {tile, index}, .whole = axis})
                : NULL;
}

Value check_slice(Sema *sema, const Ast *node) {
    int64_t begin, end;
    Value last = check_expr(sema, node->right);
    if (!value_to_constant(sema, check_expr(sema, node->left), "the start of a slice", 0,
                           INT32_MAX - 1, &begin) ||
        !value_to_constant(sema, last, "the end of this slice", begin + 1, INT32_MAX, &end))
        return POISON;
    const Extent *length =
        begin ? extent_constant(sema, end - begin, NULL) : value_to_extent(sema, last);
    return (Value){VALUE_COLON, .slice_length = length, .slice_start = (int)begin};
}

static const Op *slice_tile(Sema *sema, const Op *tile, const Axis *axis, Value slice) {
    int64_t end = slice.slice_start + slice.slice_length->value;
    if (axis->window) {
        diag_help(sema_error(sema, DIAG_BAD_RESHAPE, slice.span,
                             "only a `:` axis has slices, and `%s` is a window", axis->name),
                  "index it with positions, as in `%s.start + index(%d)`", axis->name,
                  (int)slice.slice_length->value);
        return NULL;
    }
    if (end > axis->length) {
        sema_error(sema, DIAG_OUT_OF_RANGE, slice.span, "this slices an axis of %d positions",
                   axis->length);
        return NULL;
    }
    const Axis *part = axis_of_dimension(sema, slice.slice_length, &tile->type, slice.span);
    return part ? op_slice(sema, tile, axis, part, slice.slice_start, slice.span) : NULL;
}

static bool keeps_axis(Value index, const Axis *axis) {
    return index.kind == VALUE_COLON ? !index.slice_length
                                     : index.kind == VALUE_WINDOW && index.window->axis == axis;
}

// `later` has the axes that are still to be replaced.
static const Op *index_axis(Sema *sema, const Op *tile, const Axis *axis, Value index,
                            const TileType *later) {
    if (index.kind == VALUE_COLON)
        return slice_tile(sema, tile, axis, index);
    const Op *positions = index.kind == VALUE_WINDOW && index.window->axis
                              ? op_index(sema, index.window->axis, index.span)
                              : index_value(sema, index);
    for (int d = 0; positions && d < later->rank; d++) {
        if (axis_position(&positions->type, later->axes[d]) < 0)
            continue;
        diag_help(sema_error(sema, DIAG_AXIS_MISMATCH, index.span,
                             "this index has the axis `%s`, which a later one replaces",
                             axis_text(sema, later->axes[d])),
                  "give the tile other axes first, with `rename`");
        return NULL;
    }
    return positions ? op_gather(sema, tile, axis, positions, index.span) : NULL;
}

Value index_tile(Sema *sema, Value value, const Value *indices, const Ast *node) {
    const Op *tile = value_to_tile(sema, value, NULL).op;
    TileType axes = tile->type, later = {0};
    if (node->items.count != axes.rank) {
        sema_error(sema, DIAG_RANK, node->span, "`%s` has the axes %s, and takes an index for each",
                   sema_excerpt(sema, value.span), axes_text(sema, &axes));
        return POISON;
    }
    for (int d = 0; d < axes.rank; d++)
        if (!keeps_axis(indices[d], axes.axes[d]))
            later.axes[later.rank++] = axes.axes[d];
    for (int d = 0; tile && d < axes.rank; d++) {
        later = axes_without(&later, axes.axes[d]);
        if (!keeps_axis(indices[d], axes.axes[d]))
            tile = index_axis(sema, tile, axes.axes[d], indices[d], &later);
    }
    return tile_value(tile, node->span);
}

static AstList axis_list(const Ast *option) {
    return option->value->kind == AST_LIST ? option->value->items
                                           : (AstList){(Ast **)&option->value, 1};
}

// All change at once, so one whose new name is still taken goes by way of an unnamed axis.
static const Op *rename_all(Sema *sema, const Op *tile, TileType from, const TileType *to,
                            Span span) {
    for (int i = 0; tile && i < from.rank; i++) {
        if (from.axes[i] == to->axes[i] || axis_position(&tile->type, to->axes[i]) < 0)
            continue;
        const Axis *between = axis_unnamed(sema, from.axes[i]->length, &tile->type, to);
        tile = op_slice(sema, tile, from.axes[i], between, 0, span);
        from.axes[i] = between;
    }
    for (int i = 0; tile && i < from.rank; i++)
        tile = op_slice(sema, tile, from.axes[i], to->axes[i], 0, span);
    return tile;
}

Value check_rename(Sema *sema, const Ast *call) {
    AstList plain, labeled;
    const Ast *options[2];
    if (refuse_in_shorthand(sema, call->span) ||
        !split_arguments(sema, call, 1, &plain, &labeled) ||
        !read_options(sema, labeled, (const char *[]){"from", "to"}, 2, false, options))
        return POISON;
    if (!options[0] || !options[1] || axis_list(options[0]).count != axis_list(options[1]).count) {
        diag_help(sema_error(sema, DIAG_ARGUMENTS, call->span,
                             "`rename` goes `from:` some axes `to:` as many"),
                  "write `rename(x, from: m, to: J)`, or `from: [I, J], to: [J, K]`");
        return POISON;
    }
    Value value = value_to_tile(sema, check_expr(sema, plain.items[0]), NULL);
    if (value.kind == VALUE_ERROR)
        return POISON;
    TileType rest = value.op->type, from = {0}, to = {0};
    for (int i = 0; i < axis_list(options[0]).count; i++) {
        const Ast *name = axis_list(options[1]).items[i];
        const Axis *old = check_axis(sema, axis_list(options[0]).items[i], &rest, "rename");
        const Axis *new = old ? check_new_axis(sema, name, &value.op->type, NULL) : NULL;
        if (!new)
            return POISON;
        if (new->length != old->length)
            return FAIL(sema, DIAG_AXIS_MISMATCH, name->span, "`%s` has %d positions, and `%s` %d",
                        axis_text(sema, old), old->length, axis_text(sema, new), new->length);
        rest = axes_without(&rest, old);
        from.axes[from.rank++] = old;
        to.axes[to.rank++] = new;
    }
    value.op = rename_all(sema, value.op, from, &to, call->span);
    return value.op ? value : POISON;
}
