// Demands flow backwards: a dimension limits its index, that limits the window behind it, and the
// window its bounds, until a load or an argument is reached.
#include "data/call/uses.h"

#include "ir/tile_query.h"
#include "support/checked.h"

#include <math.h>

enum { POSITIONAL = USE_POSITIVE - 1, FLOATING = USE_POSITIVE | USE_DIVISOR };

// What is known of an integer without any data. NaN stands for nothing.
typedef struct Estimate {
    double value;        // of a constant
    double count;        // of the positions that it runs through
    const Param *source; // the one input that it is, perhaps scaled or shifted by constants
} Estimate;

typedef struct Finder {
    const Call *call;
    Ops ops;
    Estimate *estimates;                             // by Op.id
    Use *of_op, *of_window, *of_variable, *of_param; // each by its id
} Finder;

static int64_t whole(double count) {
    return count >= 1 ? (int64_t)fmin(count, INT32_MAX) : 1;
}

int64_t use_share(const Use *use, int64_t count) {
    return max_i64(use->limit / max_i64(use->run ? use->run : count, 1), 1);
}

static void join(Use *into, Use use) {
    if (use.kinds & USE_TARGET)
        into->run = !(into->kinds & USE_TARGET) || (into->run && use.run > into->run) || !use.run
                        ? use.run
                        : into->run;
    into->kinds |= use.kinds;
    into->limit = !into->limit || (use.limit && use.limit < into->limit) ? use.limit : into->limit;
    into->modulus = max_i64(into->modulus, use.modulus);
    into->reach = max_i64(into->reach, use.reach);
}

static void demand(const Finder *finder, const Op *op, Use use) {
    join(&finder->of_op[op->id], use);
}

// An unknown limit stays unknown.
static Use with_limit(Use use, double limit) {
    use.limit = use.limit ? whole(limit) : 0;
    return use;
}

static Use with_kind(Use use, unsigned kind) {
    use.kinds |= kind;
    return use;
}

// The entries of a parameter along its dimensions from `first` on.
static int64_t entries_from(const Finder *finder, const Param *param, int first) {
    int64_t count = 1;
    for (int d = first; d < param->type.rank; d++)
        count = size_mul(count, extent_value(param->type.shape[d], finder->call->extents));
    return count;
}

static double window_count(const Finder *finder, const Window *window) {
    if (window->parent)
        return window_count(finder, window->parent) / window->divisor;
    Estimate end = finder->estimates[window->end->id];
    return isnan(end.value) ? end.count : end.value;
}

static double apply(Math math, double a, double b) {
    return math == MATH_ADD   ? a + b
           : math == MATH_SUB ? a - b
           : math == MATH_MUL ? a * b
           : math == MATH_DIV ? trunc(a / b)
                              : NAN;
}

static Estimate estimate_math(const Finder *finder, const Op *op) {
    Estimate a = finder->estimates[op->operands[0]->id];
    Estimate b = finder->estimates[op->operands[op->operand_count - 1]->id];
    if (!isnan(a.value) && (op->math == MATH_ADD || op->math == MATH_MUL)) {
        Estimate constant = a;
        a = b;
        b = constant;
    }
    if (op->math == MATH_REM)
        return (Estimate){NAN, b.value};
    if (isnan(b.value))
        return (Estimate){NAN, op->math == MATH_SUB ? a.count : apply(op->math, a.count, b.count)};
    bool is_linear = !isnan(apply(op->math, 1, 1));
    return (Estimate){apply(op->math, a.value, b.value), apply(op->math, a.count, b.value),
                      is_linear ? a.source : NULL};
}

static Estimate estimate(const Finder *finder, const Op *op) {
    if (!op->type.element || !format_is_integer(op->type.element))
        return (Estimate){NAN, NAN};
    const Axis *axis = op->type.axes[0];
    switch (op->kind) {
    case OP_CONSTANT:
        return (Estimate){(double)op->integer, NAN};
    case OP_EXTENT:
        return (Estimate){(double)extent_value(op->extent, finder->call->extents), NAN};
    case OP_INDEX:
        return (Estimate){NAN, axis->window ? window_count(finder, axis->window) : axis->length};
    case OP_WINDOW_START:
    case OP_WINDOW_END:
        return (Estimate){NAN, window_count(finder, op->window)};
    case OP_ARGUMENT:
        return (Estimate){NAN, NAN, op->param};
    case OP_LOAD:
        return (Estimate){NAN, NAN, op->access.param};
    case OP_MATH:
        // A 64-bit index is clamped to 32 bits.
        if ((op->math == MATH_MIN || op->math == MATH_MAX) &&
            fabs(finder->estimates[op->operands[1]->id].value) >= INT32_MAX)
            return finder->estimates[op->operands[0]->id];
        return estimate_math(finder, op);
    default:
        return op_only_moves(op) ? finder->estimates[op->operands[0]->id] : (Estimate){NAN, NAN};
    }
}

// The constant that it is a multiple of by its form, or NaN.
static double factor_of(const Finder *finder, const Op *op) {
    op = op_origin(op);
    if (!op_is_math(op, MATH_MUL))
        return NAN;
    return fmax(finder->estimates[op->operands[0]->id].value,
                finder->estimates[op->operands[1]->id].value);
}

static bool has_kind(const Finder *finder, const Param *param, unsigned kind) {
    return param && finder->of_param[param->index].kinds & kind;
}

// The use of `term`, where the sum of it and `other` has `use`.
static Use use_of_term(const Finder *finder, const Op *term, const Op *other, Use use) {
    Estimate mine = finder->estimates[term->id], theirs = finder->estimates[other->id];
    if (!isnan(theirs.value)) {
        use.reach += use.kinds & USE_END && theirs.value > 0 ? whole(theirs.value) : 0;
        return mine.source ? with_limit(use, (double)use.limit - theirs.value) : use;
    }
    if (factor_of(finder, term) >= theirs.count) // as in page * PAGE + slot
        return use;
    if (mine.source && !theirs.source && factor_of(finder, other) > 1 && use.kinds & USE_INDEX)
        return with_limit(use, factor_of(finder, other)); // as in row * WIDTH + column
    if (has_kind(finder, theirs.source, USE_OFFSET) &&
        !has_kind(finder, theirs.source, USE_CUMULATIVE)) {
        Use starts = {.limit = use.limit, .run = finder->of_param[theirs.source->index].run};
        int64_t share = use_share(&starts, entries_from(finder, theirs.source, 0));
        return with_limit(use, ceil(0.75 * (double)share));
    }
    if (!mine.source || theirs.source || !(use.kinds & USE_INDEX))
        return use;
    use.reach = isnan(theirs.count) ? 0 : whole(theirs.count);
    return with_kind(use, USE_OFFSET);
}

static Use use_of_subtrahend(const Finder *finder, const Op *minuend, Use use) {
    double from = finder->estimates[minuend->id].value;
    if (!isnan(from) && use.kinds & USE_INDEX)
        return with_limit(use, from + 1);
    unsigned kinds =
        (use.kinds & USE_BEGIN ? USE_END : 0) | (use.kinds & (USE_END | USE_INDEX) ? USE_BEGIN : 0);
    return (Use){kinds, use.limit};
}

static void pass_factor(const Finder *finder, const Op *factor, const Op *other, Use use) {
    Estimate theirs = finder->estimates[other->id];
    use.reach = 0;
    if (theirs.value > 0)
        demand(finder, factor, with_limit(use, ceil((double)use.limit / theirs.value)));
    else if (theirs.count > 0 && op_origin(factor)->kind == OP_ARGUMENT)
        demand(finder, factor,
               with_limit((Use){USE_STRIDE, use.limit}, (double)use.limit / theirs.count));
}

static void pass_position(const Finder *finder, const Op *op, Use use) {
    const Op *a = op->operands[0], *b = op->operands[op->operand_count - 1];
    double right = finder->estimates[b->id].value;
    double divisor = op->math == MATH_SHR || op->math == MATH_SHL ? exp2(right) : right;
    switch (op->math) {
    case MATH_ADD:
        demand(finder, a, use_of_term(finder, a, b, use));
        demand(finder, b, use_of_term(finder, b, a, use));
        break;
    case MATH_SUB:
        demand(finder, a, use);
        demand(finder, b, use_of_subtrahend(finder, a, use));
        break;
    case MATH_MUL:
        pass_factor(finder, a, b, use);
        pass_factor(finder, b, a, use);
        break;
    case MATH_DIV:
    case MATH_SHR:
        demand(finder, a, with_limit(use, (double)use.limit * fmax(divisor, 1)));
        break;
    case MATH_SHL:
        demand(finder, a, with_limit(use, (double)use.limit / fmax(divisor, 1)));
        break;
    case MATH_REM:
    case MATH_AND:
        if (right > 0)
            demand(finder, a,
                   (Use){use.kinds, 0, whole(right + (op->math == MATH_AND)), .run = use.run});
        break;
    case MATH_SELECT:
    case MATH_MIN:
    case MATH_MAX:
    case MATH_ABS:
        for (int i = op->math == MATH_SELECT; i < op->operand_count; i++)
            demand(finder, op->operands[i], use);
        break;
    default:
        break;
    }
}

// An input that is compared with a position is a label or a length.
static void pass_comparison(const Finder *finder, const Op *op) {
    for (int side = 0; side < 2; side++) {
        double count = finder->estimates[op->operands[!side]->id].count;
        bool is_label = op->math == MATH_EQ || op->math == MATH_NE;
        if (count > 0 && finder->estimates[op->operands[side]->id].source)
            demand(finder, op->operands[side], (Use){is_label ? USE_INDEX : USE_END, whole(count)});
    }
}

static void pass_float(const Finder *finder, const Op *op, Use use) {
    if (op->math == MATH_SQRT || op->math == MATH_RSQRT || op->math == MATH_LOG ||
        op->math == MATH_LOG2)
        demand(finder, op->operands[0], (Use){USE_POSITIVE});
    if (op->math == MATH_DIV)
        demand(finder, op->operands[1], (Use){USE_DIVISOR});
    bool keeps_scale = op->math <= MATH_MUL || op->math == MATH_SELECT;
    if (op->math == MATH_EXP || op->math == MATH_EXP2 || (keeps_scale && use.kinds & USE_EXPONENT))
        for (int i = 0; i < op->operand_count; i++)
            demand(finder, op->operands[i], (Use){USE_EXPONENT});
    for (int side = 0; side < 2 && use.kinds & FLOATING; side++)
        if (op->math == MATH_ADD ||
            (op->math == MATH_MAX && op_origin(op->operands[side])->kind == OP_ARGUMENT))
            demand(finder, op->operands[side], with_kind(use, USE_ADDED));
}

static void pass_math(const Finder *finder, const Op *op, Use use) {
    if (format_is_float(op->type.element))
        pass_float(finder, op, use);
    else if (op->math >= MATH_EQ && op->math <= MATH_GE)
        pass_comparison(finder, op);
    else if (use.kinds & POSITIONAL)
        pass_position(finder, op, use);
    else if (op->math == MATH_AND)
        for (int side = 0; side < 2; side++)
            demand(finder, op->operands[side], use);
}

static void demand_window(const Finder *finder, const Window *window, Use use) {
    use = (Use){use.kinds & USE_TARGET, use.limit};
    if (window->parent)
        use = with_limit(use, (double)use.limit * window->divisor);
    join(&finder->of_window[(window->parent ? window->parent : window)->id], use);
}

static void pass_window(const Finder *finder, const Window *window) {
    Use use = finder->of_window[window->id];
    const Param *first = finder->estimates[window->begin->id].source;
    const Param *last = finder->estimates[window->end->id].source;
    bool starts_run = first && !op_is_math(op_origin(window->begin), MATH_SUB);
    demand(finder, window->begin, with_kind(use, USE_BEGIN | (starts_run ? USE_OFFSET : 0)));
    demand(finder, window->end,
           with_kind(use, USE_END | (starts_run && last && last != first ? USE_STOP : 0)));
}

static bool has_window(const Access *access, const Window *window) {
    for (int d = 0; window && d < access->rank; d++)
        if (access->indices[d].window == window)
            return true;
    return false;
}

// Rows of targets may repeat one another if the store tells them apart, as y[b, place[b, t]] does.
static int64_t distinct_run(const Finder *finder, const Op *store, const Op *value) {
    while (op_only_moves(value) || (value->kind == OP_MATH && finder->estimates[value->id].source))
        value = value->operands[!finder->estimates[value->operands[0]->id].source &&
                                value->operand_count > 1];
    int rows = 0;
    while (value->kind == OP_LOAD && rows < value->access.rank &&
           has_window(&store->access, value->access.indices[rows].window))
        rows++;
    return rows ? entries_from(finder, value->access.param, rows) : 0;
}

static int64_t dimension_of(const Finder *finder, const Access *access, int d) {
    const TensorType *type = &access->param->type;
    int64_t shape[MAX_RANK];
    for (int each = 0; each < type->rank; each++)
        shape[each] = extent_value(type->shape[each], finder->call->extents);
    Plane planes[MAX_PLANES];
    tensor_planes(type, planes);
    return plane_dimension(&planes[access->plane == ALL_PLANES ? 0 : access->plane], shape, d);
}

// A table with more entries than there are targets has valid ones in its first columns.
static int64_t valid_columns(const Finder *finder, const Op *load, int64_t columns) {
    const Use *use = &finder->of_param[load->access.param->index];
    int64_t rows = entries_from(finder, load->access.param, 0) / max_i64(columns, 1);
    bool is_table = (use->kinds & (USE_TARGET | USE_UPDATE | USE_END | USE_OFFSET)) == USE_TARGET &&
                    use->limit && !use->run && rows > 0;
    return is_table ? min_i64(columns, use->limit / rows) : columns;
}

// Whether a store's value comes from the tensor that it goes to, as with `+=`.
static bool is_update(const Op *value, const Param *param, int depth) {
    bool found = value->kind == OP_LOAD && value->access.param == param;
    for (int i = 0; depth > 0 && i < value->operand_count; i++)
        found |= is_update(value->operands[i], param, depth - 1);
    return found;
}

static void pass_access(const Finder *finder, const Op *op) {
    enum { UPDATE_DEPTH = 6 };
    const Access *access = &op->access;
    Use *own = &finder->of_param[access->param->index];
    unsigned kinds = USE_INDEX;
    if (op->kind == OP_LOAD)
        join(own, finder->of_op[op->id]);
    else if (op->kind == OP_STORE && own->kinds & POSITIONAL) // a later launch may be the user
        demand(finder, op->operands[0], (Use){own->kinds, own->limit});
    if (op->kind == OP_STORE && access->plane > 0)
        demand(finder, op->operands[0], (Use){USE_SCALE});
    if (op->kind != OP_LOAD && op->kind != OP_ATOMIC)
        kinds |=
            USE_TARGET | (is_update(op->operands[0], access->param, UPDATE_DEPTH) ? USE_UPDATE : 0);
    own->is_read_first = op->kind == OP_LOAD;
    for (int d = 0; d < access->rank; d++) {
        const Index *index = &access->indices[d];
        int64_t limit = dimension_of(finder, access, d);
        if (op->kind == OP_LOAD && d == access->rank - 1)
            limit = valid_columns(finder, op, limit);
        Use use = {kinds, whole((double)limit)};
        if (index->window)
            demand_window(finder, index->window, use);
        use.run = index->value && kinds & USE_TARGET ? distinct_run(finder, op, index->value) : 0;
        if (index->value)
            demand(finder, index->value, use);
    }
}

static void pass_write(const Finder *finder, const Op *op) {
    const Op *value = op->operands[0];
    Use use = finder->of_variable[op->variable->id];
    demand(finder, value, use);
    for (int side = 0; side < 2 && op_is_math(value, MATH_ADD) && use.kinds & POSITIONAL; side++)
        if (value->operands[side]->kind == OP_READ &&
            value->operands[side]->variable == op->variable)
            demand(finder, value->operands[!side], with_kind(use, USE_SUMMED));
}

static void pass_back(const Finder *finder, const Op *op) {
    Use use = finder->of_op[op->id];
    const Op *operand = op->operands[0];
    if (op_has_access(op)) {
        pass_access(finder, op);
    } else if (op->kind == OP_MATH) {
        pass_math(finder, op, use);
    } else if (op_only_moves(op)) {
        if (format_is_float(op->type.element) == format_is_float(operand->type.element))
            demand(finder, operand, use);
    } else if ((op->kind == OP_REDUCE || op->kind == OP_SCAN) && use.kinds & POSITIONAL) {
        bool sums = op->kind == OP_SCAN || op->math == MATH_ADD;
        demand(finder, operand, with_kind(use, sums ? USE_SUMMED : 0));
    } else if (op->kind == OP_ARGUMENT) {
        join(&finder->of_param[op->param->index], use);
    } else if (op->kind == OP_READ) {
        join(&finder->of_variable[op->variable->id], use);
    } else if (op->kind == OP_WRITE) {
        pass_write(finder, op);
    } else if (op_window(op)) {
        demand_window(finder, op_window(op), use);
    } else if (op->kind == OP_IF && !op->otherwise.count) {
        demand(finder, operand, (Use){USE_GUARD});
    }
    if (op->kind == OP_FOR)
        pass_window(finder, op->window);
    for (int i = 0; op->kind == OP_GRID && i < op->windows.count; i++)
        pass_window(finder, op->windows.items[i]);
}

// Different entries of one tensor that begin and end ranges, as start[e] and start[e + 1] do.
static void find_cumulative(Arena *arena, const Finder *finder) {
    const Op **first = ARENA_ARRAY(arena, const Op *, finder->call->kernel->params.count);
    VEC_FOR (each, &finder->ops) {
        const Op *op = *each;
        if (op->kind != OP_LOAD || !(finder->of_op[op->id].kinds & (USE_BEGIN | USE_END)))
            continue;
        int param = op->access.param->index;
        Use *use = &finder->of_param[param];
        if (!first[param])
            first[param] = op;
        else if (use->kinds & USE_BEGIN && use->kinds & USE_END &&
                 !is_same_place(&first[param]->access, &op->access))
            use->kinds |= USE_CUMULATIVE;
    }
}

// Twice, because a loop carries demands from a variable's earlier reads to its later writes.
static void sweep(Arena *arena, Finder *finder) {
    const Kernel *kernel = finder->call->kernel;
    finder->of_op = ARENA_ARRAY(arena, Use, kernel->op_count);
    finder->of_window = ARENA_ARRAY(arena, Use, kernel->window_count);
    finder->of_variable = ARENA_ARRAY(arena, Use, kernel->variable_count);
    for (int i = 0; i < kernel->params.count; i++)
        finder->of_param[i].limit = 0;
    for (int round = 0; round < 2; round++)
        for (int i = finder->ops.count - 1; i >= 0; i--)
            pass_back(finder, finder->ops.items[i]);
}

const Use *find_uses(Arena *arena, const Call *call) {
    const Kernel *kernel = call->kernel;
    Finder finder = {call, .estimates = ARENA_ARRAY(arena, Estimate, kernel->op_count),
                     .of_param = ARENA_ARRAY(arena, Use, kernel->params.count)};
    block_flatten(arena, &kernel->body, &finder.ops);
    VEC_FOR (op, &finder.ops)
        finder.estimates[(*op)->id] = estimate(&finder, *op);
    // The first sweep finds the kinds, on which the second's limits depend.
    sweep(arena, &finder);
    find_cumulative(arena, &finder);
    sweep(arena, &finder);
    return finder.of_param;
}
