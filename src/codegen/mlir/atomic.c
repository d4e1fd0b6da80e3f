// Atomic updates of global memory, an element at a time.
#include "codegen/mlir/reach.h"

#include <math.h>

typedef struct Update {
    Emitter *emitter;
    const Format *format;
    Math math;
    bool yields;
    Val pointer;
} Update;

static Type bits_type(const Format *format) {
    return format->bits == 16 ? I16 : format->bits == 32 ? I32 : I64;
}

// Gives the bits that were there, or `otherwise` unless `condition` holds.
static Val issue(const Update *update, const char *operation, Val condition, Val value,
                 Val otherwise) {
    Ir *ir = update->emitter->ir;
    Type type = bits_type(update->format);
    char letter = type == I16 ? 'h' : type == I32 ? 'r' : 'l';
    value = ir_bitcast(ir, value, type);
    if (!update->yields)
        return ir_effect(
            ir, VOID,
            ir_assembly(ir, arena_printf(ir->arena, "@$2 red.global.%s [$1], $0;", operation),
                        arena_printf(ir->arena, "%c,l,b", letter), true,
                        VALS(value, update->pointer, condition)));
    return ir_effect(
        ir, type,
        ir_assembly(ir, arena_printf(ir->arena, "@$3 atom.global.%s $0, [$2], $1;", operation),
                    arena_printf(ir->arena, "=%c,%c,l,b,0", letter, letter), true,
                    VALS(value, update->pointer, condition, otherwise)));
}

static const char *operation_name(const Update *update, Math math, bool is_signed) {
    static const char *const names[MATH_COUNT] = {[MATH_ADD] = "add", [MATH_MIN] = "min",
                                                  [MATH_MAX] = "max", [MATH_AND] = "and",
                                                  [MATH_OR] = "or",   [MATH_XOR] = "xor"};
    const Format *format = update->format;
    if (math == MATH_ADD && format_is_float(format))
        return arena_printf(update->emitter->arena, "add.%s%s", format->bits == 16 ? "noftz." : "",
                            format->name);
    char kind = math >= MATH_AND ? 'b' : is_signed && math != MATH_ADD ? 's' : 'u';
    return arena_printf(update->emitter->arena, "%s.%c%d", names[math], kind, format->bits);
}

// The bits of positive floats order as signed integers do, and those of negative ones the other way
// round as unsigned ones.
static Val order_floats(const Update *update, Val valid, Val value) {
    Ir *ir = update->emitter->ir;
    Val idle = ir_real(ir, value->type, update->math == MATH_MAX ? -INFINITY : INFINITY);
    value = emit_math(update->emitter, update->math, update->format, (Val[]){value, idle});
    Val old = ir_integer(ir, bits_type(update->format), 0);
    Val bits = ir_bitcast(ir, value, old->type), zero = old;
    Math opposite = update->math == MATH_MAX ? MATH_MIN : MATH_MAX;
    old = issue(update, operation_name(update, update->math, true),
                ir_and(ir, valid, ir_compare(ir, SGE, bits, zero)), value, old);
    return issue(update, operation_name(update, opposite, false),
                 ir_and(ir, valid, ir_compare(ir, SLT, bits, zero)), value, old);
}

// For 16-bit floats without an instruction. The first attempt guesses that the element is 0.
static Val compare_and_swap(const Update *update, Val valid, Val value) {
    Ir *ir = update->emitter->ir;
    Val zero = ir_i32(ir, 0);
    IrControl loop = ir_for(ir, zero, zero, INT32_MAX, 2, (Val[]){valid, ir_integer(ir, I16, 0)});
    loop.is_endless = true;
    loop.proceeds = loop.carried[0];
    Val expected = loop.carried[1], operands[] = {ir_bitcast(ir, expected, value->type), value};
    Val wanted =
        ir_bitcast(ir, emit_math(update->emitter, update->math, update->format, operands), I16);
    Val found = ir_effect(ir, I16,
                          ir_assembly(ir, "atom.global.cas.b16 $0, [$1], $2, $3;", "=h,l,h,h", true,
                                      VALS(update->pointer, expected, wanted)));
    ir_end_for(ir, &loop, (Val[]){ir_compare(ir, NE, found, expected), found});
    synchronize_warp(ir);
    return loop.carried[1];
}

static Val update_element(const Update *update, Val valid, Val value) {
    const Format *format = update->format;
    bool adds = update->math == MATH_ADD;
    if (format->bits == 16 &&
        (!adds ||
         (format == FORMAT(BF16) && !target_has(update->emitter->target, FEATURE_BF16_ATOMICS))))
        return compare_and_swap(update, valid, value);
    if (format_is_float(format) && !adds)
        return order_floats(update, valid, value);
    return issue(update, operation_name(update, update->math, format->kind == KIND_SIGNED), valid,
                 value, ir_integer(update->emitter->ir, bits_type(format), 0));
}

void emit_atomic(Emitter *emitter, Tile *tile) {
    Ir *ir = emitter->ir;
    const Node *node = tile->node;
    FOR_SUBSETS (coord, tile->registers) {
        if (!shape_holds(&node->shape, coord))
            continue;
        Reach reach = reach_run(emitter, tile, coord, false);
        Val value = tile_value(emitter, tile->inputs[0], coord);
        Update update = {emitter, node->format, node->place->atomic->combine,
                         node_yields_previous(node), reach.pointer};
        Val old = update_element(
            &update, ir_and(ir, reach.valid, thread_acts(emitter, &node->layout)), value);
        if (update.yields)
            tile_set(tile, coord, (Element){ir_bitcast(ir, old, value->type), UNPACKED});
    }
}
