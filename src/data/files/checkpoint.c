#include "data/files/checkpoint.h"

#include "data/contents.h"
#include "data/files/columns.h"
#include "data/files/config.h"
#include "data/files/conventions.h"
#include "data/files/fields.h"
#include "data/files/native.h"
#include "data/files/paths.h"
#include "data/number.h"
#include "support/failure.h"

#include <string.h>

static const char BARE_HELP[] = "--in NAME.values=FILE:ARRAY takes an array as it is";

struct Checkpoint {
    Arena *arena;
    Store *store;
    Config config; // read when a layer first needs it
};

// One call of checkpoint_read.
typedef struct Query {
    Arena *arena;
    Checkpoint *checkpoint;
    Store *store;
    int64_t expert;
    Wanted wanted;
    Reading *reading;
    const char **error;
    bool wants_order; // of the layer's columns, in place of the layer
} Query;

Checkpoint *checkpoint_open(Arena *arena, const char *path, const char **error) {
    Checkpoint *checkpoint = ARENA_NEW(arena, Checkpoint);
    *checkpoint = (Checkpoint){arena, store_open(arena, path, error)};
    return checkpoint->store ? checkpoint : NULL;
}

void checkpoint_close(Checkpoint *checkpoint) {
    config_close(&checkpoint->config);
    store_close(checkpoint->store);
}

Store *checkpoint_store(Checkpoint *checkpoint) {
    return checkpoint->store;
}

ArrayNames checkpoint_layers(Arena *arena, Checkpoint *checkpoint, bool only_named) {
    ArrayNames arrays = store_names(arena, checkpoint->store, only_named), layers = {0};
    VEC_FOR (array, &arrays) {
        Match match = match_array(arena, checkpoint->store, *array, PLANE_VALUES);
        const char *layer =
            match.convention ? match.layer : native_records(arena, checkpoint->store, *array);
        if (layer)
            VEC_PUSH(arena, &layers, layer);
    }
    return layers;
}

ArrayNames checkpoint_tensors(Arena *arena, Checkpoint *checkpoint) {
    Store *store = checkpoint->store;
    ArrayNames layers = checkpoint_layers(arena, checkpoint, false), names = {0};
    json_t *parts = json_object();
    VEC_FOR (layer, &layers) {
        Match match = match_layer(arena, store, *layer, PACKING_UNSTATED);
        bool is_own = !match.convention || match.convention->kind == CONVENTION_NATIVE;
        ArrayNames arrays = is_own ? store_names_under(arena, store, array_name(arena, *layer, "."))
                                   : layer_companions(arena, store, match);
        if (!is_own)
            VEC_PUSH(arena, &arrays, part_name(arena, match, PLANE_VALUES));
        VEC_FOR (array, &arrays)
            json_object_set_new_nocheck(parts, *array, json_true());
        bool is_module = !is_own && *match.convention->suffixes[PLANE_VALUES] == '.';
        VEC_PUSH(arena, &names, is_module ? array_name(arena, *layer, ".weight") : *layer);
    }
    ArrayNames arrays = store_names(arena, store, false);
    VEC_FOR (array, &arrays)
        if (!json_object_get(parts, *array))
            VEC_PUSH(arena, &names, *array);
    json_decref(parts);
    return names;
}

// What a user could have meant: the quantized layers, or without any, every array.
static bool find_only_name(const Query *query, const char *missing, const char **name) {
    Arena *arena = query->arena;
    ArrayNames found = checkpoint_layers(arena, query->checkpoint, true);
    if (found.count == 0)
        found = checkpoint_layers(arena, query->checkpoint, false);
    if (found.count == 0)
        found = store_names(arena, query->store, true);
    if (found.count == 0)
        return FAIL(arena, query->error, "the file holds no tensors");
    if (found.count == 1 && !missing) {
        *name = found.items[0];
        return true;
    }
    const char *list = contents_listed(arena, found.items, found.count);
    if (missing)
        return FAIL(arena, query->error, "the file has no tensor or layer '%s'; it has %s", missing,
                    list);
    return FAIL(arena, query->error, "the file has %s; name one, as in FILE:%s", list,
                found.items[0]);
}

static bool read_scheme(const Query *query, const char *layer, Scheme *scheme) {
    Checkpoint *checkpoint = query->checkpoint;
    return (checkpoint->config.fields || config_open(checkpoint->arena, store_path(query->store),
                                                     &checkpoint->config, query->error)) &&
           config_scheme(query->arena, &checkpoint->config, layer, scheme, query->error);
}

// torchao describes the parameter MODULE.P, whose values are MODULE._P_qdata, in the metadata.
static bool read_torchao_scheme(const Query *query, const char *values, Scheme *scheme) {
    const char *dot = strrchr(values, '.'), *parameter = dot ? dot + 1 : values;
    const char *key =
        arena_printf(query->arena, "%.*s%.*s", (int)(parameter - values), values,
                     (int)(strlen(parameter + 1) - strlen("qdata") - 1), parameter + 1);
    return torchao_scheme(query->arena, store_metadata(query->store, values, key), scheme,
                          query->error);
}

// Experts

static bool has_no_expert(const Query *query, const char *name, const int64_t *shape, int rank) {
    return FAIL(query->arena, query->error, "'%s' is %s, so it has no [%lld]", name,
                shape_string(query->arena, shape, rank), (long long)query->expert);
}

static bool select_from_tensor(const Query *query, const char *name) {
    Tensor *tensor = &query->reading->tensor;
    if (query->expert == ALL_EXPERTS)
        return true;
    if (tensor->type->rank < 2 || query->expert >= tensor->shape[0])
        return has_no_expert(query, name, tensor->shape, tensor->type->rank);
    *tensor = tensor_slice(query->arena, tensor, query->expert);
    return true;
}

// Before the stack is unpacked, so that the other experts are never touched. An array with one
// entry along its first dimension serves every expert, and so does a list that is about K or the
// shape.
static bool select_from_parts(const Query *query, Layer *layer) {
    const Array *values = &layer->stored[PLANE_VALUES];
    if (query->expert >= values->shape[0])
        return has_no_expert(query, layer->part_names[PLANE_VALUES], values->shape, values->rank);
    for (int part = 0; part < PART_COUNT; part++) {
        Array *array = &layer->parts[part];
        if (!array->format || array->rank <= (part >= PART_GROUP_INDEX))
            continue;
        if ((array->shape[0] != values->shape[0] && array->shape[0] != 1) ||
            (array->rank == 1 && array->format->bits < 8))
            return layer_refuse(layer, part, query->error, "have an entry for each of %lld experts",
                                (long long)values->shape[0]);
        *array = array_slice(array, array->shape[0] == 1 ? 0 : query->expert);
    }
    return true;
}

// Arrays

static bool read_array(const Query *query, const char *name) {
    Array array;
    if (!store_read(query->store, name, &array, query->error))
        return false;
    if (array.rank > MAX_RANK)
        return FAIL(query->arena, query->error, "'%s' has more than %d dimensions", name, MAX_RANK);
    if (!array_decode_bytes(query->arena, &array, query->wanted, query->error))
        return false;
    query->reading->tensor = tensor_of_array(query->arena, &array);
    return select_from_tensor(query, name);
}

static bool is_among_places(const char *const *places, const char *array) {
    for (const char *const *place = places; place && *place; place++)
        for (const char *at = strchr(*place, ':'); at; at = strchr(at + 1, ':'))
            if (starts_with(at + 1, array) && strchr("[", at[1 + strlen(array)]))
                return true;
    return false;
}

// Whether the kernel means to decode the array itself: it takes the very bytes or words, or it is
// also given what goes with them. Nor does an array that a kernel stored need its neighbours.
static bool takes_bare(const Query *query, const char *array, const Format *stored,
                       const ArrayNames *companions) {
    const TensorType *type = query->wanted.type;
    if (!type || tensor_is_scaled(type))
        return false;
    bool is_bytes = format_is_integer(stored) && stored != FORMAT(I8);
    bool is_result = query->wanted.is_output ||
                     (native_wrote(query->store, array) && !ends_with(array, ".values"));
    if (query->wanted.is_plane || (type->element == stored && (is_bytes || is_result)))
        return true;
    VEC_FOR (name, companions)
        if (is_among_places(query->wanted.places, *name))
            return true;
    return false;
}

static bool has_stray(const Query *query, const char *values, const char *stray) {
    return FAIL(query->arena, query->error,
                "'%s' may change what '%s' means, and tensorc does not know how", stray, values);
}

static bool add_bare_help(const Query *query) {
    if (!query->wanted.type || tensor_is_scaled(query->wanted.type))
        return false;
    return FAIL(query->arena, query->error, "%s\n  help: %s", *query->error, BARE_HELP);
}

// Codes whose scales are absent are plain numbers only in a checkpoint that is whole and that
// nothing calls quantized.
static bool check_unscaled(const Query *query, const char *name, const Scheme *scheme) {
    const char *shard = store_missing_shard(query->store);
    if (scheme->source && !native_wrote(query->store, name))
        return FAIL(query->arena, query->error,
                    "the checkpoint lacks the scales of '%s', which %s calls for", name,
                    scheme->source);
    return !shard ||
           FAIL(query->arena, query->error,
                "'%s' has no scales, but they may be in '%s', which is missing", name, shard);
}

// A plane of tensorc's own is asked for in the plain layout, whichever it is stored in.
static bool read_native_plane(const Query *query, Match match, PlaneRole role) {
    Tensor whole;
    if (!native_read(query->arena, query->store, match.layer, NULL, &whole, query->error))
        return false;
    if (role > PLANE_TENSOR_SCALE || whole.type->element->record || !tensor_has(&whole, role))
        return has_stray(query, match.layer, part_name(query->arena, match, role));
    query->reading->tensor = tensor_of_array(query->arena, &whole.arrays[role]);
    return select_from_tensor(query, match.layer);
}

// An array of a layer besides its values. U8 scales and I32 zero points hold codes, not numbers.
static bool read_part(const Query *query, Match match, int part, const Format *stored) {
    const TensorType *type = query->wanted.type;
    const char *name = part_name(query->arena, match, part);
    bool is_coded = (part == PLANE_SCALES || part == PLANE_ZEROS) &&
                    (stored == FORMAT(I32) || (stored == FORMAT(U8) && part == PLANE_SCALES));
    if (match.convention->kind == CONVENTION_NATIVE &&
        (query->wanted.is_plane || (stored == FORMAT(U8) && type && type->element != stored)))
        return read_native_plane(query, match, part);
    if (is_coded && type && format_is_wide_float(type->element))
        return FAIL(query->arena, query->error, "'%s' is %s, and holds codes, not %s numbers", name,
                    stored->safetensors, type->element->name);
    return read_array(query, name);
}

// An array that is no layer's values.
static bool read_other_array(const Query *query, const char *name, const Format *stored) {
    for (int part = PLANE_SCALES; part < PART_COUNT; part++) {
        Match match = match_array(query->arena, query->store, name, part);
        if (match.convention)
            return read_part(query, match, part, stored);
    }
    const Format *element = query->wanted.type ? query->wanted.type->element : stored;
    bool may_be_codes = stored->bits <= 8 ? stored != FORMAT(BOOL)
                                          : format_is_integer(stored) && stored->bits <= 32 &&
                                                !(format_is_integer(element) && element->bits > 8);
    ArrayNames companions = array_companions(query->arena, query->store, name);
    if (!may_be_codes || takes_bare(query, name, stored, &companions))
        return read_array(query, name);
    if (companions.count > 0)
        return has_stray(query, name, companions.items[0]) || add_bare_help(query);
    Scheme scheme;
    bool is_weight = ends_with(name, "_proj") || ends_with(name, "blocks");
    if (is_weight && !(read_scheme(query, name, &scheme) && check_unscaled(query, name, &scheme)))
        return add_bare_help(query);
    return read_array(query, name);
}

// Layers

static bool check_companions(const Query *query, Match match, const Layer *layer) {
    ArrayNames companions = layer_companions(query->arena, query->store, match);
    VEC_FOR (name, &companions) {
        bool is_used = false;
        for (int part = 0; part < PART_COUNT; part++)
            is_used |= layer->part_names[part] && strcmp(*name, layer->part_names[part]) == 0;
        if (!is_used)
            return has_stray(query, layer->part_names[PLANE_VALUES], *name);
    }
    return true;
}

static bool read_parts(const Query *query, Match match, Layer *layer) {
    for (int part = 0; part < PART_COUNT; part++) {
        const char *name = layer->part_names[part] = part_name(query->arena, match, part);
        if (name && store_has(query->store, name) &&
            !store_read(query->store, name, &layer->stored[part], query->error))
            return false;
        layer->parts[part] = layer->stored[part];
    }
    if (layer->part_names[PLANE_SCALES] && !layer->parts[PLANE_SCALES].format)
        return layer_refuse(layer, PLANE_SCALES, query->error, "be there");
    return check_companions(query, match, layer);
}

// Without an index, a shard that is missing may hold a part that the layer can also do without.
static bool check_whole(const Query *query, const Layer *layer) {
    const char *shard = store_missing_shard(query->store);
    unsigned doubtful = layer->scheme.optional;
    if (!layer->scheme.source && format_is_integer(query->reading->tensor.type->element))
        doubtful = 1U << PLANE_ZEROS | 1U << PART_GROUP_INDEX;
    for (int part = 0; part < PART_COUNT && shard; part++)
        if (doubtful >> part & 1 && layer->part_names[part] && !layer->stored[part].format)
            return FAIL(query->arena, query->error, "'%s' may be in '%s', which is missing",
                        layer->part_names[part], shard);
    return true;
}

// Whether the kernel is given that array of the layer too, and so applies it to the activations.
static bool takes_part(const Query *query, Match match, const char *suffix) {
    return suffix &&
           is_among_places(query->wanted.places, array_name(query->arena, match.layer, suffix));
}

// A converted layer means nothing without the arrays that go to its activations.
static bool read_native(const Query *query, const char *name) {
    Reading *reading = query->reading;
    const char *const suffixes[] = {COLUMN_ORDER, PRE_QUANT_SCALE};
    Array *const arrays[] = {&reading->column_order, &reading->pre_quant_scale};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *array = array_name(query->arena, name, suffixes[i]);
        if (!store_has(query->store, array) || is_among_places(query->wanted.places, array))
            continue;
        if (!query->wanted.takes_columns)
            return FAIL(query->arena, query->error,
                        "'%s' was converted for a kernel that also takes '%s'", name, array);
        if (!store_read(query->store, array, arrays[i], query->error))
            return false;
    }
    return native_read(query->arena, query->store, name, query->wanted.type, &reading->tensor,
                       query->error) &&
           select_from_tensor(query, name);
}

// Leaves to the activations what the caller applies to them.
static void spare_columns(const Query *query, Match match, Layer *layer) {
    Array *factors = &layer->parts[PART_COLUMN_SCALES];
    layer->sorts_columns = query->wants_order || takes_part(query, match, COLUMN_ORDER) ||
                           (query->wanted.takes_columns && layer->parts[PART_GROUP_INDEX].format);
    if (query->wanted.takes_columns && factors->format && !array_is_all(factors, 1))
        query->reading->pre_quant_scale = *factors;
    if (query->wanted.takes_columns ||
        takes_part(query, match, match.convention->suffixes[PART_COLUMN_SCALES]))
        factors->format = NULL;
}

static bool read_layer(const Query *query, Match match) {
    Arena *arena = query->arena;
    const char *values = part_name(arena, match, PLANE_VALUES);
    Layer layer = {arena, query->wanted.type, query->wanted.type || query->wanted.takes_columns};
    if (match.convention->unread)
        return FAIL(arena, query->error, "'%s' is %s, as '%s' shows, which tensorc does not read",
                    values, match.convention->unread, part_name(arena, match, PLANE_SCALES));
    if (match.convention->kind == CONVENTION_NATIVE)
        return read_native(query, match.layer);
    if (match.convention->kind == CONVENTION_TORCHAO
            ? !read_torchao_scheme(query, values, &layer.scheme)
            : !read_scheme(query, match.layer, &layer.scheme))
        return false;
    Match stated = match_layer(arena, query->store, match.layer, layer.scheme.packing);
    match = stated.convention && stated.convention->packing ? stated : match;
    if (!read_parts(query, match, &layer))
        return false;
    spare_columns(query, match, &layer);
    if (!match.convention->unpack)
        return check_unscaled(query, values, &layer.scheme) && read_array(query, values);
    bool is_stack = query->expert != ALL_EXPERTS && layer.parts[PLANE_VALUES].rank > 2;
    if ((is_stack && !select_from_parts(query, &layer)) ||
        !layer_read(&layer, match.convention->unpack, &query->reading->tensor, query->error))
        return false;
    query->reading->note = layer.note;
    if (layer.sorts_columns && !is_in_order(&layer.column_order))
        query->reading->column_order = layer.column_order;
    if (query->wants_order)
        query->reading->tensor = tensor_of_array(arena, &layer.column_order);
    return check_whole(query, &layer) && (is_stack || select_from_tensor(query, values));
}

// The values of a layer, named in full, stand for the layer unless the kernel takes them bare.
static bool read_named_array(const Query *query, const char *name) {
    Array array;
    if (!store_read(query->store, name, &array, query->error))
        return false;
    Match match = match_array(query->arena, query->store, name, PLANE_VALUES);
    if (!match.convention)
        return read_other_array(query, name, array.format);
    ArrayNames companions = layer_companions(query->arena, query->store, match);
    if (takes_bare(query, name, array.format, &companions))
        return read_part(query, match, PLANE_VALUES, array.format);
    if (!read_layer(query, match))
        return add_bare_help(query);
    if (!query->reading->note && companions.count > 0 && query->wanted.type &&
        !tensor_is_scaled(query->wanted.type))
        query->reading->note = arena_printf(
            query->arena, "'%s' goes with %s; %s", name,
            contents_listed(query->arena, companions.items, companions.count), BARE_HELP);
    return true;
}

bool checkpoint_read(Arena *arena, Checkpoint *checkpoint, const char *name, int64_t expert,
                     Wanted wanted, Reading *reading, const char **error) {
    Store *store = checkpoint->store;
    Query query = {arena, checkpoint, store, expert, wanted, reading, error};
    *reading = (Reading){0};
    if (!name && !find_only_name(&query, NULL, &name))
        return false;
    if (store_has(store, name))
        return read_named_array(&query, name);
    if (native_describes(arena, store, name))
        return read_native(&query, name);
    const char *ordered = without_suffix(arena, name, COLUMN_ORDER);
    Match order = ordered ? match_layer(arena, store, ordered, PACKING_UNSTATED) : (Match){0};
    if (order.convention && order.convention->unpack) {
        query.wants_order = true;
        query.wanted = (Wanted){0};
        return read_layer(&query, order);
    }
    const char *weight = arena_printf(arena, "%s%sweight", name, *name ? "." : "");
    const char *module = ends_with(name, ".weight")
                             ? arena_strndup(arena, name, strlen(name) - strlen(".weight"))
                             : name;
    Match match = match_layer(arena, store, name, PACKING_UNSTATED);
    match = match.convention ? match : match_layer(arena, store, module, PACKING_UNSTATED);
    if (match.convention)
        return read_layer(&query, match);
    if (store_has(store, weight))
        return read_array(&query, weight);
    return find_only_name(&query, name, &name);
}
