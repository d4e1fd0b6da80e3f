// A forecast is a weighted sum of a few counts, such as the blocks on the busiest SM and the steps
// that each takes. Those follow from the extents and the device. The weights are fitted to the cost
// model here, so the launcher needs only integers, and knows nothing of the model.
#include "ship/forecast.h"

#include "ir/tile_query.h"
#include "plan/cost/workload.h"

#include <math.h>

enum { COUNTS = 8, SWEEPS = 200, SUBCYCLES = 4, INDEX_DEPTH = 4 };
// No count or weight passes these, so no sum overflows.
#define MOST_COUNT ((int64_t)INT32_MAX)
#define MOST_WEIGHT 0x1p28

// Even where a variant is far behind, its forecast must show that.
static const double LEAST_WEIGHT = 0.05;

// One launch in one variant.
typedef struct Forecast {
    Variant *variant;
    int counts[COUNTS];        // terms
    double cycles[MOST_CALLS]; // by the model
    double gram[COUNTS][COUNTS], moments[COUNTS];
} Forecast;

typedef Vec(Forecast *) Forecasts;

static int apply(Formulas *formulas, tsr_operation operation, int a, int b) {
    return formula_binary(formulas, operation, FORMAT(I64), a, b);
}

static int times(Formulas *formulas, int a, int b) {
    int one = formula_constant(formulas, 1);
    if (a == one || b == one)
        return a == one ? b : a;
    return apply(formulas, TSR_MIN, apply(formulas, TSR_MUL, a, b),
                 formula_constant(formulas, MOST_COUNT));
}

static int over(Formulas *formulas, int a, int b) {
    int one = formula_constant(formulas, 1);
    if (b == one)
        return a;
    return apply(formulas, TSR_DIV, apply(formulas, TSR_ADD, a, apply(formulas, TSR_SUB, b, one)),
                 b);
}

static int steps_between(Formulas *formulas, int begin, int end, int length) {
    int size = begin == formula_constant(formulas, 0) ? end : apply(formulas, TSR_SUB, end, begin);
    return over(formulas, size, formula_constant(formulas, length));
}

// A range that is only known to lie within a dimension counts as all of it.
static int steps_of(Formulas *formulas, const Window *window) {
    int end = window->dimension ? formula_of_extent(formulas, window->dimension)
                                : formula_constant(formulas, ASSUMED_RANGE);
    if (window->begin->kind == OP_WINDOW_START && window->end->kind == OP_WINDOW_END)
        end = apply(formulas, TSR_MIN, end,
                    formula_constant(formulas, window->begin->window->length));
    return steps_between(formulas, formula_constant(formulas, 0), end, window->length);
}

static bool follows(const Op *op, const Window *window, int depth) {
    bool found = (op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END) && op->window == window;
    for (int i = 0; depth > 0 && i < op->operand_count; i++)
        found = found || follows(op->operands[i], window, depth - 1);
    for (int d = 0; depth > 0 && op->kind == OP_LOAD && d < op->access.rank; d++) {
        const Index *index = &op->access.indices[d];
        found = found || index->window == window ||
                (index->value && follows(index->value, window, depth - 1));
    }
    return found;
}

// As in the model, a range from memory has an equal share of the dimension that it cuts.
static int loop_steps(Formulas *formulas, const Op *grid, const Op *loop) {
    const Extent *dimension = cut_dimension(loop);
    if (!dimension)
        return steps_of(formulas, loop->window);
    int range = formula_of_extent(formulas, dimension);
    VEC_FOR (window, &grid->windows)
        if (follows(loop->window->begin, *window, INDEX_DEPTH))
            range = over(formulas, range, steps_of(formulas, *window));
    return over(formulas, range, formula_constant(formulas, loop->window->length));
}

// Those of the innermost loops together; -1 without a loop.
static int steps_in(Formulas *formulas, const Op *grid, const Block *block) {
    int sum = -1;
    VEC_FOR (op, block) {
        int own = op_has_blocks(*op) ? steps_in(formulas, grid, &(*op)->body) : -1;
        if ((*op)->kind == OP_FOR)
            own = times(formulas, loop_steps(formulas, grid, *op),
                        own < 0 ? formula_constant(formulas, 1) : own);
        sum = sum < 0 ? own : own < 0 ? sum : apply(formulas, TSR_ADD, sum, own);
    }
    return sum;
}

static int count_tiles(Formulas *formulas, const Op *grid) {
    int tiles = formula_constant(formulas, 1);
    VEC_FOR (window, &grid->windows)
        tiles = times(formulas, tiles, steps_of(formulas, *window));
    return tiles;
}

static int count_blocks(Formulas *formulas, const ShippedGrid *grid, int cluster) {
    int blocks = formula_constant(formulas, 1), size = formula_constant(formulas, cluster);
    VEC_FOR (range, grid) {
        int steps = steps_between(formulas, range->begin, range->end, range->window->length);
        if (range == grid->items + grid->count - 2)
            steps = times(formulas, over(formulas, steps, size), size);
        blocks = times(formulas, blocks, steps);
    }
    return blocks;
}

static void list_counts(Formulas *formulas, Forecast *forecast, int launch, int resident) {
    const Variant *variant = forecast->variant;
    const GridPlan *grid = variant->plan->fast.items[launch];
    const Op *source = source_grid(grid->op);
    formulas_turn_to(formulas, variant->interface->kernel);
    int one = formula_constant(formulas, 1), sms = formula_hidden(formulas, TSR_SMS);
    int tiles = count_tiles(formulas, source), steps = steps_in(formulas, source, &source->body);
    int blocks = count_blocks(formulas, &variant->grids.items[launch], grid->cluster);
    int work = times(formulas, tiles, steps = steps < 0 ? one : steps), parts = one;
    const Split *split = grid->op->split;
    if (split && !split->combining) { // a job is about one step of the loop
        int inner = steps_in(formulas, grid->op, &split->loop->body);
        steps = inner < 0 ? one : inner;
    } else if (split) {
        int jobs = count_blocks(formulas, &variant->grids.items[launch], 1);
        steps = over(formulas, work, jobs);
        parts = over(formulas, jobs, tiles);
    }
    int each = over(formulas, blocks, sms);
    int waves = over(formulas, each, formula_constant(formulas, resident));
    int is_split = apply(formulas, TSR_MIN, apply(formulas, TSR_SUB, parts, one), one);
    const int counts[COUNTS] = {one,
                                each,
                                waves,
                                times(formulas, each, steps),
                                times(formulas, waves, steps),
                                times(formulas, each, is_split),
                                times(formulas, waves, is_split),
                                parts};
    memcpy(forecast->counts, counts, sizeof counts);
}

static Forecast *forecast_new(Formulas *formulas, Variant *variant, int launch) {
    const Calls *calls = variant->rule.calls;
    const Target *target = variant->interface->target;
    Forecast *forecast = ARENA_NEW(formulas->arena, Forecast);
    forecast->variant = variant;
    Arena scratch = {0};
    Workload work = {0};
    for (int c = 0; c < calls->count; c++) {
        work = workload_of(&scratch, target, variant->plan->fast.items[launch],
                           (Sizes){calls->extents[c]});
        forecast->cycles[c] = fmax(model_cycles(target, &work), 1);
    }
    arena_free(&scratch);
    list_counts(formulas, forecast, launch, model_resident_blocks(target, &work));
    return forecast;
}

// The error is relative, and counts most where the variant is about as fast as the fastest.
static void add_call(const Forecasts *forecasts, int call, const int64_t *values) {
    double least = INFINITY;
    VEC_FOR (forecast, forecasts)
        least = fmin(least, (*forecast)->cycles[call]);
    VEC_FOR (each, forecasts) {
        Forecast *forecast = *each;
        double cycles = forecast->cycles[call], weight = LEAST_WEIGHT + pow(least / cycles, 4);
        for (int i = 0; i < COUNTS; i++) {
            double own = (double)values[forecast->counts[i]] / cycles;
            forecast->moments[i] += weight * own;
            for (int j = 0; j < COUNTS; j++)
                forecast->gram[i][j] += weight * own * (double)values[forecast->counts[j]] / cycles;
        }
    }
}

// Least squares by coordinate descent. No weight is negative, so more work never seems quicker.
static int fitted_time(Formulas *formulas, const Forecast *forecast) {
    double weights[COUNTS] = {0};
    for (int sweep = 0; sweep < SWEEPS * COUNTS; sweep++) {
        int i = sweep % COUNTS;
        double rest = forecast->moments[i];
        for (int j = 0; j < COUNTS; j++)
            rest -= j == i ? 0 : forecast->gram[i][j] * weights[j];
        weights[i] = forecast->gram[i][i] > 0 ? fmax(rest / forecast->gram[i][i], 0) : 0;
    }
    int time = formula_constant(formulas, 0);
    for (int i = 0; i < COUNTS; i++) {
        int64_t weight = llround(fmin(weights[i] * SUBCYCLES, MOST_WEIGHT));
        if (weight > 0)
            time = apply(
                formulas, TSR_ADD, time,
                apply(formulas, TSR_MUL, forecast->counts[i], formula_constant(formulas, weight)));
    }
    return time;
}

// Each is taken if it beats all after it.
static void compare(Formulas *formulas, const Forecasts *forecasts, int launch) {
    int least = fitted_time(formulas, forecasts->items[forecasts->count - 1]);
    for (int i = forecasts->count - 2; i >= 0; i--) {
        int time = fitted_time(formulas, forecasts->items[i]);
        forecasts->items[i]->variant->when[launch] = apply(formulas, TSR_LT, time, least);
        least = i > 0 ? apply(formulas, TSR_MIN, time, least) : least;
    }
}

void ship_forecasts(Formulas *formulas, Variants variants) {
    Arena *arena = formulas->arena;
    const Calls *calls = variants.items->rule.calls;
    int launches = variants.items->grids.count;
    Forecasts *all = ARENA_ARRAY(arena, Forecasts, launches);
    for (int v = 0; v + 1 < variants.count; v++)
        variants.items[v].when = ARENA_ARRAY(arena, int, launches);
    // Only a launch that the first variant owns has several.
    for (int g = 0; g < launches; g++)
        VEC_FOR (variant, &variants) {
            if (!variant_owns(variant->interface->kernel,
                              variant->interface->launches.items[g].grid))
                continue;
            if (variant == variants.items || all[g].count > 0)
                VEC_PUSH(arena, &all[g], forecast_new(formulas, variant, g));
        }
    if (formulas->refusal)
        return;
    int64_t *values = ARENA_ARRAY(arena, int64_t, formulas->terms.count);
    for (int c = 0; c < calls->count; c++) {
        formulas_evaluate(formulas, calls->extents[c],
                          gpu_model(variants.items->interface->target)->sms, values);
        for (int g = 0; g < launches; g++)
            add_call(&all[g], c, values);
    }
    for (int g = 0; g < launches; g++)
        if (all[g].count > 0)
            compare(formulas, &all[g], g);
}
