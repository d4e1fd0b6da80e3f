// Loads, stores, atomic updates and quantizing stores. Inputs are read from their arrays, and a
// `mut` tensor is held as cells, so that an interval survives the way through memory.
#include "reference/evaluator.h"

#include "data/number.h"
#include "data/quantize.h"

#include <float.h>

enum { VALUE_SLOT = MAX_RANK, SCALE_SLOT }; // the scratch buffers before these hold indices

// Visits each live position of an access, in the order of the tile's cells.
typedef struct Walk {
    Evaluator *evaluator;
    const Op *op;
    const Tensor *tensor;
    PlaneRole role;         // whose dimensions are indexed
    const int64_t *lengths; // and theirs
    const Cell *values[MAX_RANK];
    int places[MAX_RANK];
    int64_t shape[MAX_RANK], count;
    // The position in hand: in the tile, and in the plane.
    int64_t index, in_tile[MAX_RANK], position[MAX_RANK];
    bool inside, certain;
} Walk;

static Walk walk_start(Evaluator *evaluator, const Op *op) {
    const Access *access = &op->access;
    Walk walk = {evaluator, op, &evaluator->reference->call.tensors[access->param->index],
                 .count = tile_count(evaluator, &op->type), .index = -1};
    if (access->plane != ALL_PLANES)
        walk.role = tensor_role(walk.tensor, access->plane);
    walk.lengths =
        access->plane == ALL_PLANES ? walk.tensor->shape : walk.tensor->arrays[walk.role].shape;
    for (int d = 0; d < op->type.rank; d++)
        walk.shape[d] = axis_live(evaluator, op->type.axes[d]);
    for (int d = 0; d < access->rank; d++) {
        const Index *index = &access->indices[d];
        walk.places[d] = index->axis ? axis_place(&op->type, index->axis) : -1;
        if (index->value)
            walk.values[d] = operand_cells(evaluator, index->value, &op->type, d);
    }
    return walk;
}

static bool walk_next(Walk *walk) {
    if (++walk->index >= walk->count)
        return false;
    if (walk->index > 0)
        position_next(walk->in_tile, walk->shape, walk->op->type.rank);
    walk->inside = walk->certain = true;
    for (int d = 0; d < walk->op->access.rank; d++) {
        const Index *index = &walk->op->access.indices[d];
        const Window *window = index_window(index);
        int64_t position = walk->places[d] < 0 ? 0 : walk->in_tile[walk->places[d]];
        if (window)
            position += window_step(walk->evaluator, window).start;
        if (walk->values[d]) {
            position += walk->values[d][walk->index].integer;
            walk->certain &= cell_is_certain(walk->values[d][walk->index]);
        }
        walk->position[d] = position;
        walk->inside &= position >= 0 && position < walk->lengths[d];
    }
    return true;
}

// Like walk_next, but only stops where a store writes.
static bool walk_next_written(Walk *walk) {
    while (walk_next(walk)) {
        if (!walk->certain)
            walk->evaluator->reference->undecided = walk->op;
        if (walk->inside)
            return true;
    }
    return false;
}

// The entry of a plane that the position in hand stands for, or is covered by.
static int64_t walk_entry(const Walk *walk, PlaneRole role) {
    const Array *array = &walk->tensor->arrays[role];
    return role == walk->role ? position_index(walk->position, array->shape, array->rank)
                              : tensor_entry(walk->tensor, role, walk->position);
}

static Cell *output_cells(const Walk *walk, PlaneRole role) {
    return walk->evaluator->reference->outputs[walk->op->access.param->index].planes[role];
}

// An access that a correct kernel may not make, or may make elsewhere, proves no race.
static bool is_watched(const Walk *walk, PlaneRole role) {
    return walk->evaluator->touches[walk->op->access.param->index * MAX_PLANES + role] &&
           walk->certain && walk->evaluator->path != PATH_NOT_TAKEN;
}

// What earlier grids wrote is known only if they have all run.
static void require_written(const Walk *walk, PlaneRole role, int64_t entry) {
    Evaluator *evaluator = walk->evaluator;
    const Param *param = walk->op->access.param;
    if (param->kind != PARAM_SCRATCH || evaluator->options.only_grid || evaluator->failure ||
        !walk->certain || evaluator->path == PATH_NOT_TAKEN ||
        evaluator->reference->outputs[param->index].is_written[role][entry])
        return;
    Arena *arena = evaluator->arena;
    evaluator->reference->has_race = true;
    evaluator_stop(evaluator, walk->op->span, "unwritten scratch",
                   arena_printf(arena,
                                "this reads %s%s, which nothing has written\n"
                                "  help: scratch starts with whatever the workspace held; give its "
                                "`var` a value, as in `= 0`",
                                plane_label(arena, param, role),
                                position_string(arena, &walk->tensor->arrays[role], entry)));
}

static Cell read_entry(const Walk *walk, PlaneRole role, int64_t entry) {
    const Array *array = &walk->tensor->arrays[role];
    const Cell *cells = output_cells(walk, role);
    require_written(walk, role, entry);
    if (is_watched(walk, role))
        race_on_load(walk->evaluator, walk->op, (PlaneEntry){walk->op->access.param, role, entry});
    if (cells)
        return cells[entry];
    const Call *call = &walk->evaluator->reference->call;
    return cell_decode(array->format,
                       array->data
                           ? array_code(array, entry)
                           : sparse_code(call, (PlaneEntry){walk->op->access.param, role, entry}));
}

static void write_entry(const Walk *walk, PlaneRole role, int64_t entry, Cell cell) {
    Evaluator *evaluator = walk->evaluator;
    Reference *reference = evaluator->reference;
    PlaneEntry place = {walk->op->access.param, role, entry};
    PlaneCells *output = &reference->outputs[place.param->index];
    if (is_watched(walk, role))
        race_on_store(evaluator, walk->op, place, output->planes[role][entry], cell);
    cell_assign(&output->planes[role][entry], cell, evaluator->path);
    reference->has_stored = true;
    if (evaluator->options.wanted)
        VEC_PUSH(evaluator->results, &reference->touched, place);
    else
        output->is_written[role][entry] = true;
}

static Cell walk_read(const Walk *walk, PlaneRole role) {
    const Format *format = walk->tensor->arrays[role].format;
    Cell cell =
        walk->inside ? read_entry(walk, role, walk_entry(walk, role)) : cell_decode(format, 0);
    return walk->certain ? cell : cell_anything(format, cell);
}

static Cell read_for_record(const void *walk, PlaneRole role, int64_t entry) {
    return read_entry(walk, role, entry);
}

static void load_records(Evaluator *evaluator, const Op *op) {
    Cell *meanings = result_cells(evaluator, op), cells[MAX_BODY_OPERATIONS];
    Walk walk = walk_start(evaluator, op);
    RecordReader reader = {walk.tensor, read_for_record, &walk, cells, -1};
    while (walk_next(&walk)) {
        int64_t position = position_index(walk.position, walk.tensor->shape, op->access.rank);
        Cell meaning = walk.inside ? read_record(&reader, position) : cell_real(0);
        meanings[walk.index] = walk.certain ? meaning : cell_unknown(meaning.real);
    }
}

static void load_scaled(Evaluator *evaluator, const Op *op) {
    Tile *tile = &evaluator->tiles[op->id];
    Cell *meanings = result_cells(evaluator, op);
    Walk walk = walk_start(evaluator, op);
    for (PlaneRole role = 0; role < MAX_PLANES; role++)
        if (tensor_has(walk.tensor, role))
            buffer_reserve(evaluator, &tile->planes[role], walk.count);
    while (walk_next(&walk)) {
        Cell entries[MAX_PLANES] = {0};
        for (PlaneRole role = 0; role < MAX_PLANES; role++)
            if (tensor_has(walk.tensor, role))
                entries[role] = tile->planes[role].cells[walk.index] = walk_read(&walk, role);
        Cell meaning = walk.inside ? scaled_meaning(walk.tensor, entries) : cell_real(0);
        meanings[walk.index] = walk.certain ? meaning : cell_unknown(meaning.real);
    }
}

void evaluate_load(Evaluator *evaluator, const Op *op) {
    if (op->scaled) {
        (record_of(op) ? load_records : load_scaled)(evaluator, op);
        return;
    }
    Cell *cells = result_cells(evaluator, op);
    for (Walk walk = walk_start(evaluator, op); walk_next(&walk);)
        cells[walk.index] = walk_read(&walk, walk.role);
}

// A store rounds what arithmetic has left in f64.
static Cell stored_form(const Evaluator *evaluator, const Format *format, Cell cell) {
    if (!format_is_float(format) || format->role != ROLE_COMPUTATIONAL)
        return cell;
    Cell rounded = cell_convert(format, format, cell);
    return evaluator->options.cover_unrounded ? cell_either(rounded, cell) : rounded;
}

void evaluate_store(Evaluator *evaluator, const Op *op) {
    const Cell *values = operand_cells(evaluator, op->operands[0], &op->type, VALUE_SLOT);
    Walk walk = walk_start(evaluator, op);
    const Array *array = &walk.tensor->arrays[walk.role];
    Cell *cells = output_cells(&walk, walk.role);
    AtomicSum **sums = &evaluator->atomic_sums[op->access.param->index * MAX_PLANES + walk.role];
    if (op->kind == OP_ATOMIC && !*sums)
        *sums = ARENA_ARRAY(evaluator->arena, AtomicSum, array_count(array));
    Cell *found = op->type.element ? result_cells(evaluator, op) : NULL;
    for (int64_t i = 0; found && i < walk.count; i++)
        found[i] = cell_decode(array->format, 0);
    while (walk_next_written(&walk)) {
        int64_t entry = walk_entry(&walk, walk.role);
        Cell cell = stored_form(evaluator, array->format, values[walk.index]);
        if (op->kind == OP_ATOMIC) {
            require_written(&walk, walk.role, entry);
            Cell old = meet_rivals(evaluator, op, entry, cells[entry], cell);
            if (found)
                found[walk.index] = old;
            cell = update_atomically(op, &(*sums)[entry], cells[entry], cell);
        } else if (*sums) {
            (*sums)[entry] = (AtomicSum){0};
        }
        write_entry(&walk, walk.role, entry, cell);
    }
}

static bool is_power_of_two_cell(Cell cell) {
    int exponent;
    return cell_is_certain(cell) && fabs(frexp(cell.real, &exponent)) == 0.5;
}

// An f32 division. One by a power of two is exact, so its ties must go to even.
static Cell divide_in_f32(Cell a, Cell b) {
    Cell quotient = is_power_of_two_cell(b) ? cell_may_round(FORMAT(F32), cell_divide(a, b))
                                            : cell_math(MATH_DIV, FORMAT(F32), (Cell[]){a, b});
    quotient.real = number_round(FORMAT(F32), quotient.real);
    return quotient;
}

static Cell multiply_in_f32(Cell a, Cell b) {
    return cell_convert(FORMAT(F64), FORMAT(F32), cell_multiply(a, b));
}

// What the tensor-level scale multiplies by.
static Cell tensor_factor(const Walk *walk) {
    if (!tensor_has(walk->tensor, PLANE_TENSOR_SCALE))
        return cell_real(1);
    Cell scale = read_entry(walk, PLANE_TENSOR_SCALE, 0);
    bool inverse = scale_of_role(walk->tensor->type, PLANE_TENSOR_SCALE)->inverse;
    return inverse ? divide_in_f32(cell_real(1), scale) : scale;
}

static Cell scale_by_recipe(const TensorType *type, Recipe recipe, Cell amax, Cell factor) {
    if (cell_is_nan(amax) || amax.low == INFINITY)
        return cell_real(NAN);
    Cell for_zeros = cell_real(recipe_zero_scale(type, recipe));
    if (amax.high == 0)
        return for_zeros;
    Cell divisor = multiply_in_f32(cell_real(recipe_divisor(type, recipe, 1)), factor);
    Cell quotient = divide_in_f32(amax, divisor);
    double value = amax.real == 0 ? for_zeros.real : recipe_scale(type, recipe, quotient.real);
    if (amax.high == INFINITY || !(quotient.low >= 0))
        return cell_unknown(isfinite(amax.real) ? value : NAN);
    Cell scale = {.real = value,
                  recipe_scale(type, recipe, quotient.low),
                  recipe_scale(type, recipe, quotient.high)};
    return amax.low == 0 ? cell_either(scale, for_zeros) : scale;
}

// The largest magnitude, or the largest given scale, of each block that the store touches.
static const Cell *block_maxima(Evaluator *evaluator, const Op *op, const Cell *cells,
                                bool of_magnitudes) {
    Walk walk = walk_start(evaluator, op);
    Cell *maxima = buffer_reserve(evaluator, &evaluator->block_maxima[op->access.param->index],
                                  array_count(&walk.tensor->arrays[PLANE_SCALES]));
    while (walk_next_written(&walk))
        maxima[walk_entry(&walk, PLANE_SCALES)] = cell_real(of_magnitudes ? 0 : NAN);
    for (walk = walk_start(evaluator, op); walk_next_written(&walk);) {
        Cell *maximum = &maxima[walk_entry(&walk, PLANE_SCALES)];
        Cell cell = cell_convert(FORMAT(F32), FORMAT(F32), cells[walk.index]);
        if (of_magnitudes)
            cell = cell_math(MATH_ABS, FORMAT(F32), (Cell[]){cell, cell});
        if (of_magnitudes && (cell_is_nan(cell) || cell_is_nan(*maximum)))
            *maximum = cell_real(NAN);
        else
            *maximum = cell_math(MATH_MAX, FORMAT(F32), (Cell[]){*maximum, cell});
    }
    return maxima;
}

static bool starts_block(const Walk *walk) {
    const Plane *plane = &walk->tensor->planes[PLANE_SCALES];
    for (int d = 0; d < plane->rank; d++)
        if (plane->block[d] == BLOCK_WHOLE ? walk->position[d]
                                           : walk->position[d] % plane->block[d])
            return false;
    return true;
}

static Cell quantized_element(const Walk *walk, Cell value, Cell step) {
    const Format *element = walk->tensor->type->element;
    double zero = zero_offset_of(walk->tensor->type);
    value = stored_form(walk->evaluator, FORMAT(F32), value);
    Cell quotient = step.low == 0 && step.high == 0 ? cell_real(0) : divide_in_f32(value, step);
    Cell cell = cell_decode(element,
                            number_encode(element, quantize_element(element, quotient.real, zero)));
    // Under a NaN scale every element means NaN, so any will do.
    if (cell_is_nan(step) || cell_is_unknown(quotient)) {
        cell.low = format_is_float(element) ? -INFINITY : element->lowest;
        cell.high = format_is_float(element) ? INFINITY : element->largest;
        return cell;
    }
    cell.low = quantize_element(element, quotient.low, zero);
    cell.high = quantize_element(element, quotient.high, zero);
    if (walk->evaluator->options.cover_unrounded)
        cell = cell_either(cell, cell_add(quotient, cell_real(zero)));
    return cell;
}

void evaluate_quantize(Evaluator *evaluator, const Op *op) {
    const TensorType *type = &op->access.param->type;
    const Cell *values = operand_cells(evaluator, op->operands[0], &op->type, VALUE_SLOT);
    const Cell *given = op->operand_count > 1
                            ? operand_cells(evaluator, op->operands[1], &op->type, SCALE_SLOT)
                            : NULL;
    const Cell *maxima = type->scales[0].per_tensor
                             ? NULL
                             : block_maxima(evaluator, op, given ? given : values, !given);
    Walk walk = walk_start(evaluator, op);
    Cell factor = tensor_factor(&walk), step = factor, scale = {0};
    int64_t current = -1;
    while (walk_next_written(&walk)) {
        int64_t block = walk_entry(&walk, PLANE_SCALES);
        if (maxima && block != current) {
            current = block;
            scale = given ? cell_convert(FORMAT(F32), type->scales[0].format, maxima[block])
                          : scale_by_recipe(type, op->recipe, maxima[block], factor);
            step = type->scales[0].inverse ? divide_in_f32(factor, scale)
                                           : multiply_in_f32(factor, scale);
        }
        if (maxima && (!given || starts_block(&walk)))
            write_entry(&walk, PLANE_SCALES, block, scale);
        PlaneEntry code = {op->access.param, PLANE_VALUES, walk_entry(&walk, PLANE_VALUES)};
        write_entry(&walk, code.role, code.index,
                    quantized_element(&walk, values[walk.index], step));
        if (maxima && is_watched(&walk, PLANE_VALUES))
            race_note_scale(evaluator, code, scale.real);
    }
}
