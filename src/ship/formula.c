#include "ship/formula.h"

#include <string.h>

// Only operations on integers have a name.
static const char *const operations[MATH_COUNT] = {
    [MATH_ADD] = "add", [MATH_SUB] = "sub",      [MATH_MUL] = "mul", [MATH_DIV] = "div",
    [MATH_REM] = "rem", [MATH_NEG] = "neg",      [MATH_ABS] = "abs", [MATH_MIN] = "min",
    [MATH_MAX] = "max", [MATH_AND] = "and",      [MATH_OR] = "or",   [MATH_XOR] = "xor",
    [MATH_NOT] = "not", [MATH_SHL] = "shl",      [MATH_SHR] = "shr", [MATH_EQ] = "eq",
    [MATH_NE] = "ne",   [MATH_LT] = "lt",        [MATH_LE] = "le",   [MATH_GT] = "gt",
    [MATH_GE] = "ge",   [MATH_SELECT] = "select"};

const char *term_operation(const Term *term) {
    return term->kind == TERM_CONVERT ? "convert" : operations[term->math];
}

static int refuse(Formulas *formulas, Span span, const char *reason) {
    if (!formulas->refusal) {
        formulas->refusal = reason;
        formulas->refused_at = span;
    }
    return 0;
}

static int intern(Formulas *formulas, Term term) {
    VEC_FOR (known, &formulas->terms)
        if (known->kind == term.kind && known->value == term.value && known->math == term.math &&
            known->format == term.format &&
            memcmp(known->operands, term.operands, sizeof term.operands) == 0)
            return (int)(known - formulas->terms.items);
    if (formulas->terms.count == MAX_TERMS)
        return refuse(formulas, (Span){0},
                      arena_printf(formulas->arena,
                                   "its shapes and ranges take more than %d operations",
                                   MAX_TERMS));
    VEC_PUSH(formulas->arena, &formulas->terms, term);
    return formulas->terms.count - 1;
}

static int constant(Formulas *formulas, int64_t value) {
    return intern(formulas, (Term){TERM_CONSTANT, value});
}

static void require_at_least(Formulas *formulas, int term, const char *subject, int64_t minimum) {
    VEC_FOR (known, &formulas->preconditions)
        if (known->term == term && known->multiple == 1) {
            known->minimum = known->minimum > minimum ? known->minimum : minimum;
            return;
        }
    VEC_PUSH(formulas->arena, &formulas->preconditions,
             (Precondition){term, subject, minimum, INT32_MAX, 1});
}

// A kernel computes extents in 32 bits. A launcher takes 64, and requires each step to fit.
static int formula_of_extent(Formulas *formulas, const Extent *extent, int64_t minimum) {
    static const Math maths[] = {[EXTENT_ADD] = MATH_ADD,
                                 [EXTENT_SUB] = MATH_SUB,
                                 [EXTENT_MUL] = MATH_MUL,
                                 [EXTENT_DIV] = MATH_DIV,
                                 [EXTENT_REM] = MATH_REM};
    if (extent->kind == EXTENT_CONSTANT)
        return constant(formulas, extent->value);
    if (extent->kind == EXTENT_SYMBOL)
        return (int)extent->value;
    int left = formula_of_extent(formulas, extent->left, INT32_MIN);
    int right = formula_of_extent(formulas, extent->right, INT32_MIN);
    int term = intern(formulas, (Term){TERM_MATH, .math = maths[extent->kind], FORMAT(I64), 2,
                                       .operands = {left, right}});
    require_at_least(formulas, term, extent_string(formulas->arena, extent), minimum);
    return term;
}

int formula_of_dimension(Formulas *formulas, const Extent *extent) {
    return formula_of_extent(formulas, extent, 0);
}

int formula_of_op(Formulas *formulas, const Op *op, int *known) {
    if (known[op->id] || formulas->refusal)
        return known[op->id] - (known[op->id] > 0);
    const Format *format = op->type.element;
    if (format_is_float(format))
        return refuse(formulas, op->span,
                      "a grid's range is computed with floats, which a host may round unlike the "
                      "GPU");
    if (op->kind == OP_CONSTANT)
        return constant(formulas, op->integer);
    if (op->kind == OP_EXTENT)
        return formula_of_extent(formulas, op->extent, INT32_MIN);
    if (op->kind == OP_ARGUMENT)
        return intern(formulas, (Term){TERM_SCALAR, op->param->index, op->param->name});
    if (op->kind != OP_CONVERT && (op->kind != OP_MATH || !operations[op->math]))
        return refuse(formulas, op->span, "a grid's range is not plain arithmetic on integers");
    Term term = {TERM_CONVERT, .format = format, op->operand_count};
    if (op->kind == OP_MATH)
        term = (Term){TERM_MATH, .math = op->math,
                      op->operands[op->operand_count - 1]->type.element, op->operand_count};
    for (int i = 0; i < op->operand_count; i++)
        term.operands[i] = formula_of_op(formulas, op->operands[i], known);
    known[op->id] = intern(formulas, term) + 1;
    return known[op->id] - 1;
}

Formulas formulas_new(Arena *arena, const Kernel *kernel) {
    Formulas formulas = {arena};
    for (int i = 0; i < kernel->extents.count; i++) {
        const char *name = kernel->extents.items[i];
        require_at_least(&formulas, intern(&formulas, (Term){TERM_EXTENT, i, name}), name, 0);
    }
    VEC_FOR (fact, &kernel->facts)
        VEC_PUSH(arena, &formulas.preconditions,
                 (Precondition){formula_of_extent(&formulas, fact->extent, INT32_MIN),
                                extent_string(arena, fact->extent), INT32_MIN, INT32_MAX,
                                fact->divisor});
    return formulas;
}

const char *precondition_text(Arena *arena, const Precondition *precondition) {
    if (precondition->multiple > 1)
        return arena_printf(arena, "%s must be a multiple of %lld", precondition->subject,
                            (long long)precondition->multiple);
    return arena_printf(arena, "%s must be from %lld to %lld", precondition->subject,
                        (long long)precondition->minimum, (long long)precondition->maximum);
}
