// What is open in one grid, and what each open window is used for.
#pragma once

#include "sema/partition.h"

// A window that has several roles takes the last.
typedef enum Role {
    ROLE_PLAIN,      // none of the following
    ROLE_DENSE,      // it walks the last dimension of a tensor
    ROLE_SIDE,       // of a product's result
    ROLE_CONTRACTED, // by a product
    ROLE_OUTER,      // a loop walks its steps
} Role;

// It stands for all of the grid's open windows that have its name.
typedef struct OpenWindow {
    const Window *window;
    Role role;
    bool in_grid;     // as opposed to a loop's
    int multiple;     // of which its length must be one
    int operand_bits; // of the widest operand that it contracts, or 0
    int narrow_bits;  // and of the narrowest
} OpenWindow;

typedef struct Freedom {
    const Op *grid;
    int index; // among the kernel's grids
    Vec(OpenWindow) windows;
    Vec(const Op *) accesses;
    bool has_product, has_loop;
} Freedom;

Freedom find_freedom(Arena *arena, const Op *grid, int index);
// The index among `freedom->windows` of the one that the axis belongs to, or -1.
int open_window_of(const Freedom *freedom, const Axis *axis);
