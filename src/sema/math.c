// Elementwise operators and functions, one row each. Operands must have one format: a number takes
// the other side's, and nothing else converts by itself.
#include "sema/checker.h"

#include <assert.h>
#include <string.h>

typedef enum Domain {
    ON_NOTHING = 0,
    ON_FLOATS = 1,
    ON_INTEGERS = 2,
    ON_BOOLS = 4,
    ON_NUMBERS = ON_FLOATS | ON_INTEGERS,
    ON_BITS = ON_INTEGERS | ON_BOOLS,
    ON_ALL = ON_NUMBERS | ON_BOOLS,
} Domain;

typedef struct MathRow {
    Math math;
    int arity;
    Domain domain;
    Builtin function;
} MathRow;

static const MathRow operators[OPERATOR_COUNT] = {
    [OPERATOR_ADD] = {MATH_ADD, 2, ON_NUMBERS},  [OPERATOR_SUB] = {MATH_SUB, 2, ON_NUMBERS},
    [OPERATOR_MUL] = {MATH_MUL, 2, ON_NUMBERS},  [OPERATOR_DIV] = {MATH_DIV, 2, ON_NUMBERS},
    [OPERATOR_REM] = {MATH_REM, 2, ON_INTEGERS}, [OPERATOR_NEG] = {MATH_NEG, 1, ON_NUMBERS},
    [OPERATOR_AND] = {MATH_AND, 2, ON_BITS},     [OPERATOR_OR] = {MATH_OR, 2, ON_BITS},
    [OPERATOR_XOR] = {MATH_XOR, 2, ON_BITS},     [OPERATOR_NOT] = {MATH_NOT, 1, ON_BITS},
    [OPERATOR_SHL] = {MATH_SHL, 2, ON_INTEGERS}, [OPERATOR_SHR] = {MATH_SHR, 2, ON_INTEGERS},
    [OPERATOR_BOTH] = {MATH_AND, 2, ON_BOOLS},   [OPERATOR_EITHER] = {MATH_OR, 2, ON_BOOLS},
    [OPERATOR_EQ] = {MATH_EQ, 2, ON_ALL},        [OPERATOR_NE] = {MATH_NE, 2, ON_ALL},
    [OPERATOR_LT] = {MATH_LT, 2, ON_NUMBERS},    [OPERATOR_LE] = {MATH_LE, 2, ON_NUMBERS},
    [OPERATOR_GT] = {MATH_GT, 2, ON_NUMBERS},    [OPERATOR_GE] = {MATH_GE, 2, ON_NUMBERS},
};

static const MathRow functions[] = {
    {MATH_ABS, 1, ON_NUMBERS, {"abs", "x", "The magnitude."}},
    {MATH_MIN,
     2,
     ON_NUMBERS,
     {"min", "a, b", "The lesser at each position. A NaN operand is ignored."}},
    {MATH_MAX,
     2,
     ON_NUMBERS,
     {"max", "a, b", "The greater at each position. A NaN operand is ignored."}},
    {MATH_SELECT,
     3,
     ON_ALL,
     {"select", "condition, a, b", "`a` where the condition holds, else `b`."}},
    {MATH_EXP, 1, ON_FLOATS, {"exp", "x", "e to the power x."}},
    {MATH_EXP2, 1, ON_FLOATS, {"exp2", "x", "2 to the power x."}},
    {MATH_LOG, 1, ON_FLOATS, {"log", "x", "The natural logarithm."}},
    {MATH_LOG2, 1, ON_FLOATS, {"log2", "x", "The logarithm to base 2."}},
    {MATH_SQRT, 1, ON_FLOATS, {"sqrt", "x", "The square root."}},
    {MATH_RSQRT, 1, ON_FLOATS, {"rsqrt", "x", "1 / sqrt(x)."}},
    {MATH_TANH, 1, ON_FLOATS, {"tanh", "x", "The hyperbolic tangent."}},
    {MATH_TANH_APPROX,
     1,
     ON_FLOATS,
     {"tanh_approx", "x", "`tanh` in one instruction, good to 11 bits."}},
    {MATH_SIN, 1, ON_FLOATS, {"sin", "x", "The sine, of radians."}},
    {MATH_COS, 1, ON_FLOATS, {"cos", "x", "The cosine, of radians."}},
    {MATH_FLOOR, 1, ON_FLOATS, {"floor", "x", "Rounds down."}},
    {MATH_CEIL, 1, ON_FLOATS, {"ceil", "x", "Rounds up."}},
    {MATH_ROUND, 1, ON_FLOATS, {"round", "x", "Rounds to nearest, with ties to even."}},
};

bool check_arithmetic(Sema *sema, Value tile) {
    if (tile.kind == VALUE_ERROR)
        return false;
    const Format *format = tile.op->type.element;
    Diagnostic *error;
    if (format->role == ROLE_SCALE_ONLY) {
        error = sema_error(sema, DIAG_SCALE_AS_DATA, tile.span,
                           "'%s' is a scale format and has no arithmetic", format->name);
        diag_help(error, "convert it with `as f32`");
    } else if (op_is_quantized(tile.op)) {
        error = sema_error(sema, DIAG_STORAGE_ARITHMETIC, tile.span,
                           format->role == ROLE_STORAGE
                               ? "'%s' is a storage format and has no scalar arithmetic"
                               : "scaled '%s' is quantized and has no scalar arithmetic",
                           format->name);
        diag_help(error,
                  "convert to a computational type (`as f32`), or feed both operands to a matmul");
    } else {
        return true;
    }
    fix_convert(sema, error, tile.span, FORMAT(F32));
    return false;
}

static Domain domain_of(const Format *format) {
    if (format->kind == KIND_BOOL)
        return ON_BOOLS;
    return format_is_float(format) ? ON_FLOATS : ON_INTEGERS;
}

static void report_formats(Sema *sema, const Ast *node, Value left, Value right) {
    const Format *a = left.op->type.element, *b = right.op->type.element;
    Diagnostic *error = sema_error(sema, DIAG_TYPE_MISMATCH, node->span,
                                   "`%s` needs one format on both sides, but has %s and %s",
                                   node->name, a->name, b->name);
    bool widen_left =
        node->kind != AST_ASSIGN &&
        (format_is_float(a) == format_is_float(b) ? format_holds(b, a) : format_is_float(b));
    Span operand = widen_left ? left.span : right.span;
    diag_help(error, "nothing converts by itself: convert `%s` with `as %s`",
              sema_excerpt(sema, operand), (widen_left ? b : a)->name);
    fix_convert(sema, error, operand, widen_left ? b : a);
}

// Makes tiles of one or two operands, and returns the format that they share.
static const Format *share_format(Sema *sema, const MathRow *row, const Ast *node, Value *values,
                                  int count) {
    const Format *format = NULL;
    bool has_real = row->domain == ON_FLOATS;
    for (int i = 0; i < count; i++) {
        if (values[i].kind == VALUE_NUMBER) {
            has_real |= values[i].number.kind == NUMBER_REAL;
            continue;
        }
        values[i] = value_to_tile(sema, values[i], NULL);
        if (!check_arithmetic(sema, values[i]))
            return NULL;
        if (format && format != values[i].op->type.element) {
            report_formats(sema, node, values[0], values[i]);
            return NULL;
        }
        format = values[i].op->type.element;
    }
    if (!format)
        format = has_real ? FORMAT(F32) : number_default_format(values[0].number);
    if (!(row->domain & domain_of(format))) {
        Diagnostic *error = sema_error(sema, DIAG_BAD_OPERAND, node->span,
                                       "`%s` does not apply to %s", node->name, format->name);
        if (row->domain == ON_BOOLS)
            diag_help(error, "compare first, as in `x != 0`");
        else
            diag_help(error, "convert with `as %s`", row->domain == ON_FLOATS ? "f32" : "i32");
        if (row->domain == ON_FLOATS)
            fix_convert(sema, error, values[0].span, FORMAT(F32));
        return NULL;
    }
    for (int i = 0; i < count; i++) {
        values[i] = value_to_tile(sema, values[i], format);
        if (values[i].kind == VALUE_ERROR)
            return NULL;
    }
    return format;
}

static bool try_folding(Sema *sema, const MathRow *row, const Ast *node, const Value *values,
                        Value *result) {
    if (row->math == MATH_SELECT) {
        bool is_known = values[0].kind == VALUE_NUMBER && values[0].number.kind == NUMBER_BOOL &&
                        values[1].kind == VALUE_NUMBER && values[2].kind == VALUE_NUMBER &&
                        values[1].number.kind == values[2].number.kind;
        if (is_known)
            *result = values[values[0].number.integer ? 1 : 2];
        return is_known;
    }
    bool misuses_logic = row->domain == ON_BOOLS && values[0].kind == VALUE_NUMBER &&
                         values[0].number.kind != NUMBER_BOOL;
    return !misuses_logic && fold_math(sema, row->math, values, row->arity, node->span, result);
}

static Value apply(Sema *sema, const MathRow *row, const Ast *node, Value values[3]) {
    assert(row->arity >= 1 && row->arity <= 3);
    for (int i = 0; i < row->arity; i++)
        if (values[i].kind == VALUE_ERROR)
            return POISON;
    Value folded;
    if (try_folding(sema, row, node, values, &folded))
        return folded;
    int first = row->math == MATH_SELECT;
    bool is_decided = first && values[0].kind == VALUE_NUMBER;
    int chosen = values[0].number.integer ? 1 : 2;
    if (first)
        values[0] = value_to_condition(sema, values[0]);
    const Format *format = share_format(sema, row, node, values + first, row->arity - first);
    if (!format || values[0].kind == VALUE_ERROR)
        return POISON;
    if (is_decided) // the chosen value takes the condition's place, so its axes come first
        values[0] = values[chosen];
    Op op = {OP_MATH, .span = node->span, .math = row->math};
    for (int i = 0; i < row->arity; i++)
        op.operands[i] = values[i].op;
    if (!axes_unify(sema, op.operands, row->arity, &op.type, node->span))
        return POISON;
    op.type.element = row->math >= MATH_EQ && row->math <= MATH_GE ? FORMAT(BOOL) : format;
    const Op *alone = is_decided ? op.operands[0] : without_default(&op);
    return tile_value(alone ? axes_view(sema, alone, &op.type, node->span) : op_add(sema, op),
                      node->span);
}

Value value_to_condition(Sema *sema, Value value) {
    value = value_to_tile(sema, value, FORMAT(BOOL));
    if (value.kind == VALUE_ERROR || value.op->type.element == FORMAT(BOOL))
        return value;
    diag_help(sema_error(sema, DIAG_TYPE_MISMATCH, value.span, "a condition is a bool, not %s",
                         value.op->type.element->name),
              "compare it, as in `x != 0`");
    return POISON;
}

Value apply_operator(Sema *sema, const Ast *node, Value left, Value right) {
    sema->at->assigned = node->kind == AST_ASSIGN ? left.span : (Span){0};
    return apply(sema, &operators[node->op], node, (Value[3]){left, right});
}

bool check_alike(Sema *sema, const Ast *call, Value values[2], TileType *axes) {
    if (values[0].kind == VALUE_ERROR || values[1].kind == VALUE_ERROR ||
        !share_format(sema, &(MathRow){MATH_SELECT, 2, ON_ALL}, call, values, 2))
        return false;
    const Op *ops[] = {values[0].op, values[1].op};
    bool ok = axes_unify(sema, ops, 2, axes, call->span);
    values[0].op = ops[0];
    values[1].op = ops[1];
    return ok;
}

bool check_math_call(Sema *sema, const Ast *call, Value *result) {
    const MathRow *row = functions;
    while (row < functions + COUNT_OF(functions) && strcmp(row->function.name, call->name) != 0)
        row++;
    if (row == functions + COUNT_OF(functions))
        return false;
    *result = POISON;
    AstList plain;
    if (split_arguments(sema, call, row->arity, &plain, NULL)) {
        Value values[3] = {0};
        for (int i = 0; i < row->arity; i++)
            values[i] = check_expr(sema, plain.items[i]);
        *result = apply(sema, row, call, values);
    }
    return true;
}

const Builtin *math_function_at(int index) {
    return index < (int)COUNT_OF(functions) ? &functions[index].function : NULL;
}
