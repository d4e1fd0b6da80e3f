// For each target, one GPU's published limits and peaks. docs/explain.md lists their sources.
#pragma once

#include "target/instruction.h"

// What does the arithmetic.
typedef enum Unit { UNIT_F64, UNIT_F32, UNIT_TF32, UNIT_16, UNIT_8, UNIT_4, UNIT_COUNT } Unit;

typedef struct GpuModel {
    const char *target, *name;
    int threads_per_sm, blocks_per_sm;
    double terabytes_per_second;
    double teraops[UNIT_COUNT]; // dense; a multiply-add is two
} GpuModel;

extern const char *const unit_names[UNIT_COUNT];

// NULL for a target without a row.
const GpuModel *gpu_model(const Target *target);
Unit unit_of(const Instruction *instruction, const Target *target);
