// What the compiler knows, written for other programs to show.
#pragma once

#include "plan/plan.h"

// A SARIF 2.1.0 log of the diagnostics, for code review.
void report_sarif(const Diagnostics *diags, Text *out);

// One HTML page of pictures of the plans. It has no scripts, and refers to nothing outside itself.
// `ptxas_log` is what `ptxas -v` printed for them, or NULL.
void report_html(const Program *program, const Plan *const *plans, int count, const char *ptxas_log,
                 Text *out);
