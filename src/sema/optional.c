// Parameters with a default. One that is left out is no parameter of the kernel: it reads as a
// constant, and stores to it vanish.
#include "sema/builtin.h"

#include "ir/tile_query.h"

const Number *check_default(Sema *sema, const Ast *param, const Type *type) {
    const Format *format = type->tensor.element;
    if (tensor_is_quantized(&type->tensor)) {
        sema_error(sema, DIAG_BAD_TYPE, param->value->span, "a quantized tensor has no default");
        return NULL;
    }
    Value value = check_expr(sema, param->value);
    if (value.kind != VALUE_NUMBER) {
        sema_expected(sema, value, "a number as the default");
        return NULL;
    }
    Block unused = {0}, *block = sema->at->block;
    sema->at->block = &unused;
    bool fits = number_to_op(sema, value, format) != NULL;
    sema->at->block = block;
    return fits ? arena_copy(sema->arena, &value.number, sizeof(Number)) : NULL;
}

Value default_tile(Sema *sema, const Number *fallback, const TileType *type, Span span) {
    Op *constant =
        (Op *)number_to_op(sema, (Value){VALUE_NUMBER, span, .number = *fallback}, type->element);
    constant->is_default = true;
    return tile_value(axes_view(sema, constant, type, span), span);
}

Value bind_default(Sema *sema, const Ast *param, const Type *type) {
    const Number *fallback = check_default(sema, param, type);
    if (!fallback)
        return POISON;
    if (!type->is_tensor)
        return default_tile(sema, fallback, &(TileType){type->tensor.element}, param->name_span);
    Value tensor = declare_tensor(sema, param, type);
    tensor.fallback = fallback;
    return tensor;
}

static bool is_default_of(const Op *op, int number) {
    const Op *origin = op_origin(op);
    return origin->is_default &&
           (format_is_float(origin->type.element) ? origin->real == number
                                                  : origin->integer == number);
}

const Op *without_default(const Op *op) {
    bool adds = op->math == MATH_ADD || op->math == MATH_SUB;
    if (!adds && op->math != MATH_MUL && op->math != MATH_DIV)
        return NULL;
    if (is_default_of(op->operands[1], !adds))
        return op->operands[0];
    bool commutes = op->math == MATH_ADD || op->math == MATH_MUL;
    return commutes && is_default_of(op->operands[0], !adds) ? op->operands[1] : NULL;
}

Value check_given(Sema *sema, const Ast *call) {
    AstList plain;
    if (!split_arguments(sema, call, 1, &plain, NULL))
        return POISON;
    const Binding *binding =
        plain.items[0]->kind == AST_NAME ? scope_find(sema, plain.items[0]) : NULL;
    Value value = check_expr(sema, plain.items[0]);
    if (value.kind == VALUE_ERROR)
        return POISON;
    if (!binding || binding->node->kind != AST_PARAM)
        return FAIL(sema, DIAG_WRONG_KIND, value.span, "`given` takes the name of a parameter");
    bool is_absent = value.kind == VALUE_TENSOR ? value.fallback != NULL
                                                : value.kind == VALUE_TILE && value.op->is_default;
    return (Value){VALUE_NUMBER, .number = {NUMBER_BOOL, .integer = !is_absent}};
}
