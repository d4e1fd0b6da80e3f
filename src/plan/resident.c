// A variable that only a wgmma writes in a loop stays in that instruction's own registers for the
// whole loop. If nothing else looks at it either, the instruction need not be waited for until the
// next one has been issued.
#include "plan/planner.h"

static bool can_reside(const GridPlan *grid, const Node *loop, const Node *write) {
    const Node *node = write->kind == NODE_WRITE ? write->inputs[0] : NULL;
    if (!node || node->kind != NODE_PRODUCT || node->site.region != loop->body ||
        node->product->resident || node->product->instruction->kind != INSTRUCTION_WGMMA ||
        node->product->in_parts)
        return false;
    bool declared_outside = false;
    VEC_FOR (item, &grid->instances) {
        const Node *other = *item;
        if (other->variable != write->variable || other == write)
            continue;
        bool inside = region_within(other->site.region, loop->body);
        declared_outside |= !inside && other->order < loop->order;
        // A read between the product and the write must still see the old value.
        if (inside && (other->kind == NODE_WRITE ||
                       (other->order > node->order && other->order < write->order)))
            return false;
    }
    return declared_outside;
}

// Its operands must outlast the step, which they do in a ring of loading warps, or outside the
// loop.
static bool can_stay_in_flight(const GridPlan *grid, const Node *loop, const Node *node) {
    const Node *sum = node->inputs[2];
    if (grid->ambition == PLAN_STRIDED || loop->loop->fill.count == 0 || loop->loop->stages == 1 ||
        node->use_count != 1 || sum->variable != node->product->resident || sum->use_count != 1 ||
        sum->site.region != loop->body || node->inputs[0]->layout.opaque != OPAQUE_DESCRIPTOR ||
        node->inputs[1]->layout.opaque != OPAQUE_DESCRIPTOR)
        return false;
    VEC_FOR (item, &grid->instances) {
        const Node *other = *item;
        bool reads = other->kind == NODE_READ && other->variable == sum->variable && other != sum;
        bool stages = other->kind == NODE_STAGE && !other->buffer->ring;
        if ((reads || stages) && region_within(other->site.region, loop->body))
            return false;
    }
    return true;
}

static Node *unrenamed(Node *node) {
    while (node->kind == NODE_RENAME)
        node = node->inputs[0];
    return node;
}

static void mark_narrowed(const GridPlan *grid, Node *value) {
    if (value->kind == NODE_PRODUCT)
        value->product->narrowed = true;
    if (value->kind != NODE_READ)
        return;
    VEC_FOR (item, &grid->instances) {
        bool writes = (*item)->kind == NODE_WRITE && (*item)->variable == value->variable;
        Node *written = writes ? unrenamed((*item)->inputs[0]) : NULL;
        if (written && written->kind == NODE_PRODUCT)
            written->product->narrowed = true;
    }
}

void keep_resident(Planner *planner) {
    VEC_FOR (item, &planner->grid->instances)
        if ((*item)->kind == NODE_CONVERT && (*item)->format->bits <= 16)
            mark_narrowed(planner->grid, unrenamed((*item)->inputs[0]));
    VEC_FOR (loop, &planner->grid->loops) {
        VEC_FOR (item, &(*loop)->body->nodes) {
            Node *write = *item;
            if (!can_reside(planner->grid, *loop, write))
                continue;
            Node *node = write->inputs[0];
            write->absorbed = true;
            node->product->resident = write->variable;
            VEC_PUSH(planner->arena, &(*loop)->loop->residents, node);
            if (!can_stay_in_flight(planner->grid, *loop, node))
                continue;
            node->product->in_flight = node->inputs[2]->absorbed = true;
            (*loop)->loop->in_flight++;
            (*loop)->loop->split = false;
        }
    }
}
