// What an expression yields while it is checked: a tile, or something that exists only while
// compiling, such as a number, a window or a type.
#pragma once

#include "ir/tile.h"
#include "syntax/ast.h"

typedef struct Sema Sema;

// Holds every i64 and every u64.
typedef __int128 Wide;

// A literal, or arithmetic on literals. It has no format until it meets one.
typedef struct Number {
    enum { NUMBER_INTEGER, NUMBER_REAL, NUMBER_BOOL } kind;
    bool lost_remainder; // an integer division on the way was inexact
    Wide integer;
    double real;
} Number;

// A type as written: a bare format, or a Tensor that may describe memory or a tile.
typedef struct Type {
    bool is_tensor;
    TensorType tensor;
    const Axis *axes[MAX_RANK]; // for dimensions that are written as an axis
    Clauses clauses;            // those of its alias
} Type;

typedef enum ValueKind {
    VALUE_ERROR,
    VALUE_NOTHING, // from a function without `return`
    VALUE_NUMBER,
    VALUE_EXTENT,
    VALUE_WINDOW,
    VALUE_TILE,
    VALUE_VARIABLE,
    VALUE_TENSOR,
    VALUE_TYPE,
    VALUE_TUPLE,
    VALUE_COLON, // or a slice
    VALUE_NONE,  // leaves an argument out
    VALUE_TABLE,
    VALUE_FIELD,      // an array, in its format's body
    VALUE_PART,       // the later part of a loop, in its `merge`
    VALUE_AUTO,       // leaves a clause to the compiler
    VALUE_UNINFERRED, // a generic parameter that no argument has settled yet
} ValueKind;

typedef struct Binding Binding;
typedef struct View View;

typedef struct Value {
    ValueKind kind;
    Span span;
    union {
        struct {
            Number number;
            const char *const_name;
        };
        struct {
            const Extent *extent;
            const Axis *axis; // of a generic parameter that stands for an axis
        };
        const Window *window;
        const Op *op;
        const Variable *variable;
        struct {
            const Param *param; // a top-level tensor has one with a negative index
            int plane;
            const Ast *read_only;   // the parameter without `mut` that it was passed to
            const View *view;       // NULL for the tensor as it is declared
            const Number *fallback; // what it holds if it was left out, or else NULL
        };
        struct {
            const Extent *slice_length; // NULL for `:`
            int slice_start;
        };
        struct {
            const struct Value *parts;
            int part_count;
        };
        struct {
            const Field *field;
            const TensorType *field_type;
        };
        const Table *table;
        const Merge *merge;
        const Type *type;
        Binding *generic;
    };
    Clauses clauses; // what has been stated about a tile or a tensor so far
} Value;

#define POISON ((Value){VALUE_ERROR})

// A tensor with its dimensions in another order, and some of them indexed already.
struct View {
    int rank;
    int dimensions[MAX_RANK]; // the tensor's dimension for each of the view's
    Value fixed[MAX_RANK];    // the scalar index of each of the tensor's other dimensions
};

static inline Value tile_value(const Op *op, Span span) {
    return op ? (Value){VALUE_TILE, span, .op = op} : POISON;
}

// constant.c

// Reads a literal without a sign. False if it is malformed or beyond 64 bits.
bool number_parse(Arena *arena, const char *text, Number *number);
Value integer_value(Wide integer, Span span);
const Extent *extent_constant(Sema *sema, int64_t value, const char *name);
// Does the arithmetic now, if the operands are numbers or extents and it has such a result.
bool fold_math(Sema *sema, Math math, const Value *operands, int count, Span span, Value *result);
const Format *number_default_format(Number number);
bool number_fits(Number number, const Format *format);
// Rounds it to a float, or checks that it is an integer, of at most 32 bits.
bool number_in_format(Sema *sema, Value value, const Format *format, double *result);
const Op *number_to_op(Sema *sema, Value value, const Format *format);
// A whole number that is known now, within [least, most].
bool value_to_constant(Sema *sema, Value value, const char *what, int64_t least, int64_t most,
                       int64_t *result);
const Extent *value_to_extent(Sema *sema, Value value);
// Equal, and not two different names that merely have the same value.
bool is_same_dimension(const Extent *a, const Extent *b);

// types.c

const Type *check_type(Sema *sema, const Ast *node);
// An uninferred generic becomes `inferred`, if that is given.
const Format *check_format(Sema *sema, const Ast *node, const Format *inferred);
// A field may also be of a format that is only for scales.
const Type *check_field_format(Sema *sema, const Ast *node);
bool check_data_format(Sema *sema, const Format *format, Span span);
// Without `arguments`, checks what does not depend on them.
bool check_alias(Sema *sema, const Ast *alias, const Value *arguments, Type *type);
// If `value` is an uninferred generic, settles it as `found`. Returns what it now stands for.
Value infer_generic(Value value, Value found);
Value format_value(Sema *sema, const Format *format);

// scale.c

// Adds a scale to the type. Without a sound shape, its block is not checked.
bool check_scale(Sema *sema, const Ast *node, Type *type, bool has_shape);
// The length of a block along one dimension.
const Extent *scale_block(Sema *sema, const TensorType *type, const Scale *scale, int dimension);

// conform.c

// Of a tile or a tensor.
Type type_of_value(Sema *sema, Value value);
const char *type_text(Sema *sema, const Type *type);
bool type_to_tile(Sema *sema, const Type *type, Span span, TileType *tile);
// Reports a tile that is not unscaled values of the declared format.
bool check_element(Sema *sema, Value tile, const Type *declared);
// The value as a `let`, a `var` or a parameter of that type sees it.
Value conform_value(Sema *sema, Value value, const Type *type, Span type_span);
