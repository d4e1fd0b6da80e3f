#include "data/quantize.h"

#include "data/number.h"
#include "data/rows.h"
#include "support/checked.h"
#include "support/parallel.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

static double to_f32(double value) {
    return (float)value;
}

static double largest_element(const TensorType *type) {
    return fmax(type->element->largest - zero_offset_of(type), 1);
}

static double clamp_scale(const Format *format, double scale) {
    double smallest = format_smallest(format);
    if (format->mantissa_bits > 0 && smallest < FLT_MIN) // its reciprocal would overflow f32
        smallest = FLT_MIN;
    return number_round(format, fmin(fmax(scale, smallest), format->largest));
}

Recipe recipe_default(const TensorType *type) {
    return type->scale_count && type->scales[0].format == FORMAT(F8E8M0) ? RECIPE_ROUND_UP
                                                                         : RECIPE_AMAX;
}

double recipe_divisor(const TensorType *type, Recipe recipe, double factor) {
    return recipe == RECIPE_FLOOR ? factor : largest_element(type) * factor;
}

double recipe_scale(const TensorType *type, Recipe recipe, double quotient) {
    const Scale *scale = &type->scales[0];
    if (recipe == RECIPE_FLOOR)
        quotient = exp2(logb(quotient) - logb(largest_element(type)));
    if (scale->format == FORMAT(F8E8M0)) // before inverting, so that the step still rounds up
        quotient = clamp_scale(scale->format, quotient);
    return clamp_scale(scale->format, scale->inverse ? to_f32(1 / quotient) : quotient);
}

double recipe_zero_scale(const TensorType *type, Recipe recipe) {
    return recipe == RECIPE_AMAX ? 1 : recipe_scale(type, recipe, 0);
}

double quantize_element(const Format *element, double quotient, double zero) {
    if (!format_is_float(element))
        quotient = rint(quotient);
    else if (!isnan(quotient))
        quotient = fmin(fmax(quotient, element->lowest), element->largest);
    return number_round(element, zero == 0 ? quotient : quotient + zero);
}

// The span of some values, zero included.
typedef struct Range {
    double low, high;
    bool not_finite;
} Range;

static Range range_with(Range range, Range other) {
    return (Range){other.low < range.low ? other.low : range.low,
                   other.high > range.high ? other.high : range.high,
                   range.not_finite || other.not_finite};
}

static Range range_of(const float *values, int64_t count) {
    float low, high;
    bool is_finite = floats_range(values, count, &low, &high);
    return (Range){low, high, !is_finite};
}

// What one step between elements must be worth for the range to fit, before any scale is rounded.
static double step_for(const Tensor *tensor, Range range, Recipe recipe, double factor) {
    const Format *element = tensor->type->element;
    if (tensor_has(tensor, PLANE_ZEROS))
        return to_f32((range.high - range.low) / ((element->largest - element->lowest) * factor));
    return to_f32(fmax(range.high, -range.low) /
                  to_f32(recipe_divisor(tensor->type, recipe, factor)));
}

static void set_value(const Array *array, int64_t index, double value) {
    array_set_code(array, index, number_encode(array->format, value));
}

static bool tensor_scale_is_chosen(const Tensor *tensor) {
    const Format *block = tensor->planes[PLANE_SCALES].format;
    return !block || block == FORMAT(F8E4M3);
}

// Alone, it maps the largest magnitude to the largest element. After 8-bit float block scales, it
// lets them use their whole range. Other block scales need no help.
static double choose_tensor_scale(const Tensor *tensor, Range range) {
    const Format *block = tensor->planes[PLANE_SCALES].format;
    const Scale *scale = scale_of_role(tensor->type, PLANE_TENSOR_SCALE);
    if (range.low == range.high || !tensor_scale_is_chosen(tensor))
        return 1;
    double headroom = !block                            ? 1
                      : tensor->type->scales[0].inverse ? 1 / format_smallest(block)
                                                        : block->largest;
    double step = step_for(tensor, range, RECIPE_AMAX, headroom);
    return clamp_scale(scale->format, scale->inverse ? 1 / step : step);
}

// The f32 value that an element of 1 stands for, given the entry of the block scales.
static double step_of(const Tensor *tensor, int64_t block, double factor) {
    if (!tensor_has(tensor, PLANE_SCALES))
        return factor;
    double scale = array_value(&tensor->arrays[PLANE_SCALES], block);
    return to_f32(tensor->type->scales[0].inverse ? factor / scale : factor * scale);
}

static double choose_block_scale(const Tensor *tensor, int64_t block, Range range, Recipe recipe,
                                 double factor) {
    double scale = recipe_scale(tensor->type, recipe, step_for(tensor, range, recipe, factor));
    if (range.low == range.high)
        scale = recipe_zero_scale(tensor->type, recipe);
    set_value(&tensor->arrays[PLANE_SCALES], block, range.not_finite ? NAN : scale);
    return range.not_finite ? array_value(&tensor->arrays[PLANE_SCALES], block) : scale;
}

// Puts the lowest value on the lowest element, as far as the plane can say so. Returns whether that
// is within one step, which is what a plane stored minus one costs.
static bool choose_zero(const Tensor *tensor, int64_t block, Range range, double step) {
    double zero =
        tensor->type->element->lowest - rint(range.low / step) - zero_offset_of(tensor->type);
    set_value(&tensor->arrays[PLANE_ZEROS], block, zero);
    return fabs(array_value(&tensor->arrays[PLANE_ZEROS], block) - zero) <= 1;
}

// The scale that could follow no wider range.
static double limit_of(const Tensor *tensor, PlaneRole role) {
    const Scale *scale = scale_of_role(tensor->type, role);
    return clamp_scale(scale->format, scale->inverse ? 0 : INFINITY);
}

// Recipes clip a little, where a scale rounds down. That is no excuse in a block whose scale could
// not follow its range, or on a side that a constant zero point leaves shorter than they assume.
static bool may_clip(const Tensor *tensor, bool is_followed, double quotient) {
    const TensorType *type = tensor->type;
    double side = (quotient < 0 ? -type->element->lowest : type->element->largest) +
                  (quotient < 0 ? 1 : -1) * zero_offset_of(type);
    return is_followed && isfinite(quotient) &&
           (tensor_has(tensor, PLANE_ZEROS) || side >= largest_element(type));
}

// What the elements of one block share.
typedef struct Shared {
    Range range;
    double step, zero;
    bool is_followed; // by its scale
    bool is_tame;     // none of its elements can be lost
} Shared;

// A band is rows that share their blocks with no other row, so threads take whole bands.
typedef struct Quantizer {
    const Tensor *tensor;
    const Array *source;
    Recipe recipe;
    double factor, limit;
    bool tensor_scale_follows;
    Shared whole;                  // the one block of a tensor without block scales
    int64_t group_rows, band_rows; // each group, such as a matrix, starts a band
    pthread_mutex_t lock;
    int64_t lost;
} Quantizer;

static bool is_kept(const Tensor *tensor, const Shared *block, double quotient) {
    return may_clip(tensor, block->is_followed, quotient) ||
           (!isinf(quotient) && number_in_range(tensor->type->element, quotient + block->zero));
}

static void settle_block(const Quantizer *job, int64_t entry, Shared *block) {
    const Tensor *tensor = job->tensor;
    block->is_followed = job->tensor_scale_follows;
    if (tensor_has(tensor, PLANE_SCALES))
        block->is_followed |= choose_block_scale(tensor, entry, block->range, job->recipe,
                                                 job->factor) != job->limit &&
                              job->factor > 0;
    block->step = step_of(tensor, entry, job->factor);
    block->zero = zero_offset_of(tensor->type);
    if (tensor_has(tensor, PLANE_ZEROS)) {
        block->is_followed &= choose_zero(tensor, entry, block->range, block->step);
        block->zero += array_value(&tensor->arrays[PLANE_ZEROS], entry);
    }
    block->is_tame = !block->range.not_finite && block->step > 0 && isfinite(block->step) &&
                     is_kept(tensor, block, to_f32(block->range.low / block->step)) &&
                     is_kept(tensor, block, to_f32(block->range.high / block->step));
}

static uint64_t encode_element(Quantizer *job, const Shared *block, int64_t index) {
    const Format *element = job->tensor->type->element;
    double value = array_value(job->source, index), step = block->step;
    double quotient = step == 0 ? 0 : to_f32(to_f32(value) / step);
    bool is_marked = isnan(step) && !isnan(job->factor); // as a block that is not finite
    bool stays = step == 0 ? job->factor != 0 || value == 0
                           : is_marked || is_kept(job->tensor, block, quotient);
    if (!stays || !number_in_range(FORMAT(F32), value)) {
        pthread_mutex_lock(&job->lock);
        job->lost = job->lost < 0 ? index : min_i64(job->lost, index);
        pthread_mutex_unlock(&job->lock);
    }
    return number_encode(element, quantize_element(element, quotient, block->zero));
}

// The elements of a row that share a block.
static int64_t run_length(const Tensor *tensor) {
    const Plane *scales = &tensor->planes[PLANE_SCALES];
    int64_t block = scales->rank ? scales->block[scales->rank - 1] : BLOCK_WHOLE;
    return block == BLOCK_WHOLE ? array_columns(tensor->arrays) : block;
}

static int64_t first_entry(const Tensor *tensor, int64_t row) {
    int64_t position[MAX_RANK] = {0};
    position_of_index(row, tensor->shape, tensor->type->rank - 1, position);
    return tensor_entry(tensor, PLANE_SCALES, position);
}

static void encode_row(Quantizer *job, int64_t row, const Shared *block, const float *floats,
                       uint8_t *codes) {
    const Array *values = &job->tensor->arrays[PLANE_VALUES];
    int64_t columns = array_columns(values), run = run_length(job->tensor);
    bool is_quick = has_quick_codes(values->format);
    for (int64_t at = 0; at < columns; at += run, block++) {
        int64_t count = min_i64(run, columns - at);
        if (is_quick && block->is_tame)
            floats_encode(values->format, floats + at, count, (float)block->step,
                          (float)block->zero, codes + at);
        else if (is_quick)
            for (int64_t i = at; i < at + count; i++)
                codes[i] = (uint8_t)encode_element(job, block, row * columns + i);
        else
            for (int64_t i = row * columns + at; i < row * columns + at + count; i++)
                array_set_code(values, i, encode_element(job, block, i));
    }
    if (is_quick)
        row_pack(values, row, codes);
}

static int64_t count_bands(const Quantizer *job) {
    return array_row_count(job->source) / job->group_rows *
           ceil_div(job->group_rows, job->band_rows);
}

static void quantize_bands(void *context, int64_t begin, int64_t end) {
    Quantizer *job = context;
    const Tensor *tensor = job->tensor;
    bool has_blocks = tensor_has(tensor, PLANE_SCALES);
    int64_t columns = array_columns(job->source), run = run_length(tensor);
    int64_t down = ceil_div(job->group_rows, job->band_rows);
    int64_t count = has_blocks ? array_count(&tensor->arrays[PLANE_SCALES]) / count_bands(job) : 0;
    Arena scratch = {0};
    float *floats = ARENA_ARRAY(&scratch, float, columns);
    uint8_t *codes = ARENA_ARRAY(&scratch, uint8_t, columns);
    Shared *blocks = has_blocks ? ARENA_ARRAY(&scratch, Shared, count) : &job->whole;
    for (int64_t band = begin; band < end; band++) {
        int64_t group = band / down * job->group_rows, first = group + band % down * job->band_rows;
        int64_t last = min_i64(first + job->band_rows, group + job->group_rows),
                base = band * count;
        memset(blocks, 0, count * sizeof *blocks);
        for (int64_t row = first; row < last; row++) {
            row_floats(job->source, row, floats);
            Shared *block = blocks + first_entry(tensor, row) - base;
            for (int64_t at = 0; has_blocks && at < columns; at += run, block++)
                block->range =
                    range_with(block->range, range_of(floats + at, min_i64(run, columns - at)));
        }
        for (int64_t i = 0; i < count; i++)
            settle_block(job, base + i, &blocks[i]);
        for (int64_t row = first; row < last; row++) {
            if (last - first > 1)
                row_floats(job->source, row, floats);
            encode_row(job, row, blocks + first_entry(tensor, row) - base, floats, codes);
        }
    }
    arena_free(&scratch);
}

static void measure_rows(void *context, int64_t begin, int64_t end) {
    Quantizer *job = context;
    Arena scratch = {0};
    float *floats = ARENA_ARRAY(&scratch, float, array_columns(job->source));
    Range range = {0};
    for (int64_t row = begin; row < end; row++) {
        row_floats(job->source, row, floats);
        range = range_with(range, range_of(floats, array_columns(job->source)));
    }
    pthread_mutex_lock(&job->lock);
    job->whole.range = range_with(job->whole.range, range);
    pthread_mutex_unlock(&job->lock);
    arena_free(&scratch);
}

// Blocks that span matrices make the whole tensor one band.
static void find_bands(Quantizer *job) {
    const Plane *scales = &job->tensor->planes[PLANE_SCALES];
    int down = scales->rank - 2;
    job->group_rows = down >= 0 ? job->source->shape[down] : 1;
    job->band_rows = down < 0 ? 1 : scales->block[down] ? scales->block[down] : job->group_rows;
    for (int d = 0; d < down; d++)
        if (scales->block[d] != 1)
            job->group_rows = job->band_rows = array_row_count(job->source);
}

// Sets the tensor-level scale, and returns what it multiplies by.
static double set_tensor_scale(const Tensor *tensor, Range whole, const double *given) {
    const Array *plane = &tensor->arrays[PLANE_TENSOR_SCALE];
    set_value(plane, 0, given ? *given : choose_tensor_scale(tensor, whole));
    double scale = array_value(plane, 0);
    return scale_of_role(tensor->type, PLANE_TENSOR_SCALE)->inverse ? to_f32(1 / scale) : scale;
}

static int64_t fill_matrices(const Tensor *tensor, const Array *source, Recipe recipe,
                             const double *tensor_scale) {
    Arena scratch = {0};
    int64_t first_lost = -1;
    for (int64_t i = 0; i < tensor->shape[0]; i++) {
        Tensor part = tensor_slice(&scratch, tensor, i);
        Array numbers = array_slice(source, i);
        int64_t lost = tensor_fill_quantized(&part, &numbers, recipe, tensor_scale);
        if (first_lost < 0 && lost >= 0)
            first_lost = i * array_count(&numbers) + lost;
    }
    arena_free(&scratch);
    return first_lost;
}

int64_t tensor_fill_quantized(const Tensor *tensor, const Array *source, Recipe recipe,
                              const double *tensor_scale) {
    if (tensor_has_matrix_scales(tensor->type))
        return fill_matrices(tensor, source, recipe, tensor_scale);
    Quantizer job = {tensor,
                     source,
                     recipe,
                     1,
                     limit_of(tensor, PLANE_SCALES),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .lost = -1};
    int64_t columns = array_columns(source), rows = columns ? array_row_count(source) : 0;
    if (tensor_has(tensor, PLANE_TENSOR_SCALE)) {
        parallel_for(rows, columns, measure_rows, &job);
        job.factor = set_tensor_scale(tensor, job.whole.range, tensor_scale);
        job.tensor_scale_follows = !tensor_scale && tensor_scale_is_chosen(tensor) &&
                                   array_value(&tensor->arrays[PLANE_TENSOR_SCALE], 0) !=
                                       limit_of(tensor, PLANE_TENSOR_SCALE);
    }
    // Without block scales this plane has rank 0, and so one entry.
    if (rows == 0 || !tensor_has(tensor, PLANE_SCALES))
        for (int64_t i = 0, count = array_count(&tensor->arrays[PLANE_SCALES]); i < count; i++)
            settle_block(&job, i, &job.whole);
    if (rows > 0) {
        find_bands(&job);
        parallel_for(count_bands(&job), size_mul(job.band_rows, columns), quantize_bands, &job);
    }
    return job.lost;
}

Tensor tensor_quantize(Arena *arena, const TensorType *type, const Array *source, Recipe recipe,
                       const double *tensor_scale) {
    Tensor tensor = tensor_new(arena, type, source->shape);
    tensor_fill_quantized(&tensor, source, recipe, tensor_scale);
    return tensor;
}
