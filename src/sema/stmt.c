// Statements. Outside a grid a kernel only names scalars and tensors, and assigns whole tensors.
#include "sema/checker.h"

bool check_in_grid(Sema *sema, Span span, const char *what) {
    if (!sema->at->grid)
        diag_note(sema_error(sema, DIAG_MISPLACED, span, "%s must be inside a `grid`", what),
                  "what comes before a grid's body sizes the launch, and may use only extents, "
                  "constants and scalar parameters");
    return sema->at->grid;
}

static Value check_let(Sema *sema, const Ast *node) {
    const Type *type = node->type ? check_type(sema, node->type) : NULL;
    if (!node->value) {
        diag_help(sema_error(sema, DIAG_MISPLACED, node->name_span,
                             "only a top-level `let` may have no value"),
                  "a tile that is filled later is a `var`, as in `var %s: ... = 0;`", node->name);
        return POISON;
    }
    int earlier = sema->at->kernel->op_count;
    Value value = value_snapshot(sema, check_expr(sema, node->value));
    if (value.kind == VALUE_TILE && value.op->id >= earlier)
        ((Op *)value.op)->name = node->name;
    if (type && value.kind != VALUE_TENSOR && type->tensor.rank > 0 &&
        !check_in_grid(sema, node->name_span, "a tile"))
        return POISON;
    if (node->type)
        value = type ? conform_value(sema, value, type, node->type->span) : POISON;
    return operand_guard(sema, value, node->clauses);
}

static void check_unpack(Sema *sema, const Ast *node) {
    Value value = check_expr(sema, node->value);
    int count = node->items.count;
    bool fits = value.kind == VALUE_TUPLE && value.part_count == count;
    if (value.kind != VALUE_TUPLE)
        sema_expected(sema, value, "several values, such as `split` gives");
    else if (!fits)
        sema_error(sema, DIAG_ARGUMENTS, value.span, "this gives %d values, but `let` names %d",
                   value.part_count, count);
    scope_check_distinct(sema, node->items, (AstList){0});
    for (int i = 0; i < count; i++)
        scope_bind(sema, node->items.items[i], fits ? value.parts[i] : POISON);
}

static bool check_variable_type(Sema *sema, const Type *type, Span span) {
    if (tensor_is_scaled(&type->tensor))
        diag_help(sema_error(sema, DIAG_BAD_TYPE, span, "a `var` cannot hold a scaled tile"),
                  "name it with `let`, or convert it with `as f32`");
    else if (type->clauses.delivery || type->clauses.until)
        sema_error(sema, DIAG_BAD_CLAUSE, span, "a `var` has no `delivery` and no `until`");
    else
        return check_data_format(sema, type->tensor.element, span);
    return false;
}

// A variable with a sound type outlives a mistake in its first value, so that its uses are checked.
static Value check_var(Sema *sema, const Ast *node) {
    if (declares_scratch(sema, node))
        return check_scratch(sema, node);
    if (!node->value) {
        diag_help(sema_error(sema, DIAG_MISPLACED, node->name_span,
                             "a `var` inside a `grid` needs a first value"),
                  "add one, as in `= 0`; a tensor in the workspace is declared outside the grids");
        return POISON;
    }
    const Type *declared = node->type ? check_type(sema, node->type) : NULL;
    Value value = value_to_tile(sema, check_expr(sema, node->value),
                                declared ? declared->tensor.element : NULL);
    bool has_axes = declared && declared->is_tensor;
    if ((node->type && !declared) || (value.kind == VALUE_ERROR && !has_axes))
        return POISON;
    Type type = declared ? *declared : type_of_value(sema, value);
    Span type_span = node->type ? node->type->span : node->value->span;
    TileType tile = has_axes ? (TileType){0} : value.op->type;
    if (!check_variable_type(sema, &type, type_span) ||
        (has_axes && !type_to_tile(sema, &type, type_span, &tile)))
        return POISON;
    tile.element = type.tensor.element;
    Variable *variable = variable_new(sema, node->name, node->name_span, tile);
    variable->clauses = type.clauses;
    if (!read_clauses(sema, node->clauses, true, &variable->clauses) ||
        !accumulator_check(sema, &variable->clauses))
        variable->clauses = (Clauses){0};
    const Op *first =
        check_element(sema, value, &type) ? axes_fit(sema, value.op, &tile, value.span) : NULL;
    if (first) {
        matmul_accumulate(sema, variable, first);
        op_write(sema, variable, first, node->span);
    }
    return (Value){VALUE_VARIABLE, .variable = variable};
}

static void check_effect(Sema *sema, const Ast *node) {
    ValueKind kind = check_expr(sema, node->value).kind;
    if (kind != VALUE_NOTHING && kind != VALUE_ERROR)
        diag_help(sema_error(sema, DIAG_MISPLACED, node->span, "this value is not used"),
                  "name it with `let`, or assign it");
}

void check_statement(Sema *sema, const Ast *node) {
    if (!sema_enter(sema, node->span))
        return;
    switch (node->kind) {
    case AST_LET:
        scope_bind(sema, node, check_let(sema, node));
        break;
    case AST_UNPACK:
        check_unpack(sema, node);
        break;
    case AST_VAR:
        scope_bind(sema, node, check_var(sema, node));
        break;
    case AST_ASSIGN:
        check_assign(sema, node);
        break;
    case AST_GRID:
        check_grid(sema, node);
        break;
    case AST_FOR:
        check_for(sema, node);
        break;
    case AST_IF:
        check_if(sema, node);
        break;
    case AST_EFFECT:
        check_effect(sema, node);
        break;
    case AST_WHILE:
        check_while(sema, node);
        break;
    case AST_BREAK:
    case AST_RETURN:
        check_exit(sema, node);
        break;
    default:
        sema->failures++;
        if (node->name)
            scope_bind(sema, node, POISON);
    }
    sema_leave(sema);
}
