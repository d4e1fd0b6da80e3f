// Shared memory. Rings and stages go first, each at the lowest place that is free for its lifetime.
// A change of layout then borrows what is idle, and takes several rounds if that is too little.
#include "plan/planner.h"

#include "ir/multiples.h"
#include "target/model.h"

enum { SMALL_SCRATCH_BYTES = 2048 };
enum { SCRATCH_BYTES = 16 * 1024 }; // a change of layout may always have this much

typedef struct Claim {
    int64_t offset, bytes;
    int first_use, last_use;
    int alignment;
    // Its owner. With neither, it holds the mbarriers.
    const Buffer *buffer;
    const Node *ring;
} Claim;

typedef struct Memory {
    Planner *planner;
    int64_t capacity, peak;
    bool keeps_scratch_apart;
    Vec(Claim) claims;
} Memory;

static int64_t padded(int64_t bytes) {
    return round_up(bytes, BANK_ROW_BYTES);
}

static int64_t end_of(const Claim *claim) {
    return size_add(claim->offset, claim->bytes);
}

static bool live_together(const Claim *a, const Claim *b) {
    return a->first_use <= b->last_use && b->first_use <= a->last_use;
}

static int64_t first_fit(const Memory *memory, const Claim *claim) {
    int64_t offset = 0;
    for (bool clashed = true; clashed;) {
        clashed = false;
        VEC_FOR (other, &memory->claims) {
            if (live_together(claim, other) && other->offset < size_add(offset, claim->bytes) &&
                offset < end_of(other)) {
                offset = round_up(end_of(other), claim->alignment);
                clashed = true;
            }
        }
    }
    return offset;
}

static int64_t take(Memory *memory, Claim claim) {
    claim.offset = first_fit(memory, &claim);
    VEC_PUSH(memory->planner->arena, &memory->claims, claim);
    memory->peak = max_i64(memory->peak, end_of(&claim));
    return claim.offset;
}

static Claim for_ever(Claim claim) {
    claim.first_use = 0;
    claim.last_use = INT32_MAX;
    return claim;
}

static Claim claim_for(const Buffer *buffer) {
    Claim claim = {
        0,     padded(buffer->bytes), buffer->first_use, buffer->last_use, buffer_alignment(buffer),
        buffer};
    return buffer_has_gaps(buffer) ? for_ever(claim) : claim;
}

// The bits that both sides of a change of layout hold in registers, and no one move covers.
static Coord possible_rounds(const Node *relayout) {
    if (is_gathering_exchange(relayout))
        return 0;
    const Buffer *buffer = relayout->buffer;
    const Layout *from = &relayout->inputs[0]->layout, *to = &relayout->layout;
    Coord bits = node_register_bits(relayout) & node_register_bits(relayout->inputs[0]);
    for (int i = 0; i < buffer->chunk_bits; i++)
        bits &= ~buffer->chunk[i];
    if (buffer->arrangement == ARRANGE_SLABS)
        bits &= buffer->axes.axes[0]->bits & ~buffer_row_bits(buffer);
    return bits & ~(move_value_bits(&buffer->write) | move_value_bits(buffer->reads) | from->rows |
                    from->columns | to->rows | to->columns);
}

// Small exchanges in a loop that have bytes of their own need no barriers besides each other's.
static Claim throughout_loop(const Node *relayout, Claim claim) {
    const Node *loop = relayout->site.region->owner;
    if (!loop || !loop->loop || claim.bytes > SMALL_SCRATCH_BYTES)
        return claim;
    Claim longer = claim;
    longer.first_use = min_i64(claim.first_use, loop->order);
    longer.last_use = max_i64(claim.last_use, loop->last_use);
    return longer;
}

static void place_scratch(Memory *memory, const Node *relayout) {
    Buffer *buffer = relayout->buffer;
    Coord possible = possible_rounds(relayout);
    for (buffer->rounds = 0;; buffer->rounds |= highest_bit(possible & ~buffer->rounds)) {
        buffer_arrange(buffer);
        Claim claim = claim_for(buffer);
        if (memory->keeps_scratch_apart)
            claim = throughout_loop(relayout, claim);
        if (claim.bytes == BANK_ROW_BYTES &&
            memory->peak + claim.bytes <=
                min_i64(SCRATCH_BYTES, memory->capacity)) // reusing it would cost a barrier
            claim = for_ever(claim);
        if (relayout->absorbed) // TMA may be reading it at any later time
            claim = for_ever(claim);
        int64_t end = size_add(first_fit(memory, &claim), claim.bytes);
        bool fits = end <= memory->peak ||
                    (end <= memory->capacity && claim.bytes <= SCRATCH_BYTES << relayout->absorbed);
        if (fits || buffer->rounds == possible) {
            buffer->offset = take(memory, claim);
            return;
        }
    }
}

static int ring_alignment(const GridPlan *grid, const Node *loop) {
    int alignment = BANK_ROW_BYTES;
    VEC_FOR (buffer, &grid->buffers)
        if ((*buffer)->ring == loop)
            alignment = max_i64(alignment, buffer_alignment(*buffer));
    return alignment;
}

// Producer warps may be ahead of the others by any amount, so their rings share bytes with nothing.
static void place_rings(Memory *memory) {
    const GridPlan *grid = memory->planner->grid;
    VEC_FOR (node, &grid->loops) {
        Loop *loop = (*node)->loop;
        place_slots(grid, *node);
        Claim claim = {0,
                       loop->ring_bytes,
                       (*node)->order,
                       (*node)->last_use,
                       ring_alignment(grid, *node),
                       .ring = *node};
        bool lent = grid->tma == TMA_NONE;
        VEC_FOR (buffer, &grid->buffers)
            lent &= (*buffer)->ring != *node || !buffer_has_gaps(*buffer);
        if (loop->stage_bytes)
            loop->ring_offset = take(memory, lent ? claim : for_ever(claim));
    }
}

static int64_t channel_bytes(const Channel *channel) {
    return (int64_t)MBARRIER_BYTES * channel->slots * (channel->arrivals[1] ? 2 : 1);
}

// Another block's producer signals this one's edge channel too, and may be ahead by all of these.
static int count_ring_slots(const GridPlan *grid) {
    int slots = 0;
    VEC_FOR (node, &grid->loops)
        slots += (*node)->loop->stages * (*node)->loop->feeds.count;
    return slots;
}

// The mbarriers, and the word in which tensor memory's address arrives.
static int64_t place_control(GridPlan *grid, int64_t offset) {
    VEC_FOR (node, &grid->loops)
        VEC_FOR (feed, &(*node)->loop->feeds)
            (*feed)->channel->slots = (*node)->loop->stages;
    if (grid->edge && grid->cluster > 1)
        grid->edge->slots = count_ring_slots(grid);
    VEC_FOR (channel, &grid->channels) {
        (*channel)->offset = offset;
        offset = size_add(offset, channel_bytes(*channel));
    }
    grid->tensor_address = offset;
    return size_add(offset, grid->tensor_columns ? MBARRIER_BYTES : 0);
}

static Memory place_claims(Planner *planner, bool keeps_scratch_apart) {
    Memory memory = {planner, planner->program->shared_capacity,
                     .keeps_scratch_apart = keeps_scratch_apart};
    place_rings(&memory);
    // The mbarriers go last, where they upset no alignment, so scratch must leave them room.
    Claim control = {.bytes = place_control(planner->grid, 0), .alignment = MBARRIER_BYTES};
    memory.capacity -= control.bytes;
    VEC_FOR (node, &planner->grid->instances)
        if ((*node)->kind == NODE_STAGE && !(*node)->buffer->ring)
            (*node)->buffer->offset = take(&memory, claim_for((*node)->buffer));
    VEC_FOR (node, &planner->grid->instances)
        if ((*node)->kind == NODE_RELAYOUT)
            place_scratch(&memory, *node);
    memory.capacity = planner->program->shared_capacity;
    if (control.bytes)
        place_control(planner->grid, take(&memory, for_ever(control)));
    return memory;
}

static Memory place_all(Planner *planner) {
    return place_claims(planner, false);
}

static int resident_blocks(const Memory *memory) {
    const GridPlan *grid = memory->planner->grid;
    return blocks_with_room(memory->planner->program->target, grid_threads(grid) / WARP_SIZE,
                            memory->peak, grid->tensor_columns);
}

static int count_rounds(const GridPlan *grid) {
    int bits = 0;
    VEC_FOR (buffer, &grid->buffers)
        bits += bit_count((*buffer)->rounds);
    return bits;
}

// Spends spare bytes on fewer barriers, unless that costs the SM a block or an exchange a round.
static Memory spread_out(const Memory *tight) {
    Planner *planner = tight->planner;
    int rounds = count_rounds(planner->grid);
    Memory apart = place_claims(planner, true);
    bool is_free = apart.peak <= apart.capacity && count_rounds(planner->grid) <= rounds &&
                   resident_blocks(&apart) == resident_blocks(tight);
    return is_free ? apart : place_all(planner);
}

// The deepest ring that may still shrink, or NULL.
static Node *deepest_ring(const Planner *planner, bool stated) {
    Node *deepest = NULL;
    VEC_FOR (node, &planner->grid->loops)
        if ((*node)->loop->stages >
                (deepest ? deepest->loop->stages : 1 + ((*node)->loop->in_flight > 0)) &&
            ((*node)->body->op->stages > 0) == stated)
            deepest = *node;
    return deepest;
}

// The claim that `above` had to lie beyond, or NULL if it is at the start.
static const Claim *claim_below(const Memory *memory, const Claim *above) {
    const Claim *below = NULL;
    VEC_FOR (claim, &memory->claims)
        if (claim->bytes > 0 && live_together(claim, above) && end_of(claim) <= above->offset &&
            (!below || end_of(claim) > end_of(below)))
            below = claim;
    return below;
}

// Returns the bytes that it has listed.
static int64_t list_buffer(Arena *arena, const Buffer *buffer, Diagnostic *error) {
    int count = buffer->coalesced_bits ? buffer->slots
                : buffer->ring         ? buffer->ring->loop->stages
                                       : 1;
    const char *each = format_count(arena, buffer->bytes);
    int64_t bytes = size_mul(buffer->bytes, count);
    if (count == 1)
        diag_note(error, "%s: %s bytes", buffer->name, each);
    else
        diag_note(error, "%s: %d %s of %s bytes = %s", buffer->name, count,
                  buffer->coalesced_bits ? "slots" : "stages", each, format_count(arena, bytes));
    return bytes;
}

// Lists the claims that lie one upon another below `above`, lowest first, and returns their bytes.
static int64_t list_below(const Memory *memory, const Claim *above, Diagnostic *error) {
    Arena *arena = memory->planner->arena;
    const Claim *claim = claim_below(memory, above);
    if (!claim)
        return 0;
    int64_t bytes = list_below(memory, claim, error);
    if (!claim->buffer && !claim->ring) {
        diag_note(error, "barriers: %s bytes", format_count(arena, claim->bytes));
        return size_add(bytes, claim->bytes);
    }
    VEC_FOR (buffer, &memory->planner->grid->buffers)
        if (claim->ring ? (*buffer)->ring == claim->ring : *buffer == claim->buffer)
            bytes = size_add(bytes, list_buffer(arena, *buffer, error));
    return bytes;
}

static void itemize(const Memory *memory, Diagnostic *error) {
    int64_t listed = list_below(memory, &(Claim){memory->peak, .last_use = INT32_MAX}, error);
    if (listed < memory->peak)
        diag_note(error, "alignment: %s bytes",
                  format_count(memory->planner->arena, memory->peak - listed));
}

void suggest_stages(Planner *planner, const Node *ring, Diagnostic *error) {
    if (!ring) {
        diag_help(error, "use shorter windows");
        return;
    }
    int stages = ring->loop->stages;
    diag_help(error, "`stages: %d` fits", stages);
    diag_fix(error, ring->body->op->clause_span, arena_printf(planner->arena, "stages: %d", stages),
             "Lower `stages` to %d", stages);
}

static void suggest_depth(Planner *planner, Node *ring, Diagnostic *error) {
    while (ring && --ring->loop->stages > 0 &&
           place_all(planner).peak > planner->program->shared_capacity)
        continue;
    suggest_stages(planner, ring && ring->loop->stages ? ring : NULL, error);
}

static void report_overflow(const Memory *memory) {
    Planner *planner = memory->planner;
    const char *target = planner->program->target->name;
    const char *capacity = format_count(planner->arena, memory->capacity);
    VEC_FOR (item, &planner->grid->buffers) {
        if ((*item)->bytes <= memory->capacity)
            continue;
        Diagnostic *error =
            diag_report(planner->diags, DIAG_TENSOR_OVER_CAPACITY, (*item)->span,
                        "this tile needs %s bytes of shared memory, but a block on %s has %s",
                        format_count(planner->arena, (*item)->bytes), target, capacity);
        for (int i = 0; i < (*item)->shape.rank; i++) {
            const TileAxis *axis = (*item)->shape.axes[i];
            if (axis->span != axis->source->length)
                diag_note(error, "its axis of %d is padded to %d", axis->source->length,
                          axis->span);
        }
        diag_help(error, "use shorter windows");
        return;
    }
    Node *ring = deepest_ring(planner, true);
    Diagnostic *error =
        diag_report(planner->diags, DIAG_TENSORS_OVER_CAPACITY,
                    ring ? ring->body->op->clause_span : planner->grid->op->span,
                    "these tiles need %s bytes of shared memory together, but a block on %s has %s",
                    format_count(planner->arena, memory->peak), target, capacity);
    itemize(memory, error);
    suggest_depth(planner, ring, error);
}

// Producers go on to the loop's next walk, unless they have an inner loop to feed first.
static int64_t most_useful_stages(const GridPlan *grid, const Node *ring) {
    bool walks_again = grid_repeats(grid);
    for (const Region *region = ring->site.region; region->owner; region = region->parent)
        walks_again |= region->owner->loop && most_steps(region->op->window) > 1;
    if (grid->tma != TMA_NONE && walks_again && ring->loop->innermost)
        return INT32_MAX;
    return max_i64(most_steps(ring->loop->window), 1 + (ring->loop->in_flight > 0));
}

// Warps that multiply by mma.sync wait for each other, and only another block can fill those gaps.
static bool has_sm_to_itself(const GridPlan *grid) {
    return grid->tma != TMA_NONE && (grid->has_descriptors || grid->persistent);
}

// The buffers that need the most alignment come first in a stage, so that little is lost to it.
static void lay_out_stage(Planner *planner, const Node *ring) {
    Loop *loop = ring->loop;
    int alignment = ring_alignment(planner->grid, ring);
    for (int pass = 0; pass < 2; pass++) {
        VEC_FOR (item, &planner->grid->buffers) {
            Buffer *buffer = *item;
            if (buffer->ring != ring || buffer->coalesced_bits ||
                (buffer_alignment(buffer) < alignment) != pass)
                continue;
            buffer->offset = round_up(loop->stage_bytes, buffer_alignment(buffer));
            loop->stage_bytes = size_add(buffer->offset, buffer->bytes);
        }
    }
    // Batches do not change the depth. And a stage of no bytes would mean that there is no ring.
    int64_t apart = coalesced_step_bytes(planner->grid, ring);
    int64_t step_bytes = round_up(size_add(loop->stage_bytes, apart), alignment);
    loop->stage_bytes = round_up(max_i64(loop->stage_bytes, apart > 0), alignment);
    if (!loop->stages)
        loop->stages =
            (int)min_i64(default_stages(planner->program->target, planner->program->shared_capacity,
                                        step_bytes, has_sm_to_itself(planner->grid)),
                         most_useful_stages(planner->grid, ring));
}

// A block that found no tensor memory would wait: for a persistent block's whole life, or in a
// cluster perhaps for ever. Asking for more shared memory keeps such a block off the SM.
static int64_t least_shared_bytes(const Planner *planner) {
    const GridPlan *grid = planner->grid;
    if (!grid->tensor_columns || (!grid->persistent && grid->cluster == 1))
        return 0;
    int64_t share =
        planner->program->target->shared_bytes_per_sm / (TMEM_COLUMNS / grid->tensor_columns + 1);
    return min_i64(share, planner->program->shared_capacity);
}

// Takes stages from the deepest rings until everything fits. Returns whether it took any.
static bool shrink_rings(Memory *memory, bool stated) {
    Planner *planner = memory->planner;
    bool shrunk = false;
    for (Node *ring; memory->peak > memory->capacity && (ring = deepest_ring(planner, stated));) {
        ring->loop->stages--;
        fit_tensor_memory(planner);
        *memory = place_all(planner);
        shrunk = true;
    }
    return shrunk;
}

// TMA stores keep their buffers for ever, and are not worth a ring's second stage.
static void prefer_second_stage(Planner *planner, const Memory *memory) {
    int64_t spare = memory->capacity - memory->peak, kept = 0;
    VEC_FOR (node, &planner->grid->instances)
        kept += (*node)->kind == NODE_RELAYOUT && (*node)->absorbed ? (*node)->buffer->bytes : 0;
    VEC_FOR (node, &planner->grid->loops) {
        const Loop *loop = (*node)->loop;
        if (loop->stages == 1 && !(*node)->body->op->stages &&
            loop->stage_bytes > max_i64(spare, 0) && loop->stage_bytes <= spare + kept &&
            most_steps(loop->window) > 1)
            tma_refuse(planner, (*node)->span, "its stores would leave room for only one stage");
    }
}

void allocate_shared(Planner *planner) {
    VEC_FOR (buffer, &planner->grid->buffers)
        buffer_arrange(*buffer);
    VEC_FOR (loop, &planner->grid->loops)
        lay_out_stage(planner, *loop);
    fit_tensor_memory(planner);
    if (has_failed(planner))
        return;
    Memory memory = place_all(planner);
    if (coalesce_less(planner, memory.peak))
        return;
    if (shrink_rings(&memory, false))
        prefer_second_stage(planner, &memory);
    planner->is_shallower = planner->may_be_shallower && shrink_rings(&memory, true);
    if (memory.peak <= memory.capacity)
        memory = spread_out(&memory);
    planner->grid->shared_bytes = max_i64(memory.peak, least_shared_bytes(planner));
    if (memory.peak > memory.capacity)
        report_overflow(&memory);
}
