// The instructions that multiply matrices: one row each, with the layouts of their operands.
#pragma once

#include "syntax/format.h"
#include "target/family.h"

// A coordinate in an instruction's m x n x k box, as one word: four bits of m, four of n, then k.
typedef uint16_t BoxCoord;

enum { BOX_M = 0, BOX_N = 4, BOX_K = 8, BOX_BITS = 14 };

// Where an operand's elements sit: what each bit of a lane's number, and of a value's index in that
// lane, adds to the coordinate. A lane bit that adds nothing holds a copy.
typedef struct Fragment {
    BoxCoord lane[5];
    BoxCoord value[5]; // ends at the first zero
} Fragment;

typedef struct Instruction {
    const char *name;
    InstructionKind kind;
    uint32_t operands; // a bit for each format that either operand may have
    FormatId accumulator;
    int m, n, k;
    const Fragment *a, *b, *c;
    unsigned features;
    int ptx_version;
    // If not 0, it accumulates with few bits, so at most this many terms may be summed before they
    // are added to a real f32.
    int promote_every;
    const char *ptx_kind; // its .kind, if it has one
    bool in_bytes;        // narrower elements each take a byte
    // If `block` is not 0, it multiplies each block of that many along k by a scale of each
    // operand.
    FormatId scale;
    int block;
} Instruction;

extern const Instruction instructions[];
extern const int instruction_count;

static inline const Family *instruction_family(const Instruction *instruction) {
    return &families[instruction->kind];
}

bool instruction_takes(const Instruction *instruction, const Target *target, const Format *a,
                       const Format *b);
// The one of that kind that takes no scales. NULL if the target has none for these operands.
const Instruction *instruction_find(const Target *target, InstructionKind kind, const Format *a,
                                    const Format *b);

// The same with half the rows, which takes as long; or NULL.
const Instruction *instruction_halved(const Instruction *whole);

// The same with half the depth; or NULL.
const Instruction *instruction_shortened(const Instruction *whole);
// Whether it is such a one. No wide instruction can take its place.
bool instruction_is_short(const Instruction *instruction);

// The bits of a value's index.
int fragment_value_bits(const Fragment *fragment);
BoxCoord fragment_coord(const Fragment *fragment, int lane, int value);
