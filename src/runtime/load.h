// Loading: all that allocates or may wait, and all that can be asked of the driver in advance.
#pragma once

#include "runtime/launch.h"

// Compute capabilities are written as 90 for 9.0. An `a` target runs only on its own, and an `f`
// target on the later ones of its family too.
static inline bool tsr_device_runs(int capability, const char *target) {
    int wanted = 0;
    for (target += sizeof "sm_" - 1; *target >= '0' && *target <= '9'; target++)
        wanted = 10 * wanted + (*target - '0');
    if (*target == 'f' && capability / 10 != wanted / 10)
        return false;
    return *target == 'a' ? capability == wanted : capability >= wanted;
}

typedef struct tsr_device {
    int capability, multiprocessors, shared_bytes;
} tsr_device;

static inline CUresult tsr_current_device(tsr_report report, tsr_device *device) {
    static const CUdevice_attribute attributes[] = {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN};
    int answers[] = {0, 0, 0, 0};
    CUdevice handle = 0;
    TSR_TRY(TSR_CALL(report, cuCtxGetDevice, &handle));
    for (size_t i = 0; i < sizeof answers / sizeof *answers; i++)
        TSR_TRY(TSR_CALL(report, cuDeviceGetAttribute, &answers[i], attributes[i], handle));
    device->capability = 10 * answers[0] + answers[1];
    device->multiprocessors = answers[2];
    device->shared_bytes = answers[3];
    return CUDA_SUCCESS;
}

// A cluster cannot span the chip's groups of multiprocessors, so the driver counts those itself.
static inline CUresult tsr_prepare(tsr_report report, CUmodule module, const tsr_device *device,
                                   const tsr_entry *entry, tsr_function *function) {
    TSR_TRY(TSR_CALL(report, cuModuleGetFunction, &function->handle, module, entry->name));
    TSR_TRY(TSR_CALL(report, cuFuncSetAttribute, function->handle,
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, entry->shared_bytes));
    int count = 0;
    CUlaunchConfig config;
    CUlaunchAttribute attributes[TSR_MOST_ATTRIBUTES];
    tsr_configure(entry, entry->cluster, NULL, &config, attributes);
    if (entry->is_persistent && entry->cluster > 1)
        TSR_TRY(TSR_CALL(report, cuOccupancyMaxActiveClusters, &count, function->handle, &config));
    else if (entry->is_persistent)
        TSR_TRY(TSR_CALL(report, cuOccupancyMaxActiveBlocksPerMultiprocessor, &count,
                         function->handle, entry->threads, (size_t)entry->shared_bytes));
    function->resident_blocks =
        (int64_t)count * (entry->cluster > 1 ? entry->cluster : device->multiprocessors);
    return CUDA_SUCCESS;
}

static inline CUresult tsr_load_code(tsr_report report, const tsr_target *target,
                                     CUmodule *module) {
    char log[400] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the number as a pointer.
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
    CUresult result =
        TSR_CALL(report, cuModuleLoadDataEx, module, target->code, 2, options, values);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION && target->oldest_cuda)
        tsr_explain(report, "the %s code needs a driver for CUDA %s or later", target->name,
                    target->oldest_cuda);
    else if (result != CUDA_SUCCESS && *log)
        tsr_explain(report, "the driver refused the %s code with error %d: %s", target->name,
                    (int)result, log);
    return result;
}

// What `print` writes goes into a circular buffer, of 1 MiB unless it is raised before the code is
// loaded. The driver refuses that once any kernel in the context has printed, and the kernel then
// has to make do.
static inline CUresult tsr_make_room_to_print(tsr_report report) {
    size_t bytes = 0, wanted = (size_t)256 << 20;
    TSR_TRY(TSR_CALL(report, cuCtxGetLimit, &bytes, CU_LIMIT_PRINTF_FIFO_SIZE));
    CUresult result = bytes < wanted
                          ? TSR_DRIVER(report, cuCtxSetLimit)(CU_LIMIT_PRINTF_FIFO_SIZE, wanted)
                          : CUDA_SUCCESS;
    if (result == CUDA_ERROR_INVALID_VALUE)
        return CUDA_SUCCESS;
    return tsr_outcome(report, "cuCtxSetLimit", result);
}

static inline CUresult tsr_load_target(tsr_report report, const tsr_device *device,
                                       const tsr_signature *signature, const tsr_target *target,
                                       CUmodule *module, tsr_function *functions) {
    int count = tsr_entry_count(signature, target);
    for (int i = 0; i < count; i++) {
        int needed = tsr_entry_at(signature, target, i)->shared_bytes;
        if (needed > device->shared_bytes) {
            tsr_explain(report, "the %s code needs %d bytes of shared memory, and sm_%d has %d",
                        target->name, needed, device->capability, device->shared_bytes);
            return CUDA_ERROR_NO_BINARY_FOR_GPU;
        }
    }
    TSR_TRY(tsr_load_code(report, target, module));
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < count && result == CUDA_SUCCESS; i++) {
        const tsr_entry *entry = tsr_entry_at(signature, target, i);
        if (entry->name)
            result = tsr_prepare(report, *module, device, entry, &functions[i]);
    }
    if (result != CUDA_SUCCESS)
        TSR_DRIVER(report, cuModuleUnload)(*module);
    return result;
}

// Takes the newest target that the device runs, that fits it, and that its driver can read.
static inline CUresult tsr_open(tsr_report report, const tsr_signature *signature,
                                tsr_module *module, tsr_function *functions) {
    tsr_error reason = {""};
    tsr_report attempt = {report.kernel, &reason, report.driver};
    tsr_device device = {0, 0, 0};
    TSR_TRY(TSR_CALL(report, cuCtxGetCurrent, &module->context));
    if (!module->context) {
        tsr_explain(report, "this thread has no current context");
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    TSR_TRY(tsr_current_device(report, &device));
    TSR_TRY(TSR_CALL(report, cuDriverGetVersion, &module->driver_version));
    module->multiprocessors = device.multiprocessors;
    if (signature->prints)
        TSR_TRY(tsr_make_room_to_print(report));
    CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
    tsr_explain(attempt, "the device is sm_%d, and the code is only for %s", device.capability,
                signature->target_names);
    for (int i = signature->target_count - 1; i >= 0; i--) {
        const tsr_target *target = &signature->targets[i];
        if (!tsr_device_runs(device.capability, target->name))
            continue;
        result = tsr_load_target(attempt, &device, signature, target, &module->handle, functions);
        if (result == CUDA_SUCCESS) {
            module->signature = signature;
            module->target = target;
            return result;
        }
        if (result != CUDA_ERROR_NO_BINARY_FOR_GPU && result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
            break;
    }
    if (report.error)
        *report.error = reason;
    return result;
}

// Works whichever context is current, and does nothing to a module that is not loaded.
static inline CUresult tsr_close(tsr_report report, tsr_module *module) {
    if (!module->target)
        return CUDA_SUCCESS;
    module->target = NULL;
    CUcontext popped = NULL;
    TSR_TRY(TSR_CALL(report, cuCtxPushCurrent, module->context));
    CUresult result = TSR_CALL(report, cuModuleUnload, module->handle);
    TSR_TRY(TSR_CALL(report, cuCtxPopCurrent, &popped));
    return result;
}
