#include "run/launch.h"

#include "reference/reference.h"
#include "ship/manifest.h"
#include "support/checked.h"
#include "support/failure.h"
#include "target/gpu.h"

#define ADDRESS_SPACING (UINT64_C(1) << 40)
// So that a simulation or a saved case comes out the same each time.
#define REPEATABLE_NONCE (INT64_C(0x5CA7C4ED1E55) << 16)

enum { GARBAGE_BYTE = 0xA5 };

// Returns their count.
static int write_inputs(const Call *call, int64_t *values) {
    int count = 0;
    for (; count < call->kernel->extents.count; count++)
        values[count] = call->extents[count];
    VEC_FOR (param, &call->kernel->params) {
        if ((*param)->is_tensor)
            continue;
        const Array *scalar = call->tensors[(*param)->index].arrays;
        uint64_t sign = (uint64_t)(scalar->format->kind == KIND_SIGNED)
                        << (scalar->format->bits - 1);
        values[count++] = (int64_t)((array_code(scalar, 0) ^ sign) - sign);
    }
    return count;
}

// The call's inputs, and room for the launcher's other values.
static int64_t *values_of(Arena *arena, const Call *call, const tsr_signature *signature) {
    int64_t *values = ARENA_ARRAY(arena, int64_t, signature_value_count(signature));
    write_inputs(call, values);
    return values;
}

bool call_check_values(Arena *arena, const Call *call, const char **error) {
    Shipment shipment = shipment_new(arena, call->kernel);
    if (!shipment_check(&shipment, error))
        return false;
    const tsr_signature *signature = manifest_signature(arena, &shipment);
    tsr_error reason;
    tsr_report report = {signature->name, &reason};
    if (tsr_check_values(report, signature, signature->targets,
                         values_of(arena, call, signature)) != CUDA_SUCCESS)
        return FAIL(arena, error, "%s", reason.message);
    // A grid's range that comes from floats is checked outside the grids, so this names none.
    return reference_check_loops(arena, call, &(Op){OP_GRID}, error);
}

const int *call_variants(Arena *arena, const Call *call, const VariantPlans *plans, int sms) {
    int64_t *inputs =
        ARENA_ARRAY(arena, int64_t, call->kernel->extents.count + call->kernel->params.count);
    return launcher_variants(arena, plans, inputs, write_inputs(call, inputs), sms);
}

static void count_steps(const void *context, const Op *grid, int64_t *steps) {
    const Job *job = context;
    reference_grid_steps(job->arena, job->call, grid, steps);
}

// Any target will do, since the code brings its own.
static void read_signature(Job *job) {
    Shipment shipment = shipment_new(job->arena, job->interface->source);
    shipment.count_steps = count_steps;
    shipment.context = job;
    shipment_add(&shipment, targets, (Variants){&(Variant){job->interface}, 1});
    if (shipment_check(&shipment, &job->refusal))
        job->signature = manifest_signature(job->arena, &shipment);
}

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
                alignment = max_i64(alignment, tsr_map_alignment(map->packed_bits != 0));
    return alignment;
}

// Chosen blocks are judged by what they write, which a part of a split loop cannot be.
static int64_t *job_values(const Job *job) {
    int64_t *values = values_of(job->arena, job->call, job->signature);
    tsr_supply(job->signature, values, job->multiprocessors, !job->call->sparse);
    return values;
}

// For scratch that the planner added.
static const Tensor *own_tensor(Arena *arena, const Param *param, const int64_t *extents) {
    int64_t shape[MAX_RANK];
    for (int d = 0; d < param->type.rank; d++)
        shape[d] = extent_value(param->type.shape[d], extents);
    Tensor tensor = tensor_new(arena, &param->type, shape);
    for (Array *array = tensor.arrays; array < tensor.arrays + MAX_PLANES; array++)
        if (array->format && param->reads_garbage)
            memset(array->data, GARBAGE_BYTE, (size_t)array_bytes(array));
    return arena_copy(arena, &tensor, sizeof tensor);
}

// The hidden ones too, as the launcher computed them.
static const int64_t *planned_extents(const Job *job, const int64_t *values) {
    const Interface *interface = job->interface;
    int64_t *extents = ARENA_ARRAY(job->arena, int64_t, interface->kernel->extents.count);
    for (int i = 0, own = job->signature->argument_count; i < interface->arguments.count; i++) {
        const Argument *argument = &interface->arguments.items[i];
        const tsr_argument *table = i < own ? &job->signature->arguments[i]
                                            : &job->signature->targets->variants->hidden[i - own];
        if (argument->kind == ARGUMENT_EXTENT)
            extents[argument->dimension] = values[table->index];
    }
    return extents;
}

static Placement place_scratch(const Job *job, const Argument *pointer, const int64_t *extents) {
    const Param *param = pointer->param;
    bool is_declared = param->index < job->call->kernel->params.count;
    Placement placement = placement_new(job->arena, pointer,
                                        is_declared ? &job->call->tensors[param->index]
                                                    : own_tensor(job->arena, param, extents),
                                        ROWS_ALIGNED, SCRATCH_ROW_BYTES);
    placement.scratch = workspace_find(&job->interface->workspace, param, pointer->plane);
    if (!is_declared && !param->reads_garbage)
        placement_undefine(job->arena, &placement);
    return placement;
}

// A call that the launcher refuses gets no scratch, and job_decide says why.
void job_fit_device(Job *job, int multiprocessors) {
    job->multiprocessors = multiprocessors;
    const tsr_signature *signature = job->signature;
    if (!signature)
        return;
    int64_t *values = job_values(job);
    tsr_view *views = ARENA_ARRAY(job->arena, tsr_view, signature->most_scratch);
    job->placements.count = job->placements.capacity = signature->plane_count;
    if (tsr_size_workspace((tsr_report){0}, signature, signature->targets, values, views,
                           &job->workspace.bytes) != CUDA_SUCCESS)
        return;
    const int64_t *extents = planned_extents(job, values);
    VEC_FOR (argument, &job->interface->arguments) {
        if (argument->kind != ARGUMENT_POINTER || argument->param->kind != PARAM_SCRATCH)
            continue;
        Placement placement = place_scratch(job, argument, extents);
        placement.offset = (int64_t)(views++)->address;
        VEC_PUSH(job->arena, &job->placements, placement);
    }
}

void job_place_workspace(Job *job, uint64_t address) {
    job->workspace.data = address;
    VEC_FOR (placement, &job->placements)
        if (placement->scratch && placement->size)
            placement->address = address + placement->offset;
}

Job job_new(Arena *arena, const Interface *interface, const Call *call, RowLayout layout) {
    Job job = {arena, interface, call};
    read_signature(&job);
    VEC_FOR (launch, &interface->launches)
        if (layout == ROWS_DEFAULT && !launch->general.name)
            layout = ROWS_ALIGNED;
    VEC_FOR (argument, &interface->arguments)
        if (argument->kind == ARGUMENT_POINTER && argument->param->kind == PARAM_GIVEN)
            VEC_PUSH(arena, &job.placements,
                     placement_new(arena, argument, &call->tensors[argument->param->index], layout,
                                   stride_alignment(interface, argument)));
    job_fit_device(&job, gpu_model(interface->target)->sms);
    return job;
}

void job_invent_addresses(Job *job) {
    uint64_t count = 0;
    VEC_FOR (placement, &job->placements)
        if (placement->size)
            placement->address = ++count * ADDRESS_SPACING + placement->offset;
    job_place_workspace(job, ++count * ADDRESS_SPACING);
}

static const tsr_plane *planes_of(const Job *job) {
    tsr_plane *planes = ARENA_ARRAY(job->arena, tsr_plane, job->placements.count);
    for (int p = 0; p < job->placements.count; p++) {
        const Placement *placement = &job->placements.items[p];
        planes[p].data = placement->address;
        for (int d = 0; d < placement->outer_rank; d++)
            planes[p].strides[d] = placement_stride(placement, d);
    }
    return planes;
}

bool job_decide(const Job *job, tsr_call *decided, const char **error) {
    Arena *arena = job->arena;
    const tsr_signature *signature = job->signature;
    if (!signature)
        return FAIL(arena, error, "%s", job->refusal);
    *decided = (tsr_call){job_values(job),
                          planes_of(job),
                          ARENA_ARRAY(arena, tsr_view, signature_view_count(signature)),
                          ARENA_ARRAY(arena, void *, signature_parameter_count(signature)),
                          ARENA_ARRAY(arena, tsr_choice, signature->grid_count),
                          arena_alloc(arena, signature->most_maps + 1, sizeof(CUtensorMap)),
                          job->workspace};
    tsr_error reason;
    tsr_report report = {signature->name, &reason};
    return tsr_decide(report, signature, signature->targets, decided) == CUDA_SUCCESS ||
           FAIL(arena, error, "%s", reason.message);
}

static ArgumentValue argument_value(const Argument *argument, const void *parameter) {
    size_t size = argument->kind == ARGUMENT_EXTENT   ? sizeof(int32_t)
                  : argument->kind == ARGUMENT_SCALAR ? argument->param->type.element->bits / 8U
                                                      : sizeof(uint64_t);
    return (ArgumentValue){argument, (uint64_t)tsr_bits(parameter, size), size};
}

Dispatch job_describe(const Job *job, const tsr_call *decided, const Launch *launch) {
    const tsr_signature *signature = job->signature;
    int grid = (int)(launch - job->interface->launches.items);
    const tsr_choice *choice = &decided->choices[grid];
    Dispatch dispatch = {launch, .blocks = choice->blocks};
    if (choice->blocks == 0)
        return dispatch;
    dispatch.entry = choice->entry == TSR_FAST ? &launch->fast : &launch->general;
    dispatch.shared_bytes = choice->shared_bytes;
    for (int i = 0; i < job->interface->arguments.count; i++)
        VEC_PUSH(job->arena, &dispatch.arguments,
                 argument_value(&job->interface->arguments.items[i], decided->parameters[i]));
    const tsr_entry *entry =
        tsr_entry_at(signature, signature->targets, tsr_chosen_entry(signature, decided, grid));
    for (int i = 0; i < entry->map_count; i++) {
        const tsr_map *table = &entry->maps[i];
        MapDescription map = {&dispatch.entry->maps.items[i], table,
                              &job->placements.items[table->plane]};
        tsr_shape_map(&decided->views[table->plane], table->element_bits, &map.shape);
        VEC_PUSH(job->arena, &dispatch.maps, map);
    }
    return dispatch;
}

bool job_dispatch(const Job *job, const Launch *launch, Dispatch *dispatch, const char **error) {
    tsr_call decided;
    if (!job_decide(job, &decided, error))
        return false;
    decided.values[job->signature->input_count + TSR_NONCE] = REPEATABLE_NONCE;
    *dispatch = job_describe(job, &decided, launch);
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
