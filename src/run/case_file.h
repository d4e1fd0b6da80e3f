// Reads a launch description (case.json) and the files that it names.
#pragma once

#include "run/array.h"
#include "sim/sim.h"

// What a writable buffer must hold afterwards.
typedef struct CaseCheck {
    Array expected;
    bool as_numbers; // otherwise as bits
    double atol, rtol;
} CaseCheck;

typedef struct Case {
    const SimModule *module;
    SimLaunch launch;
    const CaseCheck *checks; // one for each of the launch's buffers
} Case;

bool case_read(Arena *arena, const char *json_path, Case *read, const char **error);
