// The leaves whose instruction is wider than a warp, and reads its operands from shared memory. Its
// A side takes whole groups of rows, and is the only one that can pass through registers.
#include "plan/select/router.h"

#include "ir/multiples.h"

// Below this many columns, decoding into tensor memory costs more than mma.sync does in all.
enum { LEAST_DECODED_COLUMNS = 16 };
// From here on, the tensor cores set a product's pace.
enum { LEAST_BUSY_SIDE = 64, LEAST_BUSY_DEPTH = 32 };

// The operand's one axis that the other lacks; NULL if it has none, or several, or a batch axis.
static const TileAxis *free_axis(const Router *router, int side) {
    Shape own = lower_shape(router->lowering, &router->route->paths[side].op->type);
    Shape other = lower_shape(router->lowering, &router->route->paths[!side].op->type);
    Coord rest = own.mask & ~router->contracted->bits;
    const TileAxis *axis = shape_axis_of(&own, rest);
    return axis && axis->bits == rest && !(rest & other.mask) ? axis : NULL;
}

// The family's instruction for the operands, in the form that takes this one's rows; or NULL.
static const Instruction *instruction_for(const Router *router, int wide) {
    const Route *route = router->route;
    const Family *family = wide_family(router->target);
    if (route->instruction && route->instruction->kind == family->kind)
        return route->instruction;
    const Format *a = route->paths[0].served, *b = route->paths[1].served;
    const Instruction *whole = a ? instruction_find(router->target, family->kind, a, b) : NULL;
    const TileAxis *m = free_axis(router, wide);
    const Instruction *half =
        whole && m && 2 * m->span == family->rows ? instruction_halved(whole) : NULL;
    return half ? half : whole;
}

static bool is_halved(const Router *router, int wide) {
    const Instruction *instruction = instruction_for(router, wide);
    return instruction && instruction_family(instruction)->in_tensor_memory &&
           instruction->m < TMEM_LANES;
}

// Why the leaf cannot take this operand as its A, and the other as its B; or NULL if it can.
static const char *side_obstacle(const Router *router, int wide) {
    Arena *arena = router->lowering->planner->arena;
    const TileAxis *m = free_axis(router, wide), *n = free_axis(router, !wide);
    int rows = wide_family(router->target)->rows;
    if (router->lowering->planner->grid->thread_bits < WARPGROUP_BITS)
        return "it needs at least 4 warps";
    if (wide_family(router->target)->in_tensor_memory &&
        !is_power_of_two(router->lowering->planner->grid->threads))
        return "it needs a power of two of warps";
    if (!m || !n)
        return "it multiplies two matrices, without batch axes";
    if ((m->span % rows != 0 && !is_halved(router, wide)) || n->span < 8)
        return arena_printf(
            arena, "one side of the result must be a multiple of %d long, and the other at least 8",
            rows);
    if (router->op->clauses[!wide].until == UNTIL_READ)
        return arena_printf(
            arena, "only an operand whose side is a multiple of %d can decode at the read", rows);
    return NULL;
}

const char *wide_obstacle(const Router *router) {
    if (router->stated == LEAF_MMA)
        return "only the `tcgen05` leaf consumes these formats on this target";
    const char *obstacle = side_obstacle(router, 0) ? side_obstacle(router, 1) : NULL;
    return obstacle ? arena_printf(router->lowering->planner->arena,
                                   "tcgen05 consumes these formats, but %s", obstacle)
                    : NULL;
}

static bool is_dense_along_k(const Router *router, const Path *path) {
    const Access *access = &path->load->access;
    return plain_index(&access->indices[access->rank - 1]).axis == router->op->contracted;
}

static bool wants_registers(const Path *path) {
    return path->until == UNTIL_READ || (!path->until && element(path) != path->served);
}

// Every warpgroup has rows or columns of its own.
static bool wgmma_suits(const Router *router, const Path *b, const TileAxis *m, const TileAxis *n) {
    int rows = wide_family(router->target)->rows;
    int groups = router->lowering->planner->grid->threads >> WARPGROUP_BITS;
    if (!is_power_of_two(groups))
        return m->in_thirds && m->span >= groups * rows;
    int share = least_column_share(n, is_dense_along_k(router, b));
    int columns = is_power_of_two(n->span) ? max_i64(n->span / share, 1) : 1;
    return groups <= (int64_t)lowest_bit(m->span) / rows * columns;
}

// Its sums, and an A that comes from registers. 64 rows leave lanes for as many sums again.
static int64_t own_columns(const Router *router, int wide) {
    const Path *a = &router->route->paths[wide];
    const TileAxis *m = free_axis(router, wide), *n = free_axis(router, !wide);
    int64_t row_words = a->load && !wants_registers(a)
                            ? 0
                            : (int64_t)router->contracted->span * a->served->bits / 32;
    return ceil_div(m->span, TMEM_LANES) * ((n->span >> (folds_columns(m, n) != 0)) + row_words);
}

static int64_t earlier_columns(const Router *router) {
    int64_t columns = 0;
    VEC_FOR (earlier, &router->lowering->planner->grid->routes)
        columns += (*earlier)->tensor_columns;
    return columns;
}

// It fits beside the products before it. Two warpgroups may take turns with the sums of those.
static bool tcgen05_suits(const Router *router, int wide, const TileAxis *m, const TileAxis *n) {
    const GridPlan *grid = router->lowering->planner->grid;
    const Path *a = &router->route->paths[wide];
    bool halved = is_halved(router, wide);
    if ((wants_registers(a) && (halved || n->span < LEAST_DECODED_COLUMNS)) ||
        (halved && grid->is_cautious))
        return false;
    bool in_turns = !grid->is_cautious && !a->load && group_bit(grid, m);
    return own_columns(router, wide) + (earlier_columns(router) >> in_turns) <= TMEM_COLUMNS;
}

// Why the leaf is not the better choice, or NULL if it is.
static const char *drawback(const Router *router, const Family *family, int wide) {
    const Path *b = &router->route->paths[!wide];
    const TileAxis *m = free_axis(router, wide), *n = free_axis(router, !wide);
    if ((int64_t)m->span * n->span > family->most_sums)
        return "the result has more sums than it can keep";
    if (!b->load || element(b) != b->served || b->until == UNTIL_READ)
        return "one operand must go from memory to the instruction as it is stored";
    if (m->crossed)
        return "a reduction crosses the side that it would spread over warps";
    if (family->leaf != LEAF_WGMMA)
        return tcgen05_suits(router, wide, m, n) ? NULL : "tensor memory has no room for it";
    if (b->served->bits != 16 && !is_dense_along_k(router, b))
        return "an 8-bit operand must be stored with the contracted axis last";
    return wgmma_suits(router, b, m, n) ? NULL : "the tile is too small for so many warps";
}

// Narrow tiles wait for memory, whatever multiplies them. Two operands that both decode are as
// fast in registers as they would be after a second trip through shared memory.
static bool would_gain(const Router *router) {
    const Path *paths = router->route->paths;
    Shape result = lower_shape(router->lowering, &router->op->type);
    int long_axes = 0;
    for (int i = 0; i < result.rank; i++)
        long_axes += result.axes[i]->span >= LEAST_BUSY_SIDE;
    return long_axes >= 2 && router->contracted->span >= LEAST_BUSY_DEPTH &&
           !(wants_registers(&paths[0]) && wants_registers(&paths[1]));
}

// The side to try first as A.
static int preferred_side(const Router *router) {
    const Path *paths = router->route->paths;
    return wants_registers(&paths[1]) && !wants_registers(&paths[0]);
}

static void refuse_leaf(const Router *router, const Family *family) {
    int side = preferred_side(router);
    const TileAxis *other = free_axis(router, !side);
    if (other && other->span % family->rows == 0) // blame the choice that came closer
        side = !side;
    const char *message =
        arena_printf(router->lowering->planner->arena, "the `%s` leaf is not possible: %s",
                     family->leaf_name, side_obstacle(router, side));
    route_refuse(router, router->op->clauses[!router->op->clauses[0].leaf].leaf_span, message,
                 "change the windows, or leave the leaf to the compiler");
}

static void take_wide_leaf(const Router *router, const Family *family, int wide, bool needed) {
    Route *route = router->route;
    if (family->in_tensor_memory) {
        route->tensor_columns = own_columns(router, wide);
        route->is_bold = (is_halved(router, wide) && !needed) ||
                         route->tensor_columns + earlier_columns(router) > TMEM_COLUMNS;
    }
    route->leaf = family->leaf;
    route->instruction = instruction_for(router, wide);
    route->right_is_wide = wide;
    if (route->paths[!wide].until == UNTIL_READ)
        route->paths[!wide].until = UNTIL_LOAD;
}

bool try_wide_leaf(const Router *router) {
    Route *route = router->route;
    const Family *family = wide_family(router->target);
    if (!family || route->leaf != LEAF_MMA || router->stated == LEAF_MMA ||
        instruction_is_short(route->instruction) || !instruction_for(router, 0))
        return true;
    // These leaves truncate to tf32, so they get it only on request.
    if (!router->stated && route->paths[0].served == FORMAT(F32))
        return true;
    // Where tcgen05 exists, mma.sync only emulates FP8.
    bool needed = route->instruction->kind == family->kind || router->stated ||
                  (family->leaf == LEAF_TCGEN05 && route->instruction->features & FEATURE_FP8);
    const char *cause = NULL;
    for (int i = 0; i < 4; i++) { // either side with a whole instruction, and then with half a one
        int wide = preferred_side(router) ^ i % 2;
        if (is_halved(router, wide) != i / 2)
            continue;
        const char *obstacle = side_obstacle(router, wide);
        const char *own = obstacle || needed ? obstacle : drawback(router, family, wide);
        if (!own) {
            take_wide_leaf(router, family, wide, needed);
            return true;
        }
        cause = cause && obstacle ? cause : own; // blame the side that came closer
    }
    route->not_wide = !needed && would_gain(router) ? cause : NULL;
    if (router->stated)
        refuse_leaf(router, family);
    return !router->stated;
}

void warn_if_emulated(const Router *router) {
    const Route *route = router->route;
    if (route->leaf == LEAF_MMA && !router->stated && route->instruction->features & FEATURE_FP8 &&
        target_has(router->target, FEATURE_TCGEN05))
        route_warn(router, "converted to f16 by mma.sync", wide_obstacle(router),
                   "state `leaf: mma` to do so on purpose");
}
