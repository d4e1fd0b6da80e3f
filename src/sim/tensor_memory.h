// Tensor memory: 128 lanes by 512 columns of words. An address is lane << 16 | column.
#pragma once

#include "sim/shared_matrix.h"

enum { TENSOR_LANES = 128, TENSOR_COLUMNS = 512, ALLOCATION_UNIT = 32 };
// Every instruction touches whole bands of 16 lanes, so a cell is one column of a band.
enum { BAND_LANES = 16, BAND_COUNT = 8, ALL_BANDS = 0xff, KEPT_READS = 4 };

#define SM_100A (100 | ONE_FAMILY)
#define CTA_GROUP "cta_group::1|cta_group::2"

typedef enum TensorOp { TENSOR_LD, TENSOR_ST, TENSOR_CP, TENSOR_MMA, TENSOR_FREE } TensorOp;

typedef struct TensorUse {
    const Instr *instr; // NULL if there was none
    uint32_t time;
    uint32_t chain; // in an mma's accumulator: its address and shape
    uint16_t warp;  // in the cluster
    uint8_t lane;
    TensorOp op;
} TensorUse;

typedef struct TensorCell {
    TensorUse write, reads[KEPT_READS];
} TensorCell;

typedef struct Allocation {
    const Instr *instr;
    uint32_t columns;
} Allocation;

struct TensorMemory {
    uint32_t words[TENSOR_COLUMNS][TENSOR_LANES];
    TensorCell cells[TENSOR_COLUMNS][BAND_COUNT];

    // From here on, it is cleared for each block.
    uint32_t taken;                                           // a mask of allocation units
    Allocation allocations[TENSOR_COLUMNS / ALLOCATION_UNIT]; // by first unit
    uint32_t last_size;
    const Instr *relinquished, *first_grouped;
};

// One instruction's access to some columns of some bands.
typedef struct TensorAccess {
    Warp *warp;
    int lane; // the issuing one, or -1 for the whole warp
    TensorOp op;
    Block *owner;
    uint32_t bands, column, columns;
    bool reads, writes;
    uint32_t chain;
} TensorAccess;

// tensor_order.c. Checks an access for bounds and races, and records it.
void sim_tensor_touch(const TensorAccess *access);

// tensor_memory.c
// Lists the one or two blocks that an instruction's .cta_group names, and returns their number.
int sim_tensor_blocks(Warp *warp, int lane, Block *blocks[2]);
// Reads an address operand, whose lane must be 0 or `other_lane`.
uint32_t sim_tensor_address(Warp *warp, int lane, const Operand *operand, int64_t offset,
                            uint32_t other_lane);

// tcgen05_descriptors.c
typedef enum MmaKind {
    MMA_F16,
    MMA_TF32,
    MMA_F8F6F4,
    MMA_I8,
    MMA_MXF8F6F4,
    MMA_MXF4,
    MMA_MXF4NVF4
} MmaKind;

// What an instruction descriptor says. The pairs are for A and B.
typedef struct MmaShape {
    const PtxType *types[2], *sum_type, *scale_type;
    bool transposed[2], negated, saturated;
    uint32_t rows, columns; // rows in each block
    int depth, scale_count, scale_ids[2];
} MmaShape;

MmaShape sim_decode_mma(Warp *warp, int lane, uint32_t descriptor);
SharedMatrix sim_decode_tensor_matrix(Warp *warp, int lane, const Operand *descriptor);
