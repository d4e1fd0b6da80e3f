// wgmma. Its accumulators belong to the hardware until a wait, and not even a copy of one may be
// made before that. SSA values cannot promise this, so the accumulators are named PTX registers
// that LLVM never sees, and the instructions are inline PTX.
#include "codegen/mlir/emitter.h"

enum {
    MOVE_GROUP = 4,          // registers moved by one piece of inline PTX
    DECODED_BATCH_STEPS = 2, // the tensor cores work on one batch while the next is decoded
};

// Instructions that are issued together, after one fence.
typedef struct Batch {
    Text ptx, constraints;
    Vec(Val) operands;
} Batch;

typedef struct Warpgroup {
    Emitter *emitter;
    const Node *node;
    Tile *tile;
    Tile *sides[2];
    Move sums;     // the values of one 16x8 box
    Coord columns; // the register bits that one instruction covers, beyond its box
    Coord outputs; // those that tell instructions apart
    Coord k_steps;
    Batch batch;
} Warpgroup;

static Warpgroup warpgroup_for(Emitter *emitter, const Node *node) {
    const Product *product = node->product;
    Warpgroup group = {emitter, node,
                       .sums = fragment_move(product, product->instruction->c, &node->layout)};
    Coord n = product->operands[!product->swapped].rows;
    Coord beyond = node_register_bits(node) & ~move_value_bits(&group.sums);
    group.columns = beyond & low_bits(n, floor_log2(product->widest));
    group.outputs = beyond & ~group.columns;
    group.k_steps = product->contracted->bits & ~product_coord(product, (1 << BOX_BITS) - 1);
    return group;
}

static int registers_per_instruction(const Warpgroup *group) {
    return MOVE_GROUP << bit_count(group->columns);
}

// The number of the register that holds the first value of the box at `coord`.
static int first_register(const Warpgroup *group, Coord coord) {
    int instruction = group->node->product->in_parts ? 0 : pack_bits(coord, group->outputs);
    return instruction * registers_per_instruction(group) +
           MOVE_GROUP * pack_bits(coord, group->columns);
}

static bool sums_integers(const Warpgroup *group) {
    return group->node->product->instruction->accumulator == FMT_I32;
}

static void inline_ptx(Ir *ir, const char *ptx, const char *constraints, int count,
                       const Val *operands) {
    ir_effect(ir, VOID, ir_assembly(ir, ptx, constraints, true, count, operands));
}

// Returns the number of a new set of named registers. It is declared in the entry's first block.
static int declare_registers(const Warpgroup *group) {
    Ir *ir = group->emitter->ir;
    int set = ++ir->name_count;
    int count = registers_per_instruction(group)
                << (group->node->product->in_parts ? 0 : bit_count(group->outputs));
    Scope *here = ir->scope;
    while (ir->scope->parent)
        ir->scope = ir->scope->parent;
    inline_ptx(ir, arena_printf(ir->arena, ".reg .b32 %%sum%d_<%d>;", set, count), "", 0, NULL);
    ir->scope = here;
    return set;
}

// Moves the four values of the box at `coord` into named registers, or out of them.
static void move_box(const Warpgroup *group, int set, Coord coord, bool inwards, Val *values) {
    Ir *ir = group->emitter->ir;
    Text ptx = {ir->arena};
    // ptxas lifts a narrowing of fresh sums above their wait, and then serializes every wgmma.
    // Adding -0 changes no value, and keeps the narrowing in its place.
    const Product *product = group->node->product;
    bool pinned =
        product->narrowed && !product->resident && !product->in_parts && !sums_integers(group);
    for (int i = 0, first = first_register(group, coord); i < MOVE_GROUP; i++) {
        if (inwards)
            text_printf(&ptx, "mov.b32 %%sum%d_%d, $%d; ", set, first + i, i);
        else if (pinned)
            text_printf(&ptx, "add.rn.f32 $%d, %%sum%d_%d, 0f80000000; ", i, set, first + i);
        else
            text_printf(&ptx, "mov.b32 $%d, %%sum%d_%d; ", i, set, first + i);
    }
    bool integers = sums_integers(group);
    if (inwards)
        inline_ptx(ir, text_string(&ptx), integers ? "r,r,r,r" : "f,f,f,f", MOVE_GROUP, values);
    else
        ir_effect_many(ir, integers ? I32 : F32,
                       ir_assembly(ir, text_string(&ptx), integers ? "=r,=r,=r,=r" : "=f,=f,=f,=f",
                                   true, 0, NULL),
                       MOVE_GROUP, values);
}

static void move_tile(const Warpgroup *group, int set, Tile *tile, bool inwards) {
    FOR_SUBSETS (coord, group->outputs | group->columns) {
        Val values[MOVE_GROUP];
        if (!shape_holds(&group->node->shape, coord))
            continue;
        for (int i = 0; i < MOVE_GROUP && inwards; i++)
            values[i] = tile_value(group->emitter, tile, coord | move_coord(&group->sums, i));
        move_box(group, set, coord, inwards, values);
        for (int i = 0; i < MOVE_GROUP && !inwards; i++)
            tile_set(tile, coord | move_coord(&group->sums, i), (Element){values[i], UNPACKED});
    }
}

static void add_operand(Batch *batch, Val value) {
    text_printf(&batch->constraints, "%s%c", batch->operands.count ? "," : "",
                value->type == I64 ? 'l' : 'r');
    text_printf(&batch->ptx, "$%d", batch->operands.count);
    VEC_PUSH(batch->ptx.arena, &batch->operands, value);
}

// Adds the descriptor of the operand's part at `coord`. Returns whether it is read transposed.
static bool add_descriptor(Warpgroup *group, int side, Coord coord) {
    Node *node = product_input(group->node, side);
    add_operand(&group->batch,
                matrix_descriptor(group->emitter, node, operand_stage(group->sides[side]), coord));
    return matrix_is_transposed(node);
}

static void add_fragment(Warpgroup *group, Coord coord) {
    const Product *product = group->node->product;
    Tile *operand = group->sides[0];
    Move move = fragment_move(product, product->instruction->a, &operand->node->layout);
    Val words[MOST_RUN_WORDS];
    tile_get_words(group->emitter, operand, coord, &move, operand->node->format->bits, words);
    for (int i = 0; i < 4; i++) {
        text_printf(&group->batch.ptx, i ? ", " : "{");
        add_operand(&group->batch, words[i]);
    }
    text_printf(&group->batch.ptx, "}");
}

// Adds the instruction for the output and the step of k at `coord`.
static void add_instruction(Warpgroup *group, int set, Coord coord, bool accumulates) {
    const Instruction *instruction = group->node->product->instruction;
    Text *ptx = &group->batch.ptx;
    const Format *a = group->sides[0]->node->format;
    int count = 0, first = first_register(group, coord);
    FOR_SUBSETS (column, group->columns)
        count += shape_holds(&group->node->shape, coord | column) ? MOVE_GROUP : 0;
    if (!ptx->arena)
        group->batch = (Batch){{group->emitter->arena}, {group->emitter->arena}};
    text_printf(ptx, " wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s ", 2 * count, instruction->k,
                sums_integers(group) ? "s32" : "f32", ptx_type(a),
                ptx_type(group->sides[1]->node->format));
    for (int i = 0; i < count; i++)
        text_printf(ptx, "%s%%sum%d_%d", i ? ", " : "{", set, first + i);
    text_printf(ptx, "}, ");
    bool in_shared = group->sides[0]->node->layout.opaque, transposed = false;
    if (in_shared)
        transposed = add_descriptor(group, 0, coord);
    else
        add_fragment(group, coord);
    text_printf(ptx, ", ");
    bool b_transposed = add_descriptor(group, 1, coord);
    text_printf(ptx, ", %d%s", accumulates, sums_integers(group) ? "" : ", 1, 1");
    if (a->bits == 16 && in_shared)
        text_printf(ptx, ", %d", transposed);
    if (a->bits == 16)
        text_printf(ptx, ", %d", b_transposed);
    text_printf(ptx, ";");
}

// The fence is in the same piece of PTX, so that it follows whatever sets up the operands.
static void issue_batch(Warpgroup *group) {
    Batch *batch = &group->batch;
    Ir *ir = group->emitter->ir;
    if (!batch->ptx.length)
        return;
    inline_ptx(ir, arena_printf(ir->arena, "wgmma.fence.sync.aligned;%s", text_string(&batch->ptx)),
               text_string(&batch->constraints), batch->operands.count, batch->operands.items);
    *batch = (Batch){0};
}

// Issues and commits the steps of k in `steps`, from `coord` on, for the `outputs` there.
static void issue_steps(Warpgroup *group, int set, Coord coord, Coord steps, Coord outputs,
                        bool accumulates) {
    const Product *product = group->node->product;
    int done = 0;
    FOR_SUBSETS (step, steps) {
        if (axis_position(product->contracted, coord | step) >= product->contracted->span)
            continue;
        FOR_SUBSETS (output, outputs)
            if (shape_holds(&group->node->shape, coord | output))
                add_instruction(group, set, coord | step | output, accumulates || step);
        if (product->decoded[product->swapped] && ++done % DECODED_BATCH_STEPS == 0)
            issue_batch(group);
    }
    issue_batch(group);
    ir_effect(group->emitter->ir, VOID, (Spec){"nvvm.wgmma.commit.group.sync.aligned"});
    if (group->emitter->copy_scope == group->emitter->ir->scope)
        issue_copies(group->emitter, 1, 1);
}

void await_wgmma(Ir *ir, int groups) {
    ir_effect(ir, VOID,
              (Spec){"nvvm.wgmma.wait.group.sync.aligned",
                     arena_printf(ir->arena, "group = %d", groups)});
}

static void add_part(Warpgroup *group, int set, Coord coord, Tile *so_far) {
    Emitter *emitter = group->emitter;
    issue_steps(group, set, coord, group->k_steps & group->node->product->part, 0, false);
    await_wgmma(emitter->ir, 0);
    FOR_SUBSETS (column, group->columns) {
        Val partial[MOVE_GROUP];
        if (!shape_holds(&group->node->shape, coord | column))
            continue;
        move_box(group, set, coord | column, false, partial);
        for (int i = 0; i < MOVE_GROUP; i++) {
            Coord at = coord | column | move_coord(&group->sums, i);
            Val sum = add_partial_sum(emitter, group->tile, at, partial[i],
                                      tile_value(emitter, so_far, at));
            tile_set(group->tile, at, (Element){sum, UNPACKED});
        }
    }
}

void emit_wgmma(Emitter *emitter, Tile *tile) {
    const Product *product = tile->node->product;
    Warpgroup group = warpgroup_for(emitter, tile->node);
    group.tile = tile;
    group.sides[0] = tile->inputs[product->swapped];
    group.sides[1] = tile->inputs[!product->swapped];
    if (sums_integers(&group) && group.sides[0]->node->format != group.sides[1]->node->format)
        emit_needs_ptx(emitter, 84);
    int set = product->resident ? emitter->residences[product->resident->id].set
                                : declare_registers(&group);
    if (product->in_flight) {
        issue_steps(&group, set, 0, group.k_steps, group.outputs, true);
        return;
    }
    if (product->in_parts) {
        FOR_SUBSETS (part, group.k_steps & ~product->part)
            FOR_SUBSETS (output, group.outputs)
                if (axis_position(product->contracted, part) < product->contracted->span &&
                    shape_holds(&tile->node->shape, output))
                    add_part(&group, set, part | output, part ? tile : tile->inputs[2]);
        return;
    }
    bool accumulates = !tile_is_zero(emitter, tile->inputs[2]);
    if (accumulates)
        move_tile(&group, set, tile->inputs[2], true);
    issue_steps(&group, set, 0, group.k_steps, group.outputs, accumulates);
    await_wgmma(emitter->ir, 0);
    move_tile(&group, set, tile, false);
}

void move_resident_in(Emitter *emitter, const Node *product) {
    Warpgroup group = warpgroup_for(emitter, product);
    int id = product->product->resident->id;
    emitter->residences[id].set = declare_registers(&group);
    move_tile(&group, emitter->residences[id].set, emitter->variables[id], true);
}

Tile *read_resident(Emitter *emitter, const Register *variable) {
    Residence residence = emitter->residences[variable->id];
    Warpgroup group = warpgroup_for(emitter, residence.product);
    Tile *tile = tile_new(emitter, emitter->variables[variable->id]->node);
    move_tile(&group, residence.set, tile, false);
    return tile;
}
