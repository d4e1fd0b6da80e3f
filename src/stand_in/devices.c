// The GPUs that the stand-in poses as.
#include "stand_in/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DRIVER_VERSION = 13000 };

static Device devices[MAX_DEVICES];
static int device_count;
static bool is_listed, is_initialized;

// Of "sm_90" or "sm_90a", before a comma or the end; else 0.
static int read_capability(const char *word) {
    if (strncmp(word, "sm_", 3) != 0)
        return 0;
    char *end;
    long capability = strtol(word + 3, &end, 10);
    size_t digits = strspn(word + 3, "0123456789"), suffix = strcspn(end, ",");
    bool is_plain = suffix == 0 || (suffix == 1 && strchr("af", *end));
    return (digits == 2 || digits == 3) && is_plain ? (int)capability : 0;
}

// A GPU that is not a target has the limits of the nearest one below it, or else of the oldest.
static void add_device(int capability, int multiprocessors) {
    Device device = {capability, &targets[0], multiprocessors};
    for (int i = 0; i < TARGET_COUNT; i++)
        if (read_capability(targets[i].name) <= capability)
            device.limits = &targets[i];
    const char *mebibytes = getenv("TENSORC_STAND_IN_MIB");
    device.memory_bytes =
        mebibytes ? strtoull(mebibytes, NULL, 10) << 20 : (uint64_t)device.limits->global_bytes;
    devices[device_count++] = device;
}

static CudaResult list_devices(const char *list) {
    const char *asked = getenv("TENSORC_STAND_IN_SMS");
    char *end = NULL;
    long multiprocessors = asked && *asked ? strtol(asked, &end, 10) : MULTIPROCESSORS;
    REQUIRE(multiprocessors >= 1 && multiprocessors <= MAX_MULTIPROCESSORS && !(end && *end),
            INVALID_VALUE, "TENSORC_STAND_IN_SMS must be 1 to %d, and not `%s`",
            MAX_MULTIPROCESSORS, asked);
    device_count = 0;
    bool is_all = strcmp(list, "all") == 0;
    for (int i = 0; is_all && i < TARGET_COUNT; i++)
        add_device(read_capability(targets[i].name), (int)multiprocessors);
    for (const char *at = is_all || strcmp(list, "none") == 0 ? "" : list; *at; at += *at == ',') {
        int capability = read_capability(at);
        REQUIRE(capability && device_count < MAX_DEVICES, INVALID_VALUE,
                "the devices are `all`, `none`, or up to %d such as `sm_80,sm_90a`, and not `%s`",
                MAX_DEVICES, list);
        add_device(capability, (int)multiprocessors);
        at += strcspn(at, ",");
    }
    is_listed = true;
    return CUDA_OK;
}

CudaResult tensorc_stand_in_configure(const char *list) {
    ENTER();
    keep_quiet();
    REQUIRE_POINTER(list);
    REQUIRE(!is_initialized, ILLEGAL_STATE, "the devices cannot change after cuInit");
    is_listed = false;
    return list_devices(list);
}

CudaResult cuInit(unsigned flags) {
    ENTER();
    REQUIRE(flags == 0, INVALID_VALUE, "the flags must be 0");
    const char *list = getenv("TENSORC_DEVICES");
    TRY(is_listed ? CUDA_OK : list_devices(list && *list ? list : "sm_90a"));
    is_initialized = device_count > 0;
    return is_initialized ? CUDA_OK : NO_DEVICE;
}

CudaResult driver_check(void) {
    return is_initialized ? CUDA_OK : REFUSE(NOT_INITIALIZED, "cuInit has not succeeded");
}

CudaResult device_find(int ordinal, Device **device) {
    *device = devices;
    TRY(driver_check());
    REQUIRE(ordinal >= 0 && ordinal < device_count, INVALID_DEVICE,
            "there is no device %d among %d", ordinal, device_count);
    *device += ordinal;
    return CUDA_OK;
}

int device_ordinal(const Device *device) {
    return (int)(device - devices);
}

CudaResult cuDriverGetVersion(int *version) {
    ENTER();
    REQUIRE_POINTER(version);
    *version = DRIVER_VERSION;
    return CUDA_OK;
}

CudaResult cuDeviceGetCount(int *count) {
    ENTER();
    TRY(driver_check());
    REQUIRE_POINTER(count);
    *count = device_count;
    return CUDA_OK;
}

// Starts a call that writes `answer` about a device.
#define ENTER_DEVICE(ordinal, answer)                                                              \
    ENTER();                                                                                       \
    Device *device;                                                                                \
    TRY(device_find(ordinal, &device));                                                            \
    REQUIRE_POINTER(answer)

CudaResult cuDeviceGet(int *handle, int ordinal) {
    ENTER_DEVICE(ordinal, handle);
    *handle = ordinal;
    return CUDA_OK;
}

CudaResult cuDeviceGetName(char *name, int length, int ordinal) {
    ENTER_DEVICE(ordinal, name);
    REQUIRE(length > 0, INVALID_VALUE, "the length is %d", length);
    snprintf(name, length, "the simulator (not a GPU)");
    return CUDA_OK;
}

CudaResult cuDeviceTotalMem(size_t *bytes, int ordinal) {
    ENTER_DEVICE(ordinal, bytes);
    *bytes = device->memory_bytes;
    return CUDA_OK;
}

CudaResult cuDeviceGetAttribute(int *value, unsigned attribute, int ordinal) {
    ENTER_DEVICE(ordinal, value);
    const struct {
        unsigned attribute;
        int64_t value;
    } rows[] = {{CUDA_DEVICE_BLOCK_THREADS, BLOCK_THREADS},
                {CUDA_DEVICE_BLOCK_X, BLOCK_THREADS},
                {CUDA_DEVICE_BLOCK_Y, BLOCK_THREADS},
                {CUDA_DEVICE_BLOCK_Z, BLOCK_Z},
                {CUDA_DEVICE_GRID_X, INT32_MAX},
                {CUDA_DEVICE_GRID_Y, GRID_YZ},
                {CUDA_DEVICE_GRID_Z, GRID_YZ},
                {CUDA_DEVICE_PLAIN_SHARED_BYTES, SHARED_WITHOUT_OPT_IN},
                {CUDA_DEVICE_WARP_SIZE, WARP_SIZE},
                {CUDA_DEVICE_MULTIPROCESSORS, device->multiprocessors},
                {CUDA_DEVICE_L2_BYTES, L2_BYTES},
                {CUDA_DEVICE_UNIFIED_ADDRESSING, true},
                {CUDA_DEVICE_MAJOR, device->capability / 10},
                {CUDA_DEVICE_MINOR, device->capability % 10},
                {CUDA_DEVICE_SM_SHARED_BYTES, device->limits->shared_bytes_per_sm},
                {CUDA_DEVICE_SHARED_BYTES, device->limits->shared_bytes_per_block}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].attribute == attribute) {
            *value = (int)rows[i].value;
            return CUDA_OK;
        }
    return REFUSE(NOT_SUPPORTED, "the stand-in lacks attribute %u", attribute);
}
