// `atomic y[i] += x` and `atomic y[i] = max(y[i], x)`, as statements and as values.
#include "sema/checker.h"

#include "ir/tile_query.h"

#include <string.h>

static const FormatId integers[] = {FMT_I32, FMT_U32, FMT_I64, FMT_U64};
static const FormatId numbers[] = {FMT_F32, FMT_F64, FMT_F16, FMT_BF16,
                                   FMT_I32, FMT_U32, FMT_I64, FMT_U64};

static const struct Update {
    Operator op;
    Math math;
    const char *name; // of the function, where there is no operator
    bool takes_floats;
} updates[] = {
    {OPERATOR_ADD, MATH_ADD, "add", true},  {OPERATOR_SUB, MATH_ADD, "add", true},
    {OPERATOR_NONE, MATH_MAX, "max", true}, {OPERATOR_NONE, MATH_MIN, "min", true},
    {OPERATOR_AND, MATH_AND, "`&`"},        {OPERATOR_OR, MATH_OR, "`|`"},
    {OPERATOR_XOR, MATH_XOR, "`^`"},
};

static const struct Update *find_update(Sema *sema, const Ast *assign) {
    const Ast *call = assign->right;
    bool calls = call->kind == AST_CALL && call->items.count == 2 &&
                 count_plain_arguments(call) == 2 && !scope_find_function(sema, call);
    for (const struct Update *row = updates; row < updates + COUNT_OF(updates); row++)
        if (row->op == assign->op && (row->op || (calls && strcmp(call->name, row->name) == 0)))
            return row;
    diag_help(sema_error(sema, DIAG_BAD_ATOMIC, assign->name_span, "this is no atomic operation"),
              "write `+=`, `-=`, `&=`, `|=`, `^=`, or `atomic y[i] = max(y[i], x)` or `min`");
    return NULL;
}

static bool is_written_alike(const Ast *a, const Ast *b) {
    if (!a || !b)
        return a == b;
    bool same = a->kind == b->kind && a->op == b->op && a->items.count == b->items.count &&
                (!a->name || strcmp(a->name, b->name) == 0) && is_written_alike(a->left, b->left) &&
                is_written_alike(a->right, b->right) && is_written_alike(a->value, b->value) &&
                is_written_alike(a->type, b->type);
    for (int i = 0; same && i < a->items.count; i++)
        same = is_written_alike(a->items.items[i], b->items.items[i]);
    return same;
}

static Value check_term(Sema *sema, const Ast *assign) {
    if (assign->op != OPERATOR_NONE)
        return check_expr(sema, assign->right);
    Ast *const *arguments = assign->right->items.items;
    for (int i = 0; i < 2; i++)
        if (is_written_alike(arguments[i], assign->left))
            return check_expr(sema, arguments[!i]);
    return FAIL(sema, DIAG_BAD_ATOMIC, assign->right->span,
                "one argument of an atomic `%s` must be `%s` itself", assign->right->name,
                sema_excerpt(sema, assign->left->span));
}

static bool check_format_of(Sema *sema, const Selection *place, const struct Update *update) {
    const FormatId *ids = update->takes_floats ? numbers : integers;
    int count = update->takes_floats ? COUNT_OF(numbers) : COUNT_OF(integers);
    const char *names[COUNT_OF(numbers)];
    for (int i = 0; i < count; i++) {
        names[i] = formats[ids[i]].name;
        if (&formats[ids[i]] == place->type.element && !place_is_scaled(place))
            return true;
    }
    diag_help(sema_error(sema, DIAG_BAD_ATOMIC, place->span, "there is no atomic %s for %s%s",
                         update->name, place_is_scaled(place) ? "scaled " : "",
                         place->type.element->name),
              "use %s", sema_word_list(sema, names, count));
    return false;
}

Op *place_update(Sema *sema, const Selection *place, const Ast *assign) {
    const struct Update *update = find_update(sema, assign);
    Value term = update ? check_term(sema, assign) : POISON;
    if (!update || !check_format_of(sema, place, update))
        return NULL;
    const Op *fitted = fit_place(sema, place, term);
    if (fitted && assign->op == OPERATOR_SUB)
        fitted = op_add(sema, (Op){OP_MATH, .span = term.span, .type = fitted->type,
                                   .operands = {fitted}, .math = MATH_NEG});
    Op *atomic = fitted ? add_store(sema, OP_ATOMIC, place, fitted, NULL) : NULL;
    if (atomic)
        atomic->combine = update->math;
    return atomic;
}

static bool find_place(Sema *sema, const Ast *left, Selection *place) {
    if (left->kind == AST_INDEX)
        return check_place(sema, left, place);
    Value target = check_expr(sema, left);
    if (target.kind == VALUE_TENSOR && tensor_value_type(sema, target).rank == 0)
        return place_at(sema, target, NULL, target.span, place);
    sema_expected(sema, target, "elements of a tensor");
    return false;
}

Value check_atomic_value(Sema *sema, const Ast *assign) {
    Selection place;
    if (!check_in_grid(sema, assign->span, "an `atomic` that gives a value") ||
        refuse_in_shorthand(sema, assign->span) || !find_place(sema, assign->left, &place) ||
        !check_writable(sema, place.tensor))
        return POISON;
    Op *atomic = place_update(sema, &place, assign);
    if (!atomic || place.tensor.fallback)
        return atomic ? place_load(sema, &place) : POISON;
    atomic->type.element = place.type.element;
    // What a block gets differs from what any other does.
    sema->at->op_reach.items[atomic->id] = ~0U;
    return tile_value(axes_view(sema, atomic, &place.seen, assign->span), assign->span);
}
