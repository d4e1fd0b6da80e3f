// Emits plans as MLIR, and lowers that to PTX. MLIR lives in a module that the first call loads,
// so a process that only checks never pays for it.
#pragma once

#include "plan/plan.h"

typedef enum Emit {
    EMIT_PTX,
    EMIT_PTX_WITH_LINES, // and the .file and .loc directives that profilers read
    EMIT_MLIR,
    EMIT_LLVM,
} Emit;

// Appends one module that holds every entry of the plans, which share a target.
bool codegen_emit(const Plan *const *plans, int count, Emit emit, Text *out, const char **error);
