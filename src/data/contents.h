// The bytes of a data file, which may be far larger than the part that is wanted.
#pragma once

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

// They are read-only.
typedef struct Contents {
    uint8_t *data;
    int64_t size;
    bool is_mapped;
} Contents;

// Maps a regular file. With `may_stream`, reads a pipe to its end. Returns the cause of a failure,
// or NULL.
const char *contents_open(Arena *arena, const char *path, bool may_stream, Contents *contents);
void contents_close(Contents *contents);
// Lets go of the pages that were read. They come back if they are read again.
void contents_forget(Contents contents);

bool contents_start_with(Contents contents, const char *prefix);
// What a file that is not in the wanted format looks like instead, as a cause of failure; or NULL.
const char *contents_mistaken(Contents contents);
// "'a', 'b' and 3 more": the names that a file holds, for a message.
const char *contents_listed(Arena *arena, const char *const *names, int count);
