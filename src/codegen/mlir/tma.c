// Copies by the tensor memory accelerator: a box for each slab of a buffer.
#include "codegen/mlir/emitter.h"

#include <assert.h>

enum { MOST_MAP_RANK = 5 };

typedef struct Box {
    Val shared;
    int rank;
    Val coordinates[MOST_MAP_RANK]; // innermost first
} Box;

static Coord slab_bits(const Buffer *buffer) {
    return buffer->axes.axes[0]->bits & ~(buffer_row_bits(buffer) | buffer->halved);
}

static int row_count(const Buffer *buffer) {
    return buffer->axes.rank > 1 ? buffer_extent(buffer, buffer->axes.axes[1]) : 1;
}

int tma_bytes(const Node *stage) {
    int64_t elements = 1;
    for (int i = 0; i < stage->buffer->axes.rank; i++)
        elements *= buffer_extent(stage->buffer, stage->buffer->axes.axes[i]);
    return (int)(elements * stage->buffer->format->bits / 8);
}

// The box of the slab at `slab` that starts at `row`, which is a multiple of 8.
static Box box_at(Emitter *emitter, const Tile *tile, const Buffer *buffer, Coord slab, Val row) {
    Ir *ir = emitter->ir;
    const Place *place = tile->node->place;
    Val start = shared_address(emitter, buffer, &(Move){MOVE_DESCRIPTOR}, tile->stage, slab);
    int row_bytes = (buffer->slot_bits << bit_count(buffer_row_bits(buffer))) / 8;
    Box box = {ir_offset(ir, start, ir_times(ir, row, row_bytes)), place->plane.rank};
    assert(box.rank <= MOST_MAP_RANK);
    for (int i = 0; i < box.rank; i++) {
        const Subscript *at = &place->at[box.rank - 1 - i];
        Val index = tile_value(emitter, tile->inputs[at->base], 0);
        assert(i > 0 || at->axis);
        if (at->axis && at->axis->bits & buffer->halved)
            index = ir_add(ir, index, ir_times(ir, cluster_rank(emitter), at->axis->span / 2));
        if (i == 0) // packed elements are mapped as bytes, unless TMA spaces them out
            index = ir_shift_right_signed(ir, ir_plus(ir, index, axis_position(at->axis, slab)),
                                          floor_log2(whole_byte_run(buffer->slot_bits)));
        else if (buffer->axes.rank > 1 && at->axis == buffer->axes.axes[1])
            index = ir_add(ir, index, row);
        box.coordinates[i] = index;
    }
    return box;
}

static void load_box(Emitter *emitter, const Boxes *boxes, const Box *box, Val mbarrier) {
    Ir *ir = emitter->ir;
    // Where a GPU cannot multicast, the form that names a cluster's memory is slow.
    bool own_block = !target_has(emitter->target, FEATURE_MULTICAST);
    Val operands[MOST_MAP_RANK + 4] = {box->shared, emitter->maps[boxes->map]};
    int count = 2;
    if (own_block)
        emit_needs_ptx(emitter, 86);
    else
        operands[0] = ir_pure(ir, CLUSTER_POINTER, // a cast would go by way of a generic address
                              SPEC("llvm.inttoptr", NULL,
                                   ir_pure(ir, I32, SPEC("llvm.ptrtoint", NULL, box->shared))));
    for (int i = 0; i < box->rank; i++)
        operands[count++] = box->coordinates[i];
    operands[count++] = mbarrier;
    if (boxes->multicast)
        operands[count++] = ir_integer(ir, I16, (1 << emitter->grid->cluster) - 1);
    const char *attributes = arena_printf(
        ir->arena, "isCTAOnly = %s, operandSegmentSizes = array<i32: 1, 1, %d, 1, 0, %d, 0, 0>",
        own_block ? "true" : "false", box->rank, boxes->multicast);
    ir_effect(
        ir, VOID,
        (Spec){"nvvm.cp.async.bulk.tensor.shared.cluster.global", attributes, count, operands});
}

void emit_tma_load(Emitter *emitter, const Tile *tile, Val mbarrier) {
    Ir *ir = emitter->ir;
    const Buffer *buffer = tile->node->buffer;
    const Boxes *boxes = tile->node->boxes;
    int rows = row_count(buffer) / (boxes->multicast ? emitter->grid->cluster : 1);
    Val first = boxes->multicast ? ir_times(ir, cluster_rank(emitter), rows) : ir_i32(ir, 0);
    FOR_SUBSETS (slab, slab_bits(buffer)) {
        for (int row = 0; row < rows && buffer_holds(buffer, slab); row += boxes->box_rows) {
            Box box = box_at(emitter, tile, buffer, slab, ir_plus(ir, first, row));
            load_box(emitter, boxes, &box, mbarrier);
        }
    }
}

static void store_round(Emitter *emitter, const Tile *tile, const Buffer *buffer, Coord round) {
    Ir *ir = emitter->ir;
    const Boxes *boxes = tile->node->boxes;
    FOR_SUBSETS (slab, slab_bits(buffer) & ~buffer->rounds) {
        for (int row = 0; row < row_count(buffer) && buffer_holds(buffer, slab | round);
             row += boxes->box_rows) {
            Box box = box_at(emitter, tile, buffer, slab | round, ir_i32(ir, row));
            Val operands[MOST_MAP_RANK + 2] = {emitter->maps[boxes->map], box.shared};
            for (int i = 0; i < box.rank; i++)
                operands[2 + i] = box.coordinates[i];
            const char *attributes = arena_printf(
                ir->arena, "operandSegmentSizes = array<i32: 1, 1, %d, 0, 0>", box.rank);
            ir_effect(ir, VOID,
                      (Spec){"nvvm.cp.async.bulk.tensor.global.shared.cta", attributes,
                             2 + box.rank, operands});
        }
    }
    ir_effect(ir, VOID, (Spec){"nvvm.cp.async.bulk.commit.group"});
}

// The wait is the issuing thread's, and costs any other nothing.
void await_tma_stores(Emitter *emitter) {
    ir_effect(emitter->ir, VOID, (Spec){"nvvm.cp.async.bulk.wait_group", "group = 0 : i32, read"});
}

static void store_rounds(Emitter *emitter, const Tile *tile) {
    Ir *ir = emitter->ir;
    const Buffer *buffer = tile->inputs[0]->node->buffer;
    FOR_SUBSETS (round, buffer->rounds) {
        if (!buffer_holds(buffer, round))
            continue;
        await_tma_stores(emitter);
        emit_barrier(emitter);
        write_buffer(emitter, tile->inputs[0], round);
        fence_async_proxy(ir);
        emit_barrier(emitter);
        IrControl leader = ir_if(ir, ir_and(ir, is_leader(emitter), emitter->real), false);
        store_round(emitter, tile, buffer, round);
        ir_end_if(ir, &leader, NULL);
    }
}

// TMA clips a row only in whole chunks of 16 bytes, and would overwrite what follows a ragged one.
// Such a tensor is stored by the threads, from the same buffer.
void emit_tma_store(Emitter *emitter, Tile *tile) {
    Ir *ir = emitter->ir;
    Tile *moved = tile->inputs[0];
    const Place *place = tile->node->place;
    int chunk = VECTOR_BYTES * 8 / moved->node->buffer->slot_bits;
    if (place->row_multiple % chunk == 0) {
        store_rounds(emitter, tile);
        return;
    }
    Val ragged = ir_mask(ir, tile_value(emitter, tile->inputs[place->columns], 0), chunk - 1);
    IrControl branch = ir_if(ir, ir_compare(ir, EQ, ragged, ir_i32(ir, 0)), true);
    store_rounds(emitter, tile);
    ir_else(ir, &branch, 0, NULL, true);
    emit_barrier(emitter);
    emit_relayout(emitter, moved);
    emit_store(emitter, tile);
    ir_end_if(ir, &branch, NULL);
}
