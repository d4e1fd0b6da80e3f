// `as`, for everything but leaving a narrow float, which is decode.c's.
#include "codegen/mlir/native.h"

#include <math.h>

#define TO_NEAREST "rnd = #nvvm.fp_rnd_mode<rn>, sat = #nvvm.sat_mode<satfinite>,"
#define FP8 "nvvm.convert.f32x2.to.f8x2", "nvvm.convert.f8x2.to.f16x2", 8, TO_NEAREST
#define FP6 "nvvm.convert.f32x2.to.f6x2", "nvvm.convert.f6x2.to.f16x2", 8, ""

static const NativeConversion native_conversions[] = {
    {FMT_F8E4M3, FEATURE_FP8, 81, FP8},
    {FMT_F8E5M2, FEATURE_FP8, 81, FP8},
    {FMT_F6E3M2, FEATURE_NARROW_CONVERT, 86, FP6},
    {FMT_F6E2M3, FEATURE_NARROW_CONVERT, 86, FP6},
    {FMT_F4E2M1, FEATURE_NARROW_CONVERT, 86, "nvvm.convert.f32x2.to.f4x2",
     "nvvm.convert.f4x2.to.f16x2", 4, ""},
    {FMT_F8E8M0, FEATURE_NARROW_CONVERT, 86, "nvvm.convert.f32x2.to.f8x2",
     "nvvm.convert.f8x2.to.bf16x2", 8, "rnd = #nvvm.fp_rnd_mode<rp>,"},
};

const NativeConversion *use_native_conversion(Emitter *emitter, const Format *format) {
    for (size_t i = 0; i < COUNT_OF(native_conversions); i++) {
        const NativeConversion *row = &native_conversions[i];
        if (&formats[row->format] == format && target_has(emitter->target, row->feature)) {
            // A later GPU had them from its first version of PTX.
            emit_needs_ptx(emitter,
                           target_has(emitter->target, FEATURE_TMA) ? 0 : row->ptx_version);
            return row;
        }
    }
    return NULL;
}

static Val unsigned_limit(Ir *ir, const char *name, Val value, int64_t limit) {
    return ir_pure(ir, I32, SPEC(name, NULL, value, ir_i32(ir, limit)));
}

// The exponent, rounded up or down. Code 0 is 2^-127, in the middle of f32's subnormals.
static Val encode_power(Ir *ir, Val x, bool toward_zero) {
    Val magnitude = ir_mask(ir, ir_bitcast(ir, x, I32), INT32_MAX);
    if (toward_zero)
        return ir_shift(ir, magnitude, -23);
    Val code = unsigned_limit(ir, "llvm.intr.umin",
                              ir_shift(ir, ir_plus(ir, magnitude, 0x7FFFFF), -23), 0xFF);
    return ir_select(ir, ir_compare(ir, ULE, magnitude, ir_i32(ir, 1 << 22)), ir_i32(ir, 0), code);
}

// Adding a number whose last bit is worth one step of the format makes the adder round, ties to
// even, and leaves the count of steps in the sum's low bits.
static Val encode_float(Ir *ir, Val x, const Format *format) {
    int dropped = 23 - format->mantissa_bits;
    int64_t least_normal = (int64_t)(128 - format_bias(format)) << 23;
    Val magnitude = ir_pure(ir, F32, SPEC("llvm.intr.fabs", NULL, x));
    magnitude = ir_pure(
        ir, F32, SPEC("llvm.intr.minnum", NULL, magnitude, ir_real(ir, F32, format->largest)));
    Val binade = ir_mask(ir, ir_bitcast(ir, magnitude, I32), 0x7F800000);
    binade = unsigned_limit(ir, "llvm.intr.umax", binade, least_normal);
    Val anchor = ir_bitcast(ir, ir_plus(ir, binade, (int64_t)dropped << 23), F32);
    Val sum = ir_bitcast(ir, ir_pure(ir, F32, SPEC("llvm.fadd", NULL, magnitude, anchor)), I32);
    Val code = ir_plus(ir, ir_add(ir, ir_mask(ir, sum, 0xFF), ir_shift(ir, binade, -dropped)),
                       -(least_normal >> dropped));
    int sign = 1 << (format->bits - 1);
    code =
        ir_or(ir, code, ir_mask(ir, ir_shift(ir, ir_bitcast(ir, x, I32), format->bits - 32), sign));
    Val is_nan = ir_pure(ir, I1, SPEC("llvm.fcmp", "predicate = 14", x, x));
    return ir_select(ir, is_nan, ir_i32(ir, sign - 1), code);
}

void emit_narrow_pair(Emitter *emitter, const Node *node, const Val *values, Element *results) {
    Ir *ir = emitter->ir;
    const Format *format = node->format;
    const NativeConversion *native =
        format->bits <= 8 ? use_native_conversion(emitter, format) : NULL;
    Val word = NULL;
    if (format->bits == 16) {
        Type type = format == FORMAT(F16) ? F16X2 : BF16X2;
        word = ir_pure(ir, type, SPEC("llvm.fptrunc", NULL, ir_vector(ir, F32X2, 2, values)));
        word = ir_bitcast(ir, word, I32);
    } else if (native) {
        const char *rounding =
            node->toward_zero ? "rnd = #nvvm.fp_rnd_mode<rz>," : native->encode_attributes;
        const char *attributes = arena_printf(ir->arena, "%s dstTy = %s", rounding, format->mlir);
        word = ir_pure(ir, native->field_bits == 4 ? I8 : I16,
                       SPEC(native->encode, attributes, values[1], values[0]));
        word = ir_resize(ir, word, I32, false);
    }
    for (int i = 0; i < 2; i++) {
        if (word)
            results[i] = (Element){word, i * (native ? native->field_bits : 16)};
        else if (format->mantissa_bits == 0)
            results[i] = (Element){encode_power(ir, values[i], node->toward_zero), UNPACKED};
        else
            results[i] = (Element){encode_float(ir, values[i], format), UNPACKED};
    }
}

static Val real_to_integer(Ir *ir, Val x, const Format *to) {
    bool is_signed = to->kind == KIND_SIGNED;
    // cvt saturates, and from f32 to 32 bits it also turns NaN into 0.
    const char *name = x->type == F32 && to->bits <= 32
                           ? (is_signed ? "nvvm.f2i.rz" : "nvvm.f2ui.rz")
                           : (is_signed ? "fptosi.sat" : "fptoui.sat");
    Val value = ir_pure(ir, type_of_format(to), ir_intrinsic(ir, name, VALS(x)));
    if (to->bits >= 32)
        return value;
    if (!is_signed)
        return unsigned_limit(ir, "llvm.intr.umin", value, (int64_t)to->largest);
    return ir_smax(ir, ir_smin(ir, value, ir_i32(ir, (int64_t)to->largest)),
                   ir_i32(ir, (int64_t)to->lowest));
}

Val emit_convert(Emitter *emitter, Element element, const Format *from, const Format *to) {
    Ir *ir = emitter->ir;
    if (from == FORMAT(BF16) && to == FORMAT(F32)) { // the upper half of an f32
        Element field = element_field(ir, element);
        return ir_bitcast(
            ir, field.shift ? ir_mask(ir, field.value, 0xFFFF0000) : ir_shift(ir, field.value, 16),
            F32);
    }
    Val x = element_value(ir, element, from);
    Type type = type_of_format(to);
    if (from == to)
        return x;
    if (type == I1)
        return format_is_float(from)
                   ? ir_pure(ir, I1,
                             SPEC("llvm.fcmp", "predicate = 13", x, ir_real(ir, x->type, 0)))
                   : ir_compare(ir, NE, x, ir_integer(ir, x->type, 0));
    if (!format_is_float(to))
        return format_is_float(from)
                   ? real_to_integer(ir, x, to)
                   : wrap_integer(ir, ir_resize(ir, x, type, from->kind == KIND_SIGNED), to);
    if (format_is_float(from))
        return ir_pure(ir, type,
                       SPEC(to->bits > from->bits ? "llvm.fpext" : "llvm.fptrunc", NULL, x));
    return ir_pure(ir, type,
                   SPEC(from->kind == KIND_SIGNED ? "llvm.sitofp" : "llvm.uitofp", NULL, x));
}
