#include "run/verify.h"

#include "run/number.h"

#include <assert.h>

enum { MAX_SHOWN = 8 };

// One element's comparison.
typedef struct Check {
    double got, wanted;
    double low, high; // what would have been right
    bool is_right, is_unbounded;
} Check;

typedef struct Tally {
    const char *name;
    const Array *array; // gives the shape
    Text details;
    int64_t count, wrong, unbounded, worst_index;
    int64_t nans, first_nan_index;
    Check worst, first_nan;
    double worst_error, worst_tolerance;
} Tally;

static const char *tally_position(const Tally *tally, int64_t index) {
    return position_string(tally->details.arena, tally->array, index);
}

static void tally_add(Tally *tally, int64_t index, Check check) {
    tally->count++;
    // A NaN that is wrong takes the place of an earlier one that is right.
    if (isnan(check.got) && (tally->nans++ == 0 || (tally->first_nan.is_right && !check.is_right &&
                                                    !check.is_unbounded))) {
        tally->first_nan = check;
        tally->first_nan.is_right |= check.is_unbounded;
        tally->first_nan_index = index;
    }
    if (check.is_unbounded) {
        tally->unbounded++;
        return;
    }
    double error = fabs(check.got - check.wanted);
    if (!check.is_right && tally->wrong == 0)
        tally->worst_error = 0; // from here on, only wrong elements count
    if (error > tally->worst_error && (!check.is_right || tally->wrong == 0)) {
        tally->worst_error = error;
        tally->worst_index = index;
        tally->worst = check;
        tally->worst_tolerance =
            check.got > check.wanted ? check.high - check.wanted : check.wanted - check.low;
    }
    if (check.is_right || ++tally->wrong > MAX_SHOWN)
        return;
    text_printf(&tally->details, "  %s%s is %.9g, expected %.9g", tally->name,
                tally_position(tally, index), check.got, check.wanted);
    if (check.low < check.high)
        text_printf(&tally->details, " (from %.9g to %.9g)", check.low, check.high);
    text_printf(&tally->details, "\n");
}

static void report_extremes(const Tally *tally, Text *report) {
    if (tally->wrong && tally->worst_error > 0)
        text_printf(report, "  worst: %s%s is %.9g, expected %.9g\n", tally->name,
                    tally_position(tally, tally->worst_index), tally->worst.got,
                    tally->worst.wanted);
    if (tally->nans)
        text_printf(report, "  first %sNaN: %s%s, expected %.9g; %s in all\n",
                    tally->first_nan.is_right ? "" : "wrong ", tally->name,
                    tally_position(tally, tally->first_nan_index),
                    isnan(tally->first_nan.wanted) ? NAN : tally->first_nan.wanted,
                    format_count(report->arena, tally->nans));
}

static bool tally_report(const Tally *tally, const char *against, Text *report) {
    Arena *arena = report->arena;
    const char *count = format_count(arena, tally->count - tally->unbounded);
    if (tally->count > 0 && tally->unbounded == tally->count) {
        text_printf(report, "%s: cannot be checked: no element has a bounded error\n", tally->name);
        report_extremes(tally, report);
        return false;
    }
    if (tally->wrong)
        text_printf(report, "%s: DIFFERS from %s in %s of %s elements", tally->name, against,
                    format_count(arena, tally->wrong), count);
    else
        text_printf(report, "%s: matches %s in %s element%s", tally->name, against, count,
                    tally->count - tally->unbounded == 1 ? "" : "s");
    if (tally->worst_error > 0)
        text_printf(report, "; worst error %.3g at %s, where %.3g is allowed", tally->worst_error,
                    tally_position(tally, tally->worst_index), tally->worst_tolerance);
    else if (!tally->wrong)
        text_printf(report, ", exactly");
    if (tally->unbounded)
        text_printf(report, "; %s more have no bounded error and were not checked",
                    format_count(arena, tally->unbounded));
    text_printf(report, "\n%s", text_string(&tally->details));
    report_extremes(tally, report);
    return tally->wrong == 0;
}

static Check check_entry(const Format *format, Cell got, Cell wanted) {
    Check check = {cell_value(format, got), cell_value(format, wanted), wanted.low, wanted.high,
                   .is_unbounded = cell_is_unknown(wanted)};
    if (cell_is_nan(wanted))
        check.is_right = cell_is_nan(got);
    else if (!format_is_float(format) && cell_is_certain(wanted))
        check.is_right = got.integer == wanted.integer;
    else
        check.is_right = check.got >= wanted.low && check.got <= wanted.high;
    return check;
}

// Whether the element's scale is certainly NaN, so that its code does not matter.
static bool is_under_nan_scale(const PlaneCells *cells, const Tensor *tensor, int64_t index) {
    int64_t position[MAX_RANK];
    position_of_index(index, tensor->shape, tensor->type->rank, position);
    return tensor_has(tensor, PLANE_SCALES) &&
           cell_is_nan(cells->planes[PLANE_SCALES][tensor_entry(tensor, PLANE_SCALES, position)]);
}

static bool is_decided(const Reference *reference, const Param *param, Text *report) {
    if (!reference->undecided)
        return true;
    Span span = reference->undecided->span;
    text_printf(
        report,
        "%s: cannot be checked: a bound or an index on line %d depends on how a float rounds\n",
        param->name, source_position(span.source, span.start).line);
    return false;
}

static Tally tally_new(const Param *param, const Tensor *result, PlaneRole role, Arena *arena) {
    const char *name = param->type.scale_count
                           ? arena_printf(arena, "%s.%s", param->name, result->planes[role].name)
                           : param->name;
    return (Tally){name, &result->arrays[role], {arena}};
}

static void tally_code(Tally *tally, const PlaneCells *cells, const Tensor *result, PlaneRole role,
                       int64_t index, uint64_t code) {
    const Format *format = tally->array->format;
    Check check = check_entry(format, cell_decode(format, code), cells->planes[role][index]);
    if (check.is_unbounded && role == PLANE_VALUES && is_under_nan_scale(cells, result, index))
        check = (Check){.is_right = true};
    tally_add(tally, index, check);
}

bool verify_output(const Reference *reference, const Param *param, const Tensor *result,
                   Text *report) {
    if (!is_decided(reference, param, report))
        return false;
    const PlaneCells *cells = &reference->outputs[param->index];
    bool is_right = true;
    for (PlaneRole role = 0; role <= PLANE_TENSOR_SCALE; role++) {
        const Array *array = &result->arrays[role];
        if (!array->format)
            continue;
        Tally tally = tally_new(param, result, role, report->arena);
        for (int64_t i = 0, count = array_count(array); i < count; i++)
            tally_code(&tally, cells, result, role, i, array_code(array, i));
        is_right &= tally_report(&tally, "the reference", report);
    }
    return is_right;
}

bool verify_entries(const Reference *reference, const Job *job, Text *report) {
    bool is_right = true;
    VEC_FOR (placement, &job->placements) {
        const Param *param = placement->pointer->param;
        const Tensor *result = &job->call->tensors[param->index];
        Tally tally = tally_new(param, result, placement->role, report->arena);
        VEC_FOR (entry, &reference->touched)
            if (entry->param == param && entry->role == placement->role)
                tally_code(&tally, &reference->outputs[param->index], result, entry->role,
                           entry->index, sparse_placed_code(job->call, placement, entry->index));
        if (tally.count)
            is_right &= is_decided(reference, param, report) &&
                        tally_report(&tally, "the reference", report);
    }
    if (!reference->touched.count)
        text_printf(report, "cannot be checked: the blocks wrote nothing\n");
    return is_right && reference->touched.count;
}

// A tensor that the grid does not write is mentioned only if it has changed.
static bool verify_grid(const Reference *reference, const Op *grid, const Call *after,
                        Text *report) {
    bool all_right = true;
    VEC_FOR (param, &after->kernel->params) {
        if (!(*param)->is_mut)
            continue;
        Text lines = {report->arena};
        bool is_right = verify_output(reference, *param, &after->tensors[(*param)->index], &lines);
        if (!is_right || block_writes(&grid->body, *param))
            text_printf(report, "%s", text_string(&lines));
        all_right &= is_right;
    }
    return all_right;
}

bool verify_history(const Call *inputs, const History *history, ReferenceOptions options,
                    Text *report, const char **error) {
    bool is_right = true;
    int done = 0;
    *error = NULL;
    VEC_FOR (op, &inputs->kernel->body) {
        if ((*op)->kind != OP_GRID)
            continue;
        assert(done < history->count);
        const Call *before = done ? &history->items[done - 1] : inputs,
                   *after = &history->items[done++];
        text_printf(report, "after launch %d of %d:\n", done, history->count);
        Arena scratch = {0};
        Reference reference;
        const char *failure;
        options.only_grid = *op;
        if (reference_run(&scratch, before, options, &reference, &failure))
            is_right &= verify_grid(&reference, *op, after, report);
        else
            *error = arena_printf(report->arena, "%s", failure);
        arena_free(&scratch);
        if (*error)
            return false;
    }
    return is_right;
}

bool verify_expected(const Reference *reference, const Param *param, const Tensor *result,
                     const Tensor *expected, const char *expected_name, Text *report) {
    if (!is_decided(reference, param, report))
        return false;
    const Format *format = expected->type->element;
    bool was_rounded = format_is_float(format) && !tensor_is_quantized(expected->type);
    bool are_integers = !format_is_float(format) && !format_is_float(param->type.element) &&
                        !expected->type->scale_count && !param->type.scale_count;
    Tally tally = {param->name, &result->arrays[PLANE_VALUES], {report->arena}};
    int64_t position[MAX_RANK] = {0}, count = tensor_count(result);
    for (int64_t i = 0; i < count; i++, position_next(position, result->shape, param->type.rank)) {
        Cell bounds = reference_meaning(reference, param, position);
        double got = tensor_meaning(result, position), wanted = tensor_meaning(expected, position);
        double tolerance = cell_is_certain(bounds) ? 0 : bounds.high - bounds.low;
        if (was_rounded && isfinite(wanted))
            tolerance += number_spacing(format, wanted) / 2;
        bool is_right =
            got == wanted || fabs(got - wanted) <= tolerance || (isnan(got) && isnan(wanted));
        if (are_integers && tolerance == 0) // a double cannot tell all 64-bit integers apart
            is_right &= integer_wrap(param->type.element, array_code(result->arrays, i)) ==
                        integer_wrap(format, array_code(expected->arrays, i));
        tally_add(&tally, i,
                  (Check){got, wanted, wanted - tolerance, wanted + tolerance, is_right,
                          cell_is_unknown(bounds)});
    }
    return tally_report(&tally, expected_name, report);
}
