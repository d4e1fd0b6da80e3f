#include "support/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static char *reserve(Text *text, size_t more) {
    if (!text->data || text->length + more >= text->capacity) {
        text->capacity = 2 * (text->length + more) + 32;
        char *grown = arena_alloc(text->arena, text->capacity, 1);
        text->data = text->data ? memcpy(grown, text->data, text->length) : grown;
    }
    return text->data + text->length;
}

void text_append(Text *text, const char *bytes, size_t length) {
    if (length == 0)
        return;
    memcpy(reserve(text, length), bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_printf(Text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *end = reserve(text, length);
    va_start(args, format);
    vsnprintf(end, length + 1, format, args);
    va_end(args);
    text->length += length;
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

const char *format_count(Arena *arena, int64_t count) {
    if (count < 1000)
        return arena_printf(arena, "%" PRId64, count);
    return arena_printf(arena, "%s,%03d", format_count(arena, count / 1000), (int)(count % 1000));
}

const char *format_bytes(Arena *arena, int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024)
        return arena_printf(arena, "%" PRId64 " byte%s", bytes, bytes == 1 ? "" : "s");
    double amount = (double)bytes / 1024;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    return arena_printf(arena, "%.4g %s", amount, units[unit]);
}
