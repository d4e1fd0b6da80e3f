// Atomic updates. They commute, so the result is the same in any order but for rounding. What one
// of them finds is not: it may come first, or last.
#include "reference/evaluator.h"

#include <float.h>

// Blocks add in any order, so the whole sum so far has the error of a reduction. Each addition
// widens the interval by what that error has grown. The instruction flushes f32 subnormals.
static Cell add_atomically(const Format *format, AtomicSum *sum, Cell old, Cell term) {
    if (!format_is_float(format))
        return cell_math(MATH_ADD, format, (Cell[]){old, term});
    if (sum->count == 0)
        sum->magnitude = cell_magnitude(old);
    double before = sum_error(format, sum->count) * sum->magnitude;
    sum->magnitude += cell_magnitude(term);
    double error = sum_error(format, ++sum->count) * sum->magnitude;
    Cell total = cell_add(old, term);
    if (!(sum->magnitude + error <= format->largest))
        return cell_unknown(total.real);
    return cell_widen(total, 0, error - before + (format == FORMAT(F32) ? 2 * FLT_MIN : 0));
}

Cell update_atomically(const Op *op, AtomicSum *sum, Cell old, Cell term) {
    const Format *format = op->operands[0]->type.element;
    if (op->combine == MATH_ADD)
        return add_atomically(format, sum, old, term);
    Cell result = cell_math(op->combine, format, (Cell[]){old, term});
    return cell_is_nan(old) ? cell_unknown(result.real) : result;
}

Contention *contention_new(Arena *arena, const Call *call) {
    const Kernel *kernel = call->kernel;
    Contention contention = {.grids = ARENA_ARRAY(arena, const Op *, kernel->op_count),
                             ARENA_ARRAY(arena, Rivalry *, kernel->op_count)};
    Ops ops = {0};
    const Op *grid = NULL;
    block_flatten(arena, &kernel->body, &ops);
    VEC_FOR (each, &ops) {
        const Op *op = *each;
        grid = op->kind == OP_GRID ? op : grid;
        if (op->kind != OP_ATOMIC || !op->type.element)
            continue;
        const Tensor *tensor = &call->tensors[op->access.param->index];
        VEC_PUSH(arena, &contention.askers, op);
        contention.grids[op->id] = grid;
        contention.rivalries[op->id] = ARENA_ARRAY(arena, Rivalry, tensor_count(tensor));
    }
    return contention.askers.count ? arena_copy(arena, &contention, sizeof contention) : NULL;
}

static void join(Rivalry *rivalry, Math math, Cell old, Cell term) {
    bool is_first = rivalry->count++ == 0;
    rivalry->low = is_first ? old.low : fmin(rivalry->low, old.low);
    rivalry->high = is_first ? old.high : fmax(rivalry->high, old.high);
    rivalry->magnitude += cell_magnitude(term) + (is_first ? cell_magnitude(old) : 0);
    if (cell_is_nan(old) || cell_is_nan(term) || math >= MATH_AND) {
        rivalry->low = -INFINITY;
        rivalry->high = INFINITY;
    } else if (math == MATH_ADD) {
        rivalry->low += fmin(term.low, 0);
        rivalry->high += fmax(term.high, 0);
    } else {
        rivalry->low = math == MATH_MIN ? fmin(rivalry->low, term.low) : rivalry->low;
        rivalry->high = math == MATH_MAX ? fmax(rivalry->high, term.high) : rivalry->high;
    }
}

// Its own term cannot have come before it.
static Cell among_rivals(const Op *op, const Rivalry *rivalry, Cell old, Cell term) {
    const Format *format = op->type.element;
    bool adds = op->combine == MATH_ADD;
    Cell any = old;
    any.low = rivalry->low - (adds ? fmin(term.high, 0) : 0);
    any.high = rivalry->high - (adds ? fmax(term.low, 0) : 0);
    if (adds && format_is_float(format))
        any = cell_widen(any, 0,
                         sum_error(format, rivalry->count) * rivalry->magnitude + 2 * FLT_MIN);
    // Beyond 2^53 the sums above have rounded.
    bool fits = rivalry->low >= format->lowest && rivalry->high <= format->largest &&
                (format_is_float(format) || rivalry->magnitude < 0x1p53);
    return fits ? cell_either(any, old) : cell_anything(format, old);
}

Cell meet_rivals(Evaluator *evaluator, const Op *op, int64_t entry, Cell old, Cell term) {
    Contention *contention = evaluator->contention;
    for (int i = 0; contention && !contention->is_known && i < contention->askers.count; i++) {
        const Op *asker = contention->askers.items[i];
        if (contention->grids[asker->id] == evaluator->grid &&
            accesses_meet(&asker->access, &op->access))
            join(&contention->rivalries[asker->id][entry], op->combine, old, term);
    }
    if (!op->type.element)
        return old;
    if (!contention || !contention->is_known)
        return cell_anything(op->type.element, old);
    const Rivalry *rivalry = &contention->rivalries[op->id][entry];
    return rivalry->count == 1 ? old : among_rivals(op, rivalry, old, term);
}
