// A file is a header, metadata, a list of tensors, and then their data.
#include "data/files/gguf.h"

#include "data/files/paths.h"
#include "data/files/standard.h"
#include "data/number.h"
#include "support/checked.h"
#include "support/failure.h"
#include "support/guard.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ENTRIES = 1 << 20, MAX_NAME_BYTES = 1024, MAX_NESTING = 8, MAX_FILES = 99999 };
enum { VALUE_STRING = 8, VALUE_ARRAY = 9, USUAL_ALIGNMENT = 32 };
enum { TYPE_MXFP4 = 39, MX_BLOCK = 32, MX_BYTES = 17 };

// By the number of a tensor's type.
static const char *const format_names[] = {
    [0] = "f32",     [1] = "f16",     [2] = "Q4_0",
    [3] = "Q4_1",    [6] = "Q5_0",    [7] = "Q5_1",
    [8] = "Q8_0",    [10] = "Q2_K",   [11] = "Q3_K",
    [12] = "Q4_K",   [13] = "Q5_K",   [14] = "Q6_K",
    [20] = "IQ4_NL", [23] = "IQ4_XS", [24] = "i8",
    [25] = "i16",    [26] = "i32",    [27] = "i64",
    [28] = "f64",    [30] = "bf16",   [TYPE_MXFP4] = "f4e2m1"};

typedef struct Entry {
    const char *name;
    int rank;
    int64_t shape[MAX_RANK];
    uint64_t type, offset;
} Entry;

typedef struct Gguf {
    Arena *arena;
    const char *path;
    Contents contents;
    int64_t at;
    const char *fault; // the first; after one, everything reads as 0
    uint64_t alignment, file_count;
    Vec(Entry) entries;
    json_t *metadata; // takes the lone values, if it is not NULL
} Gguf;

static void note_fault(Gguf *file, const char *fault) {
    file->fault = file->fault ? file->fault : fault;
}

static const uint8_t *take(Gguf *file, uint64_t count, int size) {
    if (!file->fault && count > (uint64_t)(file->contents.size - file->at) / size)
        file->fault = arena_printf(file->arena, "it ends inside its header, after %s bytes",
                                   format_count(file->arena, file->contents.size));
    if (file->fault)
        return NULL;
    file->at += (int64_t)count * size;
    return file->contents.data + file->at - count * size;
}

static uint64_t take_number(Gguf *file, int size) {
    const uint8_t *bytes = take(file, 1, size);
    return bytes ? code_read(bytes, 0, 8 * size) : 0;
}

static const char *take_name(Gguf *file) {
    uint64_t length = take_number(file, 8);
    const char *bytes = (const char *)take(file, length, 1);
    if (bytes && (length > MAX_NAME_BYTES || memchr(bytes, 0, length)))
        note_fault(file, "a name in its header is not text of at most 1,024 bytes");
    return bytes && !file->fault ? arena_strndup(file->arena, bytes, length) : "";
}

// Skips `count` values of a type. A lone number is returned.
static uint64_t take_values(Gguf *file, uint64_t type, uint64_t count, int depth) {
    static const int sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    if (type >= COUNT_OF(sizes) || depth > MAX_NESTING) {
        note_fault(file, "its metadata has an unknown type, or arrays more than 8 deep");
        return 0;
    }
    if (sizes[type] && depth == 0)
        return take_number(file, sizes[type]);
    if (sizes[type])
        take(file, count, sizes[type]);
    for (uint64_t i = 0; !sizes[type] && i < count && !file->fault; i++) {
        uint64_t inner = type == VALUE_ARRAY ? take_number(file, 4) : 0;
        take_values(file, inner, take_number(file, 8), depth + 1); // a string is an array of bytes
    }
    return 0;
}

// NULL for an array, and for what JSON cannot hold. The value's bytes end where the file is.
static json_t *json_of_value(const Gguf *file, uint64_t type, uint64_t code, int64_t start) {
    static const FormatId ids[] = {FMT_U8,  FMT_I8,   FMT_U16,        FMT_I16, FMT_U32, FMT_I32,
                                   FMT_F32, FMT_BOOL, [10] = FMT_U64, FMT_I64, FMT_F64};
    int64_t text = start + (int64_t)sizeof(uint64_t);
    if (type == VALUE_STRING)
        return json_stringn((const char *)file->contents.data + text, file->at - text);
    if (type == VALUE_ARRAY)
        return NULL;
    return format_is_float(&formats[ids[type]])
               ? json_real(number_decode(&formats[ids[type]], code))
               : json_integer(integer_wrap(&formats[ids[type]], code));
}

static void take_metadata(Gguf *file) {
    const char *key = take_name(file);
    uint64_t type = take_number(file, 4);
    int64_t start = file->at;
    uint64_t value = take_values(file, type, 1, 0);
    if (file->metadata && !file->fault)
        json_object_set_new(file->metadata, key, json_of_value(file, type, value, start));
    if (strcmp(key, "general.alignment") == 0)
        file->alignment = value;
    if (strcmp(key, "split.count") == 0)
        file->file_count = value;
}

// The innermost dimension comes first.
static void take_entry(Gguf *file) {
    Entry entry = {take_name(file)};
    uint64_t rank = take_number(file, 4);
    bool is_valid = rank >= 1 && rank <= MAX_RANK;
    for (entry.rank = 0; is_valid && entry.rank < (int)rank; entry.rank++) {
        uint64_t length = take_number(file, 8);
        entry.shape[rank - 1 - entry.rank] = (int64_t)length;
        is_valid = length <= INT32_MAX;
    }
    if (!is_valid)
        note_fault(file,
                   arena_printf(file->arena, "the shape of '%s' is not 1 to %d sizes below 2^31",
                                entry.name, MAX_RANK));
    entry.type = take_number(file, 4);
    entry.offset = take_number(file, 8);
    VEC_PUSH(file->arena, &file->entries, entry);
}

static void take_header(Gguf *file) {
    if (!contents_start_with(file->contents, "GGUF")) {
        const char *cause = contents_mistaken(file->contents);
        note_fault(file, cause ? cause : "it is not a GGUF file");
    }
    take(file, strlen("GGUF"), 1);
    uint64_t version = take_number(file, 4);
    if (version != 2 && version != 3)
        note_fault(file, "it is not little-endian GGUF of version 2 or 3");
    uint64_t tensors = take_number(file, 8), keys = take_number(file, 8);
    if (tensors > MAX_ENTRIES || keys > MAX_ENTRIES)
        note_fault(file, "it lists more than 1,048,576 tensors or keys");
    for (uint64_t i = 0; i < keys && !file->fault; i++)
        take_metadata(file);
    for (uint64_t i = 0; i < tensors && !file->fault; i++)
        take_entry(file);
    if (file->alignment > INT32_MAX || !is_power_of_two((int64_t)file->alignment))
        note_fault(file, "its alignment is not a power of two");
    if (file->file_count > MAX_FILES)
        note_fault(file, "it is split into more than 99,999 files");
}

static bool open_file(Arena *arena, const char *path, Contents *contents, Gguf *file,
                      const char **error) {
    contents_close(contents);
    *contents = (Contents){0};
    const char *fault = contents_open(arena, path, false, contents);
    *file = (Gguf){arena,
                   path,
                   *contents,
                   .fault = fault,
                   .alignment = USUAL_ALIGNMENT,
                   .metadata = file->metadata};
    if (!fault)
        take_header(file);
    return !file->fault || FAIL(arena, error, "cannot read '%s': %s", path, file->fault);
}

// The files of a split model are STEM-00001-of-00003.gguf and so on. NULL if this is not so named.
static const char *sibling(const Gguf *file, uint64_t number) {
    const char *ending = arena_printf(file->arena, "-of-%05d.gguf", (int)file->file_count);
    int stem = (int)(strlen(file->path) - strlen(ending) - strlen("00001"));
    if (!ends_with(file->path, ending) || stem < 0 || strspn(file->path + stem, "0123456789") != 5)
        return NULL;
    return arena_printf(file->arena, "%.*s%05d%s", stem, file->path, (int)number, ending);
}

// A block is its exponent, and bytes that each hold positions i and i + 16.
static Tensor from_mxfp4(Arena *arena, TensorType *type, const int64_t *shape,
                         const uint8_t *data) {
    Scale *scale = &type->scales[type->scale_count++];
    *scale = (Scale){FORMAT(F8E8M0)};
    for (int d = 0; d < type->rank; d++)
        scale->block[d] = d == type->rank - 1 ? MX_BLOCK : 1;
    Tensor tensor = tensor_new(arena, type, shape);
    const Array *scales = &tensor.arrays[PLANE_SCALES];
    for (int64_t block = 0, count = array_count(scales); block < count; block++, data += MX_BYTES) {
        scales->data[block] = *data;
        for (int i = 0; i < MX_BLOCK; i++)
            code_write(tensor.arrays[PLANE_VALUES].data, block * MX_BLOCK + i, 4,
                       code_read(data + 1, i % (MX_BLOCK / 2) * 2 + i / (MX_BLOCK / 2), 4));
    }
    return tensor;
}

// Returns the cause of a failure, or NULL.
static const char *read_entry(Arena *arena, const Gguf *file, Entry entry, int64_t expert,
                              Tensor *tensor) {
    const char *name = entry.type < COUNT_OF(format_names) ? format_names[entry.type] : NULL;
    if (!name)
        return arena_printf(arena, "it has GGUF's type %llu, which tensorc does not read",
                            (unsigned long long)entry.type);
    const Format *format = standard_type(arena, name)->element;
    const Record *record = format->record;
    bool is_mx = entry.type == TYPE_MXFP4;
    int length = record ? record->length : is_mx ? MX_BLOCK : 1;
    if (entry.shape[entry.rank - 1] % length != 0)
        return arena_printf(arena, "it is %s, but a row is whole blocks of %d",
                            shape_string(arena, entry.shape, entry.rank), length);
    int64_t count = shape_count(entry.shape, entry.rank);
    int64_t bytes = count == SIZE_OVERFLOW ? count
                                           : size_mul(count / length, record  ? record->bytes
                                                                      : is_mx ? MX_BYTES
                                                                              : format->bits / 8);
    int64_t start = size_add(round_up(file->at, (int64_t)file->alignment),
                             entry.offset > INT64_MAX ? INT64_MAX : (int64_t)entry.offset);
    if (size_add(start, bytes) > file->contents.size)
        return arena_printf(arena,
                            "its data lies past the end of the file, which may be cut short: it "
                            "needs %s bytes, and has %s",
                            format_count(arena, size_add(start, bytes)),
                            format_count(arena, file->contents.size));
    if (entry.offset % file->alignment != 0)
        return "its offset is not a multiple of the file's alignment";
    if (expert >= 0 && (entry.rank < 2 || expert >= entry.shape[0]))
        return arena_printf(arena, "it is %s, so it has no [%lld]",
                            shape_string(arena, entry.shape, entry.rank), (long long)expert);
    uint8_t *data =
        file->contents.data + start + (expert >= 0 ? bytes / entry.shape[0] * expert : 0);
    TensorType *type = ARENA_NEW(arena, TensorType);
    *type = (TensorType){format, entry.rank - (expert >= 0)};
    const int64_t *shape = entry.shape + (expert >= 0);
    *tensor = is_mx ? from_mxfp4(arena, type, shape, data) : tensor_outline(type, shape);
    if (!is_mx)
        tensor->arrays[PLANE_VALUES].data = data;
    return NULL;
}

// Returns how many entries have the name. A layer's name stands for its weight.
static int find_entry(const Gguf *file, const char *name, const Entry **found) {
    for (int i = 0; name && i < 2; i++, name = arena_printf(file->arena, "%s.weight", name)) {
        int count = 0;
        VEC_FOR (entry, &file->entries)
            if (strcmp(entry->name, name) == 0 && count++ == 0)
                *found = entry;
        if (count > 0)
            return count;
    }
    *found = file->entries.items;
    return !name && file->entries.count == 1 && file->file_count <= 1;
}

static bool read_found(Arena *arena, const Gguf *file, const Entry *entry, int count,
                       int64_t expert, Tensor *tensor, const char **error) {
    const char *cause =
        count > 1 ? "the file lists it twice" : read_entry(arena, file, *entry, expert, tensor);
    return !cause ||
           FAIL(arena, error, "cannot read '%s' in '%s': %s", entry->name, file->path, cause);
}

static bool has_no_such(Arena *arena, const char *name, const ArrayNames *names,
                        const char **error) {
    if (names->count == 0)
        return FAIL(arena, error, "the file holds no tensors");
    const char *list = contents_listed(arena, names->items, names->count);
    if (name)
        return FAIL(arena, error, "the file has no tensor '%s'; it has %s", name, list);
    return FAIL(arena, error, "the file has %s; name one, as in FILE:%s", list, names->items[0]);
}

bool gguf_read(Arena *arena, const char *path, const char *name, int64_t expert, Contents *contents,
               Tensor *tensor, const char **error) {
    Gguf named = {0}, file;
    if (!open_file(arena, path, contents, &named, error))
        return false;
    bool has_siblings = named.file_count > 1 && sibling(&named, 1);
    for (uint64_t number = 1; has_siblings && number <= named.file_count; number++)
        guard_input(sibling(&named, number));
    file = named;
    ArrayNames names = {0};
    const Entry *entry;
    uint64_t number = 0;
    int count;
    while ((count = find_entry(&file, name, &entry)) == 0) {
        VEC_FOR (each, &file.entries)
            VEC_PUSH(arena, &names, each->name);
        if (named.file_count > 1 && !has_siblings && name)
            return FAIL(arena, error,
                        "'%s' lacks '%s', and is one of %d files, but is not named like "
                        "STEM-00001-of-%05d.gguf",
                        path, name, (int)named.file_count, (int)named.file_count);
        number += has_siblings && strcmp(sibling(&named, number + 1), path) == 0 ? 2 : 1;
        if (!has_siblings || number > named.file_count)
            return has_no_such(arena, name, &names, error);
        if (!open_file(arena, sibling(&named, number), contents, &file, error))
            return false;
    }
    return read_found(arena, &file, entry, count, expert, tensor, error);
}

struct GgufModel {
    Vec(Gguf) files;
    ArrayNames names;
};

static bool add_file(Arena *arena, GgufModel *model, const char *path, json_t *metadata,
                     const char **error) {
    Gguf file = {.metadata = metadata};
    bool is_open = open_file(arena, path, &(Contents){0}, &file, error);
    VEC_PUSH(arena, &model->files, file);
    VEC_FOR (entry, &file.entries)
        VEC_PUSH(arena, &model->names, entry->name);
    return is_open;
}

GgufModel *gguf_open(Arena *arena, const char *path, json_t *metadata, const char **error) {
    GgufModel *model = ARENA_NEW(arena, GgufModel);
    bool is_open = add_file(arena, model, path, metadata, error);
    Gguf named = model->files.items[0];
    if (is_open && named.file_count > 1 && !sibling(&named, 1))
        is_open = FAIL(arena, error,
                       "'%s' is one of %d files, but is not named like STEM-00001-of-%05d.gguf",
                       path, (int)named.file_count, (int)named.file_count);
    for (uint64_t number = 1; is_open && named.file_count > 1 && number <= named.file_count;
         number++)
        if (strcmp(sibling(&named, number), path) != 0)
            is_open = add_file(arena, model, sibling(&named, number), metadata, error);
    if (!is_open)
        gguf_close(model);
    return is_open ? model : NULL;
}

void gguf_close(GgufModel *model) {
    VEC_FOR (file, &model->files)
        contents_close(&file->contents);
}

void gguf_forget(GgufModel *model) {
    VEC_FOR (file, &model->files)
        contents_forget(file->contents);
}

ArrayNames gguf_names(const GgufModel *model) {
    return model->names;
}

bool gguf_take(Arena *arena, const GgufModel *model, const char *name, Tensor *tensor,
               const char **error) {
    VEC_FOR (file, &model->files) {
        Gguf own = *file;
        own.arena = arena;
        const Entry *entry;
        int count = find_entry(&own, name, &entry);
        if (count > 0)
            return read_found(arena, file, entry, count, -1, tensor, error);
    }
    return has_no_such(arena, name, &model->names, error);
}
