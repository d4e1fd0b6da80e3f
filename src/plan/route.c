// Picks the instruction for an `@`, and each operand's way to it. Sema has already refused what no
// target could do; what the source states is obeyed here, or refused with the cause.
#include "plan/lower.h"

#include "plan/multiples.h"

// Below this many rows for each position of a block, scaling partial sums is less work than
// scaling the operand.
enum { BLOCK_PER_ROW_FOR_PARTS = 4, WARPGROUP_ROWS = 64, MOST_ACCUMULATORS = 192 * 256 };

typedef struct Router {
    Lowering *lowering;
    const Target *target;
    const Op *op;
    Route *route;
    const TileAxis *contracted;
} Router;

static const Format *element(const Path *path) {
    return path->op->type.element;
}

static const Scale *block_scale(const Path *path) {
    if (!path->op->scaled)
        return NULL;
    const Scale *scale = &path->op->scaled->access.param->type.scales[0];
    return scale->per_tensor ? NULL : scale;
}

static bool has_zero_point(const Path *path) {
    const Scale *scale = path->op->scaled ? &path->op->scaled->access.param->type.scales[0] : NULL;
    return scale && (scale->zero_format || scale->zero_offset);
}

// How many neighbours along the contracted axis share a block scale; 0 if it factors out.
static int scale_step(const Router *router, const Path *path) {
    const Scale *scale = block_scale(path);
    const TileAxis *k = router->contracted;
    if (!scale)
        return 0;
    Coord varies = plane_tile(router->lowering, path->op, PLANE_SCALES, VIA_DIRECT)->shape.mask;
    if (varies & k->bits)
        return axis_position(k, lowest_bit(varies & k->bits));
    const Access *access = &path->op->scaled->access;
    for (int d = 0; d < access->rank; d++)
        if (k->source->window && plain_index(&access->indices[d]).axis == k->source &&
            scale->block[d] != BLOCK_WHOLE)
            return k->span;
    return 0;
}

static bool refuse(const Router *router, Span span, const char *message, const char *help) {
    Diagnostic *error = diag_report(router->lowering->planner->diags, DIAG_NO_INSTRUCTION,
                                    span.source ? span : router->op->span, "%s", message);
    if (span.source)
        diag_note_at(error, router->op->span, "the product is %s @ %s",
                     element(&router->route->paths[0])->name,
                     element(&router->route->paths[1])->name);
    diag_help(error, "%s", help);
    return false;
}

// Why `instruction` cannot consume both operands as they are stored, or NULL if it can.
static const char *native_obstacle(const Router *router, const Instruction *instruction) {
    Arena *arena = router->lowering->planner->arena;
    const Path *paths = router->route->paths;
    if (!instruction)
        return arena_printf(arena, "%s has no instruction for %s with %s", router->target->name,
                            element(&paths[0])->name, element(&paths[1])->name);
    if (router->route->leaf == LEAF_MEMORY || router->route->leaf == LEAF_CMMA)
        return "only the `mma` leaf consumes these formats";
    for (int i = 0; i < 2; i++) {
        const char *side = i ? "right" : "left";
        int step = scale_step(router, &paths[i]);
        if (paths[i].until == UNTIL_LOAD || paths[i].until == UNTIL_READ)
            return arena_printf(arena, "the %s operand is decoded before the instruction", side);
        if (has_zero_point(&paths[i]))
            return arena_printf(arena, "the %s operand has a zero point", side);
        if (step && step < instruction->k && !instruction->block)
            return arena_printf(arena,
                                "the %s operand's scale changes within the %d positions that one "
                                "instruction contracts",
                                side, instruction->k);
    }
    return NULL;
}

// The instruction that takes both operands' block scales along with their values, or NULL.
static const Instruction *find_block_scaled(const Router *router) {
    const Path *paths = router->route->paths;
    for (const Instruction *row = instructions; row < instructions + instruction_count; row++) {
        bool fits = row->block &&
                    instruction_takes(row, router->target, element(&paths[0]), element(&paths[1]));
        for (const Path *path = paths; fits && path < paths + 2; path++)
            fits = scale_step(router, path) >= row->block && !block_scale(path)->inverse &&
                   block_scale(path)->format == &formats[row->scale];
        if (fits)
            return row;
    }
    return NULL;
}

static bool is_narrow_float(const Format *format) {
    return format_is_float(format) && format->bits <= 8;
}

static void warn_missed(const Router *router, const char *cause) {
    Diagnostic *warning =
        diag_report(router->lowering->planner->diags, DIAG_MISSED_INSTRUCTION, router->op->span,
                    "these operands are decoded, although %s has tensor-core instructions for them",
                    router->target->name);
    diag_note(warning, "%s", cause);
    diag_help(warning, "state `until: read` on an operand to decode on purpose");
}

// Tries `until: mma`. Returns false after an error.
static bool try_native(const Router *router) {
    Route *route = router->route;
    Path *paths = route->paths;
    if (!paths[0].quantized && !paths[1].quantized && !paths[0].until && !paths[1].until)
        return true;
    const Format *a = element(&paths[0]), *b = element(&paths[1]);
    const Instruction *instruction = find_block_scaled(router);
    if (!instruction && a->bits <= 8)
        instruction = instruction_find(router->target, INSTRUCTION_MMA, a, b);
    const char *obstacle = native_obstacle(router, instruction);
    if (!obstacle) {
        route->instruction = instruction;
        for (int i = 0; i < 2; i++) {
            paths[i].served = element(&paths[i]);
            paths[i].until = paths[i].quantized ? UNTIL_MMA : UNTIL_ANY;
        }
        return true;
    }
    for (int i = 0; i < 2; i++)
        if (paths[i].until == UNTIL_MMA)
            return refuse(router, router->op->clauses[i].until_span,
                          arena_printf(router->lowering->planner->arena,
                                       "`until: mma` is not possible: %s", obstacle),
                          paths[i].quantized ? "use `until: read` or `until: load`, which decode"
                                             : "leave `until` out");
    if (paths[0].until || paths[1].until || route->leaf == LEAF_MEMORY || route->leaf == LEAF_CMMA)
        return true;
    if (instruction)
        warn_missed(router, obstacle);
    else if (is_narrow_float(a) && is_narrow_float(b) &&
             target_has(router->target, FEATURE_BLOCK_SCALED_MMA))
        warn_missed(router, "this version does not emit tcgen05");
    return true;
}

// The 16-bit float that holds both operands' elements, or NULL.
static const Format *common_half(const Path *paths) {
    const Format *half = FORMAT(BF16);
    for (int i = 0; i < 2; i++)
        if (block_scale(&paths[i]) && block_scale(&paths[i])->format == FORMAT(F16))
            half = FORMAT(F16);
    for (int i = 0; i < 2; i++)
        if (element(&paths[i]) == FORMAT(F16) || element(&paths[i]) == FORMAT(BF16))
            half = element(&paths[i]);
    bool holds = format_holds(half, element(&paths[0])) && format_holds(half, element(&paths[1]));
    return holds ? half : NULL;
}

static void choose_served(const Router *router) {
    Path *paths = router->route->paths;
    const Format *result = router->op->type.element;
    const Format *half = result == FORMAT(F32) ? common_half(paths) : NULL;
    bool bytes =
        result == FORMAT(I32) && element(&paths[0])->bits <= 8 && element(&paths[1])->bits <= 8;
    for (int i = 0; i < 2; i++) {
        const Format *byte = element(&paths[i])->kind == KIND_SIGNED ? FORMAT(I8) : FORMAT(U8);
        paths[i].served = bytes ? byte : half ? half : result;
        // At the memory leaf, only a stage gains from holding the narrower format.
        if (router->route->leaf == LEAF_MEMORY && paths[i].until != UNTIL_LOAD)
            paths[i].served = result;
    }
}

// The route on which quantized operands decode. Returns false after an error.
static bool choose_decoding(const Router *router) {
    Route *route = router->route;
    Path *paths = route->paths;
    const Format *result = router->op->type.element;
    choose_served(router);
    if (!route->leaf)
        route->leaf = paths[0].served->bits <= 16 ? LEAF_MMA : LEAF_MEMORY;
    InstructionKind kind = route->leaf == LEAF_CMMA ? INSTRUCTION_WMMA : INSTRUCTION_MMA;
    route->instruction =
        route->leaf == LEAF_MEMORY
            ? instruction_find(router->target, INSTRUCTION_FMA, result, result)
            : instruction_find(router->target, kind, paths[0].served, paths[1].served);
    Span span = router->op->clauses[!router->op->clauses[0].leaf].leaf_span;
    // tf32 is asked for by an f32 operand, and would silently round a wide integer.
    for (int i = 0; i < 2 && route->leaf != LEAF_MEMORY; i++)
        if (format_is_integer(element(&paths[i])) && element(&paths[i])->bits > 8)
            route->instruction = NULL;
    if (!route->instruction)
        return refuse(router, span,
                      route->leaf == LEAF_CMMA
                          ? "the `cmma` leaf multiplies only what f16 or bf16 can hold"
                          : "the tensor cores have no instruction for these formats",
                      "convert the operands with `as`, or leave the leaf to the compiler");
    for (int i = 0; i < 2; i++) {
        bool fragment_load = route->leaf == LEAF_CMMA || paths[i].method == LOAD_LDMATRIX;
        if (paths[i].quantized && !paths[i].until)
            paths[i].until = fragment_load ? UNTIL_LOAD : UNTIL_READ;
        if (paths[i].until == UNTIL_READ)
            paths[i].method = LOAD_MANUAL;
    }
    return true;
}

// The operand's one axis that the other lacks; NULL if it has none, or several, or a batch axis.
static const TileAxis *free_axis(const Router *router, int side) {
    Shape own = lower_shape(router->lowering, &router->route->paths[side].op->type);
    Shape other = lower_shape(router->lowering, &router->route->paths[!side].op->type);
    Coord rest = own.mask & ~router->contracted->bits;
    const TileAxis *axis = shape_axis_of(&own, rest);
    return axis && axis->bits == rest && !(rest & other.mask) ? axis : NULL;
}

// Why wgmma cannot take this operand as its A, and the other as its B; or NULL if it can.
static const char *wgmma_obstacle(const Router *router, int wide) {
    const TileAxis *m = free_axis(router, wide), *n = free_axis(router, !wide);
    if (router->lowering->planner->grid->thread_bits < WARPGROUP_BITS)
        return "it needs at least 4 warps";
    if (!m || !n)
        return "it multiplies two matrices, without batch axes";
    if (m->span % WARPGROUP_ROWS != 0 || n->span < 8)
        return "one side of the result must be a multiple of 64 long, and the other at least 8";
    if (router->op->clauses[!wide].until == UNTIL_READ)
        return "only an operand whose side is a multiple of 64 can decode at the read";
    return NULL;
}

static bool is_dense_along_k(const Router *router, const Path *path) {
    const Access *access = &path->load->access;
    return access->indices[access->rank - 1].axis == router->op->contracted;
}

// Whether wgmma is the better choice: B goes straight from memory to the instruction, and every
// warpgroup has rows of its own that no reduction crosses.
static bool wgmma_suits(const Router *router, int wide) {
    const Path *b = &router->route->paths[!wide];
    const TileAxis *m = free_axis(router, wide), *n = free_axis(router, !wide);
    int groups = 1 << (router->lowering->planner->grid->thread_bits - WARPGROUP_BITS);
    int columns =
        is_power_of_two(n->span) && !n->crossed ? max_i64(n->span / WARPGROUP_ROWS, 1) : 1;
    // Spilled accumulators would make every instruction wait for the one before.
    if ((int64_t)m->span * n->span > MOST_ACCUMULATORS)
        return false;
    return b->load && element(b) == b->served && b->until != UNTIL_READ && !m->crossed &&
           (b->served->bits == 16 || is_dense_along_k(router, b)) &&
           groups <= (int64_t)lowest_bit(m->span) / WARPGROUP_ROWS * columns;
}

// Only wgmma's A can pass through registers on its way from shared memory.
static bool wants_registers(const Path *path) {
    return path->until == UNTIL_READ || (!path->until && element(path) != path->served);
}

// Moves a route from mma.sync to wgmma, where that is stated or better. False after an error.
static bool try_wgmma(const Router *router, Leaf stated) {
    Route *route = router->route;
    Path *paths = route->paths;
    const Instruction *instruction =
        instruction_find(router->target, INSTRUCTION_WGMMA, paths[0].served, paths[1].served);
    if (!instruction || route->leaf != LEAF_MMA || (stated && stated != LEAF_WGMMA))
        return true;
    int first = wants_registers(&paths[1]) && !wants_registers(&paths[0]);
    for (int i = 0; i < 2; i++) {
        int wide = first ^ i;
        if (wgmma_obstacle(router, wide) || !(stated || wgmma_suits(router, wide)))
            continue;
        *route = (Route){route->op, LEAF_WGMMA, instruction, {paths[0], paths[1]}, wide};
        if (paths[!wide].until == UNTIL_READ)
            paths[!wide].until = UNTIL_LOAD;
        return true;
    }
    const TileAxis *other = free_axis(router, !first);
    if (other && other->span % WARPGROUP_ROWS == 0) // blame the choice that came closer
        first = !first;
    const char *message =
        arena_printf(router->lowering->planner->arena, "the `wgmma` leaf is not possible: %s",
                     wgmma_obstacle(router, first));
    return !stated || refuse(router, router->op->clauses[!router->op->clauses[0].leaf].leaf_span,
                             message, "change the windows, or leave the leaf to the compiler");
}

static ScalePlace place_block_scale(const Router *router, int side) {
    const Route *route = router->route;
    const Path *path = &route->paths[side];
    const Scale *scale = block_scale(path);
    int step = scale_step(router, path);
    if (!step)
        return scale ? SCALE_OUTSIDE : SCALE_NONE;
    if (path->until == UNTIL_MMA)
        return route->instruction->block ? SCALE_IN_INSTRUCTION : SCALE_PER_PART;
    if (path->until == UNTIL_LOAD || route->leaf < LEAF_MMA || step < route->instruction->k)
        return SCALE_IN_VALUES;
    Shape own = lower_shape(router->lowering, &path->op->type);
    Shape other = lower_shape(router->lowering, &route->paths[!side].op->type);
    int64_t rows = (int64_t)1 << bit_count(other.mask & ~own.mask);
    bool exact = !scale->inverse && format_holds(path->served, scale->format);
    bool cheaper = step >= 64 && rows <= step / BLOCK_PER_ROW_FOR_PARTS;
    return !exact || cheaper ? SCALE_PER_PART : SCALE_IN_VALUES;
}

Route *choose_route(Lowering *lowering, const Op *op) {
    Route *route = ARENA_NEW(lowering->planner->arena, Route);
    Router router = {lowering, lowering->planner->program->target, op, route,
                     lower_axis(lowering, op->contracted)};
    Leaf stated = op->clauses[0].leaf ? op->clauses[0].leaf : op->clauses[1].leaf;
    *route = (Route){op, stated == LEAF_WGMMA ? LEAF_MMA : stated};
    for (int i = 0; i < 2; i++) {
        const Op *operand = op->operands[i];
        route->paths[i] = (Path){operand, underlying_load(operand),
                                 operand->scaled || operand->type.element->role == ROLE_STORAGE,
                                 .method = op->clauses[i].load, .until = op->clauses[i].until};
    }
    if (!try_native(&router) || (!route->instruction && !choose_decoding(&router)))
        return NULL;
    if (!route->leaf)
        route->leaf = LEAF_MMA;
    if (!try_wgmma(&router, stated))
        return NULL;
    for (int i = 0; i < 2; i++) {
        const Op *scaled = op->operands[i]->scaled;
        route->paths[i].block_scale = place_block_scale(&router, i);
        route->paths[i].tensor_scale =
            scaled && tensor_plane_index(&scaled->access.param->type, PLANE_TENSOR_SCALE) >= 0;
    }
    return route;
}
