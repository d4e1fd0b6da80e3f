// A file is the header's length as a u64, a JSON header that places each array, then the data.
#include "data/files/safetensors.h"

#include "data/document.h"
#include "data/number.h"
#include "support/checked.h"
#include "support/failure.h"
#include "support/file.h"
#include "support/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char METADATA[] = "__metadata__";
enum { LENGTH_BYTES = 8 };

// Returns the cause of a failure, or NULL.
static const char *parse_header(Arena *arena, Safetensors *file) {
    Contents contents = file->contents;
    if (contents.size < LENGTH_BYTES)
        return arena_printf(arena, "at %s, it is too short to be a .safetensors file",
                            format_bytes(arena, contents.size));
    uint64_t length = code_read(contents.data, 0, 64);
    if (length > MAX_HEADER_BYTES && contents_mistaken(contents))
        return contents_mistaken(contents);
    if (length > MAX_HEADER_BYTES)
        return "it is not a .safetensors file, or its header is larger than 100 MiB";
    file->data_start = LENGTH_BYTES + (int64_t)length;
    if (file->data_start > contents.size)
        return arena_printf(arena, "it ends inside its header, after %s of %s bytes",
                            format_count(arena, contents.size),
                            format_count(arena, file->data_start));
    json_error_t problem;
    file->arrays = json_loadb((const char *)contents.data + LENGTH_BYTES, length,
                              JSON_REJECT_DUPLICATES, &problem);
    if (!file->arrays)
        return arena_printf(arena, "its header is not JSON: %s", problem.text);
    return json_is_object(file->arrays) ? NULL : "its header is not a JSON object";
}

bool safetensors_open(Arena *arena, const char *path, Safetensors *file, const char **error) {
    *file = (Safetensors){path};
    const char *cause = contents_open(arena, path, false, &file->contents);
    if (!cause)
        cause = parse_header(arena, file);
    if (cause)
        return FAIL(arena, error, "cannot read '%s': %s", path, cause);
    file->metadata = json_incref(json_object_get(file->arrays, METADATA));
    json_object_del(file->arrays, METADATA);
    return true;
}

void safetensors_close(Safetensors *file) {
    json_decref(file->arrays);
    json_decref(file->metadata);
    contents_close(&file->contents);
}

static const char *parse_outline(Arena *arena, const json_t *entry, Array *array) {
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    if (!dtype || !json_is_array(shape))
        return entry ? "its entry lacks a dtype or a shape" : "the file does not hold it";
    if (json_array_size(shape) > ARRAY_MAX_RANK)
        return arena_printf(arena, "it has more than %d dimensions", ARRAY_MAX_RANK);
    *array = (Array){.rank = (int)json_array_size(shape)};
    for (int d = 0; d < array->rank; d++) {
        const json_t *length = json_array_get(shape, d);
        array->shape[d] = json_is_integer(length) ? json_integer_value(length) : -1;
        if (array->shape[d] < 0 || array->shape[d] > INT32_MAX)
            return "its shape is not a list of sizes below 2^31";
    }
    for (const Format *format = formats; format < formats + FORMAT_COUNT; format++)
        if (format->safetensors && strcmp(format->safetensors, dtype) == 0)
            array->format = format;
    return array->format ? NULL : arena_printf(arena, "its dtype %.20s is not supported", dtype);
}

static const char *locate_data(Arena *arena, const Safetensors *file, const json_t *entry,
                               Array *array) {
    json_int_t begin, end;
    if (json_unpack(json_object_get(entry, "data_offsets"), "[II!]", &begin, &end) != 0 ||
        begin < 0 || end < begin)
        return "its data_offsets are not a range";
    if (end > file->contents.size - file->data_start)
        return arena_printf(arena,
                            "its data lies past the end of the file, which may be cut short: it "
                            "needs %s bytes, and has %s",
                            format_count(arena, size_add(file->data_start, end)),
                            format_count(arena, file->contents.size));
    int64_t count = array_count(array), bits = size_mul(count, array->format->bits);
    if (bits % 8 != 0 || bits / 8 != end - begin)
        return arena_printf(arena, "%s %s does not fill its %lld bytes", array->format->safetensors,
                            shape_string(arena, array->shape, array->rank),
                            (long long)(end - begin));
    uint8_t *data = array->data = file->contents.data + file->data_start + begin;
    if (array_bytes(array) != end - begin) { // the file leaves no gap after a row, and arrays do
        *array = array_new(arena, array->format, array->rank, array->shape);
        for (int64_t i = 0; i < count; i++)
            array_set_code(array, i, code_read(data, i, array->format->bits));
    }
    return NULL;
}

bool safetensors_read(Arena *arena, const Safetensors *file, const char *name, Array *array,
                      const char **error) {
    const json_t *entry = json_object_get(file->arrays, name);
    const char *cause = parse_outline(arena, entry, array);
    if (!cause)
        cause = locate_data(arena, file, entry, array);
    return !cause || FAIL(arena, error, "cannot read '%s' in '%s': %s", name, file->path, cause);
}

static json_t *entry_for(Array array, int64_t begin) {
    if (!array.format->safetensors || array_columns(&array) * array.format->bits % 8 != 0) {
        if (array.rank > 0)
            array.shape[array.rank - 1] = array_row_bytes(&array);
        array.format = FORMAT(U8);
    }
    json_t *shape = document_sizes(array.shape, array.rank);
    return json_pack("{s:s, s:o, s:[I,I]}", "dtype", array.format->safetensors, "shape", shape,
                     "data_offsets", (json_int_t)begin, (json_int_t)begin + array_bytes(&array));
}

// A file on its way out.
typedef struct Writer {
    Arena *arena;
    json_t *header;
    int64_t data_bytes;
    size_t count;
    NamedArrays waiting;
    const char *text; // the header's
    int64_t header_bytes;
    ArraySource *source;
    void *context;
    const char *error;
} Writer;

static void place(Writer *writer, const NamedArray *named) {
    json_object_set_new(writer->header, named->name, entry_for(named->array, writer->data_bytes));
    writer->data_bytes += array_bytes(&named->array);
    writer->count++;
}

// The widest first keeps each one aligned.
static void place_waiting(Writer *writer) {
    NamedArrays sorted = {0};
    for (int64_t width = 8; width > 0; width /= 2)
        VEC_FOR (named, &writer->waiting)
            if (ceil_div(named->array.format->bits, 8) == width) {
                place(writer, named);
                VEC_PUSH(writer->arena, &sorted, *named);
            }
    writer->waiting = sorted;
    if (json_object_size(writer->header) != writer->count + 1)
        writer->error = "its names must be distinct and UTF-8";
    writer->text = document_text(writer->arena, json_incref(writer->header), JSON_COMPACT);
}

static int write_header(const Writer *writer, int fd) {
    char *bytes = arena_alloc(writer->arena, LENGTH_BYTES + writer->header_bytes + 1, 1);
    code_write((uint8_t *)bytes, 0, 64, (uint64_t)writer->header_bytes);
    snprintf(bytes + LENGTH_BYTES, writer->header_bytes + 1, "%-*s", (int)writer->header_bytes,
             writer->text);
    return write_all(fd, bytes, LENGTH_BYTES + writer->header_bytes);
}

static int write_waiting(const Writer *writer, int fd) {
    int failure = 0;
    VEC_FOR (named, &writer->waiting)
        failure = failure ? failure : write_all(fd, named->array.data, array_bytes(&named->array));
    return failure;
}

static int write_whole(void *writer, int fd) {
    int failure = write_header(writer, fd);
    return failure ? failure : write_waiting(writer, fd);
}

bool safetensors_write(Arena *arena, const char *path, NamedArrays arrays, json_t *metadata,
                       const char **error) {
    Writer writer = {arena, json_pack("{s:O}", METADATA, metadata), .waiting = arrays};
    place_waiting(&writer);
    json_decref(writer.header);
    if (writer.error)
        return FAIL(arena, error, "cannot write '%s': %s", path, writer.error);
    writer.header_bytes = round_up((int64_t)strlen(writer.text), LENGTH_BYTES);
    return file_fill(arena, path, write_whole, &writer, error);
}

// One that would leave the next unaligned waits for the end.
static int write_or_keep(Writer *writer, int fd, NamedArray named) {
    size_t bytes = (size_t)array_bytes(&named.array);
    if (bytes % LENGTH_BYTES == 0) {
        place(writer, &named);
        return write_all(fd, named.array.data, bytes);
    }
    named.name = arena_printf(writer->arena, "%s", named.name);
    named.array.data = arena_copy(writer->arena, named.array.data, bytes);
    VEC_PUSH(writer->arena, &writer->waiting, named);
    return 0;
}

static int write_stream(void *context, int fd) {
    Writer *writer = context;
    int failure = lseek(fd, LENGTH_BYTES + writer->header_bytes, SEEK_SET) < 0 ? errno : 0;
    NamedArrays arrays;
    while (!failure && (arrays = writer->source(writer->context, &writer->error)).count > 0)
        VEC_FOR (named, &arrays)
            failure = failure ? failure : write_or_keep(writer, fd, *named);
    if (!failure && !writer->error)
        place_waiting(writer);
    if (!failure && !writer->error && (int64_t)strlen(writer->text) > writer->header_bytes)
        writer->error = "its header would be larger than 100 MB";
    if (failure || writer->error)
        return failure ? failure : EINVAL;
    failure = write_waiting(writer, fd);
    return failure ? failure : lseek(fd, 0, SEEK_SET) < 0 ? errno : write_header(writer, fd);
}

bool safetensors_stream(Arena *arena, const char *path, Stream stream, const char **error) {
    enum { LONGEST_HEADER = 100000000 }; // that other readers take
    Writer writer = {arena, json_pack("{s:O}", METADATA, stream.metadata),
                     .header_bytes =
                         min_i64(round_up(stream.header_bytes, LENGTH_BYTES), LONGEST_HEADER),
                     .source = stream.source, .context = stream.context};
    bool is_written = file_fill(arena, path, write_stream, &writer, error);
    json_decref(writer.header);
    return writer.error ? FAIL(arena, error, "cannot write '%s': %s", path, writer.error)
                        : is_written;
}
