// What the harnesses share. Each defines fuzz_one(), which aborts on a finding.
#pragma once

#include "support/text.h"

#include <stdbool.h>

// The input is followed by a NUL. The arena is freed afterwards.
void fuzz_one(Arena *arena, const char *input, size_t size);

// Writes a file in the scratch folder, and returns its path. While fuzz_one() runs, nothing outside
// that folder can be opened, whatever path an input names.
const char *scratch_file(Arena *arena, const char *name, const void *data, size_t size);
const char *scratch_path(Arena *arena, const char *name);

// Mutation seldom keeps a stated length true. So an input that starts with '{' is taken as a header
// line and then data, and this puts `magic` and the line's length in `width` bytes before it.
Text with_header_length(Arena *arena, const char *input, size_t size, Text magic, size_t width);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
