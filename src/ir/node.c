#include "ir/node.h"

#include <assert.h>
#include <math.h>

bool region_within(const Region *inner, const Region *outer) {
    while (inner && inner != outer)
        inner = inner->parent;
    return inner != NULL;
}

static Node *add_node(Graph *graph, Node *node, Node *const *inputs) {
    node->id = graph->nodes.count;
    node->inputs = arena_copy(graph->arena, inputs, (size_t)node->input_count * sizeof(Node *));
    VEC_PUSH(graph->arena, &graph->nodes, node);
    return node;
}

Node *node_new(Graph *graph, NodeKind kind, const Format *format, const Shape *shape,
               int input_count, Node *const *inputs) {
    Node *node = ARENA_NEW(graph->arena, Node);
    node->kind = kind;
    node->span = graph->span;
    node->format = format;
    node->input_count = input_count;
    if (shape)
        node->shape = *shape;
    node->site = node_is_pure(node) ? graph->root : graph->site;
    for (int i = 0; i < input_count && node_is_pure(node); i++)
        if (inputs[i]->site.position > node->site.position)
            node->site = inputs[i]->site;
    return add_node(graph, node, inputs);
}

Node *node_clone(Graph *graph, const Node *node) {
    Node *clone = add_node(graph, arena_copy(graph->arena, node, sizeof(Node)), node->inputs);
    clone->runs_ahead = 0;
    return clone;
}

Node *node_real(Graph *graph, const Format *format, double value) {
    Node *node = node_new(graph, NODE_CONSTANT, format, NULL, 0, NULL);
    node->real = value;
    return node;
}

Node *node_integer(Graph *graph, const Format *format, int64_t value) {
    Node *node = node_new(graph, NODE_CONSTANT, format, NULL, 0, NULL);
    node->integer = value;
    return node;
}

Node *node_i32(Graph *graph, int64_t value) {
    return node_integer(graph, FORMAT(I32), value);
}

Node *node_zero(Graph *graph, const Format *format) {
    return node_integer(graph, format, 0);
}

Node *node_position(Graph *graph, const TileAxis *axis, Coord bits) {
    Shape shape = {axis->bits & bits, 1, {axis}};
    return node_new(graph, NODE_POSITION, FORMAT(I32), &shape, 0, NULL);
}

static Node *elementwise(Graph *graph, NodeKind kind, const Format *format, int count,
                         Node *const *inputs) {
    Shape shape = {0};
    for (int i = 0; i < count; i++)
        shape = shape_union(&shape, &inputs[i]->shape);
    return node_new(graph, kind, format, &shape, count, inputs);
}

Node *node_math(Graph *graph, int math, Node *a, Node *b) {
    const Format *format = math >= MATH_EQ && math <= MATH_GE ? FORMAT(BOOL) : a->format;
    Node *node = elementwise(graph, NODE_MATH, format, b ? 2 : 1, (Node *[]){a, b});
    node->math = math;
    return node;
}

Node *node_select(Graph *graph, Node *condition, Node *yes, Node *no) {
    Node *node = elementwise(graph, NODE_MATH, yes->format, 3, (Node *[]){condition, yes, no});
    node->shape = shape_union(&yes->shape, &node->shape); // keep the values' order of axes
    node->math = MATH_SELECT;
    return node;
}

bool can_decode(const Format *codes, const Format *format) {
    if (format != FORMAT(F16) && format != FORMAT(BF16))
        return false;
    if (format_is_integer(codes))
        return codes->bits <= format->mantissa_bits;
    if (codes->specials == SPECIALS_FNUZ) // its top exponent is finite
        return codes->exponent_bits < format->exponent_bits;
    return format_is_float(codes) && codes->bits <= 8 && format_holds(format, codes);
}

Node *node_decode(Graph *graph, Node *codes, const Format *format, Node *zeros, int zero_offset) {
    Node *node = elementwise(graph, NODE_DECODE, format, zeros ? 2 : 1, (Node *[]){codes, zeros});
    node->zero_offset = zero_offset;
    return node;
}

Node *node_convert(Graph *graph, Node *value, const Format *format) {
    const Format *from = value->format;
    if (from == format)
        return value;
    if (can_decode(from, format))
        return node_decode(graph, value, format, NULL, 0);
    // A narrow float leaves through the 16-bit format that holds it, and is entered from f32.
    if (format_is_float(from) && from->bits <= 8) {
        const Format *wide = can_decode(from, FORMAT(F16)) ? FORMAT(F16) : FORMAT(BF16);
        return node_convert(graph, node_convert(graph, value, wide), format);
    }
    bool narrow_float = format_is_float(format) && format->bits <= 8;
    bool from_half = format_is_float(from) && from->bits == 16;
    bool small_to_half = format_is_float(format) && format->bits == 16 && from->bits <= 16;
    if (from != FORMAT(F32) && from != FORMAT(F64) && format != FORMAT(F32) &&
        (narrow_float || from_half || small_to_half))
        value = node_convert(graph, value, FORMAT(F32));
    return elementwise(graph, NODE_CONVERT, format, 1, &value);
}

Node *node_look_up(Graph *graph, Node *index, const Table *table) {
    Node *node = elementwise(graph, NODE_LOOKUP, table->format, 1, &index);
    node->table = table;
    node->text = table->name;
    return node;
}

Node *node_pooled(Graph *graph, Node *value) {
    return elementwise(graph, NODE_POOLED, value->format, 1, &value);
}

// The format has no infinity and no NaN.
static double value_of_code(const Format *format, int code) {
    int sign = 1 << (format->bits - 1), units = 1 << format->mantissa_bits;
    if (!format_is_float(format))
        return format->kind == KIND_SIGNED ? (code ^ sign) - sign : code;
    int exponent = code % sign / units;
    double steps = exponent ? ldexp(units + code % units, exponent - 1) : code % units;
    return (code & sign ? -steps : steps) * format_smallest(format);
}

Table *table_of_codes(Arena *arena, const Format *codes, const Format *format) {
    int count = 1 << codes->bits;
    double *entries = ARENA_ARRAY(arena, double, count);
    for (int code = 0; code < count; code++)
        entries[code] = value_of_code(codes, code);
    return arena_copy(arena, &(Table){"table", format, count, entries}, sizeof(Table));
}

Node *node_unpack(Graph *graph, const Format *format, const TileAxis *axis,
                  const Unpacking *unpacking, int count, Node *const *inputs) {
    Node *node = elementwise(graph, NODE_UNPACK, format, count, inputs);
    node->unpacking = unpacking;
    FOR_BITS (bit, axis ? axis->bits : 0)
        if (unpacking->steps[bit_index(bit)])
            shape_add(&node->shape, axis, bit);
    return node;
}

Node *node_broadcast(Graph *graph, Node *value, const Shape *shape) {
    Shape both = shape_union(shape, &value->shape);
    if (both.mask == value->shape.mask && both.rank == value->shape.rank)
        return value;
    return node_new(graph, NODE_BROADCAST, value->format, &both, 1, &value);
}

static Node *relabelling(Graph *graph, NodeKind kind, Node *value, const Shape *shape) {
    Node *node = node_new(graph, kind, value->format, shape, 1, &value);
    node->forward = ARENA_NEW(graph->arena, BitMap);
    node->backward = ARENA_NEW(graph->arena, BitMap);
    return node;
}

// Pairs the bits off from the lowest. Any that are left over only count padding.
static void pair_bits(BitMap *forward, BitMap *backward, Coord from, Coord to) {
    for (; from && to; from &= from - 1, to &= to - 1) {
        forward->image[bit_index(from)] = lowest_bit(to);
        backward->image[bit_index(to)] = lowest_bit(from);
    }
}

Node *node_rename(Graph *graph, Node *value, const Shape *from, const Shape *to) {
    Node *node = relabelling(graph, NODE_RENAME, value, &value->shape);
    for (int i = 0; i < value->shape.rank; i++) {
        for (int j = 0; j < from->rank; j++)
            if (value->shape.axes[i] == from->axes[j])
                node->shape.axes[i] = to->axes[j];
        pair_bits(node->forward, node->backward, value->shape.axes[i]->bits,
                  node->shape.axes[i]->bits);
    }
    node->shape.mask = coord_map(value->shape.mask, node->forward);
    return node;
}

Node *node_reshape(Graph *graph, Node *value, const Shape *shape, const TileAxis *whole,
                   const TileAxis *outer, const TileAxis *inner) {
    Node *node = relabelling(graph, NODE_RESHAPE, value, shape);
    bool splits = shape_has(&value->shape, whole);
    BitMap *apart = splits ? node->forward : node->backward;
    BitMap *together = splits ? node->backward : node->forward;
    Coord low = low_bits(whole->bits, floor_log2(inner->source->length));
    Coord others = shape->mask & ~(whole->bits | outer->bits | inner->bits);
    pair_bits(apart, together, others, others);
    pair_bits(apart, together, low, inner->bits);
    pair_bits(apart, together, whole->bits & ~low, outer->bits);
    return node;
}

Node *node_interleave(Graph *graph, Node *value, const TileAxis *axis, bool to_stored) {
    Node *node = relabelling(graph, NODE_RESHAPE, value, &value->shape);
    BitMap *storing = to_stored ? node->forward : node->backward;
    BitMap *loading = to_stored ? node->backward : node->forward;
    Coord run = low_bits(axis->bits, floor_log2(INTERLEAVED_RUN));
    pair_bits(storing, loading, value->shape.mask & ~run, value->shape.mask & ~run);
    pair_bits(storing, loading, lowest_bit(run), highest_bit(run));
    pair_bits(storing, loading, run ^ lowest_bit(run), run);
    return node;
}

Node *node_permute(Graph *graph, Node *value, const TileAxis *axis, const int *images, int count) {
    Node *node = relabelling(graph, NODE_RESHAPE, value, &value->shape);
    Coord others = value->shape.mask & ~low_bits(axis->bits, count), one = lowest_bit(axis->bits);
    pair_bits(node->forward, node->backward, others, others);
    for (int bit = 0; bit < count; bit++)
        pair_bits(node->forward, node->backward, one << bit, one << images[bit]);
    node->shape.mask = coord_map(value->shape.mask, node->forward);
    return node;
}

Node *node_slice(Graph *graph, Node *value, const Shape *shape, const TileAxis *from,
                 const TileAxis *to) {
    Node *node = relabelling(graph, NODE_RESHAPE, value, shape);
    Coord others = value->shape.mask & ~from->bits;
    pair_bits(node->forward, node->backward, others, others);
    pair_bits(node->forward, node->backward, value->shape.mask & from->bits, to->bits);
    return node;
}

Node *node_bitcast(Graph *graph, Node *value, const Format *format) {
    return elementwise(graph, NODE_BITCAST, format, 1, &value);
}

Node *node_pick(Graph *graph, Node *value, Coord bits, Coord corner) {
    if (!bits)
        return value;
    Node *node = node_reduce(graph, MATH_PICK, value, bits);
    node->corner = corner;
    return node;
}

Node *node_scan(Graph *graph, Node *value, Coord bits, bool exclusive) {
    Node *node = node_new(graph, NODE_SCAN, value->format, &value->shape, 1, &value);
    node->math = MATH_ADD;
    node->scanned = bits;
    node->exclusive = exclusive;
    return node;
}

Node *node_ternary(Graph *graph, int math, Node *a, Node *b, Node *c) {
    Node *node = elementwise(graph, NODE_MATH, a->format, 3, (Node *[]){a, b, c});
    node->math = math;
    return node;
}

Node *node_fma(Graph *graph, Node *a, Node *b, Node *c) {
    return node_ternary(graph, MATH_FMA, a, b, c);
}

Node *node_reduce(Graph *graph, int math, Node *value, Coord bits) {
    return node_reduce_where(graph, math, value, bits, NULL, NULL);
}

Node *node_reduce_where(Graph *graph, int math, Node *value, Coord bits, Node *live,
                        Node *identity) {
    Shape shape = {0};
    for (int i = 0; i < value->shape.rank; i++) {
        const TileAxis *axis = value->shape.axes[i];
        if (value->shape.mask & axis->bits & ~bits)
            shape_add(&shape, axis, value->shape.mask & axis->bits & ~bits);
    }
    Node *node = node_new(graph, NODE_REDUCE, value->format, &shape, live ? 3 : 1,
                          (Node *[]){value, live, identity});
    node->math = math;
    return node;
}

Node *node_share(Graph *graph, Node *value) {
    if (value->kind == NODE_SHARED)
        return value;
    if (value->kind == NODE_RENAME) { // keep a load next to its stage, so that it can be a copy
        Node *source = value->inputs[0];
        return node_rename(graph, node_share(graph, source), &source->shape, &value->shape);
    }
    if (!value->staged) {
        value->staged = node_new(graph, NODE_SHARED, value->format, &value->shape, 1, &value);
        value->staged->site = value->site;
        value->staged->span = value->span;
    }
    return value->staged;
}

Node *node_read(Graph *graph, Register *variable) {
    Node *node = node_new(graph, NODE_READ, variable->format, &variable->shape, 0, NULL);
    node->variable = variable;
    return node;
}

const TileAxis *place_inner(const Place *place) {
    assert(place->plane.rank >= 0 && place->plane.rank <= MAX_RANK);
    return place->plane.rank ? place->at[place->plane.rank - 1].axis : NULL;
}

Coord gathered_bits(const Node *access) {
    Coord bits = 0;
    for (int d = 0; d < access->place->plane.rank; d++)
        bits |= access->inputs[access->place->at[d].base]->shape.mask;
    return bits;
}

int64_t gathered_rows(const Node *stage) {
    Coord bits = stage->place && !stage->boxes ? gathered_bits(stage) : 0;
    return bits ? count_values(&stage->shape, bits & node_register_bits(stage)) : 0;
}

int slot_bits(const Format *format) {
    return is_power_of_two(format->bits) ? format->bits : 8;
}

int64_t count_values(const Shape *shape, Coord bits) {
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        const TileAxis *axis = shape->axes[i];
        Coord repeats = axis->bits & ~axis->core;
        int64_t along = (int64_t)1 << bit_count(bits & axis->bits);
        if (repeats && (bits & repeats) == repeats)
            along = (along >> bit_count(repeats)) * (axis->span >> bit_count(axis->core));
        count = size_mul(count, along);
    }
    return count;
}
