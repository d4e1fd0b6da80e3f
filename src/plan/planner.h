// The planner's passes over one grid, in the order in which plan.c runs them.
#pragma once

#include "ir/grid.h"
#include "plan/plan.h"

typedef struct Planner {
    Arena *arena;
    Diagnostics *diags;
    const Program *program;
    const Kernel *kernel;
    Interface *interface;
    GridPlan *grid;
    TileAxis *axes; // by id
    Graph graph;
    Nodes effects; // the lowered nodes that must happen
    Vec(Register *) registers;
    Nodes roots;                         // the effects' instances
    int lone_warp_copies;                // that each lane of the first producer warp makes
    LostTmas lost_tma;                   // they outlive a plan that fails
    bool insists;                        // its error is not to be escaped by planning without TMA
    bool may_be_shallower, is_shallower; // a ring, than the source states
    bool rereads_operands;   // that a loop does not change, in each step, rather than hold them
    int most_coalesced_bits; // when a pass lowers it, planning starts again
    int64_t code_size;       // the values that each thread computes, over all instances
} Planner;

static inline bool has_failed(const Planner *planner) {
    return planner->diags->error_count > 0;
}

// axes.c: gives each axis its span and its bits, and the grid its threads.
void place_axes(Planner *planner);
// lower.c: builds the graph.
void lower_grid(Planner *planner);
// natural.c: finds the layout that suits each node and variable.
void choose_layouts(Planner *planner);
// distribute.c: makes the instances, with the moves between their layouts.
void distribute(Planner *planner);
// sums.c: finds the sums whose threads need to meet only after their loop.
void defer_sums(Planner *planner);
// order.c: sorts the instances into regions, and finds what loops can run ahead.
void order_instances(Planner *planner);
// producer.c: with TMA, splits the work between producer and consumer warps.
void assign_producer(Planner *planner);
// indices.c: finds the loads of indices that are made for many steps at once.
void keep_indices(Planner *planner);
// resident.c: finds the accumulators that stay with their instruction.
void keep_resident(Planner *planner);
// rescale.c: finds those that each step multiplies by a factor, in tensor memory.
void keep_rescaled(Planner *planner);
// issuer.c: finds the products that one thread can issue ahead of the others, and pairs blocks.
void delegate_products(Planner *planner);
// tma.c: lets two blocks share their larger tile, if the source leaves that open.
void choose_cluster(Planner *planner);
// channels.c: gives each hand-over between roles its mbarriers.
void open_channels(Planner *planner);
// shared.c: settles each ring's depth, and each buffer's place.
void allocate_shared(Planner *planner);
// rows.c: keeps in shared memory the rows that several loops walk.
void keep_rows(Planner *planner);
// tma.c: describes the tensor maps.
void describe_maps(Planner *planner);
// channels.c: settles who arrives at them.
void count_arrivals(Planner *planner);
// registers.c: settles how many blocks an SM must hold, and the registers of each role.
void share_registers(Planner *planner);
// rotate.c: finds the multiplies that are to run in the next step, within the registers left over.
void find_late_multiplies(Planner *planner);
// flights.c: decides what a warpgroup does while its wgmmas are in flight.
void plan_flights(Planner *planner);
// growth.c: where tiles differ in work, puts the longest first.
void order_longest_first(Planner *planner);

// Calls `visit` on every operation in the block, outer ones first.
void walk_ops(const Block *block, void (*visit)(void *context, const Op *op), void *context);

// The index of an argument of the kernel, or -1 if there is none such.
int find_argument(const Interface *interface, ArgumentKind kind, const Param *param, int plane,
                  int dimension);

// The layout in which threads best load or store a node's place.
Layout layout_for_place(const Planner *planner, const Node *node);
// A node's natural layout, or any good one if it has none that can be computed in.
Layout plain_layout(const Planner *planner, const Node *node);

// fragments.c: lays a NODE_PRODUCT's operands and result out as its instruction wants.
void choose_fragments(const Planner *planner, Node *node);
// The fewest columns of a wgmma's result that a warpgroup takes, where several share them out.
int least_column_share(const TileAxis *columns, bool is_dense_along_k);

// tcgen05.c: the same for that leaf.
void choose_tensor_layouts(const Planner *planner, Node *node);
// The bit of `rows` that gives each of two warpgroups the rows of one instruction; or 0.
Coord group_bit(const GridPlan *grid, const TileAxis *rows);
// The bit of `columns` that takes the idle lanes of 64 rows, where one run would be too long; or 0.
Coord folds_columns(const TileAxis *rows, const TileAxis *columns);
// Whether some variable states `store: stmatrix`.
bool states_stmatrix(const Planner *planner);
// Makes `buffer` scale tiles, with the `rows` bits as their rows.
void fit_scale_tiles(Buffer *buffer, Coord rows);
// The layout that writes them without bank conflicts.
Layout scale_tile_layout(const Buffer *buffer, int thread_bits);
// Whether a load brings tiles of a swizzled plane just as `buffer` wants them.
bool loads_whole_tiles(const Node *load, const Buffer *buffer);

// shared.c: says that the depth which `ring` now has would fit; without a ring, that none would.
void suggest_stages(Planner *planner, const Node *ring, Diagnostic *error);

// tensor_memory.c: places every product, and makes rings shallow enough for their scales to fit.
void fit_tensor_memory(Planner *planner);

// resident.c: whether a resident product adds to its variable as it stands, and nothing else in the
// loop looks at either.
bool only_sums(const GridPlan *grid, const Node *product);

// feeds.c: divides the ring of a loop by the points at which a step needs its buffers.
void find_feeds(Planner *planner, const Node *loop);

// producer.c: marks in `needed`, by id, what it takes to run a loop's steps.
void need_control(Planner *planner, bool *needed, const Node *loop);
// A stage that the producer's threads fill themselves.
bool is_plain_fill(const Node *node);
// Whether two neighbours along the last window but one could keep in step.
bool can_cluster(const GridPlan *grid);

// peel.c: a bound on the steps that a role of the fast entry takes in the loop `node` without
// masks.
int64_t most_unmasked_steps(const GridPlan *grid, const Node *node, WarpRole role);
// unroll.c: how many of those it takes in one iteration: 1, or a multiple of the ring's depth.
int unroll_factor(const GridPlan *grid, const Node *node);

// bounds.c: finds the steps of a loop in which its masks select the same everywhere.
void find_bounds(Planner *planner, const Node *loop);

// order.c: whether a node in a loop depends only on the window and on memory that nobody writes.
bool node_runs_ahead(Node *node);

// tma.c. Why TMA cannot move a load's or a store's tile, or NULL if it can.
// It may have to space out values that are `widened`.
const Obstacle *tma_obstacle(const Planner *planner, const Node *access, bool widened);
// Arranges the buffer for TMA, and asks for the alignment that it needs.
Boxes *tma_prepare(Planner *planner, const Node *access, Buffer *buffer);
// Gives up the plan's use of TMA.
void tma_refuse(Planner *planner, Span span, const char *cause);

// moves.c: instances that pass through shared memory.
Node *move_relayout(Planner *planner, Node *source, const Layout *layout, const Register *origin);
// The same for `store`, through a buffer from which TMA can take the tile instead.
Node *move_to_store(Planner *planner, Node *source, const Layout *layout, const Node *store);
// A NODE_GATHER in `layout`.
Node *move_gather(Planner *planner, const Node *gather, const Layout *layout);
// The load that a value is computed from, if there is one along its first inputs.
const Node *first_load(const Node *node);
// `part` is a NODE_SHARED.
Node *move_fetch(Planner *planner, Node *part, const Layout *layout);

// scale_stages.c. The logarithm of how many steps of a NODE_SHARED are best staged at once.
int coalescing_bits(const Planner *planner, Node *shared, int thread_bits);
// Its lowest `bits` lane bits are left for the steps.
Layout coalescing_layout(const Node *load, int bits, int thread_bits);
// In bytes. No access to the buffer can be wider.
int slot_skew(const Buffer *buffer);
// Gives the ring's batches their slots at the depth that it now has, and settles its bytes.
void place_slots(const GridPlan *grid, const Node *ring);
// What the ring's batches bring for one step.
int64_t coalesced_step_bytes(const GridPlan *grid, const Node *ring);
// Asks for shorter ones, and returns true, if they are not worth their share of `peak` bytes.
bool coalesce_less(Planner *planner, int64_t peak);

// distribute.c
Layout layout_for_store(const Planner *planner, const Node *store);
Node *instance_of(Planner *planner, Node *node, const Layout *layout);
// A copy of `node` in `layout`, whose inputs are instances in the same layout.
Node *instance_like(Planner *planner, const Node *node, const Layout *layout);
Node *add_instance(Planner *planner, Node *instance, const Layout *layout);

// runs.c
// The longest runs in which `layout` can reach a node's place.
Runs runs_in(const Node *node, const Layout *layout);
void require_alignment(Planner *planner, const Place *place, int alignment);
// Gives a load, a store or a copy its runs, and notes the alignment that those need.
void settle_runs(Planner *planner, Node *instance);
