// The f64 functions. PTX has no instructions for them and building needs no libdevice, so each is
// an argument reduction followed by its Taylor series.
#include "codegen/mlir/emitter.h"

#include <math.h>

// Each constant as a double, and what that leaves out.
static const double ln2_rest = 0x1.abc9e3b39803fp-56;
static const double half_pi_rest[] = {0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};

static Val real(Ir *ir, double value) {
    return ir_real(ir, F64, value);
}

static Val apply(Ir *ir, const char *name, Val a, Val b) {
    return ir_pure(ir, F64, (Spec){name, NULL, b ? 2 : 1, (Val[]){a, b}});
}

static Val times(Ir *ir, Val a, Val b) {
    return apply(ir, "llvm.fmul", a, b);
}

static Val plus(Ir *ir, Val a, double b) {
    return apply(ir, "llvm.fadd", a, real(ir, b));
}

static Val less(Ir *ir, Val a, Val b) {
    return ir_pure(ir, I1, SPEC("llvm.fcmp", "predicate = 4", a, b));
}

// The sum over i < terms of x^i / (first + step * i)!, or of x^i / (first + step * i).
static Val series(Ir *ir, Val x, int terms, int first, int step, bool factorial) {
    Val sum = real(ir, 0);
    for (int i = terms - 1; i >= 0; i--) {
        double n = first + step * i;
        sum = emit_fma(ir, sum, x, real(ir, 1 / (factorial ? tgamma(n + 1) : n)));
    }
    return sum;
}

// e^x - 1, for |x| < 0.4.
static Val exp_minus_one(Ir *ir, Val x) {
    return times(ir, x, series(ir, x, 14, 1, 1, true));
}

static Val power_of_two(Ir *ir, Val exponent) {
    return ir_bitcast(ir, ir_shift(ir, ir_plus(ir, exponent, 1023), 52), F64);
}

static Val exponential(Ir *ir, Val x, bool binary) {
    Val limit = real(ir, 1100 * (binary ? 1 : M_LN2)), lowest = apply(ir, "llvm.fneg", limit, NULL);
    x = ir_select(ir, less(ir, limit, x), limit, ir_select(ir, less(ir, x, lowest), lowest, x));
    Val whole =
        apply(ir, "llvm.intr.roundeven", binary ? x : times(ir, x, real(ir, M_LOG2E)), NULL);
    Val rest =
        binary ? times(ir, apply(ir, "llvm.fsub", x, whole), real(ir, M_LN2))
               : emit_fma(ir, whole, real(ir, -ln2_rest), emit_fma(ir, whole, real(ir, -M_LN2), x));
    // In two halves, so that subnormal and infinite results come out right.
    Val exponent = ir_pure(ir, I64, ir_intrinsic(ir, "fptosi.sat", VALS(whole)));
    Val half = ir_shift_right_signed(ir, exponent, 1);
    Val result = times(ir, plus(ir, exp_minus_one(ir, rest), 1), power_of_two(ir, half));
    return times(ir, result, power_of_two(ir, ir_sub(ir, exponent, half)));
}

// x = m * 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
static Val logarithm(Ir *ir, Val x, bool binary) {
    Val tiny = less(ir, x, real(ir, 0x1p-1022));
    Val bits = ir_bitcast(ir, ir_select(ir, tiny, times(ir, x, real(ir, 0x1p64)), x), I64);
    Val exponent = ir_shift_right_signed(ir, ir_plus(ir, bits, -0x3FE6A09E667F3BCD), 52);
    Val m = ir_bitcast(ir, ir_sub(ir, bits, ir_shift(ir, exponent, 52)), F64);
    Val e = ir_pure(ir, F64, SPEC("llvm.sitofp", NULL, exponent));
    e = ir_select(ir, tiny, plus(ir, e, -64), e);
    Val ratio = apply(ir, "llvm.fdiv", times(ir, plus(ir, m, -1), real(ir, 2)), plus(ir, m, 1));
    Val square = times(ir, times(ir, ratio, ratio), real(ir, 0.25));
    Val log_m = times(ir, ratio, series(ir, square, 12, 1, 2, false));
    Val result = binary
                     ? emit_fma(ir, log_m, real(ir, M_LOG2E), e)
                     : emit_fma(ir, e, real(ir, M_LN2), emit_fma(ir, e, real(ir, ln2_rest), log_m));
    Val ordinary = ir_and(ir, less(ir, real(ir, 0), x), less(ir, x, real(ir, INFINITY)));
    Val zero = ir_pure(ir, I1, SPEC("llvm.fcmp", "predicate = 1", x, real(ir, 0)));
    Val other = ir_select(ir, less(ir, x, real(ir, 0)), real(ir, NAN), x);
    return ir_select(ir, ordinary, result, ir_select(ir, zero, real(ir, -INFINITY), other));
}

static Val hyperbolic_tangent(Ir *ir, Val x) {
    Val twice = times(ir, apply(ir, "llvm.intr.fabs", x, NULL), real(ir, 2));
    twice = ir_select(ir, less(ir, real(ir, 40), twice), real(ir, 40), twice);
    Val grown = ir_select(ir, less(ir, twice, real(ir, 0.4)), exp_minus_one(ir, twice),
                          plus(ir, exponential(ir, twice, false), -1));
    return apply(ir, "llvm.intr.copysign", apply(ir, "llvm.fdiv", grown, plus(ir, grown, 2)), x);
}

// sin(x + quarters * pi / 2)
static Val sine(Ir *ir, Val x, int quarters) {
    Val turns = apply(ir, "llvm.intr.roundeven", times(ir, x, real(ir, M_2_PI)), NULL);
    Val rest = emit_fma(ir, turns, real(ir, -M_PI_2), x);
    for (size_t i = 0; i < COUNT_OF(half_pi_rest); i++)
        rest = emit_fma(ir, turns, real(ir, -half_pi_rest[i]), rest);
    Val square = apply(ir, "llvm.fneg", times(ir, rest, rest), NULL);
    Val quadrant =
        ir_plus(ir, ir_pure(ir, I64, ir_intrinsic(ir, "fptosi.sat", VALS(turns))), quarters);
    Val zero = ir_integer(ir, I64, 0);
    Val value = ir_select(ir, ir_compare(ir, NE, ir_mask(ir, quadrant, 1), zero),
                          series(ir, square, 10, 0, 2, true),
                          times(ir, rest, series(ir, square, 10, 1, 2, true)));
    return ir_select(ir, ir_compare(ir, NE, ir_mask(ir, quadrant, 2), zero),
                     apply(ir, "llvm.fneg", value, NULL), value);
}

Val emit_series(Ir *ir, Math math, Val x) {
    if (math == MATH_EXP || math == MATH_EXP2)
        return exponential(ir, x, math == MATH_EXP2);
    if (math == MATH_LOG || math == MATH_LOG2)
        return logarithm(ir, x, math == MATH_LOG2);
    if (math == MATH_SIN || math == MATH_COS)
        return sine(ir, x, math == MATH_COS);
    if (math == MATH_TANH || math == MATH_TANH_APPROX)
        return hyperbolic_tangent(ir, x);
    return apply(ir, "llvm.fdiv", real(ir, 1), apply(ir, "llvm.intr.sqrt", x, NULL));
}
