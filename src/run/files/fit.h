// Brings a tensor from the type that its file gives it to the type that a parameter has.
#pragma once

#include "run/tensor.h"
#include "sema/tile.h"

// How plain floats are quantized. A zeroed one leaves both to the type.
typedef struct FitOptions {
    const Recipe *recipe;
    const double *tensor_scale;
} FitOptions;

// Plain numbers are rounded or quantized. A tensor that is already quantized keeps its meaning
// exactly, but for the f32 reciprocal of a tensor-level scale; if the type cannot hold it, the
// error gives one that can. The result shares no data with `stored`.
bool tensor_fit(Arena *arena, const Tensor *stored, const TensorType *wanted, FitOptions options,
                Tensor *tensor, const char **error);

// Fills `into` with the numbers of an array of as many elements, rounded to nearest. One that an
// integer format cannot hold is an error.
bool array_fit(Arena *arena, const Array *numbers, const Array *into, const char **error);
