// Small questions about the tile program, which the analyses of it share.
#pragma once

#include "ir/tile.h"

typedef Vec(const Op *) Ops;

static inline bool op_stores(const Op *op) {
    return op->kind == OP_STORE || op->kind == OP_ATOMIC || op->kind == OP_QUANTIZE ||
           op->kind == OP_ARRIVE;
}

// Whether it is only the old values, which are open anyway, that show their order.
static inline bool atomics_commute(const Op *a, const Op *b) {
    return a->kind == OP_ATOMIC && b->kind == OP_ATOMIC && a->combine == b->combine;
}

static inline bool op_sorts(const Op *op) {
    return op->kind == OP_SORT || op->kind == OP_ARGSORT;
}

// Whether each of its results may come from any position of the axis `whole`.
static inline bool op_crosses_axis(const Op *op) {
    return op->kind >= OP_SCAN && op->kind <= OP_ARGSORT;
}

static inline bool op_is_math(const Op *op, Math math) {
    return op->kind == OP_MATH && op->math == math;
}

// Whether each of its elements is one of its operand's, in another place or format.
static inline bool op_only_moves(const Op *op) {
    return op->kind == OP_CONVERT || op->kind == OP_VIEW || op->kind == OP_RENAME ||
           op->kind == OP_RESHAPE || op->kind == OP_TRANSFER;
}

static inline const Op *op_origin(const Op *op) {
    while (op_only_moves(op))
        op = op->operands[0];
    return op;
}

// Appends the block's operations and those inside them, in the order of the source.
static inline void block_flatten(Arena *arena, const Block *block, Ops *ops) {
    VEC_FOR (each, block) {
        const Op *op = *each;
        VEC_PUSH(arena, ops, op);
        if (op_has_blocks(op)) {
            block_flatten(arena, &op->body, ops);
            block_flatten(arena, &op->otherwise, ops);
        }
    }
}

// The window whose position an index adds to, or NULL.
static inline const Window *index_window(const Index *index) {
    return index->window || !index->axis ? index->window : index->axis->window;
}

// The window that this one is divided from, as `n / 2` is, or walks, as `k in s` does; or NULL.
static inline const Window *window_outer(const Window *window) {
    if (window->parent)
        return window->parent;
    bool walks = window->begin->kind == OP_WINDOW_START && window->end->kind == OP_WINDOW_END &&
                 window->begin->window == window->end->window;
    return walks ? window->begin->window : NULL;
}

// How many positions of `outer` one of `window` stands for, or 0 if it does not lie within it.
static inline int64_t window_ratio(const Window *window, const Window *outer) {
    int64_t ratio = 1;
    for (; window && window != outer; window = window_outer(window))
        ratio *= window->parent ? window->divisor : 1;
    return window ? ratio : 0;
}

// Whether the two reach the same entry only from the same position of the window.
static inline bool accesses_stay_apart(const Access *a, const Access *b, const Window *window) {
    for (int d = 0; a->plane == b->plane && d < a->rank; d++) {
        int64_t ratio = window_ratio(a->indices[d].window, window);
        if (ratio && ratio == window_ratio(b->indices[d].window, window))
            return true;
    }
    return false;
}

static inline const Extent *dimension_in(const Block *block, const Window *window, bool is_stored) {
    const Extent *found = NULL;
    for (int i = 0; i < block->count && !found; i++) {
        const Op *op = block->items[i];
        for (int d = 0; op_has_access(op) && op_stores(op) == is_stored && d < op->access.rank; d++)
            if (op->access.indices[d].window == window && op->access.plane == ALL_PLANES)
                found = op->access.param->type.shape[d];
        if (op_has_blocks(op))
            found = dimension_in(&op->body, window, is_stored);
    }
    return found;
}

// The dimension along which a loop stores, or else one along which it loads; or NULL.
static inline const Extent *walked_dimension(const Op *loop) {
    const Extent *stored = dimension_in(&loop->body, loop->window, true);
    return stored ? stored : dimension_in(&loop->body, loop->window, false);
}

// The same, if the loop's ranges are taken to cut it up among them, as `start[e]..start[e + 1]` do.
static inline const Extent *cut_dimension(const Op *loop) {
    bool is_cut = loop->window->begin->kind == OP_LOAD && loop->window->end->origins & FROM_DATA;
    return is_cut ? walked_dimension(loop) : NULL;
}

// Whether they may touch the same plane.
static inline bool accesses_meet(const Access *a, const Access *b) {
    return a->param == b->param &&
           (a->plane == b->plane || a->plane == ALL_PLANES || b->plane == ALL_PLANES);
}

// Whether an index is a computed tile, so that two positions may have the same one.
static inline bool access_scatters(const Access *access) {
    for (int d = 0; d < access->rank; d++)
        if (access->indices[d].value && access->indices[d].value->type.rank > 0)
            return true;
    return false;
}

// How many operations a comparison of two values looks at, before it takes them to differ.
enum { SAME_VALUE_EFFORT = 256 };

static inline bool values_match(const Op *a, const Op *b, int *effort);

static inline bool indices_match(const Access *a, const Access *b, int *effort) {
    bool same = a->param == b->param && a->plane == b->plane;
    for (int d = 0; same && d < a->rank; d++) {
        const Index *x = &a->indices[d], *y = &b->indices[d];
        same = x->window == y->window && x->axis == y->axis &&
               values_match(x->value, y->value, effort);
    }
    return same;
}

static inline bool details_match(const Op *a, const Op *b, int *effort) {
    switch (a->kind) {
    case OP_CONSTANT:
        return a->integer == b->integer;
    case OP_ARGUMENT:
        return a->param == b->param;
    case OP_EXTENT:
        return extent_equal(a->extent, b->extent);
    case OP_WINDOW_START:
    case OP_WINDOW_END:
        return a->window == b->window;
    case OP_MATH:
    case OP_REDUCE:
        return a->math == b->math;
    case OP_LOOKUP:
        return a->table == b->table;
    case OP_LOAD:
        return !a->access.param->is_mut && indices_match(&a->access, &b->access, effort);
    default:
        return a->kind == OP_INDEX || a->kind == OP_CONVERT || a->kind == OP_VIEW;
    }
}

static inline bool values_match(const Op *a, const Op *b, int *effort) {
    if (a == b || !a || !b)
        return a == b;
    bool same = --*effort > 0 && a->kind == b->kind && a->type.element == b->type.element &&
                a->type.rank == b->type.rank && details_match(a, b, effort);
    for (int d = 0; same && d < a->type.rank; d++)
        same = a->type.axes[d] == b->type.axes[d];
    for (int i = 0; same && i < a->operand_count; i++)
        same = values_match(a->operands[i], b->operands[i], effort);
    return same;
}

// Whether the two are written alike, from things that cannot change. Either may be NULL.
static inline bool is_same_value(const Op *a, const Op *b) {
    return values_match(a, b, &(int){SAME_VALUE_EFFORT});
}

static inline bool is_same_place(const Access *a, const Access *b) {
    return indices_match(a, b, &(int){SAME_VALUE_EFFORT});
}
