// The narrow floats that some targets convert with one instruction for each pair.
#pragma once

#include "codegen/mlir/emitter.h"

typedef struct NativeConversion {
    FormatId format;
    Feature feature;
    int ptx_version;
    const char *encode, *decode; // from f32; to f16, or bf16 for f8e8m0
    int field_bits;              // what each of the pair takes in the instruction's register
    const char *encode_attributes;
} NativeConversion;

// NULL if the target has none. Otherwise it is taken to be used, for the PTX version that it needs.
const NativeConversion *use_native_conversion(Emitter *emitter, const Format *format);
