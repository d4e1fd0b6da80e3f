// Loop peeling. In the fast entry a loop comes twice: once without masks, for the steps whose own
// tile and whose prefetch are both full and within the loop's bounds, and once with them for the
// rest.
#include "plan/schedule/passes.h"

#include "ir/multiples.h"
#include "plan/planner.h"

// A loop with more multiply instructions than this is not worth emitting twice.
enum { MOST_MULTIPLIES = 1024 };

static bool is_ragged(const GridPlan *grid, const Loop *loop) {
    return count_multiple(grid->kernel, loop->window) != loop->window->length;
}

static bool has_masks(const Region *region) {
    VEC_FOR (node, &region->nodes)
        if ((*node)->kind == NODE_COUNT || (*node)->place || (*node)->body)
            return true;
    return false;
}

static bool gains_for_consumers(const GridPlan *grid, const Node *node) {
    const Loop *loop = node->loop;
    int64_t multiplies = 0;
    VEC_FOR (instance, &grid->instances)
        if ((*instance)->kind == NODE_PRODUCT &&
            region_within((*instance)->site.region, node->body))
            multiplies = size_add(multiplies, product_steps(*instance));
    VEC_FOR (product, &loop->residents) // its registers may not be copied between two loops
        if ((*product)->product->in_flight && is_wgmma(*product) && !loop->pending_groups)
            return false;
    bool prefetches = loop->fill.count > 0 && !grid->tma;
    return multiplies <= MOST_MULTIPLIES && !loop->idle &&
           (prefetches || loop->bounds.count > 0 ||
            (is_ragged(grid, loop) && has_masks(node->body)));
}

static bool gains_for_producer(const GridPlan *grid, const Loop *loop) {
    bool gains = false;
    VEC_FOR (feed, &loop->feeds)
        gains |= (*feed)->only_at_edges || ((*feed)->copies && is_ragged(grid, loop));
    return gains;
}

static bool gains_for_issuer(const Loop *loop) {
    bool gains = false;
    VEC_FOR (feed, &loop->feeds)
        gains |= (*feed)->only_at_edges && (*feed)->readers & ISSUERS;
    VEC_FOR (node, &loop->delegated)
        gains |= (*node)->product->trimmed[0] || (*node)->product->trimmed[1];
    return gains;
}

int64_t most_unmasked_steps(const GridPlan *grid, const Node *node, WarpRole role) {
    const Loop *loop = node->loop;
    bool gains = role == CONSUMER   ? gains_for_consumers(grid, node)
                 : role == PRODUCER ? gains_for_producer(grid, loop)
                                    : gains_for_issuer(loop);
    int64_t steps = most_positions(loop->window) / loop->window->length - loop_lookahead(loop);
    return gains && loop->innermost && !node->body->op->proceeds ? max_i64(steps, 0) : 0;
}

static void put_copy(const Builder *builder, Stmt walk, const Scalar *begin, const Scalar *end,
                     bool unmasked) {
    Substitution known = {walk.scalars[FOR_UNMASKED], truth(builder, unmasked)};
    walk.scalars[FOR_BEGIN] = begin;
    walk.scalars[FOR_END] = end;
    walk.margin = unmasked ? loop_lookahead(walk.node->loop) : 0;
    stmt_substitute(builder->schedule->arena, &walk, &(Substitutions){&known, 1}, builder->out);
    if (builder->role == CONSUMER && walk.node->loop->pending_groups && end->kind != SCALAR_STEPS)
        PUT(builder, STMT_MMA_WAIT); // each copy has its own registers for what is in flight
}

static const Scalar *put_set(const Builder *builder, const Node *node, const char *name,
                             const Scalar *value) {
    return PUT(builder, STMT_SET, .scalars = {value}, .counter = new_counter(builder, node, name))
        ->counter;
}

static const Scalar *unmasked_end(const Builder *builder, const Node *node) {
    const Loop *loop = node->loop;
    const Scalar *end = SCALAR(builder, SCALAR_FULL_STEPS, .node = node);
    if (loop_lookahead(loop) > 0)
        end = with_number(builder, SCALAR_MAX,
                          with_number(builder, SCALAR_ADD, end, -loop_lookahead(loop)), 0);
    if (builder->role == CONSUMER)
        return loop->bounds.count ? SCALAR(builder, SCALAR_MASKED_FROM, {end}, .node = node) : end;
    VEC_FOR (stage, &loop->fill)
        if ((*stage)->whole_tiles)
            return SCALAR(
                builder, SCALAR_SELECT,
                {SCALAR(builder, SCALAR_FULL_SCALES, .node = node), end, number(builder, 0)});
    return end;
}

static bool starts_masked(const Loop *loop) {
    VEC_FOR (bound, &loop->bounds)
        if (bound->slope > 0)
            return true;
    return false;
}

static bool peel_loop(Builder *builder, Stmt *walk) {
    if (!walks_steps(walk) || scalar_is_known(walk->scalars[FOR_UNMASKED]))
        return false;
    const Node *node = walk->node;
    const Scalar *begin = walk->scalars[FOR_BEGIN];
    if (builder->schedule->is_fast &&
        most_unmasked_steps(builder->schedule->grid, node, builder->role) > 0) {
        const Scalar *end = unmasked_end(builder, node);
        end = put_set(builder, node, "tail",
                      scalar_is(begin, 0) ? end : SCALAR(builder, SCALAR_MAX, {end, begin}));
        if (builder->role == CONSUMER && starts_masked(node->loop)) {
            const Scalar *head = SCALAR(builder, SCALAR_MIN,
                                        {SCALAR(builder, SCALAR_MASKED_UNTIL, .node = node), end});
            head = put_set(builder, node, "head", SCALAR(builder, SCALAR_MAX, {head, begin}));
            put_copy(builder, *walk, begin, head, false);
            begin = head;
        }
        put_copy(builder, *walk, begin, end, true);
        begin = end;
    }
    put_copy(builder, *walk, begin, walk->scalars[FOR_END], false);
    return true;
}

void peel(Schedule *schedule) {
    rewrite(schedule, peel_loop);
}
