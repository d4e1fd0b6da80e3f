// The form of each operation, from those of its operands. Whatever no rule covers is mixed.
#include "sema/lengths/analysis.h"

#include <math.h>

static const Value MIXED = {FORM_MIXED};

// Coefficients that differ by less than f32's rounding, as of log2(e), are the same.
static bool is_close(double a, double b) {
    return fabs(a - b) <= 0x1p-22 * fabs(a);
}

bool shift_add(Shift *shift, Monomial term) {
    for (Monomial *known = shift->terms; known < shift->terms + shift->count; known++) {
        if (known->variable != term.variable || known->op != term.op ||
            !is_same_value(known->factor, term.factor))
            continue;
        if (is_close(known->coefficient, -term.coefficient))
            *known = shift->terms[--shift->count];
        else
            known->coefficient += term.coefficient;
        return true;
    }
    if (shift->count == MOST_TERMS)
        return false;
    shift->terms[shift->count++] = term;
    return true;
}

static bool shift_add_all(Shift *shift, const Shift *other, double times) {
    for (int i = 0; i < other->count; i++) {
        Monomial term = other->terms[i];
        term.coefficient *= times;
        if (!shift_add(shift, term))
            return false;
    }
    return true;
}

bool is_same_shift(const Shift *a, const Shift *b) {
    Shift difference = *a;
    return shift_add_all(&difference, b, -1) && difference.count == 0;
}

// A shift cannot be taken out of a sum along an axis of its own.
static bool shift_has_axis(const Shift *shift, const Axis *axis) {
    for (const Monomial *term = shift->terms; term < shift->terms + shift->count; term++)
        if (has_axis(term->op ? &term->op->type : &term->variable->type, axis))
            return true;
    return false;
}

Value value_of(const Analysis *analysis, const Op *op) {
    Value value = analysis->values[op->id];
    value.is_zero |= value.form == FORM_FREE && analysis->constants[op->id] == 0;
    return value;
}

bool is_same_form(Value a, Value b) {
    return a.form == b.form && a.is_zero == b.is_zero && a.is_pure == b.is_pure &&
           a.has_part == b.has_part && a.math == b.math && a.carried == b.carried && a.op == b.op &&
           is_same_shift(&a.shift, &b.shift) && is_same_shift(&a.carried_shift, &b.carried_shift);
}

static bool is_part(Value value) {
    return value.form == FORM_SUM && !value.carried;
}

// These three see a value in another form, or else as mixed.
static Value as_sum(Value value) {
    if (value.form == FORM_CARRIED || value.is_zero)
        return (Value){FORM_SUM, .carried = value.carried};
    return value.form == FORM_SUM ? value : MIXED;
}

static Value as_extreme(Value value, Math math) {
    if (value.form == FORM_CARRIED || value.form == FORM_FREE)
        return (Value){FORM_EXTREME, .math = math, .carried = value.carried};
    return value.form == FORM_EXTREME && value.math == math ? value : MIXED;
}

static Value as_shifted(Value value) {
    Monomial term = {value.op ? NULL : value.carried, value.op, .coefficient = 1};
    if (value.form == FORM_CARRIED || (value.form == FORM_EXTREME && value.op))
        return (Value){FORM_SHIFTED, .is_pure = true, .shift = {1, {term}}};
    if (value.form == FORM_FREE)
        return (Value){FORM_SHIFTED, .is_pure = value.is_zero};
    return value.form == FORM_SHIFTED ? value : MIXED;
}

// Of two sums, without what they carry.
static Value both_parts(Value a, Value b) {
    if (a.form != FORM_SUM || b.form != FORM_SUM ||
        (a.has_part && b.has_part && !is_same_shift(&a.shift, &b.shift)))
        return MIXED;
    return (Value){FORM_SUM, .has_part = a.has_part || b.has_part,
                   .shift = a.has_part ? a.shift : b.shift};
}

static Value covering(Value a, Value b) {
    if (is_same_form(a, b))
        return a;
    if (a.form == FORM_FREE && b.form == FORM_FREE)
        return (Value){FORM_FREE};
    if (a.form == FORM_SCALED &&
        (b.is_zero || (b.form == a.form && is_same_shift(&a.shift, &b.shift))))
        return (Value){FORM_SCALED, .shift = a.shift};
    if (a.carried != b.carried || !is_same_shift(&a.carried_shift, &b.carried_shift))
        return MIXED;
    if (a.form == FORM_EXTREME && as_extreme(b, a.math).form == FORM_EXTREME && b.form != FORM_FREE)
        return (Value){FORM_EXTREME, .math = a.math, .carried = a.carried};
    Value sum = both_parts(as_sum(a), as_sum(b));
    sum.carried = a.carried;
    sum.carried_shift = a.carried_shift;
    return sum.form == FORM_SUM ? sum : MIXED;
}

Value either(Value a, Value b) {
    Value value = a.form > b.form ? covering(a, b) : covering(b, a);
    value.origin = a.form > b.form ? a.origin : b.origin;
    value.recalls = a.recalls | b.recalls;
    return value;
}

static Value add_sums(Value a, Value b, double sign) {
    Value sum = both_parts(a, b);
    if (sum.form != FORM_SUM || (b.carried && (a.carried || sign < 0)))
        return MIXED;
    sum.carried = a.carried ? a.carried : b.carried;
    sum.carried_shift = a.carried ? a.carried_shift : b.carried_shift;
    if (a.has_part != b.has_part && sign > 0)
        sum.op = a.has_part ? a.op : b.op;
    return sum;
}

// A running sum within the step becomes that of the whole range, once the earlier total is added.
static Value add_to_prefix(Analysis *analysis, Value prefix, Value other) {
    if (other.form == FORM_FREE)
        return prefix;
    Value shifted = as_shifted(other);
    Monomial term = shifted.shift.terms[0];
    if (shifted.shift.count != 1 || !term.variable || term.factor || term.coefficient != 1)
        return MIXED;
    VEC_PUSH(analysis->scratch, &analysis->prefixes, (Prefix){term.variable, prefix.op});
    return (Value){FORM_FREE};
}

static Value add(Analysis *analysis, Value a, Value b, double sign) {
    if (a.form == FORM_SUM || b.form == FORM_SUM)
        return add_sums(as_sum(a), as_sum(b), sign);
    if (a.form == FORM_PREFIX && (sign > 0 || b.form == FORM_FREE))
        return add_to_prefix(analysis, a, b);
    if (b.form == FORM_PREFIX && sign > 0)
        return add_to_prefix(analysis, b, a);
    a = as_shifted(a);
    b = as_shifted(b);
    if (a.form != FORM_SHIFTED || b.form != FORM_SHIFTED ||
        !shift_add_all(&a.shift, &b.shift, sign))
        return MIXED;
    a.is_pure &= b.is_pure;
    return a.shift.count ? a : (Value){FORM_FREE};
}

// Multiplies by `times`, and by `factor` unless that is NULL.
static Value stretch(Value value, double times, const Op *factor) {
    value = as_shifted(value);
    for (Monomial *term = value.shift.terms; term < value.shift.terms + value.shift.count; term++) {
        if (factor && term->factor)
            return MIXED;
        term->factor = factor ? factor : term->factor;
        term->coefficient *= times;
    }
    return isfinite(times) ? value : MIXED;
}

static Value exponential(Value value, double base) {
    value = stretch(value, log(base), NULL);
    value.form = value.form == FORM_SHIFTED ? FORM_SCALED : FORM_MIXED;
    return value;
}

// In a loop, one operation stands for many values, and so cannot be a symbol.
static Value extreme(const Analysis *analysis, const Op *op, Math math, const Variable *carried) {
    return (Value){FORM_EXTREME, .math = math, .carried = carried,
                   .op = analysis->repeats ? NULL : op};
}

static Value times_free(const Analysis *analysis, const Op *op, Value value, const Op *factor) {
    bool divides = op_is_math(op, MATH_DIV);
    double constant = analysis->constants[factor->id];
    if (divides && !format_is_float(op->type.element))
        return MIXED;
    if (value.form == FORM_SCALED)
        return (Value){FORM_SCALED, .shift = value.shift};
    if (is_part(value) && !cut_axes(analysis, &factor->type))
        return (Value){FORM_SUM, .has_part = true, .shift = value.shift};
    if (!format_is_float(op->type.element) || factor->type.rank > 0)
        return MIXED;
    if (value.form == FORM_EXTREME && !value.carried && constant > 0)
        return extreme(analysis, op, value.math, NULL);
    if (!isnan(constant))
        return stretch(value, divides ? 1 / constant : constant, NULL);
    return divides || analysis->repeats ? MIXED : stretch(value, 1, factor);
}

static Value times_scaled(const Analysis *analysis, Value value, Value scaled, const Op *factor) {
    if (value.form == FORM_SCALED) {
        value.is_pure &= scaled.is_pure;
        return shift_add_all(&value.shift, &scaled.shift, 1) ? value : MIXED;
    }
    value = as_sum(value);
    value.op = NULL;
    bool fits = value.form == FORM_SUM && !cut_axes(analysis, &factor->type) &&
                (!value.carried ||
                 (scaled.is_pure && shift_add_all(&value.carried_shift, &scaled.shift, 1))) &&
                (!value.has_part || shift_add_all(&value.shift, &scaled.shift, 1));
    return fits ? value : MIXED;
}

// For a product or a quotient of the operation's two operands.
static Value multiply(const Analysis *analysis, const Op *op) {
    for (int side = 1; side >= op_is_math(op, MATH_DIV); side--) {
        const Op *factor = op->operands[side];
        Value by = value_of(analysis, factor), value = value_of(analysis, op->operands[!side]);
        if (by.form == FORM_FREE)
            return value.form == FORM_FREE ? by : times_free(analysis, op, value, factor);
        if (by.form == FORM_SCALED && value.form != FORM_FREE && !op_is_math(op, MATH_DIV))
            return times_scaled(analysis, value, by, factor);
    }
    return MIXED;
}

static Value combine_extremes(Analysis *analysis, const Op *op, Value a, Value b) {
    bool has_free = a.form == FORM_FREE || b.form == FORM_FREE;
    a = as_extreme(a, op->math);
    b = as_extreme(b, op->math);
    if (a.form != FORM_EXTREME || b.form != FORM_EXTREME ||
        (a.carried && b.carried && a.carried != b.carried))
        return MIXED;
    analysis->needs_a_step[analysis->window->id] |= has_free;
    return extreme(analysis, op, op->math, a.carried ? a.carried : b.carried);
}

static Value choose(Analysis *analysis, const Op *op, Value condition) {
    Value a = value_of(analysis, op->operands[1]), b = value_of(analysis, op->operands[2]);
    if (condition.form == FORM_FIRST && a.form == FORM_FREE && b.is_zero)
        return (Value){FORM_SUM, .has_part = true};
    if (condition.form == FORM_BOUND || condition.form == FORM_FIRST)
        find_escape(analysis, LENGTH_FIXED, condition.origin, op);
    if (condition.form != FORM_FREE)
        return MIXED;
    if (a.form == FORM_SHIFTED && isinf(analysis->constants[op->operands[2]->id]))
        return (Value){FORM_SHIFTED, .shift = a.shift};
    return either(a, b);
}

static Value bound_math(Analysis *analysis, const Op *op) {
    const Op *a = op->operands[0], *b = op->operands[op->operand_count - 1];
    const Window *window = analysis->window;
    if (op->math == MATH_SUB && a->kind == OP_WINDOW_END && b->kind == OP_WINDOW_START &&
        a->window == b->window)
        return (Value){FORM_SUM, .has_part = true};
    if (op->math == MATH_EQ && a->kind == OP_WINDOW_START && a->window == window &&
        is_same_value(b, window->begin)) {
        analysis->needs_a_step[window->id] = true;
        return (Value){FORM_FIRST};
    }
    return (Value){FORM_BOUND};
}

static Value math_form(Analysis *analysis, const Op *op) {
    Value a = value_of(analysis, op->operands[0]);
    Value b = value_of(analysis, op->operands[op->operand_count - 1]);
    if (op->math != MATH_SELECT && a.form <= FORM_FIRST && b.form <= FORM_FIRST)
        return bound_math(analysis, op);
    bool is_bool = op->type.element == FORMAT(BOOL);
    switch (op->math) {
    case MATH_ADD:
    case MATH_SUB:
        return add(analysis, a, b, op->math == MATH_ADD ? 1 : -1);
    case MATH_NEG:
        return add(analysis, (Value){.is_zero = true}, a, -1);
    case MATH_MUL:
    case MATH_DIV:
        return multiply(analysis, op);
    case MATH_AND:
    case MATH_OR:
        return is_bool ? combine_extremes(analysis, op, a, b) : MIXED;
    case MATH_MIN:
    case MATH_MAX:
        return combine_extremes(analysis, op, a, b);
    case MATH_EXP:
    case MATH_EXP2:
        return exponential(a, op->math == MATH_EXP ? M_E : 2);
    case MATH_SELECT:
        return choose(analysis, op, a);
    default:
        return MIXED;
    }
}

// `value` has the axes of `whole`, and the operation drops those that its result lacks.
static Value reduce(const Analysis *analysis, const Op *op, Math math, Value value,
                    const TileType *whole) {
    bool drops_cut = false;
    for (int d = 0; d < whole->rank; d++) {
        const Axis *axis = whole->axes[d];
        if (has_axis(&op->type, axis))
            continue;
        drops_cut |= is_cut(analysis, axis->window);
        if (shift_has_axis(&value.shift, axis))
            return MIXED;
    }
    if (value.form == FORM_FREE && !drops_cut)
        return (Value){FORM_FREE};
    if (math != MATH_ADD)
        return !value.carried && as_extreme(value, math).form == FORM_EXTREME
                   ? extreme(analysis, op, math, NULL)
                   : MIXED;
    if (value.form == FORM_SCALED && !drops_cut)
        return (Value){FORM_SCALED, .shift = value.shift};
    if (value.form != FORM_FREE && value.form != FORM_SCALED && !is_part(value))
        return MIXED;
    bool is_plain =
        op->kind == OP_REDUCE && value.form == FORM_FREE && whole->rank == op->type.rank + 1;
    return (Value){FORM_SUM, .has_part = true, .op = is_plain ? op->operands[0] : NULL,
                   .shift = value.shift};
}

// Only a rounding keeps a sum: a narrow integer may have wrapped, and a storage format saturates.
static Value convert(const Op *op, Value value) {
    const Format *from = op->operands[0]->type.element, *to = op->type.element;
    bool rounds = format_is_float(to) && to->role == ROLE_COMPUTATIONAL;
    if (value.form <= FORM_FIRST)
        return format_is_float(to) ? MIXED : (Value){FORM_BOUND};
    if (value.form == FORM_SUM)
        value.op = NULL;
    if (format_is_float(from))
        return rounds ? value : MIXED;
    return from->bits >= 32 && (rounds || to->bits > from->bits) && is_part(value) ? value : MIXED;
}

// Of an operation that crosses an axis.
static bool is_free_of_cut(const Analysis *analysis, const Op *op) {
    bool is_free =
        !is_cut(analysis, op->whole->window) && !(op->outer && is_cut(analysis, op->outer->window));
    for (int i = 0; i < op->operand_count; i++)
        is_free &= value_of(analysis, op->operands[i]).form == FORM_FREE;
    return is_free;
}

static Value rule_for(Analysis *analysis, const Op *op) {
    const Op *operand = op->operands[0];
    Value value = value_of(analysis, operand);
    switch (op->kind) {
    case OP_MATH:
        return math_form(analysis, op);
    case OP_CONVERT:
        return convert(op, value);
    case OP_REDUCE:
        return reduce(analysis, op, op->math, value, &operand->type);
    case OP_MATMUL:
        return reduce(analysis, op, MATH_ADD, multiply(analysis, op),
                      &(TileType){.rank = 1, .axes = {op->contracted}});
    case OP_SCAN:
        if (value.form != FORM_FREE)
            return MIXED;
        return is_cut(analysis, op->whole->window) ? (Value){FORM_PREFIX, .op = op} : (Value){0};
    case OP_GATHER:
    case OP_SLICE:
    case OP_CARRY:
    case OP_SORT:
    case OP_ARGSORT:
        return is_free_of_cut(analysis, op) ? (Value){FORM_FREE} : MIXED;
    case OP_VIEW:
    case OP_TRANSFER:
        return value;
    case OP_RENAME:
    case OP_RESHAPE:
        return is_part(value) && !value.shift.count ? (Value){FORM_SUM, .has_part = true} : MIXED;
    default:
        return MIXED;
    }
}

// A step's value that is tested against a threshold may matter only for rare data.
static bool is_threshold(const Analysis *analysis, const Op *op) {
    if (op->kind == OP_LOOKUP)
        return true;
    if (op->kind == OP_CONVERT)
        return !format_is_float(op->type.element) && op->operands[0]->type.element != FORMAT(BOOL);
    if (op->kind != OP_MATH || op->math == MATH_SELECT)
        return false;
    if (op->math >= MATH_FLOOR ||
        (!format_is_float(op->type.element) && (op->math == MATH_DIV || op->math == MATH_SHR)))
        return true;
    bool compares = op->math == MATH_MIN || op->math == MATH_MAX ||
                    (op->math >= MATH_EQ && op->math <= MATH_GE);
    for (int i = 0; compares && i < op->operand_count; i++) {
        const Op *operand = op->operands[i];
        bool is_tie = op->math == MATH_EQ && cut_axes(analysis, &operand->type); // as in argmax
        if (value_of(analysis, operand).form == FORM_FREE && !is_tie &&
            !isinf(analysis->constants[operand->id]))
            return true;
    }
    return false;
}

// An operand's, and rather that of the step than of a variable.
static const Op *origin_among(const Analysis *analysis, const Op *op) {
    const Op *origin = NULL;
    for (int i = 0; i < op->operand_count; i++) {
        Value value = value_of(analysis, op->operands[i]);
        if (value.form != FORM_FREE && (!origin || origin->kind == OP_READ))
            origin = value.origin;
    }
    return origin;
}

// Listed, so that a new operation along an axis is mixed until it has a rule.
static bool is_by_position(const Op *op) {
    return op->operand_count == 0 || op->kind == OP_MATH || op->kind == OP_PLANE ||
           op->kind == OP_BITCAST || op->kind == OP_LOOKUP || op_only_moves(op);
}

Value form_of(Analysis *analysis, const Op *op) {
    const Op *origin = origin_among(analysis, op);
    if (!origin && is_by_position(op))
        return (Value){.is_zero = op_only_moves(op) && value_of(analysis, op->operands[0]).is_zero};
    Value value = rule_for(analysis, op);
    bool is_of_step =
        value.form == FORM_SUM || value.form == FORM_EXTREME || value.form == FORM_CARRIED;
    if (is_of_step && cut_axes(analysis, &op->type))
        value = MIXED;
    value.origin = origin ? origin : op;
    value.recalls = 0;
    for (int i = 0; i < op->operand_count && value.form != FORM_FREE; i++)
        value.recalls |= value_of(analysis, op->operands[i]).recalls;
    if (value.form == FORM_MIXED && is_threshold(analysis, op))
        find_escape(analysis, LENGTH_FIXED, value.origin, op);
    return value;
}
