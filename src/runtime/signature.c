#include "runtime/signature.h"

#include "support/text.h"

#include <limits.h>
#include <stdlib.h>

typedef struct Reader {
    Arena *arena;
    tsr_signature *signature;
    json_t *values, *planes; // from names to places
    const json_t *arguments;
    Vec(int64_t) constants;
    tsr_formula *formulas;
    Vec(int) used; // the inputs and results that were read so far, with repeats
    bool is_broken;
} Reader;

// clang-format off
static const char *const operations[] = {
    [TSR_ADD] = "add", [TSR_SUB] = "sub", [TSR_MUL] = "mul", [TSR_DIV] = "div", [TSR_REM] = "rem",
    [TSR_NEG] = "neg", [TSR_ABS] = "abs", [TSR_MIN] = "min", [TSR_MAX] = "max", [TSR_AND] = "and",
    [TSR_OR] = "or",   [TSR_XOR] = "xor", [TSR_NOT] = "not", [TSR_SHL] = "shl", [TSR_SHR] = "shr",
    [TSR_EQ] = "eq",   [TSR_NE] = "ne",   [TSR_LT] = "lt",   [TSR_LE] = "le",   [TSR_GT] = "gt",
    [TSR_GE] = "ge",   [TSR_SELECT] = "select", [TSR_CONVERT] = "convert"};
// clang-format on

const char *const hidden_input_names[] = {
    [TSR_SPLIT_SMS] = "$split_sms", [TSR_SMS] = "$sms", [TSR_NONCE] = "$nonce"};

const char *operation_name(tsr_operation operation) {
    return operations[operation];
}

// NOLINTBEGIN(bugprone-macro-parentheses): `item` and `index` are the names being declared.
#define FOR_ITEMS(index, item, list)                                                               \
    for (int index = 0; index < (int)json_array_size(list); index++)                               \
        for (const json_t *item = json_array_get(list, index); item; item = NULL)
// NOLINTEND(bugprone-macro-parentheses)

static const json_t *field(Reader *reader, const json_t *object, const char *key) {
    const json_t *value = key ? json_object_get(object, key) : NULL;
    reader->is_broken |= !value;
    return value;
}

static int64_t number(Reader *reader, const json_t *object, const char *key) {
    return json_integer_value(field(reader, object, key));
}

static const char *word(Reader *reader, const json_t *object, const char *key) {
    const char *text = json_string_value(field(reader, object, key));
    return text ? text : "";
}

static bool says(Reader *reader, const json_t *object, const char *key, const char *text) {
    return strcmp(word(reader, object, key), text) == 0;
}

static const char *own_word(Reader *reader, const json_t *object, const char *key) {
    return arena_printf(reader->arena, "%s", word(reader, object, key));
}

// As errors give it.
static const char *quoted_name(Reader *reader, const json_t *object) {
    return arena_printf(reader->arena, "'%s'", word(reader, object, "name"));
}

// The length of a list that has only so much room.
static int length_within(Reader *reader, const json_t *list, int most) {
    reader->is_broken |= json_array_size(list) > (size_t)most;
    return reader->is_broken ? 0 : (int)json_array_size(list);
}

static int give_place(json_t *places, const char *name) {
    int place = (int)json_object_size(places);
    json_object_set_new(places, name, json_integer(place));
    return place;
}

static int read_value(Reader *reader, const json_t *value) {
    if (!json_is_integer(value)) {
        int place = (int)number(reader, reader->values, json_string_value(value));
        VEC_PUSH(reader->arena, &reader->used, place);
        return place;
    }
    int index = 0;
    while (index < reader->constants.count &&
           reader->constants.items[index] != json_integer_value(value))
        index++;
    if (index == reader->constants.count)
        VEC_PUSH(reader->arena, &reader->constants, json_integer_value(value));
    return reader->signature->input_count + TSR_HIDDEN_INPUTS + reader->signature->result_count +
           index;
}

static int value_field(Reader *reader, const json_t *object, const char *key) {
    return read_value(reader, field(reader, object, key));
}

static void read_inputs(Reader *reader, const json_t *extents, const json_t *parameters) {
    FOR_ITEMS (i, extent, extents)
        give_place(reader->values, json_string_value(extent));
    FOR_ITEMS (i, parameter, parameters)
        if (says(reader, parameter, "kind", "scalar"))
            give_place(reader->values, word(reader, parameter, "name"));
    reader->signature->input_count = (int)json_object_size(reader->values);
    for (int i = 0; i < TSR_HIDDEN_INPUTS; i++)
        give_place(reader->values, hidden_input_names[i]);
}

static tsr_formula read_formula(Reader *reader, const json_t *item) {
    const char *type = word(reader, item, "type");
    int bits = strcmp(type, "bool") == 0 ? 1 : (int)strtol(type + (*type != 0), NULL, 10);
    tsr_formula formula = {TSR_ADD, bits, *type == 'i'};
    while (formula.operation < TSR_CONVERT &&
           !says(reader, item, "op", operations[formula.operation]))
        formula.operation++;
    reader->is_broken |=
        !says(reader, item, "op", operations[formula.operation]) || bits < 1 || bits > 64;
    const json_t *operands = field(reader, item, "operands");
    for (int i = 0; i < length_within(reader, operands, COUNT_OF(formula.operands)); i++)
        formula.operands[i] = read_value(reader, json_array_get(operands, i));
    return formula;
}

static void read_formulas(Reader *reader, const json_t *list) {
    reader->formulas = ARENA_ARRAY(reader->arena, tsr_formula, json_array_size(list));
    reader->signature->result_count = (int)json_array_size(list);
    FOR_ITEMS (i, item, list) {
        reader->formulas[i] = read_formula(reader, item);
        reader->formulas[i].result = give_place(reader->values, word(reader, item, "name"));
    }
    reader->used.count = 0;
}

// Most formulas forecast the times of one target's variants, and a launch should not pay for
// others.
static void keep_used_formulas(Reader *reader, tsr_target *target) {
    int count = reader->signature->result_count;
    bool *is_used =
        ARENA_ARRAY(reader->arena, bool,
                    json_object_size(reader->values) + count + reader->constants.count + 1);
    tsr_formula *kept = ARENA_ARRAY(reader->arena, tsr_formula, count + 1) + count;
    VEC_FOR (place, &reader->used)
        is_used[*place] = true;
    for (int i = count - 1; i >= 0; i--) {
        if (!is_used[reader->formulas[i].result])
            continue;
        *--kept = reader->formulas[i];
        target->formula_count++;
        for (size_t o = 0; o < COUNT_OF(kept->operands); o++)
            is_used[kept->operands[o]] = true;
    }
    target->formulas = kept;
}

// The kernel's, and then the target's own.
static void read_preconditions(Reader *reader, const json_t *kernel, const json_t *own,
                               tsr_target *target) {
    const json_t *lists[] = {field(reader, kernel, "preconditions"),
                             json_object_get(own, "preconditions")};
    Vec(tsr_precondition) rules = {0};
    for (size_t l = 0; l < COUNT_OF(lists); l++)
        FOR_ITEMS (i, item, lists[l])
            VEC_PUSH(reader->arena, &rules,
                     (tsr_precondition){
                         own_word(reader, item, "text"), value_field(reader, item, "value"),
                         number(reader, item, "minimum"), number(reader, item, "maximum"),
                         number(reader, item, "multiple_of")});
    target->preconditions = rules.items;
    target->precondition_count = rules.count;
}

static tsr_plane_type read_plane(Reader *reader, const json_t *tensor, const json_t *item) {
    const json_t *block = field(reader, item, "block"), *shape = field(reader, tensor, "shape");
    tsr_plane_type plane = {quoted_name(reader, item), .bits = (int)number(reader, item, "bits"),
                            length_within(reader, block, TSR_MAX_RANK),
                            says(reader, item, "layout", "swizzled"),
                            json_is_true(field(reader, tensor, "mut"))};
    const json_t *entries = json_object_get(item, "entries");
    plane.entries = entries ? (int)json_integer_value(entries) : 1;
    bool is_transposed = says(reader, item, "layout", "transposed");
    for (int d = 0; d < plane.rank; d++) {
        int source = is_transposed && d >= plane.rank - 2 ? 2 * plane.rank - 3 - d : d;
        plane.shape[d] = read_value(reader, json_array_get(shape, source));
        plane.block[d] = (int)json_integer_value(json_array_get(block, source));
    }
    give_place(reader->planes, word(reader, item, "name"));
    return plane;
}

static tsr_argument read_argument(Reader *reader, const json_t *item) {
    const char *name = quoted_name(reader, item);
    bool is_stride = says(reader, item, "kind", "stride");
    if (!is_stride && !says(reader, item, "kind", "pointer"))
        return (tsr_argument){
            name, TSR_VALUE,
            value_field(reader, item, says(reader, item, "kind", "value") ? "value" : "name")};
    return (tsr_argument){name, is_stride ? TSR_STRIDE : TSR_POINTER,
                          (int)number(reader, reader->planes, word(reader, item, "plane")),
                          is_stride ? (int)number(reader, item, "dimension") : 0};
}

static void read_planes_and_arguments(Reader *reader, const json_t *parameters) {
    tsr_signature *signature = reader->signature;
    Vec(tsr_plane_type) planes = {0};
    FOR_ITEMS (i, tensor, parameters)
        FOR_ITEMS (p, item, json_object_get(tensor, "planes"))
            VEC_PUSH(reader->arena, &planes, read_plane(reader, tensor, item));
    signature->planes = planes.items;
    signature->plane_count = planes.count;
    signature->argument_count = (int)json_array_size(reader->arguments);
    tsr_argument *arguments = ARENA_ARRAY(reader->arena, tsr_argument, signature->argument_count);
    signature->arguments = arguments;
    FOR_ITEMS (i, item, reader->arguments) {
        arguments[i] = read_argument(reader, item);
        if (arguments[i].kind == TSR_POINTER && planes.items)
            planes.items[arguments[i].index].pointer = i;
    }
}

static void raise_to(int *most, int count) {
    *most = count > *most ? count : *most;
}

// Version 1 has neither list.
static void read_scratch_and_hidden(Reader *reader, const json_t *item, tsr_variant *variant) {
    Vec(tsr_scratch) planes = {0};
    FOR_ITEMS (i, tensor, json_object_get(item, "scratch"))
        FOR_ITEMS (p, plane, field(reader, tensor, "planes")) {
            int slot = (int)number(reader, plane, "slot");
            reader->is_broken |= slot < 0 || slot == INT_MAX;
            VEC_PUSH(reader->arena, &planes,
                     (tsr_scratch){read_plane(reader, tensor, plane), slot});
            raise_to(&variant->slot_count, reader->is_broken ? 0 : slot + 1);
        }
    Vec(tsr_argument) hidden = {0};
    FOR_ITEMS (i, argument, json_object_get(item, "hidden_arguments"))
        VEC_PUSH(reader->arena, &hidden, read_argument(reader, argument));
    variant->scratch = planes.items;
    variant->hidden = hidden.items;
    raise_to(&reader->signature->most_scratch, variant->scratch_count = planes.count);
    raise_to(&reader->signature->most_hidden, variant->hidden_count = hidden.count);
}

static tsr_map read_map(Reader *reader, const json_t *item) {
    tsr_map map = {(int)number(reader, reader->planes, word(reader, item, "plane")),
                   (int)number(reader, item, "data_type"),
                   (int)number(reader, item, "element_bits"), (int)number(reader, item, "swizzle")};
    const json_t *box = field(reader, item, "box");
    for (int i = 0; i < length_within(reader, box, TSR_MAP_RANK); i++)
        map.box[i] = (uint32_t)json_integer_value(json_array_get(box, i));
    return map;
}

static tsr_entry read_entry(Reader *reader, const json_t *item) {
    if (json_is_null(item))
        return (tsr_entry){.cluster = 1};
    const json_t *list = field(reader, item, "tensor_maps");
    int count = (int)json_array_size(list);
    tsr_map *maps = ARENA_ARRAY(reader->arena, tsr_map, count);
    FOR_ITEMS (i, map, list)
        maps[i] = read_map(reader, map);
    raise_to(&reader->signature->most_maps, count);
    return (tsr_entry){own_word(reader, item, "name"),
                       (int)number(reader, item, "threads"),
                       (int)number(reader, item, "shared_bytes"),
                       (int)number(reader, item, "cluster"),
                       json_is_true(field(reader, item, "persistent")),
                       count,
                       maps,
                       json_is_true(json_object_get(item, "dependent"))};
}

static int value_or(Reader *reader, const json_t *object, const char *key, int otherwise) {
    json_t *number = json_integer(otherwise);
    int value =
        read_value(reader, json_object_get(object, key) ? json_object_get(object, key) : number);
    json_decref(number);
    return value;
}

static const int *read_alignments(Reader *reader, const json_t *owner) {
    int *alignments = ARENA_ARRAY(reader->arena, int, reader->signature->argument_count);
    const json_t *needs = field(reader, owner, "fast_alignments");
    FOR_ITEMS (i, argument, reader->arguments) {
        const json_t *need = json_object_get(needs, word(reader, argument, "name"));
        alignments[i] = need ? (int)json_integer_value(need) : 1;
    }
    return alignments;
}

// A variant that leaves a launch to the others has null for it.
static tsr_grid read_grid(Reader *reader, const json_t *variant, const json_t *launch,
                          bool is_last) {
    if (json_is_null(launch) && !is_last)
        return (tsr_grid){.entries = {{.cluster = 1}, {.cluster = 1}},
                          value_or(reader, launch, "when", 0)};
    const json_t *list = field(reader, launch, "grid");
    tsr_window *windows = ARENA_ARRAY(reader->arena, tsr_window, json_array_size(list));
    FOR_ITEMS (i, item, list) {
        windows[i].begin = value_field(reader, item, "begin");
        windows[i].end = value_field(reader, item, "end");
        windows[i].length = (int)number(reader, item, "length");
    }
    tsr_grid grid = {length_within(reader, list, TSR_MAX_WINDOWS), windows};
    grid.entries[TSR_FAST] = read_entry(reader, field(reader, launch, "fast"));
    grid.entries[TSR_GENERAL] = read_entry(reader, field(reader, launch, "general"));
    grid.when = is_last ? 0 : value_or(reader, launch, "when", 1);
    grid.spare_bytes = value_or(reader, launch, "spare_shared_bytes", 0);
    grid.alignments =
        read_alignments(reader, json_object_get(launch, "fast_alignments") ? launch : variant);
    return grid;
}

static tsr_variant read_variant(Reader *reader, const json_t *item, bool is_last) {
    tsr_variant variant = {is_last ? 0 : value_or(reader, item, "extent", 0),
                           json_integer_value(json_object_get(item, "maximum"))};
    json_t *common_planes = json_copy(reader->planes);
    read_scratch_and_hidden(reader, item, &variant);
    const json_t *launches = field(reader, item, "launches");
    tsr_grid *grids = ARENA_ARRAY(reader->arena, tsr_grid, json_array_size(launches));
    FOR_ITEMS (i, launch, launches)
        grids[i] = read_grid(reader, item, launch, is_last);
    reader->signature->grid_count = (int)json_array_size(launches);
    variant.grids = grids;
    json_decref(reader->planes);
    reader->planes = common_planes;
    return variant;
}

// A target's own launches are its last variant.
static tsr_target read_target(Reader *reader, const json_t *item) {
    const json_t *list = json_object_get(item, "variants");
    int count = (int)json_array_size(list) + 1;
    tsr_variant *variants = ARENA_ARRAY(reader->arena, tsr_variant, count);
    FOR_ITEMS (i, variant, list)
        variants[i] = read_variant(reader, variant, false);
    variants[count - 1] = read_variant(reader, item, true);
    return (tsr_target){own_word(reader, item, "target"), .variant_count = count, variants};
}

static void read_targets(Reader *reader, const json_t *kernel) {
    const json_t *list = field(reader, kernel, "targets");
    tsr_target *targets = ARENA_ARRAY(reader->arena, tsr_target, json_array_size(list) + 1);
    Text names = {reader->arena};
    int used_by_all = reader->used.count;
    FOR_ITEMS (i, item, list) {
        reader->used.count = used_by_all;
        targets[i] = read_target(reader, item);
        read_preconditions(reader, kernel, item, &targets[i]);
        keep_used_formulas(reader, &targets[i]);
        text_printf(&names, "%s%s", i ? ", " : "", targets[i].name);
    }
    if (json_array_size(list) == 0) {
        read_preconditions(reader, kernel, NULL, targets);
        keep_used_formulas(reader, targets);
    }
    reader->signature->targets = targets;
    reader->signature->target_count = (int)json_array_size(list);
    reader->signature->target_names = text_string(&names);
}

tsr_signature *signature_read(Arena *arena, const json_t *kernel) {
    tsr_signature *signature = ARENA_NEW(arena, tsr_signature);
    Reader reader = {arena, signature, json_object(), json_object()};
    const json_t *parameters = field(&reader, kernel, "parameters");
    reader.arguments = field(&reader, kernel, "arguments");
    signature->name = own_word(&reader, kernel, "name");
    signature->prints = json_is_true(json_object_get(kernel, "prints"));
    read_inputs(&reader, field(&reader, kernel, "extents"), parameters);
    read_formulas(&reader, field(&reader, kernel, "formulas"));
    read_planes_and_arguments(&reader, parameters);
    read_targets(&reader, kernel);
    signature->constants = reader.constants.items;
    signature->constant_count = reader.constants.count;
    json_decref(reader.values);
    json_decref(reader.planes);
    return reader.is_broken ? NULL : signature;
}

// The comment that opens the PTX says so.
const char *ptx_oldest_cuda(Arena *arena, const char *ptx) {
    const char *release = strstr(ptx, "CUDA ");
    if (!release)
        return NULL;
    release += strlen("CUDA ");
    return arena_strndup(arena, release, strspn(release, "0123456789."));
}

const tsr_signature *signature_with_code(Arena *arena, const tsr_signature *signature,
                                         const char *ptx) {
    tsr_signature *copy = arena_copy(arena, signature, sizeof *copy);
    tsr_target *target =
        arena_copy(arena, &signature->targets[signature->target_count - 1], sizeof *target);
    const char *name = strstr(ptx, "\n.target sm_");
    if (name) {
        name += strlen("\n.target ");
        target->name = arena_strndup(arena, name, strcspn(name, ", \r\n"));
    }
    target->code = ptx;
    target->oldest_cuda = ptx_oldest_cuda(arena, ptx);
    copy->targets = target;
    copy->target_count = 1;
    copy->target_names = target->name;
    return copy;
}
