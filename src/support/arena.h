// Memory that is handed out piece by piece and released all at once, and arrays that grow in it.
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef struct ArenaChunk ArenaChunk;

// A zeroed Arena is empty and ready.
typedef struct Arena {
    ArenaChunk *chunks;
    char *next;
    size_t left;
} Arena;

// Returns `count * size` zeroed bytes, 16-byte aligned. Ends the process when memory runs out.
__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_strndup(Arena *arena, const char *text, size_t length);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *arena_vprintf(Arena *arena, const char *format, va_list args) PRINTF_LIKE(2, 0);
void arena_free(Arena *arena);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

// A growable array. A zeroed one is empty. Growing moves the items, so keep no pointers to them.
#define Vec(type)                                                                                  \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        int count, capacity;                                                                       \
    }

__attribute__((returns_nonnull)) void *vec_grow(Arena *arena, const void *items, int count,
                                                int *capacity, size_t item_size);

static inline void *vec_reserve(Arena *arena, void *items, int count, int *capacity,
                                size_t item_size) {
    return items && count < *capacity ? items : vec_grow(arena, items, count, capacity, item_size);
}

// The item is evaluated first, so its expression may itself push to the array.
#define VEC_PUSH(arena, vec, ...)                                                                  \
    do {                                                                                           \
        __typeof__(*(vec)->items) pushed_item = __VA_ARGS__;                                       \
        (vec)->items =                                                                             \
            vec_reserve(arena, (vec)->items, (vec)->count, &(vec)->capacity, sizeof(pushed_item)); \
        (vec)->items[(vec)->count++] = pushed_item;                                                \
    } while (0)

// Walks the array with `item` pointing at each element.
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is the name being declared.
#define VEC_FOR(item, vec)                                                                         \
    for (__typeof__(&*(vec)->items) item = (vec)->items;                                           \
         item && item < (vec)->items + (vec)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)
