#include "plan/planner.h"

static void (*const passes[])(Planner *) = {
    place_axes,      lower_grid,      choose_layouts, distribute,
    order_instances, allocate_shared, place_barriers,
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
        for (int d = 0; d < planes[p].rank - 1 - planes[p].swizzled; d++)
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
static void add_launch(Arena *arena, Plan *plan, const GridPlan *grid) {
    const Kernel *kernel = plan->interface.kernel;
    int earlier = plan->interface.launches.count;
    const char *number = earlier ? arena_printf(arena, "%d", earlier + 1) : "";
    Entry entry = {NULL, 1 << grid->thread_bits, grid->shared_bytes, 1, grid->op->persistent};
    Launch launch = {grid->op, entry, entry};
    launch.fast.name = arena_printf(arena, "%s_fast%s", kernel->name, number);
    if (!kernel->aligned)
        launch.general.name = arena_printf(arena, "%s_general%s", kernel->name, number);
    VEC_PUSH(arena, &plan->interface.launches, launch);
}

static bool plan_grid(Arena *arena, Plan *plan, const Op *op, Diagnostics *diags) {
    GridPlan *grid = ARENA_NEW(arena, GridPlan);
    *grid = (GridPlan){plan->interface.kernel, op};
    Planner planner = {arena,
                       diags,
                       plan->program,
                       plan->interface.kernel,
                       &plan->interface,
                       grid,
                       .errors_before = diags->error_count};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        passes[i](&planner);
        if (diags->error_count > planner.errors_before)
            return false;
    }
    grid->node_count = planner.graph.nodes.count;
    grid->register_count = planner.registers.count;
    VEC_PUSH(arena, &plan->grids, grid);
    add_launch(arena, plan, grid);
    return true;
}

const Plan *plan_kernel(Arena *arena, const Program *program, const Kernel *kernel,
                        Diagnostics *diags) {
    Plan *plan = ARENA_NEW(arena, Plan);
    plan->program = program;
    plan->interface.kernel = kernel;
    add_arguments(arena, &plan->interface);
    bool planned = true;
    VEC_FOR (op, &kernel->body)
        if ((*op)->kind == OP_GRID)
            planned &= plan_grid(arena, plan, *op, diags);
    return planned ? plan : NULL;
}

const Interface *plan_interface(const Plan *plan) {
    return &plan->interface;
}
