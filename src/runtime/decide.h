// All that decides a launch, without the driver: each grid's variant, entry and blocks, and the
// arguments.
#pragma once

#include "runtime/maps.h"
#include "runtime/workspace.h"

typedef struct tsr_choice {
    int variant, entry;
    int shared_bytes;
    int64_t blocks; // 0 for an empty grid
    int64_t steps[TSR_MAX_WINDOWS];
} tsr_choice;

// One call's state. The caller gives the room, mostly on its stack, and fills in the planes, the
// workspace and the inputs.
typedef struct tsr_call {
    int64_t *values;
    const tsr_plane *planes;
    tsr_view *views;         // of the planes, and then of the scratch
    void **parameters;       // the arguments, which point into the above, and room for the maps
    tsr_choice *choices;     // for each grid
    unsigned char *map_room; // for the most maps that an entry has, and one more to align them
    tsr_workspace workspace;
    int variant; // the one that the scratch and the parameters are laid out for
} tsr_call;

// A block for each combination of steps, with whole clusters along the last window but one. A count
// past the 2^31 - 1 that a launch allows comes out as 2^31.
static inline int64_t tsr_count_blocks(const int64_t *steps, int window_count, int cluster) {
    int64_t blocks = 1, too_many = INT64_C(1) << 31;
    for (int i = 0; i < window_count; i++) {
        int64_t count = steps[i] < too_many ? steps[i] : too_many;
        blocks *= cluster > 1 && i == window_count - 2 ? (count + cluster - 1) / cluster * cluster
                                                       : count;
        blocks = blocks < too_many ? blocks : too_many;
    }
    return blocks;
}

static inline int tsr_choose_variant(const tsr_target *target, const int64_t *values, int grid) {
    const tsr_variant *variant = target->variants, *last = variant + target->variant_count - 1;
    while (variant < last &&
           (values[variant->value] > variant->maximum || !values[variant->grids[grid].when]))
        variant++;
    return (int)(variant - target->variants);
}

// Returns whether any grid has work.
static inline bool tsr_size_grids(const tsr_signature *signature, const tsr_target *target,
                                  const tsr_call *call) {
    bool has_work = false;
    for (int g = 0; g < signature->grid_count; g++) {
        tsr_choice *choice = &call->choices[g];
        choice->variant = tsr_choose_variant(target, call->values, g);
        const tsr_grid *grid = &target->variants[choice->variant].grids[g];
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

// The driver reads as many of a value's low bytes as the kernel takes.
static inline void *tsr_parameter(const tsr_argument *argument, const tsr_call *call) {
    if (argument->kind == TSR_VALUE)
        return &call->values[argument->index];
    if (argument->kind == TSR_POINTER)
        return &call->views[argument->index].address;
    return &call->views[argument->index].strides[argument->dimension];
}

// Lays the scratch and the parameters out for a grid's variant.
static inline void tsr_turn_to(const tsr_signature *signature, const tsr_target *target,
                               tsr_call *call, int grid) {
    if (call->variant == call->choices[grid].variant)
        return;
    call->variant = call->choices[grid].variant;
    const tsr_variant *variant = &target->variants[call->variant];
    tsr_lay_out(variant, call->values, call->workspace.data, call->views + signature->plane_count);
    for (int i = 0; i < signature->argument_count; i++)
        call->parameters[i] = tsr_parameter(&signature->arguments[i], call);
    for (int i = 0; i < variant->hidden_count; i++)
        call->parameters[signature->argument_count + i] = tsr_parameter(&variant->hidden[i], call);
}

static inline CUresult tsr_check_alignment(tsr_report report, const tsr_signature *signature,
                                           const tsr_grid *grid, const tsr_call *call) {
    for (int i = 0; i < signature->argument_count; i++) {
        const tsr_argument *argument = &signature->arguments[i];
        int64_t bits = tsr_bits(call->parameters[i], sizeof bits);
        int needed = grid->alignments[i];
        if (!(bits & (needed - 1)))
            continue;
        if (argument->kind == TSR_POINTER)
            return TSR_REFUSE(report, "%s must be a multiple of %d bytes", argument->name, needed);
        return TSR_REFUSE(report, "%s must be a multiple of %d bytes, but is %lld", argument->name,
                          needed, (long long)bits);
    }
    return CUDA_SUCCESS;
}

// An empty plane has no true map. That counts against the fast entry only if there is another.
static inline CUresult tsr_check_maps(tsr_report report, const tsr_signature *signature,
                                      const tsr_variant *variant, const tsr_grid *grid,
                                      const tsr_view *views) {
    const tsr_entry *entry = &grid->entries[TSR_FAST];
    for (int i = 0; i < entry->map_count; i++) {
        const tsr_map *map = &entry->maps[i];
        const tsr_view *view = &views[map->plane];
        if (view->is_empty && grid->entries[TSR_GENERAL].name)
            return CUDA_ERROR_INVALID_VALUE;
        tsr_map_shape shape;
        tsr_breach breach = tsr_shape_map(view, map->element_bits, &shape);
        int scratch = map->plane - signature->plane_count;
        if (breach.rule)
            return TSR_REFUSE(report, "%s cannot have a tensor map: %s %lld",
                              scratch < 0 ? signature->planes[map->plane].name
                                          : variant->scratch[scratch].type.name,
                              breach.rule, (long long)breach.number);
    }
    return CUDA_SUCCESS;
}

// What bars the fast entry is an error only where there is no general one.
static inline CUresult tsr_choose_entry(tsr_report report, const tsr_signature *signature,
                                        const tsr_variant *variant, const tsr_call *call, int g) {
    tsr_report silent = {report.kernel, NULL, NULL};
    const tsr_grid *grid = &variant->grids[g];
    tsr_choice *choice = &call->choices[g];
    bool is_aligned = tsr_check_alignment(silent, signature, grid, call) == CUDA_SUCCESS;
    bool is_fast =
        is_aligned && tsr_check_maps(silent, signature, variant, grid, call->views) == CUDA_SUCCESS;
    if (!is_fast && !grid->entries[TSR_GENERAL].name)
        return is_aligned ? tsr_check_maps(report, signature, variant, grid, call->views)
                          : tsr_check_alignment(report, signature, grid, call);
    choice->entry = is_fast ? TSR_FAST : TSR_GENERAL;
    choice->shared_bytes =
        grid->entries[choice->entry].shared_bytes - (int)call->values[grid->spare_bytes];
    choice->blocks =
        tsr_count_blocks(choice->steps, grid->window_count, grid->entries[choice->entry].cluster);
    if (choice->blocks > INT32_MAX)
        return TSR_REFUSE(report,
                          "a grid has more than the 2147483647 blocks that a launch allows");
    return CUDA_SUCCESS;
}

// The most that any grid's variant uses. `views` is room for the scratch.
static inline CUresult tsr_count_workspace(tsr_report report, const tsr_signature *signature,
                                           const tsr_target *target, const int64_t *values,
                                           tsr_view *views, size_t *bytes) {
    uint64_t most = 0;
    for (int g = 0, last = -1; signature->most_scratch && g < signature->grid_count; g++) {
        int variant = tsr_choose_variant(target, values, g);
        uint64_t own =
            variant == last ? 0 : tsr_lay_out(&target->variants[variant], values, 0, views);
        most = own > most ? own : most;
        last = variant;
    }
    if (most >= (uint64_t)TSR_TOO_MANY_BYTES)
        return TSR_REFUSE(report, "the workspace would take 2^56 bytes or more");
    *bytes = (size_t)most;
    return CUDA_SUCCESS;
}

// The bytes of workspace that a call with these inputs uses.
static inline CUresult tsr_size_workspace(tsr_report report, const tsr_signature *signature,
                                          const tsr_target *target, int64_t *values,
                                          tsr_view *views, size_t *bytes) {
    TSR_TRY(tsr_check_values(report, signature, target, values));
    return tsr_count_workspace(report, signature, target, values, views, bytes);
}

// All that is left once the values are checked.
static inline CUresult tsr_decide_grids(tsr_report report, const tsr_signature *signature,
                                        const tsr_target *target, tsr_call *call) {
    size_t needed = 0;
    if (!tsr_size_grids(signature, target, call))
        return CUDA_SUCCESS;
    TSR_TRY(tsr_check_planes(report, signature, call->values, call->planes, call->views));
    TSR_TRY(tsr_count_workspace(report, signature, target, call->values,
                                call->views + signature->plane_count, &needed));
    TSR_TRY(tsr_check_workspace(report, signature, call->workspace, needed, call->views));
    if (signature->most_hidden)
        call->values[signature->input_count + TSR_NONCE] = (int64_t)tsr_nonce();
    call->variant = -1;
    for (int g = 0; g < signature->grid_count; g++) {
        if (call->choices[g].blocks == 0)
            continue;
        tsr_turn_to(signature, target, call, g);
        TSR_TRY(tsr_choose_entry(report, signature, &target->variants[call->variant], call, g));
    }
    return CUDA_SUCCESS;
}

// Checks every grid, so that a refused call launches none.
static inline CUresult tsr_decide(tsr_report report, const tsr_signature *signature,
                                  const tsr_target *target, tsr_call *call) {
    TSR_TRY(tsr_check_values(report, signature, target, call->values));
    return tsr_decide_grids(report, signature, target, call);
}
