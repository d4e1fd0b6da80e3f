#include "tune/times.h"

#include "plan/cost/workload.h"

// All that model_seconds reads.
// clang-format off
#define MODEL_INPUTS(X)                                                                            \
    X(columns) X(rows) X(layers) X(band) X(cluster) X(least_bytes) X(warps) X(loading_warps)       \
    X(live_registers) X(tensor_columns) X(shared_bytes) X(persistent) X(multiply_cycles)           \
    X(warp_instructions) X(shared_traffic) X(steps) X(round_trips) X(row_bytes) X(column_bytes)    \
    X(own_bytes) X(stored_bytes) X(paired) X(least_blocks) X(awaited_cycles) X(exchanges)          \
    X(closing_trips) X(bare_steps) X(cached_bytes)
// clang-format on
#define HEAD(field) "," #field
#define VALUE(field) (double)work.field,

static const char HEADS[] = "kernel,target,extents,choices,measured_us,modelled_us,launch,"
                            "launch_modelled_us" MODEL_INPUTS(HEAD) "\n";

static const char *candidate_cells(Arena *arena, const Plan *plan, const Choices *choices,
                                   const int64_t *extents) {
    const Kernel *kernel = plan_interface(plan)->source;
    Text cells = {arena};
    text_printf(&cells, "%s,%s,", kernel->name, plan->program->target->name);
    for (int i = 0; i < kernel->extents.count; i++)
        text_printf(&cells, "%s%s=%lld", i ? " " : "", kernel->extents.items[i],
                    (long long)extents[i]);
    text_printf(&cells, ",%s", choices_text(arena, choices)); // --try splits its values at commas
    return text_string(&cells);
}

void times_add(Text *table, const Plan *plan, const Choices *choices, const int64_t *extents,
               double measured_seconds) {
    Arena scratch = {0};
    const Target *target = plan->program->target;
    const char *candidate = candidate_cells(&scratch, plan, choices, extents);
    double modelled_seconds = plan_seconds(&scratch, plan, extents);
    if (table->length == 0)
        text_printf(table, "%s", HEADS);
    for (int i = 0; i < plan->fast.count; i++) {
        Workload work = workload_of(&scratch, target, plan->fast.items[i], (Sizes){extents});
        const double inputs[] = {MODEL_INPUTS(VALUE)};
        text_printf(table, "%s,%.6g,%.6g,%d,%.6g", candidate, measured_seconds * 1e6,
                    modelled_seconds * 1e6, i + 1, model_seconds(target, &work) * 1e6);
        for (size_t j = 0; j < COUNT_OF(inputs); j++)
            text_printf(table, ",%.10g", inputs[j]);
        text_printf(table, "\n");
    }
    arena_free(&scratch);
}
