// The integers that a launcher computes from a kernel's extents and scalars, and what it requires
// of them. They form one list without repeats, in which each term uses only earlier ones.
#pragma once

#include "ir/workspace.h"
#include "runtime/tables.h"

enum { MAX_TERMS = 16384, MAX_TERM_DEPTH = 2048 };

typedef enum TermKind {
    TERM_EXTENT,   // run-time extent number `value`; these come first, in order
    TERM_SCALAR,   // parameter number `value`
    TERM_HIDDEN,   // the launcher's own input number `value`, such as TSR_SMS
    TERM_CONSTANT, // `value`
    TERM_OPERATION,
} TermKind;

typedef struct FormulaTerm {
    TermKind kind;
    int64_t value;
    const char *name; // of an input
    tsr_operation operation;
    const Format *format; // of the last operand; for a conversion, of the result
    int operand_count, operands[3];
} FormulaTerm;

typedef struct Precondition {
    int term;
    const char *text; // "K must be a multiple of 32"
    int64_t minimum, maximum, multiple;
} Precondition;

typedef Vec(Precondition) Preconditions;

typedef struct Formulas {
    Arena *arena;
    Vec(FormulaTerm) terms;
    Preconditions preconditions;
    int depth;
    // The tile program at hand, and for each of its operations one more than its term, or 0.
    const Kernel *kernel;
    int *known;
    // The first operation that a launcher cannot compute, and why.
    Span refused_at;
    const char *refusal;
} Formulas;

// Starts with the kernel's extents, which are checked first.
Formulas formulas_new(Arena *arena, const Kernel *kernel);

// Extents and operations are from now on those of another tile program of the same kernel.
void formulas_turn_to(Formulas *formulas, const Kernel *kernel);

// These return the index of a term. Operations on constants are folded.
int formula_constant(Formulas *formulas, int64_t value);
int formula_unary(Formulas *formulas, tsr_operation operation, const Format *format, int a);
int formula_binary(Formulas *formulas, tsr_operation operation, const Format *format, int a, int b);
int formula_select(Formulas *formulas, int condition, int a, int b);
// In 64 bits, so that a precondition can see whether it fits the kernel's 32.
int formula_of_extent(Formulas *formulas, const Extent *extent);
// An integer without FROM_WINDOWS or FROM_DATA.
int formula_of_op(Formulas *formulas, const Op *op);
// TSR_SMS, TSR_SPLIT_SMS or TSR_NONCE.
int formula_hidden(Formulas *formulas, int input);

// Gives every term its value, for a call with a workspace and with scalars of 0.
void formulas_evaluate(const Formulas *formulas, const int64_t *extents, int sms, int64_t *values);

// Of an OP_MATH on integers, or an OP_CONVERT.
tsr_operation operation_of(const Op *op);

// NULL if the term is not one.
const FormulaTerm *formula_as_constant(const Formulas *formulas, int index);

// Whether an earlier precondition, or a constant, already says as much.
bool formulas_ensure(const Formulas *formulas, const Precondition *precondition);
void formulas_require(Formulas *formulas, Precondition precondition);
// "N - 1 must be from 0 to 2147483647"
Precondition precondition_range(Arena *arena, int term, const char *subject, int64_t minimum,
                                int64_t maximum);
// Returns the term 0.
int formulas_refuse(Formulas *formulas, Span span, const char *reason);
