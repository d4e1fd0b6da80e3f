// Reductions and running sums within a warp: first over a thread's own registers, then by butterfly
// shuffles, which leave the same result in every lane that took part.
#include "codegen/mlir/emitter.h"

#include <math.h>

// The upper byte of the last operand names the bits that a lane keeps of its own number.
static Val shuffle_word(Ir *ir, const char *kind, Val word, int lanes, int kept) {
    return ir_effect(ir, I32,
                     SPEC("nvvm.shfl.sync", kind, ir_i32(ir, -1), word, ir_i32(ir, lanes),
                          ir_i32(ir, kept << 8 | (WARP_SIZE - 1))));
}

static const char butterfly[] = "kind = #nvvm<shfl_kind bfly>",
                  indexed[] = "kind = #nvvm<shfl_kind idx>";

// The word of the lane that has computed `coord`.
static Val pooled_word(Emitter *emitter, const Tile *tile, Coord coord, Coord other) {
    Ir *ir = emitter->ir;
    const Layout *spread = &tile->inputs[0]->node->layout;
    int taken = 0, owner = 0;
    for (int i = 0; i < LANE_BITS; i++) {
        taken |= ((spread->thread[i] & tile->registers) != 0) << i;
        owner |= ((spread->thread[i] & coord) != 0) << i;
    }
    Val word = tile_pair(emitter, tile->inputs[0], coord, other);
    return shuffle_word(ir, indexed, word, owner, (WARP_SIZE - 1) & ~taken);
}

Val emit_pooled_pair(Emitter *emitter, const Tile *tile, const Coord *coords) {
    if (!((coords[0] ^ coords[1]) & ~tile->inputs[0]->registers))
        return pooled_word(emitter, tile, coords[0], coords[1]);
    return ir_permute(emitter->ir, pooled_word(emitter, tile, coords[0], coords[0]),
                      pooled_word(emitter, tile, coords[1], coords[1]), 0x5410);
}

static Val shuffle(Ir *ir, const char *kind, Val value, const Format *format, int lanes, int kept) {
    if (format->bits < 64) {
        Val word = element_field(ir, (Element){value, UNPACKED}).value;
        return element_value(ir, (Element){shuffle_word(ir, kind, word, lanes, kept), 0}, format);
    }
    Val words[2];
    for (int i = 0; i < 2; i++)
        words[i] = shuffle_word(ir, kind, ir_extract(ir, ir_bitcast(ir, value, I32X2), i, I32),
                                lanes, kept);
    return ir_bitcast(ir, ir_vector(ir, I32X2, 2, words), value->type);
}

Val shuffle_across(Ir *ir, Val value, const Format *format, int lanes) {
    return shuffle(ir, butterfly, value, format, lanes, 0);
}

// Both lanes must round alike, so their add may not fuse with a multiply before it.
static Val combine(Emitter *emitter, const Node *node, Val a, Val b) {
    if (node->math == MATH_ADD && format_is_float(node->format))
        return ir_pure(emitter->ir, a->type, SPEC("llvm.fadd", NULL, a, b));
    return emit_math(emitter, node->math, node->format, (Val[]){a, b});
}

// Picking one position of an axis is a maximum over it and constant NaNs, and so costs nothing.
static bool is_ignored(Ir *ir, const Node *node, Val value) {
    return (node->math == MATH_MAX || node->math == MATH_MIN) && format_is_float(node->format) &&
           value == ir_real(ir, value->type, NAN);
}

static Val reduce_with(Emitter *emitter, const Node *node, Val so_far, Val next) {
    if (!so_far || is_ignored(emitter->ir, node, so_far))
        return next;
    if (is_ignored(emitter->ir, node, next))
        return so_far;
    return emit_math(emitter, node->math, node->format, (Val[]){so_far, next});
}

// Adds two neighbours at once, unless each would rather fuse with the multiply that makes it.
static bool adds_twice(const Emitter *emitter, const Node *node) {
    return target_has(emitter->target, FEATURE_PAIRED_F32) && node->math == MATH_ADD &&
           node->format == FORMAT(F32) && !node_is_math(node->inputs[0], MATH_MUL);
}

static void extend_chains(Emitter *emitter, const Node *node, Val *chains, const Val *next) {
    if (chains[0] && adds_twice(emitter, node)) {
        Val both = emit_math_twice(emitter->ir, MATH_ADD, (Val[]){chains[0], next[0]},
                                   (Val[]){chains[1], next[1]});
        for (int i = 0; i < 2; i++)
            chains[i] = ir_extract(emitter->ir, both, i, F32);
        return;
    }
    for (int i = 0; i < 2; i++)
        chains[i] = reduce_with(emitter, node, chains[i], next[i]);
}

// A thread that has one long row has nothing else to do while each step waits for the one before.
// So it takes several chains side by side.
static Val reduce_run(Emitter *emitter, const Tile *tile, Coord first, Coord bits, Val so_far) {
    enum { CHAIN_BITS = 2, CHAINS = 1 << CHAIN_BITS, LONG_ROW_BITS = 6 };
    const Node *node = tile->node;
    const Shape *shape = &node->inputs[0]->shape;
    bool is_long = !tile->registers && bit_count(bits) >= LONG_ROW_BITS;
    Coord apart = is_long ? low_bits(bits & shape_core(shape), CHAIN_BITS) : 0;
    Val chains[CHAINS] = {0}, next[CHAINS] = {0};
    FOR_SUBSETS (own, bits & ~apart) {
        if (!shape_holds(shape, first | own))
            continue;
        for (int i = 0; i < 1 << bit_count(apart); i++)
            next[i] = tile_value(emitter, tile->inputs[0], first | own | spread_bits(i, apart));
        if (!apart)
            so_far = reduce_with(emitter, node, so_far, next[0]);
        for (int i = 0; apart && i < 1 << bit_count(apart); i += 2)
            extend_chains(emitter, node, chains + i, next + i);
    }
    for (int i = 0; i < CHAINS && chains[i]; i++)
        so_far = reduce_with(emitter, node, so_far, chains[i]);
    return so_far;
}

// Registers that are live or dead together are reduced first, and masked once.
static Val reduce_registers(Emitter *emitter, const Tile *tile, Coord output, Coord bits) {
    const Node *node = tile->node;
    Coord groups = node->input_count > 1 ? bits & node->inputs[1]->shape.mask : 0;
    Val result = NULL;
    FOR_SUBSETS (group, groups) {
        Val live =
            node->input_count > 1 ? tile_value(emitter, tile->inputs[1], output | group) : NULL;
        bool masked = live && !ir_is_true(live);
        if (!shape_holds(&node->inputs[0]->shape, output | group))
            continue;
        Val part =
            reduce_run(emitter, tile, output | group, bits & ~groups, masked ? NULL : result);
        if (masked)
            part = reduce_with(
                emitter, node, result,
                ir_select(emitter->ir, live, part, tile_value(emitter, tile->inputs[2], 0)));
        result = part;
    }
    return result;
}

// The bits of a thread's number that the reduction crosses. Only a deferred sum's go beyond a warp.
static int crossed_threads(const Node *node) {
    const Node *source = node->inputs[0];
    int threads = 0;
    for (int i = 0; i < THREAD_BITS; i++)
        threads |= (source->layout.thread[i] & ~node->shape.mask) ? 1 << i : 0;
    return threads;
}

// One instruction, and ptxas knows its result to be the same in all lanes. NULL if there is none.
static const char *whole_warp_reduction(const Node *node) {
    bool is_signed = node->format == FORMAT(I32);
    if ((!is_signed && node->format != FORMAT(U32)) ||
        crossed_threads(node) % WARP_SIZE != WARP_SIZE - 1)
        return NULL;
    if (node->math == MATH_MAX)
        return is_signed ? "max" : "umax";
    if (node->math == MATH_MIN)
        return is_signed ? "min" : "umin";
    return node->math == MATH_ADD ? "add" : NULL;
}

static Val reduce_lanes(Emitter *emitter, const Node *node, Val value) {
    const char *kind = whole_warp_reduction(node);
    if (kind) {
        kind = arena_printf(emitter->arena, "kind = #nvvm<redux_kind %s>", kind);
        return ir_effect(emitter->ir, I32,
                         SPEC("nvvm.redux.sync", kind, value, ir_i32(emitter->ir, -1)));
    }
    FOR_BITS (lane, crossed_threads(node) % WARP_SIZE)
        value = combine(emitter, node, value,
                        shuffle_across(emitter->ir, value, node->format, (int)lane));
    return value;
}

static Val pick_position(Emitter *emitter, const Tile *tile, Coord output) {
    const Node *node = tile->node, *source = node->inputs[0];
    Coord corner = node->corner & ~node->shape.mask;
    int crossed = crossed_threads(node) % WARP_SIZE, owner = 0;
    for (int i = 0; i < LANE_BITS; i++)
        owner |= source->layout.thread[i] & corner ? 1 << i : 0;
    Val value = tile_value(emitter, tile->inputs[0], output | corner);
    return crossed ? shuffle(emitter->ir, indexed, value, node->format, owner,
                             (WARP_SIZE - 1) & ~crossed)
                   : value;
}

void emit_reduce(Emitter *emitter, Tile *tile) {
    const Node *node = tile->node, *source = node->inputs[0];
    Coord reduced = source->shape.mask & ~node->shape.mask;
    FOR_SUBSETS (output, tile->registers) {
        if (!shape_holds(&node->shape, output))
            continue;
        if (node->math == MATH_PICK) {
            tile_set(tile, output, (Element){pick_position(emitter, tile, output), UNPACKED});
            continue;
        }
        Val result = reduce_registers(emitter, tile, output, node_register_bits(source) & reduced);
        tile_set(
            tile, output,
            (Element){node->deferred_in ? result : reduce_lanes(emitter, node, result), UNPACKED});
    }
}

void emit_shared_sum(Emitter *emitter, const Stmt *stmt) {
    Ir *ir = emitter->ir;
    const Node *sum = stmt->node;
    bool gathering = stmt->kind == STMT_GATHER_SUM;
    Tile **variable = &emitter->variables[sum->deferred_in->id];
    Tile *tile = tile_new(emitter, (*variable)->node);
    Val first =
        ir_compare(ir, EQ, ir_mask(ir, emitter->thread, crossed_threads(sum)), ir_i32(ir, 0));
    FOR_SUBSETS (coord, tile->registers) {
        if (!shape_holds(&sum->shape, coord))
            continue;
        Val value = tile_value(emitter, *variable, coord);
        value = gathering ? reduce_lanes(emitter, sum, value)
                          : ir_select(ir, first, value, emit_constant(ir, sum->format, 0, 0));
        tile_set(tile, coord, (Element){value, UNPACKED});
    }
    *variable = tile;
}

// Each element knows its running sum within a group of positions, and the group's total.
typedef struct Scan {
    Emitter *emitter;
    const Tile *tile;
    Val *sums, *totals;
    Coord merged; // the register bits within a group
} Scan;

// Doubles the groups: the upper one's sums gain the lower one's total.
static void merge_groups(Scan *scan, Coord bit) {
    Ir *ir = scan->emitter->ir;
    const Node *node = scan->tile->node;
    Coord registers = scan->tile->registers;
    int lanes = 0;
    for (int i = 0; i < LANE_BITS; i++)
        lanes |= node->layout.thread[i] == bit ? 1 << i : 0;
    Val upper = ir_compare(ir, NE, ir_mask(ir, scan->emitter->thread, lanes), ir_i32(ir, 0));
    FOR_SUBSETS (group, registers & ~(scan->merged | bit)) {
        Val *total = &scan->totals[pack_bits(group, registers)];
        Val lower = lanes ? shuffle_across(ir, *total, node->format, lanes) : *total;
        FOR_SUBSETS (member, scan->merged) {
            Val *sum = &scan->sums[pack_bits(group | bit | member, registers)];
            Val grown = combine(scan->emitter, node, *sum, lower);
            *sum = lanes ? ir_select(ir, upper, grown, *sum) : grown;
        }
        *total =
            combine(scan->emitter, node, lower, scan->totals[pack_bits(group | bit, registers)]);
    }
    scan->merged |= bit & registers;
}

void emit_scan(Emitter *emitter, Tile *tile) {
    const Node *node = tile->node;
    int count = 1 << bit_count(tile->registers);
    Scan scan = {emitter, tile, ARENA_ARRAY(emitter->arena, Val, count),
                 ARENA_ARRAY(emitter->arena, Val, count)};
    for (int i = 0; i < count; i++) {
        scan.totals[i] = tile_value(emitter, tile->inputs[0], spread_bits(i, tile->registers));
        scan.sums[i] =
            node->exclusive ? emit_constant(emitter->ir, node->format, 0, 0) : scan.totals[i];
    }
    FOR_BITS (bit, node->scanned)
        merge_groups(&scan, bit);
    for (int i = 0; i < count; i++)
        tile->elements[i] = (Element){scan.sums[i], UNPACKED};
}
