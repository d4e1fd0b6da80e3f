// Two narrow codes to two 16-bit floats, exactly, and without the slow conversion unit.
//
// An integer goes into the low bits of a float whose last bit is worth 1, and a multiply-add takes
// that float away again. A float's fields are moved to where the wider format has them, which makes
// its subnormals come out right, and a multiply mends the bias.
#include "codegen/mlir/native.h"

#include <assert.h>
#include <math.h>

enum { SIGN_OF_BYTE = 8 };

typedef struct Decoding {
    Ir *ir;
    const Node *node;
    const Format *codes, *format;
    Type type;
    Element fields[2];
} Decoding;

static int64_t in_both_halves(int bits) {
    return (int64_t)bits * 0x10001;
}

// The bits of a number that is exact and normal, or zero, in the format.
static int half_bits(const Format *format, double value) {
    if (value == 0)
        return 0;
    int exponent = ilogb(value);
    int mantissa = (int)ldexp(ldexp(fabs(value), -exponent) - 1, format->mantissa_bits);
    return (value < 0) << 15 | (exponent + format_bias(format)) << format->mantissa_bits | mantissa;
}

static uint32_t pair_bits(const Decoding *d, double low, double high) {
    return half_bits(d->format, low) | (uint32_t)half_bits(d->format, high) << 16;
}

static Val pair_of(const Decoding *d, double low, double high) {
    return ir_bitcast(d->ir, ir_i32(d->ir, pair_bits(d, low, high)), d->type);
}

// An instruction takes only one constant, and ptxas would load a second before every use. Hidden
// behind a lane's own zero, it stays in a register.
Val held_constant(Ir *ir, uint32_t bits) {
    const char *ptx = arena_printf(ir->arena,
                                   "{ .reg .b32 below; mov.u32 below, %%lanemask_lt; mov.u32 $0, "
                                   "%%lanemask_eq; lop3.b32 $0, $0, below, %u, %d; }",
                                   bits, (LOP_A & LOP_B) | LOP_C);
    return ir_pure(ir, I32, ir_assembly(ir, ptx, "=r", false, 0, NULL));
}

// codes * factors + addend
static Val scale_pair(const Decoding *d, Val codes, const double *factors, Val addend) {
    Ir *ir = d->ir;
    Val factor = held_constant(ir, pair_bits(d, factors[0], factors[1]));
    return emit_fma(ir, ir_bitcast(ir, codes, d->type), ir_bitcast(ir, factor, d->type), addend);
}

static Val pair_math(const Decoding *d, const char *name, Val a, Val b) {
    return ir_pure(d->ir, d->type, SPEC(name, NULL, ir_bitcast(d->ir, a, d->type), b));
}

// Shifts a field's word so that the field starts a byte. Its neighbours share that shifted word.
static Element byte_aligned(Ir *ir, Element field) {
    return (Element){ir_shift(ir, field.value, -(field.shift % 8)), field.shift / 8 * 8};
}

// The two fields' bytes at the bottom of each half. `filler` is added to a byte's selector to make
// the one for the byte above it.
static Val bytes_in_halves(Ir *ir, const Element *fields, int filler) {
    int low = fields[0].shift / 8, high = 4 + fields[1].shift / 8;
    if (!filler && fields[0].value == fields[1].value && low == 0 && high == 6)
        return fields[0].value;
    return ir_permute(ir, fields[0].value, fields[1].value,
                      low | (low + filler) << 4 | high << 8 | (high + filler) << 12);
}

static Val decode_integers(Decoding *d, Val zeros) {
    Ir *ir = d->ir;
    int bits = d->codes->bits, mantissa_bits = d->format->mantissa_bits, mask = 0, flipped = 0;
    int bias = d->codes->kind == KIND_SIGNED ? 1 << (bits - 1) : 0; // a flipped sign bit adds it
    double unit = ldexp(1, mantissa_bits), factors[2], addends[2];
    for (int i = 0; i < 2; i++) {
        if (d->fields[i].shift % 8 + bits > min_i64(mantissa_bits, 8))
            d->fields[i] = byte_aligned(ir, d->fields[i]);
        int shift = d->fields[i].shift % 8;
        mask |= ((1 << bits) - 1) << (shift + 16 * i);
        flipped |= bias << (shift + 16 * i);
        factors[i] = ldexp(1, -shift);
        addends[i] = -(unit * factors[i] + bias + d->node->zero_offset);
    }
    Val magic = ir_i32(ir, in_both_halves(half_bits(d->format, unit)) | flipped);
    Val raised = ir_lop3(ir, bytes_in_halves(ir, d->fields, 0), ir_i32(ir, mask), magic,
                         (LOP_A & LOP_B) ^ LOP_C);
    Val addend = pair_of(d, addends[0], addends[1]);
    if (zeros)
        addend = pair_math(d, "llvm.fsub", addend, ir_bitcast(ir, zeros, d->type));
    if (factors[0] == 1 && factors[1] == 1)
        return pair_math(d, "llvm.fadd", raised, addend);
    return scale_pair(d, raised, factors, addend);
}

// Saves masking each pair: whole words are masked instead, which makes every code a subnormal. The
// multiply-add cannot scale those all the way up, so the plan has taken on the rest.
static Val decode_small_integers(Decoding *d, Val zeros) {
    Ir *ir = d->ir;
    int bits = d->codes->bits, bias = d->codes->kind == KIND_SIGNED ? 1 << (bits - 1) : 0;
    double unit = ldexp(1, -d->node->exponent), factors[2];
    assert(8 % bits == 0);                  // so that no code straddles two bytes
    if (d->fields[0].shift % 8 + bits == 8) // its bytes' signs must be 0, for prmt to copy
        d->fields[0] = byte_aligned(ir, d->fields[0]);
    for (int i = 0; i < 2; i++) {
        int64_t each_byte = (int64_t)0x01010101 << d->fields[i].shift % 8;
        d->fields[i].value =
            ir_lop3(ir, d->fields[i].value, ir_i32(ir, each_byte * ((1 << bits) - 1)),
                    ir_i32(ir, each_byte * bias), (LOP_A & LOP_B) ^ LOP_C);
        factors[i] = ldexp(unit / format_smallest(d->format), -(d->fields[i].shift % 8));
    }
    Val codes = ir_permute(ir, d->fields[0].value, d->fields[1].value,
                           SIGN_OF_BYTE * 0x1010 | d->fields[0].shift / 8 |
                               (4 + d->fields[1].shift / 8) << 8);
    double offset = -(bias + d->node->zero_offset) * unit;
    Val addend = pair_of(d, offset, offset);
    if (zeros)
        addend = emit_fma(ir, ir_bitcast(ir, zeros, d->type), pair_of(d, -unit, -unit), addend);
    return scale_pair(d, codes, factors, addend);
}

// Each code alone at the bottom of its half.
static Val isolated_codes(const Decoding *d) {
    Ir *ir = d->ir;
    Element fields[2];
    int bits = d->codes->bits;
    for (int i = 0; i < 2; i++) {
        fields[i] = byte_aligned(ir, d->fields[i]);
        // With its top bit clear, a byte's sign gives prmt the zero byte to put above it.
        if (bits < 8)
            fields[i].value = ir_mask(ir, fields[i].value, (int64_t)0x01010101 * ((1 << bits) - 1));
    }
    if (bits < 8)
        return bytes_in_halves(ir, fields, SIGN_OF_BYTE);
    if (fields[0].value != fields[1].value)
        return ir_mask(ir, bytes_in_halves(ir, fields, 0), in_both_halves(0xFF));
    return ir_permute(ir, fields[0].value, ir_i32(ir, 0),
                      0x4040 | fields[0].shift / 8 | fields[1].shift / 8 << 8);
}

// Makes the wider exponent all ones wherever the narrow one means NaN or infinity.
static Val widen_specials(const Decoding *d, Val magnitudes, Val placed) {
    Ir *ir = d->ir;
    int up = d->format->mantissa_bits - d->codes->mantissa_bits, top = up + d->codes->bits - 1;
    if (d->codes->specials == SPECIALS_NONE || top == 15)
        return placed;
    if (d->codes->specials == SPECIALS_FNUZ) { // only a magnitude of 0 does not carry into the sign
        Val carried = ir_plus(ir, magnitudes, in_both_halves(0x7FFF));
        Val nans = ir_lop3(ir, placed, carried, ir_i32(ir, in_both_halves(0x8000)),
                           LOP_A & ~LOP_B & LOP_C);
        return ir_add(ir, ir_times(ir, ir_shift(ir, nans, -15), 0x7FFF), placed);
    }
    int special_codes = d->codes->specials == SPECIALS_NAN ? 1 : 1 << d->codes->mantissa_bits;
    Val carried = ir_mask(ir, ir_plus(ir, magnitudes, in_both_halves(special_codes << up)),
                          in_both_halves(1 << top));
    return ir_add(ir, ir_times(ir, carried, (1 << (15 - top)) - 1), placed);
}

Val pick_bytes(Ir *ir, uint64_t table, Val selector) {
    return ir_permute_by(ir, held_constant(ir, (uint32_t)table),
                         ir_i32(ir, (uint32_t)(table >> 32)), selector);
}

// One byte of the value of each of four FP4 codes, with the sign bit set.
static Val look_up(const Decoding *d, Val magnitudes, int byte) {
    uint64_t table = 0;
    for (int code = 0; code < 8; code++) {
        double value = code < 2 ? code / 2.0 : ldexp(2 + code % 2, code / 2 - 2);
        uint64_t bits = half_bits(d->format, value) | 0x8000;
        table |= (bits >> 8 * byte & 0xFF) << 8 * code;
    }
    return table ? pick_bytes(d->ir, table, magnitudes) : ir_i32(d->ir, 0);
}

// Four FP4 codes side by side are a selector for prmt, so two pairs share its lookups. A code's
// sign makes prmt give 0 in place of a positive byte, which tells whose sign bit to clear.
static Val decode_by_table(const Decoding *d) {
    Ir *ir = d->ir;
    Element first = d->fields[0];
    Val codes = ir_shift(ir, first.value, -(first.shift & 16));
    Val magnitudes = ir_shift(ir, ir_mask(ir, first.value, 0x77777777), -(first.shift & 16));
    Val positive = pick_bytes(ir, 0x4040404040404040, codes);
    Val high = ir_add(ir, ir_times(ir, positive, -2), look_up(d, magnitudes, 1));
    return ir_permute(ir, look_up(d, magnitudes, 0), high, first.shift & 8 ? 0x7362 : 0x5140);
}

static bool suits_table(const Decoding *d) {
    const Element *fields = d->fields;
    return d->codes->bits == 4 && !d->node->exponent && fields[0].value == fields[1].value &&
           fields[0].value->most > UINT8_MAX && fields[0].shift % 8 == 0 &&
           fields[1].shift == fields[0].shift + 4;
}

static Val decode_floats(const Decoding *d) {
    Ir *ir = d->ir;
    if (suits_table(d))
        return decode_by_table(d);
    int bits = d->codes->bits, up = d->format->mantissa_bits - d->codes->mantissa_bits;
    int to_sign = 16 - bits, magnitude = ((1 << (bits - 1)) - 1) << up;
    Val codes = isolated_codes(d), placed;
    if (to_sign == up) {
        placed = ir_shift(ir, codes, up);
    } else if (to_sign - up >=
               bits) { // the two shifted copies do not overlap: one multiply makes both
        placed = ir_mask(ir, ir_times(ir, codes, (1 << up) + (1 << to_sign)),
                         in_both_halves(0x8000 | magnitude));
    } else {
        Val magnitudes = ir_mask(ir, ir_shift(ir, codes, up), in_both_halves(magnitude));
        placed = ir_lop3(ir, ir_shift(ir, codes, to_sign), ir_i32(ir, in_both_halves(0x8000)),
                         magnitudes, (LOP_A & LOP_B) | LOP_C);
        placed = widen_specials(d, magnitudes, placed);
    }
    double factor = ldexp(1, format_bias(d->format) - format_bias(d->codes) - d->node->exponent);
    return factor == 1 ? placed : pair_math(d, "llvm.fmul", placed, pair_of(d, factor, factor));
}

// Code 0 is the subnormal 2^-127. Code 255 lands on infinity, which times 0 is the NaN that it
// means.
static Val decode_powers(const Decoding *d) {
    Ir *ir = d->ir;
    Val placed = ir_shift(ir, isolated_codes(d), d->format->mantissa_bits);
    Val least =
        ir_bitcast(ir, ir_i32(ir, in_both_halves(1 << (d->format->mantissa_bits - 1))), d->type);
    Val power = pair_math(d, "llvm.intr.maxnum", placed, least);
    return emit_fma(ir, power, pair_of(d, 0, 0), power);
}

static Val decode_natively(const Decoding *d, const NativeConversion *native) {
    Ir *ir = d->ir;
    Element fields[2];
    for (int i = 0; i < 2; i++) {
        fields[i] = d->fields[i];
        if (d->codes->bits == 6) // the instruction wants the rest of the byte clear
            fields[i] = (Element){element_value(ir, fields[i], d->codes), 0};
    }
    Element both = join_fields(ir, fields, 2, native->field_bits);
    Val source = ir_resize(ir, ir_shift(ir, both.value, -both.shift),
                           native->field_bits == 4 ? I8 : I16, false);
    if (source->type == I16)
        source = ir_bitcast(ir, source, I8X2);
    const char *attributes = arena_printf(ir->arena, "srcType = %s", d->codes->mlir);
    return ir_pure(ir, d->type, SPEC(native->decode, attributes, source));
}

Val emit_decode(Emitter *emitter, const Tile *tile, const Coord *coords) {
    Ir *ir = emitter->ir;
    const Node *node = tile->node;
    Decoding d = {ir, node, node->inputs[0]->format, node->format,
                  node->format == FORMAT(F16) ? F16X2 : BF16X2};
    for (int i = 0; i < 2; i++)
        d.fields[i] = element_field(ir, tile_element(emitter, tile->inputs[0], coords[i]));
    bool native_format = d.format == (d.codes->mantissa_bits ? FORMAT(F16) : FORMAT(BF16));
    const NativeConversion *native = native_format ? use_native_conversion(emitter, d.codes) : NULL;
    Val zeros =
        node->input_count > 1 ? tile_pair(emitter, tile->inputs[1], coords[0], coords[1]) : NULL;
    Val pair;
    if (format_is_integer(d.codes))
        pair = node->exponent ? decode_small_integers(&d, zeros) : decode_integers(&d, zeros);
    else if (native)
        pair = decode_natively(&d, native);
    else
        pair = d.codes->mantissa_bits ? decode_floats(&d) : decode_powers(&d);
    return ir_bitcast(ir, pair, I32);
}
