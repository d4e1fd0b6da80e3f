// Makes the mistake that its argument names, to show that the sanitizers are watching.
#include "support/arena.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
    const char *mistake = count > 1 ? arguments[1] : "";
    Arena arena = {0};
    // Several, because a stale register may keep the last one from counting as a leak.
    for (int i = 0; i < 8; i++) {
        arena_free(&arena);
        char *text = arena_strndup(&arena, "abc", 3);
        if (strcmp(mistake, "overrun") == 0)
            putchar(text[count + 2]);
        if (strcmp(mistake, "overflow") == 0)
            printf("%d", INT_MAX - 1 + count);
        if (strcmp(mistake, "leak") == 0)
            arena = (Arena){0};
    }
    arena_free(&arena);
    return 0;
}
