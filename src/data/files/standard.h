// The formats of `std.formats`, by name. Files say which they hold, and only the source says what
// that means.
#pragma once

#include "syntax/type.h"

// The type of a matrix of `format`, such as "Q4_K" or "Planar<NF4>"; NULL if there is no such one.
const TensorType *standard_type(Arena *arena, const char *format);

// A tensor's dimensions are the last of these: a matrix is [R, C], and a stack [X, R, C].
extern const char *const dimension_names[MAX_RANK];
// The type that `-D` would make of the text, such as "NVFP4", with those dimensions; or NULL.
const TensorType *type_written(Arena *arena, const char *text, int rank, const char **error);
