// Counts the steps of grids and loops, where it can before anything runs.
#include "reference/evaluator.h"

#include "support/checked.h"

int64_t window_steps(const Evaluator *evaluator, const Window *window) {
    int64_t length =
        scalar_of(evaluator, window->end).integer - scalar_of(evaluator, window->begin).integer;
    return ceil_div(max_i64(length, 0), window->length);
}

int64_t grid_size(const Evaluator *evaluator, const Op *grid) {
    int64_t size = 1;
    VEC_FOR (window, &grid->windows)
        size = size_mul(size, window_steps(evaluator, *window));
    return size;
}

void count_loop_steps(Evaluator *evaluator, const Op *loop, int64_t steps) {
    evaluator->loop_steps = size_add(evaluator->loop_steps, steps);
    if (evaluator->loop_steps > SIM_MAX_STEPS && !evaluator->failure)
        evaluator_stop(evaluator, loop->span, "runaway loop",
                       arena_printf(evaluator->arena, "a block would take more than %s steps",
                                    format_count(evaluator->arena, SIM_MAX_STEPS)));
}

// An evaluator that has the scalars outside the grids.
static Evaluator evaluator_outside_grids(Arena *arena, Reference *reference) {
    Evaluator evaluator = evaluator_new(arena, reference, (ReferenceOptions){0});
    VEC_FOR (op, &reference->call.kernel->body)
        if ((*op)->kind != OP_GRID)
            evaluate_op(&evaluator, *op);
    return evaluator;
}

void reference_grid_steps(Arena *arena, const Call *call, const Op *grid, int64_t *steps) {
    Reference reference = {*call};
    Evaluator evaluator = evaluator_outside_grids(arena, &reference);
    for (int i = 0; i < grid->windows.count; i++)
        steps[i] = window_steps(&evaluator, grid->windows.items[i]);
}

// Whether it has been evaluated, to the one value that a kernel may give it.
static bool is_known(const Evaluator *evaluator, const Op *op) {
    return evaluator->tiles[op->id].data.cells && !format_is_float(op->type.element) &&
           cell_is_certain(scalar_of(evaluator, op));
}

// Whether it is a scalar that is the same in every block and step.
static bool is_foreseeable(const Evaluator *evaluator, const Op *op) {
    if (op->kind == OP_CONSTANT || op->kind == OP_ARGUMENT || op->kind == OP_EXTENT)
        return true;
    if ((op->kind != OP_MATH && op->kind != OP_CONVERT) || op->type.rank > 0)
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!is_known(evaluator, op->operands[i]))
            return false;
    return true;
}

// Counts the loops that certainly run, in operations that themselves run `times` times.
static void foresee_loops(Evaluator *evaluator, const Block *block, int64_t times) {
    VEC_FOR (each, block) {
        const Op *op = *each;
        if (is_foreseeable(evaluator, op)) {
            evaluate_op(evaluator, op);
        } else if (op->kind == OP_IF && is_known(evaluator, op->operands[0])) {
            bool holds = scalar_of(evaluator, op->operands[0]).integer;
            foresee_loops(evaluator, holds ? &op->body : &op->otherwise, times);
        } else if (op->kind == OP_FOR && !op->proceeds && is_known(evaluator, op->window->begin) &&
                   is_known(evaluator, op->window->end)) {
            int64_t steps = size_mul(times, window_steps(evaluator, op->window));
            count_loop_steps(evaluator, op, steps);
            foresee_loops(evaluator, &op->body, steps);
        }
    }
}

bool reference_check_loops(Arena *arena, const Call *call, const Op *only_grid,
                           const char **error) {
    Arena scratch = {0};
    Reference reference = {*call};
    Evaluator evaluator = evaluator_outside_grids(&scratch, &reference);
    VEC_FOR (each, &call->kernel->body) {
        const Op *op = *each;
        evaluator.loop_steps = 0;
        if (op->kind == OP_GRID && (!only_grid || op == only_grid) && grid_size(&evaluator, op) > 0)
            foresee_loops(&evaluator, &op->body, 1);
    }
    if (evaluator.failure)
        *error = arena_printf(arena, "%s", evaluator.failure);
    arena_free(&scratch);
    return !evaluator.failure;
}
