// Integer arithmetic, comparison and selection. The commonest forms work on 32-bit words directly.
#include "sim/operands.h"

static uint64_t multiply_high(uint64_t a, uint64_t b, uint64_t bits, bool is_signed) {
    if (bits < 64)
        return a * b >> bits;
    return is_signed ? (uint64_t)((__int128)(int64_t)a * (int64_t)b >> 64)
                     : (uint64_t)((unsigned __int128)a * b >> 64);
}

// The ISA leaves division by zero unspecified.
static uint64_t quotient(uint64_t a, uint64_t b, bool is_signed) {
    if (b == 0)
        return UINT64_MAX;
    if (!is_signed)
        return a / b;
    return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

INLINE uint64_t clamp_s32(uint64_t bits) {
    int64_t value = (int64_t)bits;
    return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : value;
}

INLINE uint64_t rectify(const Instr *instr, uint64_t value) {
    return instr->is.flags & FLAG_RELU && (int64_t)value < 0 ? 0 : value;
}

static uint32_t extreme_halves(const Instr *instr, uint32_t a, uint32_t b) {
    bool is_signed = instr->is.types[0]->kind == KIND_SIGNED;
    uint32_t result = 0;
    for (int shift = 0; shift < 32; shift += 16) {
        uint64_t x = extend(a >> shift, 16, is_signed), y = extend(b >> shift, 16, is_signed);
        bool takes_x = integer_less(x, y, is_signed) == (instr->form->variant == COMBINE_MIN);
        result |= (rectify(instr, takes_x ? x : y) & 0xffff) << shift;
    }
    return result;
}

// dp4a and dp2a. The variant is the first byte of `b` that takes part.
static uint32_t dot_product(const Instr *instr, uint32_t a, uint32_t b, uint32_t sum, int count) {
    bool a_signed = instr->is.types[0]->kind == KIND_SIGNED;
    bool b_signed = instr->is.types[1]->kind == KIND_SIGNED;
    for (int i = 0, bits = 32 / count; i < count; i++)
        sum += extend(a >> i * bits, bits, a_signed) *
               extend(b >> 8 * (i + instr->form->variant), 8, b_signed);
    return sum;
}

WORD_OP(add_words, a + b)
WORD_OP(subtract_words, a - b)
WORD_OP(multiply_words, (a * b))
WORD_OP(multiply_add_words, (a * b) + c)
WORD_OP(select_words, c & 1 ? a : b)
WORD_OP(add_halves, ((a + b) & 0xffff) | ((a >> 16) + (b >> 16)) << 16)
WORD_OP(extreme_of_halves, extreme_halves(instr, a, b))
WORD_OP(dot_of_four, dot_product(instr, a, b, c, 4))
WORD_OP(dot_of_two, dot_product(instr, a, b, c, 2))
INTEGER_OP(add, a + b)
INTEGER_OP(subtract, a - b)
INTEGER_OP(add_saturated, clamp_s32(a + b))
INTEGER_OP(subtract_saturated, clamp_s32(a - b))
INTEGER_OP(multiply, (a * b))
INTEGER_OP(multiply_add, (a * b) + c)
INTEGER_OP(multiply_upper, multiply_high(a, b, bits, is_signed))
INTEGER_OP(multiply_upper_add, multiply_high(a, b, bits, is_signed) + c)
INTEGER_OP(multiply_24, extend(a, 24, is_signed) * extend(b, 24, is_signed) >> instr->form->variant)
INTEGER_OP(add_difference, c + (integer_less(a, b, is_signed) ? b - a : a - b))
INTEGER_OP(divide, quotient(a, b, is_signed))
INTEGER_OP(modulo, a - b * quotient(a, b, is_signed))
INTEGER_OP(negate, -a)
INTEGER_OP(absolute, (int64_t)a < 0 ? -a : a)
INTEGER_OP(minimum, rectify(instr, integer_less(a, b, is_signed) ? a : b))
INTEGER_OP(maximum, rectify(instr, integer_less(a, b, is_signed) ? b : a))
INTEGER_OP(select_wide, c ? a : b)

// Returns the lanes in which the comparison holds between the first two sources.
VECTORIZED static uint32_t compare(const Warp *warp, const Instr *instr, int part) {
    const Operand *sources = &instr->operands[instr->destination_count];
    uint64_t wanted = instr->is.compare, lanes = 0;
    uint64_t if_less = !!(wanted & IS_LESS), if_equal = !!(wanted & IS_EQUAL);
    uint64_t if_greater = !!(wanted & IS_GREATER), otherwise = !!(wanted & IS_UNORDERED);
    if (sources->type->kind == KIND_FLOAT) {
        double a[LANES], b[LANES];
        sim_read_floats(warp, &sources[0], part, instr->is.flags & FLAG_FTZ, a);
        sim_read_floats(warp, &sources[1], part, instr->is.flags & FLAG_FTZ, b);
        for (uint64_t lane = 0; lane < LANES; lane++) {
            uint64_t holds = a[lane] < b[lane] ? if_less : otherwise;
            holds = a[lane] == b[lane] ? if_equal : holds;
            lanes |= (a[lane] > b[lane] ? if_greater : holds) << lane;
        }
        return lanes;
    }
    uint64_t a[LANES], b[LANES];
    bool is_signed = sources->type->kind == KIND_SIGNED;
    sim_read_lanes(warp, &sources[0], a);
    sim_read_lanes(warp, &sources[1], b);
    for (uint64_t lane = 0; lane < LANES; lane++) {
        uint64_t holds = integer_less(a[lane], b[lane], is_signed) ? if_less : if_greater;
        lanes |= (a[lane] == b[lane] ? if_equal : holds) << lane;
    }
    return lanes;
}

static uint32_t combine(const Warp *warp, const Instr *instr, uint32_t lanes) {
    if (!instr->is.combine)
        return lanes;
    uint32_t other = sim_read_predicate(warp, &instr->operands[instr->operand_count - 1]);
    return instr->is.combine == COMBINE_AND  ? lanes & other
           : instr->is.combine == COMBINE_OR ? lanes | other
                                             : lanes ^ other;
}

// The second result is the upper halves' for a packed type, and otherwise the complement.
static void set_predicate(Warp *warp, const Instr *instr) {
    uint32_t holds = compare(warp, instr, 0), first = combine(warp, instr, holds);
    if (!instr->operands[1].discarded) {
        uint32_t second = instr->is.types[0]->parts == 2 ? compare(warp, instr, 1) : ~holds;
        sim_write_predicate(warp, &instr->operands[1], combine(warp, instr, second));
    }
    sim_write_predicate(warp, &instr->operands[0], first);
}

// Each element becomes 1.0 or all ones where the comparison holds.
static void set_value(Warp *warp, const Instr *instr) {
    const PtxType *type = instr->is.types[0];
    int parts = instr->is.types[1]->parts, bits = type->bits / parts;
    uint64_t truth =
        type->format ? float_encode(*type->format, 1, ROUND_EVEN, false) : low_bits(bits);
    uint64_t result[LANES] = {0};
    for (int part = 0; part < parts; part++)
        FOR_BITS (lane, combine(warp, instr, compare(warp, instr, part)))
            result[lane] |= truth << part * bits;
    sim_write_lanes(warp, &instr->operands[0], result);
}

static const char *check_comparison(const Instr *instr) {
    bool has_predicate = instr->operand_count - instr->destination_count == 3;
    return has_predicate == (instr->is.combine != COMBINE_NONE)
               ? NULL
               : ".and, .or and .xor go with a predicate as the last operand";
}

#define WORDS "u16|u32|s16|s32"
#define INTEGERS WORDS "|u64|s64"
#define ORDERS "eq|ne|lt|le|gt|ge"
#define FLOAT_ORDERS ORDERS "|equ|neu|ltu|leu|gtu|geu|num|nan"
#define LOGIC " [and|or|xor]"
#define SETP "Pp s0 s0 np?", set_predicate, .check = check_comparison
#define SET "d0 s1 s1 np?", set_value, .check = check_comparison

const Form ptx_integer_forms[] = {
    {"add", "", WORDS, "d0 s0 s0", add_words},
    {"add", "", "u64|s64", "d0 s0 s0", add},
    {"add", "sat", "s32", "d0 s0 s0", add_saturated},
    {"add", "", "u16x2|s16x2", "d0 s0 s0", add_halves, 90},
    {"sub", "", WORDS, "d0 s0 s0", subtract_words},
    {"sub", "", "u64|s64", "d0 s0 s0", subtract},
    {"sub", "sat", "s32", "d0 s0 s0", subtract_saturated},
    {"mul", "lo", WORDS, "d0 s0 s0", multiply_words},
    {"mul", "lo", "u64|s64", "d0 s0 s0", multiply},
    {"mul", "hi", INTEGERS, "d0 s0 s0", multiply_upper},
    {"mul", "wide", WORDS, "dw s0 s0", multiply},
    {"mad", "lo", WORDS, "d0 s0 s0 s0", multiply_add_words},
    {"mad", "lo", "u64|s64", "d0 s0 s0 s0", multiply_add},
    {"mad", "hi", INTEGERS, "d0 s0 s0 s0", multiply_upper_add},
    {"mad", "wide", WORDS, "dw s0 s0 sw", multiply_add},
    {"mul24", "lo", "u32|s32", "d0 s0 s0", multiply_24},
    {"mul24", "hi", "u32|s32", "d0 s0 s0", multiply_24, .variant = 16},
    {"sad", "", INTEGERS, "d0 s0 s0 s0", add_difference},
    {"div", "", INTEGERS, "d0 s0 s0", divide},
    {"rem", "", INTEGERS, "d0 s0 s0", modulo},
    {"neg", "", "s16|s32|s64", "d0 s0", negate},
    {"abs", "", "s16|s32|s64", "d0 s0", absolute},
    {"min", "", INTEGERS, "d0 s0 s0", minimum},
    {"min", "relu", "s32", "d0 s0 s0", minimum, 90},
    {"min", "", "u16x2", "d0 s0 s0", extreme_of_halves, 90, .variant = COMBINE_MIN},
    {"min", "[relu]", "s16x2", "d0 s0 s0", extreme_of_halves, 90, .variant = COMBINE_MIN},
    {"max", "", INTEGERS, "d0 s0 s0", maximum},
    {"max", "relu", "s32", "d0 s0 s0", maximum, 90},
    {"max", "", "u16x2", "d0 s0 s0", extreme_of_halves, 90, .variant = COMBINE_MAX},
    {"max", "[relu]", "s16x2", "d0 s0 s0", extreme_of_halves, 90, .variant = COMBINE_MAX},
    {"dp4a", "", "u32|s32 u32|s32", "du s0 s1 su", dot_of_four},
    {"dp2a", "lo", "u32|s32 u32|s32", "du s0 s1 su", dot_of_two},
    {"dp2a", "hi", "u32|s32 u32|s32", "du s0 s1 su", dot_of_two, .variant = 2},
    {"selp", "", WORDS "|b16|b32|f32", "d0 s0 s0 sp", select_words},
    {"selp", "", "u64|s64|b64|f64", "d0 s0 s0 sp", select_wide},
    {"setp", "eq|ne" LOGIC, "b16|b32|b64", SETP},
    {"setp", ORDERS LOGIC, INTEGERS, SETP},
    {"setp", "lo|ls|hi|hs" LOGIC, "u16|u32|u64", SETP},
    {"setp", FLOAT_ORDERS LOGIC " [ftz]", "f32|f16|f16x2", SETP},
    {"setp", FLOAT_ORDERS LOGIC, "f64", SETP},
    {"setp", FLOAT_ORDERS LOGIC, "bf16|bf16x2", SETP, .sm = 90},
    {"set", ORDERS LOGIC, "u32|s32|f32 b16|b32|b64|" INTEGERS, SET},
    {"set", FLOAT_ORDERS LOGIC " [ftz]", "u32|s32|f32 f32|f64", SET},
    {"set", FLOAT_ORDERS LOGIC " [ftz]", WORDS "|f16 f16", SET},
    {"set", FLOAT_ORDERS LOGIC " [ftz]", "u32|s32|f16x2 f16x2", SET},
    {"set", FLOAT_ORDERS LOGIC, WORDS " bf16", SET, .sm = 90},
    {"set", FLOAT_ORDERS LOGIC, "u32|s32|bf16x2 bf16x2", SET, .sm = 90},
    {0},
};
