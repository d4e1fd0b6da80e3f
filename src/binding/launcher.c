// libtensorc_launcher.so: the launcher of runtime/, for python/tensorc/_launcher.py to call through
// ctypes. It knows nothing of Python, so one build serves every release of that.
#include "runtime/signature.h"

#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

// One kernel, loaded in one context.
typedef struct Launcher {
    Arena arena;
    Driver driver;
    tsr_module module;
    tsr_function *functions;
} Launcher;

// Any array: it need have no dense dimension, and its strides, in bytes, may be negative.
typedef struct Strided {
    uint64_t address;
    int64_t element_bytes, rank, sizes[TSR_MAX_RANK], strides[TSR_MAX_RANK];
} Strided;

// A call without its stream and its addresses, whose formulas are worked out once.
typedef struct Recording {
    Arena arena;
    const Launcher *launcher;
    int64_t *values;
    tsr_plane *planes; // each has the number of its address in place of that
    size_t workspace_bytes;
} Recording;

// The workspace's address comes last, if there is one.
typedef struct Replay {
    const Recording *recording;
    CUstream stream;
    uint64_t count;
    CUdeviceptr addresses[];
} Replay;

// Loads `ptx` into the current context. `library` is the driver's handle from dlopen, and `kernel`
// is one kernel of a manifest, whose last target is that of the code. Returns NULL on failure.
EXPORTED Launcher *tensorc_launcher_open(void *library, const char *kernel, const char *ptx,
                                         tsr_error *error);
// Leaves the code to its context.
EXPORTED void tensorc_launcher_free(Launcher *launcher);
// `arguments` has the extents and the scalars' bits, as int64_t, and then a tsr_plane for each
// plane. Returns NULL if it refuses them. The launcher must outlive the recording.
EXPORTED Recording *tensorc_record(const Launcher *launcher, const char *arguments);
EXPORTED size_t tensorc_recording_workspace(const Recording *recording);
EXPORTED void tensorc_recording_free(Recording *recording);
// Works whichever context is current.
EXPORTED int tensorc_replay(const Replay *replay);
// Why one of those last failed in this thread. It does not name the kernel.
EXPORTED const char *tensorc_launch_message(void);
EXPORTED bool tensorc_device_runs(int capability, const char *target);
// Whether two arrays that are not empty may share a byte. If `b` is NULL, two elements of `a`.
EXPORTED bool tensorc_arrays_overlap(const Strided *a, const Strided *b);

enum { LAUNCHED, ARGUMENTS_REFUSED, DRIVER_FAILED };

static CUresult load(Launcher *launcher, void *library, const char *kernel, const char *ptx,
                     tsr_error *error) {
    Arena *arena = &launcher->arena;
    tsr_report report = {"tensorc", error, &launcher->driver};
    const char *missing = driver_bind(library, &launcher->driver);
    if (missing)
        return TSR_REFUSE(report, "the CUDA driver lacks %s; it must be for CUDA 12.0 or later",
                          missing);
    json_t *document = json_loads(kernel, 0, NULL);
    const tsr_signature *signature = signature_read(arena, document);
    json_decref(document);
    if (!signature || signature->target_count == 0)
        return TSR_REFUSE(report, "the kernel's manifest is damaged");
    signature = signature_with_code(arena, signature, ptx);
    report.kernel = signature->name;
    launcher->functions =
        ARENA_ARRAY(arena, tsr_function, tsr_entry_count(signature, signature->targets));
    return tsr_open(report, signature, &launcher->module, launcher->functions);
}

Launcher *tensorc_launcher_open(void *library, const char *kernel, const char *ptx,
                                tsr_error *error) {
    Arena arena = {0};
    Launcher *launcher = ARENA_NEW(&arena, Launcher);
    launcher->arena = arena;
    if (load(launcher, library, kernel, ptx, error) == CUDA_SUCCESS)
        return launcher;
    tensorc_launcher_free(launcher);
    return NULL;
}

void tensorc_launcher_free(Launcher *launcher) {
    Arena arena = launcher->arena;
    arena_free(&arena);
}

static CUresult start_in_context(tsr_report report, const Launcher *launcher, tsr_call *call,
                                 CUstream stream) {
    const tsr_module *module = &launcher->module;
    TSR_TRY(TSR_CALL(report, cuCtxPushCurrent, module->context));
    CUresult result = tsr_start_all(report, module, launcher->functions, call, stream);
    launcher->driver.cuCtxPopCurrent(&(CUcontext){NULL});
    return result;
}

static _Thread_local tsr_error launch_error;

Recording *tensorc_record(const Launcher *launcher, const char *arguments) {
    const tsr_module *module = &launcher->module;
    const tsr_signature *signature = module->signature;
    size_t input_bytes = signature->input_count * sizeof(int64_t), bytes = 0;
    Arena arena = {0};
    int64_t *values = ARENA_ARRAY(&arena, int64_t, signature_value_count(signature));
    memcpy(values, arguments, input_bytes);
    tsr_view views[signature->most_scratch + 1];
    tsr_report report = {NULL, &launch_error};
    bool is_refused = tsr_ask_workspace(report, module, values, views, &bytes);
    tsr_supply(signature, values, module->multiprocessors, bytes > 0);
    if (is_refused || tsr_check_values(report, signature, module->target, values)) {
        arena_free(&arena);
        return NULL;
    }
    tsr_plane *planes =
        arena_copy(&arena, arguments + input_bytes, signature->plane_count * sizeof *planes);
    Recording *recording = ARENA_NEW(&arena, Recording);
    *recording = (Recording){arena, launcher, values, planes, bytes};
    return recording;
}

size_t tensorc_recording_workspace(const Recording *recording) {
    return recording->workspace_bytes;
}

void tensorc_recording_free(Recording *recording) {
    Arena arena = recording->arena;
    arena_free(&arena);
}

// Each list has a spare item, because C has no empty ones.
int tensorc_replay(const Replay *replay) {
    const Recording *recording = replay->recording;
    const Launcher *launcher = recording->launcher;
    const tsr_signature *signature = launcher->module.signature;
    int64_t values[signature_value_count(signature)];
    tsr_plane planes[signature->plane_count + 1];
    tsr_view views[signature_view_count(signature) + 1];
    void *parameters[signature_parameter_count(signature) + 1];
    tsr_choice choices[signature->grid_count + 1];
    unsigned char map_room[(signature->most_maps + 1) * sizeof(CUtensorMap)];
    memset(choices, 0, sizeof choices);
    memcpy(values, recording->values, sizeof values);
    for (int i = 0; i < signature->plane_count; i++) {
        planes[i] = recording->planes[i];
        planes[i].data = replay->addresses[planes[i].data];
    }
    size_t bytes = recording->workspace_bytes;
    tsr_workspace workspace = {bytes ? replay->addresses[replay->count - 1] : 0, bytes};
    tsr_call call = {values, planes, views, parameters, choices, map_room, workspace};
    tsr_report report = {NULL, &launch_error, &launcher->driver};
    if (tsr_decide_grids(report, signature, launcher->module.target, &call) != CUDA_SUCCESS)
        return ARGUMENTS_REFUSED;
    return start_in_context(report, launcher, &call, replay->stream) ? DRIVER_FAILED : LAUNCHED;
}

const char *tensorc_launch_message(void) {
    return launch_error.message;
}

bool tensorc_device_runs(int capability, const char *target) {
    return tsr_device_runs(capability, target);
}

static tsr_view view_of(const Strided *array) {
    tsr_view view = {array->address, .rank = (int)array->rank, .row_bytes = array->element_bytes};
    for (int d = 0; d < view.rank; d++) {
        view.sizes[d] = array->sizes[d];
        view.strides[d] = llabs(array->strides[d]);
        if (array->strides[d] < 0)
            view.address -= (uint64_t)((view.sizes[d] - 1) * view.strides[d]);
    }
    view.end = tsr_view_end(&view);
    return view;
}

bool tensorc_arrays_overlap(const Strided *a, const Strided *b) {
    tsr_view first = view_of(a), second = view_of(b ? b : a);
    if (b)
        return tsr_views_overlap(&first, &second) != TSR_APART;
    for (int d = 0; d < first.rank; d++)
        if (tsr_rows_overlap(&first, d) != TSR_APART)
            return true;
    return false;
}
