// Makes any bytes safe to write as text. What is not printable UTF-8 becomes U+FFFD.
#pragma once

#include "support/arena.h"

const char *escape_html(Arena *arena, const char *text);
// In a SARIF message a brace starts a placeholder, unless it is doubled.
const char *escape_sarif(Arena *arena, const char *text);
// A relative reference, or a file URI for an absolute path.
const char *escape_path_as_uri(Arena *arena, const char *path);
