// A decoded module: what the parser produces and the warps execute.
//
// A warp's registers are rows of 32 words, one word per lane. A 64-bit register is two rows, low
// words first. A narrower one leaves its upper bits unspecified. A predicate is zero or all ones.
// Immediates and special registers are rows too, so an instruction sees one kind of operand.
#pragma once

#include "sim/sim.h"
#include "sim/types.h"

typedef struct Warp Warp;
typedef struct Instr Instr;

enum { MAX_INSTRUCTIONS = 1 << 20, MAX_OPERAND_GROUPS = 8 };

// Where generic addressing sees the other state spaces. Buffers lie below.
#define WINDOW_BITS 32
#define WINDOW_BASE UINT64_C(0x7f00000000000000)
#define WINDOW_OF(space) (WINDOW_BASE + ((uint64_t)(space) << WINDOW_BITS))

typedef enum Space {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_PARAM,
    SPACE_CONST,
} Space;

// How a tensor core sums: `group` products at a time, each cut to `term_bits` fraction bits, and
// their sum to `sum_bits`. A group of 0 means that FP8 is emulated with f16 operations.
typedef struct DotModel {
    int group, term_bits, sum_bits;
} DotModel;

typedef struct PtxTarget {
    int sm;
    uint32_t shared_bytes, static_shared_bytes, shared_base;
    uint32_t multiprocessors, resident_threads; // of the largest such GPU, and of each of them
    DotModel half, tf32, fp8;
} PtxTarget;

typedef struct Operand {
    const PtxType *type; // as the instruction reads or writes it
    uint32_t row;
    bool wide; // the register has two rows
    bool negated, discarded;
    bool watched; // some wgmma has the register in its accumulator or its A
} Operand;

typedef enum Flag {
    FLAG_FTZ = 1 << 0,
    FLAG_SAT = 1 << 1,
    FLAG_SATFINITE = 1 << 2,
    FLAG_RELU = 1 << 3,
    FLAG_NAN = 1 << 4,
    FLAG_ABS = 1 << 5,
    FLAG_XORSIGN = 1 << 6,
    FLAG_CLAMP = 1 << 7,
    FLAG_TRANS = 1 << 8,
    FLAG_COLUMN = 1 << 9,
    FLAG_ALIGNED = 1 << 10,
    FLAG_RELAXED = 1 << 11,
    FLAG_MULTICAST = 1 << 12,
    FLAG_CLUSTER = 1 << 13, // .shared::cluster
    FLAG_PACK = 1 << 14,
    FLAG_ADDRESSED = 1 << 15, // its M operand is an address
} Flag;

// The outcomes of comparing two values. A comparison operator is the set that makes it true.
enum { IS_LESS = 1, IS_EQUAL = 2, IS_GREATER = 4, IS_UNORDERED = 8 };

typedef enum Combine {
    COMBINE_NONE,
    COMBINE_AND,
    COMBINE_OR,
    COMBINE_XOR,
    COMBINE_ADD,
    COMBINE_MIN,
    COMBINE_MAX,
    COMBINE_INC,
    COMBINE_DEC,
    COMBINE_EXCH,
    COMBINE_CAS,
} Combine;

// A strong access does not race with another if the scope of each includes the other.
typedef enum Strength {
    STRENGTH_WEAK,
    STRENGTH_VOLATILE,
    STRENGTH_RELAXED,
    STRENGTH_ACQUIRE = 1 << 2,
    STRENGTH_RELEASE = 1 << 3,
    STRENGTH_ACQ_REL = STRENGTH_ACQUIRE | STRENGTH_RELEASE,
} Strength;

// With one device, .sys is .gpu.
typedef enum Scope { SCOPE_UNSTATED, SCOPE_BLOCK, SCOPE_CLUSTER, SCOPE_GPU } Scope;

// What an opcode's words mean.
typedef struct Modifiers {
    const PtxType *types[5];
    uint16_t flags, rounding, space, compare, combine, strength, scope;
    uint16_t noncoherent;    // .nc
    uint16_t vector;         // .v4, .x4, .4d
    uint16_t depth, columns; // the k of a matrix shape, and the n of a wgmma's
    uint16_t wmma_rows;      // of a shape with 256 sums; 0 for those of 8 by 8
    uint16_t scale_count;    // .scale_vec::2X
    uint16_t cta_group;
    uint16_t packed_bits; // of the elements that .b4x16_p64 and .b6x16_p32 widen to bytes
} Modifiers;

typedef enum Flow {
    FLOW_PLAIN,
    FLOW_BRANCH,
    FLOW_INDEXED, // a branch through a table; see parse_branch_targets
    FLOW_EXIT,
    FLOW_WARP,    // all 32 lanes execute it together
    FLOW_BARRIER, // all lanes that have not exited do
    FLOW_MEMBERS, // the lanes in its last operand do
} Flow;

// Added to a form's `sm` when only the "a" and "f" targets have it: from that architecture on,
// within its family, or only as that architecture's "a" target.
enum { SM_MASK = 0xfff, ARCH_SPECIFIC = 0x1000, ONE_FAMILY = 0x3000, ONE_TARGET = 0x7000 };

// One row of the instruction table.
typedef struct Form {
    const char *name;
    // In any order: "rn|rz [ftz]" needs one of the first two and allows ftz. A # is a number.
    const char *modifiers;
    const char *types; // in order: "f16|bf16 f32"
    // A role and a type for each operand, as in "d0 s0 su?"; a final ? makes it optional.
    //   roles: d destination, s source, D and S vectors of them, P the pair `d|p`, n a predicate
    //          that may be negated, i an immediate, m an address, l a label,
    //          t a tensor map with coordinates, W and A the vectors that a wgmma owns,
    //          M an address or a source
    //   types: 0 to 3 the opcode's types, w twice the first, h u16, u u32, q u64, p pred,
    //          o either u32 or pred,
    //          x a 128-bit register, which becomes two operands of 64 bits,
    //          e an equal share of the first, r a matrix fragment's 32-bit registers,
    //          a and b the opcode's first and second type in a register that may be wider
    // A vector's length is the opcode's, except that e, r, h and q leave it to the form's `check`.
    const char *operands;
    void (*run)(Warp *warp, const Instr *instr);
    int sm; // the first architecture that has it
    Flow flow;
    int variant;                              // for forms that share `run`
    const char *(*check)(const Instr *instr); // says what else is wrong with the operands, or NULL
} Form;

// Each family's rows end with a zeroed one. The first row that fits an instruction is taken.
extern const Form ptx_integer_forms[], ptx_bit_forms[], ptx_float_forms[], ptx_convert_forms[],
    ptx_memory_forms[], ptx_sync_forms[], ptx_mma_forms[], ptx_matrix_forms[], ptx_mbarrier_forms[],
    ptx_bulk_forms[], ptx_cluster_forms[], ptx_warpgroup_forms[], ptx_wgmma_forms[],
    ptx_tensor_memory_forms[], ptx_tensor_mma_forms[], ptx_wmma_forms[], ptx_fence_forms[],
    ptx_remote_forms[], ptx_grid_forms[];

// What the last .loc said.
typedef struct Origin {
    const char *const *file; // NULL without a .loc. A later .file fills the name in.
    uint32_t line, column;
} Origin;

// An instruction's part in making the A registers of a wgmma out of shared memory.
typedef enum Feed { FEED_NONE, FEED_LOAD, FEED_STEP } Feed;

struct Instr {
    void (*run)(Warp *warp, const Instr *instr);
    Operand *operands; // destinations first, vectors flattened
    uint16_t operand_count, destination_count;
    uint8_t flow, feed;
    bool guarded;
    bool watched; // it is no wgmma, and has a watched operand
    Operand guard;
    Modifiers is;
    int64_t immediates[4]; // address offsets, `i` operands and branch targets, in order
    uint16_t group_sizes[MAX_OPERAND_GROUPS]; // registers in each operand as written
    const Form *form;
    const char *text;
    uint32_t text_length, line;
    Origin origin;
};

typedef enum Special {
    SPECIAL_NONE,
    SPECIAL_TID,
    SPECIAL_NTID,
    SPECIAL_CTAID,
    SPECIAL_NCTAID,
    SPECIAL_LANEID,
    SPECIAL_WARPID,
    SPECIAL_LANEMASK,
    SPECIAL_DYNAMIC_SHARED,
    SPECIAL_SHARED_ADDRESS,
    SPECIAL_CLUSTERID,
    SPECIAL_NCLUSTERID,
    SPECIAL_CLUSTER_CTAID,
    SPECIAL_CLUSTER_NCTAID,
    SPECIAL_CLUSTER_CTARANK,
    SPECIAL_CLUSTER_NCTARANK,
} Special;

// A row that is filled before a block starts.
typedef struct Preset {
    uint32_t row;
    Special special;
    uint32_t value; // the constant, the axis, or the relation that a lane mask stands for
} Preset;

typedef struct KernelParam {
    const char *name;
    uint32_t offset, size;
} KernelParam;

typedef struct Kernel {
    const char *name;
    Vec(Instr) code;
    Vec(Preset) presets;
    Vec(KernelParam) params;
    uint32_t row_count, param_bytes, local_bytes;
    uint32_t static_shared_bytes;                  // with the padding before the dynamic part
    uint32_t required_block[3], largest_block[3];  // .reqntid and .maxntid, or zeros
    uint32_t required_cluster[3], largest_cluster; // .reqnctapercluster and .maxclusterrank
    uint32_t register_limit, resident_blocks;      // .maxnreg and .minnctapersm
    bool needs_cluster;                            // .explicitcluster
    bool blocks_interact; // by strong accesses to global memory, or by cancelling one another
    bool has_releases;    // a fence, or a store or an atomic that releases
    bool launches_dependents;
    bool has_wgmma, has_feeds, has_tensor_memory;
} Kernel;

struct SimModule {
    const char *name, *target_name;
    const PtxTarget *target;
    bool arch_specific, is_family;
    Vec(Kernel *) kernels;
    Vec(const char **) source_names;
    Vec(uint8_t) constants; // the .const and .global variables, at WINDOW_OF(SPACE_CONST)
};
