// What the files of sema share.
//
// Checking is one walk over the syntax tree that emits tile operations as it goes. An expression
// yields a Value: a tile, or something that exists only while compiling, such as a window or a
// type. A mistake is reported where it is found and yields VALUE_ERROR, which everything accepts in
// silence, so that nothing cascades. NULL and false results mean the same.
#pragma once

#include "sema/insight.h"
#include "sema/sema.h"
#include "syntax/suggestion.h"

enum { MAX_TILE_LENGTH = 1 << 24, MAX_STAGES = 16, MAX_GRID_WINDOWS = 8, MAX_BAND = 1024 };
// The most blocks that every GPU with clusters can place together.
enum { MAX_CLUSTER = 8 };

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
    VALUE_COLON,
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
            const Node *read_only; // the parameter without `mut` that it was passed to
            const View *view;      // NULL for the tensor as it is declared
        };
        struct {
            const struct Value *parts;
            int part_count;
        };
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

struct Binding {
    const char *name;
    const Node *node; // the declaration
    Value value;
    enum { BINDING_DONE, BINDING_WAITING, BINDING_RESOLVING } state;
    Binding *outer;       // the local that was declared before it
    int depth;            // counts the locals in scope
    uint64_t fingerprint; // of a top-level one, as for a Kernel
};

typedef struct Module {
    const Source *source;
    const char *identity; // its real path, or its name in the standard library
    Nodes nodes;
    Vec(Binding *) declarations; // sorted by name
    Vec(struct Module *) imports;
    const struct Module *host; // for the text of a -D: the file whose names it sees
    bool is_standard;
    bool is_lost;      // the parser gave it up
    bool lacks_import; // so an unknown name may be no further mistake
} Module;

// A set of the current grid's windows, one bit each: those that a value differs across.
typedef unsigned Reach;

typedef struct WindowInfo {
    Reach reach;
    bool is_strict; // written `in M`, or in such a window: it indexes only that dimension
} WindowInfo;

typedef struct Call {
    const Node *site, *function;
    const struct Call *caller;
} Call;

// What stands for a node of a whole-tensor expression.
typedef struct Substitute {
    const Node *node;
    Value value;
    const struct Place *place; // if there is one, it is loaded when the node is reached
    const char *text;          // the same in source
} Substitute;

// The kernel being built, and the place in it. Outside kernels it is one that is thrown away.
typedef struct Context {
    Kernel *kernel;
    Block *block;
    Binding *scope;
    const Call *call;
    const Op *grid;     // the enclosing one
    const Op *stand_in; // the `grid` of a function that is checked without a caller
    Reach pinned;       // the grid's windows that an enclosing `if` has narrowed to one step
    Span assigned;      // the left side of a `+=`, which no fix may convert
    Vec(Reach) op_reach, variable_reach; // by id
    Vec(WindowInfo) windows;             // by id
    Vec(const Axis *) static_axes;
    Vec(const Window *) derived_windows;
    int grids;
    bool imports_globals;          // a top-level `let`, whose tensors become parameters
    bool is_shorthand;             // inside a grid that the compiler wrote
    const Value *overwritten;      // that grid's destination, if it was declared beforehand
    Vec(Substitute) substitutes;   // the tiles that stand for its whole tensors
    Vec(Substitute) written_grids; // the source for each assignment to a whole tensor
} Context;

typedef struct Sema {
    Arena *arena;
    Diagnostics *diags;
    const SemaOptions *options;
    Program *program;
    Vec(Module *) modules; // the first is the file being compiled
    Context *at;
    const Type *argument; // while a parameter's type is read: what its generics are inferred from
    int failures;         // counts mistakes, and uses of what was mistaken
    int depth;
    int steps;
    int tokens, declarations, grids; // of the program so far
    bool is_quiet; // mistakes go unreported, because the same text will be checked again
    bool gave_up;  // a limit was reached, and nothing more is checked
} Sema;

// Elements of a tensor, to be loaded or stored.
typedef struct Place {
    Value tensor;
    Access access;
    TileType type;
    Span span;
    TileType seen; // the same axes, in the order of the tensor's view
} Place;

// report.c

Diagnostic *sema_error(Sema *sema, DiagCode code, Span span, const char *format, ...)
    PRINTF_LIKE(4, 5);
#define FAIL(...) (sema_error(__VA_ARGS__), POISON)
// Reports "expected `wanted`, found ...", unless the value is an error already.
Diagnostic *sema_expected(Sema *sema, Value value, const char *wanted);
const char *sema_excerpt(Sema *sema, Span span);
// "`a`, `b` or `c`". NULL words are left out.
const char *sema_word_list(Sema *sema, const char *const *words, int count);
// Reports "`subject` at most `most` `things`", and stops checking.
void sema_limit(Sema *sema, Span span, const char *subject, int most, const char *things);
// Bounds recursion and total work. Pair each true result with sema_leave().
bool sema_enter(Sema *sema, Span span);
void sema_leave(Sema *sema);

// fixes.c

void fix_write(Diagnostic *error, Span span, const char *replacement);
void fix_convert(Sema *sema, Diagnostic *error, Span operand, const Format *format);
void fix_transpose(Sema *sema, Diagnostic *error, Span operand);
void fix_import_formats(Sema *sema, Diagnostic *error, const Module *module);

// insight.c

void insight_record(Sema *sema, const Node *declaration, Value value);
void insight_finish(Sema *sema);

// options.c

// Sorts `name: value` nodes by name into `found`. A bare name counts too where `allow_bare`.
bool read_options(Sema *sema, Nodes nodes, const char *const *names, int count, bool allow_bare,
                  const Node **found);
bool read_switch(Sema *sema, const Node *option); // false if it is absent or wrong
// The index of the option's value among `words`, or -1.
int read_option_word(Sema *sema, const Node *option, const char *const *words, int count);

// module.c

// Parses the file and all that it imports, and applies each -D that overrides a type.
void modules_load(Sema *sema, const Source *source);
// The file that the node is written in.
Module *module_of(Sema *sema, const Node *node);
// The file that an `import` names, or NULL.
Module *module_imported(Sema *sema, const Node *import);
// `std.name`, or NULL.
Module *module_standard(Sema *sema, const char *name);

// scope.c

void scope_declare_all(Sema *sema, Module *module);
bool scope_is_exported(const Binding *binding);
// What the file declares or imports. An ambiguous name is reported if there is a `use`.
Binding *scope_find_in(Sema *sema, const Module *module, const char *name, const Node *use);
// What the node's name means where it is written.
Binding *scope_find(Sema *sema, const Node *use);
// The function that a call's file declares or imports by that name, or NULL.
const Node *scope_find_function(Sema *sema, const Node *call);
// Offers the file's own and imported names, of one kind unless that is NODE_BROKEN.
void scope_suggest(const Module *module, NodeKind kind, Suggestion *suggestion);
Binding *scope_bind(Sema *sema, const Node *node, Value value);
bool scope_check_distinct(Sema *sema, Nodes first, Nodes second);
Value scope_resolve(Sema *sema, Binding *binding, Span use);
// `noun` is what the place calls for, such as "name" or "format".
Value check_name(Sema *sema, const Node *node, const char *noun);
// Starts a fresh kernel with no locals, and returns the context to go back to.
Context *context_enter(Sema *sema, const Node *declaration);
// Adds a declaration's text to the fingerprint of the kernel being built.
void context_use(Sema *sema, const Node *declaration);

// sema.c, kernel.c, memory.c

void check_declaration(Sema *sema, Binding *binding);
// The last -D for that name, or NULL.
const Define *find_define(Sema *sema, const char *name);
void check_kernel(Sema *sema, const Node *node);
// Adds what a `where` states to the kernel being built.
void check_fact(Sema *sema, const Node *node);
Value check_global(Sema *sema, const Node *node);
// Reports a top-level `let` of something that is no tensor.
Value refuse_global(Sema *sema, Span span);
// A tensor in device memory with the type and clauses that `node` declares.
Value declare_tensor(Sema *sema, const Node *node, const Type *type);
// Makes it the kernel's next parameter, unless it is one already.
Value import_tensor(Sema *sema, Value tensor);
void check_kernel_bytes(Sema *sema, const Kernel *kernel);
void check_global_bytes(Sema *sema);

// ops.c

Op *op_new(Sema *sema, Op parts);
// op_new(), and appends it to the current block.
Op *op_add(Sema *sema, Op parts);
const Op *op_unary(Sema *sema, OpKind kind, const Op *operand, TileType type, Span span);
const Op *op_integer(Sema *sema, const Format *format, int64_t value, Span span);
const Op *op_extent(Sema *sema, const Extent *extent, Span span);
const Op *op_window_bound(Sema *sema, OpKind kind, const Window *window, Span span);
// Elementwise, with the union of the operands' axes as they are. `c` is for SELECT.
const Op *op_math(Sema *sema, Math math, const Op *a, const Op *b, const Op *c, Span span);
const Op *op_index(Sema *sema, const Axis *axis, Span span);
const Op *op_reduce(Sema *sema, Math math, const Op *operand, const Axis *axis, Span span);
// Does nothing to an unscaled tile that has the format already.
const Op *op_convert(Sema *sema, const Op *operand, const Format *format, Span span);
// An integer tile as i32. Values beyond its range stop at its ends.
const Op *op_saturate_i32(Sema *sema, const Op *operand, Span span);
void op_write(Sema *sema, const Variable *variable, const Op *value, Span span);
Variable *variable_new(Sema *sema, const char *name, Span span, TileType type);
Reach access_reach(Sema *sema, const Access *access);

static inline Value tile_value(const Op *op, Span span) {
    return op ? (Value){VALUE_TILE, span, .op = op} : POISON;
}

static inline bool op_is_quantized(const Op *op) {
    return op->scaled || op->type.element->role == ROLE_STORAGE;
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
const Op *number_to_op(Sema *sema, Value value, const Format *format);
// A whole number that is known now, within [least, most].
bool value_to_constant(Sema *sema, Value value, const char *what, int64_t least, int64_t most,
                       int64_t *result);
const Extent *value_to_extent(Sema *sema, Value value);
// Equal, and not two different names that merely have the same value.
bool is_same_dimension(const Extent *a, const Extent *b);

// axes.c

int axis_position(const TileType *type, const Axis *axis);
Axis *axis_new(Sema *sema, const char *name, int length, const Window *window);
// The axis among `type`'s that a window, a named dimension or a length stands for. `verb` says
// what would be done with it.
const Axis *check_axis(Sema *sema, const Node *node, const TileType *type, const char *verb);
TileType axes_without(const TileType *type, const Axis *axis);
// The axis of a constant dimension. An unnamed one differs from all of `avoid`'s.
const Axis *axis_of_dimension(Sema *sema, const Extent *dimension, const TileType *avoid,
                              Span span);
const Axis *axis_unnamed(Sema *sema, int length, const TileType *avoid, const TileType *also_avoid);
const char *axis_text(Sema *sema, const Axis *axis);
const char *axes_text(Sema *sema, const TileType *type);
Diagnostic *report_repeated_axis(Sema *sema, const Axis *axis, Span span);
// Adds the axis unless it is there.
bool axes_include(Sema *sema, TileType *type, const Axis *axis, Span span);
// Both do nothing if the operand has exactly those axes.
const Op *axes_rename(Sema *sema, const Op *operand, const TileType *axes, Span span);
const Op *axes_view(Sema *sema, const Op *operand, const TileType *axes, Span span);
// Renames the operands' unnamed axes to match, and gives the union of their axes.
bool axes_unify(Sema *sema, const Op **operands, int count, TileType *result, Span span);
// Renames the operand so that each of its axes is one of the destination's.
const Op *axes_fit(Sema *sema, const Op *operand, const TileType *destination, Span span);
// The dimension of the tensor that an axis of a scaled tile runs along, or -1.
int scaled_dimension(const Op *tile, const Axis *axis);

// types.c, scale.c, conform.c

const Type *check_type(Sema *sema, const Node *node);
// An uninferred generic becomes `inferred`, if that is given.
const Format *check_format(Sema *sema, const Node *node, const Format *inferred);
bool check_data_format(Sema *sema, const Format *format, Span span);
// Without `arguments`, checks what does not depend on them.
bool check_alias(Sema *sema, const Node *alias, const Value *arguments, Type *type);
// If `value` is an uninferred generic, settles it as `found`. Returns what it now stands for.
Value infer_generic(Value value, Value found);
Value format_value(Sema *sema, const Format *format);
// Adds a scale to the type. Without a sound shape, its block is not checked.
bool check_scale(Sema *sema, const Node *node, Type *type, bool has_shape);
// The length of a block along one dimension.
const Extent *scale_block(Sema *sema, const TensorType *type, const Scale *scale, int dimension);
// Of a tile or a tensor.
Type type_of_value(Sema *sema, Value value);
const char *type_text(Sema *sema, const Type *type);
bool type_to_tile(Sema *sema, const Type *type, Span span, TileType *tile);
// Reports a tile that is not unscaled values of the declared format.
bool check_element(Sema *sema, Value tile, const Type *declared);
// The value as a `let`, a `var` or a parameter of that type sees it.
Value conform_value(Sema *sema, Value value, const Type *type, Span type_span);

// clauses.c, operand.c

// Adds what `nodes` state to `clauses`.
bool read_clauses(Sema *sema, Nodes nodes, bool is_accumulator, Clauses *clauses);
bool merge_clauses(Sema *sema, Clauses *clauses, const Clauses *later);
// The one validator. `door` is the text that makes the operand. Clauses that it refuses are
// cleared, so that they are refused only once.
bool operand_check(Sema *sema, const TensorType *type, Clauses *clauses, Span door);
// Passes a tile or a tensor through the validator, with what `nodes` state about it.
Value operand_guard(Sema *sema, Value value, Nodes nodes);
void note_targets(Sema *sema, Diagnostic *error, unsigned features); // those that have them
bool accumulator_check(Sema *sema, const Clauses *clauses);

// expr.c, math.c, builtin.c, matmul.c, function.c

Value check_expr(Sema *sema, const Node *node);
// A number takes `format`, or its default if that is NULL. Nothing else is converted.
Value value_to_tile(Sema *sema, Value value, const Format *format);
// What a name is bound to: variables are read now, and the rest stays as it is.
Value value_snapshot(Sema *sema, Value value);
Value value_to_condition(Sema *sema, Value value);
bool check_arithmetic(Sema *sema, Value tile);
Value apply_operator(Sema *sema, const Node *node, Value left, Value right);
// Makes tiles of two values, with one format and with their unnamed axes matched.
bool check_alike(Sema *sema, const Node *call, Value values[2], TileType *axes);
// False if no elementwise function has the call's name.
bool check_math_call(Sema *sema, const Node *call, Value *result);
const Builtin *math_function_at(int index);
// The function or the kernel that a call inlines, or NULL.
const Node *find_callee(Sema *sema, const Node *call);
Value check_call(Sema *sema, const Node *call);
// Splits a call's arguments into `count` plain ones and the labeled ones after them. Where
// `labeled` is NULL there may be none.
bool split_arguments(Sema *sema, const Node *call, int count, Nodes *plain, Nodes *labeled);
// Reports, and returns true, for what would see only one tile of a whole-tensor expression.
bool refuse_in_shorthand(Sema *sema, Span span);
Value apply_matmul(Sema *sema, Value left, Value right, const Node *node);
// Gives the variable's leaf to the products that are summed into it.
void matmul_accumulate(Sema *sema, const Variable *variable, const Op *value);
Value inline_function(Sema *sema, const Node *function, const Node *call);
void check_function(Sema *sema, const Node *function);

// reduce.c, reshape.c, debug.c: built-in functions

// `math` is the reduction, or what tells a function from its twin.
Value check_reduction(Sema *sema, const Node *call, Math math);
Value check_arg_extreme(Sema *sema, const Node *call, Math math);
Value check_cumsum(Sema *sema, const Node *call);
// The call's one plain argument, as a tile with arithmetic, and its options.
Value check_tile_call(Sema *sema, const Node *call, const char *const *names, int count,
                      const Node **options);
// The axis that `over:` names. A vector needs none.
const Axis *check_over(Sema *sema, const Node *call, const Node *over, const TileType *type);
Value check_reshape(Sema *sema, const Node *call);
Value check_split(Sema *sema, const Node *call);
Value check_halves(Sema *sema, const Node *call);
Value check_join(Sema *sema, const Node *call);
Value check_concat(Sema *sema, const Node *call);
Value check_print(Sema *sema, const Node *call);
Value check_assert(Sema *sema, const Node *call);
// How many arguments come before the first labeled one.
int count_plain_arguments(const Node *call);

// view.c, access.c, store.c, stmt.c, window.c, shorthand.c, writeout.c

Value view_transposed(Sema *sema, Value tensor);
// Whether the indices are leading scalars, which leave a tensor.
bool is_partial_index(Sema *sema, Value tensor, const Value *indices, int count);
Value view_indexed(Sema *sema, Value tensor, const Value *indices, int count);
// The type as the view shows it.
TensorType view_type(const View *view, const TensorType *type);
// `x[...]`: a tile, or a view.
Value check_indexing(Sema *sema, const Node *node);
// An integer as an i32 tile.
const Op *index_value(Sema *sema, Value index);
// `window / divisor`, the same object each time.
const Window *window_divided(Sema *sema, const Window *window, int64_t divisor, Span span);

// The type of the plane that a tensor value denotes, or of the whole.
TensorType tensor_value_type(Sema *sema, Value tensor);
bool place_at(Sema *sema, Value tensor, const Value *indices, Span span, Place *place);
bool check_place(Sema *sema, const Node *node, Place *place);
Value place_load(Sema *sema, const Place *place);
Value check_plane(Sema *sema, Value value, const Node *field);
bool check_writable(Sema *sema, Value tensor);
void place_store(Sema *sema, const Place *place, Value value);
// Stores the right side of an assignment, which may be a `quantize`.
void place_assign(Sema *sema, const Place *place, const Node *assign);
void check_assign(Sema *sema, const Node *node);
// `what` is, say, "a load".
bool check_in_grid(Sema *sema, Span span, const char *what);
void check_statement(Sema *sema, const Node *node);
void check_block(Sema *sema, const Node *block, Block *into);
// A window over a whole dimension. A length of 0 means no `by`.
const Window *window_over(Sema *sema, const char *name, const Extent *dimension, int length,
                          Span span);
// Likewise, over the positions of another window's step.
const Window *window_within(Sema *sema, const char *name, const Window *outer, int length,
                            Span span);
void grid_add_window(Sema *sema, Op *grid, const Window *window);
void check_grid(Sema *sema, const Node *node);
void check_for(Sema *sema, const Node *node);
// Writes the grid for an assignment to a whole tensor. Without a destination, declares one with the
// name of `let` and the expression's type. Returns the destination.
Value check_shorthand(Sema *sema, const Value *destination, const Node *assign, const Node *let);
// Reports, and returns true, for a read at written indices of what that grid overwrites.
bool refuse_overwritten(Sema *sema, const Place *place);
// The kernel or the top-level `let` just checked, as a kernel without the shorthand.
const char *written_kernel(Sema *sema, const Node *kernel);
const char *written_global(Sema *sema, const Node *let);
