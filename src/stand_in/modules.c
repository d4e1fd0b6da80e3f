// Modules and their functions. The simulator runs PTX, so a fatbin must hold some, uncompressed.
#include "stand_in/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CUmod_st {
    Object object;
    const SimModule *module;
};

// The parts of a fatbin that are read here. Its images follow each other after its header.
#define FATBIN_MAGIC "\x50\xED\x55\xBA"
enum { IMAGE_PTX = 1 };

typedef struct FatbinHeader {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t body_bytes;
} FatbinHeader;

typedef struct ImageHeader {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t body_bytes;
    uint32_t compressed_bytes;
} ImageHeader;

// The number in a target such as "sm_90a" if this device runs it, or 0.
static int runnable_target(const char *name) {
    char *suffix;
    int wanted = (int)strtol(name + strlen("sm_"), &suffix, 10);
    int capability = context_current()->device->capability;
    bool is_in_reach = *suffix == 'a'   ? capability == wanted
                       : *suffix == 'f' ? capability / 10 == wanted / 10
                                        : true;
    return wanted <= capability && is_in_reach ? wanted : 0;
}

// A fatbin's images are chosen from unparsed, since some may be for targets that are not simulated.
static int runnable_image(const char *ptx) {
    const char *directive = strstr(ptx, ".target");
    const char *name = directive ? strstr(directive, "sm_") : NULL;
    return name ? runnable_target(name) : 0;
}

static CudaResult pick_from_fatbin(Arena *arena, const char *fatbin, const char **ptx) {
    FatbinHeader header;
    memcpy(&header, fatbin, sizeof header);
    int best = 0;
    ImageHeader image;
    for (uint64_t at = 0; at < header.body_bytes; at += image.header_bytes + image.body_bytes) {
        const char *start = fatbin + header.header_bytes + at;
        uint64_t left = header.body_bytes - at;
        REQUIRE(left >= sizeof image, INVALID_IMAGE, "the fatbin is damaged");
        memcpy(&image, start, sizeof image);
        REQUIRE(image.header_bytes >= sizeof image && image.header_bytes <= left &&
                    image.body_bytes <= left - image.header_bytes,
                INVALID_IMAGE, "the fatbin is damaged");
        if (image.kind != IMAGE_PTX || image.compressed_bytes)
            continue;
        const char *text = arena_strndup(arena, start + image.header_bytes, image.body_bytes);
        int target = runnable_image(text);
        if (target > best) {
            best = target;
            *ptx = text;
        }
    }
    REQUIRE(best, NO_BINARY_FOR_GPU, "the fatbin has no uncompressed PTX that sm_%d runs",
            context_current()->device->capability);
    return CUDA_OK;
}

// 87 for "8.7".
static long read_version(const char *text) {
    char *end;
    long major = strtol(text, &end, 10);
    return 10 * major + (*end == '.' ? strtol(end + 1, NULL, 10) : 0);
}

static CudaResult load(CudaModule loaded, const char *image) {
    Arena *arena = &loaded->object.arena;
    const char *ptx = "", *error, *newest = getenv("TENSORC_STAND_IN_PTX");
    REQUIRE(strncmp(image, "\177ELF", 4) != 0, NOT_SUPPORTED,
            "the simulator cannot run a cubin; load PTX, or a fatbin that holds some");
    if (strncmp(image, FATBIN_MAGIC, 4) != 0)
        ptx = arena_strndup(arena, image, strlen(image));
    else
        TRY(pick_from_fatbin(arena, image, &ptx));
    const char *version = strstr(ptx, ".version ");
    REQUIRE(!newest || !version ||
                read_version(version + strlen(".version ")) <= read_version(newest),
            UNSUPPORTED_PTX_VERSION, "this driver reads PTX up to %s", newest);
    loaded->module = sim_load(arena, "module", ptx, strlen(ptx), &error);
    REQUIRE(loaded->module, INVALID_PTX, "%s", error);
    REQUIRE(runnable_target(sim_target(loaded->module)), INVALID_PTX,
            "the PTX is for %s, and the device is sm_%d", sim_target(loaded->module),
            context_current()->device->capability);
    VEC_FOR (kernel, &loaded->module->kernels) {
        CudaFunction function = OBJECT_NEW(OBJECT_FUNCTION, struct CUfunc_st, loaded);
        unsigned taken = (*kernel)->static_shared_bytes;
        *function =
            (struct CUfunc_st){function->object, context_current(), loaded->module, *kernel,
                               taken < SHARED_WITHOUT_OPT_IN ? SHARED_WITHOUT_OPT_IN - taken : 0};
    }
    return CUDA_OK;
}

CudaResult cuModuleLoadData(CudaModule *module, const void *image) {
    ENTER_CONTEXT();
    REQUIRE_POINTER(module);
    REQUIRE_POINTER(image);
    TRY(capture_forbids_unsafe());
    CudaModule loaded = OBJECT_NEW(OBJECT_MODULE, struct CUmod_st, context_current());
    CudaResult result = load(loaded, image);
    if (result == CUDA_OK)
        *module = loaded;
    else
        object_free(loaded);
    return result;
}

// Options other than the error log's steer a compiler that is not here.
CudaResult cuModuleLoadDataEx(CudaModule *module, const void *image, unsigned option_count,
                              unsigned *options, void **values) {
    ENTER();
    REQUIRE(!option_count || (options && values), INVALID_VALUE, "the options are null");
    char *log = NULL;
    size_t log_bytes = 0;
    for (unsigned i = 0; i < option_count; i++) {
        log = options[i] == CUDA_JIT_LOG ? values[i] : log;
        log_bytes = options[i] == CUDA_JIT_LOG_BYTES ? (unsigned)(uintptr_t)values[i] : log_bytes;
    }
    CudaResult result = cuModuleLoadData(module, image);
    if (log)
        snprintf(log, log_bytes, "%s", result ? tensorc_stand_in_message() : "");
    return result;
}

static CudaResult check_module(CudaModule module) {
    TRY(context_check());
    REQUIRE_HANDLE(module, OBJECT_MODULE);
    REQUIRE(module->object.owner == &context_current()->object, INVALID_CONTEXT,
            "the module belongs to a context that is not current");
    return CUDA_OK;
}

CudaResult cuModuleUnload(CudaModule module) {
    ENTER();
    TRY(check_module(module));
    TRY(capture_forbids_unsafe());
    object_free(module);
    return CUDA_OK;
}

CudaResult cuModuleGetFunction(CudaFunction *found, CudaModule module, const char *name) {
    ENTER();
    TRY(check_module(module));
    REQUIRE_POINTER(found);
    REQUIRE_POINTER(name);
    OBJECT_FOR (struct CUfunc_st, function, OBJECT_FUNCTION)
        if (function->module == module->module && strcmp(function->kernel->name, name) == 0) {
            *found = function;
            return CUDA_OK;
        }
    return REFUSE(NOT_FOUND, "the module has no entry '%s'", name);
}

CudaResult cuFuncSetAttribute(CudaFunction function, unsigned attribute, int value) {
    ENTER_CONTEXT();
    REQUIRE_HANDLE(function, OBJECT_FUNCTION);
    REQUIRE(attribute == CUDA_FUNCTION_SHARED_BYTES, NOT_SUPPORTED,
            "the stand-in lacks attribute %u", attribute);
    int most = (int)(function->context->device->limits->shared_bytes_per_block -
                     function->kernel->static_shared_bytes);
    REQUIRE(value >= 0 && value <= most, INVALID_VALUE,
            "%d bytes of dynamic shared memory are asked for, and the most is %d", value, most);
    function->shared_limit = value;
    return CUDA_OK;
}
