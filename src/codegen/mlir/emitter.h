// Emitting one entry of a plan. Everything here is what a single thread does.
#pragma once

#include "codegen/mlir/integer.h"
#include "plan/schedule.h"

// One element in a register: a value of its own type, or a field of a 32-bit word. Fields stay
// packed until something needs them apart, so loaded words reach instructions untouched.
typedef struct Element {
    Val value;
    int shift;    // the field's lowest bit, or UNPACKED
    bool doubled; // a 16-bit field that is in both halves of its word
} Element;

enum { UNPACKED = -1, MOST_RUN_LENGTH = 64, MOST_RUN_WORDS = 8 };

// The registers of one instance. A pure node's are computed when they are first asked for.
typedef struct Tile {
    const Node *node;
    Coord registers;
    struct Tile **inputs;
    Element *elements;
    MlirLocation location;
    Val stage; // the byte offset of the stage that a node of a ring reads or writes
} Tile;

typedef struct WindowState {
    Val start, count;
} WindowState;

// The product that a variable lives with for now and, for a wgmma, its named registers.
typedef struct Residence {
    const Node *product;
    int set;
} Residence;

// A window's steps.
typedef struct Range {
    const Window *window;
    Val begin, size; // the size is unsigned
    Val steps;
} Range;

// A cp.async whose operands are ready.
typedef struct Copy {
    Val to, from, size, guard;
    int bytes;
} Copy;

typedef struct Emitter {
    Ir *ir;
    Arena *arena;
    const Target *target;
    const GridPlan *grid;
    bool aligned; // this is the fast entry
    int *ptx_version;
    const Val *arguments;
    const Val *maps;
    Duty duty;
    int thread_bits; // of the threads in this role
    Val thread, block, shared;
    Val warp; // the thread's number with its lane's bits clear, in a form that ptxas sees as
              // uniform
    Val real; // false in a block that only makes up its cluster, and so stores nothing
    Val *cursors;
    Val tensor_memory;     // the address of the block's allocation
    Residence *residences; // by variable
    Scope *module;
    Tile **tiles, **variables; // by id
    WindowState *windows;      // by id
    Val stage, step;           // of the innermost loop
    const Loop *unmasked;      // the loop whose bounds hold in what is being emitted
    // Copies that wait to be issued between the multiply instructions of `copy_scope`.
    Vec(Copy) copies;
    int copies_issued;
    const Scope *copy_scope;
    bool copies_urgent; // the very next step needs them
} Emitter;

// entry.c
void emit_kernel(Ir *ir, const Plan *plan, int *ptx_version);
void emit_at(Emitter *emitter, Span span);
void emit_needs_ptx(Emitter *emitter, int version);

// statement.c
void emit_region(Emitter *emitter, const Region *region);
// Makes the node's tile, without emitting anything.
Tile *begin_node(Emitter *emitter, const Node *node);
void emit_node(Emitter *emitter, Tile *tile);
// Among the threads that compute.
void emit_barrier(Emitter *emitter);
// The same, after which wgmma may read what was written too.
void emit_publishing_barrier(Emitter *emitter);
// The variables that `node`'s regions write and that outlive them, and the channels' cursors, as
// one list of values.
typedef struct Carried {
    Vec(int) ids;
    Vec(Val) values;
} Carried;
Carried carried_by(Emitter *emitter, const Node *node);
void carried_collect(Emitter *emitter, Carried *carried);
void carried_install(Emitter *emitter, const Carried *carried, const Val *values);

// grid.c
Range range_of(Emitter *emitter, const Window *window, Tile *const *bounds);
void enter_step(Emitter *emitter, const Range *range, Val step, bool whole);
WindowState window_state(Emitter *emitter, const Window *window);
// Emits the grid's body for this block's step or, if the grid is persistent, for each of its steps.
void emit_block(Emitter *emitter);
void emit_grid(Emitter *emitter, Tile *tile);

// loop.c
void emit_loop(Emitter *emitter, Tile *tile);

// burst.c
// Starts the bursts that begin with `step`: those that are `copied`, or the others. No copies may
// be queued.
void fill_bursts(Emitter *emitter, const Loop *loop, const Range *range, Val step, bool copied);
// The byte offset of the slot that holds `step`.
Val burst_slot(Emitter *emitter, const Buffer *buffer, Val step);
// After a loop that loading warps fill: its next walk starts in the slots after this one's.
void pass_bursts(Emitter *emitter, const Loop *loop, const Range *range);

// roles.c
// The whole entry, when it has channels.
void emit_roles(Emitter *emitter);
// Compares the number, in the block, of the warp's first thread.
IrControl if_warp(Emitter *emitter, Compare compare, int thread);
IrControl if_first_warp(Emitter *emitter); // of the role
// One thread of the role's first warp.
Val is_leader(Emitter *emitter);
Val cluster_rank(Emitter *emitter);
// ptxas knows that the result is uniform, and nothing else about it.
Val from_first_lane(Ir *ir, Val value);

// channel.c. Each works on the slot at the channel's cursor.
void initialize_channels(Emitter *emitter);
Val channel_slot(Emitter *emitter, const Channel *channel);
Val channel_barrier(Emitter *emitter, const Channel *channel, bool empty);
// The "empty" mbarrier of the slot before that.
Val previous_empty_barrier(Emitter *emitter, const Channel *channel);
void await_full(Emitter *emitter, const Channel *channel);
void await_empty(Emitter *emitter, const Channel *channel);
// For a channel of one slot: until the phase before the cursor has ended, if there was one.
void await_last_full(Emitter *emitter, const Channel *channel);
void advance_cursor(Emitter *emitter, const Channel *channel);
// At this block's own mbarrier or, if `block` is not NULL, at that one's of the cluster.
void arrive(Ir *ir, Val barrier, Val block);
// Lane r of the warp arrives at block r, for each r below `blocks`, where `condition` holds.
void arrive_for_warp(Emitter *emitter, Val barrier, int blocks, bool remote, Val condition);
void synchronize_warp(Ir *ir);
void fence_async_proxy(Ir *ir);

// loaders.c
// What the loading warps do in one step. `unwritten` are the stages that wait for the slot.
void fill_stage(Emitter *emitter, const Loop *loop, const Range *range, Val step, Tile **unwritten,
                bool whole);
void release_current(Emitter *emitter, const Loop *loop);
// Releases the stage before the ring's cursor, where `condition` holds.
void release_previous(Emitter *emitter, const Loop *loop, Val condition);

// descriptor.c
// Of the part at `coord` of an operand that is fetched by descriptor.
Val matrix_descriptor(Emitter *emitter, const Node *operand, Val stage, Coord coord);
// The stage that it lies in, which may be an outer loop's.
Val operand_stage(const Tile *operand);
bool matrix_is_transposed(Node *operand);
// One thread clears the bits that follow each row's last live value, in that value's byte.
void trim_rows(Emitter *emitter, const Node *fetch, Val stage);

// scale_tiles.c
void clear_gaps(Emitter *emitter);
// Whether every row of the ring's scale tiles is live. A helper's whole steps also need this.
Val strips_are_whole(Emitter *emitter, const Loop *loop);
// In a whole step, by one thread that has announced the buffer's bytes.
void copy_whole_tiles(Emitter *emitter, const Tile *tile, Val mbarrier);
// In any step, by all loading threads.
void copy_live_tiles(Emitter *emitter, const Tile *tile, Val mbarrier);

// tensor_memory.c
void allocate_tensor_memory(Emitter *emitter);
void free_tensor_memory(Emitter *emitter);
// A column of a product's part, in the copy that `copy` numbers.
Val tensor_address(Emitter *emitter, const Columns *columns, Val copy, int column);
Val tensor_pointer(Ir *ir, Val address);
const char *cta_group(const Emitter *emitter);
// Orders tcgen05 operations after a wait, or before an arrival.
void fence_tensor_memory(Ir *ir, bool after);
// A product's A, from registers. The words are computed before `ready` is waited for, if it is
// given.
void store_tensor_operand(Emitter *emitter, const Node *product, Tile *operand,
                          const Channel *ready);
// `result` = `so_far` + the product's sums in that slot, times `scale` if that is not NULL.
void add_tensor_sums(Emitter *emitter, const Node *product, Val slot, Tile *so_far, Tile *scale,
                     Coord part, Tile *result);

// tcgen05.c
void emit_tcgen05(Emitter *emitter, Tile *tile);
// The issuing thread's part of a step, before and after the loop's body.
void begin_issuing(Emitter *emitter, const Loop *loop, bool whole);
void end_issuing(Emitter *emitter, const Loop *loop);
// Around a loop that has at least one step, for a product that resides in tensor memory.
void begin_tensor_sum(Emitter *emitter, const Node *product);
void end_tensor_sum(Emitter *emitter, const Node *product);
// Before a loop whose delegated products read what the computing warps have staged.
void enter_delegated_loop(Emitter *emitter, const Loop *loop);

// tma.c
int tma_bytes(const Node *stage);
void emit_tma_load(Emitter *emitter, const Tile *tile, Val mbarrier);
void emit_tma_store(Emitter *emitter, Tile *tile);
// Until this block's TMA stores have read their buffers.
void await_tma_stores(Emitter *emitter);

// wgmma.c
void emit_wgmma(Emitter *emitter, Tile *tile);
// Before a loop: moves the variable that resides with the product into its registers.
void move_resident_in(Emitter *emitter, const Node *product);
// The current value of a resident variable.
Tile *read_resident(Emitter *emitter, const Register *variable);
// Until no more than `groups` are in flight.
void await_wgmma(Ir *ir, int groups);

// tile.c
Type type_of_format(const Format *format);
Val emit_constant(Ir *ir, const Format *format, double real, int64_t integer);
Tile *tile_new(Emitter *emitter, const Node *node);
void tile_set(Tile *tile, Coord coord, Element element);
bool tile_is_zero(Emitter *emitter, Tile *tile);
Element tile_element(Emitter *emitter, Tile *tile, Coord coord);
// Computes all of its registers here, and not where each is first used.
void tile_compute(Emitter *emitter, Tile *tile);
Val tile_value(Emitter *emitter, Tile *tile, Coord coord);
// Two 16-bit elements as one word.
Val tile_pair(Emitter *emitter, Tile *tile, Coord low, Coord high);
// The move's values from `coord` on, as words that give each `bits` bits; and the other way.
void tile_get_words(Emitter *emitter, Tile *tile, Coord coord, const Move *move, int bits,
                    Val *words);
void tile_set_words(Emitter *emitter, Tile *tile, Coord coord, const Move *move, int bits,
                    const Val *words);
// The sum, or the XOR, of `weights[b]` over the bits b of this thread's part of a coordinate.
Val thread_sum(Emitter *emitter, const Coord *thread, const uint32_t *weights, bool exclusive);
Val thread_position(Emitter *emitter, const Layout *layout, const TileAxis *axis, Coord coord);
// Whether this thread is the first of those that hold the same elements.
Val thread_is_first_copy(Emitter *emitter, const Layout *layout);
// The same, for an effect that the world sees.
Val thread_acts(Emitter *emitter, const Layout *layout);

// pack.c
Val element_value(Ir *ir, Element element, const Format *format);
// The element as a field, whose word may hold anything in its other bits.
Element element_field(Ir *ir, Element element);
// `count` fields of `bits` bits side by side, as one field of at most 32 bits.
Element join_fields(Ir *ir, const Element *fields, int count, int bits);
// Sign- or zero-extends the low bits of an i32 that the format has.
Val wrap_integer(Ir *ir, Val value, const Format *format);

// math.c
Val emit_math(Emitter *emitter, int math, const Format *format, const Val *operands);
// NULL if the operation has no form for two 16-bit floats at once.
const char *paired_math(int math);
// A multiply or a multiply-add, on two f32 values at once.
Val emit_math_twice(Ir *ir, int math, const Val *first, const Val *second);
Val emit_fma(Ir *ir, Val a, Val b, Val c);
// series.c: an f64 function that PTX has no instruction for.
Val emit_series(Ir *ir, Math math, Val x);

// convert.c
Val emit_convert(Emitter *emitter, Element element, const Format *from, const Format *to);
// Two f32 values in a narrower float format.
void emit_narrow_pair(Emitter *emitter, const Node *node, const Val *values, Element *results);
// decode.c: two elements of a NODE_DECODE, as one word.
Val emit_decode(Emitter *emitter, const Tile *tile, const Coord *coords);

// global.c
void emit_load(Emitter *emitter, Tile *tile);
void emit_store(Emitter *emitter, Tile *tile);
// Zeros where `condition` is false.
void load_if(Ir *ir, Val condition, Val pointer, int bytes, bool invariant, Val *words);

// copy.c
void issue_copy(Ir *ir, const Copy *copy);
// Queues the copies of a NODE_STAGE that has a place; the general entry makes them at once.
void emit_copy(Emitter *emitter, Tile *tile);
// Issues queued copies until `parts` in `whole` of them are out.
void issue_copies(Emitter *emitter, int parts, int whole);
void commit_copies(Emitter *emitter);
// Waits until no more than `groups` are in flight.
void await_copies(Emitter *emitter, int groups);

// shared.c
Val shared_address(Emitter *emitter, const Buffer *buffer, const Move *move, Val stage,
                   Coord coord);
// Whether this thread is the first of those that would write the same bytes of the buffer.
Val thread_writes(Emitter *emitter, const Buffer *buffer, const Layout *layout);
void emit_stage(Emitter *emitter, Tile *tile);
// Reads the part of a NODE_FETCH or a NODE_RELAYOUT that holds `coord`.
void emit_fetch(Emitter *emitter, Tile *tile, Coord coord);
void emit_relayout(Emitter *emitter, Tile *tile);
// Writes the registers of the node's input whose bits in the buffer's rounds are `round`.
void write_buffer(Emitter *emitter, const Tile *tile, Coord round);
// Plain accesses of 1 to 32 bytes. Fewer than 4 are the low bits of a word.
void load_words(Ir *ir, Val pointer, int bytes, bool invariant, Val *words);
void store_words(Ir *ir, Val pointer, int bytes, const Val *words);

// product.c, reduce.c
const char *ptx_type(const Format *format);
// The values of one of the instruction's fragments.
Move fragment_move(const Product *product, const Fragment *fragment, const Layout *layout);
// `sum`, plus one part of a product at `coord`, converted and scaled.
Val add_partial_sum(Emitter *emitter, const Tile *tile, Coord coord, Val partial, Val sum);
void emit_product(Emitter *emitter, Tile *tile);
void emit_reduce(Emitter *emitter, Tile *tile);
// Before its loop, gives a deferred sum's variable to one lane; after it, adds the lanes' shares.
void share_sum(Emitter *emitter, const Node *sum, bool gathering);
void emit_scan(Emitter *emitter, Tile *tile);

// debug.c
void emit_print(Emitter *emitter, Tile *tile);
void emit_assert(Emitter *emitter, Tile *tile);
