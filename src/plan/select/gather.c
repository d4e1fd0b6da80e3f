// Reading other positions of a tile. Where bits of the position pick them, values stay in registers
// or cross lanes. Otherwise the tile goes through shared memory, and each thread reads its own.
#include "plan/select/lower.h"

static Node *whole_operand(Lowering *lowering, const Op *op, Via via) {
    Shape shape = lower_shape(lowering, &op->operands[0]->type);
    return node_broadcast(lowering->graph, lower_value(lowering, op->operands[0], via), &shape);
}

// `positions` count from the start of the step.
static Node *gather(Lowering *lowering, const Op *op, Node *positions) {
    Graph *graph = lowering->graph;
    Shape shape = lower_shape(lowering, &op->type);
    Node *is_live = node_math(graph, MATH_LT, node_convert(graph, positions, FORMAT(U32)),
                              node_convert(graph, live_count(lowering, op->whole), FORMAT(U32)));
    Node *inputs[] = {whole_operand(lowering, op, VIA_DIRECT),
                      node_select(graph, is_live, positions, node_i32(graph, 0))};
    Node *node = node_new(graph, NODE_GATHER, op->type.element, &shape, 2, inputs);
    node->scanned = lower_axis(lowering, op->whole)->bits;
    if (!node->scanned)
        node = node_broadcast(graph, inputs[0], &shape);
    return node_select(graph, is_live, node, node_zero(graph, node->format));
}

Node *lower_gather(Lowering *lowering, const Op *op) {
    Graph *graph = lowering->graph;
    const Op *index = op->operands[1];
    const TileAxis *axis = lower_axis(lowering, op->whole);
    if (!op->whole->window && index->kind == OP_CONSTANT && index->integer >= 0 &&
        index->integer < op->whole->length)
        return node_pick(graph, whole_operand(lowering, op, VIA_DIRECT), axis->bits,
                         spread_bits((int)index->integer, axis->bits));
    Node *positions = lower_value(lowering, index, VIA_DIRECT);
    if (op->whole->window)
        positions = node_math(graph, MATH_SUB, positions, lower_start(lowering, op->whole->window));
    return gather(lowering, op, positions);
}

Node *lower_slice(Lowering *lowering, const Op *op, Via via) {
    Graph *graph = lowering->graph;
    const TileAxis *from = lower_axis(lowering, op->whole), *to = lower_axis(lowering, op->outer);
    Shape before = lower_shape(lowering, &op->operands[0]->type),
          after = lower_shape(lowering, &op->type);
    if (op->offset % (1 << bit_count(to->bits)) != 0)
        return gather(lowering, op,
                      node_math(graph, MATH_ADD, node_position(graph, to, to->bits),
                                node_i32(graph, op->offset)));
    Coord picked = from->bits & ~low_bits(from->bits, bit_count(to->bits));
    Node *value = whole_operand(lowering, op, picked ? VIA_DIRECT : via);
    if (op->whole->window)
        value = zero_dead(lowering, value, from);
    if (!picked && !op->outer->window && from->span == to->span && !op->offset &&
        op->whole->length == op->outer->length)
        return node_rename(graph, value, &before, &after);
    value = node_pick(graph, value, picked, spread_bits(op->offset, from->bits));
    return node_slice(graph, value, &after, from, to);
}

// Dead positions come last, so only those can get a dead one's value.
Node *lower_carry(Lowering *lowering, const Op *op) {
    const TileAxis *axis = lower_axis(lowering, op->whole);
    int run_bits = floor_log2(op->offset);
    return node_pick(lowering->graph, whole_operand(lowering, op, VIA_DIRECT),
                     low_bits(axis->bits, run_bits + 1), low_bits(axis->bits, run_bits));
}
