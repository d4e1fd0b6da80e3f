// Looks over a grid before it is lowered: where each operation is, what uses it, and what it needs.
#include "plan/select/lower.h"

#include "ir/multiples.h"
#include "ir/tile_query.h"

enum { LONGEST_CHAIN = 1000, MOST_NESTED_LOOPS = 12, MOST_STATEMENTS = 1024 };

static Region *new_region(Lowering *lowering, Region *parent, const Op *op) {
    Region *region = ARENA_NEW(lowering->planner->arena, Region);
    *region = (Region){parent, parent ? parent->depth + 1 : 0, op};
    return region;
}

static void open_window(Lowering *lowering, const Window *window, Region *region) {
    lowering->window_sites[window->id] = (Site){region, ++lowering->position};
}

// The passes recurse along a value's operands, and walk a loop's body twice for each loop around
// it. Some compare each access or loop with every other.
static void check_depth(Lowering *lowering, const Op *op, OpInfo *info) {
    Diagnostics *diags = lowering->planner->diags;
    bool accesses = op->kind == OP_LOAD || op->kind == OP_STORE || op->kind == OP_ATOMIC ||
                    op->kind == OP_QUANTIZE;
    for (int i = 0; i < op->operand_count + (accesses ? op->access.rank : 0); i++) {
        const Op *input = i < op->operand_count ? op->operands[i]
                                                : op->access.indices[i - op->operand_count].value;
        info->chain = max_i64(info->chain, input ? lowering->ops[input->id].chain + 1 : 0);
    }
    int loops = op->kind == OP_FOR;
    for (const Region *region = info->site.region; loops && region->parent; region = region->parent)
        loops += region->op->kind == OP_FOR;
    lowering->statements += accesses || op->kind == OP_FOR || op->kind == OP_IF;
    if (has_failed(lowering->planner))
        return;
    if (info->chain > LONGEST_CHAIN)
        diag_help(diag_report(diags, DIAG_TOO_DEEP_TO_PLAN, op->span,
                              "this value is a chain of more than %d operations", LONGEST_CHAIN),
                  "keep a value along the way in a `var`, or use a loop");
    else if (loops > MOST_NESTED_LOOPS)
        diag_report(diags, DIAG_TOO_DEEP_TO_PLAN, op->span, "loops nest more than %d deep here",
                    MOST_NESTED_LOOPS);
    else if (lowering->statements > MOST_STATEMENTS)
        diag_help(diag_report(diags, DIAG_TOO_DEEP_TO_PLAN, op->span,
                              "this grid has more than 1,024 loads, stores, loops and branches"),
                  "use a loop in place of the repetition, or several grids");
}

// A loop that states `stages` may have nothing else to spend them on, unless `user` can take them.
static void mark_index(Lowering *lowering, const Op *op, const Op *user) {
    OpInfo *info = &lowering->ops[op->id];
    const Region *region = info->site.region;
    bool takes_stages = user->kind == OP_LOAD && !user->access.param->is_mut &&
                        lowering->ops[user->id].site.region == region;
    if (info->is_index || info->chain > LONGEST_CHAIN || (region->op->stages > 1 && !takes_stages))
        return;
    info->is_index = true;
    for (int i = 0; i < op->operand_count; i++)
        mark_index(lowering, op->operands[i], user);
}

static bool only_renames(const Op *op) {
    return op->kind == OP_SLICE && op->whole->length == op->outer->length;
}

static void survey_uses(Lowering *lowering, const Op *op, OpInfo *info) {
    Arena *arena = lowering->planner->arena;
    info->held = op->kind == OP_READ || op->kind == OP_MATMUL || op->kind == OP_REDUCE ||
                 op->kind == OP_ATOMIC || (op_crosses_axis(op) && !only_renames(op));
    for (int i = 0; i < op->operand_count; i++) {
        lowering->ops[op->operands[i]->id].use_count++;
        info->held |= lowering->ops[op->operands[i]->id].held;
        if (!lowering->ops[op->operands[i]->id].held)
            info->load_depth =
                max_i64(info->load_depth, lowering->ops[op->operands[i]->id].load_depth);
    }
    check_depth(lowering, op, info);
    for (int d = 0; op_has_access(op) && d < op->access.rank; d++)
        if (op->access.indices[d].value)
            mark_index(lowering, op->access.indices[d].value, op);
    if (op->kind == OP_LOAD)
        info->load_depth = op->type.rank > 0 ? info->site.region->depth : 0;
    if (op->kind == OP_WRITE)
        VEC_PUSH(arena, &lowering->variables[op->variable->id].writes, op);
    if (op->kind == OP_STORE || op->kind == OP_ATOMIC || op->kind == OP_QUANTIZE)
        lowering->written[op->access.param->index] = true;
    if (op->kind == OP_READ)
        VEC_PUSH(arena, &lowering->variables[op->variable->id].reads, op);
}

typedef struct Contents {
    bool has_loop, states_tma;
} Contents;

static void note_contents(void *context, const Op *op) {
    Contents *contents = context;
    contents->has_loop |= op->kind == OP_FOR && most_steps(op->window) > 1;
    for (int i = 0; op->kind == OP_MATMUL && i < 2; i++)
        contents->states_tma |= op->clauses[i].delivery == DELIVERY_TMA;
}

// A loop that runs at most once, around others, only guards them. What it loads lends its bytes to
// their rings.
static bool has_ring(const Op *op) {
    if (op->proceeds) // nothing runs ahead of a step that may be the last
        return false;
    if (op->kind != OP_FOR || op->stages || most_steps(op->window) > 1)
        return op->kind == OP_FOR;
    Contents contents = {0};
    walk_ops(&op->body, note_contents, &contents);
    return !contents.has_loop || contents.states_tma;
}

// Gives every operation its site, and counts its uses.
static void survey_block(Lowering *lowering, const Block *block, Region *region) {
    VEC_FOR (item, block) {
        const Op *op = *item;
        OpInfo *info = &lowering->ops[op->id];
        info->site = (Site){region, ++lowering->position};
        survey_uses(lowering, op, info);
        if (op->kind == OP_TILES) {
            open_window(lowering, op->window, region);
            VEC_FOR (window, &region->op->windows)
                open_window(lowering, *window, region);
        }
        if (op->kind != OP_FOR && op->kind != OP_IF)
            continue;
        info->body = new_region(lowering, region, op);
        if (op->kind == OP_FOR)
            open_window(lowering, op->window, info->body);
        else
            info->otherwise = new_region(lowering, region, op);
        info->body->has_ring = has_ring(op);
        info->stages_loads = op->stages > 1;
        survey_block(lowering, &op->body, info->body);
        survey_block(lowering, &op->otherwise, info->otherwise);
        info->body->end = ++lowering->position;
    }
    for (int i = block->count - 1; i >= 0; i--) {
        const Op *op = block->items[i];
        bool needed = lowering->ops[op->id].needed || op->kind >= OP_WRITE || op->kind == OP_ATOMIC;
        for (int j = 0; j < op->operand_count; j++)
            lowering->ops[op->operands[j]->id].needed |= needed;
        if (needed && op->kind == OP_MATMUL && lowering->ops[op->id].load_depth == region->depth)
            lowering->ops[region->op->id].stages_loads = false;
    }
}

void survey_grid(Lowering *lowering) {
    Planner *planner = lowering->planner;
    const Op *grid = planner->grid->op;
    Region *body = planner->grid->body = new_region(lowering, NULL, grid);
    planner->graph = (Graph){planner->arena, .root = {body, 0}, .span = grid->span};
    planner->graph.site = (Site){body, ++lowering->position};

    // Outside the grid there are only scalars, which are computed wherever they are used.
    VEC_FOR (op, &lowering->kernel->body) {
        lowering->ops[(*op)->id].site = planner->graph.root;
        if ((*op)->kind != OP_GRID)
            check_depth(lowering, *op, &lowering->ops[(*op)->id]);
    }
    Windows windows = launched_windows(grid);
    VEC_FOR (window, &windows)
        open_window(lowering, *window, body);
    survey_block(lowering, &grid->body, body);
}
