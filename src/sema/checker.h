// The state of checking, and the walk over declarations, statements and expressions.
//
// Checking is one walk over the syntax tree that emits tile operations as it goes. A mistake is
// reported where it is found and yields VALUE_ERROR, which everything accepts in silence, so that
// nothing cascades. NULL and false results mean the same.
#pragma once

#include "ir/workspace.h"
#include "sema/insight.h"
#include "sema/ops.h"
#include "sema/partition.h"
#include "sema/scope.h"
#include "sema/sema.h"

enum { MAX_TILE_LENGTH = 1 << 24, MAX_STAGES = 16, MAX_GRID_WINDOWS = 8, MAX_BAND = 1024 };
// The most blocks that every GPU with clusters can place together.
enum { MAX_CLUSTER = 8 };
enum { MAX_PARTS = 1024 };

typedef struct WindowInfo {
    Reach reach;
    bool is_strict; // written `in M`, or in such a window: it indexes only that dimension
} WindowInfo;

typedef struct Call {
    const Ast *site, *function;
    const struct Call *caller;
} Call;

// A loop or a grid that the code in hand could leave.
typedef struct Exit {
    const Variable *proceeds; // false once it has; NULL if nothing does
    bool is_loop;
    const struct Exit *outer;
} Exit;

// What stands for a node, as of a whole-tensor expression.
typedef struct Substitute {
    const Ast *node;
    Value value;
    // A tensor is loaded from `place` when the node is reached, unless that is NULL.
    const struct Selection *place;
    Vec(const Window *) windows;
    // A matmul's loop adds to `value`. It lies in `block`, as does an operand that has a `name`.
    const Op *loop;
    const Block *block;
    const char *name;
} Substitute;

// The source of the grid for an assignment to a whole tensor.
typedef struct WrittenGrid {
    const Ast *node;
    const char *text;
} WrittenGrid;

// While a kernel is checked again; see partition.h.
typedef struct Repartition {
    const Partition *partitions;
    int only_grid; // counts from 1. If it is not 0, the first partition is this grid's
} Repartition;

// The kernel being built, and the place in it. Outside kernels it is one that is thrown away.
struct Context {
    Kernel *kernel;
    Block *block;
    Binding *scope;
    const Call *call;
    const Exit *exit;   // the innermost within the current function, or NULL
    const Op *grid;     // the enclosing one
    const Op *stand_in; // the `grid` of a function that is checked without a caller
    Reach pinned;       // the grid's windows that an enclosing `if` has narrowed to one step
    Span assigned;      // the left side of a `+=`, which no fix may convert
    Vec(Reach) op_reach, variable_reach; // by id
    Vec(WindowInfo) windows;             // by id
    Vec(const Axis *) static_axes;
    Vec(const Window *) derived_windows;
    Vec(const Window *) auto_windows; // those that the source writes `by auto`
    int grids;
    bool imports_globals;            // a top-level `let`, whose tensors become parameters
    bool is_shorthand;               // inside a grid that the compiler wrote
    const Value *overwritten;        // that grid's destination, if it was declared beforehand
    Vec(Substitute) substitutes;     // the tiles that stand for its whole tensors
    Vec(WrittenGrid) written_grids;  // the source for each assignment to a whole tensor
    Vec(const char *) written_names; // and the statements that those need before all others
};

typedef struct FormatInstance {
    const Ast *node;
    const Record *record;
} FormatInstance;

struct Sema {
    Arena *arena;
    Diagnostics *diags;
    const SemaOptions *options;
    Program *program;
    Vec(Module *) modules; // the first is the file being compiled
    Context *at;
    Type *format_types[FORMAT_COUNT]; // each made at its first use
    Vec(FormatInstance) instances;    // of the formats that have parameters
    bool reads_field;                 // whose type may have a scale's format
    const Type *argument; // while a parameter's type is read: what its generics are inferred from
    int failures;         // counts mistakes, and uses of what was mistaken
    int depth;
    int steps;
    int tokens, declarations, grids; // of the program so far
    bool is_quiet; // mistakes go unreported, because the same text will be checked again
    bool gave_up;  // a limit was reached, and nothing more is checked
    Repartition again;
};

// Elements of a tensor, to be loaded or stored.
typedef struct Selection {
    Value tensor;
    Access access;
    TileType type;
    Span span;
    TileType seen; // the same axes, in the order of the tensor's view
} Selection;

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

void insight_record(Sema *sema, const Ast *declaration, Value value);
void insight_finish(Sema *sema);

// options.c

// Sorts `name: value` nodes by name into `found`. A bare name counts too where `allow_bare`.
bool read_options(Sema *sema, AstList nodes, const char *const *names, int count, bool allow_bare,
                  const Ast **found);
bool read_switch(Sema *sema, const Ast *option); // false if it is absent or wrong
// The index of the option's value among `words`, or -1.
int read_option_word(Sema *sema, const Ast *option, const char *const *words, int count);

// sema.c

void check_declaration(Sema *sema, Binding *binding);
// The last -D for that name, or NULL.
const Define *find_define(Sema *sema, const char *name);

// kernel.c

void check_kernel(Sema *sema, const Ast *node);
// Adds what a `where` states to the kernel being built.
void check_fact(Sema *sema, const Ast *node);
Value check_global(Sema *sema, const Ast *node);
// Reports a top-level `let` of something that is no tensor.
Value refuse_global(Sema *sema, Span span);
// A tensor in device memory with the type and clauses that `node` declares.
Value declare_tensor(Sema *sema, const Ast *node, const Type *type);
// The same, in the workspace.
Value declare_scratch(Sema *sema, const Ast *node, const Type *type);
// Makes it the kernel's next parameter, unless it is one already.
Value import_tensor(Sema *sema, Value tensor);

// record.c

// One with parameters has no value until it is used: it yields VALUE_NOTHING if it may be.
Value check_format_declaration(Sema *sema, const Ast *node);
// The same object for the same arguments.
const Format *instantiate_format(Sema *sema, const Ast *node, const Value *arguments);
const Format *planar_format(Sema *sema, const Format *format, Span span);

// table.c

Value check_table(Sema *sema, const Ast *node);
// `node` is the whole `array[...]`.
Value index_table(Sema *sema, Value array, const Value *indices, const Ast *node);
Value index_field(Sema *sema, Value array, const Value *indices, const Ast *node);

// memory.c

void check_kernel_bytes(Sema *sema, const Kernel *kernel);
void check_global_bytes(Sema *sema);

// scratch.c

bool declares_scratch(const Sema *sema, const Ast *var);
Value check_scratch(Sema *sema, const Ast *node);
// Of a kernel without other mistakes: that its scratch is written before it is read, and fits.
void check_scratch_uses(Sema *sema, const Kernel *kernel);

// stmt.c

// `what` is, say, "a load".
bool check_in_grid(Sema *sema, Span span, const char *what);
void check_statement(Sema *sema, const Ast *node);

// control.c

void check_block(Sema *sema, const Ast *block, Block *into);
void check_if(Sema *sema, const Ast *node);
void check_while(Sema *sema, const Ast *node);
void check_exit(Sema *sema, const Ast *node); // `break` or `return`
// Makes a loop or a grid the innermost, and declares any flag in the current block.
const Exit *open_exit(Sema *sema, const Ast *node);

// optional.c

const Number *check_default(Sema *sema, const Ast *param, const Type *type);
// What the parameter stands for when it is left out.
Value bind_default(Sema *sema, const Ast *param, const Type *type);
Value default_tile(Sema *sema, const Number *fallback, const TileType *type, Span span);
// The other operand of arithmetic in which a default is the identity; or NULL.
const Op *without_default(const Op *op);

// atomic.c

// NULL after an error.
Op *place_update(Sema *sema, const Selection *place, const Ast *assign);
Value check_atomic_value(Sema *sema, const Ast *assign);

// gather.c

Value check_slice(Sema *sema, const Ast *node);
// `node` is the whole `tile[...]`.
Value index_tile(Sema *sema, Value value, const Value *indices, const Ast *node);

// window.c

// `window / divisor`, the same object each time.
const Window *window_divided(Sema *sema, const Window *window, int64_t divisor, Span span);
// A window over a whole dimension. A length of 0 means no `by`.
const Window *window_over(Sema *sema, const char *name, const Extent *dimension, int length,
                          Span span);
// Likewise, over the positions of another window's step.
const Window *window_within(Sema *sema, const char *name, const Window *outer, int length,
                            Span span);
void grid_add_window(Sema *sema, Op *grid, const Window *window);
void check_grid(Sema *sema, const Ast *node);
void check_for(Sema *sema, const Ast *node);
// Refuses each `by auto` of the finished kernel on whose length the result may depend.
void check_auto_windows(Sema *sema);

// merge.c

// `first_local` is the id of the first variable that the loop's body may have declared.
void check_merge(Sema *sema, const Ast *node, Op *loop, int first_local, bool is_loop_sound);
// `other.name`
Value check_part_field(Sema *sema, const Merge *merge, const Ast *field);

// partition.c

typedef struct AutoLength {
    int length;
    bool is_open;
} AutoLength;

// Whether the next grid is to be left out.
bool skip_grid(Sema *sema);
// These are about the grid that is being checked.
const Partition *grid_partition(const Sema *sema);
// A placeholder is a multiple of `multiple`.
AutoLength auto_length(Sema *sema, const char *window, int multiple, Span span);
// Applies the pins, and then the partition.
void finish_grid(Sema *sema, Op *grid);

// store.c

bool check_writable(Sema *sema, Value tensor);
bool place_is_scaled(const Selection *place);
// The value as a place without scales takes it.
const Op *fit_place(Sema *sema, const Selection *place, Value value);
Op *add_store(Sema *sema, OpKind kind, const Selection *place, const Op *value, const Op *scales);
void place_store(Sema *sema, const Selection *place, Value value);
// Stores the right side of an assignment, which may be a `quantize`.
void place_assign(Sema *sema, const Selection *place, const Ast *assign);
void check_assign(Sema *sema, const Ast *node);

// shorthand.c

// Writes the grid for an assignment to a whole tensor. Without a destination, declares one with the
// name of `let` and the expression's type. Returns the destination.
Value check_shorthand(Sema *sema, const Value *destination, const Ast *assign, const Ast *let);
// Reports, and returns true, if the source indexes what the current such grid overwrites.
bool refuse_overwritten(Sema *sema, const Selection *place);

// writeout.c

// The kernel or the top-level `let` just checked, as a kernel without the shorthand.
const char *written_kernel(Sema *sema, const Ast *kernel);
const char *written_global(Sema *sema, const Ast *let);
// A `var` with a type, up to its `=`.
const char *written_declaration(Sema *sema, const Ast *var);

// expr.c

Value check_expr(Sema *sema, const Ast *node);
// A number takes `format`, or its default if that is NULL. Nothing else is converted.
Value value_to_tile(Sema *sema, Value value, const Format *format);
// What a name is bound to: variables are read now, and the rest stays as it is.
Value value_snapshot(Sema *sema, Value value);

// math.c

Value value_to_condition(Sema *sema, Value value);
bool check_arithmetic(Sema *sema, Value tile);
Value apply_operator(Sema *sema, const Ast *node, Value left, Value right);
// Makes tiles of two values, with one format and with their unnamed axes matched.
bool check_alike(Sema *sema, const Ast *call, Value values[2], TileType *axes);
// False if no elementwise function has the call's name.
bool check_math_call(Sema *sema, const Ast *call, Value *result);
const Builtin *math_function_at(int index);

// matmul.c

Value apply_matmul(Sema *sema, Value left, Value right, const Ast *node);
// Gives the variable's leaf to the products that are summed into it.
void matmul_accumulate(Sema *sema, const Variable *variable, const Op *value);

// builtin.c

// The function or the kernel that a call inlines, or NULL.
const Ast *find_callee(Sema *sema, const Ast *call);
Value check_call(Sema *sema, const Ast *call);
// Splits a call's arguments into `count` plain ones and the labeled ones after them. Where
// `labeled` is NULL there may be none.
bool split_arguments(Sema *sema, const Ast *call, int count, AstList *plain, AstList *labeled);
// Reports, and returns true, for what would see only one tile of a whole-tensor expression.
bool refuse_in_shorthand(Sema *sema, Span span);
// How many arguments come before the first labeled one.
int count_plain_arguments(const Ast *call);

// function.c

Value inline_function(Sema *sema, const Ast *function, const Ast *call);
// Its parameters are in scope. Gives what it returns.
Value check_function_body(Sema *sema, const Ast *function);
void check_function(Sema *sema, const Ast *function);

// view.c

Value view_transposed(Sema *sema, Value tensor);
// Whether the indices are leading scalars, which leave a tensor.
bool is_partial_index(Sema *sema, Value tensor, const Value *indices, int count);
Value view_indexed(Sema *sema, Value tensor, const Value *indices, int count);
// The type as the view shows it.
TensorType view_type(const View *view, const TensorType *type);

// access.c

// `x[...]`: a tile, or a view.
Value check_indexing(Sema *sema, const Ast *node);
// An integer as an i32 tile.
const Op *index_value(Sema *sema, Value index);
// The type of the plane that a tensor value denotes, or of the whole.
TensorType tensor_value_type(Sema *sema, Value tensor);
bool place_at(Sema *sema, Value tensor, const Value *indices, Span span, Selection *place);
bool check_place(Sema *sema, const Ast *node, Selection *place);
Value place_load(Sema *sema, const Selection *place);
Value check_plane(Sema *sema, Value value, const Ast *field);

// clauses.c

// Adds what `nodes` state to `clauses`.
bool read_clauses(Sema *sema, AstList nodes, bool is_accumulator, Clauses *clauses);
bool merge_clauses(Sema *sema, Clauses *clauses, const Clauses *later);

// operand.c

// The one validator. `door` is the text that makes the operand. Clauses that it refuses are
// cleared, so that they are refused only once.
bool operand_check(Sema *sema, const TensorType *type, Clauses *clauses, Span door);
// Passes a tile or a tensor through the validator, with what `nodes` state about it.
Value operand_guard(Sema *sema, Value value, AstList nodes);
void note_targets(Sema *sema, Diagnostic *error, unsigned features); // those that have them
bool accumulator_check(Sema *sema, const Clauses *clauses);
