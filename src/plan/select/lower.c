// Statements are lowered in order, and values on demand, so what nothing uses is never built.
#include "plan/select/lower.h"

#include "ir/multiples.h"

#include <math.h>

enum { WARP_SCAN_BITS = 7 }; // a warp of 16-byte runs of f32

const TileAxis *lower_axis(const Lowering *lowering, const Axis *axis) {
    return axis ? &lowering->planner->axes[axis->id] : NULL;
}

Shape lower_shape(const Lowering *lowering, const TileType *type) {
    Shape shape = {0};
    for (int i = 0; i < type->rank; i++) {
        const TileAxis *axis = lower_axis(lowering, type->axes[i]);
        shape_add(&shape, axis, axis->bits);
    }
    return shape;
}

static Node *lower_argument(Lowering *lowering, const Format *format, int argument) {
    Node *node = node_new(lowering->graph, NODE_ARGUMENT, format, NULL, 0, NULL);
    node->integer = argument;
    return node;
}

Node *lower_extent(Lowering *lowering, const Extent *extent) {
    static const Math maths[] = {[EXTENT_ADD] = MATH_ADD,
                                 [EXTENT_SUB] = MATH_SUB,
                                 [EXTENT_MUL] = MATH_MUL,
                                 [EXTENT_DIV] = MATH_DIV,
                                 [EXTENT_REM] = MATH_REM};
    const Interface *interface = lowering->planner->interface;
    if (extent->kind == EXTENT_CONSTANT)
        return node_i32(lowering->graph, extent->value);
    if (extent->kind == EXTENT_SYMBOL)
        return lower_argument(lowering, FORMAT(I32),
                              find_argument(interface, ARGUMENT_EXTENT, NULL, 0, extent->value));
    Node *left = lower_extent(lowering, extent->left);
    return node_math(lowering->graph, maths[extent->kind], left,
                     lower_extent(lowering, extent->right));
}

static Node *window_node(Lowering *lowering, NodeKind kind, const Window *window) {
    Node *node = node_new(lowering->graph, kind, FORMAT(I32), NULL, 0, NULL);
    node->window = window;
    node->site = lowering->window_sites[stepping_window(window)->id];
    return node;
}

Node *lower_start(Lowering *lowering, const Window *window) {
    return window_node(lowering, NODE_START, window);
}

Node *live_count(Lowering *lowering, const Axis *axis) {
    return axis->window ? window_node(lowering, NODE_COUNT, axis->window)
                        : node_i32(lowering->graph, axis->length);
}

// Where counts are known to be multiples, neighbours share a test.
Node *live_positions(Lowering *lowering, const TileAxis *axis, Coord bits) {
    Graph *graph = lowering->graph;
    const Window *window = axis->source->window;
    int length = axis->source->length;
    int64_t multiple = window ? count_multiple(lowering->kernel, window) : length;
    if (multiple == length && length > axis_position(axis, axis->bits))
        return NULL;
    Node *count =
        multiple == length ? node_i32(graph, length) : window_node(lowering, NODE_COUNT, window);
    Coord deciding = bits & ~low_bits(axis->bits, bit_index(multiple));
    return node_math(graph, MATH_LT, node_position(graph, axis, deciding), count);
}

Node *fill_dead(Lowering *lowering, Node *value, const TileAxis *axis, Node *filler) {
    Node *live = live_positions(lowering, axis, axis->bits);
    return live ? node_select(lowering->graph, live, value, filler) : value;
}

static bool is_zero_where_dead(const Node *node, const TileAxis *axis) {
    if (node->zeroed == node && node->zeroed_axis == axis)
        return true;
    if (node->kind == NODE_LOAD)
        return load_is_clean(node, axis) && node->format->lowest <= 0;
    if (node->kind == NODE_RENAME) {
        for (int i = 0; i < node->shape.rank; i++)
            if (node->shape.axes[i] == axis)
                return is_zero_where_dead(node->inputs[0], node->inputs[0]->shape.axes[i]);
        return false;
    }
    bool square =
        node->kind == NODE_MATH && node->math == MATH_MUL && node->inputs[0] == node->inputs[1];
    bool decode = node->kind == NODE_DECODE && node->input_count == 1 && !node->zero_offset;
    // Along the other axes, a copy into a stage repeats the last live row instead.
    bool staged = node->kind == NODE_SHARED && axis->crossed;
    if (square || decode || staged || node->kind == NODE_CONVERT)
        return is_zero_where_dead(node->inputs[0], axis);
    return false;
}

// The mask goes on before a conversion, where a sum of the same values can share it.
Node *zero_dead(Lowering *lowering, Node *value, const TileAxis *axis) {
    Graph *graph = lowering->graph;
    if (is_zero_where_dead(value, axis))
        return value;
    if (value->zeroed_axis == axis)
        return value->zeroed;
    Node *source = value->kind == NODE_CONVERT ? value->inputs[0] : NULL;
    if (source && source->format->bits >= 32 && value->format->lowest <= 0) {
        Node *masked = zero_dead(lowering, source, axis);
        value->zeroed = masked == source ? value : node_convert(graph, masked, value->format);
    } else {
        value->zeroed = fill_dead(lowering, value, axis, node_zero(graph, value->format));
    }
    value->zeroed_axis = axis;
    return value->zeroed;
}

// The value that leaves a reduction unchanged. MIN and MAX ignore NaN, so that serves for both.
static Node *identity(Graph *graph, Math math, const Format *format) {
    if (math == MATH_ADD)
        return node_zero(graph, format);
    if (format_is_float(format))
        return node_real(graph, format, NAN);
    int64_t lowest = format->kind == KIND_SIGNED ? (int64_t)format->lowest : 0;
    if (math == MATH_MAX || math == MATH_OR)
        return node_integer(graph, format, lowest);
    return node_integer(graph, format, format->kind == KIND_BOOL ? 1 : ~lowest);
}

Node *reduce_live(Lowering *lowering, int math, Node *value, Coord bits, Node *identity) {
    Graph *graph = lowering->graph;
    const Node *source =
        value->kind == NODE_MATH && value->math == MATH_ABS ? value->inputs[0] : value;
    bool zero_serves = identity->real == 0 && identity->integer == 0;
    Node *live = NULL;
    for (int i = 0; i < value->shape.rank; i++) {
        const TileAxis *axis = value->shape.axes[i];
        Node *here = axis->bits & bits ? live_positions(lowering, axis, axis->bits) : NULL;
        if (here && !(zero_serves && is_zero_where_dead(source, axis)))
            live = live ? node_math(graph, MATH_AND, live, here) : here;
    }
    return node_reduce_where(graph, math, value, bits, live, identity);
}

static Node *lower_reduce(Lowering *lowering, const Op *op) {
    Graph *graph = lowering->graph;
    Shape from = lower_shape(lowering, &op->operands[0]->type);
    Shape to = lower_shape(lowering, &op->type);
    Node *value = node_broadcast(graph, lower_value(lowering, op->operands[0], VIA_DIRECT), &from);
    Coord bits = from.mask & ~to.mask;
    Node *maximum = op->math == MATH_MAX ? factored_maximum(lowering, value, bits) : NULL;
    if (maximum)
        return maximum;
    return reduce_live(lowering, op->math, value, bits, identity(graph, op->math, value->format));
}

// A long axis is summed in parts that fit a warp, and the parts' totals are summed in turn.
static Node *lower_scan(Lowering *lowering, const Op *op, const Shape *shape) {
    Graph *graph = lowering->graph;
    const TileAxis *axis = lower_axis(lowering, op->whole);
    Node *value = node_broadcast(graph, lower_value(lowering, op->operands[0], VIA_DIRECT), shape);
    value = zero_dead(lowering, value, axis);
    Coord part = low_bits(axis->bits, WARP_SCAN_BITS);
    Node *sums = node_scan(graph, value, part, false);
    if (part == axis->bits)
        return sums;
    Node *before =
        node_scan(graph, node_reduce(graph, MATH_ADD, value, part), axis->bits & ~part, true);
    return node_math(graph, MATH_ADD, sums, before);
}

static Node *lower_reshape(Lowering *lowering, const Op *op, const Shape *shape, Via via) {
    Shape from = lower_shape(lowering, &op->operands[0]->type);
    Node *value =
        node_broadcast(lowering->graph, lower_value(lowering, op->operands[0], via), &from);
    return node_reshape(lowering->graph, value, shape, lower_axis(lowering, op->whole),
                        lower_axis(lowering, op->outer), lower_axis(lowering, op->inner));
}

static Node *lower_math(Lowering *lowering, const Op *op, Via via) {
    const Op *product = fusable_product(lowering, op);
    if (product) {
        const Op *other = op->operands[op->operands[0] == product];
        return lower_product(lowering, product, lower_value(lowering, other, via));
    }
    Node *masked = op->math == MATH_SELECT ? lower_masking(lowering, op, via) : NULL;
    if (masked)
        return masked;
    Node *inputs[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        inputs[i] = lower_value(lowering, op->operands[i], via);
    if (op->math == MATH_SELECT)
        return node_select(lowering->graph, inputs[0], inputs[1], inputs[2]);
    bool is_power = op->math == MATH_EXP || op->math == MATH_EXP2;
    Node *power = is_power ? factored_power(lowering, op->math, inputs[0]) : NULL;
    return power ? power : node_math(lowering->graph, op->math, inputs[0], inputs[1]);
}

static Node *lower_index(Lowering *lowering, const Axis *source) {
    const TileAxis *axis = lower_axis(lowering, source);
    Node *position = node_position(lowering->graph, axis, axis->bits);
    if (!source->window)
        return position;
    return node_math(lowering->graph, MATH_ADD, lower_start(lowering, source->window), position);
}

static Node *lower_scalar(Lowering *lowering, const Op *op) {
    Graph *graph = lowering->graph;
    const Format *format = op->type.element;
    switch (op->kind) {
    case OP_CONSTANT:
        return format_is_float(format) ? node_real(graph, format, op->real)
                                       : node_integer(graph, format, op->integer);
    case OP_ARGUMENT:
        return lower_argument(
            lowering, format,
            find_argument(lowering->planner->interface, ARGUMENT_SCALAR, op->param, 0, 0));
    case OP_EXTENT:
        return lower_extent(lowering, op->extent);
    case OP_WINDOW_START:
        return lower_start(lowering, op->window);
    default:
        return node_math(graph, MATH_ADD, lower_start(lowering, op->window),
                         window_node(lowering, NODE_COUNT, op->window));
    }
}

static Node *lower_plane(Lowering *lowering, const Op *op, Via via) {
    Plane planes[MAX_PLANES];
    tensor_planes(&op->operands[0]->scaled->access.param->type, planes);
    Shape shape = lower_shape(lowering, &op->type);
    Node *entries = plane_tile(lowering, op->operands[0], planes[op->plane].role, via);
    if (planes[op->plane].role != PLANE_VALUES)
        entries = zero_outside(lowering, op->operands[0], entries);
    return node_broadcast(lowering->graph, entries, &shape);
}

static Node *lower_op(Lowering *lowering, const Op *op, Via via) {
    Graph *graph = lowering->graph;
    const Op *operand = op->operands[0];
    Shape shape = lower_shape(lowering, &op->type);
    switch (op->kind) {
    case OP_INDEX:
        return lower_index(lowering, op->type.axes[0]);
    case OP_MATH:
        return lower_math(lowering, op, via);
    case OP_CONVERT:
        if (operand->scaled)
            return lower_meaning(lowering, operand, op->type.element, via);
        return node_convert(graph, lower_value(lowering, operand, via), op->type.element);
    case OP_BITCAST:
        return node_bitcast(graph, lower_value(lowering, operand, via), op->type.element);
    case OP_LOOKUP:
        return node_look_up(graph, lower_value(lowering, operand, via), op->table);
    case OP_REDUCE:
        return lower_reduce(lowering, op);
    case OP_MATMUL:
        return lower_product(lowering, op, NULL);
    case OP_VIEW:
        return node_broadcast(graph, lower_value(lowering, operand, via), &shape);
    case OP_RENAME: {
        Shape from = lower_shape(lowering, &operand->type);
        return node_rename(graph, lower_value(lowering, operand, via), &from, &shape);
    }
    case OP_RESHAPE:
        return lower_reshape(lowering, op, &shape, via);
    case OP_SCAN:
        return lower_scan(lowering, op, &shape);
    case OP_GATHER:
        return lower_gather(lowering, op);
    case OP_SLICE:
        return lower_slice(lowering, op, via);
    case OP_CARRY:
        return lower_carry(lowering, op);
    case OP_SORT:
    case OP_ARGSORT:
        return lower_sort(lowering, op);
    case OP_ATOMIC:
        return store_plane(lowering, op, max_i64(op->access.plane, 0),
                           lower_value(lowering, operand, VIA_DIRECT), NULL);
    case OP_TRANSFER:
        return node_share(graph, lower_value(lowering, operand, VIA_DIRECT));
    case OP_PLANE:
        return lower_plane(lowering, op, via);
    case OP_LOAD:
        return plane_tile(lowering, op, PLANE_VALUES, via);
    case OP_ARRIVE:
        return lower_arrival(lowering, op);
    case OP_READ:
        return node_read(graph, lowering->variables[op->variable->id].home);
    default:
        return lower_scalar(lowering, op);
    }
}

Node *lower_value(Lowering *lowering, const Op *op, Via via) {
    OpInfo *info = &lowering->ops[op->id];
    // What is already in registers is not computed a second time from staged loads.
    if (info->held || op->type.rank == 0)
        via = VIA_DIRECT;
    if (info->lowered[via])
        return info->lowered[via];
    Graph *graph = lowering->graph;
    Site site = graph->site;
    Span span = graph->span;
    graph->site = info->site;
    graph->span = op->span;
    info->lowered[via] = lower_op(lowering, op, via);
    if (!info->lowered[via]->name)
        info->lowered[via]->name = op->name;
    graph->site = site;
    graph->span = span;
    return info->lowered[via];
}

Register *new_register(Lowering *lowering, const Format *format, const Shape *shape) {
    Planner *planner = lowering->planner;
    Register *variable = ARENA_NEW(planner->arena, Register);
    *variable = (Register){planner->registers.count, format, *shape};
    VEC_PUSH(planner->arena, &planner->registers, variable);
    return variable;
}

static Node *add_effect(Lowering *lowering, NodeKind kind, int count, Node *const *inputs) {
    Node *node = node_new(lowering->graph, kind, NULL, NULL, count, inputs);
    VEC_PUSH(lowering->planner->arena, &lowering->planner->effects, node);
    return node;
}

void lower_write(Lowering *lowering, Register *variable, Node *value) {
    value = node_broadcast(lowering->graph, value, &variable->shape);
    Node *write = add_effect(lowering, NODE_WRITE, 1, &value);
    write->variable = variable;
    write->shape = variable->shape;
    write->format = variable->format;
}

static void lower_assignment(Lowering *lowering, const Op *op) {
    VariableInfo *variable = &lowering->variables[op->variable->id];
    if (!variable->home) {
        Shape shape = lower_shape(lowering, &op->variable->type);
        variable->home = new_register(lowering, op->variable->type.element, &shape);
        variable->home->source = op->variable;
    }
    if (!lower_drained_write(lowering, op))
        lower_write(lowering, variable->home, lower_value(lowering, op->operands[0], VIA_DIRECT));
}

// Both look only at live positions.
static void lower_debugging(Lowering *lowering, const Op *op) {
    Graph *graph = lowering->graph;
    const Op *operand = op->operand_count ? op->operands[0] : NULL;
    Shape shape = operand ? lower_shape(lowering, &operand->type) : (Shape){0};
    Node *inputs[2 + MAX_RANK] = {node_integer(graph, FORMAT(BOOL), 1)};
    if (operand)
        inputs[1] = node_broadcast(graph, lower_value(lowering, operand, VIA_DIRECT), &shape);
    for (int i = 0; i < shape.rank; i++) {
        inputs[0] = fill_dead(lowering, inputs[0], shape.axes[i], node_zero(graph, FORMAT(BOOL)));
        inputs[2 + i] = lower_index(lowering, shape.axes[i]->source);
    }
    int count = !operand ? 1 : op->kind == OP_PRINT ? 2 + shape.rank : 2;
    Node *node =
        add_effect(lowering, op->kind == OP_PRINT ? NODE_PRINT : NODE_ASSERT, count, inputs);
    node->shape = shape;
    node->text = op->text;
}

static Nodes lower_bounds(Lowering *lowering, Windows windows) {
    Arena *arena = lowering->planner->arena;
    Nodes bounds = {0};
    VEC_FOR (window, &windows) {
        VEC_PUSH(arena, &bounds, lower_value(lowering, (*window)->begin, VIA_DIRECT));
        VEC_PUSH(arena, &bounds, lower_value(lowering, (*window)->end, VIA_DIRECT));
    }
    return bounds;
}

static void lower_tiles(Lowering *lowering, const Op *op) {
    Nodes inputs = lower_bounds(lowering, lowering->planner->grid->op->windows);
    for (int i = 0; i < op->operand_count; i++)
        VEC_PUSH(lowering->planner->arena, &inputs,
                 lower_value(lowering, op->operands[i], VIA_DIRECT));
    add_effect(lowering, NODE_TILES, inputs.count, inputs.items)->window = op->window;
}

static void lower_block(Lowering *lowering, const Block *block);

static void lower_control(Lowering *lowering, const Op *op) {
    const OpInfo *info = &lowering->ops[op->id];
    Node *node;
    if (op->kind == OP_IF) {
        Node *condition = lower_value(lowering, op->operands[0], VIA_DIRECT);
        node = add_effect(lowering, NODE_IF, 1, &condition);
    } else {
        bool is_part = op->operand_count > 0;
        Node *begin =
            lower_value(lowering, is_part ? op->operands[0] : op->window->begin, VIA_DIRECT);
        Node *end = lower_value(lowering, is_part ? op->operands[1] : op->window->end, VIA_DIRECT);
        Node *proceeds =
            op->proceeds ? node_read(lowering->graph, lowering->variables[op->proceeds->id].home)
                         : NULL;
        node = add_effect(lowering, NODE_LOOP, proceeds ? 3 : 2, (Node *[]){begin, end, proceeds});
        node->loop = ARENA_NEW(lowering->planner->arena, Loop);
        *node->loop = (Loop){op->window, op->stages};
    }
    node->body = info->body;
    node->otherwise = info->otherwise;
    lower_block(lowering, &op->body);
    lower_block(lowering, &op->otherwise);
}

static void lower_block(Lowering *lowering, const Block *block) {
    VEC_FOR (item, block) {
        const Op *op = *item;
        lowering->graph->site = lowering->ops[op->id].site;
        lowering->graph->span = op->span;
        if (op->kind == OP_WRITE)
            lower_assignment(lowering, op);
        else if (op->kind == OP_ATOMIC)
            lower_value(lowering, op, VIA_DIRECT);
        else if (op->kind == OP_STORE)
            store_plane(lowering, op, max_i64(op->access.plane, 0),
                        lower_value(lowering, op->operands[0], VIA_DIRECT), NULL);
        else if (op->kind == OP_QUANTIZE)
            lower_quantize(lowering, op);
        else if (op->kind == OP_PRINT || op->kind == OP_ASSERT)
            lower_debugging(lowering, op);
        else if (op->kind == OP_IF || op->kind == OP_FOR)
            lower_control(lowering, op);
        else if (op->kind == OP_TILES)
            lower_tiles(lowering, op);
    }
}

static void lower_body(Lowering *lowering) {
    const Op *grid = lowering->planner->grid->op;
    Nodes bounds = lower_bounds(lowering, launched_windows(grid));
    add_effect(lowering, NODE_GRID, bounds.count, bounds.items);
    lower_block(lowering, &grid->body);
}

void lower_grid(Planner *planner) {
    const Kernel *kernel = planner->kernel;
    Arena scratch = {0}; // these tables span the whole kernel, so each grid must not keep them
    Lowering lowering = {planner,
                         kernel,
                         &planner->graph,
                         ARENA_ARRAY(&scratch, OpInfo, kernel->op_count),
                         ARENA_ARRAY(&scratch, VariableInfo, kernel->variable_count),
                         ARENA_ARRAY(&scratch, Site, kernel->window_count),
                         ARENA_ARRAY(&scratch, bool, kernel->params.count)};
    survey_grid(&lowering);
    if (!has_failed(planner)) {
        find_reuse(&lowering);
        lower_body(&lowering);
    }
    arena_free(&scratch);
}
