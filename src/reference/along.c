// Operations along one axis. With that axis last, its positions are neighbours among the cells.
#include "reference/evaluator.h"

#include <stdlib.h>

static TileType with_last(const TileType *type, const Axis *last) {
    TileType order = {type->element};
    for (int d = 0; d < type->rank; d++)
        if (type->axes[d] != last)
            order.axes[order.rank++] = type->axes[d];
    order.axes[order.rank++] = last;
    return order;
}

void evaluate_reshape(Evaluator *evaluator, const Op *op) {
    if (axis_live(evaluator, op->whole) != axis_live(evaluator, op->outer) * op->inner->length) {
        evaluator_stop(evaluator, op->span, "a step of this window does not divide evenly",
                       op->outer->name);
        return;
    }
    const Op *operand = op->operands[0];
    bool splits = op->type.rank > operand->type.rank;
    TileType whole = with_last(splits ? &operand->type : &op->type, op->whole), parts = whole;
    parts.axes[parts.rank - 1] = op->outer;
    parts.axes[parts.rank++] = op->inner;
    const Cell *cells = operand_cells(evaluator, operand, splits ? &whole : &parts, 0);
    rearrange(evaluator, cells, splits ? &parts : &whole, &op->type,
              &evaluator->tiles[op->id].data);
}

// Each prefix is a sum of its own, which a kernel may take in any order.
void evaluate_scan(Evaluator *evaluator, const Op *op) {
    TileType order = with_last(&op->type, op->whole);
    int64_t count = tile_count(evaluator, &order), length = axis_live(evaluator, op->whole);
    const Cell *terms = operand_cells(evaluator, op->operands[0], &order, 0);
    Cell *sums = buffer_reserve(evaluator, &evaluator->scratch[1], count);
    const Format *format = op->type.element;
    for (int64_t i = 0; i < count; i++)
        sums[i] = i % length && !format_is_float(format) // integers add up alike in every order
                      ? cell_math(MATH_ADD, format, (Cell[]){sums[i - 1], terms[i]})
                      : cell_reduce(MATH_ADD, format, terms + i - i % length, i % length + 1);
    rearrange(evaluator, sums, &order, &op->type, &evaluator->tiles[op->id].data);
}

// The number of each position of `part`, row-major, repeated over the result's axes.
static const Cell *numbered(Evaluator *evaluator, const TileType *part, const Op *op, int slot) {
    int64_t count = tile_count(evaluator, part);
    Cell *numbers = buffer_reserve(evaluator, &evaluator->scratch[slot], count);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = cell_integer(FORMAT(I64), (uint64_t)i);
    return rearrange(evaluator, numbers, part, &op->type, &evaluator->scratch[slot + 1]);
}

// Which position of its step an element of the result reads.
static Cell position_read(const Evaluator *evaluator, const Op *op, Cell index) {
    int64_t own = index.integer, shift = op->offset;
    if (op->kind == OP_GATHER)
        shift = -axis_start(evaluator, op->whole);
    else if (op->kind == OP_CARRY)
        shift = op->offset - 1 - own % (2 * (int64_t)op->offset);
    return (Cell){.integer = own + shift, index.low + (double)shift, index.high + (double)shift};
}

void evaluate_gather(Evaluator *evaluator, const Op *op) {
    TileType order = with_last(&op->operands[0]->type, op->whole), others = order;
    others.rank--;
    const Cell *source = operand_cells(evaluator, op->operands[0], &order, 0);
    const Cell *rows = numbered(evaluator, &others, op, 1);
    TileType along = {.rank = 1, {op->kind == OP_SLICE ? op->outer : op->whole}};
    const Cell *indices = op->kind == OP_GATHER
                              ? operand_cells(evaluator, op->operands[1], &op->type, 3)
                              : numbered(evaluator, &along, op, 3);
    int64_t length = axis_live(evaluator, op->whole);
    Cell *cells = result_cells(evaluator, op), zero = cell_decode(op->type.element, 0);
    for (int64_t i = 0, count = tile_count(evaluator, &op->type); i < count; i++) {
        const Cell *row = source + rows[i].integer * length;
        Cell at = position_read(evaluator, op, indices[i]);
        cells[i] = at.integer >= 0 && at.integer < length ? row[at.integer] : zero;
        if (at.low < 0 || at.high >= (double)length)
            cells[i] = cell_either(cells[i], zero);
        for (int64_t j = (int64_t)fmax(at.low, 0); j < length && (double)j <= at.high; j++)
            cells[i] = cell_either(cells[i], row[j]);
    }
}

// A value in ascending order, or its negation. NaN counts as above infinity.
typedef struct Ranked {
    double value, low, high;
    int64_t position;
} Ranked;

static int compare_reals(double a, double b) {
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static int by_value(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    int order = compare_reals(a->value, b->value);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static int by_real(const void *left, const void *right) {
    return compare_reals(*(const double *)left, *(const double *)right);
}

typedef struct Sorter {
    const Op *op;
    int64_t length, start;
    Ranked *ranked;
    double *lows, *highs; // each in its own order: the k-th value lies between the k-th of both
    bool is_unknown;
} Sorter;

static void sort_row(Sorter *sorter, const Cell *row) {
    sorter->is_unknown = false;
    for (int64_t i = 0; i < sorter->length; i++) {
        Cell cell = cell_as_real(sorter->op->operands[0]->type.element, row[i]);
        cell = sorter->op->descends ? cell_negate(cell) : cell;
        sorter->ranked[i] = (Ranked){cell.real, cell.low, cell.high, i};
        sorter->lows[i] = cell.low;
        sorter->highs[i] = cell.high;
        sorter->is_unknown |= cell_is_unknown(cell);
    }
    qsort(sorter->ranked, sorter->length, sizeof(Ranked), by_value);
    qsort(sorter->lows, sorter->length, sizeof(double), by_real);
    qsort(sorter->highs, sorter->length, sizeof(double), by_real);
}

// Whether rounding could change its place. Values that are certainly equal keep their order.
static bool may_move(const Sorter *sorter, int64_t place) {
    const Ranked *own = &sorter->ranked[place];
    bool is_exact = !(own->low < own->high), moves = sorter->is_unknown;
    for (int64_t i = 0; i < sorter->length && !moves; i++) {
        const Ranked *other = &sorter->ranked[i];
        moves = i != place && other->low <= own->high && other->high >= own->low &&
                !(is_exact && !(other->low < other->high));
    }
    return moves;
}

static Cell sorted_cell(const Sorter *sorter, const Cell *row, int64_t place, bool is_exact) {
    const Op *op = sorter->op;
    const Format *format = op->type.element;
    if (place >= sorter->length && op->kind == OP_ARGSORT)
        return cell_integer(format, (uint64_t)-1);
    if (place >= sorter->length)
        return format_is_float(format) ? cell_real(-INFINITY)
                                       : cell_integer(format, (uint64_t)(int64_t)format->lowest);
    int64_t position = sorter->ranked[place].position;
    if (op->kind == OP_ARGSORT) {
        Cell index = cell_integer(format, (uint64_t)(sorter->start + position));
        if (!is_exact && may_move(sorter, place)) {
            index.low = (double)sorter->start;
            index.high = (double)(sorter->start + sorter->length - 1);
        }
        return index;
    }
    Cell cell = row[position];
    if (is_exact || sorter->is_unknown)
        return is_exact ? cell : cell_anything(format, cell);
    cell.low = op->descends ? -sorter->highs[place] : sorter->lows[place];
    cell.high = op->descends ? -sorter->lows[place] : sorter->highs[place];
    return cell;
}

void evaluate_sort(Evaluator *evaluator, const Op *op) {
    TileType from = with_last(&op->operands[0]->type, op->whole), to = from;
    to.axes[to.rank - 1] = op->outer;
    int64_t length = axis_live(evaluator, op->whole), kept = axis_live(evaluator, op->outer);
    int64_t count = tile_count(evaluator, &to);
    const Cell *rows = operand_cells(evaluator, op->operands[0], &from, 0);
    Cell *cells = buffer_reserve(evaluator, &evaluator->scratch[1], count);
    Arena scratch = {0};
    Sorter sorter = {op,
                     length,
                     axis_start(evaluator, op->whole),
                     ARENA_ARRAY(&scratch, Ranked, length),
                     ARENA_ARRAY(&scratch, double, length),
                     ARENA_ARRAY(&scratch, double, length)};
    for (int64_t first = 0; first < count; first += kept, rows += length) {
        bool is_exact = true;
        for (int64_t i = 0; i < length; i++)
            is_exact &= cell_is_certain(rows[i]);
        sort_row(&sorter, rows);
        for (int64_t i = 0; i < kept; i++)
            cells[first + i] = sorted_cell(&sorter, rows, i, is_exact);
    }
    arena_free(&scratch);
    rearrange(evaluator, cells, &to, &op->type, &evaluator->tiles[op->id].data);
}
