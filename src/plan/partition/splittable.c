// Which loops may run in parts. Every part repeats what comes before the loop, and one of them does
// what follows. So all of a grid's effects must follow its loop; or else all must lie in it, and
// its steps be independent.
#include "plan/partition/splitter.h"

#include "ir/tile_query.h"
#include "support/checked.h"

static bool has_variable(const Variables *variables, const Variable *variable) {
    VEC_FOR (each, variables)
        if (*each == variable)
            return true;
    return false;
}

static Ops ops_between(Arena *arena, const Block *block, int first, int end) {
    Ops ops = {0};
    block_flatten(arena, &(Block){block->items + first, end - first}, &ops);
    return ops;
}

static void find_carried(Arena *arena, const Kernel *kernel, const Ops *before, const Ops *inside,
                         SplitLoop *found) {
    bool *is_open = ARENA_ARRAY(arena, bool, kernel->variable_count);
    VEC_FOR (op, before)
        if ((*op)->kind == OP_WRITE)
            is_open[(*op)->variable->id] = true;
    VEC_FOR (op, inside) {
        const Variable *variable = (*op)->kind == OP_WRITE ? (*op)->variable : NULL;
        if (!variable || !is_open[variable->id])
            continue;
        is_open[variable->id] = false;
        VEC_PUSH(arena, &found->carried, variable);
        int64_t elements = tile_elements(&variable->type);
        found->elements = size_add(found->elements, elements);
        found->bytes =
            size_add(found->bytes, size_mul(elements, ceil_div(variable->type.element->bits, 8)));
    }
}

// Whether a sum so far may be this operand: the result is then that sum, plus something.
static bool extends_sum(const Op *op, int operand) {
    return op_is_math(op, MATH_ADD) || (op_is_math(op, MATH_SUB) && operand == 0) ||
           op->kind == OP_VIEW || op->kind == OP_WRITE;
}

// `sums` says, by Op.id, which variable a value is the sum so far of. Nothing else may see one.
static bool keeps_to_sums(const Op *op, const Variables *carried, const Variable **sums) {
    const Variable *sum = NULL;
    for (int i = 0; i < op->operand_count; i++) {
        const Variable *own = sums[op->operands[i]->id];
        if (own && (sum || !extends_sum(op, i)))
            return false;
        sum = own ? own : sum;
    }
    for (int d = 0; op_has_access(op) && d < op->access.rank; d++)
        if (op->access.indices[d].value && sums[op->access.indices[d].value->id])
            return false;
    if (op->kind == OP_FOR && (sums[op->window->begin->id] || sums[op->window->end->id]))
        return false;
    if (op->kind == OP_WRITE)
        return sum == (has_variable(carried, op->variable) ? op->variable : NULL);
    sums[op->id] = op->kind == OP_READ && has_variable(carried, op->variable) ? op->variable : sum;
    return true;
}

static const char *sum_obstacle(Arena *arena, const Kernel *kernel, const Ops *inside,
                                const Variables *carried) {
    const Variable **sums = ARENA_ARRAY(arena, const Variable *, kernel->op_count);
    VEC_FOR (op, inside)
        if (!keeps_to_sums(*op, carried, sums))
            return "it does more than add to its variables, and has no `merge`";
    for (int i = 0; i < carried->count; i++)
        if (carried->items[i]->type.element->bits < 32)
            return "a sum of fewer than 32 bits depends too much on its order";
    return NULL;
}

static const char *carried_obstacle(const Variables *carried) {
    VEC_FOR (variable, carried) {
        if ((*variable)->type.rank == MAX_RANK)
            return "a variable has too many axes";
        if ((*variable)->type.element->role != ROLE_COMPUTATIONAL)
            return "a variable has a storage format";
    }
    return carried->count ? NULL : "it changes no variable";
}

static bool has_effect(const Ops *ops) {
    VEC_FOR (op, ops)
        if (op_stores(*op) || (*op)->kind == OP_PRINT)
            return true;
    return false;
}

static bool has_loop(const Ops *ops) {
    VEC_FOR (op, ops)
        if ((*op)->kind == OP_FOR)
            return true;
    return false;
}

static bool loads_what_is_stored(const Ops *loads, const Ops *stores) {
    VEC_FOR (store, stores)
        for (int i = 0; op_stores(*store) && i < loads->count; i++)
            if (loads->items[i]->kind == OP_LOAD &&
                accesses_meet(&loads->items[i]->access, &(*store)->access))
                return true;
    return false;
}

// Whether no step can touch what another one stores. Atomic sums may come in any order.
static bool steps_stay_apart(const Ops *all, const Window *window) {
    VEC_FOR (store, all) {
        for (int i = 0; op_stores(*store) && i < all->count; i++) {
            const Op *other = all->items[i];
            if (op_has_access(other) && !atomics_commute(other, *store) &&
                accesses_meet(&(*store)->access, &other->access) &&
                !accesses_stay_apart(&(*store)->access, &other->access, window))
                return false;
        }
    }
    return true;
}

// Neighbouring steps may share a byte of narrow values, or a scale.
static bool stores_whole_bytes(const Ops *ops) {
    VEC_FOR (op, ops) {
        if (!op_stores(*op))
            continue;
        const TensorType *type = &(*op)->access.param->type;
        if (tensor_is_scaled(type) || type->element->bits < 8)
            return false;
    }
    return true;
}

static bool is_independent(Arena *arena, const Op *grid, const SplitLoop *found) {
    Ops all = ops_between(arena, &grid->body, 0, grid->body.count);
    VEC_FOR (op, &all)
        if ((*op)->kind == OP_PRINT)
            return false;
    return found->carried.count == 0 && !found->loop->parts &&
           found->position == grid->body.count - 1 && stores_whole_bytes(&all) &&
           steps_stay_apart(&all, found->loop->window);
}

// The launcher computes the count of parts, and leaves such a kernel's sizes to the reference.
static bool is_sized_with_floats(const Kernel *kernel) {
    VEC_FOR (op, &kernel->body)
        for (int i = 0; (*op)->kind == OP_GRID && i < (*op)->windows.count; i++)
            if (window_origins((*op)->windows.items[i]) & FROM_DATA)
                return true;
    return false;
}

const char *split_obstacle(Arena *arena, const Kernel *kernel, const Op *grid, const Op *loop,
                           SplitLoop *found) {
    const Block *body = &grid->body;
    int at = 0;
    while (at < body->count && body->items[at] != loop)
        at++;
    if (at == body->count)
        return "it is inside another loop or an `if`";
    Ops before = ops_between(arena, body, 0, at), inside = ops_between(arena, body, at, at + 1);
    Ops after = ops_between(arena, body, at + 1, body->count);
    // An earlier loop would be repeated, and a later one could not be loaded ahead.
    if (has_loop(&before) || has_loop(&after))
        return "its grid has another loop";
    *found = (SplitLoop){loop, at};
    find_carried(arena, kernel, &before, &inside, found);
    bool stores_inside = has_effect(&inside);
    if (has_effect(&before) || (stores_inside && !is_independent(arena, grid, found)))
        return "its grid stores or prints before the loop has ended";
    if (is_sized_with_floats(kernel))
        return "a grid's range is computed with floats";
    found->range = range_sources(arena, kernel, grid, loop->window);
    if (stores_inside)
        return NULL;
    found->loads_output =
        loads_what_is_stored(&before, &after) || loads_what_is_stored(&inside, &after);
    const char *obstacle = carried_obstacle(&found->carried);
    return obstacle || loop->merge ? obstacle
                                   : sum_obstacle(arena, kernel, &inside, &found->carried);
}
