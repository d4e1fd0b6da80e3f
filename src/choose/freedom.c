#include "choose/freedom.h"

#include "support/checked.h"

#include <assert.h>
#include <string.h>

enum { LEAST_PART_OF_RECORD = 128 };

static int index_of(const Freedom *freedom, const Window *window) {
    window = window && window->parent ? window->parent : window;
    for (int i = 0; window && window->is_open && i < freedom->windows.count; i++)
        if (strcmp(freedom->windows.items[i].window->name, window->name) == 0)
            return i;
    return -1;
}

int open_window_of(const Freedom *freedom, const Axis *axis) {
    return axis ? index_of(freedom, axis->window) : -1;
}

static void add_window(Arena *arena, Freedom *freedom, const Window *window, bool in_grid) {
    if (window->is_open && index_of(freedom, window) < 0)
        VEC_PUSH(arena, &freedom->windows, (OpenWindow){window, ROLE_PLAIN, in_grid, 1});
}

// NULL unless the window is open.
static OpenWindow *give_role(Freedom *freedom, const Window *window, Role role) {
    int index = index_of(freedom, window);
    OpenWindow *open = index < 0 ? NULL : &freedom->windows.items[index];
    if (open && role > open->role)
        open->role = role;
    return open;
}

static void require_multiple(Freedom *freedom, const Window *window, int64_t multiple) {
    OpenWindow *open = give_role(freedom, window, ROLE_PLAIN);
    if (!open)
        return;
    multiple = size_mul(multiple, window->parent ? window->divisor : 1);
    multiple = size_mul(multiple / gcd_i64(multiple, open->multiple), open->multiple);
    if (multiple <= UINT16_MAX)
        open->multiple = (int)multiple;
}

// `quantize` must see all of each scale block.
static void note_blocks(Freedom *freedom, const Access *access) {
    const TensorType *type = &access->param->type;
    for (int d = 0; type->scale_count > 0 && !type->scales[0].per_tensor && d < access->rank; d++) {
        int64_t block = type->scales[0].block[d];
        if (block == BLOCK_WHOLE)
            block = type->shape[d]->kind == EXTENT_CONSTANT ? type->shape[d]->value : 1;
        require_multiple(freedom, access->indices[d].window, max_i64(block, 1));
    }
}

static void note_access(Arena *arena, Freedom *freedom, const Op *op) {
    const Access *access = &op->access;
    assert(access->rank <= MAX_RANK);
    VEC_PUSH(arena, &freedom->accesses, op);
    if (op->kind == OP_QUANTIZE)
        note_blocks(freedom, access);
    const Record *record = op->type.element ? op->type.element->record : NULL;
    if (record && is_power_of_two(record->length)) // a tile takes whole ones, or a good part of one
        require_multiple(freedom, access->indices[access->rank - 1].window,
                         min_i64(record->length, LEAST_PART_OF_RECORD));
    // A vector is as cheap along any side of a wider tile.
    if (access->rank > 1 || access->rank == freedom->windows.count)
        give_role(freedom, access->rank > 0 ? access->indices[access->rank - 1].window : NULL,
                  ROLE_DENSE);
}

static void note_product(Freedom *freedom, const Op *op) {
    freedom->has_product = true;
    for (int d = 0; d < op->type.rank; d++)
        give_role(freedom, op->type.axes[d]->window, ROLE_SIDE);
    OpenWindow *open = give_role(freedom, op->contracted->window, ROLE_CONTRACTED);
    for (int side = 0; open && side < 2; side++) {
        const Format *format = op->operands[side]->type.element;
        int bits =
            format->record ? format->record->bytes * 8 / format->record->length : format->bits;
        open->operand_bits = max_i64(open->operand_bits, format->bits);
        open->narrow_bits = open->narrow_bits ? min_i64(open->narrow_bits, bits) : bits;
    }
}

static void note_loop(Arena *arena, Freedom *freedom, const Window *window) {
    freedom->has_loop = true;
    add_window(arena, freedom, window, false);
    if (window->begin->kind == OP_WINDOW_START && window->end->kind == OP_WINDOW_END)
        give_role(freedom, window->begin->window, ROLE_OUTER);
}

static void note_block(Arena *arena, Freedom *freedom, const Block *block) {
    VEC_FOR (item, block) {
        const Op *op = *item;
        for (int d = 0; d < op->type.rank; d++)
            require_multiple(freedom, op->type.axes[d]->window, 1);
        if (op_has_access(op))
            note_access(arena, freedom, op);
        else if (op->kind == OP_MATMUL)
            note_product(freedom, op);
        else if (op->kind == OP_FOR)
            note_loop(arena, freedom, op->window);
        if (op_has_blocks(op)) {
            note_block(arena, freedom, &op->body);
            note_block(arena, freedom, &op->otherwise);
        }
    }
}

Freedom find_freedom(Arena *arena, const Op *grid, int index) {
    Freedom freedom = {grid, index};
    VEC_FOR (window, &grid->windows)
        add_window(arena, &freedom, *window, true);
    note_block(arena, &freedom, &grid->body);
    return freedom;
}
