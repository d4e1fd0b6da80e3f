#include "data/files/model.h"

#include "data/files/fields.h"
#include "data/files/paths.h"
#include "data/files/standard.h"
#include "data/record.h"
#include "support/checked.h"
#include "support/failure.h"

#include <stdlib.h>
#include <string.h>

static int by_version(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

bool model_open(Arena *arena, const char *path, Model *model, const char **error) {
    *model = (Model){.file = store_file(arena, path), .metadata = json_object()};
    if (ends_with(model->file, ".gguf"))
        model->gguf = gguf_open(arena, model->file, model->metadata, error);
    else
        model->checkpoint = checkpoint_open(arena, path, error);
    if (!model->gguf && !model->checkpoint) {
        model_close(model);
        return false;
    }
    model->names =
        model->gguf ? gguf_names(model->gguf) : checkpoint_tensors(arena, model->checkpoint);
    if (model->names.items)
        qsort((void *)model->names.items, model->names.count, sizeof(char *), by_version);
    return true;
}

void model_close(Model *model) {
    if (model->gguf)
        gguf_close(model->gguf);
    if (model->checkpoint)
        checkpoint_close(model->checkpoint);
    json_decref(model->metadata);
    *model = (Model){0};
}

// Only records have to move: a layout is applied on the way out.
static Tensor fastest_form(Arena *arena, const Tensor *stored) {
    TensorType *type = arena_copy(arena, stored->type, sizeof(TensorType));
    const Record *record = type->element->record;
    if (record && !format_is_planar(type->element) && record->field_count <= MAX_PLANAR_FIELDS) {
        type->element = &record->planar;
        Tensor planar = tensor_new(arena, type, stored->shape);
        records_copy(stored, &planar);
        return planar;
    }
    Scale *scale = type->scales;
    const Array *zeros = &stored->arrays[PLANE_ZEROS];
    if (scale->zero_format && array_count(zeros) > 0 &&
        array_is_all(zeros, array_value(zeros, 0))) {
        scale->zero_offset += (int)array_value(zeros, 0);
        scale->zero_format = NULL;
    }
    scale->layout = LAYOUT_REPACKED;
    if (!type->scale_count || scale_layout_obstacle(scale, type->element, type->rank) ||
        array_columns(stored->arrays) % INTERLEAVED_RUN != 0)
        scale->layout = LAYOUT_PLAIN;
    Tensor tensor = tensor_outline(type, stored->shape);
    for (PlaneRole role = 0; role < MAX_PLANES; role++)
        tensor.arrays[role].data = stored->arrays[role].data;
    return tensor;
}

static bool bring_to_type(Arena *arena, const char *text, FitOptions options, Tensor *tensor,
                          const char **error) {
    Tensor stored = *tensor;
    const TensorType *type = type_written(arena, text, stored.type->rank, error);
    if (type && tensor_is_repacked(type) && stored.shape[type->rank - 1] % INTERLEAVED_RUN != 0)
        return FAIL(arena, error, "a repacked row is a multiple of %d", INTERLEAVED_RUN);
    return type && tensor_fit(arena, &stored, type, options, tensor, error);
}

// So that reading all of a model takes no more memory than a few of its layers.
static void forget_earlier(Model *model) {
    enum { MOST_TOUCHED = 1 << 25 };
    if (model->touched < MOST_TOUCHED)
        return;
    model->touched = 0;
    if (model->gguf)
        gguf_forget(model->gguf);
    else
        store_forget(checkpoint_store(model->checkpoint));
}

bool model_read(Arena *arena, Model *model, const char *name, const char *type, FitOptions options,
                Reading *reading, const char **error) {
    *reading = (Reading){0};
    forget_earlier(model);
    if (model->gguf ? !gguf_take(arena, model->gguf, name, &reading->tensor, error)
                    : !checkpoint_read(arena, model->checkpoint, name, ALL_EXPERTS,
                                       (Wanted){.takes_columns = true}, reading, error))
        return false;
    model->touched = size_add(model->touched, tensor_count(&reading->tensor));
    if (!type)
        reading->tensor = fastest_form(arena, &reading->tensor);
    return ((!type || bring_to_type(arena, type, options, &reading->tensor, error)) &&
            tensor_check_signs(arena, &reading->tensor, error)) ||
           FAIL(arena, error, "'%s': %s", name, *error);
}

const char *model_type_string(Arena *arena, const TensorType *type) {
    TensorType named = *type;
    for (int d = 0; d < type->rank; d++) {
        Extent symbol = {EXTENT_SYMBOL, d, dimension_names[MAX_RANK - type->rank + d]};
        named.shape[d] = arena_copy(arena, &symbol, sizeof symbol);
    }
    return tensor_type_string(arena, &named);
}
