// Reduces within a warp: first over a thread's own registers, then by butterfly shuffles, which
// leave the same result in every lane that took part.
#include "codegen/mlir/emitter.h"

static Val shuffle_word(Ir *ir, Val word, int lanes) {
    return ir_effect(ir, I32,
                     SPEC("nvvm.shfl.sync", "kind = #nvvm<shfl_kind bfly>", ir_i32(ir, -1), word,
                          ir_i32(ir, lanes), ir_i32(ir, WARP_SIZE - 1)));
}

static Val shuffle(Ir *ir, Val value, const Format *format, int lanes) {
    if (format->bits < 64) {
        Val word = shuffle_word(ir, element_field(ir, (Element){value, UNPACKED}).value, lanes);
        return element_value(ir, (Element){word, 0}, format);
    }
    Val words[2];
    for (int i = 0; i < 2; i++)
        words[i] = shuffle_word(ir, ir_extract(ir, ir_bitcast(ir, value, I32X2), i, I32), lanes);
    return ir_bitcast(ir, ir_vector(ir, I32X2, 2, words), value->type);
}

// Both lanes must round alike, so their add may not fuse with a multiply before it.
static Val combine(Emitter *emitter, const Node *node, Val a, Val b) {
    if (node->math == MATH_ADD && format_is_float(node->format))
        return ir_pure(emitter->ir, a->type, SPEC("llvm.fadd", NULL, a, b));
    return emit_math(emitter, node->math, node->format, (Val[]){a, b});
}

void emit_reduce(Emitter *emitter, Tile *tile) {
    const Node *node = tile->node, *source = node->inputs[0];
    Coord reduced = source->shape.mask & ~node->shape.mask;
    FOR_SUBSETS (output, tile->registers) {
        if (!shape_holds(&node->shape, output))
            continue;
        Val result = tile_value(emitter, tile->inputs[0], output);
        FOR_SUBSETS (own, node_register_bits(source) & reduced) {
            if (!own || !shape_holds(&source->shape, output | own))
                continue;
            Val next = tile_value(emitter, tile->inputs[0], output | own);
            result = emit_math(emitter, node->math, node->format, (Val[]){result, next});
        }
        for (int i = 0; i < LANE_BITS; i++) {
            if (!(source->layout.thread[i] & reduced))
                continue;
            Val other = shuffle(emitter->ir, result, node->format, 1 << i);
            result = combine(emitter, node, result, other);
        }
        tile_set(tile, output, (Element){result, UNPACKED});
    }
}
