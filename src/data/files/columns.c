#include "data/files/columns.h"

#include "data/rows.h"
#include "support/checked.h"
#include "support/parallel.h"

#include <stdlib.h>

bool check_columns(const Layer *layer, int part, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *array = &layer->parts[part];
    int64_t k = array_columns(values), matrices = shape_count(values->shape, values->rank - 2);
    return (values->rank > 0 && array_columns(array) == k &&
            (array_count(array) == k || array_count(array) == size_mul(matrices, k))) ||
           layer_refuse(layer, part, error, "have an entry for each of K");
}

static int by_group(const void *a, const void *b, void *groups) {
    int32_t first = *(const int32_t *)a, second = *(const int32_t *)b;
    uint64_t x = array_code(groups, first), y = array_code(groups, second);
    return x != y ? (x > y) - (x < y) : first - second;
}

// The order has one row, or one for each equal share of the array's rows.
typedef struct Permutation {
    const Array *order, *from, *to;
} Permutation;

static void permute_rows(void *context, int64_t begin, int64_t end) {
    const Permutation *task = context;
    int64_t k = array_columns(task->order);
    int64_t share = array_row_count(task->from) / array_row_count(task->order);
    Arena scratch = {0};
    uint8_t *codes = ARENA_ARRAY(&scratch, uint8_t, 2 * k), *moved = codes + k;
    for (int64_t row = begin; row < end; row++) {
        const int32_t *order = (const int32_t *)task->order->data + row / share * k;
        if (task->from->format->bits > 8) {
            for (int64_t i = 0; i < k; i++)
                array_set_code(task->to, row * k + i, array_code(task->from, row * k + order[i]));
            continue;
        }
        row_unpack(task->from, row, codes);
        for (int64_t i = 0; i < k; i++)
            moved[i] = codes[order[i]];
        row_pack(task->to, row, moved);
    }
    arena_free(&scratch);
}

static void permute(Layer *layer, int part) {
    Array *array = &layer->parts[part], old = *array;
    if (!old.format || array_count(&old) == 0)
        return;
    *array = array_new(layer->arena, old.format, old.rank, old.shape);
    parallel_for(array_row_count(array), array_columns(array), permute_rows,
                 &(Permutation){&layer->column_order, &old, array});
}

bool is_in_order(const Array *order) {
    for (int64_t i = 0, count = array_count(order); i < count; i++)
        if ((int64_t)array_code(order, i) != i % array_columns(order))
            return false;
    return true;
}

bool sort_columns(Layer *layer, int64_t k, const char **error) {
    const Array *index = &layer->parts[PART_GROUP_INDEX],
                *factors = &layer->parts[PART_COLUMN_SCALES];
    if (index->format && (!check_columns(layer, PART_GROUP_INDEX, error) ||
                          (factors->format && !check_columns(layer, PART_COLUMN_SCALES, error))))
        return false;
    if (index->format && factors->format && array_count(factors) < array_count(index))
        return layer_refuse(layer, PART_COLUMN_SCALES, error, "have a row for each of '%s'",
                            layer->part_names[PART_GROUP_INDEX]);
    Array *order = &layer->column_order;
    *order = index->format ? array_new(layer->arena, FORMAT(I32), index->rank, index->shape)
                           : array_new(layer->arena, FORMAT(I32), 1, &k);
    for (int64_t i = 0, count = array_count(order); i < count; i++)
        array_set_code(order, i, i % k);
    if (!index->format || array_count(order) == 0)
        return true;
    for (int64_t row = 0; row < array_count(order) / k; row++) {
        Array groups = {index->format, 1, {k}, index->data + row * array_row_bytes(index)};
        qsort_r(order->data + row * array_row_bytes(order), k, sizeof(int32_t), by_group, &groups);
    }
    if (is_in_order(order))
        return true;
    permute(layer, PLANE_VALUES);
    permute(layer, PART_COLUMN_SCALES);
    permute(layer, PART_GROUP_INDEX);
    return true;
}
