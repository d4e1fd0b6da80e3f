#include "data/files/native.h"

#include "data/document.h"
#include "data/files/safetensors.h"
#include "data/files/standard.h"
#include "data/stored.h"
#include "support/failure.h"

#include <string.h>

static const char VERSION_KEY[] = "tensorc.format", VERSION[] = "1";

static json_t *describe_record(const Record *record) {
    json_t *fields = json_array();
    for (const Field *field = record->fields; field < record->fields + record->field_count; field++)
        json_array_append_new(
            fields, json_pack("[s, s, i]", field->name, field->format->name, field->count));
    return json_pack("{s:s, s:i, s:o}", "format", record->packed.name, "length", record->length,
                     "fields", fields);
}

static json_t *describe(Arena *arena, const Tensor *tensor) {
    const TensorType *type = tensor->type;
    json_t *scales = json_array();
    for (const Scale *scale = type->scales; scale < type->scales + type->scale_count; scale++)
        json_array_append_new(
            scales,
            json_pack("{s:s, s:o*, s:b, s:s, s:s*, s:i}", "format", scale->format->name, "block",
                      scale->per_tensor ? NULL : document_sizes(scale->block, type->rank),
                      "inverse", scale->inverse, "layout", scale_layout_names[scale->layout],
                      "zero_format", scale->zero_format ? scale->zero_format->name : NULL,
                      "zero_offset", scale->zero_offset));
    json_t *description = json_pack("{s:s, s:o, s:o}", "element", type->element->name, "shape",
                                    document_sizes(tensor->shape, type->rank), "scales", scales);
    if (type->element->record)
        json_object_set_new(description, "record", describe_record(type->element->record));
    return json_string(document_text(arena, description, JSON_COMPACT));
}

json_t *native_metadata(void) {
    return json_pack("{s:s}", VERSION_KEY, VERSION);
}

void native_add(Arena *arena, const NamedTensor *named, json_t *metadata, NamedArrays *arrays) {
    const Tensor *tensor = &named->tensor;
    if (!tensor_is_quantized(tensor->type)) {
        VEC_PUSH(arena, arrays, (NamedArray){named->name, tensor->arrays[PLANE_VALUES]});
        return;
    }
    json_object_set_new(metadata, named->name, describe(arena, tensor));
    for (PlaneRole role = 0; role < MAX_PLANES; role++)
        if (tensor_has(tensor, role))
            VEC_PUSH(
                arena, arrays,
                (NamedArray){
                    arena_printf(arena, "%s.%s", named->name, tensor->planes[role].name),
                    stored_array(arena, tensor->planes[role].layout, &tensor->arrays[role], 0)});
}

bool native_write(Arena *arena, const char *path, const NamedTensor *tensors, int count,
                  const char **error) {
    json_t *metadata = native_metadata();
    NamedArrays arrays = {0};
    for (int i = 0; i < count; i++)
        native_add(arena, &tensors[i], metadata, &arrays);
    bool written = safetensors_write(arena, path, arrays, metadata, error);
    json_decref(metadata);
    return written;
}

static bool parse_sizes(const json_t *list, int count, int64_t *sizes) {
    if (!json_is_array(list) || json_array_size(list) != (size_t)count)
        return false;
    for (int i = 0; i < count; i++) {
        sizes[i] = json_integer_value(json_array_get(list, i));
        if (!json_is_integer(json_array_get(list, i)) || sizes[i] < 0 || sizes[i] > INT32_MAX)
            return false;
    }
    return true;
}

static const Format *parse_format(const char *name) {
    return name ? format_named(name, strlen(name)) : NULL;
}

static ScaleLayout parse_layout(const char *name) {
    ScaleLayout layout = LAYOUT_PLAIN;
    while (layout < LAYOUT_COUNT && strcmp(name, scale_layout_names[layout]) != 0)
        layout++;
    return layout;
}

static bool parse_scale(json_t *json, const TensorType *type, Scale *scale) {
    const char *format, *layout, *zero_format = NULL;
    json_t *block = NULL;
    int inverse;
    json_int_t zero;
    if (json_unpack(json, "{s:s, s?o, s:b, s:s, s?s, s:I}", "format", &format, "block", &block,
                    "inverse", &inverse, "layout", &layout, "zero_format", &zero_format,
                    "zero_offset", &zero) != 0 ||
        zero < INT16_MIN || zero > UINT16_MAX)
        return false;
    *scale = (Scale){parse_format(format),      !block,   .inverse = inverse, parse_layout(layout),
                     parse_format(zero_format), (int)zero};
    return scale->format && scale->format->can_scale && !zero_format == !scale->zero_format &&
           (!block || parse_sizes(block, type->rank, scale->block)) &&
           scale->layout != LAYOUT_COUNT &&
           !scale_layout_obstacle(scale, type->element, type->rank);
}

// The rest of the program takes only types that the language can write.
static bool has_valid_zeros(const TensorType *type) {
    for (const Scale *scale = type->scales; scale < type->scales + type->scale_count; scale++) {
        const Format *plane = scale->zero_format;
        if ((plane || scale->zero_offset) &&
            (scale > type->scales || !format_is_integer(type->element)))
            return false;
        if (plane && (!format_is_integer(plane) || plane->bits > 8 || format_is_bit_stream(plane)))
            return false;
    }
    return true;
}

static bool is_described(const Format *format, const json_t *description) {
    json_t *own = format && format->record ? describe_record(format->record) : NULL;
    bool is = json_equal(own, description);
    json_decref(own);
    return is;
}

// Only a declaration says what records mean: the type's own, or one of the standard library's.
static const Format *find_declaration(Arena *arena, const json_t *json, const TensorType *wanted) {
    const json_t *record = json_object_get(json, "record");
    const char *name = json_string_value(json_object_get(record, "format"));
    const char *element = json_string_value(json_object_get(json, "element"));
    const Format *format = wanted ? wanted->element : NULL;
    if (name && !is_described(format, record)) {
        const TensorType *standard = standard_type(arena, name);
        format = standard ? standard->element : NULL;
    }
    if (!element || !is_described(format, record))
        return NULL;
    bool is_planar = strcmp(element, format->record->planar.name) == 0 &&
                     format->record->field_count <= MAX_PLANAR_FIELDS;
    return is_planar ? &format->record->planar : &format->record->packed;
}

static bool parse_description(json_t *json, const Format *declared, TensorType *type,
                              int64_t *shape) {
    const char *element;
    json_t *sizes, *scales;
    if (json_unpack(json, "{s:s, s:o, s:o}", "element", &element, "shape", &sizes, "scales",
                    &scales) ||
        json_array_size(sizes) > MAX_RANK || json_array_size(scales) > MAX_SCALES)
        return false;
    *type = (TensorType){declared ? declared : parse_format(element), (int)json_array_size(sizes),
                         .scale_count = (int)json_array_size(scales)};
    for (int i = 0; i < type->scale_count; i++)
        if (!parse_scale(json_array_get(scales, i), type, &type->scales[i]))
            return false;
    return type->element && parse_sizes(sizes, type->rank, shape) && has_valid_zeros(type) &&
           (!tensor_is_repacked(type) || shape[type->rank - 1] % INTERLEAVED_RUN == 0) &&
           (type->scale_count < 2 || is_second_scale(type, &type->scales[1])) &&
           (!declared || (type->rank > 0 && type->scale_count == 0 &&
                          shape[type->rank - 1] % declared->record->length == 0));
}

static bool read_plane(Arena *arena, Store *store, const char *name, Tensor *tensor, PlaneRole role,
                       const char **error) {
    Array *array = &tensor->arrays[role], stored;
    const char *array_name = arena_printf(arena, "%s.%s", name, tensor->planes[role].name);
    if (!store_read(store, array_name, &stored, error))
        return false;
    PlaneLayout layout = tensor->planes[role].layout;
    Array wanted = stored_outline(layout, array);
    if (array_bytes(&stored) != array_bytes(&wanted) ||
        (stored.format != wanted.format && stored.format != FORMAT(U8)))
        return FAIL(arena, error, "'%s' is %s %s, but its metadata calls for %s %s", array_name,
                    stored.format->name, shape_string(arena, stored.shape, stored.rank),
                    wanted.format->name, shape_string(arena, wanted.shape, wanted.rank));
    array->data = stored.data;
    if (layout != PLANE_PLAIN) {
        *array = array_new(arena, array->format, array->rank, array->shape);
        restore_array(layout, array, stored.data);
    }
    return true;
}

bool native_wrote(Store *store, const char *array) {
    return store_metadata(store, array, VERSION_KEY);
}

// One of the arrays of the tensor `name`, if tensorc wrote that; or NULL.
static const char *first_plane(Arena *arena, Store *store, const char *name) {
    ArrayNames planes = store_names_under(arena, store, arena_printf(arena, "%s.", name));
    const char *values = arena_printf(arena, "%s.values", name);
    if (store_has(store, values))
        return native_wrote(store, values) ? values : NULL;
    VEC_FOR (plane, &planes)
        if (!strchr(*plane + strlen(name) + 1, '.'))
            return native_wrote(store, *plane) && store_metadata(store, *plane, name) ? *plane
                                                                                      : NULL;
    return NULL;
}

bool native_describes(Arena *arena, Store *store, const char *name) {
    return *name && first_plane(arena, store, name);
}

const char *native_records(Arena *arena, Store *store, const char *array) {
    const char *dot = strrchr(array, '.');
    const char *name =
        dot && native_wrote(store, array) ? arena_strndup(arena, array, dot - array) : NULL;
    const char *first = name ? first_plane(arena, store, name) : NULL;
    return first && strcmp(first, array) == 0 ? name : NULL;
}

bool native_read(Arena *arena, Store *store, const char *name, const TensorType *wanted,
                 Tensor *tensor, const char **error) {
    const char *values = first_plane(arena, store, name);
    const char *version = store_metadata(store, values, VERSION_KEY);
    if (strcmp(version, VERSION) != 0)
        return FAIL(arena, error,
                    "the file has tensorc format %.20s, and this tensorc reads format %s", version,
                    VERSION);
    const char *text = store_metadata(store, values, name);
    json_t *description = text ? json_loads(text, 0, NULL) : NULL;
    TensorType *type = ARENA_NEW(arena, TensorType);
    int64_t shape[MAX_RANK];
    const Format *declared = find_declaration(arena, description, wanted);
    const char *undeclared =
        json_string_value(json_object_get(json_object_get(description, "record"), "format"));
    undeclared = undeclared && !declared ? arena_printf(arena, "%.100s", undeclared) : NULL;
    bool is_valid = description && parse_description(description, declared, type, shape);
    json_decref(description);
    if (undeclared)
        return FAIL(arena, error,
                    "'%s' holds records of `%s`, which only a parameter of that format, "
                    "with the same fields, can read",
                    name, undeclared);
    if (!is_valid)
        return FAIL(arena, error, "the metadata does not describe the type of '%s'", name);
    *tensor = tensor_outline(type, shape);
    for (PlaneRole role = 0; role < MAX_PLANES; role++)
        if (tensor_has(tensor, role) && !read_plane(arena, store, name, tensor, role, error))
            return false;
    return true;
}
