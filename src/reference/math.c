// Elementwise operations and reductions on cells, with the error that each is allowed.
#include "reference/cell.h"

#include "data/number.h"

#include <float.h>

static double reciprocal_root(double x) {
    return 1 / sqrt(x);
}

// A function of one float, and how far its f32 form may stray.
typedef struct Function {
    double (*exact)(double);
    double argument_error; // relative: from scaling or reducing the argument
    double relative_error, absolute_error;
    bool approximate; // otherwise it rounds correctly, and keeps subnormals
    bool periodic;    // otherwise it is monotonic
} Function;

static const Function functions[MATH_COUNT] = {
    [MATH_EXP] = {exp, 0x1p-23, 0x3p-23, 0, true},
    [MATH_EXP2] = {exp2, 0, 0x3p-23, 0, true},
    [MATH_LOG] = {log, 0, 0x1p-21, 0x1p-22, true},
    [MATH_LOG2] = {log2, 0, 0x1p-22, 0x1p-22, true},
    [MATH_RSQRT] = {reciprocal_root, 0, 0x1p-22, 0, true},
    [MATH_TANH] = {tanh, 0, 0, 0x1p-20, true},
    [MATH_TANH_APPROX] = {tanh, 0, 0x1p-11, 0, true},
    [MATH_SIN] = {sin, 0x1p-23, 0, 0x1p-20, true, true},
    [MATH_COS] = {cos, 0x1p-23, 0, 0x1p-20, true, true},
    [MATH_SQRT] = {sqrt},
    [MATH_FLOOR] = {floor},
    [MATH_CEIL] = {ceil},
    [MATH_ROUND] = {rint},
};

// The f64 functions' errors, in units of the f32 ones above: 8 ulp in place of 2.
#define F64_ERROR_RATIO 0x1p-27

// Lets a kernel flush the interval's subnormal part to zero.
static Cell may_flush(Cell cell) {
    if (cell.low > 0 && cell.low < FLT_MIN)
        cell.low = 0;
    if (cell.high < 0 && cell.high > -FLT_MIN)
        cell.high = -0.0;
    return cell;
}

static Cell image_of(const Function *function, Cell x) {
    double value = function->exact(x.real);
    double at_low = function->exact(x.low), at_high = function->exact(x.high);
    if (isnan(at_low) && isnan(at_high) && !cell_is_unknown(x) &&
        (!function->periodic || cell_is_certain(x)))
        return cell_real(NAN);
    if (isnan(at_low) || isnan(at_high) || cell_is_unknown(x))
        return cell_unknown(value);
    if (function->exact == reciprocal_root && signbit(x.low) && !signbit(x.high))
        return cell_unknown(value); // both sides of the pole
    if (!function->periodic)
        return (Cell){.real = value, fmin(at_low, at_high), fmax(at_low, at_high)};
    double reach = fmax(x.high - x.real, x.real - x.low); // the slope is at most 1
    return (Cell){.real = value, fmax(value - reach, -1), fmin(value + reach, 1)};
}

static Cell apply_function(const Function *function, const Format *format, Cell x) {
    if (!function->approximate)
        return image_of(function, x);
    if (format == FORMAT(F64)) {
        double relative = fmax(function->relative_error, 0x1p-22) * F64_ERROR_RATIO;
        Cell y = image_of(function, cell_widen(x, function->argument_error * F64_ERROR_RATIO, 0));
        return cell_widen(y, relative, function->absolute_error * F64_ERROR_RATIO + DBL_TRUE_MIN);
    }
    Cell y = image_of(function, may_flush(cell_widen(x, function->argument_error, 0)));
    y = cell_widen(y, function->relative_error, function->absolute_error);
    return cell_may_round(FORMAT(F32), may_flush(y));
}

static Cell real_divide(const Format *format, Cell a, Cell b) {
    Cell quotient = cell_divide(a, b);
    if (format == FORMAT(F64))
        return cell_widen(quotient, DBL_EPSILON, 0);
    if (quotient.low == 0 && quotient.high == 0)
        return quotient;
    Cell result = cell_widen(quotient, 0x5p-24, 2 * (double)FLT_TRUE_MIN);
    // No error changes the sign.
    result.low = !signbit(quotient.low) && result.low < 0 ? 0 : result.low;
    result.high = signbit(quotient.high) && result.high >= 0 ? -0.0 : result.high;
    return cell_may_round(FORMAT(F32), result);
}

// The interval of |a|, min(a, b) or max(a, b), which is the same for floats and integers.
static Cell order_bounds(Math math, Cell result, Cell a, Cell b) {
    if (math == MATH_ABS) {
        result.low = a.low <= 0 && a.high >= 0 ? 0 : fmin(fabs(a.low), fabs(a.high));
        result.high = fmax(fabs(a.low), fabs(a.high));
    } else {
        result.low = math == MATH_MIN ? fmin(a.low, b.low) : fmax(a.low, b.low);
        result.high = math == MATH_MIN ? fmin(a.high, b.high) : fmax(a.high, b.high);
    }
    return result;
}

static Cell real_order(Math math, double value, Cell a, Cell b) {
    if (cell_is_unknown(a) || cell_is_unknown(b))
        return cell_unknown(value);
    Cell result = order_bounds(math, cell_real(value), a, b);
    if (math != MATH_ABS && result.low == 0 && a.low <= 0 && b.low <= 0 &&
        (signbit(a.low) || signbit(b.low)))
        result.low = -0.0; // either zero may win
    if (math != MATH_ABS && result.high == 0 && (!signbit(a.high) || !signbit(b.high)))
        result.high = 0;
    return result;
}

// A product may stay unrounded inside a fused multiply-add, which cell_may_round leaves open.
static Cell real_math(Math math, const Format *format, Cell a, Cell b) {
    switch (math) {
    case MATH_ADD:
        return cell_may_round(format, cell_add(a, b));
    case MATH_SUB:
        return cell_may_round(format, cell_add(a, cell_negate(b)));
    case MATH_MUL:
        return format == FORMAT(F64) ? cell_widen(cell_multiply(a, b), DBL_EPSILON, 0)
                                     : cell_may_round(format, cell_multiply(a, b));
    case MATH_DIV:
        return cell_may_round(format, real_divide(format, a, b));
    case MATH_NEG:
        return cell_negate(a);
    case MATH_ABS:
        return real_order(math, fabs(a.real), a, a);
    case MATH_MIN:
        return real_order(math, fmin(a.real, b.real), a, b);
    case MATH_MAX:
        return real_order(math, fmax(a.real, b.real), a, b);
    default:
        return cell_may_round(format, apply_function(&functions[math], format, a));
    }
}

static bool integer_less(const Format *format, int64_t a, int64_t b) {
    return format == FORMAT(U64) ? (uint64_t)a < (uint64_t)b : a < b;
}

static uint64_t integer_divide(Math math, const Format *format, int64_t a, int64_t b) {
    if (b == 0)
        return 0;
    if (format->kind != KIND_SIGNED)
        return math == MATH_DIV ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    if (b == -1) // the one quotient that can overflow
        return math == MATH_DIV ? -(uint64_t)a : 0;
    return (uint64_t)(math == MATH_DIV ? a / b : a % b);
}

static uint64_t integer_result(Math math, const Format *format, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b, shift = y % (uint64_t)format->bits;
    switch (math) {
    case MATH_ADD:
        return x + y;
    case MATH_SUB:
        return x - y;
    case MATH_MUL:
        return x * y;
    case MATH_NEG:
        return -x;
    case MATH_ABS:
        return integer_less(format, a, 0) ? -x : x;
    case MATH_MIN:
        return integer_less(format, a, b) ? x : y;
    case MATH_MAX:
        return integer_less(format, a, b) ? y : x;
    case MATH_AND:
        return x & y;
    case MATH_OR:
        return x | y;
    case MATH_XOR:
        return x ^ y;
    case MATH_NOT:
        return format->kind == KIND_BOOL ? !x : ~x;
    case MATH_SHL:
        return x << shift;
    case MATH_SHR:
        return format->kind == KIND_SIGNED ? (uint64_t)(a >> shift) : x >> shift;
    case MATH_DIV:
    case MATH_REM:
        return integer_divide(math, format, a, b);
    default: // FLOOR, CEIL and ROUND
        return x;
    }
}

// An integer is uncertain only if it came from a float that was near a decision.
static Cell uncertain_integer(Math math, const Format *format, Cell a, Cell b) {
    bool is_bool = format->kind == KIND_BOOL;
    if (is_bool && (math == MATH_AND || math == MATH_OR))
        return order_bounds(math == MATH_AND ? MATH_MIN : MATH_MAX, a, a, b);
    if (math == MATH_MIN || math == MATH_MAX || math == MATH_ABS)
        return order_bounds(math, a, a, b);
    if (math == MATH_ADD || math == MATH_SUB || math == MATH_MUL || math == MATH_NEG)
        return real_math(math, FORMAT(F64), cell_as_real(format, a), cell_as_real(format, b));
    return cell_unknown(0);
}

static Cell integer_math(Math math, const Format *format, Cell a, Cell b) {
    Cell result = cell_integer(format, integer_result(math, format, a.integer, b.integer));
    if (cell_is_certain(a) && cell_is_certain(b))
        return result;
    Cell bounds = uncertain_integer(math, format, a, b);
    bool wraps = bounds.low < format->lowest || bounds.high > format->largest;
    result.low = wraps ? format->lowest : ceil(bounds.low);
    result.high = wraps ? format->largest : floor(bounds.high);
    return result;
}

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

static const unsigned true_when[MATH_COUNT] = {
    [MATH_EQ] = EQUAL,   [MATH_NE] = LESS | GREATER | UNORDERED,
    [MATH_LT] = LESS,    [MATH_LE] = LESS | EQUAL,
    [MATH_GT] = GREATER, [MATH_GE] = GREATER | EQUAL,
};

static unsigned relation(const Format *format, Cell a, Cell b) {
    if (!format_is_float(format))
        return a.integer == b.integer                       ? EQUAL
               : integer_less(format, a.integer, b.integer) ? LESS
                                                            : GREATER;
    return a.real == b.real  ? EQUAL
           : a.real < b.real ? LESS
           : a.real > b.real ? GREATER
                             : UNORDERED;
}

static Cell compare(Math math, const Format *format, Cell a, Cell b) {
    unsigned actual = relation(format, a, b), possible = actual;
    if (!cell_is_certain(a) || !cell_is_certain(b)) {
        possible |= (a.low < b.high ? LESS : 0) | (a.high > b.low ? GREATER : 0);
        possible |= a.low <= b.high && a.high >= b.low ? EQUAL : 0;
        possible |= cell_is_unknown(a) || cell_is_unknown(b) ? UNORDERED : 0;
    }
    return (Cell){.integer = (actual & true_when[math]) != 0,
                  (possible & ~true_when[math]) == 0,
                  (possible & true_when[math]) != 0};
}

Cell cell_math(Math math, const Format *format, const Cell *operands) {
    if (math == MATH_SELECT) {
        Cell chosen = operands[operands[0].integer ? 1 : 2];
        Cell other = operands[operands[0].integer ? 2 : 1];
        return cell_is_certain(operands[0]) ? chosen : cell_either(chosen, other);
    }
    if (true_when[math])
        return compare(math, format, operands[0], operands[1]);
    if (format_is_float(format))
        return real_math(math, format, operands[0], operands[1]);
    return integer_math(math, format, operands[0], operands[1]);
}

double sum_error(const Format *format, int64_t additions) {
    return expm1((double)additions * unit_roundoff(format));
}

// In any order, a partial sum lies between the sum of the negative terms and that of the positive.
static Cell real_sum(const Format *format, const Cell *cells, int64_t count) {
    Cell sum = cell_real(0);
    double positive = 0, negative = 0;
    int64_t terms = 0;
    for (const Cell *cell = cells; cell < cells + count; cell++) {
        sum = cell_add(sum, *cell);
        positive += cell->high > 0 && isfinite(cell->high) ? cell->high : 0;
        negative -= cell->low < 0 && isfinite(cell->low) ? cell->low : 0;
        terms += cell->low != 0 || cell->high != 0;
    }
    if (terms <= 2 || cell_is_nan(sum))
        return cell_may_round(format, sum);
    double partial = fmax(positive, negative), error = sum_error(format, terms - 1) * partial;
    if (!(partial + error <= format->largest))
        return cell_unknown(sum.real);
    Cell result = cell_widen(sum, 0, error);
    // Terms of one sign keep it, which matters to a square root that follows.
    result.low = negative == 0 && sum.low >= 0 ? fmax(result.low, 0) : result.low;
    return result;
}

static Cell identity(Math math, const Format *format) {
    if (math == MATH_MIN || math == MATH_MAX)
        return cell_decode(format, number_encode(format, math == MATH_MIN ? INFINITY : -INFINITY));
    return cell_decode(format, math == MATH_AND ? UINT64_MAX : 0);
}

Cell cell_reduce(Math math, const Format *format, const Cell *cells, int64_t count) {
    if (math == MATH_ADD && format_is_float(format))
        return real_sum(format, cells, count);
    if (count == 0)
        return identity(math, format);
    Cell result = cells[0];
    for (int64_t i = 1; i < count; i++)
        result = cell_math(math, format, (Cell[3]){result, cells[i]});
    // If every term is NaN, a kernel that starts from an infinity ends with it.
    return cell_is_nan(result) ? cell_unknown(NAN) : result;
}
