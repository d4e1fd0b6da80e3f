// "Did you mean": the candidate that is nearest to what was written.
#pragma once

#include "syntax/diag.h"

// Start one with `Suggestion suggestion = {written};`.
typedef struct Suggestion {
    const char *written, *best;
    int distance;
} Suggestion;

// A NULL candidate is ignored. So is one that differs in more than a third of its characters.
void suggestion_consider(Suggestion *suggestion, const char *candidate);
// Like suggestion_consider(), but the candidate also wins if other tools call it what was written.
void suggestion_consider_word(Suggestion *suggestion, const char *candidate);
// If there is a best one, adds "did you mean", and a fix that writes it over `written`.
bool suggestion_offer(const Suggestion *suggestion, Diagnostic *diagnostic, Span written);
// What tensorc calls the format that other tools spell this way, or NULL.
const char *format_spelled_elsewhere(const char *name);
