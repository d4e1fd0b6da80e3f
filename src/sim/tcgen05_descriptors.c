// Decodes tcgen05's descriptors. They are plain registers that ptxas cannot check, and a bad one is
// undefined on a GPU, so every field is checked here.
#include "sim/memory.h"
#include "sim/tensor_memory.h"

#define MATRIX_FIELDS UINT64_C(0xe01fffff3fff3fff)
#define F8F6F4 {"e4m3", "e5m2", NULL, "e2m3", "e3m2", "e2m1"}

// `fields` has the bits of the instruction descriptor that the kind may set.
static const struct {
    int depth;
    uint32_t fields;
    const char *inputs[8], *sums[4];
} kinds[] = {
    [MMA_F16] = {16, 0xdf7fffb3, {"f16", "bf16"}, {"f16", "f32"}},
    [MMA_TF32] = {8, 0xdf7fffb3, {[2] = "tf32"}, {[1] = "f32"}},
    [MMA_F8F6F4] = {32, 0xdf7fffb3, F8F6F4, {"f16", "f32"}},
    [MMA_I8] = {32, 0xdf7f9fbb, {"u8", "s8"}, {[2] = "s32"}},
    [MMA_MXF8F6F4] = {32, 0x78ffffb0, F8F6F4},
    [MMA_MXF4] = {64, 0x78fe6fb0, {[1] = "e2m1"}},
    [MMA_MXF4NVF4] = {64, 0x78fe6fb0, {[1] = "e2m1"}},
};

static bool is_narrow(const PtxType *type) {
    return type->kind == KIND_FLOAT && format_bits(*type->format) < 8;
}

static const char *check_types(const MmaShape *shape, MmaKind kind) {
    if (!shape->types[0] || !shape->types[1] || !shape->sum_type)
        return "the kind has no such type of A, B or D";
    if (kind == MMA_F16 && shape->types[0] != shape->types[1])
        return "f16 and bf16 cannot be mixed";
    if (shape->types[0] == type_named("bf16") && shape->sum_type->bits == 16)
        return "bf16 needs an f32 accumulator";
    for (int i = 0; i < 2; i++) {
        if (shape->transposed[i] && is_narrow(shape->types[i]))
            return "FP6 and FP4 cannot be transposed";
        if (shape->transposed[i] && kind == MMA_TF32)
            return "transposed tf32 is not simulated";
        if (shape->scale_count && shape->scale_ids[i] % shape->scale_count)
            return "a scale id must be a multiple of the number of scales";
    }
    if (shape->scale_type == type_named("ue4m3") && shape->scale_count != 4)
        return "ue4m3 scales need .kind::mxf4nvf4 with blocks of 16";
    return NULL;
}

static const char *check_size(const MmaShape *shape, MmaKind kind, uint32_t m, uint32_t blocks) {
    uint32_t n = shape->columns;
    if (blocks == 2 && m != 256)
        return m == 128 ? "M = 128 on a pair of blocks is not simulated" : "M must be 128 or 256";
    if (blocks == 1 && m != 128 && (m != 64 || shape->scale_count))
        return shape->scale_count ? "M must be 128" : "M must be 64 or 128";
    if (!n || n > MAX_COLUMNS || n % (8 * blocks))
        return "N must be a multiple of 8, or of 16 on a pair of blocks, up to 256";
    bool coarse =
        (kind == MMA_I8 && (n > 32 || blocks == 2)) || (shape->transposed[1] && shape->depth == 32);
    if (coarse && n % (16 * blocks))
        return "with integers or a transposed 8-bit B, N must be a multiple of 16, or of 32 on a "
               "pair of blocks";
    return NULL;
}

MmaShape sim_decode_mma(Warp *warp, int lane, uint32_t descriptor) {
    const Instr *instr = warp->instr;
    MmaKind kind = instr->form->variant;
    uint32_t m = (descriptor >> 24 & 31) << 4, stray = descriptor & ~kinds[kind].fields;
    MmaShape shape = {
        .types = {type_named(kinds[kind].inputs[descriptor >> 7 & 7]),
                  type_named(kinds[kind].inputs[descriptor >> 10 & 7])},
        .sum_type = type_named(kinds[kind].sums[descriptor >> 4 & 3]),
        .transposed = {descriptor >> 15 & 1, descriptor >> 16 & 1},
        .negated = (descriptor >> 13 ^ descriptor >> 14) & 1,
        .saturated = descriptor >> 3 & 1,
        .rows = m / instr->is.cta_group,
        .columns = (descriptor >> 17 & 63) << 3,
        .depth = kinds[kind].depth,
    };
    if (kind >= MMA_MXF8F6F4) {
        shape.sum_type = type_named("f32");
        shape.scale_type = type_named(descriptor >> 23 & 1 ? "ue8m0" : "ue4m3");
        shape.scale_count = instr->is.scale_count ? instr->is.scale_count : shape.depth / 32;
        shape.scale_ids[0] = (int)(descriptor >> 29 & 3);
        shape.scale_ids[1] = (int)(descriptor >> 4 & 3);
    }
    if (stray)
        sim_fail(warp, lane, "bad instruction descriptor 0x%08x: bit %d must be 0", descriptor,
                 __builtin_ctz(stray));
    const char *problem = check_types(&shape, kind);
    problem = problem ? problem : check_size(&shape, kind, m, instr->is.cta_group);
    if (problem)
        sim_fail(warp, lane, "bad instruction descriptor 0x%08x (M = %u, N = %u): %s", descriptor,
                 m, shape.columns, problem);
    return shape;
}

SharedMatrix sim_decode_tensor_matrix(Warp *warp, int lane, const Operand *descriptor) {
    static const uint32_t widths[] = {16, 128, 64, 32};
    uint64_t bits = sim_lane_address(warp, descriptor, 0, lane), mode = bits >> 61;
    const char *problem = (bits >> 46 & 7) != 1 ? "bits 48:46 must be 1"
                          : mode == 1           ? "the swizzle of 32-byte atoms is not simulated"
                          : mode % 2            ? "swizzle modes 3, 5 and 7 do not exist"
                          : bits >> 52 & 1      ? "sm_100a has no absolute leading address"
                                                : NULL;
    if (problem)
        sim_fail(warp, lane, "bad matrix descriptor 0x%016llx: %s", (unsigned long long)bits,
                 problem);
    if (bits & ~MATRIX_FIELDS)
        sim_warn(warp, "a matrix descriptor has bits set outside its fields");
    if (!mode && bits & BASE_OFFSET_FIELD) { // as in Triton's copies of scales
        sim_warn(warp, "a base offset means nothing without a swizzle, and is ignored");
        bits &= ~BASE_OFFSET_FIELD;
    }
    return sim_matrix_from_descriptor(warp, bits, widths[mode / 2]);
}
