// Reads types: formats, `Tensor<...>` and aliases. When a call's argument is at hand, a generic
// parameter that the type mentions takes its value from the same place in the argument's type.
#include "sema/checker.h"

#include <string.h>

Value format_value(Sema *sema, const Format *format) {
    Type *own = NULL, **type = format->record ? &own : &sema->format_types[format - formats];
    if (!*type)
        *type = arena_copy(sema->arena, &(Type){.tensor.element = format}, sizeof(Type));
    return (Value){VALUE_TYPE, .type = *type};
}

Value infer_generic(Value value, Value found) {
    if (value.kind != VALUE_UNINFERRED || found.kind == VALUE_ERROR)
        return value;
    found.span = value.span;
    value.generic->value = found;
    return found;
}

bool check_data_format(Sema *sema, const Format *format, Span span) {
    if (format->record) {
        diag_help(sema_error(sema, DIAG_BAD_FORMAT, span, "nothing can be converted to `%s`",
                             format->name),
                  "a `format` says only how its bytes are read: write them through `.bytes`");
        return false;
    }
    if (format->role != ROLE_SCALE_ONLY)
        return true;
    diag_help(sema_error(sema, DIAG_SCALE_AS_DATA, span,
                         "'%s' is a scale format and cannot be data", format->name),
              "use it in a scale, as in `Tensor<f8e4m3, [M, K], Scale<%s, block: 32>>`",
              format->name);
    return false;
}

// Fills in what it can even when it fails, so that an alias's clauses can be checked without its
// arguments. The element is left NULL unless it and the scales are known.
static bool check_generic(Sema *sema, const Ast *node, Type *type);

// Anything between `<` and `>`. `noun` is as for check_name().
static Value check_facet(Sema *sema, const Ast *node, const char *noun) {
    if (node->kind != AST_NAME && node->kind != AST_GENERIC)
        return check_expr(sema, node);
    Value value = POISON;
    if (node->kind == AST_GENERIC) {
        Type *type = ARENA_NEW(sema->arena, Type);
        if (check_generic(sema, node, type))
            value = (Value){VALUE_TYPE, .type = type};
    } else if (sema_enter(sema, node->span)) {
        value = check_name(sema, node, noun);
        sema_leave(sema);
    }
    sema->failures += value.kind == VALUE_ERROR;
    value.span = node->span;
    return value;
}

const Format *check_format(Sema *sema, const Ast *node, const Format *inferred) {
    Value value = check_facet(sema, node, "format");
    if (inferred)
        value = infer_generic(value, format_value(sema, inferred));
    if (value.kind == VALUE_TYPE && !value.type->is_tensor)
        return value.type->tensor.element;
    sema_expected(sema, value, "a format such as `f32`");
    return NULL;
}

// What a window stands for in a shape: its dimension, under its own name.
static const Extent *window_extent(Sema *sema, const Window *window) {
    Extent extent = window->dimension ? *window->dimension : (Extent){EXTENT_CONSTANT, INT32_MAX};
    extent.name = window->name;
    return arena_copy(sema->arena, &extent, sizeof(extent));
}

// An unnamed axis takes the generic's name for the length of the call, so that the function can
// tell two of them apart.
static Value infer_dimension(Sema *sema, Value value, int d, int rank) {
    const Type *argument = sema->argument;
    if (value.kind != VALUE_UNINFERRED || !argument || argument->tensor.rank != rank)
        return value;
    const Axis *axis = argument->axes[d];
    if (!axis)
        return infer_generic(value, (Value){VALUE_EXTENT, .extent = argument->tensor.shape[d]});
    if (axis->window)
        return infer_generic(value, (Value){VALUE_WINDOW, .window = axis->window});
    const Extent *extent = extent_constant(sema, axis->length, axis->name);
    if (!axis->name)
        axis = axis_new(sema, value.generic->name, axis->length, NULL);
    return infer_generic(value, (Value){VALUE_EXTENT, .extent = extent, .axis = axis});
}

static bool check_dimension(Sema *sema, const Ast *node, Type *type, int d) {
    Value value = infer_dimension(sema, check_expr(sema, node), d, type->tensor.rank);
    if (value.kind == VALUE_WINDOW && !value.window->axis) {
        diag_help(sema_error(sema, DIAG_AXIS_MISMATCH, node->span,
                             "the window `%s` has no `by`, so it is one position and not an axis",
                             value.window->name),
                  "leave it out of the shape, or write `by 1`");
        return false;
    }
    if (value.kind == VALUE_WINDOW) {
        type->axes[d] = value.window->axis;
        type->tensor.shape[d] = window_extent(sema, value.window);
        return true;
    }
    type->axes[d] = value.kind == VALUE_EXTENT ? value.axis : NULL;
    type->tensor.shape[d] = value_to_extent(sema, value);
    return type->tensor.shape[d];
}

static bool check_shape(Sema *sema, const Ast *list, Type *type) {
    if (list->items.count > MAX_RANK) {
        sema_error(sema, DIAG_RANK, list->span,
                   "a tensor has at most %d dimensions, and this has %d", MAX_RANK,
                   list->items.count);
        return false;
    }
    const Type *argument = sema->argument;
    if (argument && argument->is_tensor && argument->tensor.rank > list->items.count) {
        sema_error(sema, DIAG_RANK, list->span, "this takes %d ax%cs, but the argument is `%s`",
                   list->items.count, list->items.count == 1 ? 'i' : 'e',
                   type_text(sema, argument));
        return false;
    }
    type->tensor.rank = list->items.count;
    bool ok = true;
    for (int d = 0; d < list->items.count; d++)
        ok &= check_dimension(sema, list->items.items[d], type, d);
    return ok;
}

static bool check_tensor(Sema *sema, const Ast *node, Type *type) {
    Ast *const *facets = node->items.items;
    if (node->items.count < 2 || facets[1]->kind != AST_LIST) {
        sema_error(sema, DIAG_BAD_TYPE, node->span,
                   "a tensor type is written `Tensor<format, [shape]>`, with any scales after");
        return false;
    }
    type->is_tensor = true;
    const Format *inferred = sema->argument ? sema->argument->tensor.element : NULL;
    const Format *element = check_format(sema, facets[0], inferred);
    if (element &&
        (element->record || sema->reads_field || check_data_format(sema, element, facets[0]->span)))
        type->tensor.element = element;
    bool has_shape = check_shape(sema, facets[1], type), has_scales = true;
    if (element && format_is_bit_stream(element) && facets[1]->items.count == 0 &&
        !sema->reads_field) {
        sema_error(sema, DIAG_BAD_TYPE, node->span, "a tensor of %s has at least one dimension",
                   element->name);
        has_scales = false;
    } else if (element && element->record &&
               (node->items.count > 2 || facets[1]->items.count == 0)) {
        sema_error(sema, DIAG_BAD_FORMAT, node->span, "a tensor of `%s` has %s", element->name,
                   node->items.count > 2 ? "no `Scale`: its records hold their own"
                                         : "at least one dimension, along which its records lie");
        has_scales = false;
    }
    for (int i = 2; i < node->items.count && has_scales; i++)
        has_scales = check_scale(sema, facets[i], type, has_shape);
    if (!has_scales)
        type->tensor.element = NULL;
    return type->tensor.element && has_shape;
}

bool check_alias(Sema *sema, const Ast *alias, const Value *arguments, Type *type) {
    Binding *scope = sema->at->scope;
    sema->at->scope = NULL;
    for (int i = 0; i < alias->generics.count; i++)
        scope_bind(sema, alias->generics.items[i], arguments ? arguments[i] : POISON);
    bool ok;
    if (alias->type->kind == AST_GENERIC) {
        ok = check_generic(sema, alias->type, type);
    } else {
        const Type *meaning = check_type(sema, alias->type);
        ok = meaning;
        if (meaning)
            *type = *meaning;
    }
    sema->at->scope = scope;
    ok &= read_clauses(sema, alias->clauses, false, &type->clauses);
    if (type->tensor.element)
        ok &= operand_check(sema, &type->tensor, &type->clauses, alias->span);
    return ok;
}

static void report_count(Sema *sema, const Ast *alias, const Ast *use) {
    int count = alias->generics.count;
    diag_note_at(sema_error(sema, DIAG_ARGUMENTS, use->span,
                            "`%s` takes %d argument%s, but is given %d", use->name, count,
                            count == 1 ? "" : "s", use->items.count),
                 alias->name_span, "declared here");
}

// Dimension d of the result is dimension d - `count` of the type. New ones have blocks of 1.
static void shift_dimensions(Type *type, int count) {
    Type before = *type;
    type->tensor.rank += count;
    for (int d = 0; d < MAX_RANK; d++) {
        bool is_kept = d >= count && d < type->tensor.rank;
        type->axes[d] = is_kept ? before.axes[d - count] : NULL;
        type->tensor.shape[d] = is_kept ? before.tensor.shape[d - count] : NULL;
        for (int i = 0; i < type->tensor.scale_count; i++)
            if (!type->tensor.scales[i].per_tensor)
                type->tensor.scales[i].block[d] =
                    is_kept ? before.tensor.scales[i].block[d - count] : d < count;
    }
}

// The first `extra` arguments are leading dimensions: `MXFP4<E, N, K>` is E of `MXFP4<N, K>`.
static bool check_stacked(Sema *sema, const Ast *alias, const Ast *node, const Value *arguments,
                          int extra, Type *type) {
    const Type *argument = sema->argument;
    Type inner = argument ? *argument : (Type){0};
    if (inner.tensor.rank >= extra)
        shift_dimensions(&inner, -extra);
    sema->argument = argument ? &inner : NULL;
    bool ok = check_alias(sema, alias, arguments, type);
    sema->argument = argument;
    if (!ok || !type->is_tensor || type->tensor.rank + extra > MAX_RANK) {
        if (ok)
            report_count(sema, alias, node);
        return false;
    }
    shift_dimensions(type, extra);
    for (int d = 0; d < extra; d++)
        ok &= check_dimension(sema, node->items.items[d], type, d);
    return ok;
}

static bool check_planar(Sema *sema, const Ast *node, Type *type) {
    const Format *format =
        node->items.count == 1 ? check_format(sema, node->items.items[0], NULL) : NULL;
    if (node->items.count != 1)
        sema_error(sema, DIAG_ARGUMENTS, node->span, "`Planar` takes one format");
    type->tensor.element = format ? planar_format(sema, format, node->items.items[0]->span) : NULL;
    return type->tensor.element;
}

// A standard kernel's tensor alias stands for a tensor of any type, with the shape that it is
// given.
static bool take_argument(Sema *sema, const Ast *node, Type *type) {
    type->is_tensor = true;
    type->tensor = sema->argument->tensor;
    return check_shape(sema, node, type);
}

static bool instantiate(Sema *sema, Binding *binding, const Ast *node, Type *type) {
    const Ast *alias = binding->node;
    if (module_of(sema, alias)->has_settings && sema->argument)
        return take_argument(sema, node, type);
    int count = alias->generics.count, extra = node->items.count - count;
    if (extra < 0 || count == 0 || (extra && alias->kind == AST_FORMAT)) {
        report_count(sema, alias, node);
        return false;
    }
    // A mistake that does not depend on the arguments is reported once, at the alias.
    bool ok = scope_resolve(sema, binding, node->name_span).kind != VALUE_ERROR;
    Value *arguments = ARENA_ARRAY(sema->arena, Value, count);
    for (int i = 0; i < count; i++)
        arguments[i] = check_facet(sema, node->items.items[extra + i], "name");
    int reported = sema->diags->all.count;
    if (ok && alias->kind == AST_FORMAT) {
        type->tensor.element = instantiate_format(sema, alias, arguments);
        ok = type->tensor.element;
    } else if (ok) {
        ok = extra ? check_stacked(sema, alias, node, arguments, extra, type)
                   : check_alias(sema, alias, arguments, type);
    }
    for (int i = reported; i < sema->diags->all.count; i++)
        diag_note_at(sema->diags->all.items[i], node->span, "in this use of `%s`", node->name);
    return ok;
}

static bool check_generic(Sema *sema, const Ast *node, Type *type) {
    if (!sema_enter(sema, node->span))
        return false;
    Binding *binding = scope_find(sema, node);
    bool ok = false;
    if (strcmp(node->name, "Tensor") == 0)
        ok = check_tensor(sema, node, type);
    else if (strcmp(node->name, "Scale") == 0)
        sema_error(sema, DIAG_BAD_TYPE, node->span,
                   "a `Scale` goes inside a tensor type, after its shape");
    else if (!binding && strcmp(node->name, "Planar") == 0)
        ok = check_planar(sema, node, type);
    else if (binding && binding->node->kind == AST_FORMAT && binding->node->generics.count == 0)
        diag_help(
            sema_error(sema, DIAG_ARGUMENTS, node->span, "`%s` takes no arguments", node->name),
            "it is a format, as in `Tensor<%s, [N, K]>`", node->name);
    else if (binding && (binding->node->kind == AST_ALIAS || binding->node->kind == AST_FORMAT))
        ok = instantiate(sema, binding, node, type);
    else if (check_name(sema, node, "type").kind != VALUE_ERROR)
        sema_error(sema, DIAG_ARGUMENTS, node->span, "`%s` takes no arguments", node->name);
    sema_leave(sema);
    return ok;
}

// An unscaled tile gives only its format, so that the generic fits tiles with other axes too.
static Value inferred_type(Sema *sema, const Type *argument) {
    if (!argument->is_tensor || (argument->axes[0] && !tensor_is_scaled(&argument->tensor)))
        return format_value(sema, argument->tensor.element);
    return (Value){VALUE_TYPE, .type = arena_copy(sema->arena, argument, sizeof(*argument))};
}

const Type *check_type(Sema *sema, const Ast *node) {
    Value value = check_facet(sema, node, "type");
    if (sema->argument && value.kind == VALUE_UNINFERRED)
        value = infer_generic(value, inferred_type(sema, sema->argument));
    if (value.kind == VALUE_TYPE)
        return value.type;
    sema_expected(sema, value, "a type");
    return NULL;
}

const Type *check_field_format(Sema *sema, const Ast *node) {
    sema->reads_field = true;
    const Type *type = check_type(sema, node);
    sema->reads_field = false;
    return type;
}
