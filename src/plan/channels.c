// The mbarriers through which roles hand over: the stages of a ring, the sums of a tcgen05
// product, and the news that the computing warps have reached a loop.
#include "plan/planner.h"

#include "plan/multiples.h"

static Channel *open_channel(Planner *planner, Channel *channel) {
    channel = channel ? channel : ARENA_NEW(planner->arena, Channel);
    *channel = (Channel){planner->grid->channels.count, 1, {1, 1}};
    VEC_PUSH(planner->arena, &planner->grid->channels, channel);
    return channel;
}

static int computing_warps(const GridPlan *grid) {
    return 1 << (grid->thread_bits - LANE_BITS);
}

void open_channels(Planner *planner) {
    GridPlan *grid = planner->grid;
    VEC_FOR (node, &grid->loops) {
        Loop *loop = (*node)->loop;
        if (loop->fill.count > 0 && grid->ambition != PLAN_STRIDED)
            loop->ring = open_channel(planner, NULL);
        if (loop->entered)
            open_channel(planner, loop->entered);
    }
    VEC_FOR (node, &grid->tensor_products) {
        Product *product = (*node)->product;
        product->sums = open_channel(planner, NULL);
        product->sums->arrivals[1] = product->delegated ? computing_warps(grid) << grid->paired : 0;
    }
    grid->cursor_count = grid->channels.count;
    VEC_FOR (buffer, &grid->buffers)
        if ((*buffer)->burst_bits && (*buffer)->ring && (*buffer)->ring->loop->ring)
            (*buffer)->cursor = grid->cursor_count++;
}

// Without a multicast nothing keeps blocks in step, and one could arrive twice in another's phase.
static void survey_fill(const Planner *planner, Loop *loop) {
    bool has_tiles = false, has_threads = false;
    loop->sharing = 1;
    VEC_FOR (item, &loop->fill) {
        const Node *node = *item;
        if (node->kind != NODE_STAGE)
            continue;
        loop->copies |= node->place && !node->boxes;
        loop->stores |= !node->place;
        has_tiles |= node->whole_tiles;
        has_threads |= !node->whole_tiles && !node->boxes;
        loop->plain_operands |= !node->boxes && node->buffer->read_by_descriptor;
        if (node->boxes && node->boxes->multicast)
            loop->sharing = planner->grid->cluster;
    }
    loop->fenced = loop->plain_operands && target_has(planner->program->target, FEATURE_WGMMA);
    loop->stores |= loop->fenced;
    loop->only_at_edges = has_tiles && !has_threads;
}

// A helper's loop comes twice if whole steps are less work for it.
static void split_for_helpers(const GridPlan *grid, const Node *node) {
    Loop *loop = node->loop;
    bool trims = false;
    VEC_FOR (product, &loop->delegated)
        trims |= (*product)->product->trimmed[0] || (*product)->product->trimmed[1];
    bool ragged = count_multiple(grid->kernel, loop->window) != loop->window->length;
    loop->splits[LOADING] = loop->innermost && (loop->only_at_edges || (ragged && loop->copies));
    loop->splits[ISSUING] = loop->splits[RELAYING] =
        loop->innermost && loop->delegated.count > 0 && (loop->only_at_edges || trims);
}

// A stage is full once the leader, each thread's copies and each thread's stores have arrived. It
// is empty once each computing warp and the issuing thread, of every block that shares it, have.
void count_arrivals(Planner *planner) {
    const GridPlan *grid = planner->grid;
    VEC_FOR (node, &grid->loops) {
        Loop *loop = (*node)->loop;
        if (!loop->ring)
            continue;
        survey_fill(planner, loop);
        split_for_helpers(grid, *node);
        bool issued = loop->delegated.count > 0;
        loop->ring->arrivals[0] =
            1 + ((loop->copies && !loop->fenced) + loop->stores) * grid->loading_threads;
        loop->ring->arrivals[1] =
            loop->sharing * ((loop->idle ? 0 : computing_warps(grid)) + issued);
        loop->ring->relayed = grid->paired && issued;
    }
}
