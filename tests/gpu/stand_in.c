// A libcuda.so.1 that runs kernels in the simulator, and refuses what the driver's documentation
// forbids. It has one device, context and stream. Its clock ticks a nanosecond for each simulated
// warp instruction, which says nothing about a GPU.
//
//   STAND_IN_DEVICE   the compute capability, such as 86, or 0 for no device; the default is 90
//   STAND_IN_HANG     if set, waiting never ends, as when a kernel deadlocks
//   STAND_IN_TRACE    if set, launches, maps, fills and events are listed on standard error
#include "run/driver.h"
#include "sim/sim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define EXPORT(name, version, ...)                                                                 \
    __attribute__((visibility("default"))) CudaResult name(__VA_ARGS__) __asm__(#name version);
CUDA_FUNCTIONS(EXPORT)

// clang-format off
#define ERRORS(X)                                                                                  \
    X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(NO_DEVICE, 100)                \
    X(INVALID_DEVICE, 101) X(INVALID_CONTEXT, 201) X(INVALID_PTX, 218) X(INVALID_HANDLE, 400)      \
    X(NOT_FOUND, 500) X(NOT_READY, 600) X(LAUNCH_FAILED, 719) X(NOT_SUPPORTED, 801)                \
    X(INVALID_CLUSTER_SIZE, 912)
// clang-format on
#define ERROR_CONSTANT(name, value) name = (value),
#define ERROR_ROW(name, value) {value, "CUDA_ERROR_" #name},
enum { ERRORS(ERROR_CONSTANT) };

enum {
    MULTIPROCESSORS = 3,
    MEMORY_BYTES = 64 << 20,
    L2_BYTES = 64 << 10,
    SHARED_WITHOUT_OPT_IN = 48 << 10,
    RESERVED_SHARED_BYTES = 1024,
    MAX_PARAM_BYTES = 4096,
    MAX_CLUSTER = 8,
};

struct CUctx_st {
    int retained;
    bool is_current;
    CudaResult fault; // of a kernel: it shows at the next wait, and from then on
    bool has_shown_fault;
    uint64_t clock, waits, allocated;
    Vec(SimBuffer) buffers;
};

struct CUmod_st {
    const char *ptx;
    const SimModule *module;
};

struct CUfunc_st {
    const SimModule *module;
    const char *name;
    Vec(size_t) param_sizes;
    unsigned shared_limit;
};

struct CUevent_st {
    bool is_recorded;
    uint64_t clock, waits;
};

static Arena arena;
static int capability; // 0 until cuInit finds the device
static struct CUctx_st context;

#define REQUIRE(condition, error)                                                                  \
    if (!(condition))                                                                              \
    return (fprintf(stderr, "stand-in: %s needs %s\n", __func__, #condition), (error))
#define REQUIRE_DEVICE(device)                                                                     \
    REQUIRE(capability, NOT_INITIALIZED);                                                          \
    REQUIRE((device) == 0, INVALID_DEVICE)
#define REQUIRE_CONTEXT()                                                                          \
    REQUIRE(context.retained &&context.is_current, INVALID_CONTEXT);                               \
    REQUIRE(!context.has_shown_fault, context.fault)
#define TRACE(...) (getenv("STAND_IN_TRACE") ? fprintf(stderr, "trace: " __VA_ARGS__) : 0)

static int shared_per_block(void) {
    return (capability == 80 ? 163 : capability == 90 || capability == 100 ? 227 : 99) << 10;
}

CudaResult cuInit(unsigned flags) {
    const char *device = getenv("STAND_IN_DEVICE");
    REQUIRE(flags == 0, INVALID_VALUE);
    capability = device ? (int)strtol(device, NULL, 10) : 90;
    return capability ? CUDA_OK : NO_DEVICE;
}

CudaResult cuGetErrorName(CudaResult error, const char **name) {
    static const struct {
        CudaResult error;
        const char *name;
    } rows[] = {ERRORS(ERROR_ROW)};
    *name = NULL;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].error == error)
            *name = rows[i].name;
    return *name ? CUDA_OK : INVALID_VALUE;
}

CudaResult cuDeviceGetCount(int *count) {
    REQUIRE(capability, NOT_INITIALIZED);
    *count = 1;
    return CUDA_OK;
}

CudaResult cuDeviceGet(int *device, int ordinal) {
    REQUIRE_DEVICE(ordinal);
    *device = 0;
    return CUDA_OK;
}

CudaResult cuDeviceGetName(char *name, int length, int device) {
    REQUIRE_DEVICE(device);
    snprintf(name, length, "the simulator (not a GPU)");
    return CUDA_OK;
}

CudaResult cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    const int values[] = {[CUDA_DEVICE_MULTIPROCESSORS] = MULTIPROCESSORS,
                          [CUDA_DEVICE_L2_BYTES] = L2_BYTES,
                          [CUDA_DEVICE_MAJOR] = capability / 10,
                          [CUDA_DEVICE_MINOR] = capability % 10,
                          [CUDA_DEVICE_SHARED_BYTES] = shared_per_block()};
    REQUIRE_DEVICE(device);
    REQUIRE(attribute < COUNT_OF(values), INVALID_VALUE);
    *value = values[attribute];
    return CUDA_OK;
}

CudaResult cuDevicePrimaryCtxRetain(CudaContext *retained, int device) {
    REQUIRE_DEVICE(device);
    context.retained++;
    *retained = &context;
    return CUDA_OK;
}

CudaResult cuDevicePrimaryCtxRelease(int device) {
    REQUIRE_DEVICE(device);
    REQUIRE(context.retained, INVALID_CONTEXT);
    if (--context.retained == 0) {
        context = (struct CUctx_st){0};
        arena_free(&arena);
    }
    return CUDA_OK;
}

CudaResult cuCtxSetCurrent(CudaContext current) {
    REQUIRE(!current || (current == &context && context.retained), INVALID_CONTEXT);
    context.is_current = current;
    return CUDA_OK;
}

CudaResult cuCtxSynchronize(void) {
    REQUIRE_CONTEXT();
    while (getenv("STAND_IN_HANG"))
        pause();
    context.waits++;
    context.has_shown_fault = context.fault;
    return context.fault;
}

// Returns NULL, or why this device cannot run the module.
static const char *check_target(const SimModule *module) {
    char *suffix;
    long wanted = strtol(sim_target(module) + strlen("sm_"), &suffix, 10);
    return wanted > capability || (*suffix && wanted != capability) ? "wrong .target" : NULL;
}

CudaResult cuModuleLoadDataEx(CudaModule *loaded, const void *image, unsigned option_count,
                              unsigned *options, void **values) {
    REQUIRE_CONTEXT();
    REQUIRE(option_count == 2 && options[0] == CUDA_JIT_LOG && options[1] == CUDA_JIT_LOG_BYTES,
            NOT_SUPPORTED);
    const char *error, *ptx = arena_strndup(&arena, image, strlen(image));
    const SimModule *module = sim_load(&arena, "module", ptx, strlen(ptx), &error);
    if (module)
        error = check_target(module);
    if (error) {
        snprintf(values[0], (size_t)values[1], "%s", error);
        return INVALID_PTX;
    }
    *loaded = ARENA_NEW(&arena, struct CUmod_st);
    **loaded = (struct CUmod_st){ptx, module};
    return CUDA_OK;
}

// Of a declaration such as ".param .u64 .ptr .align 1 x" or ".param .align 64 .b8 map[128]".
static size_t param_size(const char *declaration) {
    const char *type = declaration, *length = strchr(declaration, '[');
    while (!strchr("bsuf", type[1]) || type[2] < '1' || type[2] > '9')
        type = strchr(type + 1, '.');
    return strtoul(type + 2, NULL, 10) / 8 * (length ? strtoul(length + 1, NULL, 10) : 1);
}

CudaResult cuModuleGetFunction(CudaFunction *found, CudaModule module, const char *name) {
    REQUIRE_CONTEXT();
    const char *at = strstr(module->ptx, arena_printf(&arena, ".entry %s(", name));
    REQUIRE(at, NOT_FOUND);
    CudaFunction function = *found = ARENA_NEW(&arena, struct CUfunc_st);
    *function = (struct CUfunc_st){module->module, arena_printf(&arena, "%s", name),
                                   .shared_limit = SHARED_WITHOUT_OPT_IN};
    const char *list = arena_strndup(&arena, at, strcspn(at, ")"));
    for (at = list; (at = strstr(at, ".param ")); at++)
        VEC_PUSH(&arena, &function->param_sizes,
                 param_size(arena_strndup(&arena, at, strcspn(at, ","))));
    return CUDA_OK;
}

CudaResult cuFuncSetAttribute(CudaFunction function, unsigned attribute, int value) {
    REQUIRE_CONTEXT();
    REQUIRE(attribute == CUDA_FUNCTION_SHARED_BYTES, NOT_SUPPORTED);
    REQUIRE(value >= 0 && value <= shared_per_block(), INVALID_VALUE);
    function->shared_limit = value;
    return CUDA_OK;
}

// At most two blocks fit a multiprocessor.
CudaResult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, CudaFunction function,
                                                       int threads, size_t shared_bytes) {
    REQUIRE_CONTEXT();
    REQUIRE(threads > 0 && shared_bytes <= function->shared_limit, INVALID_VALUE);
    *count = 2 * shared_bytes + RESERVED_SHARED_BYTES <= (size_t)shared_per_block() ? 2 : 1;
    return CUDA_OK;
}

// Sets `*cluster` if the launch has one.
static CudaResult check_shape(const CudaLaunch *shape, CudaFunction function, unsigned *cluster) {
    REQUIRE_CONTEXT();
    REQUIRE(shape->shared_bytes <= function->shared_limit, INVALID_VALUE);
    REQUIRE(!shape->stream && shape->attribute_count <= 1, NOT_SUPPORTED);
    if (!shape->attribute_count)
        return CUDA_OK;
    const unsigned *size = shape->attributes->value;
    REQUIRE(shape->attributes->id == CUDA_LAUNCH_CLUSTER && size[1] == 1 && size[2] == 1,
            NOT_SUPPORTED);
    REQUIRE(capability >= 90 && size[0] >= 1 && size[0] <= MAX_CLUSTER, INVALID_CLUSTER_SIZE);
    REQUIRE(shape->grid[0] % size[0] == 0, INVALID_CLUSTER_SIZE);
    *cluster = size[0];
    return CUDA_OK;
}

CudaResult cuOccupancyMaxActiveClusters(int *count, CudaFunction function,
                                        const CudaLaunch *shape) {
    unsigned cluster = 0;
    CudaResult result = check_shape(shape, function, &cluster);
    if (result != CUDA_OK)
        return result;
    REQUIRE(cluster, INVALID_CLUSTER_SIZE);
    result = cuOccupancyMaxActiveBlocksPerMultiprocessor(count, function, (int)shape->block[0],
                                                         shape->shared_bytes);
    *count = result == CUDA_OK ? *count * MULTIPROCESSORS / (int)cluster : 0;
    return result;
}

// Addresses need all 64 bits, and are aligned to the promised 256 bytes and no more.
CudaResult cuMemAlloc(CudaAddress *address, size_t size) {
    REQUIRE_CONTEXT();
    REQUIRE(size > 0, INVALID_VALUE);
    REQUIRE(size <= MEMORY_BYTES - context.allocated, OUT_OF_MEMORY);
    context.allocated += size;
    *address = ((CudaAddress)(context.buffers.count + 1) << 40) + 256;
    VEC_PUSH(&arena, &context.buffers,
             (SimBuffer){"an allocation", *address,
                         memset(arena_alloc(&arena, size, 1), 0xA5, size), size, true});
    return CUDA_OK;
}

// NULL unless the range lies in one allocation.
static void *host_bytes(CudaAddress address, size_t size) {
    VEC_FOR (buffer, &context.buffers)
        if (address >= buffer->address && address + size <= buffer->address + buffer->size)
            return buffer->data + (address - buffer->address);
    return NULL;
}

CudaResult cuMemcpyHtoD(CudaAddress to, const void *from, size_t size) {
    void *bytes = host_bytes(to, size);
    REQUIRE_CONTEXT();
    REQUIRE(bytes, INVALID_VALUE);
    memcpy(bytes, from, size);
    return CUDA_OK;
}

CudaResult cuMemcpyDtoH(void *to, CudaAddress from, size_t size) {
    const void *bytes = host_bytes(from, size);
    REQUIRE_CONTEXT();
    REQUIRE(bytes, INVALID_VALUE);
    memcpy(to, bytes, size);
    return cuCtxSynchronize();
}

CudaResult cuMemsetD8Async(CudaAddress to, unsigned char value, size_t size, CudaStream stream) {
    void *bytes = host_bytes(to, size);
    REQUIRE_CONTEXT();
    REQUIRE(bytes && !stream, INVALID_VALUE);
    memset(bytes, value, size);
    TRACE("fill of %zu caches\n", size / L2_BYTES);
    return CUDA_OK;
}

CudaResult cuTensorMapEncodeTiled(CudaMap *map, unsigned type, uint32_t rank, void *address,
                                  const uint64_t *dimensions, const uint64_t *strides,
                                  const uint32_t *box, const uint32_t *element_strides,
                                  unsigned interleave, unsigned swizzle, unsigned promotion,
                                  unsigned fill) {
    REQUIRE_CONTEXT();
    REQUIRE(capability >= 90, NOT_SUPPORTED);
    REQUIRE((uintptr_t)map % 64 == 0 && rank >= 1 && rank <= SIM_MAP_MAX_RANK, INVALID_VALUE);
    SimTensorMap arguments = {
        type, rank, (uintptr_t)address, .interleave = interleave, swizzle, promotion, fill};
    memcpy(arguments.dims, dimensions, rank * sizeof *dimensions);
    memcpy(arguments.strides, strides, (rank - 1) * sizeof *strides);
    memcpy(arguments.box, box, rank * sizeof *box);
    memcpy(arguments.element_strides, element_strides, rank * sizeof *element_strides);
    const char *error;
    TRACE("map of rank %u\n", rank);
    if (sim_encode_tensor_map(map, &arguments, &error))
        return CUDA_OK;
    fprintf(stderr, "stand-in: %s\n", error);
    return INVALID_VALUE;
}

static void simulate(CudaFunction function, SimLaunch *launch) {
    Arena scratch = {0};
    launch->buffers = context.buffers.items;
    launch->buffer_count = context.buffers.count;
    SimResult result = sim_launch(&scratch, function->module, launch);
    fputs(result.printed, stdout);
    context.clock += result.stats.instructions;
    if (result.error) {
        fprintf(stderr, "stand-in: %s\n", result.error);
        context.fault = LAUNCH_FAILED;
    }
    arena_free(&scratch);
}

// Like the driver, it reads as many bytes of each parameter as the kernel declares.
CudaResult cuLaunchKernelEx(const CudaLaunch *shape, CudaFunction function, void **values,
                            void **extra) {
    unsigned cluster = 0;
    CudaResult result = check_shape(shape, function, &cluster);
    if (result != CUDA_OK)
        return result;
    REQUIRE(!extra && (values || !function->param_sizes.count), INVALID_VALUE);
    SimParam *params = ARENA_ARRAY(&arena, SimParam, function->param_sizes.count);
    size_t param_bytes = 0;
    for (int i = 0; i < function->param_sizes.count; i++) {
        params[i] = (SimParam){values[i], function->param_sizes.items[i]};
        param_bytes = (param_bytes + 2 * params[i].size - 1) / params[i].size * params[i].size;
    }
    REQUIRE(param_bytes <= MAX_PARAM_BYTES, INVALID_VALUE);
    SimLaunch launch = {function->name, .dynamic_shared_bytes = shape->shared_bytes, params,
                        function->param_sizes.count,
                        .cluster = {cluster, cluster > 0, cluster > 0}};
    memcpy(launch.grid, shape->grid, sizeof launch.grid);
    memcpy(launch.block, shape->block, sizeof launch.block);
    TRACE("launch of %s with %u blocks\n", function->name, shape->grid[0]);
    if (!context.fault)
        simulate(function, &launch);
    return CUDA_OK;
}

CudaResult cuEventCreate(CudaEvent *event, unsigned flags) {
    REQUIRE_CONTEXT();
    REQUIRE(flags == 0, NOT_SUPPORTED);
    *event = ARENA_NEW(&arena, struct CUevent_st);
    return CUDA_OK;
}

CudaResult cuEventRecord(CudaEvent event, CudaStream stream) {
    REQUIRE_CONTEXT();
    REQUIRE(!stream, INVALID_HANDLE);
    *event = (struct CUevent_st){true, context.clock, context.waits};
    TRACE("event\n");
    return CUDA_OK;
}

CudaResult cuEventElapsedTime(float *milliseconds, CudaEvent start, CudaEvent end) {
    REQUIRE_CONTEXT();
    REQUIRE(start->is_recorded && end->is_recorded, INVALID_HANDLE);
    REQUIRE(start->waits < context.waits && end->waits < context.waits, NOT_READY);
    *milliseconds = (float)((double)(int64_t)(end->clock - start->clock) / 1e6);
    return CUDA_OK;
}
