// The integers that a launcher computes from a kernel's extents and scalars, and what it requires
// of them. They form one list without repeats, in which each term uses only earlier ones.
#pragma once

#include "sema/tile.h"

enum { MAX_TERMS = 4096 };

typedef enum TermKind {
    TERM_EXTENT,   // run-time extent number `value`; these come first, in order
    TERM_SCALAR,   // parameter number `value`
    TERM_CONSTANT, // `value`
    TERM_MATH,
    TERM_CONVERT,
} TermKind;

typedef struct Term {
    TermKind kind;
    int64_t value;
    const char *name; // of an extent or a scalar
    Math math;
    const Format *format; // of the last operand; for a conversion, of the result
    int operand_count, operands[3];
} Term;

typedef struct Precondition {
    int term;
    const char *subject; // as the source writes it
    int64_t minimum, maximum, multiple;
} Precondition;

typedef struct Formulas {
    Arena *arena;
    Vec(Term) terms;
    Vec(Precondition) preconditions;
    // The first operation that a launcher cannot compute, and why.
    Span refused_at;
    const char *refusal;
} Formulas;

// Starts with the kernel's extents and facts.
Formulas formulas_new(Arena *arena, const Kernel *kernel);

// These return the index of a term.
int formula_of_dimension(Formulas *formulas, const Extent *extent);
// `known` starts as a zero for each of the kernel's operations, and gets one more than its term.
int formula_of_op(Formulas *formulas, const Op *op, int *known);

// "add", "select", "convert", ...
const char *term_operation(const Term *term);
// "K must be a multiple of 32"
const char *precondition_text(Arena *arena, const Precondition *precondition);
