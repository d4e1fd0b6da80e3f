// What a launcher needs to know about a planned kernel.
#pragma once

#include "sema/tile.h"

typedef enum ArgumentKind {
    ARGUMENT_SCALAR,  // the value of `param`, in its format's bytes
    ARGUMENT_POINTER, // u64: where `plane` of `param` starts
    // i64: the bytes between neighbours along `dimension` of that plane. The last dimension is
    // dense and has no stride; nor has the last but one of a swizzled plane.
    ARGUMENT_STRIDE,
    ARGUMENT_EXTENT, // i32: run-time extent number `dimension`
} ArgumentKind;

typedef struct Argument {
    ArgumentKind kind;
    const char *name; // such as "w.scales.stride0"
    const Param *param;
    int plane, dimension;
    // The fast entries need a pointer or a stride to be a multiple of this. The general ones need
    // only a multiple of the element's size.
    int alignment;
} Argument;

// The grid is one-dimensional: a block for each combination of steps of grid->windows. An empty
// grid is not launched. A persistent one may have any number of blocks, from 1 up to that.
typedef struct Launch {
    const Op *grid;
    const char *fast_entry, *general_entry; // no general entry for an `aligned` kernel
    int threads;
    int64_t shared_bytes; // dynamic
} Launch;

// Every entry of a kernel takes the same arguments.
typedef struct Interface {
    const Kernel *kernel;
    Vec(Argument) arguments;
    Vec(Launch) launches; // run in order
} Interface;
