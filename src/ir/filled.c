#include "ir/filled.h"

#include "ir/tile_query.h"

static bool is_extent(const Op *op, const Extent *extent) {
    if (op->kind == OP_CONSTANT)
        return extent->kind == EXTENT_CONSTANT && op->integer == extent->value;
    return op->kind == OP_EXTENT && extent_equal(op->extent, extent);
}

static bool covers(const Index *index, const Extent *dimension) {
    const Window *window = index->window;
    if (!window)
        return !index->value && index->axis && !index->axis->window &&
               dimension->kind == EXTENT_CONSTANT && index->axis->length == dimension->value;
    return !window->parent && window->begin->kind == OP_CONSTANT && window->begin->integer == 0 &&
           is_extent(window->end, dimension);
}

// Each of the `around` windows that enclose it must walk a dimension of its own, or it might have
// no step.
static bool store_fills(const Op *store, const Param *param, int around) {
    const Access *access = &store->access;
    bool fills = access->param == param && access->plane == ALL_PLANES;
    for (int d = 0; fills && d < access->rank; d++) {
        const Window *window = access->indices[d].window;
        fills = covers(&access->indices[d], param->type.shape[d]);
        around -= window != NULL;
        for (int earlier = 0; window && earlier < d; earlier++)
            fills &= access->indices[earlier].window != window;
    }
    return fills && around == 0;
}

// What a `return` may skip stands inside an `if`.
static bool block_fills(const Block *block, const Param *param, int around) {
    VEC_FOR (each, block) {
        const Op *op = *each;
        if ((op->kind == OP_STORE || op->kind == OP_QUANTIZE) && store_fills(op, param, around))
            return true;
        bool always_runs = op->kind == OP_GRID || (op->kind == OP_FOR && !op->proceeds);
        if (always_runs &&
            block_fills(&op->body, param, around + (op->kind == OP_GRID ? op->windows.count : 1)))
            return true;
    }
    return false;
}

static bool block_reads(const Block *block, const Param *param) {
    VEC_FOR (each, block) {
        const Op *op = *each;
        if ((op->kind == OP_LOAD || op->kind == OP_ATOMIC) && op->access.param == param)
            return true;
        if (op_has_blocks(op) &&
            (block_reads(&op->body, param) || block_reads(&op->otherwise, param)))
            return true;
    }
    return false;
}

bool kernel_fills(const Kernel *kernel, const Param *param) {
    return !block_reads(&kernel->body, param) && block_fills(&kernel->body, param, 0);
}
