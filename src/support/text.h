// A string that grows in an arena.
#pragma once

#include "support/arena.h"

#include <stdint.h>

// Start one with `Text text = {arena};`.
typedef struct Text {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *bytes, size_t length);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
// The contents so far, NUL-terminated; never NULL.
const char *text_string(const Text *text);

// "9,437,184"
const char *format_count(Arena *arena, int64_t count);
// "9 MiB", "8.5 MiB", "100 bytes"
const char *format_bytes(Arena *arena, int64_t bytes);
