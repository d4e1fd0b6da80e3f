#include "plan/multiples.h"

#include "support/checked.h"

// Expressions share their operands, so looking without limit could take exponential time.
enum { MOST_DEPTH = 12 };

static int64_t product(int64_t a, int64_t b) {
    int64_t both = size_mul(a, b);
    return both > INT32_MAX ? max_i64(a, b) : both;
}

static int64_t quotient(int64_t multiple, int64_t divisor) {
    return divisor > 0 && multiple % divisor == 0 ? multiple / divisor : 1;
}

static int64_t multiple_by_form(const Kernel *kernel, const Extent *extent) {
    if (extent->kind == EXTENT_CONSTANT)
        return gcd_i64(extent->value, 0);
    if (extent->kind == EXTENT_SYMBOL)
        return 1;
    int64_t left = extent_multiple(kernel, extent->left);
    int64_t right = extent_multiple(kernel, extent->right);
    if (extent->kind == EXTENT_MUL)
        return product(left, right);
    return extent->kind == EXTENT_DIV ? quotient(left, right) : gcd_i64(left, right);
}

int64_t extent_multiple(const Kernel *kernel, const Extent *extent) {
    int64_t multiple = multiple_by_form(kernel, extent);
    VEC_FOR (fact, &kernel->facts)
        if (multiple && extent_equal(fact->extent, extent))
            multiple = product(multiple / gcd_i64(multiple, fact->divisor), fact->divisor);
    return multiple;
}

static bool constant_value(const Op *op, int64_t *value) {
    bool extent = op->kind == OP_EXTENT && op->extent->kind == EXTENT_CONSTANT;
    if (extent || op->kind == OP_CONSTANT)
        *value = extent ? op->extent->value : op->integer;
    return extent || op->kind == OP_CONSTANT;
}

static bool has_one_step(const Window *window) {
    int64_t begin, end;
    return constant_value(window->begin, &begin) && constant_value(window->end, &end) &&
           end - begin <= window->length;
}

static int64_t multiple_within(const Kernel *kernel, const Op *op, int depth);

static int64_t start_within(const Kernel *kernel, const Window *window, int depth) {
    if (window->parent)
        return quotient(start_within(kernel, window->parent, depth), window->divisor);
    int64_t begin = multiple_within(kernel, window->begin, depth);
    return has_one_step(window) ? begin : gcd_i64(begin, window->length);
}

static int64_t math_multiple(const Kernel *kernel, const Op *op, int depth) {
    if (op->operand_count != 2)
        return 1;
    int64_t a = multiple_within(kernel, op->operands[0], depth), divisor;
    int64_t b = multiple_within(kernel, op->operands[1], depth);
    if (op->math == MATH_MUL)
        return product(a, b);
    if (op->math == MATH_DIV && constant_value(op->operands[1], &divisor))
        return quotient(a, divisor);
    bool keeps = op->math == MATH_ADD || op->math == MATH_SUB || op->math == MATH_MIN ||
                 op->math == MATH_MAX || op->math == MATH_REM;
    return keeps ? gcd_i64(a, b) : 1;
}

static int64_t multiple_within(const Kernel *kernel, const Op *op, int depth) {
    if (depth-- == 0 || op->type.element != FORMAT(I32))
        return 1;
    switch (op->kind) {
    case OP_CONSTANT:
        return gcd_i64(op->integer, 0);
    case OP_EXTENT:
        return extent_multiple(kernel, op->extent);
    case OP_WINDOW_START:
        return start_within(kernel, op->window, depth);
    case OP_WINDOW_END:
        if (op->window->parent)
            return 1;
        return gcd_i64(gcd_i64(start_within(kernel, op->window, depth), op->window->length),
                       multiple_within(kernel, op->window->end, depth));
    case OP_MATH:
        return math_multiple(kernel, op, depth);
    default:
        return 1;
    }
}

int64_t op_multiple(const Kernel *kernel, const Op *op) {
    return multiple_within(kernel, op, MOST_DEPTH);
}

int64_t start_multiple(const Kernel *kernel, const Window *window) {
    return start_within(kernel, window, MOST_DEPTH);
}

int64_t count_multiple(const Kernel *kernel, const Window *window) {
    if (window->parent)
        return quotient(count_multiple(kernel, window->parent), window->divisor);
    int64_t range = gcd_i64(op_multiple(kernel, window->begin), op_multiple(kernel, window->end));
    return gcd_i64(range, window->length);
}

int64_t index_multiple(const Kernel *kernel, const Index *index) {
    int64_t multiple = index->value ? op_multiple(kernel, index->value) : 0;
    return index->window ? gcd_i64(multiple, start_multiple(kernel, index->window)) : multiple;
}

static bool window_ends_on(const Kernel *kernel, const Window *window, int64_t unit,
                           const Extent *extent) {
    const Op *end = window->end;
    int64_t value;
    if (window->parent && window->parent->dimension && window->dimension &&
        extent_equal(window->dimension, extent))
        return window_ends_on(kernel, window->parent, unit * window->divisor,
                              window->parent->dimension);
    if (window->parent)
        return gcd_i64(start_multiple(kernel, window), count_multiple(kernel, window)) % unit == 0;
    if (!has_one_step(window) &&
        gcd_i64(start_multiple(kernel, window), window->length) % unit != 0)
        return false;
    if (end->kind == OP_WINDOW_END)
        return window_ends_on(kernel, end->window, unit, extent);
    if (constant_value(end, &value) && extent->kind == EXTENT_CONSTANT && value >= extent->value)
        return true;
    return op_multiple(kernel, end) % unit == 0 ||
           (end->kind == OP_EXTENT && extent_equal(end->extent, extent));
}

bool index_ends_on(const Kernel *kernel, const Index *index, int64_t unit, const Extent *extent) {
    if (!index->value)
        return !index->window || window_ends_on(kernel, index->window, unit, extent);
    int64_t count = !index->axis ? 1 : index->axis->length;
    if (index->axis && index->axis->window)
        count = count_multiple(kernel, index->axis->window);
    return gcd_i64(index_multiple(kernel, index), count) % unit == 0;
}
