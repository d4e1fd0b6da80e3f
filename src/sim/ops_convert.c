// cvt: between integers, between floating-point formats, and from each to the other.
#include "sim/operands.h"

static uint64_t largest_integer(const PtxType *type) {
    return low_bits(type->bits - (type->kind == KIND_SIGNED));
}

static uint64_t saturate(uint64_t value, bool is_signed, const PtxType *type) {
    uint64_t largest = largest_integer(type);
    if (!is_signed || (int64_t)value >= 0)
        return value < largest ? value : largest;
    uint64_t smallest = type->kind == KIND_SIGNED ? ~largest : 0;
    return (int64_t)value > (int64_t)smallest ? value : smallest;
}

static void convert_integer(Warp *warp, const Instr *instr) {
    uint64_t values[LANES];
    sim_read_lanes(warp, &instr->operands[1], values);
    if (instr->is.flags & FLAG_SAT)
        FOR_LANES (lane)
            values[lane] =
                saturate(values[lane], instr->is.types[1]->kind == KIND_SIGNED, instr->is.types[0]);
    sim_write_lanes(warp, &instr->operands[0], values);
}

static void pack_integers(Warp *warp, const Instr *instr) {
    const PtxType *type = instr->is.types[0];
    uint64_t result[LANES] = {0}, values[LANES];
    if (instr->operand_count == 4)
        sim_read_lanes(warp, &instr->operands[3], result);
    for (int i = 1; i <= 2; i++) {
        sim_read_lanes(warp, &instr->operands[i], values);
        FOR_LANES (lane)
            result[lane] = result[lane] << type->bits |
                           (saturate(values[lane], true, type) & low_bits(type->bits));
    }
    sim_write_lanes(warp, &instr->operands[0], result);
}

static void read_source(const Warp *warp, const Instr *instr, int index, int part, double *values) {
    bool flush = instr->is.flags & FLAG_FTZ && instr->is.types[1]->format == &ptx_f32;
    sim_read_floats(warp, &instr->operands[index], part, flush, values);
}

static void write_result(Warp *warp, const Instr *instr, double *values) {
    uint64_t bits[LANES] = {0};
    sim_round_floats(instr, instr->is.types[0], 0, values, bits);
    sim_write_lanes(warp, &instr->operands[0], bits);
}

// Of two sources, the first becomes the upper element.
static void convert_float(Warp *warp, const Instr *instr) {
    uint64_t bits[LANES] = {0};
    for (int part = 0; part < instr->is.types[0]->parts; part++) {
        double values[LANES];
        bool two_sources = instr->operand_count == 3;
        read_source(warp, instr, two_sources ? 2 - part : 1, two_sources ? 0 : part, values);
        sim_round_floats(instr, instr->is.types[0], part, values, bits);
    }
    sim_write_lanes(warp, &instr->operands[0], bits);
}

VECTORIZED static void read_whole_numbers(const Warp *warp, const Instr *instr, double *values) {
    Rounding rounding = instr->is.rounding;
    read_source(warp, instr, 1, 0, values);
    FOR_LANES (lane)
        values[lane] = rounding == ROUND_ZERO   ? trunc(values[lane])
                       : rounding == ROUND_DOWN ? floor(values[lane])
                       : rounding == ROUND_UP   ? ceil(values[lane])
                                                : nearbyint(values[lane]);
}

static void round_to_whole(Warp *warp, const Instr *instr) {
    double values[LANES];
    read_whole_numbers(warp, instr, values);
    write_result(warp, instr, values);
}

static void float_to_integer(Warp *warp, const Instr *instr) {
    const PtxType *type = instr->is.types[0];
    bool is_wide = type->bits == 64 || instr->is.types[1]->bits == 64;
    uint64_t for_nan = (uint64_t)is_wide << (type->bits - 1), result[LANES];
    double values[LANES];
    read_whole_numbers(warp, instr, values);
    FOR_LANES (lane) {
        double value = values[lane];
        uint64_t whole = value >= 0x1p64    ? UINT64_MAX
                         : value >= 0       ? (uint64_t)value
                         : value >= -0x1p63 ? (uint64_t)(int64_t)value
                                            : (uint64_t)INT64_MIN;
        result[lane] = isnan(value) ? for_nan : saturate(whole, value < 0, type);
    }
    sim_write_lanes(warp, &instr->operands[0], result);
}

// For f64 this is the one rounding. For narrower types, lost bits make the double odd, which
// leaves the rounding that follows as it would be for the exact value.
static double widen_large(const Instr *instr, uint64_t magnitude, bool negative) {
    int cut = 11 - __builtin_clzll(magnitude);
    uint64_t kept = magnitude >> cut, lost = magnitude & low_bits(cut), half = 1U << (cut - 1);
    if (instr->is.types[0]->format)
        kept |= lost != 0;
    else if (instr->is.rounding == ROUND_EVEN)
        kept += lost > half || (lost == half && kept & 1);
    else
        kept += lost && instr->is.rounding == (negative ? ROUND_DOWN : ROUND_UP);
    return ldexp((double)kept, cut);
}

static void integer_to_float(Warp *warp, const Instr *instr) {
    uint64_t integers[LANES];
    double values[LANES];
    sim_read_lanes(warp, &instr->operands[1], integers);
    FOR_LANES (lane) {
        bool negative = instr->is.types[1]->kind == KIND_SIGNED && (int64_t)integers[lane] < 0;
        uint64_t magnitude = negative ? -integers[lane] : integers[lane];
        double value =
            magnitude >> 53 ? widen_large(instr, magnitude, negative) : (double)(int64_t)magnitude;
        values[lane] = negative ? -value : value;
    }
    write_result(warp, instr, values);
}

#define INTEGERS "u8|u16|u32|u64|s8|s16|s32|s64"
#define ROUNDING "rn|rz|rm|rp"
#define TO_WHOLE "rni|rzi|rmi|rpi"
#define FP8 "e4m3x2|e5m2x2"
#define FP6_FP4 "e3m2x2|e2m3x2|e2m1x2"
#define BLACKWELL (100 | ARCH_SPECIFIC)

const Form ptx_convert_forms[] = {
    {"cvt", "[sat]", INTEGERS " " INTEGERS, "da sb", convert_integer},
    {"cvt", ROUNDING " [ftz] [sat]", "f16|f32|f64 " INTEGERS, "da sb", integer_to_float},
    {"cvt", ROUNDING, "bf16 " INTEGERS, "d0 sb", integer_to_float, 90},
    {"cvt", TO_WHOLE " [ftz] [sat]", INTEGERS " f16|f32|f64", "da sb", float_to_integer},
    {"cvt", TO_WHOLE " [sat]", INTEGERS " bf16", "da s1", float_to_integer, 90},
    {"cvt", TO_WHOLE " [sat]", "f16 f16", "da sb", round_to_whole},
    {"cvt", TO_WHOLE " [ftz] [sat]", "f32 f32", "da sb", round_to_whole},
    {"cvt", TO_WHOLE " [sat]", "f64 f64", "da sb", round_to_whole},
    {"cvt", TO_WHOLE, "bf16 bf16", "d0 s1", round_to_whole, 90},
    {"cvt", "[ftz] [sat]", "f32|f64 f16|f32", "da sb", convert_float},
    {"cvt", "[sat]", "f16 f16", "da sb", convert_float},
    {"cvt", "[sat]", "f64 f64", "da sb", convert_float},
    {"cvt", "", "f32 bf16", "da s1", convert_float},
    {"cvt", "[ftz]", "f32|f64 bf16", "da s1", convert_float, 90},
    {"cvt", ROUNDING " [ftz] [sat]", "f16 f32", "da sb", convert_float},
    {"cvt", ROUNDING " [ftz] [sat]", "f16|f32 f64", "da sb", convert_float},
    {"cvt", "rn|rz [relu] [satfinite]", "f16|bf16 f32", "da sb", convert_float},
    {"cvt", ROUNDING " [ftz]", "bf16 f32|f64", "d0 sb", convert_float, 90},
    {"cvt", "[" ROUNDING "]", "bf16|f16 f16|bf16", "d0 s1", convert_float, 90},
    {"cvt", "rn|rz [relu] [satfinite]", "f16x2|bf16x2 f32", "d0 s1 s1", convert_float},
    {"cvt", "rna [satfinite]", "tf32 f32", "d0 s1", convert_float},
    {"cvt", "rn|rz [relu]", "tf32 f32", "d0 s1", convert_float, 90},
    {"cvt", "rn|rz [relu] satfinite", "tf32 f32", "d0 s1", convert_float, 100},
    {"cvt", "rn satfinite [relu]", FP8 " f32", "da s1 s1", convert_float, 89},
    {"cvt", "rn satfinite [relu]", FP8 " f16x2", "da s1", convert_float, 89},
    {"cvt", "rn [relu]", "f16x2 " FP8, "d0 sb", convert_float, 89},
    {"cvt", "rn satfinite [relu]", FP6_FP4 " f32", "da s1 s1", convert_float, BLACKWELL},
    {"cvt", "rn [relu]", "f16x2 " FP6_FP4, "d0 sb", convert_float, BLACKWELL},
    {"cvt", "rz|rp [satfinite]", "ue8m0x2 f32", "da s1 s1", convert_float, BLACKWELL},
    {"cvt", "rz|rp [satfinite]", "ue8m0x2 bf16x2", "da s1", convert_float, BLACKWELL},
    {"cvt", "rn", "bf16x2 ue8m0x2", "d0 sb", convert_float, BLACKWELL},
    {"cvt.pack", "sat", "u16|s16 s32", "du s1 s1", pack_integers},
    {"cvt.pack", "sat", "u2|s2|u4|s4|u8|s8 s32 b32", "du s1 s1 s2", pack_integers},
    {0},
};
