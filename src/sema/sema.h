// From source text to the tile program: parses, then checks names, types, axes, scaling, operands
// and bytes.
#pragma once

#include "ir/tile.h"
#include "syntax/diag.h"

// -D NAME=VALUE
typedef struct Define {
    const char *name, *value;
    bool used; // set when the file has such a const, type or extent
} Define;

// An editor's text for a file, which may differ from what is on the disk.
typedef struct Unsaved {
    const char *identity; // from file_identity()
    const char *text;
    size_t length;
} Unsaved;

// What the command line or the editor says. Zero leaves each to the file, and then to the default.
typedef struct SemaOptions {
    const Target *target;
    int64_t global_capacity, shared_capacity;
    bool aligned;
    Define *defines;
    int define_count;
    const Unsaved *unsaved; // an import reads the first that matches, before it tries the disk
    int unsaved_count;
    // To be filled, if it is given. Files whose blocks are in doubt are then checked too.
    struct Insight *insight;
} SemaOptions;

// The text of `std.name`, or NULL.
const Source *standard_source(Arena *arena, const char *name);
// The name of a file of the standard library, or NULL past the last.
const char *standard_library_at(int index);

// Never returns NULL. Mistakes go to `diags`. What the kernels leave open has placeholders, until
// src/choose picks it, and the defines must last until then.
const Program *sema_check(Arena *arena, const Source *source, const SemaOptions *options,
                          Diagnostics *diags);
