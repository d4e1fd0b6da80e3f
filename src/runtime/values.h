// From a call's extents and scalars to all of its integers, which must meet the preconditions.
#pragma once

#include "runtime/tables.h"

// Integers behave as they do in a kernel: they wrap, and division by zero gives 0. Where one must
// not wrap, a precondition says so.
static inline uint64_t tsr_operate(const tsr_formula *formula, const int64_t *values) {
    int64_t a = values[formula->operands[0]], b = values[formula->operands[1]];
    uint64_t x = (uint64_t)a, y = (uint64_t)b, shift = y & (uint64_t)(formula->bits - 1);
    bool is_signed = formula->is_signed, is_less = is_signed ? a < b : x < y;
    // clang-format off
    switch (formula->operation) {
    case TSR_ADD: return x + y;
    case TSR_SUB: return x - y;
    case TSR_MUL: return x * y;
    case TSR_DIV: return !y ? 0 : !is_signed ? x / y : b == -1 ? 0 - x : (uint64_t)(a / b);
    case TSR_REM: return !y ? 0 : !is_signed ? x % y : b == -1 ? 0 : (uint64_t)(a % b);
    case TSR_NEG: return 0 - x;
    case TSR_ABS: return is_signed && a < 0 ? 0 - x : x;
    case TSR_MIN: return is_less ? x : y;
    case TSR_MAX: return is_less ? y : x;
    case TSR_AND: return x & y;
    case TSR_OR: return x | y;
    case TSR_XOR: return x ^ y;
    case TSR_NOT: return ~x;
    case TSR_SHL: return x << shift;
    case TSR_SHR: return is_signed && a < 0 ? ~(~x >> shift) : x >> shift;
    case TSR_EQ: return x == y;
    case TSR_NE: return x != y;
    case TSR_LT: return is_less;
    case TSR_LE: return is_less || x == y;
    case TSR_GT: return !is_less && x != y;
    case TSR_GE: return !is_less;
    case TSR_SELECT: return x ? y : (uint64_t)values[formula->operands[2]];
    case TSR_CONVERT: break;
    }
    // clang-format on
    return formula->bits == 1 ? x != 0 : x;
}

static inline int64_t tsr_evaluate(const tsr_formula *formula, const int64_t *values) {
    uint64_t top = UINT64_C(1) << (formula->bits - 1), sign = formula->is_signed ? top : 0;
    uint64_t bits = tsr_operate(formula, values) & (2 * top - 1);
    return (int64_t)((bits ^ sign) - sign);
}

// The value of a float scalar. Low bytes come first on every host that CUDA runs on.
static inline int64_t tsr_bits(const void *scalar, size_t size) {
    int64_t bits = 0;
    memcpy(&bits, scalar, size);
    return bits;
}

// `values` starts with the inputs, and has room for the rest.
static inline void tsr_compute_values(const tsr_signature *signature, const tsr_target *target,
                                      int64_t *values) {
    int64_t *constants =
        values + signature->input_count + TSR_HIDDEN_INPUTS + signature->result_count;
    if (signature->constant_count)
        memcpy(constants, signature->constants,
               (size_t)signature->constant_count * sizeof *constants);
    for (int i = 0; i < target->formula_count; i++)
        values[target->formulas[i].result] = tsr_evaluate(&target->formulas[i], values);
}

static inline CUresult tsr_check_values(tsr_report report, const tsr_signature *signature,
                                        const tsr_target *target, int64_t *values) {
    tsr_compute_values(signature, target, values);
    for (int i = 0; i < target->precondition_count; i++) {
        const tsr_precondition *rule = &target->preconditions[i];
        int64_t value = values[rule->value];
        if (value >= rule->minimum && value <= rule->maximum &&
            (rule->multiple == 1 || value % rule->multiple == 0))
            continue;
        if (rule->minimum == rule->maximum) // a yes or a no, whose number says nothing
            return TSR_REFUSE(report, "%s", rule->text);
        return TSR_REFUSE(report, "%s, but is %lld", rule->text, (long long)value);
    }
    return CUDA_SUCCESS;
}

static inline int64_t tsr_ceil_div(int64_t count, int64_t divisor) {
    return divisor == 1 ? count : (count + divisor - 1) / divisor;
}

static inline int64_t tsr_round_up(int64_t count, int64_t multiple) {
    return tsr_ceil_div(count, multiple) * multiple;
}
