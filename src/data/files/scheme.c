// What each library's config says about one layer.
#include "data/files/config.h"

#include "data/files/fields.h"
#include "data/files/paths.h"
#include "support/failure.h"
#include "support/text.h"

#include <fnmatch.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct Reader {
    Arena *arena;
    json_t *fields;
    const char *layer;
    Scheme *scheme;
    const char **error;
} Reader;

// Libraries differ in their case, even between releases.
static bool is(const char *text, const char *word) {
    return strcasecmp(text, word) == 0;
}

// The row of a table whose first member is that name, or NULL.
#define ROW_NAMED(table, name) row_named(table, COUNT_OF(table), sizeof *(table), name)

static const void *row_named(const void *table, size_t count, size_t size, const char *name) {
    for (const char *row = table, *first; count-- > 0; row += size) {
        memcpy((void *)&first, row, sizeof(first));
        if (is(first, name))
            return row;
    }
    return NULL;
}

static bool unread(const Reader *reader, const char *key, const char *value) {
    return FAIL(reader->arena, reader->error,
                "%s has \"%s\": \"%.40s\", which tensorc does not read", reader->scheme->source,
                key, value);
}

// The libraries take "128" for 128 too.
static double number_in(const json_t *value) {
    return json_is_string(value) ? strtod(json_string_value(value), NULL)
                                 : json_number_value(value);
}

static int64_t positive(const json_t *number, int64_t otherwise) {
    double value = number_in(number);
    return value >= 1 && value <= INT32_MAX ? (int64_t)value : otherwise;
}

static json_t *either(const json_t *object, const char *key, const char *older_key) {
    json_t *value = json_object_get(object, key);
    return value ? value : json_object_get(object, older_key);
}

static void state_block(Scheme *scheme, int64_t rows, int64_t columns) {
    scheme->block[0] = rows;
    scheme->block[1] = columns;
}

// -1 is the whole row.
static void state_group(Scheme *scheme, const json_t *size) {
    state_block(scheme, 1, number_in(size) == -1 ? BLOCK_WHOLE : positive(size, BLOCK_UNSTATED));
}

static void state_block_list(Scheme *scheme, const json_t *list) {
    size_t count = json_array_size(list);
    if (count >= 2)
        state_block(scheme, positive(json_array_get(list, count - 2), BLOCK_UNSTATED),
                    positive(json_array_get(list, count - 1), BLOCK_UNSTATED));
}

typedef enum Match { MATCH_NO, MATCH_UNKNOWN, MATCH_YES } Match;

// Python's re.match, for the patterns that POSIX can also express. Counted repeats and back
// references are left unknown too, as they may take exponential time.
static Match match_pattern(Arena *arena, const char *pattern, const char *name) {
    enum { MAX_PATTERN = 1000 };
    static const char *const spellings[][2] = {{"\\d", "[0-9]"}, {"\\.", "\\."}, {"\\w", "\\w"},
                                               {"(?:", "("},     {"*?", "*"},    {"+?", "+"}};
    Text posix = {arena};
    for (const char *at = pattern; *at;) {
        size_t i = 0;
        while (i < COUNT_OF(spellings) && !starts_with(at, spellings[i][0]))
            i++;
        bool is_respelt = i < COUNT_OF(spellings);
        if (posix.length > MAX_PATTERN ||
            (!is_respelt && (strchr("\\{", *at) || starts_with(at, "(?"))))
            return MATCH_UNKNOWN;
        text_printf(&posix, "%.*s", is_respelt ? MAX_PATTERN : 1,
                    is_respelt ? spellings[i][1] : at);
        at += is_respelt ? strlen(spellings[i][0]) : 1;
    }
    regex_t regex;
    if (regcomp(&regex, arena_printf(arena, "^(%s)", text_string(&posix)),
                REG_EXTENDED | REG_NOSUB))
        return MATCH_UNKNOWN;
    bool matches = regexec(&regex, name, 0, NULL, 0) == 0;
    regfree(&regex);
    return matches ? MATCH_YES : MATCH_NO;
}

// GPTQ and AWQ

typedef struct NamedPacking {
    const char *name;
    Packing packing;
} NamedPacking;

static const NamedPacking word_packings[] = {
    {"gptq", PACKING_GPTQ},
    {"gptq_v2", PACKING_GPTQ_V2},
    {"gemm", PACKING_AWQ_GEMM},
    {"gemv", PACKING_AWQ_GEMV},
    {"gemv_fast", PACKING_AWQ_GEMV_FAST},
    {"auto_round:auto_gptq", PACKING_GPTQ},
    {"auto_round:auto_awq", PACKING_AWQ_GEMM},
};

// The first of GPTQModel's patterns that matches has the layer's own fields. "-:" excludes it.
static Match find_override(const Reader *reader, json_t **override) {
    const char *pattern;
    json_object_foreach(json_object_get(reader->fields, "dynamic"), pattern, *override) {
        bool has_sign = starts_with(pattern, "+:") || starts_with(pattern, "-:");
        Match match = match_pattern(reader->arena, pattern + (has_sign ? 2 : 0), reader->layer);
        if (match != MATCH_NO)
            return match;
    }
    *override = json_object_get(json_object_get(reader->fields, "extra_config"), reader->layer);
    return *override ? MATCH_YES : MATCH_NO;
}

static void read_word_fields(Scheme *scheme, const json_t *fields) {
    scheme->bits = (int)positive(either(fields, "bits", "w_bit"), scheme->bits);
    if (either(fields, "group_size", "q_group_size"))
        state_group(scheme, either(fields, "group_size", "q_group_size"));
    if (json_object_get(fields, "desc_act"))
        scheme->required = json_is_true(json_object_get(fields, "desc_act")) << PART_GROUP_INDEX;
}

// Several keys may name the packing, and those that are there must agree.
static bool read_words(const Reader *reader, Packing usual, const char *const *keys) {
    Scheme *scheme = reader->scheme;
    for (const char *const *key = keys; *key; key++) {
        const char *name = config_string(reader->fields, *key);
        const NamedPacking *row = ROW_NAMED(word_packings, name);
        if (*name && !row)
            return unread(reader, *key, name);
        if (row && scheme->packing && scheme->packing != row->packing)
            return FAIL(reader->arena, reader->error,
                        "%s has \"%s\": \"%s\", but also another format", scheme->source, *key,
                        name);
        scheme->packing = row ? row->packing : scheme->packing;
    }
    scheme->packing = scheme->packing ? scheme->packing : usual;
    json_t *override = NULL;
    if (find_override(reader, &override) != MATCH_UNKNOWN) {
        read_word_fields(scheme, reader->fields);
        read_word_fields(scheme, override);
    }
    return true;
}

static bool read_gptq(const Reader *reader) {
    if (json_is_true(json_object_get(reader->fields, "is_marlin_format")))
        return unread(reader, "checkpoint_format", "marlin");
    json_t *writers = json_object_get(json_object_get(reader->fields, "meta"), "quantizer");
    const char *writer =
        json_string_value(json_is_array(writers) ? json_array_get(writers, 0) : writers);
    reader->scheme->names_gptqmodel = writer && starts_with(writer, "gptqmodel");
    return read_words(reader, PACKING_GPTQ, (const char *[]){"checkpoint_format", "format", NULL});
}

static bool read_awq(const Reader *reader) {
    if (is(config_string(reader->fields, "backend"), "llm-awq"))
        return unread(reader, "backend", "llm-awq");
    bool is_read = read_words(reader, PACKING_AWQ_GEMM,
                              (const char *[]){"version", "checkpoint_format", "format", NULL});
    reader->scheme->required = 0; // it may inherit GPTQ's desc_act, but has no g_idx
    return is_read;
}

static bool read_auto_round(const Reader *reader) {
    if (!*config_string(reader->fields, "packing_format"))
        return unread(reader, "quant_method", "auto-round");
    return read_words(reader, PACKING_UNSTATED, (const char *[]){"packing_format", NULL});
}

// compressed-tensors

// From the weakest to the strongest. A pattern that cannot be tried hides a class.
typedef enum Target {
    TARGET_NONE,
    TARGET_CLASS,
    TARGET_UNKNOWN,
    TARGET_PATTERN,
    TARGET_NAME
} Target;

static Target match_target(const Reader *reader, const char *target) {
    static const Target by_match[] = {TARGET_NONE, TARGET_UNKNOWN, TARGET_PATTERN};
    if (starts_with(target, "re:"))
        return by_match[match_pattern(reader->arena, target + strlen("re:"), reader->layer)];
    if (strcmp(target, reader->layer) == 0)
        return TARGET_NAME;
    // The file does not give a module's class.
    return strcmp(target, strstr(reader->layer, "embed") ? "Embedding" : "Linear") == 0
               ? TARGET_CLASS
               : TARGET_NONE;
}

static Target match_targets(const Reader *reader, const json_t *targets) {
    Target best = TARGET_NONE;
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *text = json_string_value(json_array_get(targets, i));
        Target target = text ? match_target(reader, text) : TARGET_NONE;
        best = target > best ? target : best;
    }
    return best;
}

// The group of the layer, or NULL if that cannot be told. Then its arrays decide.
static json_t *find_group(const Reader *reader) {
    json_t *groups = json_object_get(reader->fields, "config_groups"), *group, *found = NULL;
    Target best = TARGET_NONE;
    const char *name;
    json_object_foreach(groups, name, group) {
        if (json_object_size(groups) == 1)
            return group;
        Target target = match_targets(reader, json_object_get(group, "targets"));
        if (target > best && json_is_object(json_object_get(group, "weights"))) {
            found = target == TARGET_UNKNOWN ? NULL : group;
            best = target;
        }
    }
    return found;
}

// A rotation that is applied at run time is part of what the layer computes.
static bool check_transforms(const Reader *reader) {
    json_t *config = json_object_get(reader->fields, "transform_config"), *group;
    const char *name;
    json_object_foreach(json_object_get(config, "config_groups"), name, group) {
        const json_t *uses = json_object_get(group, "apply");
        for (size_t i = 0; i < json_array_size(uses); i++) {
            const json_t *use = json_array_get(uses, i);
            const char *location = config_string(use, "location");
            if ((is(location, "input") || is(location, "output")) &&
                match_targets(reader, json_object_get(use, "targets")) != TARGET_NONE &&
                match_targets(reader, json_object_get(use, "ignore")) < TARGET_PATTERN)
                return FAIL(
                    reader->arena, reader->error,
                    "%s has a \"transform_config\" that rotates the %s of '%s' at run time, "
                    "which no type can hold",
                    reader->scheme->source, location, reader->layer);
        }
    }
    return true;
}

static void read_weights(Scheme *scheme, const json_t *weights) {
    const char *strategy = config_string(weights, "strategy");
    scheme->bits = (int)positive(json_object_get(weights, "num_bits"), 0);
    if (is(config_string(weights, "type"), "float"))
        scheme->element = scheme->bits == 4 ? FORMAT(F4E2M1) : FORMAT(F8E4M3);
    else if (is(config_string(weights, "type"), "int"))
        scheme->element = FORMAT(I8);
    if (is(strategy, "tensor") || is(strategy, "channel"))
        state_block(scheme, is(strategy, "tensor") ? BLOCK_WHOLE : 1, BLOCK_WHOLE);
    else if (is(strategy, "block"))
        state_block_list(scheme, json_object_get(weights, "block_structure"));
    else if (json_is_number(json_object_get(weights, "group_size")))
        state_group(scheme, json_object_get(weights, "group_size"));
    if (is(strategy, "tensor_group"))
        scheme->scale = FORMAT(F8E4M3);
    const json_t *order = json_object_get(weights, "actorder");
    bool is_ordered = json_is_true(order) || is(config_string(weights, "actorder"), "group");
    scheme->required = json_is_false(json_object_get(weights, "symmetric")) << PLANE_ZEROS |
                       is(strategy, "tensor_group") << PART_TENSOR_DIVISOR |
                       is_ordered << PART_GROUP_INDEX;
    scheme->lists_parts = *strategy != '\0';
}

static bool read_compressed_tensors(const Reader *reader) {
    static const char *const formats_read[] = {"",
                                               "dense",
                                               "mixed-precision",
                                               "pack-quantized",
                                               "int-quantized",
                                               "float-quantized",
                                               "naive-quantized",
                                               "nvfp4-pack-quantized",
                                               "mxfp4-pack-quantized",
                                               "mxfp8-quantized"};
    const json_t *group = find_group(reader);
    const char *format = config_string(group, "format");
    format = *format ? format : config_string(reader->fields, "format");
    if (!ROW_NAMED(formats_read, format))
        return unread(reader, "format", format);
    read_weights(reader->scheme, json_object_get(group, "weights"));
    return check_transforms(reader);
}

// ModelOpt

typedef struct Algorithm {
    const char *name;
    const Format *element;
    bool is_nvfp4;
    Packing packing;
} Algorithm;

static const Algorithm algorithms[] = {
    {""},
    {"MIXED_PRECISION"}, // of a layer that it does not list
    {"FP8", FORMAT(F8E4M3)},
    {"FP8_PER_CHANNEL_PER_TOKEN", FORMAT(F8E4M3)},
    {"FP8_PB_WO", FORMAT(F8E4M3)},
    {"MXFP8", FORMAT(F8E4M3)},
    {"W8A16", FORMAT(I8)},
    {"W8A8_SQ_PER_CHANNEL", FORMAT(I8)},
    {"NVFP4", FORMAT(F4E2M1), true},
    {"NVFP4_AWQ", FORMAT(F4E2M1), true},
    {"W4A16_NVFP4", FORMAT(F4E2M1), true},
    {"W4A8_NVFP4_FP8", FORMAT(F4E2M1), true},
    {"MXFP4", FORMAT(F4E2M1)},
    {"W4A8_MXFP4_FP8", FORMAT(F4E2M1)},
    {"W4A16_AWQ", FORMAT(I4), .packing = PACKING_ROW_PAIRS},
    {"W4A8_AWQ", FORMAT(I4), .packing = PACKING_ROW_PAIRS},
};

// A mixed model lists a layer, or the module of experts that holds it.
static const json_t *listed_fields(const Reader *reader) {
    const json_t *nested = json_object_get(reader->fields, "quantization");
    const json_t *fields = nested ? nested : reader->fields;
    char *name = arena_printf(reader->arena, "%s", reader->layer);
    for (char *end = name + strlen(name); end; end = strrchr(name, '.')) {
        *end = '\0';
        const json_t *listed = json_object_get(json_object_get(fields, "quantized_layers"), name);
        if (listed)
            return listed;
    }
    return fields;
}

static bool read_modelopt(const Reader *reader) {
    const json_t *fields = listed_fields(reader);
    const Algorithm *algorithm = ROW_NAMED(algorithms, config_string(fields, "quant_algo"));
    if (!algorithm)
        return unread(reader, "quant_algo", config_string(fields, "quant_algo"));
    Scheme *scheme = reader->scheme;
    scheme->element = algorithm->element;
    scheme->packing = algorithm->packing;
    scheme->scale = algorithm->is_nvfp4 ? FORMAT(F8E4M3) : NULL;
    scheme->required = algorithm->is_nvfp4 << PLANE_TENSOR_SCALE;
    // These smooth the activations, with a factor that is fused into a norm where there is one.
    if (strstr(algorithm->name, "_AWQ") || strstr(algorithm->name, "_SQ"))
        scheme->optional = 1U << PART_COLUMN_SCALES;
    if (algorithm->element && algorithm->element->bits == 4)
        state_group(scheme, json_object_get(fields, "group_size"));
    return true;
}

// DeepSeek and Qwen

static bool read_fp8(const Reader *reader) {
    reader->scheme->element = FORMAT(F8E4M3);
    reader->scheme->has_fp4_pairs = true;
    state_block_list(reader->scheme, json_object_get(reader->fields, "weight_block_size"));
    return true;
}

// Quark and torchao

typedef struct Dtype {
    const char *name;
    const Format *element;
    int bits;
} Dtype;

static const Dtype dtypes[] = {
    {"fp8_e4m3", FORMAT(F8E4M3), 8}, {"float8_e4m3fn", FORMAT(F8E4M3), 8},
    {"fp8_e5m2", FORMAT(F8E5M2), 8}, {"float8_e5m2", FORMAT(F8E5M2), 8},
    {"fp6_e3m2", FORMAT(F6E3M2), 6}, {"fp6_e2m3", FORMAT(F6E2M3), 6},
    {"fp4", FORMAT(F4E2M1), 4},      {"float4_e2m1fn_x2", FORMAT(F4E2M1), 4},
    {"int8", FORMAT(I8), 8},         {"uint8", FORMAT(U8), 8},
    {"int4", FORMAT(I4), 4},         {"uint4", FORMAT(U4), 4},
    {"int3", FORMAT(I4), 3},
};

static bool read_dtype(const Reader *reader, const char *key, const char *name) {
    const Dtype *dtype = ROW_NAMED(dtypes, name);
    if (!dtype)
        return unread(reader, key, name);
    reader->scheme->element = dtype->element;
    reader->scheme->bits = dtype->bits;
    return true;
}

static const json_t *quark_spec(const Reader *reader) {
    const char *pattern;
    json_t *spec;
    json_object_foreach(json_object_get(reader->fields, "layer_quant_config"), pattern, spec) {
        if (fnmatch(pattern, reader->layer, 0) == 0)
            return json_object_get(spec, "weight");
    }
    spec = json_object_get(json_object_get(reader->fields, "layer_type_quant_config"), "Linear");
    spec = spec ? spec : json_object_get(reader->fields, "global_quant_config");
    return json_object_get(spec, "weight");
}

static bool read_quark_blocks(const Reader *reader, const json_t *spec) {
    Scheme *scheme = reader->scheme;
    const char *kind = config_string(spec, "qscheme");
    const json_t *axis = json_object_get(spec, "ch_axis");
    bool is_along_k = json_number_value(axis) == 1 || json_number_value(axis) == -1;
    if (is(kind, "per_tensor")) {
        state_block(scheme, BLOCK_WHOLE, BLOCK_WHOLE);
    } else if (is(kind, "per_channel")) {
        state_block(scheme, is_along_k ? BLOCK_WHOLE : 1, is_along_k ? 1 : BLOCK_WHOLE);
    } else if (is(kind, "per_block")) {
        state_block_list(scheme, json_object_get(spec, "block_size"));
    } else if (is(kind, "per_group") || scheme->packing == PACKING_QUARK_MX) {
        if (json_is_number(axis) && !is_along_k)
            return unread(reader, "ch_axis",
                          arena_printf(reader->arena, "%g", json_number_value(axis)));
        state_group(scheme, json_object_get(spec, "group_size"));
        scheme->is_transposed = format_is_integer(scheme->element) && scheme->bits != 3;
    } else {
        return unread(reader, "qscheme", kind);
    }
    return true;
}

static bool read_quark(const Reader *reader) {
    const json_t *spec = quark_spec(reader), *export = json_object_get(reader->fields, "export");
    Scheme *scheme = reader->scheme;
    if (!json_is_object(spec))
        return FAIL(reader->arena, reader->error, "%s gives %s \"weight\" spec for '%s'",
                    scheme->source, json_is_array(spec) ? "more than one" : "no", reader->layer);
    if (is(config_string(spec, "scale_format"), "e5m3"))
        return unread(reader, "scale_format", "e5m3");
    bool is_inline = is(config_string(spec, "dtype"), "mx");
    const char *key = is_inline ? "mx_element_dtype" : "dtype";
    scheme->packing = is_inline ? PACKING_QUARK_MX : PACKING_QUARK;
    scheme->is_reordered = !is(config_string(export, "pack_method"), "order");
    scheme->lists_parts = true;
    if (!read_dtype(reader, key, config_string(spec, key)))
        return false;
    if (format_is_integer(scheme->element) && (scheme->element->kind == KIND_UNSIGNED ||
                                               json_is_false(json_object_get(spec, "symmetric"))))
        scheme->required = 1U << PLANE_ZEROS;
    return read_quark_blocks(reader, spec);
}

static bool read_torchao(const Reader *reader) {
    static const char *const classes[] = {"Float8Tensor", "Int8Tensor", "IntxUnpackedToInt8Tensor",
                                          "MXTensor", "NVFP4Tensor"};
    Scheme *scheme = reader->scheme;
    const char *class = config_string(reader->fields, "_type");
    if (*class && !ROW_NAMED(classes, class))
        return unread(reader, "_type", class);
    const json_t *data = json_object_get(reader->fields, "_data");
    const json_t *block = json_object_get(data, "block_size");
    const json_t *swizzled = json_object_get(data, "is_swizzled_scales");
    const json_t *names = json_object_get(reader->fields, "_tensor_data_names");
    state_block_list(scheme, block);
    if (json_is_number(block))
        state_group(scheme, block);
    scheme->is_swizzled = json_is_true(swizzled);
    scheme->may_be_swizzled = !json_is_boolean(swizzled);
    scheme->lists_parts = true;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name)
            scheme->required |= is(name, "zero_point") << PLANE_ZEROS | is(name, "per_tensor_scale")
                                                                            << PLANE_TENSOR_SCALE;
    }
    const json_t *dtype = json_object_get(data, "elem_dtype");
    const char *name =
        json_is_string(dtype) ? json_string_value(dtype) : config_string(dtype, "_data");
    name = is(class, "NVFP4Tensor") ? "fp4" : name;
    scheme->is_widened = starts_with(name, "fp6");
    return !*name || read_dtype(reader, "elem_dtype", name);
}

bool torchao_scheme(Arena *arena, const char *description, Scheme *scheme, const char **error) {
    *scheme = SCHEME_UNSTATED;
    scheme->source = "the file's metadata";
    json_t *fields = description ? json_loads(description, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    bool is_read = description && !fields
                       ? FAIL(arena, error, "the file's metadata for the layer is not JSON")
                       : read_torchao(&(Reader){arena, fields, "", scheme, error});
    json_decref(fields);
    return is_read;
}

// MLX

static bool read_mlx(const Reader *reader) {
    const json_t *own = json_object_get(reader->fields, reader->layer);
    read_word_fields(reader->scheme, reader->fields);
    read_word_fields(reader->scheme, json_is_object(own) ? own : NULL);
    return true;
}

// A config without a "quant_method" is the first library's whose telltale key it has. The arrays of
// one without a reader say everything.
typedef struct Library {
    const char *method;
    bool (*read)(const Reader *reader);
    const char *telltales[3];
} Library;

static const Library libraries[] = {
    {"modelopt", read_modelopt, {"quant_algo"}},
    {"compressed-tensors", read_compressed_tensors, {"config_groups"}},
    {"awq", read_awq, {"w_bit", "zero_point"}},
    {"gptq", read_gptq, {"checkpoint_format", "desc_act", "sym"}},
    {"auto-round", read_auto_round},
    {"fp8", read_fp8},
    {"quark", read_quark},
    {"fbgemm_fp8"},
    {"mxfp4"},
    {"bitsandbytes", NULL, {"load_in_4bit", "load_in_8bit"}},
    {"torchao"},
    {"mlx", read_mlx, {"bits"}},
};

static const char *method_of(const Config *config) {
    const char *method = json_string_value(either(config->fields, "quant_method", "method"));
    for (size_t i = 0; i < COUNT_OF(libraries) && !method; i++)
        for (size_t j = 0; j < COUNT_OF(libraries[i].telltales); j++)
            if (libraries[i].telltales[j] &&
                json_object_get(config->fields, libraries[i].telltales[j]))
                method = libraries[i].method;
    // AutoGPTQ's own file names no method, and may hold no more than MLX's section does.
    return method && is(method, "mlx") && ends_with(config->path, "quantize_config.json") ? "gptq"
                                                                                          : method;
}

bool config_scheme(Arena *arena, const Config *config, const char *layer, Scheme *scheme,
                   const char **error) {
    *scheme = SCHEME_UNSTATED;
    const char *method = method_of(config);
    if (!method)
        return true;
    scheme->source = arena_printf(arena, "'%s'", config->path);
    Reader reader = {arena, config->fields, layer, scheme, error};
    const Library *library = ROW_NAMED(libraries, method);
    if (!library)
        return unread(&reader, "quant_method", method);
    return !library->read || library->read(&reader);
}
