// Functions are inlined: each call checks the body again, with the generics inferred from the
// arguments. Each function is also checked once with unknown arguments, which finds the mistakes
// that do not depend on them. A kernel that another one calls is inlined in the same way.
#include "sema/checker.h"

#include <string.h>

static bool takes_window(Sema *sema, const Ast *param) {
    return param->type->kind == AST_NAME && strcmp(param->type->name, "Window") == 0 &&
           !scope_find(sema, param->type);
}

static Value bind_window(Sema *sema, const Ast *param, Value argument) {
    read_options(sema, param->clauses, NULL, 0, false, NULL);
    if (param->is_mut)
        return FAIL(sema, DIAG_BAD_TYPE, param->span, "a window cannot be `mut`");
    if (argument.kind == VALUE_WINDOW)
        return argument;
    sema_expected(sema, argument, "a window");
    return POISON;
}

// An i32 or a bool that is known to the compiler stays known, so that it can be a length or a
// dimension, or decide an `if`.
static Value as_known(Sema *sema, const Ast *param, Value argument, const Type *type) {
    if (type->is_tensor || param->is_mut)
        return POISON;
    if (argument.kind == VALUE_NUMBER && argument.number.kind == NUMBER_BOOL)
        return type->tensor.element == FORMAT(BOOL) ? argument : POISON;
    if (type->tensor.element != FORMAT(I32))
        return POISON;
    if (argument.kind == VALUE_NUMBER && number_fits(argument.number, FORMAT(I32)))
        return (Value){
            VALUE_EXTENT, argument.span,
            .extent = extent_constant(sema, (int64_t)argument.number.integer, argument.const_name)};
    return argument.kind == VALUE_EXTENT ? argument : POISON;
}

static const Type *parameter_type(Sema *sema, const Ast *param, Value argument) {
    Type actual = {0};
    if (argument.kind == VALUE_TILE || argument.kind == VALUE_TENSOR)
        actual = type_of_value(sema, argument);
    else if (argument.kind != VALUE_ERROR)
        actual.tensor.element =
            argument.kind == VALUE_NUMBER ? number_default_format(argument.number) : FORMAT(I32);
    sema->argument = actual.tensor.element ? &actual : NULL;
    const Type *type = check_type(sema, param->type);
    sema->argument = NULL;
    return type;
}

static Value bind_argument(Sema *sema, const Ast *param, Value argument) {
    if (takes_window(sema, param))
        return bind_window(sema, param, argument);
    bool is_absent = argument.kind == VALUE_NONE && param->value;
    const Type *type = parameter_type(sema, param, is_absent ? POISON : argument);
    if (!type)
        return POISON;
    if (is_absent)
        return bind_default(sema, param, type);
    Value known = as_known(sema, param, argument, type);
    argument = known.kind ? known : conform_value(sema, argument, type, param->type->span);
    if (argument.kind == VALUE_TILE && param->is_mut)
        return FAIL(sema, DIAG_IMMUTABLE, argument.span,
                    "the `mut` parameter `%s` takes a whole tensor, not a tile", param->name);
    if (argument.kind == VALUE_TENSOR && param->is_mut && !check_writable(sema, argument))
        return POISON;
    if (argument.kind == VALUE_TENSOR && !param->is_mut)
        argument.read_only = param;
    return operand_guard(sema, argument, param->clauses);
}

Value check_function_body(Sema *sema, const Ast *function) {
    AstList statements = function->body->items;
    const Ast *last = statements.count ? statements.items[statements.count - 1] : NULL;
    bool returns = last && last->kind == AST_RETURN && last->value;
    // The result's type sees the parameters, but not the locals.
    const Type *type = function->type ? check_type(sema, function->type) : NULL;
    for (int i = 0; i < statements.count - returns; i++)
        check_statement(sema, statements.items[i]);
    if (last && last->kind == AST_BROKEN)
        return POISON;
    if (!returns && function->type)
        return FAIL(sema, DIAG_MISPLACED, function->type->span,
                    "`%s` has a result type, but does not end with `return`", function->name);
    if (!returns)
        return (Value){VALUE_NOTHING};
    Value result = check_expr(sema, last->value);
    if (result.kind != VALUE_TUPLE)
        result = value_snapshot(sema, result);
    if (function->type)
        result = type ? conform_value(sema, result, type, function->type->span) : POISON;
    return operand_guard(sema, result, (AstList){0});
}

// Unnamed axes that took a generic's name for the call lose it again.
static Value forget_names(Sema *sema, Value result, const Binding *generics) {
    if (result.kind == VALUE_TUPLE) {
        Value *parts = ARENA_ARRAY(sema->arena, Value, result.part_count);
        for (int i = 0; i < result.part_count; i++)
            parts[i] = forget_names(sema, result.parts[i], generics);
        result.parts = parts;
    }
    if (result.kind != VALUE_TILE)
        return result;
    TileType type = result.op->type;
    for (int d = type.rank - 1; d >= 0; d--)
        for (const Binding *generic = generics; generic; generic = generic->outer)
            if (generic->value.kind == VALUE_EXTENT && generic->value.axis == type.axes[d] &&
                type.axes[d]->name == generic->name)
                type.axes[d] = axis_unnamed(sema, type.axes[d]->length, &type, &type);
    result.op = axes_rename(sema, result.op, &type, result.span);
    return result;
}

static bool is_recursive(Sema *sema, const Ast *function, const Ast *site) {
    for (const Call *call = sema->at->call; call; call = call->caller) {
        if (call->function == function) {
            diag_note(sema_error(sema, DIAG_CYCLE, site->span, "`%s` calls itself", function->name),
                      "functions are inlined, so they cannot recurse");
            return true;
        }
    }
    return false;
}

// Settles what it can before any parameter is checked. So `[2 * N]` may come before the parameter
// that shows N, and in `pow(2, x)` the number takes its format from x.
static void infer_generics(Sema *sema, const Ast *function, const Value *arguments) {
    int failures = sema->failures;
    bool was_quiet = sema->is_quiet;
    sema->is_quiet = true;
    for (int i = 0; i < function->items.count; i++)
        if (arguments[i].kind == VALUE_TILE || arguments[i].kind == VALUE_TENSOR)
            parameter_type(sema, function->items.items[i], arguments[i]);
    // Among numbers alone, as in `pow(2, 0.5)`, a float decides.
    for (int i = 0; i < function->items.count; i++)
        if (arguments[i].kind == VALUE_NUMBER && arguments[i].number.kind == NUMBER_REAL)
            parameter_type(sema, function->items.items[i], arguments[i]);
    sema->is_quiet = was_quiet;
    sema->failures = failures + sema->gave_up;
}

static void bind_generic(Sema *sema, const Ast *node) {
    Binding *generic = scope_bind(sema, node, POISON);
    generic->value = (Value){VALUE_UNINFERRED, .generic = generic};
}

// A standard kernel's consts and formats are generics too. Those that no argument shows keep the
// values that their file gives them.
static void bind_generics(Sema *sema, const Ast *function, const Value *arguments) {
    const Module *module = module_of(sema, function);
    if (module->has_settings && function->kind == AST_KERNEL)
        VEC_FOR (node, &module->nodes)
            if ((*node)->kind == AST_CONST ||
                ((*node)->kind == AST_ALIAS && (*node)->generics.count == 0))
                bind_generic(sema, *node);
    Binding *settings = sema->at->scope;
    for (int i = 0; i < function->generics.count; i++)
        bind_generic(sema, function->generics.items[i]);
    if (sema->at->scope)
        infer_generics(sema, function, arguments);
    for (Binding *setting = settings; setting; setting = setting->outer)
        if (setting->value.kind == VALUE_UNINFERRED)
            setting->value = scope_resolve(sema, scope_find_in(sema, module, setting->name, NULL),
                                           setting->node->name_span);
}

static Value expand(Sema *sema, const Ast *function, const Value *arguments) {
    int failures = sema->failures;
    context_use(sema, function);
    bind_generics(sema, function, arguments);
    const Binding *generics = sema->at->scope;
    for (int i = 0; i < function->items.count && sema->failures == failures; i++) {
        const Ast *param = function->items.items[i];
        scope_bind(sema, param, bind_argument(sema, param, arguments[i]));
    }
    for (int i = 0; i < function->clauses.count && sema->failures == failures; i++)
        check_fact(sema, function->clauses.items[i]);
    if (sema->failures != failures)
        return POISON;
    for (const Binding *generic = generics; generic; generic = generic->outer)
        insight_record(sema, generic->node, generic->value);
    return forget_names(sema, check_function_body(sema, function), generics);
}

Value inline_function(Sema *sema, const Ast *function, const Ast *call) {
    AstList plain;
    int count = function->items.count;
    while (count > count_plain_arguments(call) && function->items.items[count - 1]->value)
        count--;
    if (!split_arguments(sema, call, count, &plain, NULL))
        return POISON;
    Value *arguments = ARENA_ARRAY(sema->arena, Value, function->items.count + 1);
    bool ok = true;
    for (int i = 0; i < function->items.count; i++) {
        arguments[i] = i < count ? check_expr(sema, plain.items[i]) : (Value){VALUE_NONE};
        if (arguments[i].kind != VALUE_NONE)
            arguments[i] = value_snapshot(sema, arguments[i]);
        ok &= arguments[i].kind != VALUE_ERROR;
    }
    if (is_recursive(sema, function, call) || !ok)
        return POISON;
    Context *at = sema->at;
    Binding *scope = at->scope;
    const Type *inferring = sema->argument;
    Call frame = {call, function, at->call};
    const Exit *exit = at->exit;
    at->exit = NULL;
    at->scope = NULL;
    at->call = &frame;
    sema->argument = NULL;
    Value result = expand(sema, function, arguments);
    at->scope = scope;
    at->call = frame.caller;
    at->exit = exit;
    sema->argument = inferring;
    return result;
}

void check_function(Sema *sema, const Ast *function) {
    Context *at = sema->at;
    at->call = arena_copy(sema->arena, &(Call){NULL, function}, sizeof(Call));
    at->grid = at->stand_in = op_new(sema, (Op){OP_GRID});
    scope_check_distinct(sema, function->generics, function->items);
    for (int i = 0; i < function->generics.count; i++)
        scope_bind(sema, function->generics.items[i], POISON);
    for (int i = 0; i < function->items.count; i++)
        scope_bind(sema, function->items.items[i],
                   bind_argument(sema, function->items.items[i], POISON));
    check_function_body(sema, function);
}
