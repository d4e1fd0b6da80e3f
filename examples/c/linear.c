// Runs a linear layer from an NVFP4 checkpoint on every device, and checks the result. It needs
// only the generated header and a libcuda.so.1: NVIDIA's, or the stand-in. See docs/deploy.md.
//
//     linear examples/data
#include "linear.h"

#include <math.h>
#include <stdlib.h>

// ---- .safetensors: the header's length, a header in JSON, then the arrays.

typedef struct Array {
    long long shape[2], size;
    void *bytes;
} Array;

static void fail(const char *what, const char *detail) {
    fprintf(stderr, "linear: %s: %s\n", what, detail);
    exit(1);
}

// Reads up to two numbers from the list that follows `key`.
static void read_list(const char *json, const char *key, long long numbers[2]) {
    const char *at = strstr(json, key);
    if (!at || !(at = strchr(at, '[')))
        fail("a header lacks", key);
    char *end;
    numbers[0] = strtoll(at + 1, &end, 10);
    numbers[1] = *end == ',' ? strtoll(end + 1, NULL, 10) : 1;
}

// Enough for the files beside this one. A real program would use a JSON library.
static Array read_array(const char *folder, const char *file_name, const char *quoted_name) {
    char path[4096], json[4096] = "";
    snprintf(path, sizeof path, "%s/%s.safetensors", folder, file_name);
    FILE *file = fopen(path, "rb");
    uint64_t length = 0;
    if (!file || fread(&length, sizeof length, 1, file) != 1 || length >= sizeof json ||
        fread(json, 1, length, file) != length)
        fail("cannot read", path);
    const char *entry = strstr(json, quoted_name);
    if (!entry)
        fail("there is no array", quoted_name);
    Array array;
    long long offsets[2];
    read_list(entry, "\"shape\"", array.shape);
    read_list(entry, "\"data_offsets\"", offsets);
    array.size = offsets[1] - offsets[0];
    array.bytes = array.size > 0 ? malloc((size_t)array.size) : NULL;
    if (!array.bytes || fseek(file, (long)offsets[0], SEEK_CUR) != 0 ||
        fread(array.bytes, (size_t)array.size, 1, file) != 1)
        fail("cannot read", quoted_name);
    fclose(file);
    return array;
}

// ---- The layer

typedef struct Layer {
    Array x, values, scales, tensor_scale, expected;
} Layer;

static void check(CUresult result, const char *call) {
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorName(result, &name);
    fail(call, name ? name : "an unknown error");
}

#define CHECK(call) check(call, #call)

static CUdeviceptr upload(const Array *array) {
    CUdeviceptr address;
    CHECK(cuMemAlloc(&address, (size_t)array->size));
    CHECK(cuMemcpyHtoD(address, array->bytes, (size_t)array->size));
    return address;
}

// Leaves y = x · wᵀ in `y`, as bf16, and returns the target that ran.
static const char *run_layer(const Layer *layer, uint16_t *y, size_t y_bytes) {
    linear_args args = {.M = layer->x.shape[0],
                        .N = layer->values.shape[0],
                        .K = layer->x.shape[1],
                        .x.data = upload(&layer->x),
                        .w.values.data = upload(&layer->values),
                        .w.scales.data = upload(&layer->scales),
                        .w.tensor_scale.data = upload(&layer->tensor_scale)};
    CHECK(cuMemAlloc(&args.y.data, y_bytes));
    CHECK(cuCtxSynchronize()); // the copies, which another stream would not wait for
    CUstream stream;
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));

    linear_kernel kernel;
    tsr_error error;
    if (linear_load(&kernel, &error) || linear_launch(&kernel, &args, stream, &error))
        fail("cannot launch", error.message);

    CHECK(cuStreamSynchronize(stream));
    CHECK(cuMemcpyDtoH(y, args.y.data, y_bytes));
    CHECK(linear_unload(&kernel));
    return kernel.target;
}

// Relative to the largest expected value. A NaN counts as infinite.
static double worst_error(const uint16_t *y, const float *expected, size_t count) {
    double worst = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)y[i] << 16;
        float value;
        memcpy(&value, &bits, sizeof value);
        worst = isnan(value) ? INFINITY : fmax(worst, fabs(value - expected[i]));
        largest = fmax(largest, fabs(expected[i]));
    }
    return worst / largest;
}

static bool check_device(int ordinal, const Layer *layer) {
    const double tolerance = 1.0 / 256; // half a step of bf16
    size_t count = (size_t)layer->expected.size / sizeof(float);
    uint16_t *y = calloc(count, sizeof *y);
    if (!y)
        fail("cannot hold", "the result");
    char name[256];
    CUdevice device;
    CUcontext context;
    CHECK(cuDeviceGet(&device, ordinal));
    CHECK(cuDeviceGetName(name, sizeof name, device));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    const char *target = run_layer(layer, y, count * sizeof *y);
    CHECK(cuDevicePrimaryCtxRelease(device)); // with its memory and streams

    double error = worst_error(y, layer->expected.bytes, count);
    printf("device %d, %s, ran the %s code: %s, with a worst error of %.2g\n", ordinal, name,
           target, error <= tolerance ? "right" : "WRONG", error);
    free(y);
    return error <= tolerance;
}

int main(int count, char **arguments) {
    if (count != 2)
        fail("usage", "linear FOLDER, such as examples/data");
    const char *folder = arguments[1];
    Layer layer = {read_array(folder, "original_96x256_bf16", "\"x\""),
                   read_array(folder, "ct_nvfp4", "\"layer.weight_packed\""),
                   read_array(folder, "ct_nvfp4", "\"layer.weight_scale\""),
                   read_array(folder, "ct_nvfp4", "\"layer.weight_global_scale\""),
                   read_array(folder, "ct_nvfp4.expected", "\"y\"")};
    // compressed-tensors stores a scale that divides, and the kernel's type multiplies.
    float *scale = layer.tensor_scale.bytes;
    *scale = 1 / *scale;

    int devices;
    bool is_right = true;
    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&devices));
    for (int ordinal = 0; ordinal < devices; ordinal++)
        is_right &= check_device(ordinal, &layer);
    void *arrays[] = {layer.x.bytes, layer.values.bytes, layer.scales.bytes, scale,
                      layer.expected.bytes};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        free(arrays[i]);
    return !is_right;
}
