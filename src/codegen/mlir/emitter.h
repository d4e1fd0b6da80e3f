// Emitting one schedule. Everything here is what a single thread does.
#pragma once

#include "codegen/mlir/integer.h"
#include "ir/schedule.h"
#include "support/text.h"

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
    Val stage;        // the byte offset of the stage that a node of a ring reads or writes
    const Node *sums; // the product in whose tensor memory it lies until it is asked for, or NULL
} Tile;

typedef struct WindowState {
    Val start, count;
} WindowState;

// A window's steps.
typedef struct Range {
    const Window *window;
    Val begin, size; // the size is unsigned
    Val steps;
    Val skipped; // of a part of a range from 0: the steps before it; or NULL
} Range;

// A cp.async whose operands are ready.
typedef struct Copy {
    Val to, from, size, guard;
    int bytes;
} Copy;

typedef Vec(Val) Words;

typedef struct Emitter {
    Ir *ir;
    Arena *arena;
    const Schedule *schedule;
    const Target *target;
    const GridPlan *grid;
    bool aligned; // this is the fast entry
    int *ptx_version;
    const Val *arguments;
    const Val *maps;
    WarpRole role;
    int threads, thread_bits; // of this role, and of their numbers
    Val thread, shared;
    Val block; // of a persistent grid: the tile at hand
    // The thread's number with its lane's bits clear, in a form that ptxas sees as uniform.
    Val warp;
    Val real;          // false in a block that only makes up its cluster, and so stores nothing
    Val tensor_memory; // the address of the block's allocation
    Scope *module;

    // By id:
    Val *counters;
    Tile **tiles, **variables;
    Words *late_operands; // of a variable: those of the multiplies that it still lacks
    const Node **homes;   // of a variable: the wgmma that it lives with
    int *register_sets;   // of a wgmma: the number of its named registers
    Range *ranges;        // of a loop's window
    WindowState *windows;
    Tile ***prefetched; // of a loop's window: the `tiles` of its last prefetch

    Val stage;            // of the innermost step
    const Loop *unmasked; // the loop whose bounds hold in what is being emitted
    Vec(Copy) copies;     // that are prepared
    int copies_issued;
    Val *packed; // the words of the last operand that was packed for tensor memory
} Emitter;

// Translates one statement. statement.c has the table of them.
typedef void Translator(Emitter *emitter, const Stmt *stmt);

static inline Tile *tile_of(const Emitter *emitter, const Stmt *stmt) {
    return emitter->tiles[stmt->node->id];
}

// emitter.c
void emit_at(Emitter *emitter, Span span);
void emit_needs_ptx(Emitter *emitter, int version);
void reset_counters(Emitter *emitter);
Type type_of_format(const Format *format);
Val emit_constant(Ir *ir, const Format *format, double real, int64_t integer);
Val emit_fma(Ir *ir, Val a, Val b, Val c);
WindowState window_state(Emitter *emitter, const Window *window);
// The low bits of a channel's cursor that number its slot, and that slot.
int slot_bit_count(const Channel *channel);
Val channel_slot(Emitter *emitter, const Channel *channel);
Val previous_slot(Emitter *emitter, const Channel *channel);

// thread.c
Val elect(Ir *ir); // one lane
// Compares the number, in the block, of the warp's first thread.
IrControl if_warp(Emitter *emitter, Compare compare, int thread);
Val is_first_warp(Emitter *emitter); // of the role
// One thread of that warp.
Val is_leader(Emitter *emitter);
Val warpgroup_number(Emitter *emitter);
Val cluster_rank(Emitter *emitter);
Val from_lane(Ir *ir, Val value, Val lane);
// ptxas knows that the result is uniform, and nothing else about it.
Val from_first_lane(Ir *ir, Val value);
// The sum, or the XOR, of `weights[b]` over the bits b of this thread's part of a coordinate.
Val thread_sum(Emitter *emitter, const Coord *thread, const uint32_t *weights, bool exclusive);
Val thread_position(Emitter *emitter, const Layout *layout, const TileAxis *axis, Coord coord);
// Whether this thread is the first of those that hold the same elements.
Val thread_is_first_copy(Emitter *emitter, const Layout *layout);
// The same, for an effect that the world sees.
Val thread_acts(Emitter *emitter, const Layout *layout);

// entry.c
void emit_entry(Ir *ir, const Schedule *schedule, int *ptx_version);

// statement.c
void emit_body(Emitter *emitter, const Stmts *stmts);

// scalar.c
Val emit_scalar(Emitter *emitter, const Scalar *scalar);

// loop.c
typedef Vec(int) Ids;

// The variables and counters that a loop or a branch changes, as one list of values.
typedef struct LoopState {
    Ids variables, counters;
    Vec(Val) values;
} LoopState;

typedef struct OpenLoop {
    LoopState state;
    IrControl control;
} OpenLoop;

// Its index is at most `most`.
OpenLoop open_loop(Emitter *emitter, const Stmt *stmt, Val begin, Val end, int64_t most);
void close_loop(Emitter *emitter, OpenLoop *loop);
Translator emit_if, emit_for, emit_loop, emit_step;

// grid.c
Range range_of(Emitter *emitter, const Window *window, Tile *const *bounds);
// The same for some of the window's steps.
Range part_of_range(Emitter *emitter, const Window *window, Tile *const *bounds);
void enter_step(Emitter *emitter, const Range *range, Val step, bool whole);
void emit_grid(Emitter *emitter, Tile *tile);
Translator emit_tiles, emit_each_tile;

// roles.c
Translator emit_roles;

// barrier.c
Translator emit_barrier, emit_turn;
void synchronize_warp(Ir *ir);
void fence_async_proxy(Ir *ir);

// channel.c. Each works on the slot at the channel's cursor.
Translator emit_init_channels, emit_wait, emit_arrival, emit_release, emit_advance, emit_drain;
Val channel_barrier(Emitter *emitter, const Channel *channel, bool empty);

// descriptor.c
// Of the part at `coord` of an operand that is fetched by descriptor.
Val matrix_descriptor(Emitter *emitter, const Node *operand, Val stage, Coord coord);
// The stage that it lies in, which may be an outer loop's.
Val operand_stage(const Tile *operand);
bool matrix_is_transposed(Node *operand);

// edges.c
Translator emit_trim, emit_clear_dead;

// indices.c
Translator emit_declare, emit_keep, emit_recall;

// scale_tiles.c
Translator emit_clear, emit_whole_scales, emit_live_scales;

// tensor_memory.c
Translator emit_allocate_tmem, emit_locate_tmem, emit_free_tmem, emit_tensor_fence,
    emit_pack_operand, emit_store_operand, emit_rescale_sums;
// A place in a product's part, in the copy that `copy` numbers.
Val tensor_address(Emitter *emitter, const Columns *columns, Val copy, int64_t offset);
Val tensor_pointer(Ir *ir, Val address);
const char *cta_group(const Emitter *emitter);
// `result` = `so_far` + the product's sums, times `scale` if that is not NULL.
void add_tensor_sums(Emitter *emitter, const Node *product, Tile *so_far, Tile *scale, Coord part,
                     Tile *result);
void store_tensor_sums(Emitter *emitter, const Node *product, Tile *sums);
// Reads the part of a tile that holds `coord` from the sums that it stands for.
void fetch_tensor_sums(Emitter *emitter, Tile *tile, Coord coord);

// tcgen05.c
Translator emit_tcgen05, emit_tcgen05_commit;

// tma.c
Translator emit_tma_load, emit_tma_store, emit_tma_wait;
void prefetch_boxes(Emitter *emitter, const Tile *tile);

// overlap.c
Translator emit_dependency, emit_prefetch_maps, emit_prefetch_l2;

// wgmma.c
Translator emit_wgmma, emit_wgmma_wait, emit_read_sums;

// tile.c
Tile *tile_new(Emitter *emitter, const Node *node);
// Makes the node's tile, without emitting anything.
Tile *begin_node(Emitter *emitter, const Node *node);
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
// series.c: an f64 function that PTX has no instruction for.
Val emit_series(Ir *ir, Math math, Val x);

// convert.c
Val emit_convert(Emitter *emitter, Element element, const Format *from, const Format *to);
// Two f32 values in a narrower float format.
void emit_narrow_pair(Emitter *emitter, const Node *node, const Val *values, Element *results);
// unpack.c
Val emit_pooled_pair(Emitter *emitter, const Tile *tile, const Coord *coords); // reduce.c
Element emit_unpack(Emitter *emitter, const Tile *tile, Coord coord);

// table.c
Element emit_look_up(Emitter *emitter, const Tile *tile, Coord coord);
// Two 16-bit entries for codes, as one word.
Val emit_look_up_pair(Emitter *emitter, const Tile *tile, const Coord *coords);

// globals.c
void add_to_module(Emitter *emitter, MlirOperationState *state);
// Puts bytes into global memory, and returns their name.
const char *add_constant(Emitter *emitter, const void *bytes, size_t size);
Val global_address(Ir *ir, const char *name);

// decode.c: each of the four low nibbles of `selector` picks a byte of the table.
Val held_constant(Ir *ir, uint32_t bits);
Val pick_bytes(Ir *ir, uint64_t table, Val selector);
// Two elements of a NODE_DECODE, as one word.
Val emit_decode(Emitter *emitter, const Tile *tile, const Coord *coords);

// global.c
void emit_load(Emitter *emitter, Tile *tile);
// Only the run that has `coord`.
void emit_lazy_load(Emitter *emitter, Tile *tile, Coord coord);
void emit_store(Emitter *emitter, Tile *tile);
Translator emit_load_cached, emit_store_cached;
// Whether nothing changes it during the launch.
bool is_invariant(const Emitter *emitter, const Place *place);
// Zeros where `condition` is false.
void load_if(Ir *ir, Val condition, Val pointer, int bytes, bool invariant, Val *words);

// arrive.c
void emit_arrive(Emitter *emitter, Tile *tile);

// copy.c
void issue_copy(Ir *ir, const Copy *copy);
// Issues prepared copies until `parts` in `whole` of them are out.
void issue_copies(Emitter *emitter, int parts, int whole);
Translator emit_copy, emit_copy_group;

// shared.c
Val shared_address(Emitter *emitter, const Buffer *buffer, const Move *move, Val stage,
                   Coord coord);
// Whether this thread is the first of those that would write the same bytes of the buffer.
Val thread_writes(Emitter *emitter, const Buffer *buffer, const Layout *layout);
Translator emit_store_shared, emit_load_shared;
// Reads the part of a NODE_FETCH or a NODE_RELAYOUT that holds `coord`.
void emit_fetch(Emitter *emitter, Tile *tile, Coord coord);
// Plain accesses of 1 to 32 bytes. Fewer than 4 are the low bits of a word.
void load_words(Ir *ir, Val pointer, int bytes, bool invariant, Val *words);
void store_words(Ir *ir, Val pointer, int bytes, const Val *words);

// product.c, reduce.c
const char *ptx_type(const Format *format);
// `sum`, plus one part of a product at `coord`, converted and scaled.
Val add_partial_sum(Emitter *emitter, const Tile *tile, Coord coord, Val partial, Val sum);
Translator emit_mma, emit_late_mma, emit_clear_late, emit_shared_sum;
void emit_reduce(Emitter *emitter, Tile *tile);
void emit_scan(Emitter *emitter, Tile *tile);
// The value of the lane whose number differs from this one's in the bits of `lanes`.
Val shuffle_across(Ir *ir, Val value, const Format *format, int lanes);

// sort.c
void emit_sort(Emitter *emitter, Tile *tile);

// atomic.c
void emit_atomic(Emitter *emitter, Tile *tile);

// debug.c
void emit_print(Emitter *emitter, Tile *tile);
void emit_assert(Emitter *emitter, Tile *tile);
