// How many steps a loop takes in one trip. With whole turns of its ring in a trip, each stage's
// offset is an immediate and the pointers move once. ptxas also starts a step's reads among the
// multiplies of the one before, which takes registers, so a crowded loop keeps to single steps.
#include "plan/planner.h"

#include "target/gpu.h"

enum { LEAST_STEPS = 3, MOST_MULTIPLIES = 512, MOST_OTHER_VALUES = 2048 }; // in a trip

// What a thread does in one step.
typedef struct Work {
    int64_t multiplies, other_values, sums;
    bool irregular; // it does more than sum mma.sync products
} Work;

static void add_work(Work *work, const Node *node) {
    int64_t values = (int64_t)1 << bit_count(node_register_bits(node));
    if (node->kind == NODE_PRODUCT) {
        work->multiplies += product_steps(node);
        work->other_values += node->product->in_parts ? values : 0;
        work->sums += values;
        work->irregular |= node->product->instruction->kind != INSTRUCTION_MMA;
    } else if (node_is_pure(node)) {
        bool free = node_relabels(node) || node->kind == NODE_BROADCAST || !node->shape.mask;
        work->other_values += free ? 0 : values;
    } else {
        work->irregular |=
            node->kind != NODE_FETCH && node->kind != NODE_READ && node->kind != NODE_WRITE;
    }
}

// ptxas fills the registers that such work needs in the loop too, and then spills what must wait.
static bool has_heavy_epilogue(const GridPlan *grid, const Node *loop, int64_t sums) {
    Work work = {0};
    VEC_FOR (item, &grid->instances)
        if (node_is_pure(*item) && !region_within((*item)->site.region, loop->body))
            add_work(&work, *item);
    return work.other_values > sums + sums / 2;
}

static int steps_per_trip(const GridPlan *grid, const Node *node) {
    const Loop *loop = node->loop;
    Work work = {0};
    if (!loop->splits[COMPUTING] || loop->ring || loop->stages < 2 || loop->bounds.count > 0)
        return 1;
    VEC_FOR (item, &node->body->nodes)
        add_work(&work, *item);
    VEC_FOR (item, &loop->fill)
        if ((*item)->kind == NODE_LOAD)
            work.other_values += (int64_t)1 << bit_count(node_register_bits(*item));
    int steps = (int)round_up(LEAST_STEPS, loop->stages);
    int64_t registers = round_up(registers_for(grid_threads(grid) / WARP_SIZE, 1), REGISTER_STEP);
    int crowding = work.other_values ? 8 : has_heavy_epilogue(grid, node, work.sums) ? 4 : 2;
    bool roomy = work.sums * crowding <= registers;
    bool brief = work.multiplies * steps <= MOST_MULTIPLIES &&
                 work.other_values * steps <= MOST_OTHER_VALUES;
    return work.multiplies > 0 && !work.irregular && roomy && brief ? steps : 1;
}

void lengthen_trips(Planner *planner) {
    VEC_FOR (node, &planner->grid->loops)
        (*node)->loop->steps_per_trip = steps_per_trip(planner->grid, *node);
}
