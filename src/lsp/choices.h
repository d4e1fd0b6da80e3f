// Which values of a clause are open at one place in the source.
#pragma once

#include "lsp/server.h"
#include "lsp/vocabulary.h"

typedef Vec(const char *) Choices;

// `label` is the clause's name, and `value` is the text after its colon that a choice replaces.
Choices open_choices(const Query *query, const Clause *clause, const Word *label, Span value);
