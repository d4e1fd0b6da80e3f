// Builds MLIR operations. A pure one is built once, and goes in the outermost scope that has its
// operands, so loop invariants leave their loops as they are made and LLVM has little left to do.
#pragma once

#include "support/arena.h"

#include <mlir-c/IR.h>
#include <stdint.h>

typedef enum Type {
    VOID,
    I1,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    F16X2,
    BF16X2,
    F32X2,
    I8X2,
    I16X2,
    I32X2,
    I32X4,
    I32X8,
    I32X16,
    I32X32,
    GLOBAL_POINTER,
    SHARED_POINTER,
    POINTER,
    CLUSTER_POINTER,
    TENSOR_POINTER,
    TYPE_COUNT
} Type;

typedef const struct Value *Val;

// An index that is `per_iteration` * `iteration` + `ahead`, and + `origin` unless that is NULL.
typedef struct Motion {
    Val iteration;
    int64_t per_iteration, ahead;
    Val origin;
} Motion;

// A pointer that a loop carries: `origin` + `stride` * `first`, as each iteration begins.
typedef struct Induction {
    Val origin, stride, initial;
    Motion first;
    Val latest; // the last one asked for, from which the next is one addition away
    int64_t latest_ahead;
} Induction;

typedef struct Scope {
    struct Scope *parent;
    int depth;
    MlirBlock block;
    bool sealed; // what is built in it stays in it
    bool closed;
    Val iteration; // the index of a loop that counts from 0, and is to carry its pointers
    Val shifted;   // NULL, or a value that moves as `shift` says
    Motion shift;
    Vec(Induction) inductions;
} Scope;

typedef struct Value {
    MlirValue handle;
    Type type;
    Scope *scope;
    bool is_constant;
    int64_t bits;  // of an integer constant, sign-extended
    uint64_t most; // an integer's upper bound, as an unsigned number
    // If not NULL, the value is this one plus `bits`, or a bitcast of it if their types differ.
    const struct Value *base;
    // If not NULL, the value is exactly this one times `factor`, and neither is negative.
    const struct Value *multiplicand;
    int64_t factor;
    const struct Value *narrower; // if not NULL, the value is this one with zeros above it
} Value;

typedef struct Memo Memo;

typedef struct DeclaredTable {
    const struct Table *table;
    const char *name;
} DeclaredTable;

typedef struct Ir {
    Arena *arena;
    MlirContext context;
    MlirLocation location;
    MlirType types[TYPE_COUNT];
    Scope *scope;
    Memo **memos;
    Vec(const char *) declared; // the module's external functions
    Vec(DeclaredTable) tables;
    int name_count; // of the texts and register sets that have been given names
} Ir;

// What to build. `attributes` is the inside of a dictionary in MLIR's syntax, or NULL.
typedef struct Spec {
    const char *name, *attributes;
    int count;
    const Val *operands;
} Spec;

#define VALS(...)                                                                                  \
    (int)(sizeof((Val[]){__VA_ARGS__}) / sizeof(Val)), (Val[]) {                                   \
        __VA_ARGS__                                                                                \
    }
#define SPEC(name, attributes, ...) ((Spec){name, attributes, VALS(__VA_ARGS__)})

void ir_init(Ir *ir, Arena *arena, MlirContext context);
MlirAttribute ir_attribute(Ir *ir, const char *text);
// Starts an operation for the caller to finish with ir_append().
MlirOperationState ir_state(Ir *ir, Spec spec);
MlirOperation ir_append(Ir *ir, MlirOperationState *state);
Value *ir_wrap(Ir *ir, MlirValue handle, Type type);

Val ir_pure(Ir *ir, Type type, Spec spec);
// The same, for an integer that is known to be at most `most`.
Val ir_bounded(Ir *ir, Type type, Spec spec, uint64_t most);
// Says so of an integer that has been built. It must hold wherever that is used.
void ir_promise(Val a, uint64_t most);
// Returns NULL for VOID.
Val ir_effect(Ir *ir, Type type, Spec spec);
// For an operation that yields `count` values of `type`, in a struct if there are several.
void ir_effect_many(Ir *ir, Type type, Spec spec, int count, Val *results);
// Specs for an LLVM intrinsic, and for inline PTX.
Spec ir_intrinsic(Ir *ir, const char *name, int count, const Val *operands);
Spec ir_assembly(Ir *ir, const char *ptx, const char *constraints, bool effects, int count,
                 const Val *operands);

Val ir_integer(Ir *ir, Type type, int64_t value);
Val ir_real(Ir *ir, Type type, double value);

static inline Val ir_i32(Ir *ir, int64_t value) {
    return ir_integer(ir, I32, value);
}

static inline bool ir_is(Val value, int64_t constant) {
    return value->is_constant && value->bits == constant;
}

static inline bool ir_is_true(Val condition) {
    return condition->is_constant && condition->bits;
}

// Whether a value may still be used: the scope that it was built in has not ended.
static inline bool ir_in_reach(Val value) {
    return value && !value->scope->closed;
}

// Scopes, and the structured operations that own them.

void ir_open(Ir *ir, MlirBlock block, bool sealed);
void ir_close(Ir *ir);

typedef struct IrControl {
    Val operands[3];
    MlirRegion regions[2];
    int count;
    const Val *initial;
    Val index;       // of a loop
    Val *carried;    // a loop's values in the body; the results once the operation has ended
    Val proceeds;    // one of those, without which a loop takes no further step; or NULL
    bool is_endless; // it then has no other end
} IrControl;

// for (index = begin; index < end; index++), never unrolled. The index is from 0 to `most`.
IrControl ir_for(Ir *ir, Val begin, Val end, uint64_t most, int count, const Val *initial);
void ir_end_for(Ir *ir, IrControl *loop, const Val *next);
// `pointer` + `stride` * `motion`, which the loop with that Scope.iteration then carries.
Val ir_induction(Ir *ir, Val pointer, Val stride, Motion motion);
IrControl ir_if(Ir *ir, Val condition, bool sealed);
// May be left out when nothing is yielded.
void ir_else(Ir *ir, IrControl *branch, int count, const Val *yielded, bool sealed);
void ir_end_if(Ir *ir, IrControl *branch, const Val *yielded);
