// A matrix in shared memory, as a descriptor of wgmma or tcgen05 describes it.
#pragma once

#include "sim/machine.h"

// A slab is eight rows of A or columns of B, with 32 bytes of k each.
enum { SLAB_LINES = 8, DEPTH_BYTES = 32, MAX_SLAB_CHUNKS = 32, MAX_COLUMNS = 256 };

#define BASE_OFFSET_FIELD (UINT64_C(7) << 49)

typedef struct SharedMatrix {
    uint32_t start, leading, stride, width; // in bytes; a width of 16 is no swizzle
    const Block *owner;
    const PtxType *type;
    bool transposed; // m or n runs fastest, not k
    int packed_bits; // if set, a chunk is 16 elements of this width and then padding
} SharedMatrix;

// Takes the fields that both kinds of descriptor have in the same place.
SharedMatrix sim_matrix_from_descriptor(Warp *warp, uint64_t descriptor, uint32_t width);
// Where in shared memory the chunk lies that holds byte `along` of row `across`. The rows of a
// transposed matrix are its values of k.
uint32_t sim_matrix_chunk(Warp *warp, const SharedMatrix *matrix, uint32_t across, uint32_t along);
// Decodes the slab from `first_line` on as [k][line]. Lists its chunks, and returns their number.
int sim_read_slab(Warp *warp, const SharedMatrix *matrix, uint32_t first_line, float *values,
                  uint32_t *offsets);
