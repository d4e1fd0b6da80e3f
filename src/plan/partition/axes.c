// Gives each axis a field in the coordinate word. Axes that never meet in an operation may share
// bits, so a kernel can have any number of them.
#include "plan/planner.h"

#include "ir/multiples.h"
#include "ir/tile_query.h"

enum { LEAST_REPEAT = 16, LONG_REPEAT = 64, MOST_REPEATS_LOG2 = 3, SORTED_PER_WARP = 256 };

typedef struct Survey {
    Planner *planner;
    int *least_span; // by axis id; 0 for an axis that this grid does not use
    bool changed, loads_quantized, needs_warpgroup;
    int64_t largest_tile, largest_product, largest_sort;
    int narrowest_store;
    Vec(const Op *) *meetings; // by axis id: the operations that have it
} Survey;

void walk_ops(const Block *block, void (*visit)(void *context, const Op *op), void *context) {
    VEC_FOR (item, block) {
        const Op *op = *item;
        visit(context, op);
        if (op->kind == OP_IF || op->kind == OP_FOR || op->kind == OP_GRID) {
            walk_ops(&op->body, visit, context);
            walk_ops(&op->otherwise, visit, context);
        }
    }
}

// An operation's result is its type number 0, and its operands follow.
static const TileType *type_of(const Op *op, int index) {
    return index == 0 ? &op->type : &op->operands[index - 1]->type;
}

static bool has_axis(const TileType *type, const Axis *axis) {
    for (int i = 0; i < type->rank; i++)
        if (type->axes[i] == axis)
            return true;
    return false;
}

static void require(Survey *survey, const Axis *axis, int least_span, bool crossed) {
    TileAxis *placed = &survey->planner->axes[axis->id];
    survey->changed |= least_span > survey->least_span[axis->id] || crossed > placed->crossed;
    survey->least_span[axis->id] = max_i64(survey->least_span[axis->id], least_span);
    placed->source = axis;
    placed->crossed |= crossed;
}

static int64_t count_elements(const TileType *type) {
    int64_t count = 1;
    for (int i = 0; i < type->rank; i++)
        count = size_mul(count, type->axes[i]->length);
    return count;
}

static bool is_narrow_operand(const Op *op, int side) {
    const Format *format = op->operands[side]->type.element;
    const Clauses *clauses = &op->clauses[side];
    return format_is_float(format) && format->bits <= 8 && !format->record && !clauses->leaf &&
           !clauses->load && clauses->until != UNTIL_LOAD && clauses->until != UNTIL_READ;
}

// The family that alone can do what the source says, or consume these formats, and that has no
// fragments to fit a small tile with. NULL if there is none such.
static const Family *needed_family(const Survey *survey, const Op *op) {
    const Family *wide = wide_family(survey->planner->program->target);
    if (!wide || !wide->in_tensor_memory || op->type.rank != 2 || op->operands[0]->type.rank != 2 ||
        op->operands[1]->type.rank != 2)
        return NULL;
    bool stated = op->clauses[0].leaf == wide->leaf || op->clauses[1].leaf == wide->leaf;
    return stated || (is_narrow_operand(op, 0) && is_narrow_operand(op, 1)) ? wide : NULL;
}

// Whether the instruction with half the rows covers the result. Narrow floats have none.
static bool takes_half(const Op *op, const Family *family) {
    bool has_narrow_floats = true, is_short = true;
    for (int i = 0; i < 2; i++) {
        const Format *format = op->operands[i]->type.element;
        has_narrow_floats &= format_is_float(format) && format->bits <= 8;
        is_short &= op->type.axes[i]->length <= family->rows / 2;
    }
    return is_short && !has_narrow_floats;
}

// One side of the result is a multiple of `rows`, and the other at least 8.
static void pad_to_rows(Survey *survey, const TileType *result, int rows) {
    const Axis *const *axes = result->axes;
    int wide = axes[0]->length % rows != 0 &&
               (axes[1]->length % rows == 0 || axes[1]->length > axes[0]->length);
    require(survey, axes[wide], rows, false);
    require(survey, axes[!wide], 8, false);
    survey->needs_warpgroup = true;
}

// A contracted axis is padded to the instruction's k. So are the others for wmma, which cannot
// leave part of a fragment out.
static void survey_product(Survey *survey, const Op *op) {
    bool bytes =
        op->operands[0]->type.element->bits <= 8 && op->operands[1]->type.element->bits <= 8;
    bool nibbles = op->operands[0]->type.element == FORMAT(F4E2M1) &&
                   op->operands[1]->type.element == FORMAT(F4E2M1) &&
                   target_has(survey->planner->program->target, FEATURE_BLOCK_SCALED_MMA);
    require(survey, op->contracted, nibbles ? 64 : bytes ? 32 : 16, true);
    if (op->clauses[0].leaf == LEAF_CMMA || op->clauses[1].leaf == LEAF_CMMA)
        for (int i = 0; i < op->type.rank; i++)
            require(survey, op->type.axes[i], 16, false);
    const Family *needed = needed_family(survey, op);
    if (needed)
        pad_to_rows(survey, &op->type, needed->rows >> takes_half(op, needed));
    survey->largest_product = max_i64(survey->largest_product, count_elements(&op->type));
}

// The axis along which an access's values are dense, or NULL.
static const Axis *dense_axis(const Access *access) {
    return access->rank && access->plane <= 0 ? plain_index(&access->indices[access->rank - 1]).axis
                                              : NULL;
}

static void survey_traffic(const Survey *survey, const Op *op) {
    const TensorType *type = &op->access.param->type;
    const Axis *inner = dense_axis(&op->access);
    Traffic *traffic = inner ? &survey->planner->axes[inner->id].traffic : NULL;
    int64_t elements = count_elements(&op->type);
    int bits = type->element->bits;
    if (!traffic || elements < traffic->elements)
        return;
    if (elements > traffic->elements)
        *traffic = (Traffic){elements, bits, bits};
    traffic->narrowest = min_i64(traffic->narrowest, bits);
    traffic->widest = max_i64(traffic->widest, bits);
    int64_t block = op->kind == OP_QUANTIZE ? type->scales[0].block[type->rank - 1] : 0;
    if (block > 1 && block <= inner->length && is_power_of_two(block)) {
        traffic->block = (int)block;
        traffic->scale_bits = type->scales[0].format->bits;
    }
    int64_t multiple = extent_multiple(survey->planner->kernel, type->shape[type->rank - 1]);
    traffic->ragged |=
        op->kind == OP_LOAD && type->rank > 1 && multiple * bits % (SECTOR_BYTES * 8) != 0;
    // That asks more alignment of the fast entry, so it serves only to keep a block in one thread.
    traffic->by_sectors = target_has(survey->planner->program->target, FEATURE_SECTOR_LOADS) &&
                          !traffic->ragged && traffic->block * traffic->widest == SECTOR_BYTES * 8;
}

static void survey_store(Survey *survey, const Access *access) {
    const Axis *inner = dense_axis(access);
    if (!inner)
        return;
    TileAxis *axis = &survey->planner->axes[inner->id];
    int bits = access->param->type.element->bits;
    survey->narrowest_store = min_i64(survey->narrowest_store, max_i64(bits, 4));
    if (!axis->store_bits || bits < axis->store_bits)
        axis->store_bits = bits;
    require(survey, inner, whole_byte_run(bits), false);
}

static void check_derived(const Survey *survey, const Window *window) {
    const Kernel *kernel = survey->planner->kernel;
    const Window *parent = window ? window->parent : NULL;
    if (!parent ||
        gcd_i64(start_multiple(kernel, parent), count_multiple(kernel, parent)) % window->divisor ==
            0)
        return;
    Diagnostic *error = diag_report(survey->planner->diags, DIAG_UNEVEN_WINDOW, window->span,
                                    "the range of `%s` is not known to divide by %d", parent->name,
                                    window->divisor);
    if (parent->dimension)
        diag_help(error, "state `where %s %% %d == 0`",
                  extent_string(survey->planner->arena, parent->dimension), window->divisor);
    else
        diag_help(error, "make both ends of the range multiples of %d", window->divisor);
}

static void survey_op(void *context, const Op *op) {
    Survey *survey = context;
    for (int t = 0; t <= op->operand_count; t++) {
        for (int i = 0; i < type_of(op, t)->rank; i++) {
            const Axis *axis = type_of(op, t)->axes[i];
            if (!survey->least_span[axis->id])
                check_derived(survey, axis->window);
            require(survey, axis, 1, op->kind == OP_REDUCE && !has_axis(&op->type, axis));
            VEC_PUSH(survey->planner->arena, &survey->meetings[axis->id], op);
            if (op->kind == OP_MATMUL) // no later tile is as large
                survey->planner->axes[axis->id].traffic = (Traffic){INT64_MAX};
        }
    }
    survey->largest_tile = max_i64(survey->largest_tile, count_elements(&op->type));
    if (op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END)
        check_derived(survey, op->window);
    if (op->kind == OP_SCAN)
        require(survey, op->whole, 1, true);
    if (op->kind == OP_CARRY)
        require(survey, op->whole, 1, true);
    if (op_sorts(op)) {
        require(survey, op->whole, 1 << floor_log2(2 * op->whole->length - 1), true);
        survey->largest_sort =
            max_i64(survey->largest_sort, count_elements(&op->operands[0]->type));
    }
    if (op->kind == OP_LOAD)
        survey->loads_quantized |= tensor_is_quantized(&op->access.param->type);
    if (op->kind == OP_MATMUL)
        survey_product(survey, op);
    if (op->kind == OP_STORE || op->kind == OP_QUANTIZE)
        survey_store(survey, &op->access);
    if (op->kind == OP_LOAD || op->kind == OP_STORE || op->kind == OP_QUANTIZE)
        survey_traffic(survey, op);
}

// An axis and its new name must be padded alike.
static void unite_renamed(void *context, const Op *op) {
    Survey *survey = context;
    for (int i = 0; op->kind == OP_RENAME && i < op->type.rank; i++) {
        const Axis *pair[] = {op->type.axes[i], op->operands[0]->type.axes[i]};
        for (int j = 0; j < 2; j++)
            require(survey, pair[j], survey->least_span[pair[1 - j]->id],
                    survey->planner->axes[pair[1 - j]->id].crossed);
    }
}

static Coord bits_of_neighbours(const Survey *survey, int id) {
    Coord taken = 0;
    VEC_FOR (op, &survey->meetings[id])
        for (int t = 0; t <= (*op)->operand_count; t++)
            for (int i = 0; i < type_of(*op, t)->rank; i++)
                taken |= survey->planner->axes[type_of(*op, t)->axes[i]->id].bits;
    return taken;
}

static bool place_axis(const Survey *survey, int id) {
    TileAxis *axis = &survey->planner->axes[id];
    int64_t length = max_i64(axis->source->length, survey->least_span[id]);
    int width = length == 1 ? 0 : floor_log2(length - 1) + 1;
    if (width > 30)
        return false;
    int64_t whole = (int64_t)1 << width;
    int64_t least_repeat = max_i64(LEAST_REPEAT, survey->least_span[id]);
    int64_t repeat = whole >> MOST_REPEATS_LOG2;
    if (repeat / 2 >= LONG_REPEAT && length % (repeat / 2) == 0) // 576 is nine times 64
        repeat /= 2;
    axis->span = round_up(length, min_i64(whole, max_i64(least_repeat, repeat)));
    Coord taken = bits_of_neighbours(survey, id), field = (Coord)whole - 1;
    for (axis->first = 0; axis->first + width < COORD_BITS; axis->first++) {
        if (!(taken & field << axis->first)) {
            axis->bits = field << axis->first;
            axis->core = (lowest_bit(axis->span) - 1) << axis->first;
            return true;
        }
    }
    return false;
}

// Four warps; or more, to keep an accumulator within 128 registers, and below that where decoding
// and scales need room; or fewer, to give every thread a whole vector of the narrowest thing
// stored.
static int choose_warps(const Survey *survey) {
    int64_t most_for_four = survey->loads_quantized ? 96 * 128 : 128 * 128;
    if (survey->largest_product > most_for_four || survey->largest_tile > 256 * 128)
        return 8;
    if (survey->needs_warpgroup)
        return 4;
    if (!survey->largest_product && survey->largest_sort >= 8 * SORTED_PER_WARP)
        return 1 << floor_log2(min_i64(survey->largest_sort / SORTED_PER_WARP, 16));
    int64_t per_warp =
        survey->largest_product ? 64 : WARP_SIZE * VECTOR_BYTES * 8 / survey->narrowest_store;
    return 1 << floor_log2(max_i64(1, min_i64(4, survey->largest_tile / per_warp)));
}

void place_axes(Planner *planner) {
    const Op *grid = planner->grid->op;
    int count = planner->kernel->axis_count;
    Survey survey = {planner, ARENA_ARRAY(planner->arena, int, count), .narrowest_store = 32};
    survey.meetings = arena_alloc(planner->arena, count, sizeof(*survey.meetings));
    planner->axes = ARENA_ARRAY(planner->arena, TileAxis, count);
    walk_ops(&grid->body, survey_op, &survey);
    while (survey.changed) {
        survey.changed = false;
        walk_ops(&grid->body, unite_renamed, &survey);
    }
    for (int id = 0; id < count; id++) {
        if (survey.least_span[id] && !place_axis(&survey, id)) {
            Diagnostic *error =
                diag_report(planner->diags, DIAG_TOO_MANY_AXES, survey.meetings[id].items[0]->span,
                            "the tiles that meet here span too many positions");
            diag_help(error, "use shorter windows, and walk the rest with `for`");
            return;
        }
    }
    int warps = grid->warps ? grid->warps : choose_warps(&survey);
    planner->grid->threads = warps * WARP_SIZE;
    planner->grid->thread_bits = floor_log2(2 * planner->grid->threads - 1);
    for (TileAxis *axis = planner->axes; axis < planner->axes + count; axis++)
        axis->in_thirds = warps == THREE_WARPGROUPS && axis->span == 3 << bit_count(axis->core);
}
