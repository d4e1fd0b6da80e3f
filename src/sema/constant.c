// What is known while compiling: numbers, which are exact until they meet a format, and extents,
// which stay formulas so that shapes can be compared.
#include "sema/checker.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_EXTENT_TERMS = 64 };

static const Wide widest = UINT64_MAX;

Value integer_value(Wide integer, Span span) {
    return (Value){VALUE_NUMBER, span, .number = {NUMBER_INTEGER, .integer = integer}};
}

static Value real_value(double real, Span span) {
    return (Value){VALUE_NUMBER, span, .number = {NUMBER_REAL, .real = real}};
}

static Value bool_value(bool truth, Span span) {
    return (Value){VALUE_NUMBER, span, .number = {NUMBER_BOOL, .integer = truth}};
}

static double real_of(Number number) {
    return number.kind == NUMBER_REAL ? number.real : (double)number.integer;
}

bool number_parse(Arena *arena, const char *text, Number *number) {
    char *digits = arena_alloc(arena, strlen(text) + 1, 1), *end = digits;
    for (; *text; text++)
        if (*text != '_')
            *end++ = *text;
    if (!strchr("0123456789.", digits[0]))
        return false;
    bool is_hex = strpbrk(digits, "xX");
    errno = 0;
    if (!is_hex && strpbrk(digits, ".eE")) {
        *number = (Number){NUMBER_REAL, .real = strtod(digits, &end)};
        return !*end && isfinite(number->real);
    }
    *number = (Number){NUMBER_INTEGER, .integer = strtoull(digits, &end, is_hex ? 16 : 10)};
    return end > digits && !*end && errno == 0;
}

static bool fold_comparison(Math math, bool less, bool equal, bool greater, Span span,
                            Value *result) {
    if (math < MATH_EQ || math > MATH_GE)
        return false;
    const bool truth[MATH_COUNT] = {[MATH_EQ] = equal,   [MATH_NE] = !equal,
                                    [MATH_LT] = less,    [MATH_LE] = less || equal,
                                    [MATH_GT] = greater, [MATH_GE] = greater || equal};
    *result = bool_value(truth[math], span);
    return true;
}

static bool fold_reals(Math math, double a, double b, Span span, Value *result) {
    if (math > MATH_MAX || math == MATH_REM)
        return fold_comparison(math, a<b, a == b, a> b, span, result);
    const double values[MATH_COUNT] = {
        [MATH_ADD] = a + b, [MATH_SUB] = a - b,   [MATH_MUL] = a * b,      [MATH_DIV] = a / b,
        [MATH_NEG] = -a,    [MATH_ABS] = fabs(a), [MATH_MIN] = fmin(a, b), [MATH_MAX] = fmax(a, b)};
    *result = real_value(values[math], span);
    return true;
}

// Gives something out of range when the result does not exist.
static Wide integer_result(Math math, Wide a, Wide b) {
    Wide none = 2 * widest;
    bool can_shift = b >= 0 && b < 64;
    switch (math) {
    case MATH_MUL:
        return fabs((double)a * (double)b) > 0x1p65 ? none : a * b;
    case MATH_DIV:
        return b ? a / b : none;
    case MATH_REM:
        return b ? a % b : none;
    case MATH_SHL:
        return can_shift ? a * ((Wide)1 << b) : none;
    case MATH_SHR:
        return can_shift ? a >> b : none;
    default:
        return (const Wide[MATH_COUNT]){[MATH_ADD] = a + b,
                                        [MATH_SUB] = a - b,
                                        [MATH_NEG] = -a,
                                        [MATH_ABS] = a < 0 ? -a : a,
                                        [MATH_MIN] = a < b ? a : b,
                                        [MATH_MAX] = a > b ? a : b,
                                        [MATH_AND] = a & b,
                                        [MATH_OR] = a | b,
                                        [MATH_XOR] = a ^ b,
                                        [MATH_NOT] = ~a}[math];
    }
}

static bool fold_integers(Sema *sema, Math math, Number a, Number b, Span span, Value *result) {
    if (math > MATH_SHR)
        return fold_comparison(
            math, a.integer<b.integer, a.integer == b.integer, a.integer> b.integer, span, result);
    bool divides = math == MATH_DIV || math == MATH_REM;
    Wide value = integer_result(math, a.integer, b.integer);
    if (value > widest || value < INT64_MIN) {
        *result = FAIL(sema, DIAG_OUT_OF_RANGE, span, "this constant %s",
                       divides && !b.integer ? "divides by zero" : "does not fit 64 bits");
        return true;
    }
    *result = integer_value(value, span);
    result->number.lost_remainder = a.lost_remainder || b.lost_remainder ||
                                    (math == MATH_DIV && value * b.integer != a.integer);
    return true;
}

static bool fold_numbers(Sema *sema, Math math, Number a, Number b, Span span, Value *result) {
    bool are_bools = a.kind == NUMBER_BOOL && b.kind == NUMBER_BOOL;
    if (are_bools && (math == MATH_EQ || math == MATH_NE))
        return fold_comparison(math, false, a.integer == b.integer, false, span, result);
    if (are_bools && math >= MATH_AND && math <= MATH_NOT) {
        *result = bool_value(integer_result(math, a.integer, b.integer) & 1, span);
        return true;
    }
    if (a.kind == NUMBER_BOOL || b.kind == NUMBER_BOOL)
        return false;
    if (a.kind == NUMBER_INTEGER && b.kind == NUMBER_INTEGER)
        return fold_integers(sema, math, a, b, span, result);
    return !a.lost_remainder && !b.lost_remainder &&
           fold_reals(math, real_of(a), real_of(b), span, result);
}

const Extent *extent_constant(Sema *sema, int64_t value, const char *name) {
    return arena_copy(sema->arena, &(Extent){EXTENT_CONSTANT, value, name}, sizeof(Extent));
}

static const Extent *as_extent(Sema *sema, Value value) {
    if (value.kind == VALUE_EXTENT)
        return value.extent;
    if (value.kind == VALUE_NUMBER && value.number.kind == NUMBER_INTEGER &&
        number_fits(value.number, FORMAT(I32)))
        return extent_constant(sema, (int64_t)value.number.integer, value.const_name);
    return NULL;
}

static int count_terms(const Extent *extent) {
    return extent->left ? count_terms(extent->left) + count_terms(extent->right) : 1;
}

static bool fold_extents(Sema *sema, Math math, const Value *operands, Span span, Value *result) {
    static const ExtentKind kinds[] = {[MATH_ADD] = EXTENT_ADD,
                                       [MATH_SUB] = EXTENT_SUB,
                                       [MATH_MUL] = EXTENT_MUL,
                                       [MATH_DIV] = EXTENT_DIV,
                                       [MATH_REM] = EXTENT_REM};
    if (math > MATH_REM)
        return false;
    const Extent *a = as_extent(sema, operands[0]), *b = as_extent(sema, operands[1]);
    if (!a || !b || count_terms(a) + count_terms(b) > MAX_EXTENT_TERMS)
        return false;
    if (math >= MATH_DIV && (b->kind != EXTENT_CONSTANT || b->value <= 0))
        return false;
    Extent extent = {kinds[math], .left = a, .right = b};
    if (a->kind == EXTENT_CONSTANT && b->kind == EXTENT_CONSTANT)
        extent = (Extent){EXTENT_CONSTANT, extent_value(&extent, NULL)};
    if (extent.value > INT32_MAX || extent.value < INT32_MIN)
        *result = FAIL(sema, DIAG_OUT_OF_RANGE, span, "this extent is %" PRId64 ", beyond an i32",
                       extent.value);
    else
        *result =
            (Value){VALUE_EXTENT, span, .extent = arena_copy(sema->arena, &extent, sizeof(extent))};
    return true;
}

static bool is_constant(const Value *value, Number *number) {
    bool is_extent = value->kind == VALUE_EXTENT && value->extent->kind == EXTENT_CONSTANT;
    *number = is_extent ? (Number){NUMBER_INTEGER, .integer = value->extent->value} : value->number;
    return is_extent || (value->kind == VALUE_NUMBER && number->kind == NUMBER_INTEGER);
}

bool fold_math(Sema *sema, Math math, const Value *operands, int count, Span span, Value *result) {
    const Value *first = operands, *last = operands + count - 1;
    Number left, right;
    if (math >= MATH_EQ && math <= MATH_GE && is_constant(first, &left) &&
        is_constant(last, &right))
        return fold_numbers(sema, math, left, right, span, result);
    if (first->kind == VALUE_NUMBER && last->kind == VALUE_NUMBER)
        return fold_numbers(sema, math, first->number, last->number, span, result);
    return count == 2 && fold_extents(sema, math, operands, span, result);
}

const Format *number_default_format(Number number) {
    if (number.kind == NUMBER_INTEGER)
        return FORMAT(I32);
    return number.kind == NUMBER_REAL ? FORMAT(F32) : FORMAT(BOOL);
}

// To nearest even, with no bound on the exponent above.
static double round_to_format(double real, const Format *format) {
    if (!isfinite(real) || real == 0 || format == FORMAT(F64))
        return real;
    double spacing = fmax(ldexp(1, ilogb(real) - format->mantissa_bits), format_smallest(format));
    return nearbyint(real / spacing) * spacing;
}

bool number_fits(Number number, const Format *format) {
    if (number.kind == NUMBER_BOOL || format->kind == KIND_BOOL)
        return number.kind == NUMBER_BOOL && format->kind == KIND_BOOL;
    if (format->specials == SPECIALS_FNUZ) // a kernel only reads it
        return false;
    if (format_is_float(format)) {
        double real = real_of(number), rounded = round_to_format(real, format);
        if (!isfinite(real))
            return format->specials >= (isnan(real) ? SPECIALS_NAN : SPECIALS_IEEE);
        return !number.lost_remainder && rounded >= format->lowest && rounded <= format->largest;
    }
    Wide count = (Wide)1 << format->bits, lowest = format->kind == KIND_SIGNED ? -count / 2 : 0;
    return number.kind == NUMBER_INTEGER && number.integer >= lowest &&
           number.integer < lowest + count;
}

static void report_misfit(Sema *sema, Value value, const Format *format) {
    Number number = value.number;
    Diagnostic *error = sema_error(sema, DIAG_BAD_LITERAL, value.span, "`%s` is not a value of %s",
                                   sema_excerpt(sema, value.span), format->name);
    if (format->kind == KIND_BOOL)
        diag_help(error, "a bool is `true`, `false` or a comparison");
    else if (number.kind == NUMBER_BOOL)
        diag_help(error, "convert it with `as %s`", format->name);
    else if (number.lost_remainder && format_is_float(format))
        diag_help(error,
                  "dividing integers drops the remainder: write `1.0 / 2` for a fraction, "
                  "or `as %s` to keep this result",
                  format->name);
    else if (number.kind == NUMBER_REAL && !format_is_float(format))
        diag_help(error, "integers and floats do not mix: convert the integer side with `as f32`");
    else if (format->bits == 64 && !format_is_float(format))
        diag_help(error, "use the other 64-bit integer format");
    else
        diag_note(error, "%s ranges from %.10g to %.10g", format->name, format->lowest,
                  format->largest);
}

bool number_in_format(Sema *sema, Value value, const Format *format, double *result) {
    bool fits = number_fits(value.number, format);
    double real = real_of(value.number);
    if (!fits)
        report_misfit(sema, value, format);
    *result = format_is_float(format) ? round_to_format(real, format) : real;
    return fits;
}

const Op *number_to_op(Sema *sema, Value value, const Format *format) {
    if (!number_fits(value.number, format)) {
        report_misfit(sema, value, format);
        return NULL;
    }
    const Format *held = format;
    if (format->role != ROLE_COMPUTATIONAL)
        held = format_is_float(format) ? FORMAT(F32) : FORMAT(I32);
    Op constant = {OP_CONSTANT, .span = value.span, .type = {held}};
    if (format_is_float(format))
        constant.real = round_to_format(real_of(value.number), format);
    else
        constant.integer = (int64_t)value.number.integer;
    return op_convert(sema, op_add(sema, constant), format, value.span);
}

bool value_to_constant(Sema *sema, Value value, const char *what, int64_t least, int64_t most,
                       int64_t *result) {
    Wide integer;
    if (value.kind == VALUE_NUMBER && value.number.kind == NUMBER_INTEGER) {
        integer = value.number.integer;
    } else if (value.kind == VALUE_EXTENT && value.extent->kind == EXTENT_CONSTANT) {
        integer = value.extent->value;
    } else if (value.kind == VALUE_EXTENT || value.kind == VALUE_TILE) {
        diag_help(sema_error(sema, DIAG_NOT_CONSTANT, value.span, "%s must be a constant", what),
                  "use a number, a `const`, or an extent that `-D` fixes");
        return false;
    } else {
        sema_expected(sema, value, "a constant integer");
        return false;
    }
    if (integer < least || integer > most) {
        sema_error(sema, DIAG_OUT_OF_RANGE, value.span,
                   "%s must be from %" PRId64 " to %" PRId64 ", but is %.0Lf", what, least, most,
                   (long double)integer);
        return false;
    }
    *result = (int64_t)integer;
    return true;
}

const Extent *value_to_extent(Sema *sema, Value value) {
    if (value.kind == VALUE_EXTENT && value.extent->kind != EXTENT_CONSTANT)
        return value.extent;
    if (value.kind == VALUE_TILE) {
        diag_note(sema_error(sema, DIAG_NOT_CONSTANT, value.span,
                             "a dimension must be a formula of extents and constants"),
                  "it may add, subtract, multiply, and divide by a positive constant");
        return NULL;
    }
    int64_t length;
    bool ok = value_to_constant(sema, value, "a dimension", 0, INT32_MAX, &length);
    return ok ? as_extent(sema, value) : NULL;
}

bool is_same_dimension(const Extent *a, const Extent *b) {
    return extent_equal(a, b) && (!a->name || !b->name || strcmp(a->name, b->name) == 0);
}
