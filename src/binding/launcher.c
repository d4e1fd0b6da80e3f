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

typedef struct Replay {
    const Launcher *launcher;
    CUstream stream;
    uint64_t address_count, workspace_bytes; // the workspace's address is the last
} Replay;

// Loads `ptx` into the current context. `library` is the driver's handle from dlopen, and `kernel`
// is one kernel of a manifest, whose last target is that of the code. Returns NULL on failure.
EXPORTED Launcher *tensorc_launcher_open(void *library, const char *kernel, const char *ptx,
                                         tsr_error *error);
// Leaves the code to its context.
EXPORTED void tensorc_launcher_free(Launcher *launcher);
// Works whichever context is current. `arguments` has the extents and the scalars' bits, as
// int64_t, and then a tsr_plane for each plane. The error does not name the kernel.
EXPORTED int tensorc_launcher_launch(const Launcher *launcher, const char *arguments,
                                     CUdeviceptr workspace, size_t bytes, CUstream stream,
                                     tsr_error *error);
// Launches as an earlier call did, on other memory. A Replay is followed by the addresses that it
// counts, for each plane the number of its address as an int64_t, and the `arguments` of that call.
EXPORTED int tensorc_launcher_replay(const char *replay);
// Why this thread's last replay failed.
EXPORTED const char *tensorc_replay_message(void);
// The bytes of workspace for those arguments, of which it reads no plane; -1 if it refuses them.
EXPORTED int64_t tensorc_launcher_workspace(const Launcher *launcher, const char *arguments,
                                            tsr_error *error);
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

// Each list has a spare item, because C has no empty ones.
int tensorc_launcher_launch(const Launcher *launcher, const char *arguments, CUdeviceptr workspace,
                            size_t bytes, CUstream stream, tsr_error *error) {
    const tsr_signature *signature = launcher->module.signature;
    int64_t values[signature_value_count(signature) + 1];
    tsr_plane planes[signature->plane_count + 1];
    tsr_view views[signature_view_count(signature) + 1];
    void *parameters[signature_parameter_count(signature) + 1];
    tsr_choice choices[signature->grid_count + 1];
    unsigned char map_room[(signature->most_maps + 1) * sizeof(CUtensorMap)];
    size_t input_bytes = signature->input_count * sizeof *values;
    memset(choices, 0, sizeof choices);
    memcpy(values, arguments, input_bytes);
    memcpy(planes, arguments + input_bytes, signature->plane_count * sizeof *planes);
    tsr_call call = {values, planes, views, parameters, choices, map_room, {workspace, bytes}};
    tsr_supply(signature, values, launcher->module.multiprocessors, workspace != 0);
    tsr_report report = {NULL, error, &launcher->driver};
    if (tsr_decide(report, signature, launcher->module.target, &call) != CUDA_SUCCESS)
        return ARGUMENTS_REFUSED;
    return start_in_context(report, launcher, &call, stream) ? DRIVER_FAILED : LAUNCHED;
}

static _Thread_local tsr_error replay_error;

static uint64_t word_at(const char *words, uint64_t index) {
    uint64_t word;
    memcpy(&word, words + index * sizeof word, sizeof word);
    return word;
}

int tensorc_launcher_replay(const char *replay) {
    Replay head;
    memcpy(&head, replay, sizeof head);
    const tsr_signature *signature = head.launcher->module.signature;
    const char *addresses = replay + sizeof head;
    const char *order = addresses + head.address_count * sizeof(uint64_t);
    size_t input_bytes = signature->input_count * sizeof(int64_t);
    char arguments[input_bytes + (signature->plane_count + 1) * sizeof(tsr_plane)];
    memcpy(arguments, order + signature->plane_count * sizeof(uint64_t),
           sizeof arguments - sizeof(tsr_plane));
    for (int i = 0; i < signature->plane_count; i++) // a plane starts with its address
        memcpy(arguments + input_bytes + i * sizeof(tsr_plane),
               addresses + word_at(order, i) * sizeof(uint64_t), sizeof(uint64_t));
    CUdeviceptr workspace = head.workspace_bytes ? word_at(addresses, head.address_count - 1) : 0;
    return tensorc_launcher_launch(head.launcher, arguments, workspace, head.workspace_bytes,
                                   head.stream, &replay_error);
}

const char *tensorc_replay_message(void) {
    return replay_error.message;
}

int64_t tensorc_launcher_workspace(const Launcher *launcher, const char *arguments,
                                   tsr_error *error) {
    const tsr_signature *signature = launcher->module.signature;
    int64_t values[signature_value_count(signature)];
    tsr_view views[signature->most_scratch + 1];
    memcpy(values, arguments, signature->input_count * sizeof *values);
    size_t bytes;
    tsr_report report = {NULL, error};
    return tsr_ask_workspace(report, &launcher->module, values, views, &bytes) ? -1
                                                                               : (int64_t)bytes;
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
