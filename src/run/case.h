// Runs any PTX in the simulator from a launch description, and compares the buffers that it leaves
// with the expected ones. docs/simulator.md describes the file.
#pragma once

#include "sim/sim.h"
#include "support/text.h"

// Appends the warnings and the outcome to `report`, as whole lines. Returns whether the case ran
// and matched. `outcome` may be NULL.
bool case_run(Arena *arena, const char *json_path, SimOptions options, Text *report,
              SimResult *outcome);
