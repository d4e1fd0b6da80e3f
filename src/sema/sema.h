// From source text to the tile program: parses, then checks names, types, axes, scaling, operands
// and bytes.
#pragma once

#include "sema/tile.h"
#include "syntax/diag.h"

// -D NAME=VALUE
typedef struct Define {
    const char *name, *value;
    bool used; // set when the file has such a const, type or extent
} Define;

// What the command line says. Zero leaves each to the file, and then to the default.
typedef struct SemaOptions {
    const Target *target;
    int64_t global_capacity, shared_capacity;
    bool aligned;
    Define *defines;
    int define_count;
} SemaOptions;

// Never returns NULL. Mistakes go to `diags`.
const Program *sema_check(Arena *arena, const Source *source, const SemaOptions *options,
                          Diagnostics *diags);
