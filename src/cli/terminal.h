// Output for a person at a terminal, from messages.c.
#pragma once

#include "syntax/diag.h"

bool wants_color(int descriptor);
// Prints them to standard error.
void show_diagnostics(const Diagnostics *diags);
