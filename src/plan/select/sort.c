// Sorting. Each value becomes an unsigned key that orders as it does, with its position below it,
// so that all keys differ and the order is stable. A bitonic network sorts those.
//
// For the first K alone, it sorts runs of K, and then halves the tile again and again: of a rising
// run and a falling one, the lesser at each position are the least K, and are bitonic themselves.
#include "plan/select/lower.h"

#include <math.h>

typedef struct Keys {
    Graph *graph;
    const Format *format;
    bool descends;
    uint32_t sign, all; // the highest of the format's bits, and all of them
    int shift;          // of the value within its key
    const Format *type; // of a key
} Keys;

static Keys keys_for(const Lowering *lowering, const Op *op) {
    const Format *format = op->operands[0]->type.element;
    // The lowest bit tells -0 from +0, which are equal.
    int below = bit_count(lower_axis(lowering, op->whole)->bits) + 1;
    bool is_short = format->bits + below <= 32;
    uint32_t sign = 1U << (format->bits - 1);
    return (Keys){lowering->graph,
                  format,
                  op->descends,
                  sign,
                  sign | (sign - 1),
                  is_short ? below : 32,
                  is_short ? FORMAT(U32) : FORMAT(U64)};
}

static Node *with(const Keys *keys, Math math, Node *a, int64_t b) {
    return node_math(keys->graph, math, a, node_integer(keys->graph, a->format, b));
}

static Node *word(const Keys *keys, uint32_t value) {
    return node_integer(keys->graph, FORMAT(U32), value);
}

static const Format *unsigned_like(const Format *format) {
    return format->bits == 8 ? FORMAT(U8) : format->bits == 16 ? FORMAT(U16) : FORMAT(U32);
}

// What the bits of a value that `is_negative` are flipped by, on the way to its rank and back.
static Node *flips(const Keys *keys, Node *is_negative) {
    uint32_t turn = keys->descends ? keys->all : 0;
    if (!format_is_float(keys->format))
        return word(keys, turn ^ (keys->format->kind == KIND_SIGNED ? keys->sign : 0));
    return node_select(keys->graph, is_negative, word(keys, turn ^ keys->all),
                       word(keys, turn ^ keys->sign));
}

static Node *pack(Lowering *lowering, const Keys *keys, Node *value, const TileAxis *axis) {
    Graph *graph = keys->graph;
    Node *bits =
        node_convert(graph, node_bitcast(graph, value, unsigned_like(keys->format)), FORMAT(U32));
    Node *below = with(keys, MATH_SHL,
                       node_convert(graph, node_position(graph, axis, axis->bits), FORMAT(U32)), 1);
    Node *is_minus_zero = with(keys, MATH_EQ, bits, keys->sign);
    if (format_is_float(keys->format)) {
        bits = node_select(graph, is_minus_zero, word(keys, 0), bits);
        below = node_math(graph, MATH_OR, below, node_convert(graph, is_minus_zero, FORMAT(U32)));
    }
    Node *rank =
        node_math(graph, MATH_XOR, bits, flips(keys, with(keys, MATH_GE, bits, keys->sign)));
    if (format_is_float(keys->format))
        rank = node_select(graph, node_math(graph, MATH_NE, value, value), word(keys, keys->all),
                           rank);
    rank = fill_dead(lowering, rank, axis, word(keys, keys->all));
    return node_math(graph, MATH_OR,
                     with(keys, MATH_SHL, node_convert(graph, rank, keys->type), keys->shift),
                     node_convert(graph, below, keys->type));
}

static Node *value_of_key(const Keys *keys, Node *key) {
    Graph *graph = keys->graph;
    Node *rank = node_convert(graph, with(keys, MATH_SHR, key, keys->shift), FORMAT(U32));
    Node *is_negative = with(keys, keys->descends ? MATH_GE : MATH_LT, rank, keys->sign);
    Node *bits = node_math(graph, MATH_XOR, rank, flips(keys, is_negative));
    Node *minus = with(keys, MATH_AND, node_convert(graph, key, FORMAT(U32)), 1);
    bits = node_math(graph, MATH_OR, bits, with(keys, MATH_SHL, minus, keys->format->bits - 1));
    return node_bitcast(graph, node_convert(graph, bits, unsigned_like(keys->format)),
                        keys->format);
}

// A node's steps must stay within warps, so the highest bits get one of their own if they are many.
static Node *merge(const Lowering *lowering, Node *keys, Coord bits, Coord descends) {
    int warp_bits = spreading_bits(lowering->planner->grid) - LANE_BITS;
    Coord near =
        low_bits(bits, (int)max_i64(bit_count(shape_core(&keys->shape)) - warp_bits, LANE_BITS));
    const Coord parts[] = {bits & ~near, near};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i])
            continue;
        keys = node_new(lowering->graph, NODE_SORT, keys->format, &keys->shape, 1, &keys);
        keys->scanned = parts[i];
        keys->corner = descends;
    }
    return keys;
}

static Node *sorted_keys(Lowering *lowering, const Op *op, const Keys *form) {
    Graph *graph = lowering->graph;
    const TileAxis *axis = lower_axis(lowering, op->whole),
                   *outer = lower_axis(lowering, op->outer);
    Shape from = lower_shape(lowering, &op->operands[0]->type),
          to = lower_shape(lowering, &op->type);
    Node *value = node_broadcast(graph, lower_value(lowering, op->operands[0], VIA_DIRECT), &from);
    Node *keys = pack(lowering, form, value, axis);
    Coord kept = low_bits(axis->bits, floor_log2(2 * op->outer->length - 1));
    Coord dropped = axis->bits & ~kept;
    FOR_BITS (bit, kept)
        keys = merge(lowering, keys, kept & (2 * bit - 1),
                     2 * bit & kept ? 2 * bit : highest_bit(dropped));
    while (dropped) {
        keys = node_reduce(graph, MATH_MIN, keys, highest_bit(dropped));
        dropped ^= highest_bit(dropped);
        keys = merge(lowering, keys, kept, highest_bit(dropped));
    }
    return outer == axis ? keys : node_slice(graph, keys, &to, axis, outer);
}

Node *lower_sort(Lowering *lowering, const Op *op) {
    Graph *graph = lowering->graph;
    const Op *first = lowering->ops[op->id].reuse.same ? lowering->ops[op->id].reuse.same : op;
    OpInfo *shared = &lowering->ops[first->id];
    Keys form = keys_for(lowering, op);
    graph->site = shared->site;
    if (!shared->sorted_keys)
        shared->sorted_keys = sorted_keys(lowering, first, &form);
    Node *below = node_convert(graph, shared->sorted_keys, FORMAT(U32));
    Node *position =
        with(&form, MATH_SHR, with(&form, MATH_AND, below, (1LL << form.shift) - 1), 1);
    position = node_convert(graph, position, FORMAT(I32));
    Node *result = position, *absent = node_i32(graph, -1);
    if (op->kind == OP_SORT) {
        result = value_of_key(&form, shared->sorted_keys);
        absent = format_is_float(form.format)
                     ? node_real(graph, form.format, -INFINITY)
                     : node_integer(graph, form.format, (int64_t)form.format->lowest);
    } else if (op->whole->window) {
        result = node_math(graph, MATH_ADD, result, lower_start(lowering, op->whole->window));
    }
    if (op->outer == op->whole || !op->whole->window)
        return result;
    return node_select(graph, node_math(graph, MATH_LT, position, live_count(lowering, op->whole)),
                       result, absent);
}
