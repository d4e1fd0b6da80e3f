// Puts the instances in order, region by region. A stage in a loop whose contents depend only on
// the window and on memory that nobody writes joins the loop's ring, and is filled steps ahead.
#include "plan/planner.h"

#include <stdlib.h>

enum { MANY_WORDS = 128 }; // half of a thread's registers

typedef struct Ordering {
    Planner *planner;
    Nodes in_order;
} Ordering;

bool node_runs_ahead(Node *node) {
    if (!node->runs_ahead) {
        bool reads =
            node->kind == NODE_LOAD || node->kind == NODE_STAGE || node->kind == NODE_SHARED;
        bool can = node->site.region->has_ring &&
                   (node_is_pure(node) || (reads && !(node->place && node->place->written)));
        for (int i = 0; i < node->input_count && can; i++) {
            Node *input = node->inputs[i];
            can = input->site.region != node->site.region ||
                  (input->kind != NODE_SHARED && node_runs_ahead(input));
        }
        node->runs_ahead = can ? 1 : -1;
    }
    return node->runs_ahead > 0;
}

static void mark_needed(Ordering *ordering, Node *node, unsigned mark, const Region *region) {
    if (node->site.region != region && mark == IN_FILL && ordering->planner->grid->tma != TMA_NONE)
        return; // the producer warps work it out for themselves
    if (node->site.region != region)
        mark = CONSUMERS;
    if (node->kind == NODE_STAGE && node->buffer->ring)
        mark = IN_FILL;
    if (node->roles & mark)
        return;
    node->roles |= mark;
    for (int i = 0; i < node->input_count; i++)
        mark_needed(ordering, node->inputs[i], mark, node->site.region);
}

static int compare_places(const void *left, const void *right) {
    const Node *a = *(Node *const *)left, *b = *(Node *const *)right;
    return a->site.position != b->site.position ? a->site.position - b->site.position
                                                : a->id - b->id;
}

static void number_region(Ordering *ordering, const Region *region) {
    VEC_FOR (item, &region->nodes) {
        Node *node = *item;
        node->order = ordering->in_order.count;
        VEC_PUSH(ordering->planner->arena, &ordering->in_order, node);
        if (node->body)
            number_region(ordering, node->body);
        if (node->otherwise)
            number_region(ordering, node->otherwise);
        node->last_use = ordering->in_order.count - 1;
    }
}

static void note_use(Node *input, const Node *user) {
    bool passes_on = node_is_pure(user);
    int last_use = passes_on ? user->last_use : user->order;
    for (const Region *region = user->site.region; region != input->site.region;
         region = region->parent)
        last_use = region->owner->last_use;
    input->use_count++;
    input->escapes |= input->site.region != user->site.region || (passes_on && user->escapes);
    if (node_is_pure(input) || input->kind == NODE_FETCH || input->kind == NODE_LOAD ||
        input->kind == NODE_RELAYOUT)
        input->last_use = max_i64(input->last_use, last_use);
}

static int64_t thread_words(const Node *node) {
    return count_values(&node->shape, node_register_bits(node)) * node->format->bits / 32;
}

// A tile that would take half of a thread's registers is loaded a run at a time, as a variable
// takes it in. Nothing may come between that could store to it, or that only some threads run.
static bool loads_lazily(const Ordering *ordering, const Node *load) {
    if (thread_words(load) < MANY_WORDS || load->roles != CONSUMERS || load->escapes ||
        node_gathers(load) || !load->runs.piece_bytes ||
        load->place->limit_multiple % (1 << bit_count(load->runs.bits)))
        return false;
    for (int at = load->order; at <= load->last_use; at++) {
        const Node *node = ordering->in_order.items[at];
        if (!node_is_pure(node) && node->kind != NODE_LOAD && node->kind != NODE_READ &&
            node->kind != NODE_WRITE && node->kind != NODE_RELAYOUT)
            return false;
    }
    return ordering->in_order.items[load->last_use]->kind == NODE_WRITE;
}

// An operand that changes threads on its way to mma.sync is read a step of k at a time too, if it
// would crowd the sums.
static bool reads_lazily(const Ordering *ordering, const Node *relayout) {
    const Node *user = ordering->in_order.items[relayout->last_use];
    return relayout->use_count == 1 && !is_gathering_exchange(relayout) && !relayout->escapes &&
           user->kind == NODE_PRODUCT && user->product->instruction->kind == INSTRUCTION_MMA &&
           user->inputs[2] != relayout && thread_words(user) >= MANY_WORDS;
}

// A fetch is left until its values are needed, which keeps few of them in registers at once. It
// cannot be when they are needed inside a nested region.
static void find_lifetimes(Ordering *ordering) {
    VEC_FOR (loop, &ordering->planner->grid->loops)
        VEC_FOR (node, &(*loop)->loop->fill)
            for (int i = 0; i < (*node)->input_count; i++)
                (*node)->inputs[i]->escapes |= (*node)->inputs[i]->site.region != (*loop)->body;
    for (int at = ordering->in_order.count - 1; at >= 0; at--) {
        Node *node = ordering->in_order.items[at];
        for (int i = 0; i < node->input_count; i++)
            note_use(node->inputs[i], node);
        node->lazy |= node->kind == NODE_LOAD && loads_lazily(ordering, node);
        Buffer *buffer = node->buffer;
        if (!buffer)
            continue;
        node->lazy |=
            node->kind == NODE_FETCH && (!node->escapes || node->move.kind == MOVE_DESCRIPTOR);
        node->lazy |= node->kind == NODE_RELAYOUT && reads_lazily(ordering, node);
        buffer->first_use = buffer->ring ? buffer->ring->order : node->order;
        buffer->last_use = max_i64(buffer->last_use, buffer->ring ? buffer->ring->last_use
                                                     : node->lazy ? node->last_use
                                                                  : node->order);
    }
}

static void finish_loop(Planner *planner, const Node *node) {
    Loop *loop = node->loop;
    loop->innermost = true;
    VEC_FOR (inner, &planner->grid->loops)
        loop->innermost &= !region_within((*inner)->site.region, node->body);
    find_bounds(planner, node);
    if (loop->stages <= 1 || loop->fill.count > 0 || node->body->nodes.count == 0)
        return;
    Diagnostic *error =
        diag_report(planner->diags, DIAG_CANNOT_PIPELINE, node->body->op->clause_span,
                    "this loop has no load that can run ahead");
    diag_note(error, "a pipelined load is a tile that the loop itself reads from a tensor that its "
                     "grid does not write, at indices that depend on no `var`");
    diag_help(error, "remove `stages`, or state it on the loop that loads");
}

void order_instances(Planner *planner) {
    Arena *arena = planner->arena;
    GridPlan *grid = planner->grid;
    Ordering ordering = {planner};
    VEC_FOR (root, &planner->roots) {
        if ((*root)->body)
            (*root)->body->owner = *root;
        if ((*root)->otherwise)
            (*root)->otherwise->owner = *root;
        if ((*root)->kind == NODE_TILES)
            grid->tiles = *root;
        if ((*root)->loop)
            VEC_PUSH(arena, &grid->loops, *root);
    }
    VEC_FOR (item, &grid->instances)
        if ((*item)->kind == NODE_STAGE && node_runs_ahead(*item))
            (*item)->buffer->ring = (*item)->site.region->owner;
    VEC_FOR (root, &planner->roots)
        mark_needed(&ordering, *root, CONSUMERS, (*root)->site.region);
    qsort(grid->instances.items, grid->instances.count, sizeof(Node *), compare_places);
    VEC_FOR (item, &grid->instances) {
        Region *region = (*item)->site.region;
        if ((*item)->roles & CONSUMERS)
            VEC_PUSH(arena, &region->nodes, *item);
        if ((*item)->roles & IN_FILL)
            VEC_PUSH(arena, &region->owner->loop->fill, *item);
    }
    number_region(&ordering, grid->body);
    find_lifetimes(&ordering);
    VEC_FOR (loop, &grid->loops)
        finish_loop(planner, *loop);
}
