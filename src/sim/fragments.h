// Moves the fragments of mma.sync, which wgmma shares, between registers and a tile.
#pragma once

#include "sim/machine.h"
#include "sim/tensor_core.h"

// Unpacks A (two halves of eight rows) or B (one) into `matrix`, as [k][half][group].
void sim_unpack_operand(const Warp *warp, const Operand *registers, const PtxType *type, int depth,
                        int halves, float *matrix);
void sim_unpack_sums(const Warp *warp, const Operand *registers, MatrixTile *tile);
// Needs room for four rows, even where the sums fill two.
void sim_pack_sums(const MatrixTile *tile, bool saturate, Row *rows);

// Decodes a block scale. A ue4m3 with its top bit set is blamed on `lane`.
double sim_decode_scale(Warp *warp, int lane, const PtxType *type, uint8_t code);
// Fails if a word of FP6 or FP4 elements, one to a byte, has other bits set.
void sim_check_padding(Warp *warp, int lane, const PtxType *type, uint32_t word);
