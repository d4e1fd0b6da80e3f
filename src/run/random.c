#include "run/random.h"

#include "run/number.h"
#include "run/quantize.h"

#include <math.h>

enum { WIDE_INTEGER_LIMIT = 32 };

// SplitMix64's output function: draw number `index` of a stream needs none of the earlier ones.
static uint64_t draw(uint64_t stream, int64_t index) {
    uint64_t bits = stream + ((uint64_t)index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// In [0, 1).
static double uniform(uint64_t stream, int64_t index) {
    return (double)(draw(stream, index) >> 11) * 0x1p-53;
}

// A sum of three uniform values has variance 1/4, and needs nothing from the C library.
static double normal(uint64_t stream, int64_t index) {
    double sum = 0;
    for (int term = 0; term < 3; term++)
        sum += uniform(stream, 3 * index + term);
    return 2 * sum - 3;
}

static uint64_t random_code(const Format *format, bool is_scalar, uint64_t stream, int64_t index) {
    if (format_is_float(format))
        return number_encode(format, is_scalar ? 0.5 + uniform(stream, 0) : normal(stream, index));
    uint64_t bits = draw(stream, index);
    if (format->kind == KIND_BOOL)
        return bits & 1;
    if (is_scalar)
        return number_encode(format, (double)(1 + bits % 8));
    return format->bits <= 8 ? bits : bits % WIDE_INTEGER_LIMIT;
}

static Tensor random_scaled(Arena *arena, const TensorType *type, const int64_t *shape,
                            uint64_t stream) {
    Arena scratch = {0};
    Tensor outline = tensor_outline(type, shape);
    Array source = array_new(&scratch, FORMAT(F32), type->rank, shape);
    int64_t position[MAX_RANK] = {0}, count = array_count(&source);
    for (int64_t i = 0; i < count; i++, position_next(position, shape, type->rank)) {
        uint64_t bits = draw(~stream, tensor_entry(&outline, PLANE_SCALES, position));
        double magnitude = ldexp(1 + (double)(bits >> 56) / 256, (int)(bits % 3) - 2);
        array_set_code(&source, i, number_encode(FORMAT(F32), magnitude * normal(stream, i)));
    }
    Tensor tensor = tensor_quantize(arena, type, &source, recipe_default(type), NULL);
    arena_free(&scratch);
    return tensor;
}

uint64_t random_stream(const char *name, uint64_t seed) {
    uint64_t stream = draw(seed, 0);
    for (; *name; name++)
        stream = draw(stream, *name);
    return stream;
}

uint64_t random_entry(const Tensor *outline, PlaneRole role, uint64_t stream, int64_t index) {
    const Format *format = outline->arrays[role].format;
    if (role == PLANE_SCALES || role == PLANE_TENSOR_SCALE)
        return number_encode(format, 0.25 + uniform(stream + role, index));
    uint64_t code = random_code(format, outline->type->rank == 0, stream + role, index);
    return format->bits <= 8 ? code % (1U << format->bits) : code;
}

Tensor tensor_random(Arena *arena, const TensorType *type, const int64_t *shape, const char *name,
                     uint64_t seed) {
    uint64_t stream = random_stream(name, seed);
    if (type->scale_count)
        return random_scaled(arena, type, shape, stream);
    Tensor tensor = tensor_new(arena, type, shape);
    for (int64_t i = 0, count = tensor_count(&tensor); i < count; i++)
        array_set_code(&tensor.arrays[PLANE_VALUES], i,
                       random_code(type->element, type->rank == 0, stream, i));
    return tensor;
}
