// Spells out what a scaled tile means, as plain operations on tiles of its planes. A scale tile
// lacks the bits that count positions within a block, so it broadcasts like any other.
#include "plan/select/lower.h"

#include <math.h>
#include <stdlib.h>

const Op *underlying_load(const Op *op) {
    while (op->kind == OP_VIEW || op->kind == OP_RENAME || op->kind == OP_TRANSFER)
        op = op->operands[0];
    return op->kind == OP_LOAD ? op : NULL;
}

// As it is stored.
static Node *plane_of_load(Lowering *lowering, const Op *op, PlaneRole role, Via via) {
    Graph *graph = lowering->graph;
    OpInfo *info = &lowering->ops[op->id];
    const Reuse *reuse = &info->reuse;
    if (reuse->same)
        return plane_of_load(lowering, reuse->same, role, via);
    if (reuse->is_plain_operand && reuse->is_computed_on && via == VIA_DIRECT &&
        role == PLANE_VALUES)
        via = VIA_SHARED;
    int plane = op->access.plane;
    if (plane == ALL_PLANES)
        plane = tensor_plane_index(&op->access.param->type, role);
    if (plane < 0)
        return NULL;
    if (role == PLANE_VALUES && format_is_bit_stream(op->type.element))
        return bit_stream_tile(lowering, op, via);
    if (via == VIA_COUNT)
        return load_plane(lowering, op, plane);
    if (op->type.rank > 0 && !info->is_index &&
        lowering->ops[info->site.region->op->id].stages_loads)
        via = VIA_SHARED;
    if (!info->planes[via][plane] && role != PLANE_VALUES)
        info->planes[via][plane] = straddling_tile(lowering, op, plane, via);
    if (info->planes[via][plane])
        return info->planes[via][plane];
    if (!info->planes[VIA_DIRECT][plane]) {
        Site site = graph->site;
        graph->site = info->site;
        info->planes[VIA_DIRECT][plane] =
            load_plane(lowering, reuse->early ? reuse->early : op, plane);
        if (reuse->whole && role == PLANE_VALUES)
            info->planes[VIA_DIRECT][plane]->staged = part_of_stage(lowering, op);
        info->planes[VIA_DIRECT][plane]->span = op->span;
        hoist_invariant(lowering, op, info->planes[VIA_DIRECT][plane]);
        graph->site = site;
    }
    if (role == PLANE_TENSOR_SCALE)
        via = VIA_DIRECT;
    if (!info->planes[via][plane])
        info->planes[via][plane] = node_share(graph, info->planes[VIA_DIRECT][plane]);
    return info->planes[via][plane];
}

Node *values_load(Lowering *lowering, const Op *load) {
    if (record_of(load) || format_is_bit_stream(load->type.element))
        return record_main_load(lowering, load);
    Node *node = node_unrenamed(plane_of_load(lowering, load, PLANE_VALUES, VIA_DIRECT));
    return node->kind == NODE_SHARED ? node->inputs[0] : node;
}

Node *as_viewed(Lowering *lowering, const Op *op, Node *tile) {
    if (op->kind == OP_LOAD || !tile)
        return tile;
    tile = as_viewed(lowering, op->operands[0], tile);
    if (op->kind != OP_RENAME)
        return tile;
    Shape from = lower_shape(lowering, &op->operands[0]->type);
    Shape to = lower_shape(lowering, &op->type);
    return node_rename(lowering->graph, tile, &from, &to);
}

Via via_of_view(const Op *op, Via via) {
    for (; op->kind != OP_LOAD; op = op->operands[0])
        via = op->kind == OP_TRANSFER && via == VIA_DIRECT ? VIA_SHARED : via;
    return via;
}

Node *plane_tile(Lowering *lowering, const Op *op, PlaneRole role, Via via) {
    Node *stored = plane_of_load(lowering, underlying_load(op), role, via_of_view(op, via));
    if (!stored)
        return NULL;
    const Node *load = node_unrenamed(stored);
    load = load->kind == NODE_SHARED ? load->inputs[0] : load;
    return as_viewed(lowering, op,
                     load->place ? in_own_order(lowering, load->place, stored) : stored);
}

static const Scale *scale_with_role(const Op *op, PlaneRole role) {
    const TensorType *type = &op->scaled->access.param->type;
    return &type->scales[role == PLANE_TENSOR_SCALE ? type->scale_count - 1 : 0];
}

Node *scale_factor(Lowering *lowering, const Op *op, PlaneRole role, Via via) {
    Graph *graph = lowering->graph;
    if (record_of(op))
        return record_factor(lowering, op, via);
    Node *scale = plane_tile(lowering, op, role, via);
    if (!scale)
        return NULL;
    scale = node_convert(graph, scale, FORMAT(F32));
    if (!scale_with_role(op, role)->inverse)
        return scale;
    // A dead block's scale reads as 0, and must not turn its zeros into NaN.
    Node *zero = node_zero(graph, FORMAT(F32)), *one = node_real(graph, FORMAT(F32), 1);
    return node_select(graph, node_math(graph, MATH_EQ, scale, zero), zero,
                       node_math(graph, MATH_DIV_EXACT, one, scale));
}

// NODE_DECODE folds the zero point into one constant, which must be exact in the format.
static bool can_fold_zero(const Format *codes, const Scale *scale, const Format *format) {
    const Format *zeros = scale->zero_format;
    double most = -codes->lowest + abs(scale->zero_offset) + (zeros ? zeros->largest + 1 : 0);
    return format_is_integer(codes) && can_decode(codes, format) &&
           (!zeros || format_is_integer(zeros)) && most <= ldexp(1, format->mantissa_bits);
}

// value - zero: in `format` if that is exact, and otherwise in f32.
static Node *centred(Lowering *lowering, const Op *op, const Format *format, Via via) {
    Graph *graph = lowering->graph;
    const Scale *scale = &op->scaled->access.param->type.scales[0];
    Node *codes = plane_tile(lowering, op, PLANE_VALUES, via);
    Node *zeros = plane_tile(lowering, op, PLANE_ZEROS, via);
    if (!zeros && !scale->zero_offset)
        return node_convert(graph, codes,
                            format_holds(format, codes->format) ? format : FORMAT(F32));
    if (can_fold_zero(codes->format, scale, format))
        return node_decode(graph, codes, format, zeros ? node_convert(graph, zeros, format) : NULL,
                           scale->zero_offset);
    Node *zero = node_real(graph, FORMAT(F32), scale->zero_offset);
    if (zeros)
        zero = node_math(graph, MATH_ADD, node_convert(graph, zeros, FORMAT(F32)), zero);
    return node_math(graph, MATH_SUB, node_convert(graph, codes, FORMAT(F32)), zero);
}

Node *zero_outside(Lowering *lowering, const Op *op, Node *value) {
    Node *inside = as_viewed(lowering, op, access_inside(lowering, underlying_load(op)));
    if (!inside)
        return value;
    return node_select(lowering->graph, inside, value, node_zero(lowering->graph, value->format));
}

// Moving a narrow float's bits into bf16 leaves it too small by the difference of their biases.
// Mending that costs a multiply for each pair of values, so the scale absorbs what it has room for,
// and the caller takes the rest.
static Node *absorb_bias(Graph *graph, Node *decode, Node *scale, const Format *scale_format,
                         int *exponent) {
    const Format *codes = decode->inputs[0]->format, *format = decode->format;
    int gap = format_bias(format) - format_bias(codes);
    int room = ilogb(format->largest) - ilogb(scale_format->largest) - 1;
    if (gap - room > 16)
        return scale;
    decode->exponent = gap;
    *exponent = max_i64(gap - room, 0);
    return node_math(graph, MATH_MUL, scale, node_real(graph, format, ldexp(1, gap - *exponent)));
}

static Node *shrunk(Graph *graph, Node *factor, int exponent) {
    Node *power = node_real(graph, factor->format, ldexp(1, -exponent));
    return exponent ? node_math(graph, MATH_MUL, factor, power) : factor;
}

static Node *apply_block_scale(Lowering *lowering, const Op *op, Node *values, const Format *served,
                               Via via, int *exponent) {
    Graph *graph = lowering->graph;
    const Scale *scale = scale_with_role(op, PLANE_SCALES);
    const Format *format = values->format;
    int shrink = serving_exponent(&op->scaled->access.param->type, served);
    if (shrink && exponent)
        *exponent = shrink;
    if (scale->inverse || !format_holds(format, scale->format))
        return node_math(graph, MATH_MUL, node_convert(graph, values, FORMAT(F32)),
                         shrunk(graph, scale_factor(lowering, op, PLANE_SCALES, via), shrink));
    Node *factor = node_convert(graph, plane_tile(lowering, op, PLANE_SCALES, via), format);
    factor = shrunk(graph, factor, shrink);
    if (exponent && format == FORMAT(BF16) && values->kind == NODE_DECODE &&
        format_is_float(values->inputs[0]->format))
        factor = absorb_bias(graph, values, factor, scale->format, exponent);
    return node_math(graph, MATH_MUL, values, factor);
}

Node *widened_values(Lowering *lowering, const Op *op, const Format *byte, Via via) {
    Graph *graph = lowering->graph;
    const Scale *scale = op->scaled ? op->scaled->access.param->type.scales : &(Scale){0};
    Node *codes =
        op->scaled ? plane_tile(lowering, op, PLANE_VALUES, via) : lower_value(lowering, op, via);
    if (codes->format->bits <= MOST_PERMUTED_BITS && !scale->zero_format) {
        Table *table = table_of_codes(graph->arena, codes->format, byte);
        for (int code = 0; code < table->count; code++)
            ((double *)table->entries)[code] -= scale->zero_offset;
        return node_look_up(graph, codes, table);
    }
    if (!scale_has_zero(scale))
        return node_convert(graph, codes, byte);
    Node *zero = node_i32(graph, scale->zero_offset);
    if (scale->zero_format)
        zero =
            node_math(graph, MATH_ADD, zero,
                      node_convert(graph, plane_tile(lowering, op, PLANE_ZEROS, via), FORMAT(I32)));
    return node_convert(
        graph, node_math(graph, MATH_SUB, node_convert(graph, codes, FORMAT(I32)), zero), byte);
}

Node *served_values(Lowering *lowering, const Op *op, const Format *format, bool scaled, Via via,
                    int *exponent) {
    if (record_of(op))
        return record_values(lowering, op, format, scaled, via);
    const TensorType *type = &op->scaled->access.param->type;
    const Scale *scale = &type->scales[0];
    bool widens = format->bits == 8 && type->element != format;
    Node *values =
        widens ? widened_values(lowering, op, format, via) : centred(lowering, op, format, via);
    // Two neighbours in one byte decode faster to just above the subnormals.
    bool share_bytes = format_is_integer(type->element) && type->element->bits < 8 &&
                       !format_is_bit_stream(type->element) && !tensor_is_repacked(type);
    if (scaled)
        values = apply_block_scale(lowering, op, values, format, via, exponent);
    else if (exponent && values->kind == NODE_DECODE && share_bytes)
        *exponent = values->exponent = -ilogb(format_smallest(format)) - ilogb(format->largest);
    values = node_convert(lowering->graph, values, format);
    // Outside the tensor a code reads as 0, which a zero point would turn into a value.
    return scale_has_zero(scale) ? zero_outside(lowering, op, values) : values;
}

Node *lower_meaning(Lowering *lowering, const Op *op, const Format *format, Via via) {
    Graph *graph = lowering->graph;
    const TensorType *type = &op->scaled->access.param->type;
    Shape shape = lower_shape(lowering, &op->type);
    if (record_of(op))
        return node_broadcast(
            graph, node_convert(graph, record_meaning_tile(lowering, op, via), format), &shape);
    const Scale *first = &type->scales[0];
    // One multiply in a 16-bit format rounds exactly as the product in f32 would.
    bool direct = type->scale_count == 1 && !first->inverse && format_is_float(format) &&
                  format->bits == 16 && format_holds(format, first->format);
    Node *value = centred(lowering, op, direct ? format : FORMAT(F32), via);
    for (int i = 0; i < type->scale_count; i++) {
        PlaneRole role = i > 0 || type->scales[i].per_tensor ? PLANE_TENSOR_SCALE : PLANE_SCALES;
        Node *scale = node_convert(graph, plane_tile(lowering, op, role, via), value->format);
        int multiply = value->format == FORMAT(F32) ? MATH_MUL_UNFUSED : MATH_MUL;
        value = node_math(graph, type->scales[i].inverse ? MATH_DIV_EXACT : multiply, value, scale);
    }
    value = node_convert(graph, zero_outside(lowering, op, value), format);
    return node_broadcast(graph, value, &shape);
}
