// Moves a whole warp's operands between register rows and plain arrays.
#include "sim/operands.h"

VECTORIZED void sim_read_lanes(const Warp *warp, const Operand *operand,
                               uint64_t *restrict values) {
    const uint32_t *low = warp->rows[operand->row];
    int bits = operand->type->bits;
    bool is_signed = operand->type->kind == KIND_SIGNED;
    if (bits == 64) {
        const uint32_t *high = warp->rows[operand->row + 1];
        FOR_LANES (lane)
            values[lane] = low[lane] | (uint64_t)high[lane] << 32;
    } else {
        FOR_LANES (lane)
            values[lane] = extend(low[lane], bits, is_signed);
    }
}

void sim_read_sources(const Warp *warp, const Instr *instr, Sources *sources) {
    const uint64_t *last = NULL;
    for (int i = 0; i < 4; i++) {
        if (1 + i < instr->operand_count) {
            sim_read_lanes(warp, &instr->operands[1 + i], sources->values[i]);
            last = sources->values[i];
        }
        sources->of[i] = last;
    }
}

VECTORIZED void sim_write_lanes(Warp *warp, const Operand *operand,
                                const uint64_t *restrict values) {
    uint32_t *restrict low = warp->rows[operand->row];
    int bits = operand->type->bits;
    bool is_signed = operand->type->kind == KIND_SIGNED;
    FOR_LANES (lane)
        low[lane] = extend(values[lane], bits, is_signed);
    if (operand->wide) {
        uint32_t *restrict high = warp->rows[operand->row + 1];
        FOR_LANES (lane)
            high[lane] = extend(values[lane], bits, is_signed) >> 32;
    }
}

VECTORIZED uint32_t sim_read_predicate(const Warp *warp, const Operand *operand) {
    const uint32_t *row = warp->rows[operand->row];
    uint32_t lanes = 0;
    FOR_LANES (lane)
        lanes |= (row[lane] & 1) << lane;
    return operand->negated ? ~lanes : lanes;
}

VECTORIZED void sim_write_predicate(Warp *warp, const Operand *operand, uint32_t lanes) {
    uint32_t *row = warp->rows[operand->row];
    FOR_LANES (lane)
        row[lane] = -(lanes >> lane & 1);
}

uint32_t sim_read_uniform(Warp *warp, const Operand *operand, const char *what) {
    const uint32_t *row = warp->rows[operand->row];
    uint32_t mask = low_bits(operand->type->bits), value = row[__builtin_ctz(warp->active)] & mask;
    FOR_BITS (lane, warp->active)
        if ((row[lane] & mask) != value)
            sim_fail(warp, lane, "%s differs between the lanes of the warp", what);
    return value;
}

// Makes zeros of the values below the smallest normal one.
VECTORIZED static void flush_subnormals(const FloatFormat *format, double *values) {
    double smallest = format ? smallest_normal(*format) : 0x1p-1022;
    FOR_LANES (lane)
        values[lane] = fabs(values[lane]) < smallest ? copysign(0, values[lane]) : values[lane];
}

void sim_read_floats(const Warp *warp, const Operand *operand, int part, bool flush,
                     double *values) {
    const PtxType *type = operand->type;
    uint64_t bits[LANES];
    sim_read_lanes(warp, operand, bits);
    sim_decode_lanes(type->format, bits, part ? type->bits / 2 : 0, values);
    if (flush)
        flush_subnormals(type->format, values);
}

VECTORIZED void sim_round_floats(const Instr *instr, const PtxType *type, int part, double *values,
                                 uint64_t *bits) {
    int flags = instr->is.flags;
    if (flags & FLAG_SAT) {
        FOR_LANES (lane)
            values[lane] = values[lane] > 1 ? 1 : values[lane] > 0 ? values[lane] : 0;
    }
    if (flags & FLAG_RELU) {
        FOR_LANES (lane)
            values[lane] = values[lane] <= 0 ? 0 : values[lane];
    }
    // In a conversion, .ftz concerns f32 alone. It looks at the rounded result.
    if (flags & FLAG_FTZ && (type->format == &ptx_f32 || !instr->is.types[1])) {
        uint64_t rounded[LANES] = {0};
        sim_encode_lanes(type->format, values, instr->is.rounding, false, 0, rounded);
        sim_decode_lanes(type->format, rounded, 0, values);
        flush_subnormals(type->format, values);
    }
    sim_encode_lanes(type->format, values, instr->is.rounding, flags & FLAG_SATFINITE,
                     part ? type->bits / 2 : 0, bits);
}

uint64_t sim_combine_integers(Combine how, uint64_t old, uint64_t given, bool is_signed) {
    switch (how) {
    case COMBINE_AND:
        return old & given;
    case COMBINE_OR:
        return old | given;
    case COMBINE_XOR:
        return old ^ given;
    case COMBINE_ADD:
        return old + given;
    case COMBINE_MIN:
        return integer_less(old, given, is_signed) ? old : given;
    case COMBINE_MAX:
        return integer_less(old, given, is_signed) ? given : old;
    case COMBINE_INC:
        return old >= given ? 0 : old + 1;
    case COMBINE_DEC:
        return old == 0 || old > given ? given : old - 1;
    default:
        return given;
    }
}

void sim_do_nothing(Warp *warp, const Instr *instr) {
    (void)warp;
    (void)instr;
}
