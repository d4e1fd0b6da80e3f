// What a file is read for. It decides only what the file, and those beside it, leave open.
#pragma once

#include "syntax/type.h"

// A zeroed one asks for a tensor in its own type.
typedef struct Wanted {
    const TensorType *type;
    const int64_t *row_length; // if it is known already
    bool is_plane;             // one plane alone, with a number or a code for each entry
    bool is_output;            // what a kernel stores, so codes of its own format stay bare
    bool takes_columns;        // whatever is to be applied to the activations comes beside it
    // The places of the call's inputs, ending with NULL. A kernel that is given a layer's scales
    // may take its codes bare.
    const char *const *places;
} Wanted;
