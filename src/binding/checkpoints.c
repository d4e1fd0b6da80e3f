// libtensorc_checkpoints.so: the readers of data/files, for python/tensorc/_checkpoint.py.
#include "data/document.h"
#include "data/files/model.h"
#include "data/stored.h"

#define EXPORTED __attribute__((visibility("default")))

// Each answer, with the arrays that it points to, lasts until the next call.
typedef struct Reader {
    Arena arena, answer;
    Model model;
    const char *error;
} Reader;

// It is to be closed even if tensorc_reader_error then says that this failed.
EXPORTED Reader *tensorc_reader_open(const char *path);
EXPORTED void tensorc_reader_close(Reader *reader);
// Why the last call failed, or NULL.
EXPORTED const char *tensorc_reader_error(const Reader *reader);
// These two answer in JSON. `type` may be NULL.
EXPORTED const char *tensorc_reader_list(Reader *reader);
EXPORTED const char *tensorc_reader_read(Reader *reader, const char *name, const char *type);

Reader *tensorc_reader_open(const char *path) {
    Arena arena = {0};
    Reader *reader = ARENA_NEW(&arena, Reader);
    reader->arena = arena;
    if (model_open(&reader->arena, arena_printf(&reader->arena, "%s", path), &reader->model,
                   &reader->error))
        reader->error = NULL;
    return reader;
}

void tensorc_reader_close(Reader *reader) {
    Arena arena = reader->arena;
    model_close(&reader->model);
    arena_free(&reader->answer);
    arena_free(&arena);
}

const char *tensorc_reader_error(const Reader *reader) {
    return reader->error;
}

const char *tensorc_reader_list(Reader *reader) {
    json_t *names = json_array();
    VEC_FOR (name, &reader->model.names)
        if (json_array_append_new(names, json_string(*name)) != 0)
            reader->error = "the name of a tensor is not UTF-8";
    return document_text(&reader->answer,
                         json_pack("{so sO}", "names", names, "metadata", reader->model.metadata),
                         JSON_COMPACT);
}

// A row of less than a byte for each entry is counted in bytes.
static json_t *describe_array(Array array) {
    if (!array.format)
        return NULL;
    if (array.format->bits < 8 && array.rank > 0)
        array.shape[array.rank - 1] = array_row_bytes(&array);
    return json_pack("{ss so sI}", "format", array.format->name, "shape",
                     document_sizes(array.shape, array.rank), "address",
                     (json_int_t)(uintptr_t)array.data);
}

const char *tensorc_reader_read(Reader *reader, const char *name, const char *type) {
    Arena *arena = &reader->answer;
    arena_free(arena);
    Reading reading;
    if (!model_read(arena, &reader->model, name, type, (FitOptions){0}, &reading, &reader->error))
        return NULL;
    reader->error = NULL;
    const Tensor *tensor = &reading.tensor;
    json_t *planes = json_object();
    for (const Plane *plane = tensor->planes; plane < tensor->planes + MAX_PLANES; plane++) {
        if (!plane->format)
            continue;
        json_t *item =
            describe_array(stored_array(arena, plane->layout, &tensor->arrays[plane->role], 0));
        json_object_set_new(item, "block", document_sizes(plane->block, plane->rank));
        json_object_set_new(item, "layout", json_string(plane_layout_name(plane->layout)));
        json_object_set_new(planes, plane->name, item);
    }
    return document_text(arena,
                         json_pack("{ss so sb so so* so*}", "type",
                                   model_type_string(arena, tensor->type), "shape",
                                   document_sizes(tensor->shape, tensor->type->rank), "quantized",
                                   tensor_is_quantized(tensor->type), "planes", planes,
                                   "column_order", describe_array(reading.column_order),
                                   "pre_quant_scale", describe_array(reading.pre_quant_scale)),
                         JSON_COMPACT);
}
