// The formatter. docs/formatting.md describes the style.
#pragma once

#include "syntax/diag.h"

// Appends the source in the one style, or returns false and appends nothing. `diags` then has the
// syntax errors; it has none if the result failed the check that it says the same as the source.
bool fmt_source(Arena *arena, const Source *source, Text *out, Diagnostics *diags);
