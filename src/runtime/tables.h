// What a program passes, and the tables that describe a kernel. This folder's launcher is the only
// one: each generated header carries its text, which is both C99 and C++, and tensorc's commands
// and Python compile it in.
#pragma once

#include "runtime/opened.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { TSR_MAX_STRIDES = 5, TSR_MAX_RANK = 6, TSR_MAX_WINDOWS = 9, TSR_MAP_RANK = 5 };

// One array in device memory. `strides` are in bytes, for each dimension but the last, outermost
// first. A stride of 0 means dense, and TSR_BROADCAST repeats one slice along its dimension.
typedef struct tsr_plane {
    CUdeviceptr data;
    int64_t strides[TSR_MAX_STRIDES];
} tsr_plane;

#define TSR_BROADCAST INT64_MIN

// Device memory that a call may overwrite, and that nothing else uses until its launches have
// ended.
typedef struct tsr_workspace {
    CUdeviceptr data;
    size_t bytes;
} tsr_workspace;

// A scratch plane's rows, and a slot of the workspace, are padded to multiples of these.
enum { TSR_ROW_BYTES = 32, TSR_SLOT_BYTES = 256 };

#define TSR_TOO_MANY_BYTES (INT64_C(1) << 56)

// Written only by a call that fails. Wherever one is asked for, NULL will do.
typedef struct tsr_error {
    char message[512];
} tsr_error;

// clang-format off
typedef enum tsr_operation {
    TSR_ADD, TSR_SUB, TSR_MUL, TSR_DIV, TSR_REM, TSR_NEG, TSR_ABS, TSR_MIN, TSR_MAX, TSR_AND, TSR_OR,
    TSR_XOR, TSR_NOT, TSR_SHL, TSR_SHR, TSR_EQ, TSR_NE, TSR_LT, TSR_LE, TSR_GT, TSR_GE, TSR_SELECT,
    TSR_CONVERT
} tsr_operation;
// clang-format on

// Below, a `value` is a place in a call's list: the extents and the bits of the scalars, which are
// its inputs, then these, then the result of each formula, then the constants.
enum { TSR_SPLIT_SMS, TSR_SMS, TSR_NONCE, TSR_HIDDEN_INPUTS };

typedef struct tsr_formula {
    tsr_operation operation;
    int bits; // 1 for a bool
    bool is_signed;
    int operands[3], result;
} tsr_formula;

typedef struct tsr_precondition {
    const char *text;
    int value;
    int64_t minimum, maximum, multiple;
} tsr_precondition;

typedef struct tsr_plane_type {
    const char *name;
    int pointer; // among the arguments; its strides come next
    int bits, rank;
    bool is_swizzled, is_written;
    int shape[TSR_MAX_RANK]; // values: the tensor's dimensions, as stored
    int block[TSR_MAX_RANK]; // positions to an entry; 0 for all of them
    int entries;             // that each block has along the last dimension
} tsr_plane_type;

// Planes that no launch needs together may share a slot of the workspace.
typedef struct tsr_scratch {
    tsr_plane_type type;
    int slot;
} tsr_scratch;

typedef enum tsr_argument_kind { TSR_VALUE, TSR_POINTER, TSR_STRIDE } tsr_argument_kind;

typedef struct tsr_argument {
    const char *name;
    tsr_argument_kind kind;
    int index;     // a value, or a plane; the variant's scratch is counted after the caller's
    int dimension; // of a stride
} tsr_argument;

typedef struct tsr_map {
    int plane, data_type, element_bits, swizzle;
    uint32_t box[TSR_MAP_RANK];
} tsr_map;

typedef struct tsr_entry {
    const char *name; // NULL if the entry does not exist
    int threads, shared_bytes, cluster;
    bool is_persistent;
    int map_count;
    const tsr_map *maps;
    bool is_dependent; // it waits for the launch before it by itself
} tsr_entry;

typedef struct tsr_window {
    int begin, end; // values
    int length;
} tsr_window;

enum { TSR_FAST, TSR_GENERAL, TSR_ENTRIES };

typedef struct tsr_grid {
    int window_count;
    const tsr_window *windows;
    tsr_entry entries[TSR_ENTRIES];
    int when;              // a value that is 0 where this variant is not to be taken for the grid
    int spare_bytes;       // a value: those of the entries' shared bytes that a call leaves out
    const int *alignments; // that the fast entry needs of each argument
} tsr_grid;

// A grid takes the first whose maximum the value does not exceed, and whose `when` holds.
typedef struct tsr_variant {
    int value;
    int64_t maximum;
    const tsr_grid *grids;
    int slot_count, scratch_count, hidden_count;
    const tsr_scratch *scratch;
    const tsr_argument *hidden; // these arguments follow the signature's
} tsr_variant;

typedef struct tsr_target {
    const char *name, *oldest_cuda;
    const void *code;
    int variant_count;
    const tsr_variant *variants;
    int formula_count, precondition_count;
    const tsr_formula *formulas; // those of the kernel's that this target needs, in order
    const tsr_precondition *preconditions;
} tsr_target;

typedef struct tsr_signature {
    const char *name, *target_names;
    bool prints;
    int input_count, grid_count;
    int most_maps, most_scratch, most_hidden; // that any variant has
    int result_count, constant_count, plane_count, argument_count, target_count;
    const int64_t *constants;
    const tsr_plane_type *planes;
    const tsr_argument *arguments;
    const tsr_target *targets; // oldest first
} tsr_signature;

typedef struct tsr_function {
    CUfunction handle;
    int64_t resident_blocks; // of a persistent entry
} tsr_function;

// A kernel's code in one context. Launching only reads it.
typedef struct tsr_module {
    const tsr_signature *signature;
    const tsr_target *target;
    CUcontext context;
    CUmodule handle;
    int driver_version, multiprocessors;
} tsr_module;

// Where the errors of one kernel go, and the driver if the program does not link it.
typedef struct tsr_report {
    const char *kernel; // starts each message, unless it is NULL
    tsr_error *error;
    const struct tsr_driver *driver;
} tsr_report;

#ifdef __GNUC__
__attribute__((format(printf, 2, 3), cold))
#endif
static inline void tsr_explain(tsr_report report, const char *format, ...) {
    if (!report.error)
        return;
    char *message = report.error->message;
    int length = report.kernel
                     ? snprintf(message, sizeof report.error->message, "%.200s: ", report.kernel)
                     : 0;
    va_list numbers;
    va_start(numbers, format);
    vsnprintf(message + length, sizeof report.error->message - (size_t)length, format, numbers);
    va_end(numbers);
}

#define TSR_REFUSE(report, ...) (tsr_explain(report, __VA_ARGS__), CUDA_ERROR_INVALID_VALUE)

// Passes the driver's result on, and explains it if it is a failure.
static inline CUresult tsr_outcome(tsr_report report, const char *call, CUresult result) {
    const char *name = NULL;
    if (result != CUDA_SUCCESS)
        tsr_explain(report, "%s failed with %s (%d)", call,
                    TSR_DRIVER(report, cuGetErrorName)(result, &name) == CUDA_SUCCESS
                        ? name
                        : "an unknown error",
                    (int)result);
    return result;
}

#define TSR_CALL(report, function, ...)                                                            \
    tsr_outcome(report, #function, TSR_DRIVER(report, function)(__VA_ARGS__))
#define TSR_TRY(step)                                                                              \
    do {                                                                                           \
        CUresult tsr_result = (step);                                                              \
        if (tsr_result != CUDA_SUCCESS)                                                            \
            return tsr_result;                                                                     \
    } while (0)
