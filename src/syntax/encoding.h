// Text is UTF-8 inside the program. Files may also be UTF-16 or UTF-32, as Windows tools save them.
#pragma once

#include "support/text.h"

#include <stdbool.h>

typedef struct Encoding {
    int unit; // bytes: 1, 2 or 4
    bool is_big_endian;
} Encoding;

// By the byte order mark, or else by the NULs of a first character that is ASCII. Text that does
// not end on a whole unit counts as UTF-8, where its NULs will be noticed.
Encoding encoding_of(const char *bytes, size_t length);

// A byte order mark is kept both ways. U+FFFD stands for a unit that is no character. The result
// may share the bytes, which are followed by a NUL.
Text encoding_to_utf8(Arena *arena, const char *bytes, size_t length);
Text encoding_from_utf8(const Text *text, Encoding encoding);

// file_read(), and then encoding_to_utf8().
const char *file_read_text(Arena *arena, const char *path, size_t limit, size_t *length,
                           const char **error);
