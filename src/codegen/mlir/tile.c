// A tile's registers, computed on demand. Asking for two 16-bit elements together lets a whole
// chain of conversions and arithmetic work on pairs.
#include "codegen/mlir/emitter.h"

#include <assert.h>
#include <math.h>

Tile *tile_new(Emitter *emitter, const Node *node) {
    Tile *tile = ARENA_NEW(emitter->arena, Tile);
    *tile = (Tile){node, node_register_bits(node)};
    emit_at(emitter, node->span);
    tile->location = emitter->ir->location;
    tile->elements = ARENA_ARRAY(emitter->arena, Element, (size_t)1 << bit_count(tile->registers));
    return tile;
}

static Element *slot(const Tile *tile, Coord coord) {
    return &tile->elements[pack_bits(coord, tile->registers)];
}

void tile_set(Tile *tile, Coord coord, Element element) {
    *slot(tile, coord) = element;
}

bool tile_is_zero(Emitter *emitter, Tile *tile) {
    Val zero = emit_constant(emitter->ir, tile->node->format, 0, 0);
    FOR_SUBSETS (coord, tile->registers)
        if (tile_value(emitter, tile, coord) != zero)
            return false;
    return true;
}

// The input that a node merely passes on at `*coord`, which becomes the coordinate there; or NULL.
static Tile *passed_on(Emitter *emitter, const Tile *tile, Coord *coord) {
    const Node *node = tile->node;
    if (node_relabels(node))
        *coord = coord_map(*coord, node->backward);
    if (node_relabels(node) || node->kind == NODE_BROADCAST)
        return tile->inputs[0];
    if (node_is_math(node, MATH_MUL_UNFUSED) && !node->inputs[1]->shape.mask &&
        tile_value(emitter, tile->inputs[1], 0) == emit_constant(emitter->ir, node->format, 1, 1))
        return tile->inputs[0];
    if (!node_is_math(node, MATH_SELECT))
        return NULL;
    Val condition = tile_value(emitter, tile->inputs[0], *coord);
    return condition->is_constant ? tile->inputs[ir_is_true(condition) ? 1 : 2] : NULL;
}

static bool narrows_floats(const Node *node) {
    return node->kind == NODE_CONVERT && format_is_float(node->format) &&
           node->format->bits <= 16 && node->inputs[0]->format->bits >= 32 &&
           format_is_float(node->inputs[0]->format) &&
           (node->format->bits <= 8 || node->inputs[0]->format == FORMAT(F32));
}

// Whether it zeroes some of a packed tile, by a condition that several of a thread's words share.
static bool masks_words(const Tile *tile) {
    const Node *node = tile->node;
    if (!node_is_math(node, MATH_SELECT) || node->format->lowest > 0 ||
        node->inputs[1]->shape.mask != node->shape.mask)
        return false;
    const Node *other = node->inputs[2];
    return other->kind == NODE_CONSTANT && !other->integer && !other->real &&
           !signbit(other->real) && tile->registers & ~tile->inputs[0]->registers;
}

// Ones in the fields that such a tile keeps.
static Val kept_fields(Emitter *emitter, Tile *tile, const Coord *coords, int count, int bits) {
    Ir *ir = emitter->ir;
    Val mask = ir_i32(ir, 0);
    for (int i = 0; i < count; i++) {
        Val ones = ir_i32(ir, (int32_t)(((1U << bits) - 1) << i * bits));
        Val keeps = tile_value(emitter, tile->inputs[0], coords[i]);
        mask = ir_or(ir, mask, ir_select(ir, keeps, ones, ir_i32(ir, 0)));
    }
    return mask;
}

// Returns false if the node cannot compute two elements at once.
static bool compute_pair(Emitter *emitter, Tile *tile, const Coord *coords) {
    Ir *ir = emitter->ir;
    const Node *node = tile->node;
    Element results[2] = {{NULL, 0}, {NULL, 16}};
    Type type = node->format == FORMAT(F16) ? F16X2 : BF16X2;
    Val operands[3];
    if (node->kind == NODE_DECODE) {
        results[0].value = results[1].value = emit_decode(emitter, tile, coords);
    } else if (node->kind == NODE_LOOKUP && looks_up_codes(node)) {
        results[0].value = results[1].value = emit_look_up_pair(emitter, tile, coords);
    } else if (node->kind == NODE_POOLED) {
        results[0].value = results[1].value = emit_pooled_pair(emitter, tile, coords);
    } else if (narrows_floats(node)) {
        for (int i = 0; i < 2; i++)
            operands[i] = emit_convert(emitter, tile_element(emitter, tile->inputs[0], coords[i]),
                                       node->inputs[0]->format, FORMAT(F32));
        emit_narrow_pair(emitter, node, operands, results);
    } else if (node->kind == NODE_MATH && format_is_float(node->format) &&
               node->format->bits == 16 && (paired_math(node->math) || node->math == MATH_FMA)) {
        for (int i = 0; i < node->input_count; i++)
            operands[i] =
                ir_bitcast(ir, tile_pair(emitter, tile->inputs[i], coords[0], coords[1]), type);
        Val both = node->math == MATH_FMA
                       ? emit_fma(ir, operands[0], operands[1], operands[2])
                       : ir_pure(ir, type, (Spec){paired_math(node->math), NULL, 2, operands});
        results[0].value = results[1].value = ir_bitcast(ir, both, I32);
    } else if (masks_words(tile)) {
        results[0].value = results[1].value =
            ir_and(ir, tile_pair(emitter, tile->inputs[1], coords[0], coords[1]),
                   kept_fields(emitter, tile, coords, 2, 16));
    } else {
        return false;
    }
    results[0].doubled = coords[0] == coords[1];
    tile_set(tile, coords[1], results[1]);
    tile_set(tile, coords[0], results[0]);
    return true;
}

// The input's element at this thread's own value of the lanes' bits from `lane_bit` on.
static Val pick(Emitter *emitter, const Tile *tile, Coord coord, int lane_bit) {
    Ir *ir = emitter->ir;
    if (lane_bit == LANE_BITS)
        return tile_value(emitter, tile->inputs[0], coord);
    Coord bit = tile->node->layout.thread[lane_bit] & tile->inputs[0]->registers;
    Val lower = pick(emitter, tile, coord, lane_bit + 1);
    if (!bit)
        return lower;
    Val is_upper = ir_compare(ir, NE, ir_mask(ir, emitter->thread, 1 << lane_bit), ir_i32(ir, 0));
    return ir_select(ir, is_upper, pick(emitter, tile, coord | bit, lane_bit + 1), lower);
}

// LLVM would make two selects of one by such a mask, where ptxas joins the comparisons for nothing.
static bool joins_limits(const Node *node) {
    return node_is_math(node, MATH_AND) &&
           (node_is_limit(node->inputs[0]) || node_is_limit(node->inputs[1]));
}

static Val compute_value(Emitter *emitter, const Tile *tile, Coord coord) {
    const Node *node = tile->node;
    if (node->kind == NODE_CONSTANT)
        return emit_constant(emitter->ir, node->format, node->real, node->integer);
    if (node->kind == NODE_POSITION)
        return thread_position(emitter, &node->layout, node->shape.axes[0], coord);
    if (node->kind == NODE_PICK)
        return pick(emitter, tile, coord, 0);
    if (node->kind == NODE_CONVERT)
        return emit_convert(emitter, tile_element(emitter, tile->inputs[0], coord),
                            node->inputs[0]->format, node->format);
    assert(node->kind == NODE_MATH);
    Val operands[3];
    assert(node->input_count > 0 && node->input_count <= 3);
    for (int i = 0; i < 3; i++) // one that is not there repeats the first
        operands[i] = tile_value(emitter, tile->inputs[i < node->input_count ? i : 0], coord);
    if (joins_limits(node) && !operands[0]->is_constant && !operands[1]->is_constant)
        return ir_pure(
            emitter->ir, I1,
            ir_assembly(emitter->ir, "and.pred $0, $1, $2;", "=b,b,b", false, 2, operands));
    if (node_is_limit(node))
        return ir_is_below(emitter->ir, operands[0], operands[1]);
    return emit_math(emitter, node->math, node->inputs[node->input_count - 1]->format, operands);
}

// Only operations that never fuse: a paired multiply and a paired add would stay apart.
static bool computes_twice(const Emitter *emitter, const Node *node) {
    return target_has(emitter->target, FEATURE_PAIRED_F32) && node->kind == NODE_MATH &&
           node->format == FORMAT(F32) &&
           (node->math == MATH_FMA || node->math == MATH_MUL_UNFUSED);
}

static void compute_twice(Emitter *emitter, Tile *tile, const Coord *coords) {
    Val operands[2][3];
    for (int half = 0; half < 2; half++)
        for (int i = 0; i < tile->node->input_count; i++)
            operands[half][i] = tile_value(emitter, tile->inputs[i], coords[half]);
    Val both = emit_math_twice(emitter->ir, tile->node->math, operands[0], operands[1]);
    for (int half = 0; half < 2; half++)
        tile_set(tile, coords[half], (Element){ir_extract(emitter->ir, both, half, F32), UNPACKED});
}

static Element same_bits(Emitter *emitter, const Tile *tile, Coord coord) {
    const Format *format = tile->node->format;
    Element element = tile_element(emitter, tile->inputs[0], coord);
    if (format->bits < 64)
        return element_field(emitter->ir, element);
    return (Element){ir_bitcast(emitter->ir, element.value, type_of_format(format)), UNPACKED};
}

static void compute(Emitter *emitter, Tile *tile, Coord coord) {
    const Node *node = tile->node;
    Coord neighbour = lowest_bit(tile->registers & shape_core(&node->shape));
    const Coord pair[] = {coord & ~neighbour, coord | neighbour};
    Coord source_coord = coord;
    Tile *source = passed_on(emitter, tile, &source_coord);
    if (source) {
        tile_set(tile, coord, tile_element(emitter, source, source_coord));
    } else if (tile->sums) {
        fetch_tensor_sums(emitter, tile, coord);
    } else if (node->kind == NODE_FETCH || node->kind == NODE_RELAYOUT) {
        emit_fetch(emitter, tile, coord);
    } else if (node->kind == NODE_UNPACK || node->kind == NODE_LOOKUP) {
        tile_set(tile, coord,
                 (node->kind == NODE_UNPACK ? emit_unpack : emit_look_up)(emitter, tile, coord));
    } else if (node->kind == NODE_BITCAST) {
        tile_set(tile, coord, same_bits(emitter, tile, coord));
    } else if (node->kind == NODE_LOAD) {
        emit_lazy_load(emitter, tile, coord);
    } else if (node->kind == NODE_DECODE || node->kind == NODE_POOLED ||
               (narrows_floats(node) && node->format->bits <= 8)) {
        compute_pair(emitter, tile, pair);
    } else if (neighbour && computes_twice(emitter, node)) {
        compute_twice(emitter, tile, pair);
    } else {
        tile_set(tile, coord, (Element){compute_value(emitter, tile, coord), UNPACKED});
    }
}

Element tile_element(Emitter *emitter, Tile *tile, Coord coord) {
    coord &= tile->registers;
    if (!shape_holds(&tile->node->shape, coord))
        return (Element){emit_constant(emitter->ir, tile->node->format, 0, 0), UNPACKED};
    if (!ir_in_reach(slot(tile, coord)->value)) {
        MlirLocation location = emitter->ir->location;
        emitter->ir->location = tile->location;
        compute(emitter, tile, coord);
        emitter->ir->location = location;
    }
    return *slot(tile, coord);
}

void tile_compute(Emitter *emitter, Tile *tile) {
    FOR_SUBSETS (coord, tile->registers)
        tile_element(emitter, tile, coord);
}

Val tile_value(Emitter *emitter, Tile *tile, Coord coord) {
    return element_value(emitter->ir, tile_element(emitter, tile, coord), tile->node->format);
}

// One half of a word in both. An instruction on pairs can read it so for nothing.
static Val in_both_halves(Ir *ir, Val pair, int half) {
    Val value = ir_extract(ir, ir_bitcast(ir, pair, I16X2), half, I16);
    return ir_bitcast(ir, ir_vector(ir, I16X2, 2, (Val[]){value, value}), I32);
}

Val tile_pair(Emitter *emitter, Tile *tile, Coord low, Coord high) {
    Ir *ir = emitter->ir;
    Coord coords[] = {low & tile->registers, high & tile->registers};
    bool fresh = true;
    for (int i = 0; i < 2; i++)
        fresh &= shape_holds(&tile->node->shape, coords[i]) &&
                 !ir_in_reach(slot(tile, coords[i])->value);
    Coord neighbour = lowest_bit(tile->registers & shape_core(&tile->node->shape));
    if (coords[0] == coords[1] && neighbour && node_is_pure(tile->node))
        return in_both_halves(
            ir, tile_pair(emitter, tile, coords[0] & ~neighbour, coords[0] | neighbour),
            (coords[0] & neighbour) != 0);
    if (fresh) {
        Coord passed[] = {coords[0], coords[1]};
        Tile *source = passed_on(emitter, tile, &passed[0]);
        if (source && source == passed_on(emitter, tile, &passed[1]))
            return tile_pair(emitter, source, passed[0], passed[1]);
        compute_pair(emitter, tile, coords);
    }
    Element fields[2];
    for (int i = 0; i < 2; i++)
        fields[i] = element_field(ir, tile_element(emitter, tile, coords[i]));
    if (coords[0] == coords[1] && slot(tile, coords[0])->doubled)
        return fields[0].value;
    return join_fields(ir, fields, 2, 16).value;
}

// FP6 goes by way of bytes: four elements make three.
static int regroup_bytes(Ir *ir, Element *fields, int count) {
    for (int group = 0; group < count / 4; group++) {
        Element three = join_fields(ir, fields + 4 * group, 4, 6);
        for (int i = 0; i < 3; i++)
            fields[3 * group + i] = (Element){three.value, three.shift + 8 * i};
    }
    return count / 4 * 3;
}

// Up to a word of elements of at most a byte.
static Val word_of(Emitter *emitter, Tile *tile, Coord *coords, int count, int bits) {
    Ir *ir = emitter->ir;
    if (node_relabels(tile->node) && shape_holds(&tile->node->shape, coords[count - 1])) {
        for (int i = 0; i < count; i++)
            coords[i] = coord_map(coords[i] & tile->registers, tile->node->backward);
        return word_of(emitter, tile->inputs[0], coords, count, bits);
    }
    if (masks_words(tile) && !ir_in_reach(slot(tile, coords[0] & tile->registers)->value)) {
        Val mask = kept_fields(emitter, tile, coords, count, bits);
        return ir_and(ir, word_of(emitter, tile->inputs[1], coords, count, bits), mask);
    }
    Element fields[8];
    for (int i = 0; i < count; i++)
        fields[i] = element_field(ir, tile_element(emitter, tile, coords[i]));
    Element word = join_fields(ir, fields, count, bits);
    return ir_shift(ir, word.value, -word.shift);
}

void tile_get_words(Emitter *emitter, Tile *tile, Coord coord, const Move *move, int bits,
                    Val *words) {
    Ir *ir = emitter->ir;
    int count = 1 << move->value_count;
    Element fields[MOST_RUN_LENGTH];
    if (bits == 64 || (bits == 16 && count > 1)) {
        for (int i = 0; i < count * bits / 32; i++) {
            if (bits == 16) {
                words[i] = tile_pair(emitter, tile, coord | move_coord(move, 2 * i),
                                     coord | move_coord(move, 2 * i + 1));
                continue;
            }
            Val value = tile_value(emitter, tile, coord | move_coord(move, i / 2));
            words[i] = ir_extract(ir, ir_bitcast(ir, value, I32X2), i % 2, I32);
        }
        return;
    }
    if (bits == 4 || bits == 8) {
        for (int first = 0, each = (int)min_i64(32 / bits, count); first < count; first += each) {
            Coord coords[8];
            for (int i = 0; i < each; i++)
                coords[i] = coord | move_coord(move, first + i);
            words[first / each] = word_of(emitter, tile, coords, each, bits);
        }
        return;
    }
    for (int i = 0; i < count; i++) {
        Element element = tile_element(emitter, tile, coord | move_coord(move, i));
        fields[i] = element_field(ir, element);
    }
    if (bits == 6) {
        count = regroup_bytes(ir, fields, count);
        bits = 8;
    }
    for (int first = 0, per_word = 32 / bits; first < count; first += per_word) {
        Element word = join_fields(ir, fields + first, min_i64(per_word, count - first), bits);
        words[first / per_word] = ir_shift(ir, word.value, -word.shift);
    }
}

static Element element_in(Ir *ir, const Val *words, int index, int bits, const Format *format) {
    if (bits == 64)
        return (Element){
            ir_bitcast(ir, ir_vector(ir, I32X2, 2, words + 2 * index), type_of_format(format)),
            UNPACKED};
    if (bits != 6)
        return (Element){words[index * bits / 32], index * bits % 32};
    int first = index / 4 * 3;
    int selector = (first % 4) * 0x111 + 0x210;
    return (Element){ir_permute(ir, words[first / 4], words[(first + 2) / 4], selector),
                     index % 4 * 6};
}

void tile_set_words(Emitter *emitter, Tile *tile, Coord coord, const Move *move, int bits,
                    const Val *words) {
    for (int i = 0; i < 1 << move->value_count; i++)
        tile_set(tile, coord | move_coord(move, i),
                 element_in(emitter->ir, words, i, bits, tile->node->format));
}

static Val leaf_value(Emitter *emitter, const Node *node) {
    if (node->kind == NODE_START)
        return window_state(emitter, node->window).start;
    if (node->kind == NODE_COUNT)
        return window_state(emitter, node->window).count;
    Val argument = emitter->arguments[node->integer];
    if (node->format->bits >= 32 || argument->type >= F16)
        return argument;
    return element_value(emitter->ir, (Element){ir_resize(emitter->ir, argument, I32, false), 0},
                         node->format);
}

static Val bound_value(Ir *ir, const Bound *bound) {
    const Node *node = bound->comparison;
    if (node->math == MATH_CLAMPED_SUB)
        return ir_i32(ir, bound->holds ? node->inputs[2]->integer : 0);
    return ir_integer(ir, I1, bound->holds);
}

Tile *begin_node(Emitter *emitter, const Node *node) {
    if (node->kind == NODE_READ)
        return emitter->tiles[node->id] = emitter->variables[node->variable->id];
    Tile *tile = emitter->tiles[node->id] = tile_new(emitter, node);
    tile->stage = emitter->stage;
    tile->inputs = ARENA_ARRAY(emitter->arena, Tile *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        tile->inputs[i] = emitter->tiles[node->inputs[i]->id];
    if (node->kind == NODE_START || node->kind == NODE_COUNT || node->kind == NODE_ARGUMENT)
        tile_set(tile, 0, (Element){leaf_value(emitter, node), UNPACKED});
    if (emitter->unmasked)
        VEC_FOR (bound, &emitter->unmasked->bounds)
            if (bound->comparison == node)
                FOR_SUBSETS (coord, tile->registers)
                    tile_set(tile, coord, (Element){bound_value(emitter->ir, bound), UNPACKED});
    return tile;
}
