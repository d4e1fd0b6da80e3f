// Calls, the table of built-in functions, and the small ones. A call means the file's own function,
// an imported one, a built-in one, one of std.math, or a kernel, in that order. Functions have
// their own namespace, so a local named `sum` hides nothing.
#include "sema/builtin.h"

#include <string.h>

int count_plain_arguments(const Ast *call) {
    int count = 0;
    while (count < call->items.count && call->items.items[count]->kind != AST_LABELED)
        count++;
    return count;
}

bool split_arguments(Sema *sema, const Ast *call, int count, AstList *plain, AstList *labeled) {
    int given = count_plain_arguments(call);
    *plain = (AstList){call->items.items, given};
    AstList rest = {0};
    if (given < call->items.count)
        rest = (AstList){call->items.items + given, call->items.count - given};
    if (labeled)
        *labeled = rest;
    else if (!read_options(sema, rest, NULL, 0, false, NULL))
        return false;
    if (given != count)
        sema_error(sema, DIAG_ARGUMENTS, call->span, "`%s` takes %d argument%s, but is given %d",
                   call->name, count, count == 1 ? "" : "s", given);
    return given == count;
}

bool refuse_in_shorthand(Sema *sema, Span span) {
    if (sema->at->is_shorthand)
        diag_help(sema_error(sema, DIAG_MISPLACED, span,
                             "a whole-tensor expression cannot reduce, nor call a function that "
                             "contracts"),
                  "write the `grid` and its loop yourself");
    return sema->at->is_shorthand;
}

static Value check_index(Sema *sema, const Ast *call) {
    AstList plain;
    if (!split_arguments(sema, call, 1, &plain, NULL))
        return POISON;
    Value value = check_expr(sema, plain.items[0]);
    if (value.kind == VALUE_WINDOW && !value.window->axis)
        return value_to_tile(sema, value, NULL);
    const Axis *axis = NULL;
    if (value.kind == VALUE_WINDOW || (value.kind == VALUE_EXTENT && value.axis)) {
        axis = value.kind == VALUE_WINDOW ? value.window->axis : value.axis;
    } else if (value.kind == VALUE_EXTENT || value.kind == VALUE_NUMBER) {
        const Extent *extent = value_to_extent(sema, value);
        axis = extent ? axis_of_dimension(sema, extent, &(TileType){0}, value.span) : NULL;
    } else {
        sema_expected(sema, value, "a window or a constant dimension");
    }
    if (!axis || !check_in_grid(sema, call->span, "a tile"))
        return POISON;
    return tile_value(op_index(sema, axis, call->span), call->span);
}

static Value check_matmul_call(Sema *sema, const Ast *call) {
    AstList plain;
    if (!split_arguments(sema, call, 2, &plain, NULL) || refuse_in_shorthand(sema, call->span))
        return POISON;
    Value left = check_expr(sema, plain.items[0]), right = check_expr(sema, plain.items[1]);
    return apply_matmul(sema, left, right, call);
}

static Value check_transfer(Sema *sema, const Ast *call) {
    AstList plain;
    if (!split_arguments(sema, call, 2, &plain, NULL))
        return POISON;
    Value value = value_to_tile(sema, check_expr(sema, plain.items[0]), NULL);
    Ast memory = {AST_LABELED, .name = "transfer", .value = plain.items[1]};
    if (read_option_word(sema, &memory, (const char *[]){"shared"}, 1) < 0 ||
        value.kind == VALUE_ERROR || !check_in_grid(sema, call->span, "a `transfer`"))
        return POISON;
    value.op = op_unary(sema, OP_TRANSFER, value.op, value.op->type, call->span);
    return operand_guard(sema, value, (AstList){0});
}

static Value check_dim(Sema *sema, const Ast *call) {
    AstList plain;
    if (!split_arguments(sema, call, 2, &plain, NULL))
        return POISON;
    Value tensor = check_expr(sema, plain.items[0]), number = check_expr(sema, plain.items[1]);
    TensorType type =
        tensor.kind == VALUE_TENSOR ? tensor_value_type(sema, tensor) : (TensorType){0};
    int64_t d;
    if (type.rank == 0)
        sema_expected(sema, tensor, "a tensor with dimensions");
    else if (value_to_constant(sema, number, "a dimension's number", -type.rank, type.rank - 1, &d))
        return (Value){VALUE_EXTENT, .extent = type.shape[d < 0 ? d + type.rank : d]};
    return POISON;
}

static Value check_widen(Sema *sema, const Ast *call) {
    AstList plain;
    if (!split_arguments(sema, call, 1, &plain, NULL))
        return POISON;
    Value value = value_to_tile(sema, check_expr(sema, plain.items[0]), FORMAT(F32));
    if (!check_arithmetic(sema, value))
        return POISON;
    const Format *format = value.op->type.element;
    if (format_is_float(format))
        return tile_value(
            op_convert(sema, value.op, format->bits < 32 ? FORMAT(F32) : format, call->span),
            call->span);
    diag_help(
        sema_error(sema, DIAG_BAD_OPERAND, call->span, "this takes floats, not %s", format->name),
        "convert with `as f32`");
    return POISON;
}

static bool has_plain_bits(const Format *format) {
    return format != FORMAT(BOOL) && !format->record && !format_is_bit_stream(format) &&
           format->specials != SPECIALS_FNUZ;
}

static Value check_bitcast(Sema *sema, const Ast *call) {
    AstList plain, labeled;
    const Ast *to;
    if (!split_arguments(sema, call, 1, &plain, &labeled) ||
        !read_options(sema, labeled, (const char *[]){"to"}, 1, false, &to))
        return POISON;
    if (!to)
        return FAIL(sema, DIAG_ARGUMENTS, call->span, "`bitcast` needs `to:` and a format");
    Value value = value_to_tile(sema, check_expr(sema, plain.items[0]), NULL);
    const Format *format = check_format(sema, to->value, NULL);
    if (!format || value.kind == VALUE_ERROR)
        return POISON;
    TileType type = value.op->type;
    const Format *from = type.element;
    if (value.op->scaled || !has_plain_bits(from) || !has_plain_bits(format))
        return FAIL(sema, DIAG_BAD_OPERAND, call->span,
                    "`bitcast` takes and gives unscaled numbers that a kernel can store");
    if (from->bits != format->bits)
        return FAIL(sema, DIAG_BAD_OPERAND, call->span, "%s has %d bits, and %s has %d", from->name,
                    from->bits, format->name, format->bits);
    type.element = format;
    bool wraps = from == format || (format_is_integer(from) && format_is_integer(format));
    return tile_value(wraps ? op_convert(sema, value.op, format, call->span)
                            : op_unary(sema, OP_BITCAST, value.op, type, call->span),
                      call->span);
}

static Value check_stray_quantize(Sema *sema, const Ast *call) {
    diag_help(sema_error(sema, DIAG_BAD_QUANTIZE, call->name_span,
                         "`quantize` must be the whole right side of a store to a scaled tensor"),
              "the destination's type says how to quantize: `y[m, n] = quantize(tile);`");
    return POISON;
}

static const struct {
    Builtin function;
    Value (*check)(Sema *sema, const Ast *call);
    Value (*check_with)(Sema *sema, const Ast *call, Math math); // for a family of functions
    Math math;
} builtins[] = {
    {{"sum", "x, over: axis", "Sums along an axis, a list of axes, or without `over` all of them."},
     NULL,
     check_reduction,
     MATH_ADD},
    {{"min", "x, over: axis", "The least along an axis, ignoring NaN."},
     NULL,
     check_reduction,
     MATH_MIN},
    {{"max", "x, over: axis", "The greatest along an axis, ignoring NaN."},
     NULL,
     check_reduction,
     MATH_MAX},
    {{"any", "x, over: axis", "Whether any live position is true."},
     NULL,
     check_reduction,
     MATH_OR},
    {{"all", "x, over: axis", "Whether every live position is true."},
     NULL,
     check_reduction,
     MATH_AND},
    {{"argmin", "x, over: axis", "The index of the first least value."},
     NULL,
     check_arg_extreme,
     MATH_MIN},
    {{"argmax", "x, over: axis", "The index of the first greatest value."},
     NULL,
     check_arg_extreme,
     MATH_MAX},
    {{"cumsum", "x, over: axis", "The inclusive running sum within the tile."}, check_cumsum},
    {{"scan", "x, over: axis, with: function",
      "The inclusive running result of an associative function."},
     check_scan},
    {{"sort", "x, over: axis, descending: false", "The values in a stable order, with NaN last."},
     check_sort},
    {{"argsort", "x, over: axis, descending: false", "The index of each sorted value."},
     check_argsort},
    {{"top_k", "x, over: axis, count: K", "The greatest values, and their indices."}, check_top_k},
    {{"rename", "x, from: axes, to: axes", "The same values, along other axes of the same length."},
     check_rename},
    {{"bitcast", "x, to: format", "The same bits, in another format of that width."},
     check_bitcast},
    {{"given", "parameter", "Whether a parameter that has a default was passed; a constant."},
     check_given},
    {{"reshape", "x, from: axes, to: axes", "Splits one axis in two, or merges two."},
     check_reshape},
    {{"split", "x, over: axis", "The even and the odd positions."}, check_split},
    {{"halves", "x, over: axis", "The two halves of a `:` axis."}, check_halves},
    {{"join", "a, b, into: axis", "Interleaves two tiles."}, check_join},
    {{"concat", "a, b, into: axis", "Puts two tiles end to end."}, check_concat},
    {{"index", "window", "The i32 tile of a window's positions."}, check_index},
    {{"dim", "tensor, number", "A tensor's dimension; -1 is the last."}, check_dim},
    {{"widen", "x", "f16 and bf16 as f32; f32 and f64 as they are."}, check_widen},
    {{"matmul", "a, b", "`a @ b`: contracts a's last axis with b's first."}, check_matmul_call},
    {{"transfer", "x, shared", "The same tile, held in shared memory."}, check_transfer},
    {{"quantize", "x, recipe: name, scale: tile",
      "Computes the scales and the values of the store's destination."},
     check_stray_quantize},
    {{"print", "text, x", "Prints each live element."}, check_print},
    {{"assert", "condition, text", "Stops the kernel unless every live element is true."},
     check_assert},
};

const Builtin *builtin_at(int index) {
    int count = COUNT_OF(builtins);
    return index < count ? &builtins[index].function : math_function_at(index - count);
}

const Builtin *builtin_named(const char *name) {
    for (int i = 0; builtin_at(i); i++)
        if (builtin_at(i)->name[0] == name[0] && strcmp(builtin_at(i)->name, name) == 0)
            return builtin_at(i);
    return NULL;
}

static void report_unknown_function(Sema *sema, const Ast *call) {
    Diagnostic *error =
        sema_error(sema, DIAG_UNKNOWN_NAME, call->name_span, "unknown function `%s`", call->name);
    if (sema->diags->dropped_count > 0)
        return;
    Suggestion suggestion = {call->name};
    for (int i = 0; builtin_at(i); i++)
        suggestion_consider_word(&suggestion, builtin_at(i)->name);
    scope_suggest(module_of(sema, call), AST_FN, &suggestion);
    scope_suggest(module_of(sema, call), AST_KERNEL, &suggestion);
    VEC_FOR (binding, &module_standard(sema, "math")->declarations)
        suggestion_consider_word(&suggestion, (*binding)->name);
    const char *format = format_spelled_elsewhere(call->name);
    if (format)
        diag_help(error, "a conversion is written `x as %s`", format);
    else
        suggestion_offer(&suggestion, error, call->name_span);
}

const Ast *find_callee(Sema *sema, const Ast *call) {
    const Ast *function = scope_find_function(sema, call);
    if (function || builtin_named(call->name))
        return function;
    const Binding *named = scope_find(sema, call);
    if (named && named->node->kind == AST_BROKEN)
        return NULL;
    const Binding *standard = scope_find_in(sema, module_standard(sema, "math"), call->name, NULL);
    if (standard && standard->node->kind == AST_FN)
        return standard->node;
    const Binding *kernel = scope_find_in(sema, module_of(sema, call), call->name, call);
    return kernel && kernel->node->kind == AST_KERNEL ? kernel->node : NULL;
}

Value check_call(Sema *sema, const Ast *call) {
    const Ast *callee = find_callee(sema, call);
    if (callee)
        return inline_function(sema, callee, call);
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (strcmp(builtins[i].function.name, call->name) == 0)
            return builtins[i].check ? builtins[i].check(sema, call)
                                     : builtins[i].check_with(sema, call, builtins[i].math);
    Value result = POISON;
    const Binding *named = scope_find(sema, call);
    if (check_math_call(sema, call, &result) || (named && named->node->kind == AST_BROKEN))
        return result;
    if (named)
        return FAIL(sema, DIAG_WRONG_KIND, call->name_span, "`%s` is not a function", call->name);
    if (!module_of(sema, call)->lacks_import)
        report_unknown_function(sema, call);
    return POISON;
}
