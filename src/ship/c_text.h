// The source's names and any bytes, spelt so that C and C++ take them.
#pragma once

#include "support/text.h"

#include <stdbool.h>

typedef Vec(const char *) CNames;

bool c_is_identifier(const char *word);

// Each name as it is, or with underscores after it where a language or a library has taken it. One
// that the implementation reserves gets a `k` in front. Distinct names stay distinct. With
// `are_stems`, each will get a suffix, so that keywords can stay.
CNames c_names(Arena *arena, const CNames *names, bool are_stems);

// Whether some header might have made the name a macro.
bool c_may_be_macro(const char *name);

// A string literal. It is also safe in a comment.
void c_write_string(const char *bytes, size_t length, Text *out);
// One literal for each line.
void c_write_lines(const Text *text, Text *out);
// The items of an array of little-endian uint64_t.
void c_write_words(const Text *bytes, Text *out);
