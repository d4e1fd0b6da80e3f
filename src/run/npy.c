// A file is a magic string, a version, the header's length, a Python dict literal, then the data.
#include "run/npy.h"

#include "run/failure.h"
#include "run/number.h"
#include "support/checked.h"
#include "support/file.h"
#include "support/text.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof(MAGIC) - 1, MAX_HEADER_BYTES = 1 << 20, HEADER_ALIGNMENT = 64 };

typedef struct Header {
    Array array;
    bool big_endian, fortran_order;
} Header;

static const char *skip_spaces(const char *at) {
    return at + strspn(at, " \t\r\n");
}

// The text after `'key':`, or "" if the dict lacks the key.
static const char *value_of(const char *dict, const char *key) {
    const char *at = strstr(dict, key);
    if (!at || !at[strlen(key)])
        return "";
    at = skip_spaces(at + strlen(key) + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

// The parsers and readers below return the cause of a failure, or NULL.
static const char *parse_descriptor(Arena *arena, const char *at, Header *header) {
    if (*at == '[')
        return "it holds records, not numbers";
    if (*at != '\'' && *at != '"')
        return "its header has no 'descr'";
    const char *descriptor = arena_strndup(arena, at + 1, strcspn(at + 1, "'\""));
    const char *name = descriptor + strspn(descriptor, "<>|=");
    header->big_endian = descriptor[0] == '>';
    for (const Format *format = formats; format < formats + FORMAT_COUNT; format++)
        if (format->npy && strcmp(format->npy, name) == 0) {
            header->array.format = format;
            return NULL;
        }
    return arena_printf(arena, "its dtype '%.20s' is not float16 to float64, an integer or bool",
                        descriptor);
}

static const char *parse_shape(Arena *arena, const char *at, Array *array) {
    if (*at != '(')
        return "its header has no 'shape'";
    for (at = skip_spaces(at + 1); isdigit((unsigned char)*at); at += strspn(at, "L, ")) {
        if (array->rank == ARRAY_MAX_RANK)
            return arena_printf(arena, "it has more than %d dimensions", ARRAY_MAX_RANK);
        char *end;
        array->shape[array->rank++] = strtoll(at, &end, 10);
        at = end;
    }
    return *at == ')' ? NULL : "its shape is not a tuple of sizes";
}

static const char *read_header(Arena *arena, FILE *file, Header *header) {
    uint8_t start[MAGIC_BYTES + 2], length_bytes[4] = {0};
    if (fread(start, sizeof(start), 1, file) != 1)
        return ferror(file) ? "it is not a readable file" : "it is too short to be a .npy file";
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return memcmp(start, "PK", 2) == 0 ? "it is a zip archive; save one array with numpy.save"
                                           : "it is not a .npy file";
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return arena_printf(arena, "it has .npy version %d, and 1 to 3 are known", version);
    if (fread(length_bytes, version == 1 ? 2 : 4, 1, file) != 1)
        return "it ends inside its header";
    size_t length = code_read(length_bytes, 0, 32);
    if (length > MAX_HEADER_BYTES)
        return "its header is larger than 1 MiB";
    char *dict = arena_alloc(arena, length + 1, 1);
    if (fread(dict, length, 1, file) != 1)
        return "it ends inside its header";
    const char *order = value_of(dict, "fortran_order");
    header->fortran_order = strncmp(order, "True", 4) == 0;
    if (!header->fortran_order && strncmp(order, "False", 5) != 0)
        return "its header has no 'fortran_order'";
    const char *cause = parse_descriptor(arena, value_of(dict, "descr"), header);
    return cause ? cause : parse_shape(arena, value_of(dict, "shape"), &header->array);
}

static const char *read_data(Arena *arena, FILE *file, Array *array) {
    int64_t bytes = array_bytes(array);
    struct stat status;
    bool too_short = bytes == SIZE_OVERFLOW || (fstat(fileno(file), &status) == 0 &&
                                                S_ISREG(status.st_mode) && status.st_size < bytes);
    if (!too_short) {
        array->data = arena_alloc(arena, (size_t)bytes, 1);
        if (fread(array->data, 1, (size_t)bytes, file) == (size_t)bytes)
            return NULL;
    }
    return arena_printf(arena, "it is too short for its %s %s", array->format->name,
                        shape_string(arena, array->shape, array->rank));
}

static Array from_fortran_order(Arena *arena, const Array *stored) {
    Array array = array_new(arena, stored->format, stored->rank, stored->shape);
    int64_t position[ARRAY_MAX_RANK] = {0}, count = array_count(stored);
    for (int64_t i = 0; i < count; i++, position_next(position, array.shape, array.rank)) {
        int64_t source = 0;
        for (int d = array.rank - 1; d >= 0; d--)
            source = source * array.shape[d] + position[d];
        array_set_code(&array, i, array_code(stored, source));
    }
    return array;
}

static void swap_bytes(const Array *array) {
    int64_t count = array_count(array);
    for (int64_t i = 0; i < count; i++)
        array_set_code(array, i,
                       __builtin_bswap64(array_code(array, i)) >> (64 - array->format->bits));
}

bool npy_read(Arena *arena, const char *path, Array *array, const char **error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL(arena, error, "cannot read '%s': %s", path, strerror(errno));
    Header header = {.array = {FORMAT(U8)}};
    const char *cause = read_header(arena, file, &header);
    if (!cause)
        cause = read_data(arena, file, &header.array);
    fclose(file);
    if (cause)
        return FAIL(arena, error, "cannot read '%s': %s", path, cause);
    if (header.big_endian)
        swap_bytes(&header.array);
    *array = header.fortran_order ? from_fortran_order(arena, &header.array) : header.array;
    return true;
}

bool npy_write(Arena *arena, const char *path, const Array *array, const char **error) {
    assert(array->format->npy);
    Text file = {arena};
    text_append(&file, MAGIC, MAGIC_BYTES);
    text_append(&file, "\1\0\0\0", 4); // version 1.0, and room for the header's length
    size_t dict_start = file.length;
    text_printf(&file, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                array->format->bits == 8 ? '|' : '<', array->format->npy);
    for (int d = 0; d < array->rank; d++)
        text_printf(&file, "%s%lld", d ? ", " : "", (long long)array->shape[d]);
    text_printf(&file, "%s), }", array->rank == 1 ? "," : "");
    text_printf(&file, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - file.length % HEADER_ALIGNMENT), "");
    code_write((uint8_t *)file.data + dict_start - 2, 0, 16, file.length - dict_start);
    text_append(&file, (const char *)array->data, (size_t)array_bytes(array));
    return file_write(arena, path, file.data, file.length, error);
}
