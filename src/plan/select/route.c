// Picks the instruction for an `@`, and each operand's way to it. Sema has already refused what no
// target could do; what the source states is obeyed here, or refused with the cause.
#include "plan/select/router.h"

#include "ir/multiples.h"
#include "sema/operand.h"

#include <assert.h>

// Below this many rows for each position of a block, scaling partial sums is less work than
// scaling the operand.
enum { BLOCK_PER_ROW_FOR_PARTS = 4 };

static const Scale *block_scale(const Path *path) {
    if (!path->op->scaled || record_of(path->op))
        return NULL;
    const Scale *scale = &path->op->scaled->access.param->type.scales[0];
    return scale->per_tensor ? NULL : scale;
}

static bool has_zero_point(const Path *path) {
    const Scale *scale = path->op->scaled ? &path->op->scaled->access.param->type.scales[0] : NULL;
    return scale && scale_has_zero(scale);
}

// How many neighbours along the contracted axis share a block scale; 0 if it factors out.
static int scale_step(const Router *router, const Path *path) {
    const Scale *scale = block_scale(path);
    const TileAxis *k = router->contracted;
    if (!scale && !record_of(path->op))
        return 0;
    Coord varies =
        scale ? plane_tile(router->lowering, path->op, PLANE_SCALES, VIA_DIRECT)->shape.mask
              : record_blocks(router->lowering, path->op);
    if (varies & k->bits)
        return axis_position(k, lowest_bit(varies & k->bits));
    if (!scale)
        return k->span;
    const Access *access = &path->op->scaled->access;
    for (int d = 0; d < access->rank; d++)
        if (k->source->window && plain_index(&access->indices[d]).axis == k->source &&
            scale->block[d] != BLOCK_WHOLE)
            return k->span;
    return 0;
}

Diagnostic *route_refuse(const Router *router, Span span, const char *message, const char *help) {
    Diagnostic *error = diag_report(router->lowering->planner->diags, DIAG_NO_INSTRUCTION,
                                    span.source ? span : router->op->span, "%s", message);
    if (span.source)
        diag_note_at(error, router->op->span, "the product is %s @ %s",
                     element(&router->route->paths[0])->name,
                     element(&router->route->paths[1])->name);
    diag_help(error, "%s", help);
    return error;
}

// Why `instruction` cannot consume both operands as they are stored, or NULL if it can.
static const char *native_obstacle(const Router *router, const Instruction *instruction) {
    Arena *arena = router->lowering->planner->arena;
    const Path *paths = router->route->paths;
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
                                "instruction contracts%s",
                                side, instruction->k,
                                target_has(router->target, FEATURE_BLOCK_SCALED_MMA)
                                    ? ", and it takes only f8e8m0 scales for 32 along k, or with "
                                      "FP4 f8e4m3 for 16, that multiply"
                                    : "");
    }
    return instruction_family(instruction)->rows ? wide_obstacle(router) : NULL;
}

// Whether the instruction takes these operands, and their block scales if it takes any.
static bool takes_as_stored(const Router *router, const Instruction *row) {
    const Path *paths = router->route->paths;
    bool fits = row->kind >= INSTRUCTION_MMA && row->kind != INSTRUCTION_WGMMA &&
                element(&paths[0])->bits <= 8 && !record_of(paths[0].op) &&
                !record_of(paths[1].op) &&
                (router->stated <= LEAF_MMA || !instruction_is_short(row)) &&
                instruction_takes(row, router->target, element(&paths[0]), element(&paths[1]));
    for (const Path *path = paths; fits && row->block && path < paths + 2; path++)
        fits = scale_step(router, path) >= row->block && !block_scale(path)->inverse &&
               block_scale(path)->format == &formats[row->scale];
    return fits;
}

// Finds the best instruction that consumes both operands: one that takes their scales too, before
// one that does not. Without one, it gives the obstacle that the best has, or NULL if none exists.
static const Instruction *find_native(const Router *router, const char **obstacle) {
    *obstacle = NULL;
    for (int scaled = 1; scaled >= 0; scaled--) {
        for (const Instruction *row = instructions; row < instructions + instruction_count; row++) {
            if ((row->block != 0) != scaled || !takes_as_stored(router, row))
                continue;
            const char *cause = native_obstacle(router, row);
            if (!cause)
                return row;
            *obstacle = *obstacle ? *obstacle : cause;
        }
    }
    return NULL;
}

void route_warn(const Router *router, const char *fate, const char *cause, const char *help) {
    Diagnostic *warning =
        diag_report(router->lowering->planner->diags, DIAG_MISSED_INSTRUCTION, router->op->span,
                    "these operands are %s, although %s has tensor-core instructions for them",
                    fate, router->target->name);
    diag_note(warning, "%s", cause);
    diag_help(warning, "%s", help);
}

static bool means_to_mix(const Router *router) {
    return router->op->clauses[0].mixes || router->op->clauses[1].mixes;
}

static bool blocks_cover(const Router *router, const Instruction *instruction) {
    for (const Path *path = router->route->paths; path < router->route->paths + 2; path++)
        if (scale_step(router, path) && scale_step(router, path) < instruction->k)
            return false;
    return true;
}

// Whether every value of the operand, less its zero point, is one of `byte`.
static bool fits_byte(const Router *router, const Path *path, const Format *byte) {
    const Format *own = element(path);
    // Offsets take a second product, which is not known to beat decoding to 16 bits.
    if (own->record)
        return record_fits_byte(router->lowering, path->op, byte,
                                means_to_mix(router) && format_is_integer(byte));
    if (!has_zero_point(path))
        return own->bits < 8 && format_holds(byte, own);
    const Scale *scale = path->op->scaled->access.param->type.scales;
    const Format *zeros = scale->zero_format;
    return own->bits < 8 && format_is_integer(own) && (!zeros || format_is_integer(zeros)) &&
           format_holds_integers(byte,
                                 own->lowest - scale->zero_offset - (zeros ? zeros->largest : 0),
                                 own->largest - scale->zero_offset - (zeros ? zeros->lowest : 0));
}

// Beside an 8-bit operand a narrower one is widened, if that is exact, and the product stays on the
// 8-bit tensor cores. Block scales then go on partial sums.
static bool try_widening(const Router *router, int narrow) {
    Route *route = router->route;
    Path *own = &route->paths[narrow], *other = &route->paths[!narrow];
    const Format *byte = element(other);
    if (byte->bits != 8 || byte->kind == KIND_BOOL || has_zero_point(other) || own->until ||
        other->until || own->method == LOAD_LDMATRIX || (route->leaf && route->leaf != LEAF_MMA) ||
        router->op->type.element != FORMAT(F32))
        return false;
    const Format *widened = byte == FORMAT(U8)       ? FORMAT(I8)
                            : byte == FORMAT(F8E5M2) ? FORMAT(F8E4M3)
                                                     : byte;
    const Instruction *instruction =
        instruction_find(router->target, INSTRUCTION_MMA, byte, widened);
    if (!instruction || instruction->block || !fits_byte(router, own, widened))
        return false;
    // A shorter instruction has twice the partial sums to scale, and no wide form.
    if (!blocks_cover(router, instruction) && means_to_mix(router) && router->stated <= LEAF_MMA)
        instruction = instruction_shortened(instruction);
    if (!instruction || !blocks_cover(router, instruction))
        return false;
    route->instruction = instruction;
    other->served = byte;
    other->until = other->quantized ? UNTIL_MMA : UNTIL_ANY;
    own->served = widened;
    own->until = UNTIL_READ;
    own->method = LOAD_MANUAL;
    return true;
}

// Tries `until: mma`. Returns false after an error.
static bool try_native(const Router *router) {
    Route *route = router->route;
    Path *paths = route->paths;
    Arena *arena = router->lowering->planner->arena;
    if (!paths[0].quantized && !paths[1].quantized && !paths[0].until && !paths[1].until)
        return true;
    const char *obstacle;
    route->instruction = find_native(router, &obstacle);
    if (!route->instruction && (try_widening(router, 1) || try_widening(router, 0)))
        return true;
    for (int i = 0; i < 2 && route->instruction; i++) {
        paths[i].served = element(&paths[i]);
        paths[i].until = paths[i].quantized ? UNTIL_MMA : UNTIL_ANY;
    }
    for (int i = 0; i < 2 && !route->instruction; i++) {
        if (paths[i].until != UNTIL_MMA)
            continue;
        if (!obstacle)
            obstacle =
                arena_printf(arena, "%s has no instruction for %s with %s", router->target->name,
                             element(&paths[0])->name, element(&paths[1])->name);
        Diagnostic *error =
            route_refuse(router, router->op->clauses[i].until_span,
                         arena_printf(arena, "`until: mma` is not possible: %s", obstacle),
                         paths[i].quantized ? "use `until: read` or `until: load`, which decode"
                                            : "leave `until` out");
        if (paths[i].quantized)
            operand_offer_untils(error, &router->op->clauses[i], false);
        return false;
    }
    if (!route->instruction && obstacle && !paths[0].until && !paths[1].until &&
        route->leaf != LEAF_MEMORY && route->leaf != LEAF_CMMA)
        route_warn(router, "decoded", obstacle,
                   "state `until: read` on an operand to decode on purpose");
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

// Whether the operand's block scale could take its values out of the served format's range.
static bool scale_outgrows_served(const Router *router, const Path *path) {
    const Scale *scale = block_scale(path);
    return scale && scale_step(router, path) &&
           (scale->format->exponent_bits > path->served->exponent_bits ||
            (scale->inverse && path->served == FORMAT(F16)));
}

// Whether the source leaves the way to the `mma` leaf open, so that the operands need not be
// halves.
static bool is_served_freely(const Router *router) {
    const Route *route = router->route;
    bool is_free = route->leaf == LEAF_MMA && router->stated <= LEAF_MMA;
    for (const Path *path = route->paths; path < route->paths + 2; path++)
        is_free &= path->until != UNTIL_LOAD && path->method != LOAD_LDMATRIX;
    return is_free;
}

// A block that is shorter than the instruction has no partial sum of its own to scale. Where f16
// could not hold its scaled values, tf32 takes over: it has f16's precision and f32's range.
static void widen_short_blocks(const Router *router) {
    Route *route = router->route;
    Path *paths = route->paths;
    bool outgrows = false;
    for (const Path *path = paths; path < paths + 2; path++)
        outgrows |=
            scale_outgrows_served(router, path) && scale_step(router, path) < route->instruction->k;
    if (!outgrows || !is_served_freely(router))
        return;
    paths[0].served = paths[1].served = FORMAT(F32);
    route->instruction =
        instruction_find(router->target, INSTRUCTION_MMA, FORMAT(F32), FORMAT(F32));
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
    if (!route->instruction) {
        route_refuse(router, span,
                     route->leaf == LEAF_CMMA
                         ? "the `cmma` leaf multiplies only what f16 or bf16 can hold"
                         : "the tensor cores have no instruction for these formats",
                     "convert the operands with `as`, or leave the leaf to the compiler");
        return false;
    }
    widen_short_blocks(router);
    for (int i = 0; i < 2; i++) {
        bool fragment_load = route->leaf == LEAF_CMMA || paths[i].method == LOAD_LDMATRIX;
        if (paths[i].quantized && !paths[i].until)
            paths[i].until = fragment_load ? UNTIL_LOAD : UNTIL_READ;
        if (paths[i].until == UNTIL_READ)
            paths[i].method = LOAD_MANUAL;
    }
    return true;
}

static ScalePlace place_block_scale(const Router *router, int side) {
    const Route *route = router->route;
    const Path *path = &route->paths[side];
    const Scale *scale = block_scale(path);
    int step = scale_step(router, path);
    if (!step)
        return scale ? SCALE_OUTSIDE : SCALE_NONE;
    assert(path->served->bits > 8 || route->instruction->block || step >= route->instruction->k);
    if (path->until != UNTIL_MMA && path->served->bits == 8)
        return SCALE_PER_PART;
    if (path->until == UNTIL_MMA)
        return route->instruction->block ? SCALE_IN_INSTRUCTION : SCALE_PER_PART;
    if (path->until == UNTIL_LOAD || route->leaf < LEAF_MMA || step < route->instruction->k)
        return SCALE_IN_VALUES;
    if (!scale)
        return record_needs_parts(router->lowering, path->op, path->served) ? SCALE_PER_PART
                                                                            : SCALE_IN_VALUES;
    Shape own = lower_shape(router->lowering, &path->op->type);
    Shape other = lower_shape(router->lowering, &route->paths[!side].op->type);
    int64_t rows = (int64_t)1 << bit_count(other.mask & ~own.mask);
    bool exact = !scale->inverse && format_holds(path->served, scale->format);
    bool cheaper = !leaf_family(route->leaf)->in_tensor_memory && step >= 64 &&
                   rows <= step / BLOCK_PER_ROW_FOR_PARTS;
    return !exact || cheaper ? SCALE_PER_PART : SCALE_IN_VALUES;
}

static bool check_second_scale(const Router *router, const Path *path) {
    const Op *load = path->op->scaled;
    if (!load || !tensor_has_matrix_scales(&load->access.param->type) ||
        !(plane_tile(router->lowering, path->op, PLANE_TENSOR_SCALE, VIA_DIRECT)->shape.mask &
          router->contracted->bits))
        return true;
    diag_help(diag_report(router->lowering->planner->diags, DIAG_SCALING_DISAGREES, load->span,
                          "this operand's second scale differs along the contracted axis"),
              "convert it with `as bf16`");
    return false;
}

Route *choose_route(Lowering *lowering, const Op *op) {
    Route *route = ARENA_NEW(lowering->planner->arena, Route);
    Router router = {lowering,
                     lowering->planner->program->target,
                     op,
                     route,
                     lower_axis(lowering, op->contracted),
                     op->clauses[0].leaf ? op->clauses[0].leaf : op->clauses[1].leaf};
    *route = (Route){op, router.stated > LEAF_MMA ? LEAF_MMA : router.stated};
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
    if (!try_wide_leaf(&router))
        return NULL;
    warn_if_emulated(&router);
    for (int i = 0; i < 2; i++) {
        const Op *scaled = op->operands[i]->scaled;
        route->paths[i].block_scale = place_block_scale(&router, i);
        route->paths[i].tensor_scale =
            scaled && tensor_plane_index(&scaled->access.param->type, PLANE_TENSOR_SCALE) >= 0;
        if (!check_second_scale(&router, &route->paths[i]))
            return NULL;
    }
    return route;
}
