// Arithmetic on one element. docs/numerics.md states how exact each operation is.
#include "codegen/mlir/emitter.h"

#include <math.h>

typedef Val Approximation(Ir *ir, Val x);

typedef struct MathRow {
    const char *real, *attributes; // the operation on floats
    const char *is_signed, *is_unsigned;
    Val (*folding)(Ir *ir, Val a, Val b); // instead of those two, when signedness does not matter
    Approximation *approximation;         // for f32
    int operand_count;
    Compare compare[2]; // signed, unsigned
} MathRow;

static const char contract[] = "fastmathFlags = #llvm.fastmath<contract>";

static Val f32(Ir *ir, double value) {
    return ir_real(ir, F32, value);
}

static Val scaled(Ir *ir, Val x, double factor) {
    return ir_pure(ir, F32, SPEC("llvm.fmul", contract, x, f32(ir, factor)));
}

static Val special(Ir *ir, const char *name, Val x) {
    return ir_pure(ir, F32, ir_intrinsic(ir, name, VALS(x)));
}

static Val reciprocal_of(Ir *ir, Val x) {
    return ir_pure(ir, F32, SPEC("nvvm.rcp.approx.ftz.f", NULL, x));
}

static Val exp2_of(Ir *ir, Val x) {
    return special(ir, "nvvm.ex2.approx.ftz.f32", x);
}

static Val exp_of(Ir *ir, Val x) {
    return exp2_of(ir, scaled(ir, x, M_LOG2E));
}

static Val log2_of(Ir *ir, Val x) {
    return special(ir, "nvvm.lg2.approx.ftz.f", x);
}

static Val log_of(Ir *ir, Val x) {
    return scaled(ir, log2_of(ir, x), M_LN2);
}

static Val rsqrt_of(Ir *ir, Val x) {
    return special(ir, "nvvm.rsqrt.approx.ftz.f", x);
}

// tanh.approx is good to only 11 bits. Near zero, where 1 - 2 / (e^2x + 1) cancels, a series
// serves.
static Val tanh_of(Ir *ir, Val x) {
    Val sum = ir_pure(ir, F32,
                      SPEC("llvm.fadd", NULL, exp2_of(ir, scaled(ir, x, 2 * M_LOG2E)), f32(ir, 1)));
    Val far = emit_fma(ir, reciprocal_of(ir, sum), f32(ir, -2), f32(ir, 1));
    Val square = ir_pure(ir, F32, SPEC("llvm.fmul", NULL, x, x));
    Val tail = emit_fma(ir, square, f32(ir, 2.0 / 15), f32(ir, -1.0 / 3));
    Val near = emit_fma(ir, ir_pure(ir, F32, SPEC("llvm.fmul", NULL, x, square)), tail, x);
    Val small = ir_pure(ir, I1, SPEC("llvm.fcmp", "predicate = 4", square, f32(ir, 0.01)));
    return ir_select(ir, small, near, far);
}

static Val rough_tanh_of(Ir *ir, Val x) {
    return ir_pure(ir, F32, ir_assembly(ir, "tanh.approx.f32 $0, $1;", "=f,f", false, VALS(x)));
}

// The instructions are accurate only within a turn of zero.
static Val within_a_turn(Ir *ir, Val x) {
    Val turns = ir_pure(ir, F32, SPEC("llvm.intr.roundeven", NULL, scaled(ir, x, 0.5 / M_PI)));
    float high = (float)(2 * M_PI);
    return emit_fma(ir, turns, f32(ir, high - 2 * M_PI), emit_fma(ir, turns, f32(ir, -high), x));
}

static Val sin_of(Ir *ir, Val x) {
    return special(ir, "nvvm.sin.approx.ftz.f", within_a_turn(ir, x));
}

static Val cos_of(Ir *ir, Val x) {
    return special(ir, "nvvm.cos.approx.ftz.f", within_a_turn(ir, x));
}

#define COMPARISON(predicate, ...)                                                                 \
    {                                                                                              \
        "llvm.fcmp", "predicate = " #predicate, .operand_count = 2, .compare = { __VA_ARGS__ }     \
    }

static const MathRow rows[NODE_MATH_COUNT] = {
    [MATH_ADD] = {"llvm.fadd", contract, .folding = ir_add, .operand_count = 2},
    [MATH_SUB] = {"llvm.fsub", contract, .folding = ir_sub, .operand_count = 2},
    [MATH_MUL] = {"llvm.fmul", contract, .folding = ir_mul, .operand_count = 2},
    [MATH_DIV] = {"llvm.fdiv", NULL, "llvm.sdiv", "llvm.udiv", .operand_count = 2},
    [MATH_DIV_EXACT] = {"llvm.fdiv", .operand_count = 2},
    [MATH_MUL_UNFUSED] = {"llvm.fmul", .operand_count = 2},
    [MATH_FMA] = {"llvm.intr.fma", .operand_count = 3},
    [MATH_REM] = {NULL, NULL, "llvm.srem", "llvm.urem", .operand_count = 2},
    [MATH_NEG] = {"llvm.fneg", .operand_count = 1},
    [MATH_ABS] = {"llvm.intr.fabs", .operand_count = 1},
    [MATH_MIN] = {"llvm.intr.minnum", NULL, NULL, "llvm.intr.umin", .operand_count = 2},
    [MATH_MAX] = {"llvm.intr.maxnum", NULL, NULL, "llvm.intr.umax", .operand_count = 2},
    [MATH_MAX_OR_NAN] = {"llvm.intr.maximum", .operand_count = 2},
    [MATH_AND] = {.folding = ir_and, .operand_count = 2},
    [MATH_OR] = {.folding = ir_or, .operand_count = 2},
    [MATH_XOR] = {.folding = ir_xor, .operand_count = 2},
    [MATH_SHL] = {NULL, NULL, "llvm.shl", "llvm.shl", .operand_count = 2},
    [MATH_SHR] = {NULL, NULL, "llvm.ashr", "llvm.lshr", .operand_count = 2},
    [MATH_EQ] = COMPARISON(1, EQ, EQ),
    [MATH_NE] = COMPARISON(13, NE, NE),
    [MATH_LT] = COMPARISON(4, SLT, ULT),
    [MATH_LE] = COMPARISON(5, SLE, ULE),
    [MATH_GT] = COMPARISON(2, SGT, UGT),
    [MATH_GE] = COMPARISON(3, SGE, UGE),
    [MATH_RECIPROCAL] = {.approximation = reciprocal_of},
    [MATH_EXP] = {.approximation = exp_of},
    [MATH_EXP2] = {.approximation = exp2_of},
    [MATH_LOG] = {.approximation = log_of},
    [MATH_LOG2] = {.approximation = log2_of},
    [MATH_RSQRT] = {.approximation = rsqrt_of},
    [MATH_TANH] = {.approximation = tanh_of},
    [MATH_TANH_APPROX] = {.approximation = rough_tanh_of},
    [MATH_SIN] = {.approximation = sin_of},
    [MATH_COS] = {.approximation = cos_of},
    [MATH_SQRT] = {"llvm.intr.sqrt", .operand_count = 1},
    [MATH_FLOOR] = {"llvm.intr.floor", .operand_count = 1},
    [MATH_CEIL] = {"llvm.intr.ceil", .operand_count = 1},
    [MATH_ROUND] = {"llvm.intr.roundeven", .operand_count = 1},
};

const char *paired_math(int math) {
    return rows[math].attributes == contract ? rows[math].real : NULL;
}

Val emit_math_twice(Ir *ir, int math, const Val *first, const Val *second) {
    const MathRow *row = &rows[math];
    Val pairs[3];
    for (int i = 0; i < row->operand_count; i++)
        pairs[i] = ir_vector(ir, F32X2, 2, (Val[]){first[i], second[i]});
    return ir_pure(ir, F32X2, (Spec){row->real, row->attributes, row->operand_count, pairs});
}

static bool compares(int math) {
    return math >= MATH_EQ && math <= MATH_GE;
}

static Val real_math(Emitter *emitter, int math, const Format *format, const Val *operands) {
    Ir *ir = emitter->ir;
    const MathRow *row = &rows[math];
    Type type = operands[0]->type;
    if (format->bits == 16 && paired_math(math))
        return ir_pure(ir, type, (Spec){row->real, NULL, 2, operands});
    if (format->bits == 16 && math == MATH_FMA)
        return emit_fma(ir, operands[0], operands[1], operands[2]);
    if (format->bits == 16) {
        Val wide[3] = {0};
        for (int i = 0; i < max_i64(row->operand_count, 1); i++)
            wide[i] = emit_convert(emitter, (Element){operands[i], UNPACKED}, format, FORMAT(F32));
        Val result = real_math(emitter, math, FORMAT(F32), wide);
        return compares(math)
                   ? result
                   : emit_convert(emitter, (Element){result, UNPACKED}, FORMAT(F32), format);
    }
    if (row->approximation)
        return type == F32 ? row->approximation(ir, operands[0])
                           : emit_series(ir, math, operands[0]);
    if (math == MATH_DIV && type == F32)
        return ir_pure(ir, F32, ir_intrinsic(ir, "nvvm.div.full", 2, operands));
    return ir_pure(ir, compares(math) ? I1 : type,
                   (Spec){row->real, row->attributes, row->operand_count, operands});
}

// LLVM leaves division by zero undefined, and also the lowest number divided by -1.
static Val divide(Ir *ir, int math, const char *name, bool is_signed, Val a, Val b) {
    Val zero = ir_integer(ir, a->type, 0);
    Val by_zero = ir_compare(ir, EQ, b, zero);
    Val negates =
        is_signed ? ir_compare(ir, EQ, b, ir_integer(ir, a->type, -1)) : ir_integer(ir, I1, 0);
    Val divisor = ir_select(ir, ir_or(ir, by_zero, negates), ir_integer(ir, a->type, 1), b);
    Val result = ir_pure(ir, a->type, SPEC(name, NULL, a, divisor));
    if (math == MATH_DIV && !ir_is(negates, 0))
        result = ir_select(ir, negates, ir_sub(ir, zero, a), result);
    return ir_select(ir, by_zero, zero, result);
}

static Val integer_math(Ir *ir, int math, const Format *format, const Val *operands) {
    const MathRow *row = &rows[math];
    bool is_signed = format->kind == KIND_SIGNED;
    const char *name = is_signed ? row->is_signed : row->is_unsigned;
    Val a = operands[0], zero = ir_integer(ir, a->type, 0);
    if (row->folding)
        return row->folding(ir, a, operands[1]);
    if (math == MATH_LIKELY)
        return a;
    if (math == MATH_CLAMPED_SUB)
        return ir_clamped_sub(ir, a, operands[1], operands[2]);
    if (math == MATH_DIV || math == MATH_REM)
        return divide(ir, math, name, is_signed, a, operands[1]);
    if (is_signed && (math == MATH_MIN || math == MATH_MAX))
        return (math == MATH_MIN ? ir_smin : ir_smax)(ir, a, operands[1]);
    if (math == MATH_SHR && is_signed && operands[1]->is_constant)
        return ir_shift_right_signed(ir, a, operands[1]->bits & (format->bits - 1));
    if (math == MATH_SHL || math == MATH_SHR)
        return ir_pure(ir, a->type,
                       SPEC(name, NULL, a, ir_mask(ir, operands[1], format->bits - 1)));
    if (name)
        return ir_pure(ir, a->type, (Spec){name, NULL, 2, operands});
    if (math == MATH_NOT)
        return ir_xor(ir, a, ir_integer(ir, a->type, -1));
    if (math == MATH_NEG)
        return ir_sub(ir, zero, a);
    return math == MATH_ABS && is_signed ? ir_smax(ir, a, ir_sub(ir, zero, a)) : a;
}

Val emit_math(Emitter *emitter, int math, const Format *format, const Val *operands) {
    Ir *ir = emitter->ir;
    if (math == MATH_SELECT)
        return ir_select(ir, operands[0], operands[1], operands[2]);
    if (format_is_float(format))
        return real_math(emitter, math, format, operands);
    if (compares(math))
        return ir_compare(ir, rows[math].compare[format->kind != KIND_SIGNED], operands[0],
                          operands[1]);
    return wrap_integer(ir, integer_math(ir, math, format, operands), format);
}
