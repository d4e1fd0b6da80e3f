// Source text, and places in it.
#pragma once

#include "support/arena.h"

#include <stdint.h>

typedef struct Source {
    const char *path;
    const char *text; // NUL-terminated UTF-8
    uint32_t length;
    const uint32_t *line_starts;
    int line_count;
} Source;

// Bytes [start, end) of a source. A zeroed Span is "nowhere".
typedef struct Span {
    const Source *source;
    uint32_t start, end;
} Span;

// Both count from 1; the column counts code points.
typedef struct Position {
    int line, column;
} Position;

const Source *source_new(Arena *arena, const char *path, const char *text, size_t length);
Position source_position(const Source *source, uint32_t offset);
