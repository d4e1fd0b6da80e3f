// Whole-file input and output. On failure each sets `*error` to a message that names the file.
#pragma once

#include "support/arena.h"

#include <stdbool.h>

// Returns the contents followed by a NUL, or NULL. Files longer than `limit` bytes are refused.
char *file_read(Arena *arena, const char *path, size_t limit, size_t *length, const char **error);

// One name for all the paths that lead to a file, which need not exist yet.
const char *file_identity(Arena *arena, const char *path);

// The errno value that writing the file is bound to fail with, or 0.
int file_obstacle(Arena *arena, const char *path);

// Writes all of the file or none of it, and keeps the permissions of one that it replaces. The path
// "-" is standard output.
bool file_write(Arena *arena, const char *path, const void *data, size_t length,
                const char **error);

// The same for contents that `fill` writes to a descriptor. It returns an errno value, or 0.
typedef int Filler(void *context, int fd);
bool file_fill(Arena *arena, const char *path, Filler *fill, void *context, const char **error);
// For a Filler.
int write_all(int fd, const void *data, size_t length);

// The files that are written between these two take their places together, or if the batch is not
// complete, none does. Their paths and arenas must last until then. Returns whether they did.
void file_batch_open(void);
bool file_batch_close(Arena *arena, bool is_complete, const char **error);
