// Checks source text in memory, for the tests of the front end.
#pragma once

#include "sema/sema.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// Holds everything that a test makes, until release_arena().
extern Arena arena;

typedef struct Checked {
    const Program *program;
    Diagnostics diags;
    const char *text; // the rendered diagnostics
} Checked;

Checked check_bytes(const char *source, size_t length, SemaOptions options);
Checked check_text(const char *source);
// Fails the test unless the source is accepted without a word.
const Program *accepted(const char *source);
// Fails the test unless there is exactly one diagnostic, and its rendering contains `text`.
void assert_one(Checked checked, const char *text);
// Fails the test if the kernel breaks a rule of tile.h about operands, axes or formats.
void assert_well_formed(const Kernel *kernel);
int release_arena(void **state);

#define TEST(name) cmocka_unit_test_teardown(name, release_arena)
