// A tile is loaded whole before it is stored, and steps follow one another. So where different
// positions reach one element, the length decides which access comes first.
#include "sema/lengths/analysis.h"

enum { INDEX_DEPTH = 6 };

static bool comes_from_memory(const Op *op, int depth) {
    bool found = op->kind == OP_LOAD;
    for (int i = 0; depth > 0 && i < op->operand_count; i++)
        found |= comes_from_memory(op->operands[i], depth - 1);
    return found;
}

// Probing inputs cannot tell whether a user's indices repeat.
static bool is_indexed_by_data(const Analysis *analysis, const Access *access) {
    for (int d = 0; d < access->rank; d++) {
        const Op *value = access->indices[d].value;
        if (value && cut_axes(analysis, &value->type) && comes_from_memory(value, INDEX_DEPTH))
            return true;
    }
    return false;
}

// Whether a loop or a variable may give it several values in one step of the grid.
static bool may_move(const Op *grid, const Op *op, int depth) {
    const Window *window = op_window(op);
    bool moves = window || op->kind == OP_READ || depth == 0;
    VEC_FOR (own, &grid->windows)
        moves &= !window || (window->parent ? window->parent : window) != *own;
    for (int i = 0; !moves && i < op->operand_count; i++)
        moves = may_move(grid, op->operands[i], depth - 1);
    for (int d = 0; !moves && op->kind == OP_LOAD && d < op->access.rank; d++) {
        const Index *index = &op->access.indices[d];
        moves = index->value
                    ? may_move(grid, index->value, depth - 1)
                    : index->window &&
                          may_move(grid, &(Op){OP_WINDOW_START, .window = index->window}, 1);
    }
    return moves;
}

// If each position has one place, then two that share it race in one tile as they do in two blocks.
static bool races_at_every_length(const Analysis *analysis, const Op *owner, const Op *store,
                                  const Op *other) {
    const Access *access = &store->access;
    bool races = owner->kind == OP_GRID && cut_axes(analysis, &store->type) &&
                 is_same_place(access, &other->access);
    for (int d = 0; races && d < access->rank; d++)
        races =
            !access->indices[d].value || !may_move(owner, access->indices[d].value, INDEX_DEPTH);
    return races;
}

static void check_pair(Analysis *analysis, const Op *owner, const Op *store, const Op *other) {
    const Access *a = &store->access, *b = &other->access;
    if (!accesses_meet(a, b) || accesses_stay_apart(a, b, analysis->window) ||
        atomics_commute(store, other) || (store == other && !cut_axes(analysis, &store->type)) ||
        races_at_every_length(analysis, owner, store, other))
        return;
    bool by_data = is_indexed_by_data(analysis, a) || is_indexed_by_data(analysis, b);
    bool needs_order = store != other || analysis->window->length == 1;
    find(analysis, by_data && needs_order ? LENGTH_FIXED : LENGTH_UNPROVED, store, other,
         "other positions may reach the elements that this stores, in an order that follows the "
         "steps");
}

// Of a given scale, the largest in the tile's part of a block counts.
static void check_given_scale(Analysis *analysis, const Op *op) {
    const Access *access = &op->access;
    for (int d = 0; d < access->rank && cut_axes(analysis, &op->operands[1]->type); d++) {
        const Index *index = &access->indices[d];
        bool moves = is_cut(analysis, index_window(index)) ||
                     (index->value && cut_axes(analysis, &index->value->type));
        if (moves && access->param->type.scales[0].block[d] != 1)
            find(analysis, LENGTH_UNPROVED, op, op,
                 "this `scale:` may vary within a block that is cut by the steps");
    }
}

void check_memory(Analysis *analysis, const Op *owner, const Ops *body) {
    Ops accesses = {0};
    VEC_FOR (op, body)
        if (op_has_access(*op) && (*op)->access.param->is_mut)
            VEC_PUSH(analysis->scratch, &accesses, *op);
    VEC_FOR (store, &accesses) {
        if ((*store)->kind == OP_QUANTIZE && (*store)->operand_count > 1)
            check_given_scale(analysis, *store);
        for (int i = 0; op_stores(*store) && i < accesses.count && --analysis->effort > 0; i++)
            check_pair(analysis, owner, *store, accesses.items[i]);
    }
}
