// Loads from and stores to global memory. A run moves as one vector where that is possible, and
// in smaller pieces in a misaligned plane and in a tile whose edge cuts through runs.
#include "codegen/mlir/reach.h"

#include <assert.h>

// One way to move every run of a tile.
typedef struct Pieces {
    Move run;
    int run_bytes, bytes;
    bool careful; // a run may be cut short
} Pieces;

static const struct {
    const char *type, *registers;
} piece_rows[SECTOR_BYTES + 1] = {
    [1] = {"u8", "$0"},
    [2] = {"u16", "$0"},
    [4] = {"b32", "$0"},
    [8] = {"v2.b32", "{$0, $1}"},
    [16] = {"v4.b32", "{$0, $1, $2, $3}"},
    [32] = {"v8.b32", "{$0, $1, $2, $3, $4, $5, $6, $7}"},
};

// The launch before a dependent one may still write while it runs, and ptxas would be free to lift
// an ld.global.nc above the wait.
bool is_invariant(const Emitter *emitter, const Place *place) {
    return !place->written && !target_has(emitter->target, FEATURE_DEPENDENT_LAUNCH);
}

// MLIR has no predicated load or store, and a branch around each would slow both compilers.
void load_if(Ir *ir, Val condition, Val pointer, int bytes, bool invariant, Val *words) {
    int count = (bytes + 3) / 4;
    if (ir_is_true(condition)) {
        load_words(ir, pointer, bytes, invariant, words);
        return;
    }
    Text ptx = {ir->arena}, constraints = {ir->arena};
    for (int i = 0; i < count; i++) {
        text_printf(&ptx, "mov.b32 $%d, 0; ", i);
        text_printf(&constraints, "=r,");
    }
    int64_t offset = ir_split_offset(&pointer);
    text_printf(&ptx, "@$%d ld.global%s.%s %s, [$%d+%d];", count + 1, invariant ? ".nc" : "",
                piece_rows[bytes].type, piece_rows[bytes].registers, count, (int)offset);
    text_printf(&constraints, "l,b");
    ir_effect_many(ir, I32,
                   ir_assembly(ir, text_string(&ptx), text_string(&constraints), true,
                               VALS(pointer, condition)),
                   count, words);
}

static void store_if(Ir *ir, Val condition, Val pointer, int bytes, const Val *words) {
    static const char *const inputs[] = {NULL, "r,l,b", "r,r,l,b", NULL, "r,r,r,r,l,b"};
    int count = bytes > 4 ? bytes / 4 : 1;
    assert(bytes > 0 && bytes <= VECTOR_BYTES);
    if (ir_is_true(condition)) {
        store_words(ir, pointer, bytes, words);
        return;
    }
    int64_t offset = ir_split_offset(&pointer);
    Val operands[MOST_RUN_WORDS];
    for (int i = 0; i < count + 2; i++)
        operands[i] = i < count ? words[i] : i == count ? pointer : condition;
    const char *ptx =
        arena_printf(ir->arena, "@$%d st.global.%s [$%d+%d], %s;", count + 1,
                     piece_rows[bytes].type, count, (int)offset, piece_rows[bytes].registers);
    assert(count >= 0 && count < (int)COUNT_OF(inputs));
    ir_effect(ir, VOID, ir_assembly(ir, ptx, inputs[count], true, count + 2, operands));
}

// A run that an edge may cut goes in pieces that are known to be whole, if it is `aligned`.
static int careful_bytes(const Node *node, bool aligned) {
    int64_t whole_bits = lowest_bit(node->place->limit_multiple * node->format->bits);
    int64_t element = node->place->unit;
    return (int)(aligned ? max_i64(min_i64(whole_bits / 8, node->runs.piece_bytes), element)
                         : element);
}

static Pieces pieces_of(const Node *node, bool vectors, bool aligned) {
    Pieces pieces = {.careful = !vectors};
    FOR_BITS (bit, node->runs.bits)
        pieces.run.values[pieces.run.value_count++] = bit;
    pieces.run_bytes = (node->format->bits << pieces.run.value_count) / 8;
    pieces.bytes = vectors ? node->runs.piece_bytes : careful_bytes(node, aligned);
    return pieces;
}

// Whether the piece that starts `offset` bytes into a run holds anything valid.
static Val piece_is_valid(Ir *ir, const Reach *reach, const Pieces *pieces, int offset, int bits) {
    if (!reach->left || !pieces->careful || offset == 0)
        return reach->valid;
    return ir_and(ir, reach->valid,
                  ir_compare(ir, SGT, reach->left, ir_i32(ir, offset * 8 / bits)));
}

static Val at_offset(Ir *ir, const Reach *reach, int offset) {
    return ir_offset(ir, reach->pointer, ir_integer(ir, I64, offset));
}

static void load_run(Emitter *emitter, const Tile *tile, Coord coord, const Pieces *pieces,
                     Val *words) {
    Ir *ir = emitter->ir;
    const Node *node = tile->node;
    Reach reach = reach_run(emitter, tile, coord, false);
    if (pieces->bytes == SECTOR_BYTES)
        emit_needs_ptx(emitter, 88);
    Element parts[SECTOR_BYTES];
    int count = 0, part_bytes = min_i64(pieces->bytes, 4);
    for (int offset = 0; offset < pieces->run_bytes; offset += pieces->bytes) {
        Val loaded[MOST_RUN_WORDS];
        load_if(ir, piece_is_valid(ir, &reach, pieces, offset, node->format->bits),
                at_offset(ir, &reach, offset), pieces->bytes, is_invariant(emitter, node->place),
                loaded);
        for (int i = 0; i < pieces->bytes / part_bytes; i++)
            parts[count++] = (Element){loaded[i], 0};
    }
    int per_word = 4 / part_bytes;
    for (int first = 0; first < count; first += per_word)
        words[first / per_word] =
            join_fields(ir, parts + first, min_i64(per_word, count - first), 8 * part_bytes).value;
}

static void store_run(Emitter *emitter, const Tile *tile, Coord coord, const Pieces *pieces,
                      const Val *words) {
    Ir *ir = emitter->ir;
    const Node *node = tile->node;
    int bits = node->format->bits;
    Reach reach = reach_run(emitter, tile, coord, false);
    reach.valid = ir_and(ir, reach.valid, thread_acts(emitter, &node->layout));
    if (node->place->guard >= 0)
        reach.valid =
            ir_and(ir, reach.valid, tile_value(emitter, tile->inputs[node->place->guard], coord));
    for (int offset = 0; offset < pieces->run_bytes; offset += pieces->bytes) {
        Val part = ir_shift(ir, words[offset / 4], -8 * (offset % 4));
        if (node->place->limit_multiple * bits % 8 != 0 && reach.left &&
            pieces->careful) { // the bits past a row's end are written as 0
            Val used = ir_plus(ir, ir_times(ir, reach.left, bits), -8 * offset);
            used = ir_smax(ir, ir_smin(ir, used, ir_i32(ir, 8)), ir_i32(ir, 0));
            part = ir_and(
                ir, part,
                ir_plus(ir, ir_pure(ir, I32, SPEC("llvm.shl", NULL, ir_i32(ir, 1), used)), -1));
        }
        store_if(ir, piece_is_valid(ir, &reach, pieces, offset, bits),
                 at_offset(ir, &reach, offset), pieces->bytes,
                 pieces->bytes > 4 ? words + offset / 4 : &part);
    }
}

// Moves every run, from or to the next of `words`. Returns how many words it loaded.
static int move_runs(Emitter *emitter, const Tile *tile, bool vectors, Val *words) {
    const Node *node = tile->node;
    Pieces pieces = pieces_of(node, vectors, emitter->aligned);
    int count = 0;
    FOR_SUBSETS (coord, tile->registers & ~node->runs.bits) {
        if (!shape_holds(&node->shape, coord))
            continue;
        if (node->kind == NODE_LOAD)
            load_run(emitter, tile, coord, &pieces, words + count);
        else
            store_run(emitter, tile, coord, &pieces, words + count);
        count += ceil_div(pieces.run_bytes, 4);
    }
    return node->kind == NODE_LOAD ? count : 0;
}

static Val *new_words(Emitter *emitter, const Tile *tile) {
    return ARENA_ARRAY(emitter->arena, Val, (size_t)2 << bit_count(tile->registers));
}

// Returns what was loaded.
static const Val *move_tile(Emitter *emitter, const Tile *tile, Val *words) {
    Ir *ir = emitter->ir;
    const Node *node = tile->node;
    Val limit = reach_limit(emitter, tile);
    Val by_vectors = is_aligned_to(emitter, node->place, node->runs.piece_bytes);
    if (limit) {
        Val cut = ir_mask(ir, limit, (1 << bit_count(node->runs.bits)) - 1);
        by_vectors = ir_and(ir, by_vectors, ir_compare(ir, EQ, cut, ir_i32(ir, 0)));
    }
    if (ir_is_true(by_vectors)) {
        move_runs(emitter, tile, true, words);
        return words;
    }
    IrControl branch = ir_if(ir, by_vectors, !emitter->aligned);
    int count = move_runs(emitter, tile, true, words);
    ir_else(ir, &branch, count, words, true);
    move_runs(emitter, tile, false, words);
    ir_end_if(ir, &branch, words);
    return branch.carried;
}

// An element that shares its bytes with other threads' elements.
static Element load_field(Emitter *emitter, const Tile *tile, Coord coord) {
    Ir *ir = emitter->ir;
    int bits = tile->node->format->bits;
    bool invariant = is_invariant(emitter, tile->node->place);
    Reach reach = reach_run(emitter, tile, coord, false);
    Val word, next;
    load_if(ir, reach.valid, reach.pointer, 1, invariant, &word);
    if (8 % bits != 0) {
        Val spills = ir_compare(ir, SGT, reach.bit, ir_i32(ir, 8 - bits));
        load_if(ir, ir_and(ir, reach.valid, spills), at_offset(ir, &reach, 1), 1, invariant, &next);
        word = ir_or(ir, word, ir_shift(ir, next, 8));
    }
    return (Element){ir_pure(ir, I32, SPEC("llvm.lshr", NULL, word, reach.bit)), 0};
}

void emit_lazy_load(Emitter *emitter, Tile *tile, Coord coord) {
    const Node *node = tile->node;
    bool aligned = ir_is_true(is_aligned_to(emitter, node->place, node->runs.piece_bytes));
    Pieces pieces = pieces_of(node, aligned, aligned);
    Val words[MOST_RUN_WORDS];
    load_run(emitter, tile, coord & ~node->runs.bits, &pieces, words);
    tile_set_words(emitter, tile, coord & ~node->runs.bits, &pieces.run, node->format->bits, words);
}

static const Val *load_runs(Emitter *emitter, const Tile *tile) {
    return move_tile(emitter, tile, new_words(emitter, tile));
}

static void set_runs(Emitter *emitter, Tile *tile, const Val *words) {
    const Node *node = tile->node;
    Pieces pieces = pieces_of(node, true, true);
    FOR_SUBSETS (coord, tile->registers & ~node->runs.bits) {
        if (!shape_holds(&node->shape, coord))
            continue;
        tile_set_words(emitter, tile, coord, &pieces.run, node->format->bits, words);
        words += ceil_div(pieces.run_bytes, 4);
    }
}

void emit_load(Emitter *emitter, Tile *tile) {
    if (tile->node->lazy)
        return;
    if (tile->node->runs.piece_bytes) {
        set_runs(emitter, tile, load_runs(emitter, tile));
        return;
    }
    FOR_SUBSETS (coord, tile->registers)
        if (shape_holds(&tile->node->shape, coord))
            tile_set(tile, coord, load_field(emitter, tile, coord));
}

static int cached_bytes(const Node *node) {
    return (node->format->bits << node->move.value_count) / 8;
}

// Both ways give the same words, in the same order.
void emit_load_cached(Emitter *emitter, const Stmt *stmt) {
    Ir *ir = emitter->ir;
    Tile *tile = tile_of(emitter, stmt);
    const Node *node = stmt->node;
    Val fits = emit_scalar(emitter, stmt->scalars[0]), *words = new_words(emitter, tile);
    IrControl branch = ir_is_true(fits) ? (IrControl){0} : ir_if(ir, fits, false);
    int count = 0;
    FOR_SUBSETS (coord, tile->registers & ~move_value_bits(&node->move)) {
        if (!shape_holds(&node->shape, coord))
            continue;
        load_words(ir, shared_address(emitter, node->cached, &node->move, tile->stage, coord),
                   cached_bytes(node), false, words + count);
        count += ceil_div(cached_bytes(node), 4);
    }
    if (!ir_is_true(fits)) {
        ir_else(ir, &branch, count, words, false);
        ir_end_if(ir, &branch, load_runs(emitter, tile));
    }
    set_runs(emitter, tile, ir_is_true(fits) ? words : branch.carried);
}

// A word that starts `offset` bytes into a run, with zeros where a load would give them.
static Val without_dead(Ir *ir, const Reach *reach, const Node *node, Val word, int offset) {
    if (!reach->left)
        return ir_select(ir, reach->valid, word, ir_i32(ir, 0));
    Val bytes = ir_smax(ir, ir_plus(ir, valid_bytes(ir, reach, node), -offset), ir_i32(ir, 0));
    Val past = ir_pure(
        ir, I32, SPEC("llvm.shl", NULL, ir_i32(ir, 1), ir_times(ir, ir_mask(ir, bytes, 3), 8)));
    return ir_select(ir, ir_compare(ir, SGE, bytes, ir_i32(ir, 4)), word,
                     ir_and(ir, word, ir_plus(ir, past, -1)));
}

void emit_store_cached(Emitter *emitter, const Stmt *stmt) {
    Ir *ir = emitter->ir;
    const Tile *tile = tile_of(emitter, stmt);
    const Node *node = stmt->node;
    Val guard = thread_is_first_copy(emitter, &node->layout);
    IrControl branch = ir_is_true(guard) ? (IrControl){0} : ir_if(ir, guard, false);
    FOR_SUBSETS (coord, tile->registers & ~node->runs.bits) {
        if (!shape_holds(&node->shape, coord))
            continue;
        Val words[MOST_RUN_WORDS];
        Reach reach = reach_run(emitter, tile, coord, false);
        tile_get_words(emitter, tile->inputs[0], coord, &node->move, node->format->bits, words);
        for (int offset = 0; offset < cached_bytes(node); offset += 4)
            words[offset / 4] = without_dead(ir, &reach, node, words[offset / 4], offset);
        store_words(ir, shared_address(emitter, node->cached, &node->move, tile->stage, coord),
                    cached_bytes(node), words);
    }
    if (!ir_is_true(guard))
        ir_end_if(ir, &branch, NULL);
}

void emit_store(Emitter *emitter, Tile *tile) {
    const Node *node = tile->node;
    if (node->place->atomic) {
        emit_atomic(emitter, tile);
        return;
    }
    Pieces pieces = pieces_of(node, true, true);
    Val *words = new_words(emitter, tile), *next = words;
    FOR_SUBSETS (coord, tile->registers & ~node->runs.bits) {
        if (!shape_holds(&node->shape, coord))
            continue;
        tile_get_words(emitter, tile->inputs[0], coord, &pieces.run, node->format->bits, next);
        next += ceil_div(pieces.run_bytes, 4);
    }
    move_tile(emitter, tile, words);
}
