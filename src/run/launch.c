#include "run/launch.h"

#include "run/failure.h"
#include "run/reference/reference.h"
#include "support/checked.h"
#include "support/text.h"

#include <assert.h>

#define ADDRESS_SPACING (UINT64_C(1) << 40)

// What the fast entries need of the strides of a pointer's plane.
static int64_t stride_alignment(const Interface *interface, const Argument *pointer) {
    int64_t alignment = 1;
    VEC_FOR (argument, &interface->arguments)
        if (argument->kind == ARGUMENT_STRIDE && argument->param == pointer->param &&
            argument->plane == pointer->plane)
            alignment = max_i64(alignment, argument->alignment);
    VEC_FOR (launch, &interface->launches)
        VEC_FOR (map, &launch->fast.maps)
            if (map->param == pointer->param && map->plane == pointer->plane)
                alignment = max_i64(alignment, map_alignment(map));
    return alignment;
}

Job job_new(Arena *arena, const Interface *interface, const Call *call, RowLayout layout) {
    Job job = {arena, interface, call};
    VEC_FOR (launch, &interface->launches)
        if (layout == ROWS_DEFAULT && !launch->general.name)
            layout = ROWS_ALIGNED;
    VEC_FOR (argument, &interface->arguments)
        if (argument->kind == ARGUMENT_POINTER)
            VEC_PUSH(arena, &job.placements,
                     placement_new(arena, argument, &call->tensors[argument->param->index], layout,
                                   stride_alignment(interface, argument)));
    return job;
}

void job_invent_addresses(Job *job) {
    uint64_t count = 0;
    VEC_FOR (placement, &job->placements)
        if (placement->size)
            placement->address = ++count * ADDRESS_SPACING + placement->offset;
}

static const Placement *job_placement(const Job *job, const Param *param, int plane) {
    const Placement *placement = job->placements.items;
    while (placement->pointer->param != param || placement->pointer->plane != plane)
        placement++;
    return placement;
}

static ArgumentValue argument_value(const Job *job, const Argument *argument) {
    if (argument->kind == ARGUMENT_EXTENT)
        return (ArgumentValue){argument, job->call->extents[argument->dimension], sizeof(int32_t)};
    if (argument->kind == ARGUMENT_SCALAR) {
        const Array *scalar = job->call->tensors[argument->param->index].arrays;
        return (ArgumentValue){argument, array_code(scalar, 0), ceil_div(scalar->format->bits, 8)};
    }
    const Placement *placement = job_placement(job, argument->param, argument->plane);
    return (ArgumentValue){argument,
                           argument->kind == ARGUMENT_POINTER
                               ? placement->address
                               : (uint64_t)placement_stride(placement, argument->dimension),
                           sizeof(uint64_t)};
}

// Returns NULL, or what the fast entry lacks.
static const char *check_alignment(const Job *job, const Dispatch *dispatch) {
    VEC_FOR (value, &dispatch->arguments) {
        const Argument *argument = value->argument;
        if ((argument->kind == ARGUMENT_POINTER || argument->kind == ARGUMENT_STRIDE) &&
            argument->alignment > 1 && value->bits % argument->alignment != 0)
            return arena_printf(job->arena, "needs '%s' to be a multiple of %d bytes",
                                argument->name, argument->alignment);
    }
    return NULL;
}

// Takes the entry, with its maps. Returns NULL, or why it cannot run.
static const char *take_entry(const Job *job, const Entry *entry, Dispatch *dispatch) {
    dispatch->entry = entry;
    dispatch->maps.count = 0;
    VEC_FOR (map, &entry->maps) {
        const Placement *placement = job_placement(job, map->param, map->plane);
        MapDescription description;
        const char *broken = map_describe(job->arena, map, placement, &description);
        if (broken)
            return arena_printf(job->arena, "cannot have a tensor map of '%s': %s",
                                placement->pointer->name, broken);
        VEC_PUSH(job->arena, &dispatch->maps, description);
    }
    return NULL;
}

static const char *choose_entry(const Job *job, Dispatch *dispatch) {
    const Launch *launch = dispatch->launch;
    const char *obstacle = check_alignment(job, dispatch);
    if (!obstacle)
        obstacle = take_entry(job, &launch->fast, dispatch);
    bool prefers_general = obstacle != NULL;
    VEC_FOR (map, &dispatch->maps)
        prefers_general |= map->placement->size == 0;
    return prefers_general && launch->general.name ? take_entry(job, &launch->general, dispatch)
                                                   : obstacle;
}

bool job_dispatch(const Job *job, const Launch *launch, Dispatch *dispatch, const char **error) {
    Arena *arena = job->arena;
    const char *kernel = job->call->kernel->name;
    *dispatch = (Dispatch){launch};
    int64_t steps[TSR_MAX_WINDOWS];
    int window_count = launch->grid->windows.count;
    assert(window_count <= TSR_MAX_WINDOWS);
    reference_grid_steps(arena, job->call, launch->grid, steps);
    if (tsr_count_blocks(steps, window_count, 1) == 0)
        return true;
    VEC_FOR (argument, &job->interface->arguments)
        VEC_PUSH(arena, &dispatch->arguments, argument_value(job, argument));
    const char *obstacle = choose_entry(job, dispatch);
    if (obstacle)
        return FAIL(arena, error, "kernel '%s' %s", kernel, obstacle);
    assert(dispatch->entry->cluster == 1 || window_count > 1);
    dispatch->blocks = tsr_count_blocks(steps, window_count, dispatch->entry->cluster);
    if (dispatch->blocks > INT32_MAX)
        return FAIL(arena, error, "a grid of '%s' has more than the %s blocks that a launch allows",
                    kernel, format_count(arena, INT32_MAX));
    return true;
}

void dispatch_fit(Dispatch *dispatch, int64_t resident_blocks) {
    if (dispatch->entry->persistent)
        dispatch->blocks =
            tsr_fit_blocks(dispatch->blocks, resident_blocks, dispatch->entry->cluster);
}

bool job_collect(const Job *job, const char **error) {
    VEC_FOR (placement, &job->placements)
        if (placement_is_written(placement) && placement->array->data &&
            !placement_collect(job->arena, placement, error))
            return false;
    return true;
}

bool job_remember(const Job *job, const char **error) {
    if (!job->history)
        return true;
    if (!job_collect(job, error))
        return false;
    VEC_PUSH(job->arena, job->history, call_copy(job->arena, job->call));
    return true;
}
