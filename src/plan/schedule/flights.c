// Decides what a warpgroup does while its wgmmas are in flight. Each way takes registers or stages,
// so this comes after both are settled.
//
//   delayed          The products that end a step, and that it only sums, are issued in the next
//                    one, behind its last other product. They run during the arithmetic on that
//                    one's result. skew.c rewrites the loop.
//   in groups        A product whose A is in registers is issued a few steps of k at a time, and
//                    the next fragments are made while those run.
//   double buffered  A product in parts has two sets of partial sums, and one is added up while the
//                    other is filled.
//   in turns         Two warpgroups issue in turn, so that one's products run during the other's
//                    arithmetic. turns.c adds the barriers.
#include "plan/memory/registers.h"
#include "plan/planner.h"

#include <math.h>

enum { MOST_GROUP_BITS = 2, MOST_PENDING_GROUPS = 3 }; // of one product; across a wait
enum { UNUSED_SPARES = 16 }; // of the estimate's, in a loop that only adds up parts

// Where the estimate is over the allotment already, it is enough not to raise it.
static double register_limit(const Planner *planner) {
    return fmax(needed_registers(planner->arena, planner->grid), planner->grid->allotment.consumer);
}

// The buffer that the instruction reads an operand from, or NULL if that is in registers.
static const Buffer *operand_buffer(const Node *node, int role) {
    Node *input = product_input(node, role);
    return input->layout.opaque ? node_unrenamed(input)->buffer : NULL;
}

// Its feed, if that belongs to the product's own loop.
static Feed *operand_feed(const Node *node, int role) {
    const Buffer *buffer = operand_buffer(node, role);
    return buffer && buffer->ring == node->site.region->owner ? buffer->feed : NULL;
}

// What the step stages for itself, the next one overwrites.
static bool operands_outlast_step(const Node *node) {
    const Node *loop = node->site.region->owner;
    for (int role = 0; role < 2; role++) {
        const Buffer *buffer = operand_buffer(node, role);
        if (buffer && !buffer->ring && buffer->first_use > loop->order)
            return false;
    }
    return loop->loop->stages > 1;
}

// Whether a step holds nothing that would drain its products or hold up a turn.
static bool is_straight(const Region *body) {
    VEC_FOR (node, &body->nodes)
        if ((*node)->body || (*node)->kind == NODE_PRINT || (*node)->kind == NODE_ASSERT)
            return false;
    return true;
}

static void let_feeds_lag(const Node *node) {
    for (int role = 0; role < 2; role++)
        if (operand_feed(node, role))
            operand_feed(node, role)->lags = true;
}

// Delayed

// Its sums are a step behind, and so of no use after it.
static bool is_read_afterwards(const Node *node) {
    VEC_FOR (other, &node->site.region->nodes)
        if ((*other)->kind == NODE_READ && (*other)->variable == node->product->resident &&
            (*other)->order > node->order)
            return true;
    return node->use_count > 1;
}

// A feed that the step also reads for itself is held over two steps, and needs a third slot to be
// loaded into meanwhile.
static bool can_delay(const Node *node) {
    if (!node->product->resident || is_read_afterwards(node) || !operands_outlast_step(node))
        return false;
    for (int role = 0; role < 2; role++) {
        const Feed *feed = operand_feed(node, role);
        if (feed && feed->first_use < node->order && node->site.region->owner->loop->stages < 3)
            return false;
    }
    return true;
}

static void set_delayed(const Nodes *products, int first, bool delayed) {
    for (int i = first; i < products->count; i++)
        products->items[i]->product->delayed = delayed;
}

static bool delay_products(Planner *planner, const Node *loop, const Nodes *products) {
    int first = products->count;
    while (first > 0 && can_delay(products->items[first - 1]))
        first--;
    if (first == 0 || first == products->count || loop->loop->in_flight > 0)
        return false;
    double limit = register_limit(planner);
    set_delayed(products, first, true);
    if (needed_registers(planner->arena, planner->grid) > limit) {
        set_delayed(products, first, false);
        return false;
    }
    for (int i = first; i < products->count; i++) {
        Node *node = products->items[i];
        node->inputs[2]->absorbed |= only_sums(planner->grid, node);
        let_feeds_lag(node);
        VEC_PUSH(planner->arena, &loop->loop->delayed, node);
    }
    VEC_FOR (item, &loop->loop->feeds) {
        Feed *feed = *item;
        feed->is_late =
            feed->lags && !feed->read_by_lanes && feed->first_use >= products->items[first]->order;
    }
    return true;
}

// In groups

static Coord group_bits(const Node *node) {
    Coord steps = product_k_steps(node->product);
    return operand_buffer(node, 0)
               ? 0
               : steps & ~low_bits(steps, (int)max_i64(bit_count(steps) - MOST_GROUP_BITS, 0));
}

// ptxas makes a call of an exact division, and serializes wgmmas whose A comes from one in flight.
static bool divides_operand(const Node *product) {
    Coord operand = product_input(product, 0)->shape.mask;
    VEC_FOR (node, &product->site.region->nodes)
        if (node_is_math(*node, MATH_DIV_EXACT) && (*node)->shape.mask == operand)
            return true;
    return false;
}

// Every product of the step must stay in flight, since a wait for one is for all before it. A
// group's registers are filled again once all the others have been issued, so there must be two.
static bool issue_in_groups(const Planner *planner, Loop *loop, const Nodes *products) {
    int groups = 0;
    VEC_FOR (node, products) {
        if (!(*node)->product->resident || !only_sums(planner->grid, *node) ||
            !operands_outlast_step(*node) || divides_operand(*node))
            return false;
        groups += product_groups((*node)->product, group_bits(*node));
    }
    if (groups < 2 || loop->in_flight == products->count)
        return false;
    VEC_FOR (item, products) {
        Node *node = *item;
        node->product->groups = group_bits(node);
        node->product->in_flight = node->inputs[2]->absorbed = true;
        let_feeds_lag(node);
    }
    loop->in_flight = products->count;
    loop->pending_groups = (int)min_i64(groups - 1, MOST_PENDING_GROUPS);
    return true;
}

// Double buffered, or in turns

static void double_buffer(const Planner *planner, Node *node) {
    Product *product = node->product;
    if (!product->in_parts ||
        !((product_k_steps(product) & ~product->part) | wide_product_bits(node).outputs))
        return;
    product->double_buffered = true;
    product->double_buffered = needed_registers(planner->arena, planner->grid) <=
                               planner->grid->allotment.consumer + UNUSED_SPARES;
}

// With its operands in shared memory, a turn is as short as the issue.
static bool waits_for_each_part(const Node *node) {
    return node->product->in_parts && !node->product->double_buffered && operand_buffer(node, 0);
}

static void overlap_in_loop(Planner *planner, const Node *loop) {
    Nodes products = {0};
    int groups = planner->grid->threads >> WARPGROUP_BITS;
    bool awaits_parts = true;
    VEC_FOR (node, &loop->body->nodes) {
        if ((*node)->kind != NODE_PRODUCT)
            continue;
        if (!is_wgmma(*node))
            return;
        VEC_PUSH(planner->arena, &products, *node);
        awaits_parts &= waits_for_each_part(*node);
    }
    if (products.count == 0 || issue_in_groups(planner, loop->loop, &products))
        return;
    if (delay_products(planner, loop, &products) || awaits_parts)
        loop->loop->takes_turns = groups == 2 || groups == 3;
}

void plan_flights(Planner *planner) {
    if (!target_has(planner->program->target, FEATURE_WGMMA))
        return;
    VEC_FOR (node, &planner->grid->instances)
        if (is_wgmma(*node))
            double_buffer(planner, *node);
    VEC_FOR (loop, &planner->grid->loops)
        if ((*loop)->loop->ring && is_straight((*loop)->body))
            overlap_in_loop(planner, *loop);
}
