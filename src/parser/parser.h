// From source text to the syntax tree.
#pragma once

#include "syntax/ast.h"
#include "syntax/diag.h"

// Returns the file's declarations, and reports every independent mistake. A statement or
// declaration with a mistake becomes a NODE_BROKEN. Where the file's structure is in doubt, as when
// its braces do not balance, the result is empty.
Nodes parse_source(Arena *arena, const Source *source, Diagnostics *diags);
