// The mbarriers through which roles hand over: the stages of a ring, the sums of a delegated
// product, and the news that the consumer warps have reached a loop.
#include "plan/planner.h"

#include "ir/printer.h"

static Channel *open_channel(Planner *planner, Channel *channel, const char *owner,
                             const char *purpose) {
    channel = channel ? channel : ARENA_NEW(planner->arena, Channel);
    *channel =
        (Channel){planner->grid->channels.count, 1, {1, 1}, .owner = owner, .purpose = purpose};
    VEC_PUSH(planner->arena, &planner->grid->channels, channel);
    return channel;
}

static int computing_warps(const GridPlan *grid) {
    return grid->threads / WARP_SIZE;
}

// A ring of one feed is called `k.ring`. Of several, each is named after its first buffer.
static void open_ring(Planner *planner, const Node *node) {
    Loop *loop = node->loop;
    find_feeds(planner, node);
    VEC_FOR (item, &loop->feeds) {
        Feed *feed = *item;
        const char *purpose = "ring";
        if (loop->feeds.count > 1)
            purpose = arena_printf(planner->arena, "ring%s",
                                   buffer_name(planner->arena, feed->stages.items[0]->buffer));
        feed->channel = open_channel(planner, NULL, loop->window->name, purpose);
        loop->ring = loop->feeds.items[0]->channel;
        feed->channel->index = loop->ring->index;
    }
}

// One for each group. The instruction's side arrives once, and the consumers' once for each warp.
// They need not hear back if they wait for what comes of it anyway.
static void open_part(Planner *planner, Product *product, TensorPart part, bool is_given_back) {
    const GridPlan *grid = planner->grid;
    int groups = product->group ? 2 : 1, warps = computing_warps(grid) / groups << grid->paired;
    Channel *channels = product->channels[part] = ARENA_ARRAY(planner->arena, Channel, groups);
    for (int i = 0; i < groups; i++) {
        const char *name = tensor_part_name(part);
        open_channel(planner, channels + i, product->contracted->source->name,
                     groups > 1 ? arena_printf(planner->arena, "%s%d", name, i) : name);
        channels[i].arrivals[part == TENSOR_SUMS] = warps;
        channels[i].arrivals[1] *= is_given_back;
    }
    channels->per_group = groups > 1;
}

static void open_product_channels(Planner *planner, Product *product) {
    if (product->follows)
        open_part(planner, product, TENSOR_A, product->resident);
    if (!product->follows || !product->resident)
        open_part(planner, product, TENSOR_SUMS, product->delegated);
}

void open_channels(Planner *planner) {
    GridPlan *grid = planner->grid;
    VEC_FOR (node, &grid->loops) {
        Loop *loop = (*node)->loop;
        if (loop->fill.count > 0 && grid->tma != TMA_NONE)
            open_ring(planner, *node);
        if (loop->entered)
            open_channel(planner, loop->entered, loop->window->name, "entered");
    }
    VEC_FOR (node, &grid->tensor_products)
        open_product_channels(planner, (*node)->product);
    VEC_FOR (node, &grid->instances) {
        if (grid->edge || !(*node)->boxes || !(*node)->boxes->cleared)
            continue;
        grid->edge = open_channel(planner, NULL, "producer", "edge");
        grid->edge->arrivals[1] = 0;
    }
    grid->cursor_count = grid->channels.count;
    VEC_FOR (buffer, &grid->buffers)
        if ((*buffer)->coalesced_bits && (*buffer)->ring && (*buffer)->ring->loop->ring)
            (*buffer)->cursor = grid->cursor_count++;
}

// Without a multicast nothing keeps blocks in step, and one could arrive twice in another's phase.
static void survey_fill(const Planner *planner, Feed *feed) {
    bool has_tiles = false, has_threads = false;
    feed->sharing = 1;
    VEC_FOR (item, &feed->stages) {
        const Node *node = *item;
        feed->copies |= node->place && !node->boxes;
        feed->stores |= !node->place;
        has_tiles |= node->whole_tiles;
        has_threads |= !node->whole_tiles && !node->boxes;
        feed->plain_operands |= !node->boxes && node->buffer->read_by_descriptor;
        if (node->boxes && node->boxes->multicast)
            feed->sharing = planner->grid->cluster;
    }
    feed->only_at_edges = has_tiles && !has_threads;
}

// A slot is full once the leader, each thread's copies and each thread's stores have arrived. It is
// empty once the computing warps and the issuing threads that read it have, in every block that
// shares it.
static void count_feed(const GridPlan *grid, const Feed *feed) {
    int issued = bit_count(feed->readers & ~(1U << RELAY) & ISSUERS);
    feed->channel->arrivals[0] = 1 + (feed->copies + feed->stores) * grid->producer_threads;
    feed->channel->arrivals[1] =
        feed->sharing * ((feed->readers & CONSUMERS ? computing_warps(grid) : 0) + issued);
    feed->channel->relayed = grid->paired && issued;
}

void count_arrivals(Planner *planner) {
    VEC_FOR (node, &planner->grid->loops) {
        VEC_FOR (feed, &(*node)->loop->feeds) {
            survey_fill(planner, *feed);
            count_feed(planner->grid, *feed);
        }
    }
}
