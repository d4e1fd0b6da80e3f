// The one function that the MLIR module exports.
#pragma once

#include "codegen/codegen.h"

typedef bool ModuleEmit(const Plan *const *plans, int count, Emit emit, Text *out,
                        const char **error);

__attribute__((visibility("default"))) ModuleEmit tensorc_module_emit;
