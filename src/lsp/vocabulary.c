#include "lsp/vocabulary.h"

#include <string.h>

const Clause vocabulary_clauses[] = {
    {"delivery", SITE_OPERAND, true, "strided tma", "How the operand reaches shared memory."},
    {"leaf", SITE_OPERAND | SITE_ACCUMULATOR, true,
     "memory cmma mma mma(manual) mma(ldmatrix) wgmma tcgen05",
     "The kind of instruction that multiplies."},
    {"until", SITE_OPERAND, true, "load read mma", "Where the quantized form ends."},
    {"promote", SITE_OPERAND | SITE_ACCUMULATOR, false, "true false",
     "`false` lets FP8 products be summed with few bits throughout."},
    {"mix", SITE_OPERAND, false, "true false",
     "`true` says that its blocks are meant to differ from the other operand's."},
    {"store", SITE_ACCUMULATOR, true, "manual stmatrix", "How the accumulator leaves registers."},
    {"warps", SITE_GRID, false, "1 2 4 8 12 16 32", "The computing warps of each block."},
    {"order", SITE_GRID, false, "2 4 8 16",
     "Blocks go down bands of this many steps, so that neighbours share operands in L2."},
    {"persistent", SITE_GRID, false, "true false",
     "Only as many blocks as the GPU holds are launched, and each takes many steps."},
    {"cluster", SITE_GRID, false, "1 2 4 8",
     "This many blocks run as a cluster, and share the tiles that they all load."},
    {"stages", SITE_LOOP, false, "1 2 3 4 5 6 7 8", "How many steps are in shared memory at once."},
    {"parts", SITE_LOOP, false, "1 2 4 8 16", "How many blocks share out the steps."},
    {"global", SITE_TARGET, false, NULL, "The GPU's memory, such as `80 GiB`."},
    {"shared", SITE_TARGET, false, NULL, "The shared memory that a block may use."},
    {"block", SITE_SCALE, false, NULL, "The neighbours that share a scale: `16` or `[128, 128]`."},
    {"inverse", SITE_SCALE, false, NULL, "The scale divides."},
    {"layout", SITE_SCALE, true, "plain swizzled transposed repacked",
     "How the planes lie in memory."},
    {"zero", SITE_SCALE, false, NULL, "The zero point: `8`, a plane `u4`, or `u4 + 1`."},
    {"recipe", SITE_CALL, true, "amax nvfp4 round_up floor", "How a block's scale is computed."},
    {0},
};

static const struct {
    const char *clause, *word, *summary;
} words[] = {
    {"", "kernel", "A function that is launched on the GPU. Its `<M, N>` are run-time extents."},
    {"", "fn", "A function, inlined at each call."},
    {"", "format", "A record of fields, and the meaning of each of its positions."},
    {"", "Planar", "`Planar<FORMAT>`: the same records, with a plane for each field."},
    {"", "bytes", "The records as they are stored."},
    {"", "var", "In a grid, a tile that can change. Outside, a tensor in the workspace."},
    {"", "grid", "Spreads the steps of its windows over thread blocks."},
    {"", "for", "Walks the steps of a window in order."},
    {"", "while", "Repeats its block while a scalar condition holds."},
    {"", "break", "Ends the innermost loop."},
    {"", "none", "Leaves out an argument whose parameter has a default."},
    {"", "merge", "How two parts of the loop combine, so that they may run on different blocks."},
    {"", "atomic", "Updates a tensor that other blocks update as well, and gives the old values."},
    {"", "as", "Converts. A scaled tile gives its meaning, `(value - zero) * scale`."},
    {"", "mut", "The tensor may be written. It aliases no other."},
    {"", "Tensor", "`Tensor<format, [shape], Scale<...>...>`: a tensor in memory, or a tile."},
    {"", "Scale", "`Scale<format, block: length>`: the tensor means `(value - zero) * scale`."},
    {"", "Window", "A parameter that takes a window."},
    {"", "aligned", "Promises aligned bases and strides, and drops the general entry."},
    {"", "T", "The last two axes, swapped."},
    {"", "values", "The stored codes."},
    {"", "scales", "The plane of scales."},
    {"", "zeros", "The plane of zero points."},
    {"", "tensor_scale", "The one scale of the whole tensor."},
    {"", "start", "The first position of the window's step."},
    {"", "end", "One past the last live position of the window's step."},
    {"delivery", "strided", "Loads by the threads, which can decode."},
    {"delivery", "tma", "Copies by the tensor memory accelerator, which cannot decode."},
    {"leaf", "memory", "Plain multiply-add."},
    {"leaf", "cmma", "wmma."},
    {"leaf", "mma", "mma.sync."},
    {"leaf", "mma(manual)", "mma.sync, with reads that can decode."},
    {"leaf", "mma(ldmatrix)", "mma.sync, with fragment loads, which cannot decode."},
    {"leaf", "wgmma", "Hopper's warpgroup instructions."},
    {"leaf", "tcgen05", "Blackwell's instructions, which sum in tensor memory."},
    {"until", "load", "The load into the stage decodes, so the stage holds served values."},
    {"until", "read", "The stage keeps packed values, and the instruction's read decodes."},
    {"until", "mma", "The instruction consumes the format, and nothing decodes."},
    {"layout", "swizzled", "Tiled 128x4, and padded with zeros."},
    {"layout", "transposed", "Scales and zero points have their last two dimensions swapped."},
    {"layout", "repacked", "As `transposed`, and 4-bit integers lie as they decode fastest."},
    {"recipe", "amax", "amax / largest, rounded to nearest."},
    {"recipe", "nvfp4", "As `amax`, under a tensor scale."},
    {"recipe", "round_up", "The power of two at or above amax / largest."},
    {"recipe", "floor", "2^(floor(log2 amax) - floor(log2 largest))."},
    {0},
};

const Clause *clause_named(const char *name) {
    for (const Clause *clause = vocabulary_clauses; clause->name; clause++)
        if (strcmp(clause->name, name) == 0)
            return clause;
    return NULL;
}

const char *vocabulary_value_summary(const char *clause, const char *value) {
    for (int i = 0; words[i].word; i++)
        if (strcmp(words[i].clause, clause) == 0 && strcmp(words[i].word, value) == 0)
            return words[i].summary;
    return NULL;
}

const char *vocabulary_summary(const char *word) {
    const Clause *clause = clause_named(word);
    return clause ? clause->summary : vocabulary_value_summary("", word);
}
