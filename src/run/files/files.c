#include "run/files/files.h"

#include "run/failure.h"
#include "run/files/checkpoint.h"
#include "run/npy.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct Place {
    const char *path, *name; // the name may be NULL
    int64_t expert;
} Place;

static bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static bool exists(const char *path, bool as_folder) {
    struct stat status;
    return stat(path, &status) == 0 && (!as_folder || S_ISDIR(status.st_mode));
}

// Paths and names may both hold colons, so the path is the longest start that exists.
static Place split_place(Arena *arena, const char *text) {
    const char *last = strrchr(text, ':'), *colon = last;
    if (!last || exists(text, false))
        return (Place){text, NULL, ALL_EXPERTS};
    while (colon && !exists(arena_strndup(arena, text, (size_t)(colon - text)), false))
        colon = memrchr(text, ':', (size_t)(colon - text));
    colon = colon ? colon : last;
    char *name = arena_printf(arena, "%s", colon + 1), *bracket = strrchr(name, '[');
    Place place = {arena_strndup(arena, text, (size_t)(colon - text)), NULL, ALL_EXPERTS};
    size_t digits = bracket ? strspn(bracket + 1, "0123456789") : 0;
    if (digits > 0 && strcmp(bracket + 1 + digits, "]") == 0) {
        place.expert = strtoll(bracket + 1, NULL, 10);
        *bracket = '\0';
    }
    place.name = *name ? name : NULL;
    return place;
}

Tensor tensor_of_array(Arena *arena, const Array *array) {
    TensorType *type = ARENA_NEW(arena, TensorType);
    *type = (TensorType){array->format, array->rank};
    Tensor tensor = tensor_outline(type, array->shape);
    tensor.arrays[PLANE_VALUES] = *array;
    return tensor;
}

static bool read_npy(Arena *arena, Place place, Tensor *tensor, const char **error) {
    Array array;
    if (!npy_read(arena, place.path, &array, error))
        return false;
    if (place.name || place.expert != ALL_EXPERTS)
        return FAIL(arena, error, "'%s' holds one array, and takes nothing after a colon",
                    place.path);
    if (array.rank > MAX_RANK)
        return FAIL(arena, error, "'%s' has more than %d dimensions", place.path, MAX_RANK);
    *tensor = tensor_of_array(arena, &array);
    return true;
}

// Sets `*store` if the tensor's data lies in one, for the caller to close.
static bool read_stored(Arena *arena, const char *text, const TensorType *wanted, Store **store,
                        Tensor *tensor, const char **error) {
    Place place = split_place(arena, text);
    if (!ends_with(place.path, ".safetensors") && !ends_with(place.path, ".json") &&
        !exists(place.path, true))
        return read_npy(arena, place, tensor, error);
    *store = store_open(arena, place.path, error);
    return *store &&
           checkpoint_read(arena, *store, place.name, place.expert, wanted, tensor, error);
}

bool tensor_read(Arena *arena, const char *place, const TensorType *wanted, Tensor *tensor,
                 const char **error) {
    Store *store = NULL;
    bool is_read = read_stored(arena, place, wanted, &store, tensor, error);
    if (is_read && store)
        *tensor = tensor_copy(arena, tensor);
    if (store)
        store_close(store);
    return is_read;
}

static bool check_lengths(Arena *arena, const Tensor *tensor, const char **error) {
    for (int d = 0; d < tensor->type->rank; d++)
        if (tensor->shape[d] > INT32_MAX)
            return FAIL(arena, error, "it is %s, and a dimension must be below 2^31",
                        shape_string(arena, tensor->shape, tensor->type->rank));
    return true;
}

bool tensor_load(Arena *arena, const char *place, const TensorType *wanted, FitOptions options,
                 Tensor *tensor, const char **error) {
    Store *store = NULL;
    Tensor stored;
    bool is_loaded = read_stored(arena, place, wanted, &store, &stored, error) &&
                     check_lengths(arena, &stored, error) &&
                     tensor_fit(arena, &stored, wanted, options, tensor, error);
    if (store)
        store_close(store);
    return is_loaded;
}

bool output_place(Arena *arena, const char *place, Output *output) {
    const char *colon = strstr(place, ".safetensors:");
    output->path = place;
    if (ends_with(place, ".npy") || ends_with(place, ".safetensors"))
        return true;
    if (!colon)
        return false;
    colon = strchr(colon, ':');
    output->path = arena_strndup(arena, place, (size_t)(colon - place));
    output->named.name = colon + 1;
    return colon[1] != '\0';
}

static bool write_npy(Arena *arena, const char *path, const Tensor *tensor, const char **error) {
    Array array = tensor->type->scale_count == 0 && tensor->type->element->npy
                      ? tensor->arrays[PLANE_VALUES]
                      : tensor_meanings(arena, tensor, FORMAT(F32));
    return npy_write(arena, path, &array, error);
}

bool outputs_write(Arena *arena, const Output *outputs, int count, const char **error) {
    for (int i = 0; i < count; i++) {
        const char *path = outputs[i].path;
        Vec(NamedTensor) tensors = {0};
        int first = i;
        for (int other = 0; other < count; other++)
            if (strcmp(outputs[other].path, path) == 0) {
                first = other < first ? other : first;
                VEC_PUSH(arena, &tensors, outputs[other].named);
            }
        if (first < i)
            continue;
        bool is_npy = ends_with(path, ".npy");
        if (is_npy && tensors.count > 1)
            return FAIL(arena, error, "'%s' is named for two outputs, and holds only one", path);
        if (is_npy ? !write_npy(arena, path, &outputs[i].named.tensor, error)
                   : !native_write(arena, path, tensors.items, tensors.count, error))
            return false;
    }
    return true;
}
