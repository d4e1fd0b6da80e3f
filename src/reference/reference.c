// Runs blocks of operations: scalars, elementwise work, variables and control flow.
#include "reference/evaluator.h"

#include "data/number.h"
#include "support/checked.h"
#include "support/failure.h"
#include "support/text.h"

#include <assert.h>

Cell scalar_of(const Evaluator *evaluator, const Op *op) {
    return evaluator->tiles[op->id].data.cells[0];
}

Cell cell_of_constant(const Op *op) {
    const Format *format = op->type.element;
    return format_is_float(format) ? cell_real(number_round(format, op->real))
                                   : cell_integer(format, (uint64_t)op->integer);
}

static Cell leaf_scalar(const Evaluator *evaluator, const Op *op) {
    const Format *format = op->type.element;
    const Call *call = &evaluator->reference->call;
    switch (op->kind) {
    case OP_CONSTANT:
        return cell_of_constant(op);
    case OP_ARGUMENT:
        return cell_decode(format, array_code(call->tensors[op->param->index].arrays, 0));
    case OP_EXTENT:
        return cell_integer(format, (uint64_t)extent_value(op->extent, call->extents));
    case OP_WINDOW_START:
        return cell_integer(format, (uint64_t)window_step(evaluator, op->window).start);
    default:
        return cell_integer(format, (uint64_t)window_step(evaluator, op->window).end);
    }
}

static void evaluate_scalar(Evaluator *evaluator, const Op *op) {
    *result_cells(evaluator, op) = leaf_scalar(evaluator, op);
}

static void evaluate_index(Evaluator *evaluator, const Op *op) {
    const Axis *axis = op->type.axes[0];
    int64_t start = axis_start(evaluator, axis);
    Cell *cells = result_cells(evaluator, op);
    for (int64_t i = 0; i < axis_live(evaluator, axis); i++)
        cells[i] = cell_integer(op->type.element, (uint64_t)(start + i));
}

static void evaluate_math(Evaluator *evaluator, const Op *op) {
    const Format *format = op->operands[op->operand_count - 1]->type.element;
    const Cell *operands[3];
    for (int i = 0; i < 3; i++) // an operand that is not there repeats the first
        operands[i] = i < op->operand_count
                          ? operand_cells(evaluator, op->operands[i], &op->type, i)
                          : operands[0];
    double addend_errors[2] = {0};
    for (int i = 0; i < 2 && (op->math == MATH_ADD || op->math == MATH_SUB); i++)
        addend_errors[i] = evaluator->tiles[op->operands[!i]->id].addend_error;
    Cell *cells = result_cells(evaluator, op);
    for (int64_t i = 0, count = tile_count(evaluator, &op->type); i < count; i++) {
        Cell values[3] = {operands[0][i], operands[1][i], operands[2][i]};
        for (int side = 0; side < 2; side++)
            if (addend_errors[side] > 0)
                values[side] = cell_widen(values[side], addend_errors[side], 0);
        cells[i] = cell_math(op->math, format, values);
    }
}

// Among the subnormals the error is not relative, but it never exceeds the value.
static Cell rounded_anyhow(const Format *format, Cell cell) {
    double largest = fmax(fabs(cell.low), fabs(cell.high));
    return cell_widen(cell, unit_roundoff(format), fmin(format_smallest(format) / 2, largest));
}

static void evaluate_convert(Evaluator *evaluator, const Op *op) {
    const Op *operand = op->operands[0];
    const Format *from = operand->scaled ? FORMAT(F32) : operand->type.element;
    const Format *to = op->type.element;
    bool keep_unrounded =
        evaluator->options.cover_unrounded && format_is_float(from) && format_is_float(to);
    // A part holds this value under another scale, such as its own maximum's, and so rounds it
    // in another direction.
    bool rounds_anyhow = evaluator->tiles[op->id].varies_with_parts && format_is_float(from) &&
                         format_is_float(to) && to->mantissa_bits < from->mantissa_bits;
    const Cell *sources = operand_cells(evaluator, operand, &op->type, 0);
    Cell *cells = result_cells(evaluator, op);
    for (int64_t i = 0, count = tile_count(evaluator, &op->type); i < count; i++) {
        Cell source = sources[i];
        if (operand->scaled) {
            source = scaled_in_f32(scaled_tensor(evaluator, operand), source);
            source.real = number_round(FORMAT(F32), source.real);
        }
        cells[i] = cell_convert(from, to, source);
        if (rounds_anyhow)
            cells[i] = cell_either(cells[i], rounded_anyhow(to, source));
        if (keep_unrounded)
            cells[i] = cell_either(cells[i], source);
    }
}

static void evaluate_bitcast(Evaluator *evaluator, const Op *op) {
    const Cell *sources = operand_cells(evaluator, op->operands[0], &op->type, 0);
    Cell *cells = result_cells(evaluator, op);
    for (int64_t i = 0, count = tile_count(evaluator, &op->type); i < count; i++)
        cells[i] = cell_bitcast(op->operands[0]->type.element, op->type.element, sources[i]);
}

static void evaluate_lookup(Evaluator *evaluator, const Op *op) {
    const Cell *indices = operand_cells(evaluator, op->operands[0], &op->type, 0);
    Cell *cells = result_cells(evaluator, op);
    for (int64_t i = 0, count = tile_count(evaluator, &op->type); i < count; i++)
        cells[i] = cell_look_up(op->table, indices[i]);
}

static void evaluate_reduce(Evaluator *evaluator, const Op *op) {
    const Op *operand = op->operands[0];
    TileType order = op->type; // the dropped axes go last, so each result's terms are neighbours
    int64_t terms = 1;
    for (int d = 0; d < operand->type.rank; d++)
        if (axis_place(&op->type, operand->type.axes[d]) < 0) {
            order.axes[order.rank++] = operand->type.axes[d];
            terms *= axis_live(evaluator, operand->type.axes[d]);
        }
    const Cell *sources = operand_cells(evaluator, operand, &order, 0);
    Cell *cells = result_cells(evaluator, op);
    for (int64_t i = 0, count = tile_count(evaluator, &op->type); i < count; i++)
        cells[i] = cell_reduce(op->math, op->type.element, sources + i * terms, terms);
}

// OP_VIEW, OP_RENAME and OP_TRANSFER.
static void evaluate_view(Evaluator *evaluator, const Op *op) {
    const Tile *source = &evaluator->tiles[op->operands[0]->id];
    const TileType *from = op->kind == OP_RENAME ? &op->type : &op->operands[0]->type;
    Tile *tile = &evaluator->tiles[op->id];
    rearrange(evaluator, source->data.cells, from, &op->type, &tile->data);
    for (int role = 0; role < MAX_PLANES; role++)
        if (source->planes[role].cells)
            rearrange(evaluator, source->planes[role].cells, from, &op->type, &tile->planes[role]);
    tile->addend_error = source->addend_error;
}

static void evaluate_plane(Evaluator *evaluator, const Op *op) {
    const Op *operand = op->operands[0];
    const Tile *source = &evaluator->tiles[operand->id];
    PlaneRole role = tensor_role(scaled_tensor(evaluator, operand), op->plane);
    rearrange(evaluator, source->planes[role].cells, &operand->type, &op->type,
              &evaluator->tiles[op->id].data);
}

static void evaluate_read(Evaluator *evaluator, const Op *op) {
    rearrange(evaluator, evaluator->variables[op->variable->id].data.cells, &op->variable->type,
              &op->type, &evaluator->tiles[op->id].data);
}

static void evaluate_write(Evaluator *evaluator, const Op *op) {
    VariableState *variable = &evaluator->variables[op->variable->id];
    if (!variable->declaration)
        variable->declaration = op;
    if (variable->declaration == op)
        variable->doubt_depth = evaluator->doubt_depth;
    Path path = variable->doubt_depth == evaluator->doubt_depth ? PATH_CERTAIN : evaluator->path;
    const TileType *type = &op->variable->type;
    const Cell *values = operand_cells(evaluator, op->operands[0], type, 0);
    int64_t count = tile_count(evaluator, type);
    Cell *cells = buffer_reserve(evaluator, &variable->data, count);
    for (int64_t i = 0; i < count; i++)
        cell_assign(&cells[i], values[i], path);
}

// Near a decision a kernel may take either branch, so both run and their effects are merged.
static void evaluate_if(Evaluator *evaluator, const Op *op) {
    Cell condition = scalar_of(evaluator, op->operands[0]);
    const Block *taken = condition.integer ? &op->body : &op->otherwise;
    if (cell_is_certain(condition)) {
        evaluate_block(evaluator, taken);
        return;
    }
    Path outer = evaluator->path;
    evaluator->doubt_depth++;
    evaluator->path = PATH_NOT_TAKEN;
    evaluate_block(evaluator, condition.integer ? &op->otherwise : &op->body);
    evaluator->path = outer == PATH_NOT_TAKEN ? outer : PATH_TAKEN;
    evaluate_block(evaluator, taken);
    evaluator->path = outer;
    evaluator->doubt_depth--;
}

void evaluate_grid_step(Evaluator *evaluator, const Op *grid) {
    evaluator->reference->has_steps = true;
    evaluator->grid_step++;
    evaluator->loop_steps = 0;
    evaluate_block(evaluator, &grid->body);
    if (evaluator->options.progress && !evaluator->options.wanted)
        evaluator->options.progress->done++;
}

// Runs the body for each combination of steps of `count` windows.
static void evaluate_steps(Evaluator *evaluator, const Op *op, const Window *const *windows,
                           int count) {
    if (count == 0) {
        if (op->kind == OP_GRID)
            evaluate_grid_step(evaluator, op);
        else
            evaluate_block(evaluator, &op->body);
        return;
    }
    const Window *window = windows[0];
    Cell begin = scalar_of(evaluator, window->begin), end = scalar_of(evaluator, window->end);
    if (!cell_is_certain(begin) || !cell_is_certain(end))
        evaluator->reference->undecided = op;
    for (int64_t start = begin.integer; start < end.integer && !evaluator->failure;
         start += window->length) {
        evaluator->steps[window->id] = (Step){start, min_i64(start + window->length, end.integer)};
        evaluate_steps(evaluator, op, windows + 1, count - 1);
    }
}

// Whether a loop that may end early goes on. The intervals do not cover the other choice.
static bool proceeds(Evaluator *evaluator, const Op *loop) {
    Cell *flag = evaluator->variables[loop->proceeds->id].data.cells;
    if (!cell_is_certain(*flag))
        evaluator->reference->undecided = loop;
    return flag->integer && !evaluator->failure;
}

// A step counts as long as it keeps the reference busy, so that one without end is soon stopped.
static void evaluate_until_exit(Evaluator *evaluator, const Op *loop) {
    const Window *window = loop->window;
    Cell begin = scalar_of(evaluator, window->begin), end = scalar_of(evaluator, window->end);
    if (!cell_is_certain(begin) || !cell_is_certain(end))
        evaluator->reference->undecided = loop;
    for (int64_t start = begin.integer;
         (loop->is_while || start < end.integer) && proceeds(evaluator, loop);
         start += window->length) {
        int64_t before = evaluator->effort;
        evaluator->steps[window->id] = (Step){start, min_i64(start + window->length, end.integer)};
        evaluator->loops[window->id] = (LoopState){loop, true};
        evaluate_block(evaluator, &loop->body);
        count_loop_steps(evaluator, loop, 1 + (evaluator->effort - before) / WARP_SIZE);
    }
}

static void evaluate_for(Evaluator *evaluator, const Op *op) {
    if (op->proceeds) {
        evaluate_until_exit(evaluator, op);
        return;
    }
    int64_t steps = window_steps(evaluator, op->window);
    LoopState *state = &evaluator->loops[op->window->id];
    *state = (LoopState){op, state->has_run || steps > 0};
    count_loop_steps(evaluator, op, steps);
    mark_carried(evaluator, op, true);
    if (op == evaluator->options.in_parts)
        evaluate_in_parts(evaluator, op);
    else
        evaluate_steps(evaluator, op, &op->window, 1);
    mark_carried(evaluator, op, false);
}

static void evaluate_grid(Evaluator *evaluator, const Op *op) {
    const Op *only = evaluator->options.only_grid;
    SimProgress *progress = evaluator->options.progress;
    if ((only && only != op) || grid_size(evaluator, op) == 0)
        return;
    if (progress) {
        progress->done = 0;
        progress->total = evaluator->options.wanted ? 0 : grid_size(evaluator, op);
    }
    evaluator->first_grid_step = evaluator->grid_step + 1;
    evaluator->grid = op;
    if (evaluator->options.wanted) {
        evaluate_wanted_steps(evaluator, op);
        return;
    }
    evaluate_steps(evaluator, op, op->windows.items, op->windows.count);
    race_after_grid(evaluator, op);
}

static void (*const evaluators[])(Evaluator *, const Op *) = {
    [OP_CONSTANT] = evaluate_scalar,   [OP_ARGUMENT] = evaluate_scalar,
    [OP_EXTENT] = evaluate_scalar,     [OP_WINDOW_START] = evaluate_scalar,
    [OP_WINDOW_END] = evaluate_scalar, [OP_INDEX] = evaluate_index,
    [OP_MATH] = evaluate_math,         [OP_CONVERT] = evaluate_convert,
    [OP_LOOKUP] = evaluate_lookup,     [OP_REDUCE] = evaluate_reduce,
    [OP_MATMUL] = evaluate_matmul,     [OP_VIEW] = evaluate_view,
    [OP_RENAME] = evaluate_view,       [OP_RESHAPE] = evaluate_reshape,
    [OP_SCAN] = evaluate_scan,         [OP_TRANSFER] = evaluate_view,
    [OP_PLANE] = evaluate_plane,       [OP_LOAD] = evaluate_load,
    [OP_READ] = evaluate_read,         [OP_WRITE] = evaluate_write,
    [OP_STORE] = evaluate_store,       [OP_ATOMIC] = evaluate_store,
    [OP_BITCAST] = evaluate_bitcast,   [OP_GATHER] = evaluate_gather,
    [OP_SLICE] = evaluate_gather,      [OP_CARRY] = evaluate_gather,
    [OP_SORT] = evaluate_sort,         [OP_ARGSORT] = evaluate_sort,
    [OP_QUANTIZE] = evaluate_quantize, [OP_PRINT] = evaluate_print,
    [OP_ASSERT] = evaluate_assert,     [OP_IF] = evaluate_if,
    [OP_FOR] = evaluate_for,           [OP_GRID] = evaluate_grid,
};

static void follow_outputs(Evaluator *evaluator, const Op *op) {
    bool follows = (op->kind == OP_LOAD && op->access.param->is_mut) ||
                   (op->kind == OP_READ && evaluator->variables[op->variable->id].follows_output);
    for (int i = 0; i < op->operand_count; i++)
        follows |= evaluator->tiles[op->operands[i]->id].follows_output;
    if (op->kind == OP_WRITE)
        evaluator->variables[op->variable->id].follows_output = follows;
    evaluator->tiles[op->id].follows_output = follows;
}

void evaluate_op(Evaluator *evaluator, const Op *op) {
    void (*evaluate)(Evaluator *, const Op *) = evaluators[op->kind];
    assert(evaluate); // only the planner's copy of a kernel has the others
    follow_outputs(evaluator, op);
    note_parts(evaluator, op);
    evaluator->stores += op_stores(op);
    evaluator->effort += WARP_SIZE + tile_count(evaluator, &op->type);
    evaluate(evaluator, op);
}

void evaluate_block(Evaluator *evaluator, const Block *block) {
    for (int i = 0; i < block->count && !evaluator->failure; i++)
        evaluate_op(evaluator, block->items[i]);
}

Evaluator evaluator_new(Arena *arena, Reference *reference, ReferenceOptions options) {
    const Kernel *kernel = reference->call.kernel;
    return (Evaluator){
        arena,
        options,
        reference,
        .tiles = ARENA_ARRAY(arena, Tile, kernel->op_count),
        .steps = ARENA_ARRAY(arena, Step, kernel->window_count),
        .variables = ARENA_ARRAY(arena, VariableState, kernel->variable_count),
        .atomic_sums = ARENA_ARRAY(arena, AtomicSum *, kernel->params.count * MAX_PLANES),
        .block_maxima = ARENA_ARRAY(arena, Buffer, kernel->params.count),
        .touches = ARENA_ARRAY(arena, Touch *, kernel->params.count * MAX_PLANES),
        .accesses = ARENA_ARRAY(arena, const Op *, kernel->op_count),
        .loops = ARENA_ARRAY(arena, LoopState, kernel->window_count),
    };
}

static bool check_memory(Arena *arena, const Call *call, const char **error) {
    int64_t bytes = 0, memory = host_memory();
    for (int i = 0; i < call->kernel->params.count; i++)
        if (call->kernel->params.items[i]->is_mut &&
            !call_is_sparse(call, call->kernel->params.items[i]))
            bytes = size_add(
                bytes, size_mul(tensor_count(&call->tensors[i]), sizeof(Cell) + sizeof(Touch)));
    if (bytes > memory)
        return FAIL(arena, error,
                    "the reference needs %s for these outputs, and this machine has %s",
                    format_bytes(arena, bytes), format_bytes(arena, memory));
    return true;
}

static void decode_output(Evaluator *evaluator, const Param *param) {
    const Tensor *tensor = &evaluator->reference->call.tensors[param->index];
    PlaneCells *output = &evaluator->reference->outputs[param->index];
    bool is_watched = tensor_is_scaled(&param->type) ||
                      race_is_possible(evaluator->reference->call.kernel, param);
    for (int role = 0; role < MAX_PLANES; role++) {
        const Array *array = &tensor->arrays[role];
        if (!array->format)
            continue;
        int64_t count = array_count(array);
        output->planes[role] = ARENA_ARRAY(evaluator->results, Cell, count);
        output->is_written[role] = ARENA_ARRAY(evaluator->results, bool, count);
        if (is_watched)
            evaluator->touches[param->index * MAX_PLANES + role] =
                ARENA_ARRAY(evaluator->arena, Touch, count);
        for (int64_t i = 0; i < count; i++)
            output->planes[role][i] = cell_decode(array->format, array_code(array, i));
    }
}

// Zeroed memory is a cell of 0, so all that is kept for each entry can be left untouched.
static void map_output(Evaluator *evaluator, const Param *param) {
    const Call *call = &evaluator->reference->call;
    for (PlaneRole role = 0; role < MAX_PLANES; role++) {
        const Array *array = &call->tensors[param->index].arrays[role];
        int64_t count = array->format ? array_count(array) : 0;
        if (!count)
            continue;
        Cell *cells =
            sparse_zeros(call->sparse, size_mul(count, 2 * sizeof(Cell) + sizeof(AtomicSum)),
                         &evaluator->failure);
        Touch *touches =
            cells ? sparse_zeros(call->sparse, size_mul(count, sizeof(Touch)), &evaluator->failure)
                  : NULL;
        if (!touches)
            return;
        evaluator->touches[param->index * MAX_PLANES + role] = touches;
        evaluator->reference->outputs[param->index].planes[role] = cells;
        evaluator->atomic_sums[param->index * MAX_PLANES + role] = (AtomicSum *)(cells + 2 * count);
        if (role == PLANE_SCALES)
            evaluator->block_maxima[param->index] = (Buffer){cells + count, count};
        if (role == PLANE_TENSOR_SCALE)
            *cells = cell_decode(array->format, sparse_code(call, (PlaneEntry){param, role}));
    }
}

// Rounds the cell as memory does, and returns its code.
static uint64_t settle(const Format *format, Cell *cell) {
    uint64_t code = cell_encode(format, *cell);
    *cell = cell_either(cell_decode(format, code), *cell);
    return code;
}

static void encode_output(const Tensor *tensor, const PlaneCells *output) {
    for (int role = 0; role < MAX_PLANES; role++) {
        const Array *array = &tensor->arrays[role];
        for (int64_t i = 0, count = output->planes[role] ? array_count(array) : 0; i < count; i++)
            array_set_code(array, i, settle(array->format, &output->planes[role][i]));
    }
}

static void settle_touched(Arena *arena, Reference *reference, const PlaneEntries *wanted) {
    VEC_FOR (entry, wanted)
        VEC_PUSH(arena, &reference->touched, *entry);
    entries_sort(&reference->touched);
    VEC_FOR (entry, &reference->touched)
        settle(reference->call.tensors[entry->param->index].arrays[entry->role].format,
               &reference->outputs[entry->param->index].planes[entry->role][entry->index]);
}

static void note_loops(const Evaluator *evaluator, Reference *reference) {
    for (int i = 0; i < reference->call.kernel->window_count; i++) {
        LoopState state = evaluator->loops[i];
        reference->has_looped |= state.has_run;
        if (!state.has_run && !reference->idle_loop)
            reference->idle_loop = state.loop;
    }
}

static bool run_once(Arena *arena, const Call *call, ReferenceOptions options,
                     Contention *contention, Reference *reference, const char **error) {
    if (!check_memory(arena, call, error) ||
        !reference_check_loops(arena, call, options.only_grid, error))
        return false;
    const Kernel *kernel = call->kernel;
    *reference =
        (Reference){call_copy(arena, call), ARENA_ARRAY(arena, PlaneCells, kernel->params.count)};
    Arena scratch = {0};
    Evaluator evaluator = evaluator_new(&scratch, reference, options);
    evaluator.results = arena;
    evaluator.contention = contention;
    VEC_FOR (each, &kernel->params) {
        const Param *param = *each;
        if (param->is_mut && !call_is_sparse(call, param))
            decode_output(&evaluator, param);
        else if (param->is_mut && call->sparse->params[param->index].is_written &&
                 !evaluator.failure)
            map_output(&evaluator, param);
    }
    evaluate_block(&evaluator, &kernel->body);
    note_loops(&evaluator, reference);
    if (evaluator.failure)
        *error = arena_printf(arena, "%s", evaluator.failure);
    arena_free(&scratch);
    if (evaluator.failure)
        return false;
    if (options.wanted)
        settle_touched(arena, reference, options.wanted);
    for (int i = 0; i < kernel->params.count && !options.wanted; i++)
        encode_output(&reference->call.tensors[i], &reference->outputs[i]);
    return true;
}

// What an atomic operation finds depends on those that the reference runs after it, so a kernel
// that asks runs twice.
bool reference_run(Arena *arena, const Call *call, ReferenceOptions options, Reference *reference,
                   const char **error) {
    Arena scratch = {0};
    Contention *contention = options.wanted ? NULL : contention_new(&scratch, call);
    if (contention) {
        ReferenceOptions survey = options;
        survey.printed = NULL;
        contention->is_known = run_once(&scratch, call, survey, contention, reference, error);
    }
    bool ok = run_once(arena, call, options, contention && contention->is_known ? contention : NULL,
                       reference, error);
    arena_free(&scratch);
    return ok;
}
