#include "support/arena.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 16, CHUNK_BYTES = 64 * 1024, PAGE = 4096, HUGE_PAGE = 2 << 20 };

struct ArenaChunk {
    ArenaChunk *previous;
    _Alignas(ALIGNMENT) char data[];
};

static _Noreturn void out_of_memory(double bytes) {
    fprintf(stderr, "tensorc: error: out of memory, asking for %.0f bytes more\n", bytes);
    exit(1);
}

static char *add_chunk(Arena *arena, size_t bytes) {
    ArenaChunk *chunk = calloc(1, sizeof(ArenaChunk) + bytes);
    if (!chunk)
        out_of_memory((double)bytes);
    if (bytes >= 2 * HUGE_PAGE) // a fault for each small page would cost more than filling it
        madvise(chunk->data - (uintptr_t)chunk->data % PAGE, bytes, MADV_HUGEPAGE);
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    return chunk->data;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        out_of_memory((double)count * (double)size);
#ifdef __SANITIZE_ADDRESS__
    return add_chunk(arena, bytes); // a chunk each, so that the sanitizer sees every overrun
#endif
    bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (bytes > CHUNK_BYTES / 4)
        return add_chunk(arena, bytes);
    if (bytes > arena->left) {
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->left = CHUNK_BYTES;
    }
    char *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
    void *copy = arena_alloc(arena, size, 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_strndup(Arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_vprintf(Arena *arena, const char *format, va_list args) {
    char usual[256];
    va_list again;
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(usual, sizeof usual, format, again) + 1;
    va_end(again);
    if (size <= sizeof usual)
        return arena_strndup(arena, usual, size ? size - 1 : 0);
    char *text = arena_alloc(arena, size, 1);
    vsnprintf(text, size, format, args);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void arena_free(Arena *arena) {
    while (arena->chunks) {
        ArenaChunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        free(chunk);
    }
    *arena = (Arena){0};
}

void *vec_grow(Arena *arena, const void *items, int count, int *capacity, size_t item_size) {
    if (count > INT_MAX / 2)
        out_of_memory(2.0 * count * (double)item_size);
    *capacity = count ? 2 * count : 4;
    void *grown = arena_alloc(arena, (size_t)*capacity, item_size);
    return items ? memcpy(grown, items, (size_t)count * item_size) : grown;
}
