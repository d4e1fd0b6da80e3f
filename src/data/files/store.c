#include "data/files/store.h"

#include "data/document.h"
#include "data/files/paths.h"
#include "data/files/safetensors.h"
#include "support/failure.h"
#include "support/file.h"
#include "support/guard.h"

#include <stdlib.h>
#include <string.h>

static const char EXTENSION[] = ".safetensors", INDEX_EXTENSION[] = ".safetensors.index.json";

typedef struct Shard {
    Safetensors file;
    const char *name, *error;
} Shard;

struct Store {
    Arena *arena;
    const char *path;
    const char *home; // the shards lie beside it
    json_t *holders;  // the name of each array's shard, as in an index
    Vec(Shard *) shards;
    const Shard *named;
    const char *missing_shard;
    ArrayNames sorted;
};

// An index may leave arrays out, and loaders take those too. The named shard overrules it.
static void add_arrays(Store *store, const Shard *shard, bool overrules) {
    const char *name;
    json_t *entry;
    json_object_foreach(shard->file.arrays, name, entry) {
        if (overrules || !store_has(store, name))
            json_object_set_new(store->holders, name, json_string_nocheck(shard->name));
    }
}

static Shard *open_shard(Store *store, const char *name, const char *path) {
    VEC_FOR (shard, &store->shards)
        if (strcmp((*shard)->name, name) == 0)
            return *shard;
    Shard *shard = ARENA_NEW(store->arena, Shard);
    shard->name = arena_printf(store->arena, "%s", name);
    VEC_PUSH(store->arena, &store->shards, shard);
    path = path ? path : path_beside(store->arena, store->home, name);
    if (safetensors_open(store->arena, path, &shard->file, &shard->error))
        add_arrays(store, shard, path == store->path);
    return shard;
}

// Returns its weight map, or NULL.
static json_t *read_index(Arena *arena, const char *path, const char **error) {
    size_t length;
    const char *text = file_read(arena, path, MAX_HEADER_BYTES, &length, error);
    if (!text)
        return NULL;
    json_error_t problem;
    json_t *index = document_parse(text, length, JSON_DECODE_INT_AS_REAL, &problem);
    json_t *map = json_object_get(index, "weight_map");
    if (!index)
        *error =
            arena_printf(arena, "cannot read '%s': line %d: %s", path, problem.line, problem.text);
    else if (!json_is_object(map))
        *error = arena_printf(arena, "cannot read '%s': it has no \"weight_map\" object", path);
    map = json_is_object(map) ? json_incref(map) : NULL;
    json_decref(index);
    return map;
}

// The checkpoint needs the shards that are not opened, too.
static void use_index(Store *store, const char *home, json_t *map) {
    json_decref(store->holders);
    store->holders = map;
    store->home = home;
    const char *name, *last = "";
    json_t *entry;
    json_object_foreach(map, name, entry) {
        const char *file = json_string_value(entry);
        if (file && strcmp(file, last) != 0)
            guard_input(path_beside(store->arena, home, last = file));
    }
}

static bool lists_shard(json_t *map, const char *shard) {
    const char *name;
    json_t *entry;
    json_object_foreach(map, name, entry) {
        if (json_is_string(entry) && strcmp(json_string_value(entry), shard) == 0)
            return true;
    }
    return false;
}

// Sets the store's home, if an index lists the named file.
static bool find_index(Store *store, const char **error) {
    const char *path = store->path;
    for (int i = 0; path && i < MAX_LINKS; i++, path = path_linked(store->arena, path))
        for (const char *const *index = paths_beside(store->arena, path, INDEX_EXTENSION); *index;
             index++) {
            json_t *map = read_index(store->arena, *index, error);
            if (!map)
                return false;
            if (lists_shard(map, path_name(path))) {
                use_index(store, path, map);
                return true;
            }
            json_decref(map);
        }
    return true;
}

// Without their index, shards are known by their names: STEM-00001-of-00004.safetensors.
static void open_numbered_shards(Store *store) {
    enum { MAX_DIGITS = 6 };
    const char *name = path_name(store->path), *of = strstr(name, "-of-"), *number = of;
    if (!of)
        return;
    while (number > name && strchr("0123456789", number[-1]))
        number--;
    size_t digits = strspn(of + strlen("-of-"), "0123456789");
    if (number == of || digits > MAX_DIGITS)
        return;
    for (long i = 1, count = strtol(of + strlen("-of-"), NULL, 10); i <= count; i++) {
        const char *shard = arena_printf(store->arena, "%.*s%0*ld%s", (int)(number - name), name,
                                         (int)(of - number), i, of);
        bool is_there = path_exists(path_beside(store->arena, store->home, shard)) &&
                        !open_shard(store, shard, NULL)->error;
        if (!is_there && !store->missing_shard)
            store->missing_shard = shard;
    }
}

static bool open_file(Store *store, const char **error) {
    if (!find_index(store, error))
        return false;
    bool has_index = store->home != NULL;
    store->home = has_index ? store->home : store->path;
    store->named = open_shard(store, path_name(store->home), store->path);
    if (store->named->error)
        return FAIL(store->arena, error, "%s", store->named->error);
    if (!has_index)
        open_numbered_shards(store);
    return true;
}

static bool open_index(Store *store, const char **error) {
    json_t *map = read_index(store->arena, store->path, error);
    if (map)
        use_index(store, store->path, map);
    return map != NULL;
}

// Transformers' names come first. Otherwise it is the only file of its kind.
static const char *file_in_folder(Arena *arena, const char *folder) {
    static const char *const extensions[] = {INDEX_EXTENSION, EXTENSION, ".gguf"};
    const char *stem = arena_printf(arena, "%s%smodel", folder, ends_with(folder, "/") ? "" : "/");
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (path_exists(arena_printf(arena, "%s%s", stem, extensions[i])))
            return arena_printf(arena, "%s%s", stem, extensions[i]);
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        const char *const *paths = paths_beside(arena, stem, extensions[i]);
        bool is_split =
            paths[0] && ends_with(paths[0], ".gguf") && strstr(path_name(paths[0]), "-00001-of-");
        for (const char *const *other = paths + 1; is_split && *other; other++)
            is_split =
                strlen(*other) == strlen(paths[0]) && !strstr(path_name(*other), "-00001-of-");
        if (paths[0] && (!paths[1] || is_split))
            return paths[0];
    }
    return arena_printf(arena, "%s%s", stem, EXTENSION);
}

const char *store_file(Arena *arena, const char *path) {
    return path_is_folder(path) ? file_in_folder(arena, path) : path;
}

Store *store_open(Arena *arena, const char *path, const char **error) {
    Store *store = ARENA_NEW(arena, Store);
    *store = (Store){arena, store_file(arena, path), .holders = json_object()};
    if (ends_with(store->path, ".json") ? open_index(store, error) : open_file(store, error))
        return store;
    store_close(store);
    return NULL;
}

void store_close(Store *store) {
    VEC_FOR (shard, &store->shards)
        safetensors_close(&(*shard)->file);
    json_decref(store->holders);
}

void store_forget(Store *store) {
    VEC_FOR (shard, &store->shards)
        contents_forget((*shard)->file.contents);
}

const char *store_path(const Store *store) {
    return store->path;
}

const char *store_missing_shard(const Store *store) {
    return store->missing_shard;
}

ArrayNames store_names(Arena *arena, const Store *store, bool only_named) {
    ArrayNames names = {0};
    json_t *arrays = only_named && store->named ? store->named->file.arrays : store->holders;
    for (void *at = json_object_iter(arrays); at; at = json_object_iter_next(arrays, at))
        VEC_PUSH(arena, &names, json_object_iter_key(at));
    return names;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// A model of experts has 100,000 arrays, and each of its layers asks for its own.
ArrayNames store_names_under(Arena *arena, Store *store, const char *prefix) {
    ArrayNames *sorted = &store->sorted, names = {0};
    if ((size_t)sorted->count != json_object_size(store->holders)) {
        *sorted = store_names(store->arena, store, false);
        if (sorted->items)
            qsort((void *)sorted->items, (size_t)sorted->count, sizeof(char *), by_name);
    }
    int first = 0;
    for (int end = sorted->count; first < end;) {
        int middle = first + (end - first) / 2;
        if (strcmp(sorted->items[middle], prefix) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    for (int i = first; i < sorted->count && starts_with(sorted->items[i], prefix); i++)
        VEC_PUSH(arena, &names, sorted->items[i]);
    return names;
}

bool store_has(const Store *store, const char *name) {
    return json_object_get(store->holders, name);
}

static const Safetensors *file_holding(Store *store, const char *name, const char **error) {
    const char *holder = json_string_value(json_object_get(store->holders, name));
    if (!holder) {
        *error = arena_printf(store->arena, "'%s' has no array '%s'", store->path, name);
        return NULL;
    }
    const Shard *shard = open_shard(store, holder, NULL);
    *error = shard->error;
    return shard->error ? NULL : &shard->file;
}

bool store_read(Store *store, const char *name, Array *array, const char **error) {
    const Safetensors *file = file_holding(store, name, error);
    return file && safetensors_read(store->arena, file, name, array, error);
}

const char *store_metadata(Store *store, const char *name, const char *key) {
    const char *error;
    const Safetensors *file = file_holding(store, name, &error);
    return file ? json_string_value(json_object_get(file->metadata, key)) : NULL;
}
