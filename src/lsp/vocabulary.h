// The language's own words, with a line about each for hover and completion.
#pragma once

#include <stdbool.h>

// Where a `name: value` may stand. One bit each.
typedef enum Site {
    SITE_NONE = 0,
    SITE_OPERAND = 1 << 0,
    SITE_ACCUMULATOR = 1 << 1,
    SITE_GRID = 1 << 2,
    SITE_LOOP = 1 << 3,
    SITE_TARGET = 1 << 4,
    SITE_SCALE = 1 << 5,
    SITE_CALL = 1 << 6,
} Site;

typedef struct Clause {
    const char *name;
    unsigned sites;
    bool takes_word;    // and not an expression
    const char *values; // those worth trying, between spaces; or NULL
    const char *summary;
} Clause;

// Ends with an empty row.
extern const Clause vocabulary_clauses[];

// NULL if there is none.
const Clause *clause_named(const char *name);
// About a keyword, a type, a field, a clause or a clause's value. NULL for any other word.
const char *vocabulary_summary(const char *word);
// About one of that clause's values, or NULL.
const char *vocabulary_value_summary(const char *clause, const char *value);
