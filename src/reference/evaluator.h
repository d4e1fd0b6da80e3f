// The reference evaluator's state, shared by the files of this folder.
//
// The live positions of an axis are always its first ones, and nothing computed on a dead position
// reaches a live one. So a tile here holds only its live positions, and no operation has a mask.
#pragma once

#include "ir/meaning.h"
#include "ir/tile_query.h"
#include "reference/reference.h"

// Cells that are reused from one execution of an operation to the next.
typedef struct Buffer {
    Cell *cells;
    int64_t capacity;
} Buffer;

typedef struct Tile {
    Buffer data; // row-major over the type's axes. A scaled tile holds its exact meaning here,
    Buffer planes[MAX_PLANES]; // and here, by PlaneRole, the entry that covers each position
    // A matmul may accumulate straight onto whatever its result is added to. This is the relative
    // error that the addend then suffers.
    double addend_error;
    bool follows_output;    // it is computed from a load of a `mut` tensor
    bool varies_with_parts; // from a variable of a loop in hand that has a `merge`
} Tile;

typedef struct Step {
    int64_t start, end; // of the live positions
} Step;

typedef struct VariableState {
    Buffer data;
    const Op *declaration;
    int doubt_depth; // at the declaration
    bool follows_output, varies_with_parts;
    Buffer before_parts; // what each part of a loop starts from
} VariableState;

// What the atomic additions to one element have been since it was last stored.
typedef struct AtomicSum {
    int64_t count;
    double magnitude;
} AtomicSum;

// All that the atomic operations of one grid do to an entry.
typedef struct Rivalry {
    int64_t count;
    double low, high; // of what it may hold at any time
    double magnitude;
} Rivalry;

typedef struct Contention {
    Ops askers;          // the atomic operations that give the old values
    const Op **grids;    // by Op.id, of those
    Rivalry **rivalries; // by Op.id of those, and by entry
    bool is_known;       // a first run has filled them in
} Contention;

typedef enum AccessKind { ACCESS_LOAD, ACCESS_STORE, ACCESS_ADD, ACCESS_KINDS } AccessKind;

// An access, by the number of the grid's step and the Op.id.
typedef struct Mark {
    uint32_t step;
    int op;
} Mark;

// What has been done to one entry of a `mut` tensor.
typedef struct Touch {
    Mark first[ACCESS_KINDS]; // in the latest grid that has such an access
    int64_t store;            // the latest plain one, as `stores` counts them
    float scale;              // the block scale that this code was quantized by
    bool has_scale;
    bool is_update; // that store changed it, by what had been read
} Touch;

typedef struct LoopState {
    const Op *loop; // once it has been reached
    bool has_run;
} LoopState;

// Whether a correct kernel runs the code in hand, when an `if` lies near a decision.
typedef enum Path { PATH_CERTAIN, PATH_TAKEN, PATH_NOT_TAKEN } Path;

enum { SCRATCH_COUNT = MAX_RANK + 2 };

typedef struct Evaluator {
    Arena *arena;
    ReferenceOptions options;
    Reference *reference;
    Tile *tiles;              // by Op.id
    Step *steps;              // by Window.id
    VariableState *variables; // by Variable.id
    AtomicSum **atomic_sums;  // by parameter and role
    Buffer *block_maxima;     // by parameter, for quantize
    Touch **touches;          // by parameter and role; NULL where there can be no race
    const Op **accesses;      // by Op.id, those that a Mark names
    LoopState *loops;         // by Window.id
    Buffer scratch[SCRATCH_COUNT];
    uint32_t grid_step, first_grid_step; // counted from 1, through all the grids
    int64_t stores;                      // how many have begun
    int64_t loop_steps;                  // of the loops that this step of the grid has begun
    int64_t effort;                      // grows with the time that evaluation takes
    const Op *grid;
    Contention *contention; // NULL if the old value of an atomic operation may be anything
    Path path;
    int doubt_depth;     // how many uncertain `if`s enclose the code in hand
    const char *failure; // why evaluation has stopped, or NULL
    Arena *results;      // outlives `arena`
} Evaluator;

// reference.c
Evaluator evaluator_new(Arena *arena, Reference *reference, ReferenceOptions options);
void evaluate_op(Evaluator *evaluator, const Op *op);
void evaluate_block(Evaluator *evaluator, const Block *block);
// Runs the body of a grid, for the steps that its windows are at.
void evaluate_grid_step(Evaluator *evaluator, const Op *grid);
Cell cell_of_constant(const Op *op);
Cell scalar_of(const Evaluator *evaluator, const Op *op);

// steps.c. The windows' bounds must have been evaluated.
int64_t window_steps(const Evaluator *evaluator, const Window *window);
// The combinations of steps; SIZE_OVERFLOW if very many.
int64_t grid_size(const Evaluator *evaluator, const Op *grid);
// Adds to `loop_steps`, and stops evaluation once they are too many.
void count_loop_steps(Evaluator *evaluator, const Op *loop, int64_t steps);

// parts.c
void evaluate_in_parts(Evaluator *evaluator, const Op *loop);
// These two keep `varies_with_parts`: the first at each operation, the second around a loop.
void note_parts(Evaluator *evaluator, const Op *op);
void mark_carried(Evaluator *evaluator, const Op *loop, bool varies);

// chosen.c
void evaluate_wanted_steps(Evaluator *evaluator, const Op *grid);

// tiles.c
Cell *buffer_reserve(Evaluator *evaluator, Buffer *buffer, int64_t count);
Step window_step(const Evaluator *evaluator, const Window *window);
int64_t axis_start(const Evaluator *evaluator, const Axis *axis);
int64_t axis_live(const Evaluator *evaluator, const Axis *axis);
int64_t tile_count(const Evaluator *evaluator, const TileType *type);
// The place of the axis in the type, or -1.
int axis_place(const TileType *type, const Axis *axis);
// Copies cells laid out over `from` into `into`, over `to`, which has all of those axes.
Cell *rearrange(Evaluator *evaluator, const Cell *cells, const TileType *from, const TileType *to,
                Buffer *into);
// The operation's cells over the axes of `to`. Uses scratch buffer `slot` if they must move.
const Cell *operand_cells(Evaluator *evaluator, const Op *operand, const TileType *to, int slot);
// Room for the operation's result.
Cell *result_cells(Evaluator *evaluator, const Op *op);
// Assigns to a variable's or a tensor's cell. An uncertain path only adds a possibility.
void cell_assign(Cell *place, Cell cell, Path path);

// scaled.c. `entries` has a cell for each PlaneRole that the tensor has.
void scaled_entries(const Evaluator *evaluator, const Op *op, int64_t index, Cell *entries);
Cell scaled_difference(const Tensor *tensor, const Cell *entries); // value - zero
Cell scaled_apply(const Tensor *tensor, PlaneRole role, const Cell *entries, Cell cell);
Cell scaled_meaning(const Tensor *tensor, const Cell *entries);
// The meaning, as f32 arithmetic may give it.
Cell scaled_in_f32(const Tensor *tensor, Cell meaning);
const Tensor *scaled_tensor(const Evaluator *evaluator, const Op *op);

// records.c
typedef Cell EntryReader(const void *context, PlaneRole role, int64_t entry);

typedef struct RecordReader {
    const Tensor *tensor;
    EntryReader *read;
    const void *context;
    Cell *cells;    // by the id of an operation of the body
    int64_t record; // that they are from, or -1
} RecordReader;

// `position` counts all of the tensor's, in row-major order.
Cell read_record(RecordReader *reader, int64_t position);
Cell cell_look_up(const Table *table, Cell index);

// memory.c
void evaluate_load(Evaluator *evaluator, const Op *op);
void evaluate_store(Evaluator *evaluator, const Op *op);
void evaluate_quantize(Evaluator *evaluator, const Op *op);

// atomics.c
// NULL if no operation asks for old values.
Contention *contention_new(Arena *arena, const Call *call);
// The entry after the operation.
Cell update_atomically(const Op *op, AtomicSum *sum, Cell old, Cell term);
// What the operation may find at an entry, in whatever order the updates come.
Cell meet_rivals(Evaluator *evaluator, const Op *op, int64_t entry, Cell old, Cell term);

// races.c
// False if the indices alone rule one out. That a tile holds whole blocks is the planner's to
// check.
bool race_is_possible(const Kernel *kernel, const Param *param);
// These stop evaluation at a race. They are for the tensors that have `touches`.
void race_on_load(Evaluator *evaluator, const Op *op, PlaneEntry entry);
void race_on_store(Evaluator *evaluator, const Op *op, PlaneEntry entry, Cell old, Cell cell);
// After a code has been stored.
void race_note_scale(Evaluator *evaluator, PlaneEntry entry, double scale);
void race_after_grid(Evaluator *evaluator, const Op *grid);

// along.c
void evaluate_reshape(Evaluator *evaluator, const Op *op);
void evaluate_scan(Evaluator *evaluator, const Op *op);
void evaluate_gather(Evaluator *evaluator, const Op *op); // also OP_SLICE and OP_CARRY
void evaluate_sort(Evaluator *evaluator, const Op *op);

// debug.c
void evaluate_print(Evaluator *evaluator, const Op *op);
void evaluate_assert(Evaluator *evaluator, const Op *op);
// Stops evaluation with "FILE:LINE: what: detail".
void evaluator_stop(Evaluator *evaluator, Span span, const char *what, const char *detail);

// matmul.c
void evaluate_matmul(Evaluator *evaluator, const Op *op);
