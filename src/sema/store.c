// Assignment: to a variable, and to a tensor by a plain store, an atomic update or `quantize`.
#include "sema/checker.h"

#include <string.h>

static const Ast *declaration_of(Sema *sema, const Param *param) {
    for (const Binding *local = sema->at->scope; local; local = local->outer)
        if (local->node->kind == AST_PARAM && local->value.kind == VALUE_TENSOR &&
            local->value.param == param)
            return local->node;
    return NULL;
}

bool check_writable(Sema *sema, Value tensor) {
    const Ast *read_only = tensor.read_only;
    if (tensor.param->is_mut && !read_only)
        return true;
    const char *name = read_only ? read_only->name : tensor.param->name;
    Diagnostic *error = sema_error(sema, DIAG_IMMUTABLE, tensor.span,
                                   "cannot write to `%s`, which is not `mut`", name);
    diag_note_at(error, read_only ? read_only->name_span : tensor.param->span, "declared here");
    diag_help(error, "declare it as `%s: mut ...`", name);
    const Ast *param = read_only ? read_only : declaration_of(sema, tensor.param);
    if (param) {
        Span type = param->type->span;
        diag_fix(error, (Span){type.source, type.start, type.start}, "mut ", "Make `%s` `mut`",
                 name);
    }
    return false;
}

static bool has_one_step(const Window *window) {
    const Extent *range = window->dimension;
    return !window->is_auto && range && range->kind == EXTENT_CONSTANT &&
           range->value <= window->length;
}

// Blocks that differ only in a window that the address ignores would write the same elements.
static void check_race(Sema *sema, const Selection *place) {
    Context *at = sema->at;
    Reach reach = access_reach(sema, &place->access) | at->pinned;
    for (int i = 0; i < at->grid->windows.count; i++) {
        const Window *window = at->grid->windows.items[i];
        if (reach & 1U << i || has_one_step(window))
            continue;
        Diagnostic *error =
            sema_error(sema, DIAG_RACE, place->span,
                       "this store ignores the grid window `%s`, so it is a race", window->name);
        diag_note_at(error, window->span, "each step of `%s` would write the same elements",
                     window->name);
        diag_help(error, "index by `%s`, walk it with `for`, or sum with `atomic ... +=`",
                  window->name);
        return;
    }
}

bool place_is_scaled(const Selection *place) {
    return place->access.plane == ALL_PLANES && tensor_is_scaled(&place->access.param->type);
}

Op *add_store(Sema *sema, OpKind kind, const Selection *place, const Op *value, const Op *scales) {
    if (format_is_bit_stream(place->type.element) || place->type.element->specials == SPECIALS_FNUZ)
        diag_help(sema_error(sema, DIAG_BAD_TYPE, place->span, "a kernel cannot store %s",
                             place->type.element->name),
                  "it only reads such weights, which `tensorc convert` can make");
    else if (kind == OP_QUANTIZE && tensor_has_matrix_scales(&place->access.param->type))
        diag_help(sema_error(sema, DIAG_BAD_SCALE, place->span,
                             "a kernel cannot quantize under a second scale for each matrix"),
                  "store each plane, or give the tensor one second scale");
    if (kind != OP_ATOMIC)
        check_race(sema, place);
    Op store = {kind, .span = place->span, .type = place->type, .operands = {value, scales},
                .access = place->access};
    store.type.element = NULL;
    return (place->tensor.fallback ? op_new : op_add)(sema, store);
}

const Op *fit_place(Sema *sema, const Selection *place, Value value) {
    Type type = {true, tensor_value_type(sema, place->tensor)};
    if (place->type.element->record && !check_data_format(sema, place->type.element, place->span))
        return NULL;
    value = value_to_tile(sema, value, place_is_scaled(place) ? FORMAT(F32) : place->type.element);
    if (value.kind == VALUE_TILE && place_is_scaled(place)) {
        Type found = type_of_value(sema, value);
        diag_help(sema_error(sema, DIAG_STORED_AS_SERVED, value.span,
                             "`%s` cannot be stored as the bytes of `%s`", type_text(sema, &found),
                             type_text(sema, &type)),
                  "write `= quantize(...)`, or store `.values` and `.scales` yourself");
        return NULL;
    }
    if (!check_element(sema, value, &type))
        return NULL;
    return axes_fit(sema, value.op, &place->seen, value.span);
}

void place_store(Sema *sema, const Selection *place, Value value) {
    const Op *fitted = fit_place(sema, place, value);
    if (fitted)
        add_store(sema, OP_STORE, place, fitted, NULL);
}

static const Op *quantize_operand(Sema *sema, const Selection *place, const Ast *node) {
    Value value = value_to_tile(sema, check_expr(sema, node), FORMAT(F32));
    if (value.kind == VALUE_ERROR)
        return NULL;
    if (!format_is_float(value.op->type.element) && !value.op->scaled) {
        diag_help(sema_error(sema, DIAG_BAD_OPERAND, value.span, "`quantize` takes floats, not %s",
                             value.op->type.element->name),
                  "convert with `as f32`");
        return NULL;
    }
    return axes_fit(sema, op_convert(sema, value.op, FORMAT(F32), value.span), &place->seen,
                    value.span);
}

static bool refuse_quantize(Sema *sema, const Ast *node, const char *message, const char *help) {
    diag_help(sema_error(sema, DIAG_BAD_QUANTIZE, node->span, "%s", message), "%s", help);
    return false;
}

static bool check_destination(Sema *sema, const Selection *place, const Ast *call,
                              const Ast *recipe, const Ast *given) {
    if (place->type.element->record)
        return check_data_format(sema, place->type.element, place->span);
    const Scale *scale = &place->access.param->type.scales[0];
    if (!place_is_scaled(place))
        return refuse_quantize(sema, call, "`quantize` needs a destination with a `Scale`",
                               "to round to an unscaled format, use `as`");
    if (scale->zero_format)
        return refuse_quantize(sema, call, "`quantize` does not compute a plane of zero points",
                               "store `.values`, `.scales` and `.zeros` yourself");
    if (scale->per_tensor && (recipe || given))
        return refuse_quantize(sema, recipe ? recipe : given,
                               "this destination has no block scales to compute or store",
                               "a tensor's own scale is an input: remove this option");
    if (recipe && given)
        return refuse_quantize(sema, recipe, "a recipe computes scales, but `scale:` gives them",
                               "remove one of the two");
    if (scale->inverse && !scale->per_tensor && !given)
        return refuse_quantize(sema, call, "no recipe computes `inverse` block scales",
                               "give them with `scale:`");
    return true;
}

static bool read_recipe(Sema *sema, const TensorType *type, const Ast *option, Recipe *recipe) {
    enum { NVFP4 = RECIPE_FLOOR + 1 };
    static const char *const names[] = {[RECIPE_AMAX] = "amax",
                                        [RECIPE_ROUND_UP] = "round_up",
                                        [RECIPE_FLOOR] = "floor",
                                        [NVFP4] = "nvfp4"};
    bool is_power = type->scales[0].format == FORMAT(F8E8M0);
    *recipe = is_power ? RECIPE_ROUND_UP : RECIPE_AMAX;
    if (!option)
        return true;
    int choice = read_option_word(sema, option, names, COUNT_OF(names));
    if (choice < 0)
        return false;
    *recipe = choice == NVFP4 ? RECIPE_AMAX : (Recipe)choice;
    if (is_power != (*recipe != RECIPE_AMAX))
        return refuse_quantize(sema, option,
                               arena_printf(sema->arena, "the recipe `%s` does not suit %s scales",
                                            names[choice], type->scales[0].format->name),
                               is_power ? "use `round_up` or `floor`" : "use `amax`");
    if (choice == NVFP4 && type->scale_count < 2)
        return refuse_quantize(sema, option, "the recipe `nvfp4` needs two levels of scale",
                               "add `Scale<f32>` to the destination, or use `amax`");
    return true;
}

static void store_quantized(Sema *sema, const Selection *place, const Ast *call) {
    AstList plain, labeled;
    const Ast *options[2];
    if (!split_arguments(sema, call, 1, &plain, &labeled) ||
        !read_options(sema, labeled, (const char *[]){"recipe", "scale"}, 2, false, options))
        return;
    const Op *value = quantize_operand(sema, place, plain.items[0]);
    const Op *scales = options[1] ? quantize_operand(sema, place, options[1]->value) : NULL;
    const Format *element = place->type.element;
    // So that one text serves a destination of any type.
    if (!labeled.count && !place_is_scaled(place) && format_is_float(element) &&
        element->role == ROLE_COMPUTATIONAL) {
        if (value)
            place_store(sema, place,
                        tile_value(op_convert(sema, value, element, call->span), call->span));
        return;
    }
    Recipe recipe;
    if (check_destination(sema, place, call, options[0], options[1]) &&
        read_recipe(sema, &place->access.param->type, options[0], &recipe) && value &&
        (scales || !options[1]))
        add_store(sema, OP_QUANTIZE, place, value, scales)->recipe = recipe;
}

static bool is_quantize(Sema *sema, const Ast *node) {
    return node->kind == AST_CALL && strcmp(node->name, "quantize") == 0 &&
           !scope_find_function(sema, node);
}

void place_assign(Sema *sema, const Selection *place, const Ast *assign) {
    if (!check_in_grid(sema, place->span, "a store"))
        return;
    check_writable(sema, place->tensor);
    if (assign->is_atomic) {
        place_update(sema, place, assign);
        return;
    }
    if (assign->op == OPERATOR_NONE && is_quantize(sema, assign->right)) {
        store_quantized(sema, place, assign->right);
        return;
    }
    Value value = check_expr(sema, assign->right);
    if (assign->op == OPERATOR_NONE)
        place_store(sema, place, value);
    else
        place_store(sema, place, apply_operator(sema, assign, place_load(sema, place), value));
}

static void assign_variable(Sema *sema, Value target, const Ast *assign) {
    const Variable *variable = target.variable;
    Value value = check_expr(sema, assign->right);
    if (assign->op != OPERATOR_NONE) {
        value = apply_operator(sema, assign, target, value);
        value.span = assign->right->span;
    }
    value = value_to_tile(sema, value, variable->type.element);
    if (!check_element(sema, value, &(Type){.tensor = {variable->type.element}}))
        return;
    const Op *fitted = axes_fit(sema, value.op, &variable->type, value.span);
    if (fitted) {
        matmul_accumulate(sema, variable, fitted);
        op_write(sema, variable, fitted, assign->span);
    }
}

static void report_unassignable(Sema *sema, const Ast *left) {
    Diagnostic *error = sema_error(sema, DIAG_IMMUTABLE, left->span, "cannot assign to `%s`",
                                   sema_excerpt(sema, left->span));
    const Binding *binding = left->kind == AST_NAME ? scope_find(sema, left) : NULL;
    if (binding && binding->node->kind == AST_LET) {
        diag_note_at(error, binding->node->name_span, "it is declared with `let`");
        diag_help(error, "declare it with `var`");
        Span keyword = binding->node->span;
        keyword.end = keyword.start + strlen("let");
        diag_fix(error, keyword, "var", "Declare `%s` with `var`", binding->name);
    } else {
        diag_note(error, "only a `var` and the elements of a `mut` tensor can change");
    }
}

// Finds the mistakes in the right side of an assignment whose left side has one.
static void check_right_side(Sema *sema, const Ast *right) {
    if (!is_quantize(sema, right))
        check_expr(sema, right);
    else if (right->items.count > 0)
        check_expr(sema, right->items.items[0]);
}

void check_assign(Sema *sema, const Ast *node) {
    Selection place;
    if (node->left->kind == AST_INDEX) {
        if (check_place(sema, node->left, &place))
            place_assign(sema, &place, node);
        else if (sema->at->grid)
            check_right_side(sema, node->right);
        return;
    }
    Value target = check_expr(sema, node->left);
    if (target.kind == VALUE_TENSOR && !sema->at->grid && node->is_atomic &&
        node->op != OPERATOR_ADD) {
        sema_error(sema, DIAG_BAD_ATOMIC, node->name_span,
                   "a whole tensor takes only `atomic ... +=`");
    } else if (target.kind == VALUE_TENSOR && !sema->at->grid) {
        check_shorthand(sema, &target, node, NULL);
    } else if (target.kind == VALUE_TENSOR && tensor_value_type(sema, target).rank > 0) {
        diag_help(sema_error(sema, DIAG_MISPLACED, target.span,
                             "a whole tensor is assigned only outside any `grid`"),
                  "here, index it with windows");
    } else if (target.kind == VALUE_TENSOR) {
        if (place_at(sema, target, NULL, target.span, &place))
            place_assign(sema, &place, node);
    } else if (target.kind == VALUE_VARIABLE && node->is_atomic) {
        sema_error(sema, DIAG_BAD_ATOMIC, target.span,
                   "`atomic` is for tensors: a `var` belongs to one block");
    } else if (target.kind == VALUE_VARIABLE) {
        assign_variable(sema, target, node);
    } else if (target.kind != VALUE_ERROR) {
        report_unassignable(sema, node->left);
    } else if (sema->at->grid) {
        check_right_side(sema, node->right);
    }
}
