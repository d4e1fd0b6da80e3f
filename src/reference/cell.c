// Making cells, converting them, and plain interval arithmetic.
#include "reference/cell.h"

#include "data/number.h"

// These count -0 as below +0, because dividing by a zero tells the two apart.
static double lesser(double a, double b) {
    return a < b || (a == b && signbit(a)) ? a : b;
}

static double greater(double a, double b) {
    return a > b || (a == b && signbit(b)) ? a : b;
}

double cell_value(const Format *format, Cell cell) {
    if (format_is_float(format))
        return cell.real;
    return format == FORMAT(U64) ? (double)(uint64_t)cell.integer : (double)cell.integer;
}

Cell cell_integer(const Format *format, uint64_t bits) {
    Cell cell = {.integer = integer_wrap(format, bits)};
    cell.low = cell.high = cell_value(format, cell);
    return cell;
}

Cell cell_decode(const Format *format, uint64_t code) {
    return format_is_float(format) ? cell_real(number_decode(format, code))
                                   : cell_integer(format, code);
}

uint64_t cell_encode(const Format *format, Cell cell) {
    if (!format_is_float(format))
        return (uint64_t)cell.integer;
    // A copied f8e5m2 infinity must not saturate. Its code follows that of the largest value.
    return number_encode(format, cell.real) + (format == FORMAT(F8E5M2) && isinf(cell.real));
}

Cell cell_as_real(const Format *format, Cell cell) {
    cell.real = cell_value(format, cell);
    return cell;
}

Cell cell_either(Cell cell, Cell other) {
    if (cell_is_nan(cell) != cell_is_nan(other))
        return cell_unknown(cell.real);
    cell.low = lesser(other.low, cell.low);
    cell.high = greater(other.high, cell.high);
    return cell;
}

Cell cell_widen(Cell cell, double relative, double absolute) {
    if (isfinite(cell.low))
        cell.low -= relative * fabs(cell.low) + absolute;
    if (isfinite(cell.high))
        cell.high += relative * fabs(cell.high) + absolute;
    return cell;
}

Cell cell_may_round(const Format *format, Cell cell) {
    if (format == FORMAT(F32)) { // by far the most common, and the host has it
        cell.low = lesser((float)cell.low, cell.low);
        cell.high = greater((float)cell.high, cell.high);
    } else {
        cell.low = lesser(number_round(format, cell.low), cell.low);
        cell.high = greater(number_round(format, cell.high), cell.high);
    }
    return cell;
}

// Beyond 2^53 the dropped bits leave a sticky one, so that rounding again does not round twice.
static double integer_for_rounding(const Format *format, int64_t integer) {
    bool negative = format != FORMAT(U64) && integer < 0;
    uint64_t magnitude = negative ? -(uint64_t)integer : (uint64_t)integer;
    if (magnitude >> 53)
        magnitude = (magnitude >> 11 | ((magnitude & 0x7ff) != 0)) << 11;
    return negative ? -(double)magnitude : (double)magnitude;
}

static Cell convert_to_bool(const Format *from, Cell cell) {
    Cell result = cell_integer(FORMAT(BOOL), cell_value(from, cell) != 0);
    if (!cell_is_certain(cell) && cell.low <= 0 && cell.high >= 0)
        return (Cell){.integer = result.integer, 0, 1};
    return result;
}

static Cell convert_integer(const Format *to, Cell cell) {
    Cell result = cell_integer(to, (uint64_t)cell.integer);
    if (cell_is_certain(cell))
        return result;
    bool wraps = cell.low < to->lowest || cell.high > to->largest;
    return (Cell){
        .integer = result.integer, wraps ? to->lowest : cell.low, wraps ? to->largest : cell.high};
}

// Rounding is monotonic, so the ends of the interval round like the value. A decision that lies
// within the interval leaves both outcomes in it.
Cell cell_convert(const Format *from, const Format *to, Cell cell) {
    if (to->kind == KIND_BOOL)
        return convert_to_bool(from, cell);
    if (!format_is_float(from) && !format_is_float(to))
        return convert_integer(to, cell);
    if (!format_is_float(from) && cell_is_certain(cell) && to != FORMAT(F64))
        return cell_real(number_round(to, integer_for_rounding(from, cell.integer)));
    Cell result = cell_decode(to, number_encode(to, cell_value(from, cell)));
    if (cell_is_unknown(cell) && format_is_float(to))
        return cell_unknown(result.real);
    result.low = number_round(to, cell.low);
    result.high = number_round(to, cell.high);
    return result;
}

// Floats of one sign order as their bits do, but for the direction. A NaN has no certain bits.
Cell cell_bitcast(const Format *from, const Format *to, Cell cell) {
    Cell result = cell_decode(to, cell_encode(from, cell));
    if (!format_is_float(from))
        return cell_is_certain(cell) ? result : cell_anything(to, result);
    if (cell_is_nan(cell) || signbit(cell.low) != signbit(cell.high))
        return cell_anything(to, result);
    Cell low = cell_decode(to, cell_encode(from, cell_real(cell.low)));
    Cell high = cell_decode(to, cell_encode(from, cell_real(cell.high)));
    if (format_is_float(to) && (cell_is_nan(low) || cell_is_nan(high)) && !cell_is_certain(cell))
        return cell_anything(to, result);
    return cell_either(cell_either(result, low), high);
}

// For an operation that gives NaN somewhere in its operands' intervals.
static Cell undefined_somewhere(double value, Cell a, Cell b) {
    bool everywhere =
        cell_is_nan(a) || cell_is_nan(b) || (cell_is_certain(a) && cell_is_certain(b));
    return everywhere ? cell_real(NAN) : cell_unknown(value);
}

// a + b, rounded toward `direction`. The host's rounding error is recovered exactly (Knuth).
static double directed_sum(double a, double b, double direction) {
    double sum = a + b, b_part = sum - a, lost = (a - (sum - b_part)) + (b - b_part);
    return lost * direction > 0 ? nextafter(sum, direction) : sum;
}

Cell cell_add(Cell a, Cell b) {
    double value = a.real + b.real;
    if (isnan(a.low + b.high) || isnan(a.high + b.low) || cell_is_unknown(a) || cell_is_unknown(b))
        return undefined_somewhere(value, a, b);
    return (Cell){.real = value,
                  directed_sum(a.low, b.low, -INFINITY),
                  directed_sum(a.high, b.high, INFINITY)};
}

Cell cell_negate(Cell a) {
    return (Cell){.real = -a.real, -a.high, -a.low};
}

// For a product or a quotient, whose extremes lie at the corners of its operands' intervals.
static Cell span_corners(double value, const double corners[4], Cell a, Cell b) {
    Cell result = {.real = value, corners[0], corners[0]};
    for (int i = 0; i < 4; i++) {
        if (isnan(corners[i]))
            return undefined_somewhere(value, a, b);
        result.low = lesser(corners[i], result.low);
        result.high = greater(corners[i], result.high);
    }
    return cell_is_unknown(a) || cell_is_unknown(b) ? cell_unknown(value) : result;
}

Cell cell_multiply(Cell a, Cell b) {
    double corners[4] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return span_corners(a.real * b.real, corners, a, b);
}

Cell cell_divide(Cell a, Cell b) {
    if (!cell_is_certain(b) && b.low <= 0 && b.high >= 0)
        return undefined_somewhere(a.real / b.real, a, b);
    double corners[4] = {a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high};
    return span_corners(a.real / b.real, corners, a, b);
}
