// From a call's arguments to checked values and views.
#pragma once

#include "ship/runtime/tables.h"

// Integers behave as they do in a kernel: they wrap, and division by zero gives 0.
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

static inline CUresult tsr_check_values(tsr_report report, const tsr_signature *signature,
                                        int64_t *values) {
    for (int i = 0; i < signature->formula_count; i++) {
        const tsr_formula *formula = &signature->formulas[i];
        uint64_t top = UINT64_C(1) << (formula->bits - 1), sign = formula->is_signed ? top : 0;
        uint64_t bits = tsr_operate(formula, values) & (2 * top - 1);
        values[formula->value] = (int64_t)((bits ^ sign) - sign);
    }
    for (int i = 0; i < signature->precondition_count; i++) {
        const tsr_precondition *rule = &signature->preconditions[i];
        int64_t value = values[rule->value];
        if (value < rule->minimum || value > rule->maximum ||
            (rule->multiple > 1 && value % rule->multiple != 0))
            return TSR_REFUSE(report, "%s, but is %lld", rule->text, (long long)value);
    }
    return CUDA_SUCCESS;
}

static inline int64_t tsr_ceil_div(int64_t count, int64_t divisor) {
    return divisor == 1 ? count : (count + divisor - 1) / divisor;
}

// A swizzled plane's last two dimensions are padded, and form one row.
static inline void tsr_measure(const tsr_plane_type *type, const int64_t *values, tsr_view *view) {
    int64_t entries[TSR_MAX_STRIDES + 1] = {1, 1, 1, 1, 1, 1};
    int last = type->rank > 0 ? type->rank - 1 : 0;
    view->is_empty = false;
    view->rank = last - (type->is_swizzled ? 1 : 0);
    for (int d = 0; d < type->rank; d++) {
        entries[d] = type->block[d] ? tsr_ceil_div(values[type->shape[d]], type->block[d]) : 1;
        view->is_empty = view->is_empty || entries[d] == 0;
    }
    for (int d = 0; d < TSR_MAX_STRIDES; d++) {
        view->sizes[d] = entries[d];
        view->strides[d] = 0;
    }
    view->address = view->solid_end = 0;
    view->row_entries = entries[last];
    view->row_bytes = (entries[last] * type->bits + 7) / 8;
    if (type->is_swizzled) {
        double rows = (double)((entries[view->rank] + 127) / 128 * 128);
        double bytes = rows * (double)((entries[last] + 3) / 4 * 4 * type->bits / 8);
        view->row_bytes = bytes < 1e15 ? (int64_t)bytes : INT64_C(1) << 56;
    }
}

// The bytes from a plane's start to its end, counting only the strides below that of `dimension`.
static inline int64_t tsr_reach(const tsr_view *view, int dimension) {
    int64_t reach = view->row_bytes;
    for (int d = 0; d < view->rank; d++)
        if (view->strides[d] < view->strides[dimension] ||
            (view->strides[d] == view->strides[dimension] && d > dimension))
            reach += (view->sizes[d] - 1) * view->strides[d];
    return reach;
}

static inline CUresult tsr_place(tsr_report report, const tsr_plane_type *type,
                                 const tsr_plane *plane, tsr_view *view) {
    const char *name = type->name;
    int element_bytes = (type->bits + 7) / 8;
    view->address = plane->data;
    if (!plane->data)
        return TSR_REFUSE(report, "%s.data is null", name);
    if (plane->data & (CUdeviceptr)(element_bytes - 1))
        return TSR_REFUSE(report, "%s.data must be a multiple of %d bytes", name, element_bytes);
    int64_t dense = view->row_bytes, solid = dense;
    for (int d = view->rank - 1; d >= 0; d--) {
        int64_t given = plane->strides[d], stride = given == TSR_BROADCAST ? 0
                                                    : given                ? given
                                                                           : dense;
        if (view->sizes[d] == 1) { // it is never used, so it need not bar the fast entry
            view->strides[d] = (dense + 31) / 32 * 32;
            continue;
        }
        if (stride < 0 || stride & (element_bytes - 1))
            return TSR_REFUSE(report,
                              "%s.strides[%d] must be a positive multiple of %d bytes, but is %lld",
                              name, d, element_bytes, (long long)stride);
        if ((double)stride * (double)view->sizes[d] >= (double)(INT64_C(1) << 56))
            return TSR_REFUSE(report, "%s would span 2^56 bytes or more", name);
        view->strides[d] = stride;
        solid *= stride == solid ? view->sizes[d] : 1;
        dense = stride * view->sizes[d] > dense ? stride * view->sizes[d] : dense;
    }
    view->solid_end = view->address + (uint64_t)solid;
    for (int d = view->rank - 1; type->is_written && d >= 0; d--)
        if (view->sizes[d] > 1 && view->strides[d] < tsr_reach(view, d))
            return TSR_REFUSE(
                report,
                "%s is written, so its rows must not overlap, but strides[%d] is %lld "
                "and not %lld or more",
                name, d, (long long)view->strides[d], (long long)tsr_reach(view, d));
    return CUDA_SUCCESS;
}

// Planes may lie in each other's gaps, so only their solid starts are compared.
static inline CUresult tsr_check_apart(tsr_report report, const tsr_signature *signature,
                                       const tsr_view *views, int written) {
    uint64_t start = views[written].address, end = views[written].solid_end;
    for (int p = 0; p < signature->plane_count; p++)
        if (views[p].address < end && start < views[p].solid_end && p != written)
            return TSR_REFUSE(report, "%s is written, so it must not overlap %s",
                              signature->planes[written].name, signature->planes[p].name);
    return CUDA_SUCCESS;
}

static inline CUresult tsr_check_planes(tsr_report report, const tsr_signature *signature,
                                        const int64_t *values, const tsr_plane *const *planes,
                                        tsr_view *views) {
    for (int p = 0; p < signature->plane_count; p++) {
        tsr_measure(&signature->planes[p], values, &views[p]);
        if (!views[p].is_empty)
            TSR_TRY(tsr_place(report, &signature->planes[p], planes[p], &views[p]));
    }
    for (int p = 0; p < signature->plane_count; p++)
        if (signature->planes[p].is_written && !views[p].is_empty)
            TSR_TRY(tsr_check_apart(report, signature, views, p));
    return CUDA_SUCCESS;
}
