// Between elements and the words that hold them. Integers of up to 32 bits and the codes of narrow
// floats are carried as i32, properly extended.
#include "codegen/mlir/emitter.h"

Val wrap_integer(Ir *ir, Val value, const Format *format) {
    int unused = 32 - format->bits;
    if (unused <= 0 || format->kind == KIND_BOOL)
        return value;
    if (format->kind == KIND_SIGNED)
        return ir_shift_right_signed(ir, ir_shift(ir, value, unused), unused);
    return ir_mask(ir, value, (1 << format->bits) - 1);
}

Val element_value(Ir *ir, Element element, const Format *format) {
    Type type = type_of_format(format);
    if (element.shift == UNPACKED)
        return element.value;
    if (type == F16 || type == BF16)
        return ir_extract(ir, ir_bitcast(ir, element.value, type == F16 ? F16X2 : BF16X2),
                          element.shift / 16, type);
    Val field = ir_shift(ir, element.value, -element.shift);
    if (type == I1)
        return ir_compare(ir, NE, ir_mask(ir, field, 0xFF), ir_i32(ir, 0));
    return type == F32 ? ir_bitcast(ir, field, F32) : wrap_integer(ir, field, format);
}

Element element_field(Ir *ir, Element element) {
    Val value = element.value;
    if (element.shift != UNPACKED)
        return element;
    if (value->type == F16 || value->type == BF16)
        value = ir_bitcast(ir, value, I16);
    if (value->type == F32)
        value = ir_bitcast(ir, value, I32);
    return (Element){ir_resize(ir, value, I32, false), 0};
}

// The selector nibbles that pick a field's bytes from one of prmt's two words.
static int byte_selector(Element field, int bytes, int word) {
    int selector = 0;
    for (int i = 0; i < bytes; i++)
        selector |= (4 * word + field.shift / 8 + i) << 4 * i;
    return selector;
}

Element join_fields(Ir *ir, const Element *fields, int count, int bits) {
    if (count == 1)
        return fields[0];
    int low_count = (count + 1) / 2, low_bits = low_count * bits;
    int high_bits = (count - low_count) * bits;
    Element low = join_fields(ir, fields, low_count, bits);
    Element high = join_fields(ir, fields + low_count, count - low_count, bits);
    if (low.value == high.value && high.shift == low.shift + low_bits)
        return low;
    // ptxas merges this form into the conversions that make the halves.
    Val halves[] = {low.value->narrower, high.value->narrower};
    if (low_bits == 16 && !low.shift && !high.shift && halves[0] && halves[1] &&
        halves[0]->type == I16 && halves[1]->type == I16)
        return (Element){ir_bitcast(ir, ir_vector(ir, I16X2, 2, halves), I32), 0};
    if ((low_bits | high_bits | low.shift | high.shift) % 8 == 0) {
        int selector = byte_selector(low, low_bits / 8, 0) | byte_selector(high, high_bits / 8, 1)
                                                                 << low_bits / 2;
        return (Element){ir_permute(ir, low.value, high.value, selector), 0};
    }
    Val below = ir_mask(ir, ir_shift(ir, low.value, -low.shift), (1 << low_bits) - 1);
    Val above = ir_shift(ir, ir_shift(ir, high.value, -high.shift), low_bits);
    return (Element){ir_or(ir, below, above), 0};
}
