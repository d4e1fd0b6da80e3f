// A kernel's signature: its extents, parameters and `where` facts. And a top-level `let`, which
// declares a tensor, and with a value is also the kernel that computes it.
#include "sema/checker.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_PARAMETERS = 64 };

static Value declare_extent(Sema *sema, const Ast *node) {
    Kernel *kernel = sema->at->kernel;
    const Define *define = find_define(sema, node->name);
    if (!define) {
        Extent symbol = {EXTENT_SYMBOL, kernel->extents.count, node->name};
        VEC_PUSH(sema->arena, &kernel->extents, node->name);
        return (Value){VALUE_EXTENT, .extent = arena_copy(sema->arena, &symbol, sizeof(symbol))};
    }
    Number number;
    if (!number_parse(sema->arena, define->value, &number) || !number_fits(number, FORMAT(I32)))
        return FAIL(sema, DIAG_BAD_DEFINE, node->span,
                    "-D gives `%s` the value `%s`, but an extent is a whole number from 0 to %d",
                    node->name, define->value, INT32_MAX);
    return (Value){VALUE_EXTENT,
                   .extent = extent_constant(sema, (int64_t)number.integer, node->name)};
}

// What the length of a row must be a multiple of.
static int row_multiple(const TensorType *type) {
    const Record *record = type->element->record;
    return record ? record->length : tensor_is_repacked(type) ? INTERLEAVED_RUN : 1;
}

static void check_row(Sema *sema, const Ast *node, const TensorType *type) {
    const Record *record = type->element->record;
    int multiple = row_multiple(type);
    const Extent *row = type->rank > 0 ? type->shape[type->rank - 1] : NULL;
    if (!row || row->kind != EXTENT_CONSTANT)
        return;
    if (row->value % multiple != 0)
        sema_error(sema, record ? DIAG_BAD_FORMAT : DIAG_BAD_SCALE, node->name_span,
                   "%s needs rows of a multiple of %d values, and `%s` has %" PRId64,
                   record ? type->element->name : "the repacked layout", multiple, node->name,
                   row->value);
    else if (row->value > longest_row(type))
        sema_error(sema, DIAG_OUT_OF_RANGE, node->name_span,
                   "a row of %s has at most %" PRId64 " values", type->element->name,
                   longest_row(type));
}

Value declare_tensor(Sema *sema, const Ast *node, const Type *type) {
    check_row(sema, node, &type->tensor);
    Param *param = ARENA_NEW(sema->arena, Param);
    *param = (Param){-1,
                     node->name,
                     node->name_span,
                     true,
                     node->is_mut,
                     type->tensor,
                     .is_optional = node->kind == AST_PARAM && node->value};
    Value tensor = {VALUE_TENSOR, node->name_span, .param = param, .plane = ALL_PLANES,
                    .clauses = type->clauses};
    return operand_guard(sema, tensor, node->clauses);
}

static const Param *admit_param(Sema *sema, const Param *param) {
    if (param->index == MAX_PARAMETERS)
        sema_limit(sema, param->span, "a kernel has", MAX_PARAMETERS,
                   param->kind == PARAM_GIVEN ? "parameters" : "parameters and scratch tensors");
    int multiple = row_multiple(&param->type);
    const Extent *row = multiple > 1 ? param->type.shape[param->type.rank - 1] : NULL;
    if (row && row->kind != EXTENT_CONSTANT)
        VEC_PUSH(sema->arena, &sema->at->kernel->facts, (Fact){row, multiple, param->span});
    return param;
}

static const Param *add_param(Sema *sema, Param parts) {
    Kernel *kernel = sema->at->kernel;
    Param *param = arena_copy(sema->arena, &parts, sizeof(parts));
    param->index = kernel->params.count;
    VEC_PUSH(sema->arena, &kernel->params, param);
    return admit_param(sema, param);
}

Value declare_scratch(Sema *sema, const Ast *node, const Type *type) {
    Value tensor = declare_tensor(sema, node, type);
    tensor.param = admit_param(sema, kernel_add_scratch(sema->arena, sema->at->kernel, node->name,
                                                        node->name_span, type->tensor));
    return tensor;
}

Value import_tensor(Sema *sema, Value tensor) {
    VEC_FOR (param, &sema->at->kernel->params) {
        if (strcmp((*param)->name, tensor.param->name) == 0) {
            tensor.param = *param;
            return tensor;
        }
    }
    tensor.param = add_param(sema, *tensor.param);
    return tensor;
}

static Value declare_scalar(Sema *sema, const Ast *node, const Format *format) {
    if (!check_data_format(sema, format, node->type->span))
        return POISON;
    if (format->role != ROLE_COMPUTATIONAL)
        return FAIL(sema, DIAG_BAD_TYPE, node->type->span,
                    "a scalar parameter needs a computational format, and '%s' is for storage",
                    format->name);
    if (node->is_mut)
        diag_help(sema_error(sema, DIAG_BAD_TYPE, node->span, "a scalar parameter cannot be `mut`"),
                  "to write one value, take a `mut Tensor<%s, [1]>`", format->name);
    read_options(sema, node->clauses, NULL, 0, false, NULL);
    const Param *param = add_param(sema, (Param){0, node->name, node->name_span, .type = {format},
                                                 .is_optional = node->value != NULL});
    return tile_value(
        op_add(sema, (Op){OP_ARGUMENT, .span = node->name_span, .type = {format}, .param = param}),
        node->name_span);
}

static bool is_left_out(Sema *sema, const Ast *node) {
    const Define *define = find_define(sema, node->name);
    if (define && strcmp(define->value, "none") != 0)
        sema_error(sema, DIAG_BAD_DEFINE, node->name_span,
                   "-D gives the parameter `%s` the value `%s`, but takes only `none`", node->name,
                   define->value);
    return define;
}

static Value declare_param(Sema *sema, const Ast *node) {
    const Type *type = check_type(sema, node->type);
    if (!type)
        return POISON;
    if (node->value && is_left_out(sema, node))
        return bind_default(sema, node, type);
    if (node->value)
        check_default(sema, node, type);
    if (!type->is_tensor)
        return declare_scalar(sema, node, type->tensor.element);
    Value tensor = declare_tensor(sema, node, type);
    tensor.param = add_param(sema, *tensor.param);
    return tensor;
}

static void check_divisibility(Sema *sema, const Ast *node) {
    const Extent *extent = value_to_extent(sema, check_expr(sema, node->left->left));
    int64_t divisor;
    if (!value_to_constant(sema, check_expr(sema, node->left->right), "a divisor", 1, INT32_MAX,
                           &divisor) ||
        !extent)
        return;
    if (extent->kind != EXTENT_CONSTANT)
        VEC_PUSH(sema->arena, &sema->at->kernel->facts, (Fact){extent, divisor, node->span});
    else if (extent->value % divisor != 0)
        sema_error(sema, DIAG_BAD_FACT, node->span,
                   "this fact is false: `%s` is %" PRId64 ", which is not a multiple of %" PRId64,
                   sema_excerpt(sema, node->left->left->span), extent->value, divisor);
}

void check_fact(Sema *sema, const Ast *node) {
    if (node->op == OPERATOR_BOTH) {
        check_fact(sema, node->left);
        check_fact(sema, node->right);
    } else if (node->kind == AST_NAME && strcmp(node->name, "aligned") == 0) {
        sema->at->kernel->aligned = true;
    } else if (node->op == OPERATOR_EQ && node->left->op == OPERATOR_REM &&
               node->right->kind == AST_NUMBER && strcmp(node->right->name, "0") == 0) {
        check_divisibility(sema, node);
    } else {
        Suggestion suggestion = {node->kind == AST_NAME ? node->name : ""};
        suggestion_consider(&suggestion, "aligned");
        suggestion_offer(&suggestion,
                         sema_error(sema, DIAG_BAD_FACT, node->span,
                                    "a fact is `aligned`, or has the form `K %% 32 == 0`"),
                         node->span);
    }
}

void check_kernel(Sema *sema, const Ast *node) {
    Kernel *kernel = sema->at->kernel;
    int failures = sema->failures;
    bool distinct = scope_check_distinct(sema, node->generics, node->items);
    if (node->generics.count > MAX_PARAMETERS)
        sema_limit(sema, node->name_span, "a kernel has", MAX_PARAMETERS, "extents");
    for (int i = 0; i < node->generics.count; i++)
        scope_bind(sema, node->generics.items[i], declare_extent(sema, node->generics.items[i]));
    for (int i = 0; i < node->items.count; i++)
        scope_bind(sema, node->items.items[i], declare_param(sema, node->items.items[i]));
    for (int i = 0; i < node->clauses.count; i++)
        check_fact(sema, node->clauses.items[i]);
    check_kernel_bytes(sema, kernel);
    if (distinct)
        check_block(sema, node->body, &kernel->body);
    if (sema->failures == failures)
        check_auto_windows(sema);
    if (sema->failures == failures)
        check_scratch_uses(sema, kernel);
    if (sema->failures != failures)
        return;
    if (sema->at->written_grids.count > 0)
        kernel->partition = written_kernel(sema, node);
    VEC_PUSH(sema->arena, &sema->program->kernels, kernel);
}

Value refuse_global(Sema *sema, Span span) {
    diag_help(
        sema_error(sema, DIAG_BAD_TYPE, span, "a top-level `let` is a tensor in device memory"),
        "a number is declared with `const`");
    return POISON;
}

static Value compute_global(Sema *sema, const Ast *node, const Value *declared) {
    int failures = sema->failures;
    sema->at->imports_globals = true;
    Ast assign = {AST_ASSIGN, .span = node->span, .right = node->value};
    Value tensor = check_shorthand(sema, declared, &assign, node);
    if (sema->failures == failures && tensor.kind != VALUE_ERROR) {
        if (sema->at->written_grids.count > 0)
            sema->at->kernel->partition = written_global(sema, node);
        VEC_PUSH(sema->arena, &sema->program->kernels, sema->at->kernel);
    }
    if (declared || tensor.kind == VALUE_ERROR)
        return declared ? *declared : POISON;
    return declare_tensor(sema, node, &(Type){true, tensor.param->type});
}

Value check_global(Sema *sema, const Ast *node) {
    Value tensor = POISON;
    if (node->type) {
        const Type *type = check_type(sema, node->type);
        if (!type)
            return POISON;
        if (!type->is_tensor)
            return refuse_global(sema, node->type->span);
        tensor = declare_tensor(sema, node, type);
    }
    if (node->value)
        tensor = compute_global(sema, node, node->type ? &tensor : NULL);
    if (tensor.kind == VALUE_TENSOR) {
        Global global = {node->name, node->name_span, tensor.param->type};
        VEC_PUSH(sema->arena, &sema->program->globals,
                 arena_copy(sema->arena, &global, sizeof(global)));
    }
    return tensor;
}
