#include "plan/cost/crowding.h"

#include "ir/tile_query.h"
#include "plan/memory/registers.h"

#include <math.h>

// For each thread.
enum {
    PLAIN_SUMS = 128,
    BUSY_SUMS = 64, // beside decoding, partial sums or another tile of their size
    FMA_SUMS = 32,
    DECODED_FMAS = 512, // in one step, whose decoding ptxas does far ahead
    FEW_REGISTERS = 128,
    FMA_SUMS_IN_FEW = 8,
    PARTIAL_SUMS = 128,        // of one step, whose parts ptxas interleaves
    DECODED_PARTIAL_SUMS = 32, // of several parts, where both sides are decoded
    SUMS_AND_OPERAND = 160,    // words, where a wide instruction takes its A from registers
    SIX_BIT_VALUES = 32,       // of that A
    RECORD_VALUES = 128,       // the same, where stored records have more than FEW_FIELDS
    FEW_FIELDS = 2,
    SHALLOW_STEP = 32,
    LOADED_VALUES = 128,
    PRODUCER_LOADS = 80, // each takes a register, however few bytes it brings
    // What ptxas can do without, of the estimate: some addresses, and fragments that it reads
    // ahead.
    UNNEEDED_BESIDE_DESCRIPTORS = 12,
    UNNEEDED_BESIDE_FRAGMENTS = 32,
    DECODING_WORDS = 16, // that two decoded sides, or a gather, take beyond the estimate
    GATHERED_COPIES = 8, // for each product of a step; each keeps a pointer
    DECODED_STEP = 128,  // the deepest beside BUSY_SUMS, where both sides are decoded
};

// What a grid holds beside its sums and their operands.
typedef struct Extras {
    bool has_vector; // such as a bias
    bool has_matrix; // such as a residual, what an operand is computed from, or what is quantized
    bool decodes_six_bits; // whose values straddle words
    bool decodes_fields;   // many of them, each with its own pointers and words
} Extras;

static bool is_operand(const GridPlan *grid, const Op *load) {
    VEC_FOR (route, &grid->routes)
        if ((*route)->paths[0].load == load || (*route)->paths[1].load == load)
            return true;
    return false;
}

static Extras find_extras(Arena *arena, const GridPlan *grid) {
    Extras extras = {0};
    Ops ops = {0};
    block_flatten(arena, &grid->op->body, &ops);
    VEC_FOR (op, &ops) {
        int rank = (*op)->kind == OP_LOAD && !is_operand(grid, *op) ? (*op)->type.rank : 0;
        extras.has_vector |= rank == 1;
        extras.has_matrix |= rank > 1 || (*op)->kind == OP_QUANTIZE;
    }
    VEC_FOR (route, &grid->routes)
        for (const Path *path = (*route)->paths; path < (*route)->paths + 2; path++) {
            const Format *element = path->op->type.element;
            extras.decodes_six_bits |= element->bits == 6 && path->served->bits > 8;
            extras.decodes_fields |= element->record && !format_is_planar(element) &&
                                     element->record->field_count > FEW_FIELDS;
        }
    return extras;
}

static double held(const Node *node) {
    return thread_share(&node->shape, &node->layout);
}

static double parts_of(const Product *product) {
    return product->in_parts ? ceil(ldexp(product->contracted->span, -bit_count(product->part)))
                             : 0;
}

static double narrow_crowding(const Node *node, double sums, Extras extras) {
    const Product *product = node->product;
    double parts = parts_of(product);
    int decoded = product->decoded[0] + product->decoded[1];
    bool is_busy = decoded || parts > 0 || extras.has_matrix ||
                   (extras.has_vector && product->contracted->span > SHALLOW_STEP);
    int most = parts > 1 ? BUSY_SUMS / 2 : is_busy ? BUSY_SUMS : PLAIN_SUMS;
    most = product->instruction->kind == INSTRUCTION_FMA ? FMA_SUMS : most;
    if (decoded && product->instruction->kind == INSTRUCTION_FMA)
        return fmax(sums / most, sums * product->contracted->span / DECODED_FMAS);
    if (decoded == 2 && product->contracted->span > DECODED_STEP)
        most = most * DECODED_STEP / product->contracted->span;
    return fmax(sums / most,
                sums * parts / (decoded == 2 && parts > 1 ? DECODED_PARTIAL_SUMS : PARTIAL_SUMS));
}

// A thread that has a whole row of each partial sum needs the scales of all its columns.
static double wide_crowding(const Node *node, double sums, Extras extras) {
    const Product *product = node->product;
    const Node *a = product_input(node, 0);
    bool has_many_scales = product->in_parts && sums_in_tensor_memory(node) &&
                           node->input_count > 3 && held(node->inputs[3]) > BUSY_SUMS / 2.0;
    bool is_busy = parts_of(product) > 1 || has_many_scales ||
                   product->decoded[!product->swapped] || extras.has_matrix ||
                   (extras.has_vector && sums_in_tensor_memory(node));
    double operand = a->layout.opaque ? 0 : held(a) * a->format->bits / 32;
    if (product->is_lodged) // its A replaces what it is made from
        return operand / PLAIN_SUMS;
    if (extras.decodes_fields && !a->layout.opaque && held(a) > RECORD_VALUES)
        return held(a) / RECORD_VALUES;
    if (extras.decodes_six_bits)
        return fmax(sums / BUSY_SUMS, a->layout.opaque ? 0 : held(a) / SIX_BIT_VALUES);
    return fmax(sums / (is_busy ? BUSY_SUMS : PLAIN_SUMS), (sums + operand) / SUMS_AND_OPERAND);
}

// Whether a loop computes on a product's result, and feeds that to another. Such results come and
// go, so it is the most that are live at once that counts.
static bool is_chain(const GridPlan *grid) {
    bool has_passing = false, has_computed = false;
    VEC_FOR (route, &grid->routes) {
        const Product *product = (*route)->product;
        if (!product || product->in_parts || product->decoded[0] || product->decoded[1] ||
            ((*route)->leaf != LEAF_MMA && (*route)->leaf != LEAF_WGMMA))
            return false;
        has_passing |= product->instance && !sums_in_place(product->instance);
        has_computed |= !(*route)->paths[0].load || !(*route)->paths[1].load;
    }
    return has_passing && has_computed;
}

static double gathered_copies(const GridPlan *grid) {
    double copies = 0;
    VEC_FOR (item, &grid->instances) {
        const Node *node = *item;
        bool is_gather = false;
        for (int d = 0; node->kind == NODE_STAGE && node->place && d < node->place->plane.rank; d++)
            is_gather |= node->inputs[node->place->at[d].base]->shape.mask != 0;
        if (is_gather && !node->by_producer)
            copies += ldexp(held(node), -bit_count(node->runs.bits));
    }
    return copies;
}

static double producer_loads(const GridPlan *grid) {
    double loads = 0;
    VEC_FOR (item, &grid->instances) {
        const Node *stage = *item;
        const Node *load = stage->kind == NODE_STAGE && stage->by_producer && !stage->place
                               ? stage->inputs[0]
                               : NULL;
        if (load && load->kind == NODE_LOAD && load->runs.piece_bytes < (int)sizeof(uint32_t))
            loads += held(load) * load->format->bits / 8 / fmax(load->runs.piece_bytes, 1);
    }
    return loads;
}

// The limits are for two warpgroups, which have more registers than three.
static double scarcity(const GridPlan *grid) {
    return spreading_bits(grid) < grid->thread_bits ? 3.0 / 2 : 1;
}

double crowding_of(Arena *arena, const GridPlan *grid) {
    int unneeded = grid->has_descriptors ? UNNEEDED_BESIDE_DESCRIPTORS : UNNEEDED_BESIDE_FRAGMENTS;
    if (is_chain(grid))
        return (needed_registers(arena, grid) - unneeded) / grid->allotment.consumer;
    double sums = 0, gathered = gathered_copies(grid),
           worst = producer_loads(grid) / PRODUCER_LOADS;
    bool decodes_both = false;
    Extras extras = find_extras(arena, grid);
    VEC_FOR (item, &grid->instances) {
        const Node *node = *item;
        if (node->kind == NODE_PRODUCT && !node->product->is_lodged)
            sums += held(node) * node->format->bits / 32;
        else if (node->kind == NODE_LOAD && !node->lazy)
            worst = fmax(worst, held(node) / LOADED_VALUES);
    }
    VEC_FOR (item, &grid->instances) {
        if ((*item)->kind != NODE_PRODUCT)
            continue;
        const Product *product = (*item)->product;
        bool is_wide = families[product->instruction->kind].rows;
        worst = fmax(worst, (is_wide ? wide_crowding : narrow_crowding)(*item, sums, extras) *
                                scarcity(grid));
        if (product->instruction->kind == INSTRUCTION_FMA &&
            grid->allotment.consumer <= FEW_REGISTERS)
            worst = fmax(worst, sums / FMA_SUMS_IN_FEW);
        decodes_both |= product->decoded[0] && product->decoded[1];
    }
    if (!grid->routes.count) // what a loop adds to such a tile is as large again
        worst = fmax(worst, (double)carried_registers(arena, grid).largest / BUSY_SUMS);
    worst = fmax(worst, gathered / GATHERED_COPIES / max_i64(grid->routes.count, 1));
    if ((decodes_both || gathered > 0) && grid->allotment.blocks > 1)
        worst = fmax(worst,
                     (needed_registers(arena, grid) + DECODING_WORDS) / grid->allotment.consumer);
    return worst;
}
