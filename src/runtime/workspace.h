// The workspace: where a variant's scratch planes lie in it, and the values that go with it.
#pragma once

#include "runtime/planes.h"

// A workspace may hold anything, so what a kernel counts there is tagged with this. Steps of the
// golden ratio make it unlike ordinary data, and each copy of the counter starts elsewhere.
static inline uint64_t tsr_nonce(void) {
    static uint64_t calls;
#ifdef __GNUC__
    uint64_t count = __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
#else
    uint64_t count = ++calls; // calls that race have different workspaces
#endif
    uint64_t start = (uint64_t)(uintptr_t)&calls * UINT64_C(0xBF58476D1CE4E5B9) >> 16;
    uint64_t nonce = (start + count * UINT64_C(0x9E3779B97F4B)) << 16;
    return nonce ? nonce : UINT64_C(1) << 63;
}

// The inputs that follow the caller's.
static inline void tsr_supply(const tsr_signature *signature, int64_t *values, int multiprocessors,
                              bool may_split) {
    int64_t *hidden = values + signature->input_count;
    hidden[TSR_SPLIT_SMS] = may_split ? multiprocessors : 0;
    hidden[TSR_SMS] = multiprocessors;
    hidden[TSR_NONCE] = 0;
}

// NOLINTBEGIN(clang-analyzer-security.ArrayBound): a call has a view for each scratch plane

// Gives the view its strides, and `end` its bytes. Too many come out as TSR_TOO_MANY_BYTES.
static inline void tsr_measure_scratch(const tsr_scratch *scratch, const int64_t *values,
                                       tsr_view *view) {
    tsr_measure(&scratch->type, values, view);
    int64_t bytes = view->is_empty ? 0 : tsr_round_up(view->row_bytes, TSR_ROW_BYTES);
    for (int d = view->rank - 1; d >= 0; d--) {
        view->strides[d] = bytes;
        bool fits = (double)bytes * (double)view->sizes[d] < (double)TSR_TOO_MANY_BYTES;
        bytes = fits ? bytes * view->sizes[d] : TSR_TOO_MANY_BYTES;
    }
    view->end = (uint64_t)bytes;
}

// Lays the slots out from `base`, and gives their bytes, or at least TSR_TOO_MANY_BYTES. `views`
// are those of the scratch planes.
static inline uint64_t tsr_lay_out(const tsr_variant *variant, const int64_t *values, uint64_t base,
                                   tsr_view *views) {
    uint64_t bytes = 0;
    for (int slot = 0; slot < variant->slot_count && bytes < (uint64_t)TSR_TOO_MANY_BYTES; slot++) {
        int64_t largest = 0;
        for (int p = 0; p < variant->scratch_count; p++) {
            tsr_view *view = &views[p];
            if (variant->scratch[p].slot != slot)
                continue;
            tsr_measure_scratch(&variant->scratch[p], values, view);
            largest = (int64_t)view->end > largest ? (int64_t)view->end : largest;
            view->address = view->is_empty ? 0 : base + bytes;
            view->end += view->address;
        }
        bytes += (uint64_t)tsr_round_up(largest, TSR_SLOT_BYTES);
    }
    return bytes;
}

// NOLINTEND(clang-analyzer-security.ArrayBound)

// `views` has the caller's planes.
static inline CUresult tsr_check_workspace(tsr_report report, const tsr_signature *signature,
                                           tsr_workspace workspace, size_t needed,
                                           const tsr_view *views) {
    if (needed == 0)
        return CUDA_SUCCESS;
    if (!workspace.data || workspace.bytes < needed)
        return TSR_REFUSE(report, "it needs a workspace of %llu bytes, and has %llu",
                          (unsigned long long)needed,
                          workspace.data ? (unsigned long long)workspace.bytes : 0);
    if (workspace.data % TSR_ROW_BYTES)
        return TSR_REFUSE(report, "the workspace's address must be a multiple of %d bytes",
                          TSR_ROW_BYTES);
    tsr_view whole = {workspace.data, workspace.data + needed, 0, {0}, {0}, 0, 0, false};
    whole.row_bytes = (int64_t)needed;
    for (int p = 0; p < signature->plane_count; p++)
        if (tsr_views_overlap(&whole, &views[p]) != TSR_APART)
            return TSR_REFUSE(report, "the workspace must not overlap %s",
                              signature->planes[p].name);
    return CUDA_SUCCESS;
}
