// tcgen05.mma, which one thread issues, and whose end an mbarrier reports. For a delegated product
// that thread has a warp of its own, and the computing warps take each slot of sums when it is full
// and give it back. Otherwise they meet, their leader issues, and they all wait.
#include "codegen/mlir/emitter.h"

enum { COLUMNS_PER_TILE = 4 };

// The formats' numbers in an instruction descriptor. The FP4-only kinds number that format 1.
static const uint8_t type_codes[FORMAT_COUNT] = {
    [FMT_F16] = 0,    [FMT_BF16] = 1,   [FMT_F32] = 2,    [FMT_U8] = 0,     [FMT_I8] = 1,
    [FMT_F8E4M3] = 0, [FMT_F8E5M2] = 1, [FMT_F6E2M3] = 3, [FMT_F6E3M2] = 4, [FMT_F4E2M1] = 5};

typedef struct Issue {
    Emitter *emitter;
    const Node *node;
    const Product *product;
    const TileAxis *m, *n;
    Val stages[4]; // by role
    Val sums_slot, scales_slot;
} Issue;

static Issue issue_for(Emitter *emitter, const Tile *tile) {
    const Node *node = tile->node;
    const Product *product = node->product;
    Issue issue = {emitter, node, product};
    issue.m = shape_axis_of(&product_input(node, 0)->shape, ~product->contracted->bits);
    issue.n = shape_axis_of(&node->shape, ~issue.m->bits);
    for (int role = 0; role < product_roles(node); role++)
        issue.stages[role] = product->delegated
                                 ? emitter->stage
                                 : operand_stage(emitter->tiles[product_input(node, role)->id]);
    issue.sums_slot = channel_slot(emitter, product->sums);
    if (product->delegated)
        issue.scales_slot = channel_slot(emitter, node->site.region->owner->loop->ring);
    return issue;
}

static const Buffer *scale_buffer(const Issue *issue, int side) {
    return node_unrenamed(product_input(issue->node, 2 + side))->buffer;
}

// A's tiles come first. Each side's are grouped by their place along k.
static Val scale_pointer(const Issue *issue, int side, int row, int tile_along_k) {
    const Buffer *buffer = scale_buffer(issue, side);
    int tile = (side ? (int)scale_buffer(issue, 0)->bytes / SCALE_TILE_BYTES : 0) +
               tile_along_k * buffer_tiles_of_rows(buffer) + row / SCALE_TILE_ROWS;
    return tensor_pointer(issue->emitter->ir,
                          tensor_address(issue->emitter, &issue->product->columns[TENSOR_SCALES],
                                         issue->scales_slot, tile * COLUMNS_PER_TILE));
}

static void copy_scales(const Issue *issue, Coord step, int tile_along_k) {
    Emitter *emitter = issue->emitter;
    const char *attributes =
        arena_printf(emitter->arena,
                     "shape = #nvvm.tcgen05_cp_shape<shape_32x128b>, multicast = "
                     "#nvvm.tcgen05_cp_multicast<warpx4>, group = %s",
                     cta_group(emitter));
    for (int side = 0; side < 2; side++) {
        const TileAxis *rows = side ? issue->n : issue->m;
        for (int row = 0; row < rows->span; row += SCALE_TILE_ROWS)
            ir_effect(emitter->ir, VOID,
                      SPEC("nvvm.tcgen05.cp", attributes,
                           scale_pointer(issue, side, row, tile_along_k),
                           matrix_descriptor(emitter, product_input(issue->node, 2 + side),
                                             issue->stages[2 + side],
                                             step | spread_bits(row, rows->bits))));
    }
}

// `first_scale` is which of a tile's four blocks the instruction starts at.
static uint32_t instruction_descriptor(const Issue *issue, int columns, int first_scale) {
    const Instruction *instruction = issue->product->instruction;
    uint32_t rows = TMEM_LANES << issue->emitter->grid->paired;
    uint32_t bits = (uint32_t)columns / 8 << 17 | rows / 16 << 24;
    for (int side = 0; side < 2; side++) {
        Node *operand = product_input(issue->node, side);
        bool packed = operand->format->bits < 8 && !instruction->in_bytes;
        bits |= (packed ? 1U : type_codes[operand->format - formats]) << (7 + 3 * side);
        bits |= (uint32_t)(operand->layout.opaque && matrix_is_transposed(operand)) << (15 + side);
    }
    if (!instruction->block)
        return bits | (instruction->accumulator == FMT_I32 ? 2 : 1) << 4;
    return bits | first_scale << 4 | (instruction->scale == FMT_F8E8M0) << 23 |
           (uint32_t)first_scale << 29;
}

static Val a_operand(const Issue *issue, int row, Coord step) {
    const Node *a = product_input(issue->node, 0);
    const TileAxis *k = issue->product->contracted;
    if (a->layout.opaque)
        return matrix_descriptor(issue->emitter, a, issue->stages[0],
                                 step | spread_bits(row, issue->m->bits));
    int column = (row / TMEM_LANES * k->span + axis_position(k, step)) * a->format->bits / 32;
    return tensor_pointer(
        issue->emitter->ir,
        tensor_address(issue->emitter, &issue->product->columns[TENSOR_A], NULL, column));
}

static void multiply(const Issue *issue, int row, int column, Coord step, Val accumulates) {
    Emitter *emitter = issue->emitter;
    Ir *ir = emitter->ir;
    const Product *product = issue->product;
    const Instruction *instruction = product->instruction;
    int block =
        instruction->block ? axis_position(product->contracted, step) / instruction->block : 0;
    int columns = (int)min_i64(issue->n->span - column, MOST_INSTRUCTION_COLUMNS);
    Val operands[7] = {
        tensor_pointer(ir, tensor_address(emitter, &product->columns[TENSOR_SUMS], issue->sums_slot,
                                          row / TMEM_LANES * issue->n->span + column)),
        a_operand(issue, row, step),
        matrix_descriptor(emitter, product_input(issue->node, 1), issue->stages[1],
                          step | spread_bits(column, issue->n->bits)),
        ir_i32(ir, instruction_descriptor(issue, columns, block % SCALE_TILE_BLOCKS)), accumulates};
    if (!instruction->block) {
        const char *attributes = arena_printf(
            ir->arena,
            "kind = #nvvm.tcgen05_mma_kind<%s>, ctaGroup = %s, operandSegmentSizes = array<i32: 1, "
            "1, 1, 1, 1, 0, 0>",
            instruction->ptx_kind, cta_group(emitter));
        ir_effect(ir, VOID, (Spec){"nvvm.tcgen05.mma", attributes, 5, operands});
        return;
    }
    operands[5] = scale_pointer(issue, 0, row, block / SCALE_TILE_BLOCKS);
    operands[6] = scale_pointer(issue, 1, column, block / SCALE_TILE_BLOCKS);
    const char *attributes =
        arena_printf(ir->arena,
                     "kind = #nvvm.block_scale_kind<%s>, ctaGroup = %s, blockScale = "
                     "#nvvm.tcgen05_mma_block_scale<%s>",
                     instruction->ptx_kind, cta_group(emitter),
                     instruction->block == 16 ? "block16" : "default");
    ir_effect(ir, VOID, (Spec){"nvvm.tcgen05.mma.block_scale", attributes, 7, operands});
}

// One part of the contraction. A resident product goes on from the step before.
static void issue_part(const Issue *issue, Coord part) {
    Ir *ir = issue->emitter->ir;
    const Product *product = issue->product;
    const TileAxis *k = product->contracted;
    int tile_depth = product->instruction->block * SCALE_TILE_BLOCKS;
    Val continues = product->resident ? ir_compare(ir, NE, issue->emitter->step, ir_i32(ir, 0))
                                      : ir_integer(ir, I1, 0);
    FOR_SUBSETS (step, product->part & ~low_bits(k->bits, floor_log2(product->instruction->k))) {
        int position = axis_position(k, part | step);
        if (position >= k->span)
            continue;
        if (tile_depth && position % tile_depth == 0)
            copy_scales(issue, part | step, position / tile_depth);
        for (int row = 0; row < issue->m->span; row += TMEM_LANES)
            for (int column = 0; column < issue->n->span; column += MOST_INSTRUCTION_COLUMNS)
                multiply(issue, row, column, part | step, step ? ir_integer(ir, I1, 1) : continues);
    }
}

// Arrives, in the first `blocks` of the cluster, when all that this thread has issued is done.
static void commit(Emitter *emitter, Val barrier, int blocks) {
    Ir *ir = emitter->ir;
    const char *attributes = arena_printf(ir->arena, "group = %s", cta_group(emitter));
    ir_effect(ir, VOID,
              (Spec){"nvvm.tcgen05.commit", attributes, 1 + (blocks > 1),
                     (Val[]){barrier, ir_integer(ir, I16, (1 << blocks) - 1)}});
}

static void claim_sums(Emitter *emitter, const Channel *sums) {
    await_empty(emitter, sums);
    fence_tensor_memory(emitter->ir, true);
}

static void publish_sums(Emitter *emitter, const Channel *sums) {
    commit(emitter, channel_barrier(emitter, sums, false), 1 << emitter->grid->paired);
    advance_cursor(emitter, sums);
}

// The fence may follow the wait as well as precede the arrival, and here it holds up no copies.
static void fence_plain_fills(Emitter *emitter, const Loop *loop) {
    if (loop->plain_operands)
        fence_async_proxy(emitter->ir);
}

static void trim_operands(Emitter *emitter, const Node *node) {
    for (int i = 0; i < 2; i++)
        if (node->product->trimmed[i])
            trim_rows(emitter, node->inputs[i], emitter->stage);
}

void begin_issuing(Emitter *emitter, const Loop *loop, bool whole) {
    await_full(emitter, loop->ring);
    VEC_FOR (node, &loop->delegated)
        trim_operands(emitter, *node);
    if (!whole || !loop->only_at_edges)
        fence_plain_fills(emitter, loop);
    if (emitter->duty == RELAYING)
        arrive(emitter->ir, channel_barrier(emitter, loop->ring, false), ir_i32(emitter->ir, 0));
    else
        fence_tensor_memory(emitter->ir, true);
}

void end_issuing(Emitter *emitter, const Loop *loop) {
    if (emitter->duty == ISSUING)
        commit(emitter, channel_barrier(emitter, loop->ring, true),
               loop->sharing << emitter->grid->paired);
}

void enter_delegated_loop(Emitter *emitter, const Loop *loop) {
    Ir *ir = emitter->ir;
    if (emitter->duty == ISSUING) {
        await_full(emitter, loop->entered);
        fence_async_proxy(ir);
        arrive(ir, channel_barrier(emitter, loop->entered, true), NULL);
    } else {
        IrControl first = ir_if(ir, ir_compare(ir, EQ, emitter->thread, ir_i32(ir, 0)), true);
        await_empty(emitter, loop->entered);
        arrive(ir, channel_barrier(emitter, loop->entered, false), NULL);
        ir_end_if(ir, &first, NULL);
        synchronize_warp(ir);
    }
    advance_cursor(emitter, loop->entered);
}

// The barrier also puts every warp's reads of the last sums before the instruction.
static void issue_together(const Issue *issue, Coord part) {
    Emitter *emitter = issue->emitter;
    Ir *ir = emitter->ir;
    const Channel *sums = issue->product->sums;
    fence_tensor_memory(ir, false);
    emit_barrier(emitter);
    IrControl leader = ir_if(ir, is_leader(emitter), false);
    for (const Region *region = issue->node->site.region; region->owner; region = region->parent)
        if (region->owner->loop)
            fence_plain_fills(emitter, region->owner->loop);
    if (!part)
        trim_operands(emitter, issue->node);
    fence_tensor_memory(ir, true);
    issue_part(issue, part);
    commit(emitter, channel_barrier(emitter, sums, false), 1);
    ir_end_if(ir, &leader, NULL);
    synchronize_warp(ir);
    advance_cursor(emitter, sums);
    if (emitter->copy_scope == ir->scope)
        issue_copies(emitter, 1, 1);
}

static void await_own_sums(Emitter *emitter, const Channel *sums) {
    await_last_full(emitter, sums);
    fence_tensor_memory(emitter->ir, true);
}

static void collect_sums(Emitter *emitter, const Node *node, Tile *so_far, Tile *scale, Coord part,
                         Tile *result) {
    Ir *ir = emitter->ir;
    const Channel *sums = node->product->sums;
    if (!node->product->delegated) {
        await_own_sums(emitter, sums);
        add_tensor_sums(emitter, node, NULL, so_far, scale, part, result);
        return;
    }
    await_full(emitter, sums);
    fence_tensor_memory(ir, true);
    add_tensor_sums(emitter, node, channel_slot(emitter, sums), so_far, scale, part, result);
    fence_tensor_memory(ir, false);
    synchronize_warp(ir);
    arrive_for_warp(emitter, channel_barrier(emitter, sums, true), 1, emitter->grid->paired,
                    ir_integer(ir, I1, 1));
    advance_cursor(emitter, sums);
}

static void issue_ahead(Emitter *emitter, const Tile *tile, Coord part) {
    const Product *product = tile->node->product;
    if (!product->resident)
        claim_sums(emitter, product->sums);
    Issue issue = issue_for(emitter, tile);
    issue_part(&issue, part);
    if (!product->resident)
        publish_sums(emitter, product->sums);
}

static void compute_part(Emitter *emitter, Tile *tile, Coord part) {
    const Node *node = tile->node;
    const Product *product = node->product;
    Tile *a = tile->inputs[product->swapped];
    if (!a->node->layout.opaque && !part)
        store_tensor_operand(emitter, node, a, product->in_flight ? product->sums : NULL);
    else if (product->in_flight)
        await_own_sums(emitter, product->sums);
    if (!product->delegated) {
        Issue issue = issue_for(emitter, tile);
        issue_together(&issue, part);
    }
    if (!product->resident)
        collect_sums(emitter, node, part ? tile : tile->inputs[2],
                     node->input_count == 4 ? tile->inputs[3] : NULL, part, tile);
    else if (!product->delegated && !product->in_flight)
        await_own_sums(emitter, product->sums);
}

void emit_tcgen05(Emitter *emitter, Tile *tile) {
    const Product *product = tile->node->product;
    const TileAxis *k = product->contracted;
    FOR_SUBSETS (part, k->bits & ~product->part) {
        if (axis_position(k, part) >= k->span)
            continue;
        if (emitter->duty == ISSUING)
            issue_ahead(emitter, tile, part);
        if (emitter->duty == COMPUTING)
            compute_part(emitter, tile, part);
    }
}

void begin_tensor_sum(Emitter *emitter, const Node *product) {
    if (emitter->duty == ISSUING && product->product->delegated)
        claim_sums(emitter, product->product->sums);
}

void end_tensor_sum(Emitter *emitter, const Node *product) {
    if (emitter->duty == ISSUING && product->product->delegated)
        publish_sums(emitter, product->product->sums);
    if (emitter->duty != COMPUTING)
        return;
    Tile **variable = &emitter->variables[product->product->resident->id];
    Tile *sum = tile_new(emitter, (*variable)->node);
    collect_sums(emitter, product, *variable, NULL, 0, sum);
    *variable = sum;
}
