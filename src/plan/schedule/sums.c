// `total += sum(x)` in a loop need not exchange between threads in every step. If nothing else
// looks at the variable there, each keeps its own share, and they are added once, after the loop.
// That also holds for an online softmax's `total = total * exp(top - max(top, ..)) + sum(x)`.
#include "plan/planner.h"

static bool is_same_value(const Planner *planner, const Node *a, const Node *b) {
    if (a->kind != NODE_READ || b->kind != NODE_READ || a->variable != b->variable ||
        a->site.region != b->site.region)
        return a == b;
    VEC_FOR (node, &planner->roots)
        if ((*node)->variable == a->variable && ((*node)->site.position > a->site.position) !=
                                                    ((*node)->site.position > b->site.position))
            return false;
    return true;
}

// It is at most 1. An infinite factor would turn a share of 0 into NaN.
static bool is_decay(const Planner *planner, const Node *node) {
    const Node *power =
        node_is_math(node, MATH_EXP) || node_is_math(node, MATH_EXP2) ? node->inputs[0] : NULL;
    if (!power || !node_is_math(power, MATH_SUB) || !node_is_math(power->inputs[1], MATH_MAX))
        return false;
    Node *const *greater = power->inputs[1]->inputs;
    return is_same_value(planner, power->inputs[0], greater[0]) ||
           is_same_value(planner, power->inputs[0], greater[1]);
}

static bool has_one_use(const Planner *planner, const Node *value) {
    int uses = 0;
    VEC_FOR (node, &planner->grid->instances)
        for (int i = 0; i < (*node)->input_count; i++)
            uses += (*node)->inputs[i] == value;
    return uses == 1;
}

// The read of `variable` that `value` is, perhaps decayed; or NULL.
static const Node *decayed_read(const Planner *planner, const Node *value,
                                const Register *variable) {
    if (node_is_math(value, MATH_MUL) && has_one_use(planner, value)) {
        int factor = value->inputs[0]->kind == NODE_READ;
        if (is_decay(planner, value->inputs[factor]))
            value = value->inputs[!factor];
    }
    return value->kind == NODE_READ && value->variable == variable && has_one_use(planner, value)
               ? value
               : NULL;
}

static bool is_alone(const GridPlan *grid, const Node *loop, const Node *read, const Node *write) {
    bool declared_outside = false;
    VEC_FOR (item, &grid->instances) {
        const Node *other = *item;
        if (other->variable != write->variable || other == read || other == write)
            continue;
        if (region_within(other->site.region, loop->body))
            return false;
        declared_outside |= other->site.position < loop->site.position;
    }
    return declared_outside && read->site.region == loop->body;
}

// A copy of an instance, just after the loop.
static Node *after_loop(Planner *planner, const Node *loop, const Node *like, Node *input) {
    Node *node = node_clone(&planner->graph, like);
    node->site = (Site){loop->site.region, loop->body->end};
    if (input)
        node->inputs[0] = input;
    return add_instance(planner, node, &like->layout);
}

static void remove_instance(GridPlan *grid, const Node *node) {
    int kept = 0;
    VEC_FOR (item, &grid->instances)
        if (*item != node)
            grid->instances.items[kept++] = *item;
    grid->instances.count = kept;
}

// Moves the exchange between warps, which `sum` ends, behind the loop. There the variable stands
// for the sums of each warp. Returns those.
static Node *defer_exchange(Planner *planner, const Node *loop, const Node *read, const Node *write,
                            const Node *sum) {
    Node *exchange = sum->inputs[0], *own = exchange->inputs[0], spread = *own;
    spread.kind = NODE_BROADCAST;
    spread.input_count = 1;
    Node *value = after_loop(planner, loop, read, NULL);
    const Node *const chain[] = {&spread, exchange, sum, write};
    for (size_t i = 0; i < COUNT_OF(chain); i++)
        value = after_loop(planner, loop, chain[i], value);
    VEC_PUSH(planner->arena, &planner->roots, value);
    remove_instance(planner->grid, exchange);
    remove_instance(planner->grid, sum);
    own->shape = sum->shape;
    own->layout = sum->layout;
    return own;
}

static bool joins_warps(const Planner *planner, const Node *sum) {
    const Node *exchange = sum->inputs[0];
    const Node *own = exchange->kind == NODE_RELAYOUT && !is_gathering_exchange(exchange)
                          ? exchange->inputs[0]
                          : NULL;
    Layout joined = own ? layout_project(&own->layout, sum->shape.mask) : (Layout){0};
    return own && own->kind == NODE_REDUCE && own->math == MATH_ADD && sum->input_count == 1 &&
           own->site.position == sum->site.position && layout_equal(&joined, &sum->layout) &&
           !(own->shape.mask & ~sum->shape.mask & ~layout_thread_bits(&own->layout)) &&
           has_one_use(planner, exchange) && has_one_use(planner, own);
}

static void try_to_defer(Planner *planner, const Node *loop, const Node *write) {
    Node *add = write->inputs[0];
    if (!node_is_math(add, MATH_ADD) || add->format->bits < 32)
        return;
    for (int i = 0; i < 2; i++) {
        Node *sum = add->inputs[i];
        if (sum->kind != NODE_REDUCE || sum->math != MATH_ADD || sum->site.region != loop->body ||
            sum->shape.mask != write->shape.mask)
            continue;
        const Node *read = decayed_read(planner, add->inputs[!i], write->variable);
        if (!read || !has_one_use(planner, add) || !has_one_use(planner, sum) ||
            !is_alone(planner->grid, loop, read, write))
            continue;
        if (joins_warps(planner, sum))
            sum = add->inputs[i] = defer_exchange(planner, loop, read, write, sum);
        sum->deferred_in = write->variable;
        VEC_PUSH(planner->arena, &loop->loop->deferred_sums, sum);
    }
}

void defer_sums(Planner *planner) {
    const Nodes roots = planner->roots; // it grows
    VEC_FOR (loop, &roots)
        for (int i = 0; (*loop)->loop && i < roots.count; i++)
            if (roots.items[i]->kind == NODE_WRITE && roots.items[i]->site.region == (*loop)->body)
                try_to_defer(planner, *loop, roots.items[i]);
}
