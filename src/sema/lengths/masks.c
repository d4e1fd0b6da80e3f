// A causal loop runs to the end of a step of queries, so a longer step shows each query more keys.
// That is harmless if they are masked. To prove it, this supposes that a key lies beyond what a
// step of one query would reach, and folds constants until every reduction sees its identity.
#include "sema/lengths/analysis.h"

#include <math.h>

enum { MOST_ATOMS = 8, MOST_DEPTH = 8 };

// The other operand is finite, since the inputs are.
static double fold_math(Math math, double a, double b) {
    switch (math) {
    case MATH_ADD:
    case MATH_SUB:
        b = math == MATH_SUB ? -b : b;
        return isinf(a) && isnan(b) ? a : isinf(b) && isnan(a) ? b : a + b;
    case MATH_MUL:
        return (a == 0 && isnan(b)) || (b == 0 && isnan(a)) ? 0 : a * b;
    case MATH_DIV:
        return a / b;
    case MATH_NEG:
        return -a;
    case MATH_EXP:
        return exp(a);
    case MATH_EXP2:
        return exp2(a);
    case MATH_SQRT:
        return sqrt(a);
    case MATH_RSQRT:
        return 1 / sqrt(a);
    default:
        return NAN;
    }
}

static double fold_logic(Math math, double a, double b) {
    if (math == MATH_NOT)
        return 1 - a;
    double decisive = math == MATH_OR;
    if (math != MATH_AND && math != MATH_OR)
        return NAN;
    return a == decisive || b == decisive ? decisive : a == b ? a : NAN;
}

double fold(const Op *op, const double *known) {
    const Format *format = op->type.element;
    if (op->kind == OP_CONSTANT)
        return format_is_float(format) ? op->real : (double)op->integer;
    if (op->kind != OP_MATH && !op_only_moves(op))
        return NAN;
    double a = known[op->operands[0]->id], b = known[op->operands[op->operand_count - 1]->id];
    bool computes = format_is_float(format) && format->role == ROLE_COMPUTATIONAL;
    if (op->kind != OP_MATH)
        return op->kind != OP_CONVERT || computes || a == 0 ? a : NAN;
    if (op->math == MATH_SELECT)
        return !isnan(a)                         ? known[op->operands[a != 0 ? 1 : 2]->id]
               : known[op->operands[1]->id] == b ? b
                                                 : NAN;
    if (format == FORMAT(BOOL))
        return fold_logic(op->math, a, b);
    return computes || (op->math == MATH_MUL && (a == 0 || b == 0)) ? fold_math(op->math, a, b)
                                                                    : NAN;
}

// query * i + key * j + constant + a sum of other values, with i in the window and j in the loop.
typedef struct Affine {
    int64_t query, key, constant;
    int count;
    struct {
        const Op *op;
        int64_t times;
    } atoms[MOST_ATOMS];
    bool is_lost;
} Affine;

typedef struct Masking {
    Analysis *analysis;
    const Window *keys;
    Affine beyond; // is at least 0 for the positions in question
} Masking;

static void add_atom(Affine *sum, const Op *op, int64_t times) {
    int i = 0;
    while (i < sum->count && !is_same_value(sum->atoms[i].op, op))
        i++;
    if (i == MOST_ATOMS) {
        sum->is_lost = true;
        return;
    }
    sum->count += i == sum->count;
    sum->atoms[i].op = op;
    sum->atoms[i].times += times;
}

// `bound` is the one of the step's two that may appear. It stands for that of a step of one query.
static void add_affine(const Masking *masking, Affine *sum, const Op *op, int64_t sign,
                       OpKind bound, int depth) {
    const Analysis *analysis = masking->analysis;
    const Window *indexed = op->kind == OP_INDEX ? op->type.axes[0]->window : NULL;
    if (op->kind == OP_CONSTANT) {
        sum->constant += sign * op->integer;
    } else if (indexed == analysis->window || indexed == masking->keys) {
        *(indexed == masking->keys ? &sum->key : &sum->query) += sign;
    } else if (bound != OP_INDEX && op->kind == bound && op->window == analysis->window) {
        sum->query += sign;
        sum->constant += bound == OP_WINDOW_END ? sign : 0;
    } else if (depth > 0 && (op_is_math(op, MATH_ADD) || op_is_math(op, MATH_SUB))) {
        add_affine(masking, sum, op->operands[0], sign, bound, depth - 1);
        add_affine(masking, sum, op->operands[1], op->math == MATH_ADD ? sign : -sign, bound,
                   depth - 1);
    } else {
        sum->is_lost |= value_of(analysis, op).form != FORM_FREE;
        add_atom(sum, op, sign);
    }
}

// The least that sign * (left - right) can be, or NaN.
static double least_difference(const Masking *masking, const Op *op, int64_t sign) {
    Affine rest = masking->beyond;
    add_affine(masking, &rest, op->operands[0], -sign, OP_INDEX, MOST_DEPTH);
    add_affine(masking, &rest, op->operands[1], sign, OP_INDEX, MOST_DEPTH);
    bool cancels = !rest.is_lost && !rest.query && !rest.key;
    for (int i = 0; i < rest.count; i++)
        cancels &= rest.atoms[i].times == 0;
    return cancels ? (double)-rest.constant : NAN;
}

static double fold_comparison(const Masking *masking, const Op *op) {
    double above = least_difference(masking, op, 1), below = least_difference(masking, op, -1);
    if (op->math == MATH_EQ || op->math == MATH_NE)
        return above > 0 || below > 0 ? (double)(op->math == MATH_NE) : NAN;
    bool wants_more = op->math == MATH_GT || op->math == MATH_GE;
    bool is_strict = op->math == MATH_GT || op->math == MATH_LT;
    double agreeing = wants_more ? above : below, opposing = wants_more ? below : above;
    return agreeing >= is_strict ? 1 : opposing >= !is_strict ? 0 : NAN;
}

static bool has_keys(const Masking *masking, const TileType *type) {
    for (int d = 0; d < type->rank; d++)
        if (window_ratio(type->axes[d]->window, masking->keys))
            return true;
    return false;
}

static bool ignores_masked(const Masking *masking, const Op *op) {
    static const double identities[MATH_COUNT] = {
        [MATH_MIN] = INFINITY, [MATH_MAX] = -INFINITY, [MATH_AND] = 1};
    const double *known = masking->analysis->masked;
    if (!masking->analysis->matters[op->id])
        return true;
    if (op_stores(op) || op->kind == OP_ASSERT)
        return false;
    if (op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END)
        return !window_ratio(op->window, masking->keys);
    if (op_crosses_axis(op))
        return !window_ratio(op->whole->window, masking->keys);
    if (op->kind == OP_MATMUL && window_ratio(op->contracted->window, masking->keys))
        return known[op->operands[0]->id] == 0 || known[op->operands[1]->id] == 0;
    if (op->kind == OP_REDUCE && has_keys(masking, &op->operands[0]->type) &&
        !has_keys(masking, &op->type))
        return known[op->operands[0]->id] == identities[op->math];
    return true;
}

// Looks through what only keeps a bound inside fixed limits, or lowers a start to a multiple.
static const Op *moving_part(const Analysis *analysis, const Op *bound, Math clamp) {
    const Op *quotient = op_is_math(bound, MATH_MUL) ? bound->operands[0] : bound;
    if (clamp == MATH_MAX && quotient != bound && op_is_math(quotient, MATH_DIV) &&
        analysis->constants[bound->operands[1]->id] > 0 &&
        is_same_value(bound->operands[1], quotient->operands[1]) &&
        op_is_math(quotient->operands[0], MATH_MAX) &&
        analysis->constants[quotient->operands[0]->operands[1]->id] == 0)
        bound = quotient->operands[0];
    for (int side = 0; side < 2 && op_is_math(bound, clamp); side++)
        if (value_of(analysis, bound->operands[side]).form == FORM_FREE)
            return bound->operands[!side];
    return bound;
}

static const Op *unmasked_on_side(Analysis *analysis, const Op *loop, const Ops *enclosing,
                                  bool is_end) {
    const Op *bound = is_end ? loop->window->end : loop->window->begin;
    if (value_of(analysis, bound).form == FORM_FREE)
        return NULL;
    int64_t sign = is_end ? 1 : -1; // j - end, or begin - j - 1
    Masking masking = {analysis, loop->window, {.key = sign, .constant = is_end ? 0 : -1}};
    add_affine(&masking, &masking.beyond,
               moving_part(analysis, bound, is_end ? MATH_MIN : MATH_MAX), -sign,
               is_end ? OP_WINDOW_END : OP_WINDOW_START, MOST_DEPTH);
    if (masking.beyond.is_lost || masking.beyond.query != -sign)
        return loop;
    VEC_FOR (each, enclosing) {
        const Op *op = *each;
        bool compares = op->kind == OP_MATH && op->math >= MATH_EQ && op->math <= MATH_GE &&
                        op->operands[0]->type.element == FORMAT(I32);
        analysis->masked[op->id] =
            compares ? fold_comparison(&masking, op) : fold(op, analysis->masked);
    }
    Ops body = {0};
    const Op *use = NULL;
    block_flatten(analysis->scratch, &loop->body, &body);
    VEC_FOR (op, &body)
        use = use || ignores_masked(&masking, *op) ? use : *op;
    VEC_FOR (op, enclosing)
        analysis->masked[(*op)->id] = analysis->constants[(*op)->id];
    analysis->effort -= enclosing->count;
    return use;
}

const Op *unmasked_use(Analysis *analysis, const Op *loop, const Ops *enclosing) {
    const Op *use = unmasked_on_side(analysis, loop, enclosing, true);
    return use ? use : unmasked_on_side(analysis, loop, enclosing, false);
}
