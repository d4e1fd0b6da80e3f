#include "run/launch_sim.h"

#include "run/failure.h"

#include <string.h>

// Few, so that small problems make a persistent block take several turns too.
enum { RESIDENT_BLOCKS = 4 };

static bool encode_map(const MapDescription *description, void *bytes, const char **error) {
    const TensorMap *map = description->map;
    SimTensorMap arguments = {map_data_type(map), map->rank, description->placement->address,
                              .swizzle = map_swizzle(map)};
    memcpy(arguments.dims, description->shape.dimensions, sizeof arguments.dims);
    memcpy(arguments.strides, description->shape.strides, sizeof arguments.strides);
    for (int i = 0; i < map->rank; i++) {
        arguments.box[i] = map->box[i];
        arguments.element_strides[i] = 1;
    }
    return sim_encode_tensor_map(bytes, &arguments, error);
}

static bool pack_params(Arena *arena, const Dispatch *dispatch, SimLaunch *request,
                        const char **error) {
    Vec(SimParam) params = {0};
    VEC_FOR (value, &dispatch->arguments)
        VEC_PUSH(arena, &params, (SimParam){&value->bits, value->size});
    VEC_FOR (map, &dispatch->maps) {
        void *bytes = arena_alloc(arena, TENSOR_MAP_BYTES, 1);
        if (map->placement->size && !encode_map(map, bytes, error))
            return false;
        VEC_PUSH(arena, &params, (SimParam){bytes, TENSOR_MAP_BYTES});
    }
    request->params = params.items;
    request->param_count = params.count;
    return true;
}

bool simulate_grid(const Job *job, const SimModule *module, const Launch *launch,
                   LaunchRecord *record, const char **error) {
    Arena *arena = job->arena;
    *record = (LaunchRecord){.result.printed = ""};
    if (!job_dispatch(job, launch, &record->dispatch, error))
        return false;
    const Entry *entry = record->dispatch.entry;
    if (!entry)
        return job_remember(job, error);
    dispatch_fit(&record->dispatch, RESIDENT_BLOCKS);
    Vec(SimBuffer) buffers = {0};
    VEC_FOR (placement, &job->placements)
        if (placement->size)
            VEC_PUSH(arena, &buffers,
                     (SimBuffer){placement->pointer->name, placement->address, placement->image,
                                 placement->size, placement_is_written(placement)});
    SimLaunch request = {entry->name,
                         {(uint32_t)record->dispatch.blocks, 1, 1},
                         {(uint32_t)entry->threads, 1, 1},
                         (uint32_t)entry->shared_bytes,
                         .buffers = buffers.items,
                         .buffer_count = buffers.count};
    if (entry->cluster > 1)
        memcpy(request.cluster, (uint32_t[]){entry->cluster, 1, 1}, sizeof request.cluster);
    if (pack_params(arena, &record->dispatch, &request, &record->result.error))
        record->result = sim_launch(arena, module, &request);
    if (record->result.error)
        return FAIL(arena, error, "simulating '%s': %s", entry->name, record->result.error);
    return job_remember(job, error);
}

bool job_simulate(Job job, const SimModule *module, LaunchRecords *records, const char **error) {
    job_invent_addresses(&job);
    VEC_FOR (launch, &job.interface->launches) {
        LaunchRecord record;
        bool has_run = simulate_grid(&job, module, launch, &record, error);
        VEC_PUSH(job.arena, records, record);
        if (!has_run)
            return false;
    }
    return job_collect(&job, error);
}
