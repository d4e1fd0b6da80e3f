// Launching. The driver is asked only to encode tensor maps and to launch, so a graph can capture
// it.
#pragma once

#include "ship/runtime/check.h"

typedef struct tsr_choice {
    int entry;
    int64_t blocks; // 0 for an empty grid
    int64_t steps[TSR_MAX_WINDOWS];
} tsr_choice;

// One launch's state, all on the caller's stack.
typedef struct tsr_call {
    int64_t *values;
    const tsr_plane *const *planes;
    tsr_view *views;
    const void **parameters; // the arguments, which point into the above, and room for the maps
    tsr_choice *choices;     // for each grid
    unsigned char *map_room; // for the most maps that an entry has, and one more to align them
} tsr_call;

static inline void tsr_configure(const tsr_entry *entry, int64_t blocks, CUstream stream,
                                 CUlaunchConfig *config, CUlaunchAttribute *cluster) {
    memset(config, 0, sizeof *config);
    config->gridDimX = (unsigned)blocks;
    config->blockDimX = (unsigned)entry->threads;
    config->gridDimY = config->gridDimZ = config->blockDimY = config->blockDimZ = 1;
    config->sharedMemBytes = (unsigned)entry->shared_bytes;
    config->hStream = stream;
    if (entry->cluster == 1)
        return;
    memset(cluster, 0, sizeof *cluster);
    cluster->id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    cluster->value.clusterDim.x = (unsigned)entry->cluster;
    cluster->value.clusterDim.y = cluster->value.clusterDim.z = 1;
    config->attrs = cluster;
    config->numAttrs = 1;
}

// Returns whether any grid has work.
static inline bool tsr_size_grids(const tsr_variant *variant, const tsr_call *call) {
    bool has_work = false;
    for (int g = 0; g < variant->grid_count; g++) {
        const tsr_grid *grid = &variant->grids[g];
        tsr_choice *choice = &call->choices[g];
        for (int w = 0; w < grid->window_count; w++) {
            const tsr_window *window = &grid->windows[w];
            int64_t size = call->values[window->end] - call->values[window->begin];
            choice->steps[w] = size > 0 ? tsr_ceil_div(size, window->length) : 0;
        }
        choice->blocks = tsr_count_blocks(choice->steps, grid->window_count, 1);
        has_work = has_work || choice->blocks > 0;
    }
    return has_work;
}

static inline CUresult tsr_check_alignment(tsr_report report, const tsr_module *module,
                                           const tsr_variant *variant, const tsr_view *views) {
    for (int p = 0; p < module->signature->plane_count; p++) {
        const tsr_alignment *needed = &variant->alignments[p];
        const char *name = module->signature->planes[p].name;
        if (views[p].address & (uint64_t)(needed->data - 1))
            return TSR_REFUSE(report, "%s.data must be a multiple of %d bytes", name, needed->data);
        for (int d = 0; d < views[p].rank; d++)
            if (views[p].strides[d] & (needed->strides[d] - 1))
                return TSR_REFUSE(report,
                                  "%s.strides[%d] must be a multiple of %d bytes, but is %lld",
                                  name, d, needed->strides[d], (long long)views[p].strides[d]);
    }
    return CUDA_SUCCESS;
}

// An empty plane has no map. That counts against the fast entry only if there is another.
static inline CUresult tsr_check_maps(tsr_report report, const tsr_module *module,
                                      const tsr_grid *grid, const tsr_view *views) {
    const tsr_entry *entry = &grid->entries[TSR_FAST];
    for (int i = 0; i < entry->map_count; i++) {
        const tsr_map *map = &entry->maps[i];
        const tsr_view *view = &views[map->plane];
        if (view->is_empty && grid->entries[TSR_GENERAL].name)
            return CUDA_ERROR_INVALID_VALUE;
        tsr_map_shape shape;
        tsr_breach breach = view->is_empty ? tsr_breach_of(NULL, 0)
                                           : tsr_shape_map(view, map->element_bits, &shape);
        if (breach.rule)
            return TSR_REFUSE(report, "%s cannot have a tensor map: %s %lld",
                              module->signature->planes[map->plane].name, breach.rule,
                              (long long)breach.number);
    }
    return CUDA_SUCCESS;
}

// What bars the fast entry is an error only where there is no general one.
static inline CUresult tsr_choose_entries(tsr_report report, const tsr_module *module,
                                          const tsr_variant *variant, const tsr_call *call) {
    tsr_report silent = {report.kernel, NULL};
    bool is_aligned = tsr_check_alignment(silent, module, variant, call->views) == CUDA_SUCCESS;
    for (int g = 0; g < variant->grid_count; g++) {
        const tsr_grid *grid = &variant->grids[g];
        tsr_choice *choice = &call->choices[g];
        if (choice->blocks == 0)
            continue;
        bool is_fast =
            is_aligned && tsr_check_maps(silent, module, grid, call->views) == CUDA_SUCCESS;
        if (!is_fast && !grid->entries[TSR_GENERAL].name)
            return is_aligned ? tsr_check_maps(report, module, grid, call->views)
                              : tsr_check_alignment(report, module, variant, call->views);
        choice->entry = is_fast ? TSR_FAST : TSR_GENERAL;
        choice->blocks = tsr_count_blocks(choice->steps, grid->window_count,
                                          grid->entries[choice->entry].cluster);
        if (choice->blocks > INT32_MAX)
            return TSR_REFUSE(report,
                              "a grid has more than the 2147483647 blocks that a launch allows");
    }
    return CUDA_SUCCESS;
}

static inline CUresult tsr_encode_map(tsr_report report, const tsr_map *map, const tsr_view *view,
                                      CUtensorMap *encoded) {
    static const cuuint32_t element_strides[TSR_MAP_RANK] = {1, 1, 1, 1, 1};
    tsr_map_shape shape = {{0}, {0}};
    if (view->is_empty) {
        memset(encoded, 0, sizeof *encoded);
        return CUDA_SUCCESS;
    }
    tsr_shape_map(view, map->element_bits, &shape);
    return TSR_CALL(report, cuTensorMapEncodeTiled, encoded, (CUtensorMapDataType)map->data_type,
                    (cuuint32_t)view->rank + 1, (void *)(uintptr_t)view->address, shape.dimensions,
                    shape.strides, map->box, element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE,
                    (CUtensorMapSwizzle)map->swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

// The driver copies the parameters, maps included, before it returns.
static inline CUresult tsr_start(tsr_report report, const tsr_module *module,
                                 const tsr_entry *entry, const tsr_function *function,
                                 int64_t blocks, const tsr_call *call, CUstream stream) {
    unsigned char *room = call->map_room + (0 - (uintptr_t)call->map_room) % sizeof(CUtensorMap);
    for (int i = 0; i < entry->map_count; i++) {
        CUtensorMap *encoded = (CUtensorMap *)(void *)room + i;
        const tsr_map *map = &entry->maps[i];
        TSR_TRY(tsr_encode_map(report, map, &call->views[map->plane], encoded));
        call->parameters[module->signature->argument_count + i] = encoded;
    }
    if (entry->is_persistent)
        blocks = tsr_fit_blocks(blocks, function->resident_blocks, entry->cluster);
    CUlaunchConfig config;
    CUlaunchAttribute cluster;
    tsr_configure(entry, blocks, stream, &config, &cluster);
    return TSR_CALL(report, cuLaunchKernelEx, &config, function->handle,
                    (void **)(uintptr_t)call->parameters, NULL);
}

// Checks every grid before it starts any, so a refused call changes nothing.
static inline CUresult tsr_run(tsr_report report, const tsr_module *module,
                               const tsr_function *functions, const tsr_call *call,
                               CUstream stream) {
    const tsr_target *target = module->target;
    if (!target)
        return TSR_REFUSE(report, "the kernel is not loaded");
    TSR_TRY(tsr_check_values(report, module->signature, call->values));
    const tsr_variant *variant = target->variants, *last = variant + target->variant_count - 1;
    for (; variant < last && call->values[variant->value] > variant->maximum; variant++)
        functions += (size_t)TSR_ENTRIES * (size_t)variant->grid_count;
    if (!tsr_size_grids(variant, call))
        return CUDA_SUCCESS;
    TSR_TRY(tsr_check_planes(report, module->signature, call->values, call->planes, call->views));
    TSR_TRY(tsr_choose_entries(report, module, variant, call));
    CUresult result = CUDA_SUCCESS;
    for (int g = 0; g < variant->grid_count && result == CUDA_SUCCESS; g++) {
        const tsr_choice *choice = &call->choices[g];
        if (choice->blocks > 0)
            result = tsr_start(report, module, &variant->grids[g].entries[choice->entry],
                               &functions[TSR_ENTRIES * g + choice->entry], choice->blocks, call,
                               stream);
    }
    CUcontext current = NULL;
    if (result != CUDA_SUCCESS && cuCtxGetCurrent(&current) == CUDA_SUCCESS &&
        current != module->context)
        tsr_explain(report, "the context that it was loaded in is not current in this thread");
    return result;
}
