#include "plan/planner.h"

static void (*const passes[])(Planner *) = {
    place_axes,        lower_grid,     choose_layouts,  distribute,
    order_instances,   defer_sums,     assign_loaders,  keep_resident,
    delegate_products, open_channels,  share_registers, allocate_shared,
    describe_maps,     count_arrivals, place_barriers,  lengthen_trips,
};

int find_argument(const Interface *interface, ArgumentKind kind, const Param *param, int plane,
                  int dimension) {
    VEC_FOR (argument, &interface->arguments)
        if (argument->kind == kind && argument->param == param && argument->plane == plane &&
            argument->dimension == dimension)
            return (int)(argument - interface->arguments.items);
    return -1;
}

static void add_tensor_arguments(Arena *arena, Interface *interface, const Param *param) {
    Plane planes[MAX_PLANES];
    int count = tensor_planes(&param->type, planes);
    for (int p = 0; p < count; p++) {
        const char *name =
            count == 1 ? param->name : arena_printf(arena, "%s.%s", param->name, planes[p].name);
        int alignment = max_i64(planes[p].format->bits / 8, 1);
        VEC_PUSH(arena, &interface->arguments,
                 (Argument){ARGUMENT_POINTER, name, param, p, 0, alignment});
        for (int d = 0; d < plane_stride_count(&planes[p]); d++)
            VEC_PUSH(arena, &interface->arguments,
                     (Argument){ARGUMENT_STRIDE, arena_printf(arena, "%s.stride%d", name, d), param,
                                p, d, alignment});
    }
}

static void add_arguments(Arena *arena, Interface *interface) {
    const Kernel *kernel = interface->kernel;
    VEC_FOR (param, &kernel->params) {
        if ((*param)->is_tensor)
            add_tensor_arguments(arena, interface, *param);
        else
            VEC_PUSH(arena, &interface->arguments,
                     (Argument){ARGUMENT_SCALAR, (*param)->name, *param, .alignment = 1});
    }
    for (int i = 0; i < kernel->extents.count; i++)
        VEC_PUSH(arena, &interface->arguments,
                 (Argument){ARGUMENT_EXTENT, kernel->extents.items[i], NULL, 0, i, 1});
}

// Every entry's name has a suffix, so it collides neither with another kernel's nor with a word
// that PTX reserves.
static Entry describe_entry(Arena *arena, const Plan *plan, const GridPlan *grid,
                            const char *suffix) {
    int earlier = plan->interface.launches.count;
    const char *number = earlier ? arena_printf(arena, "%d", earlier + 1) : "";
    Entry entry = {arena_printf(arena, "%s_%s%s", grid->kernel->name, suffix, number),
                   grid_threads(grid), grid->shared_bytes, grid->cluster, grid->persistent};
    VEC_FOR (map, &grid->maps)
        VEC_PUSH(arena, &entry.maps, *map);
    return entry;
}

// NULL after an error, which sets `*insists` if no lesser plan should hide it. The alignments that
// it needs go into `interface`.
static GridPlan *plan_grid(const Plan *plan, Interface *interface, const Op *op, Ambition ambition,
                           int most_burst_bits, Diagnostics *diags, bool *insists) {
    Arena *arena = plan->arena;
    GridPlan *grid = ARENA_NEW(arena, GridPlan);
    *grid = (GridPlan){plan->interface.kernel, op, ambition,
                       .cluster = ambition == PLAN_STRIDED ? 1 : (int)max_i64(op->cluster, 1)};
    *interface = plan->interface;
    interface->arguments.items = arena_copy(arena, interface->arguments.items,
                                            interface->arguments.count * sizeof(Argument));
    Planner planner = {arena,
                       diags,
                       plan->program,
                       interface->kernel,
                       interface,
                       grid,
                       .errors_before = diags->error_count,
                       .most_burst_bits = most_burst_bits};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        passes[i](&planner);
        *insists |= planner.insists;
        if (diags->error_count > planner.errors_before)
            return NULL;
        if (planner.most_burst_bits < most_burst_bits)
            return plan_grid(plan, interface, op, ambition, planner.most_burst_bits, diags,
                             insists);
    }
    grid->node_count = planner.graph.nodes.count;
    grid->register_count = planner.registers.count;
    return grid;
}

// Tries TMA for the fast entry: quietly, unless the source insists on it.
static GridPlan *plan_fast(const Plan *plan, Interface *interface, GridPlan *strided,
                           Diagnostics *diags) {
    bool insists = strided->op->cluster > 1, suits = false;
    VEC_FOR (route, &strided->routes) {
        const Clauses *clauses = (*route)->op->clauses;
        insists |= clauses[0].delivery == DELIVERY_TMA || clauses[1].delivery == DELIVERY_TMA;
        suits |= (*route)->leaf >= LEAF_WGMMA;
    }
    Interface trial;
    for (Ambition ambition = PLAN_TMA_LOADS_AND_STORES;
         (insists || suits) && ambition > PLAN_STRIDED; ambition--) {
        Diagnostics quiet = {plan->arena};
        GridPlan *grid =
            plan_grid(plan, &trial, strided->op, ambition, LANE_BITS,
                      insists && ambition == PLAN_TMA_LOADS ? diags : &quiet, &insists);
        if (grid) {
            *interface = trial;
            return grid;
        }
        VEC_FOR (diagnostic, &quiet.all)
            strided->no_tma = (*diagnostic)->message;
    }
    return insists ? NULL : strided;
}

static bool plan_launch(Plan *plan, const Op *op, Diagnostics *diags) {
    Arena *arena = plan->arena;
    Interface interface;
    GridPlan *general =
        plan_grid(plan, &interface, op, PLAN_STRIDED, LANE_BITS, diags, &(bool){false});
    GridPlan *fast = general ? plan_fast(plan, &interface, general, diags) : NULL;
    if (!fast)
        return false;
    plan->interface = interface;
    Launch launch = {op, describe_entry(arena, plan, fast, "fast")};
    if (!interface.kernel->aligned)
        launch.general = describe_entry(arena, plan, general, "general");
    VEC_PUSH(arena, &plan->interface.launches, launch);
    VEC_PUSH(arena, &plan->fast, fast);
    VEC_PUSH(arena, &plan->general, general);
    return true;
}

const Plan *plan_kernel(Arena *arena, const Program *program, const Kernel *kernel,
                        Diagnostics *diags) {
    Plan *plan = ARENA_NEW(arena, Plan);
    *plan = (Plan){arena, program};
    plan->interface.kernel = kernel;
    add_arguments(arena, &plan->interface);
    bool planned = true;
    VEC_FOR (op, &kernel->body)
        if ((*op)->kind == OP_GRID)
            planned &= plan_launch(plan, *op, diags);
    return planned ? plan : NULL;
}

void plan_check(const Program *program, const Kernel *kernel, Diagnostics *diags) {
    Arena arena = {0};
    Interface interface = {.kernel = kernel};
    add_arguments(&arena, &interface);
    VEC_FOR (op, &kernel->body) {
        if ((*op)->kind != OP_GRID)
            continue;
        Arena scratch = {0};
        plan_launch(&(Plan){&scratch, program, .interface = interface}, *op, diags);
        arena_free(&scratch);
    }
    arena_free(&arena);
}

const Interface *plan_interface(const Plan *plan) {
    return &plan->interface;
}
