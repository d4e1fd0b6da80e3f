// Scratch: a `var` outside the grids, which is a tensor in the workspace.
#include "sema/checker.h"

#include "ir/tile_query.h"

// A function that is checked without a caller may be meant for either side of a grid.
static bool may_launch(const Ast *function) {
    for (int i = 0; i < function->items.count; i++)
        if (function->items.items[i]->is_mut)
            return true;
    for (int i = 0; i < function->body->items.count; i++)
        if (function->body->items.items[i]->kind == AST_GRID)
            return true;
    return false;
}

bool declares_scratch(const Sema *sema, const Ast *var) {
    const Context *at = sema->at;
    if (!at->grid || at->grid != at->stand_in)
        return !at->grid;
    return !var->value || (var->type && may_launch(at->call->function));
}

// `var t: T = value;` is `var t: T;` and then `t = value;`.
static void initialize(Sema *sema, const Ast *node, Value tensor) {
    Ast name = {AST_NAME, .span = node->name_span, .name = node->name,
                .name_span = node->name_span};
    Ast assign = {AST_ASSIGN,
                  .span = node->span,
                  .name = "=",
                  .name_span = node->name_span,
                  .left = arena_copy(sema->arena, &name, sizeof name),
                  .right = node->value};
    int earlier = sema->at->written_grids.count;
    check_shorthand(sema, &tensor, arena_copy(sema->arena, &assign, sizeof assign), NULL);
    if (sema->at->written_grids.count == earlier)
        return;
    WrittenGrid *written = &sema->at->written_grids.items[earlier];
    written->text =
        arena_printf(sema->arena, "%s;\n%s", written_declaration(sema, node), written->text);
}

Value check_scratch(Sema *sema, const Ast *node) {
    const Type *type = node->type ? check_type(sema, node->type) : NULL;
    if (sema->at->stand_in || (node->type && !type))
        return POISON;
    if (!type || !type->is_tensor) {
        Diagnostic *error =
            sema_error(sema, DIAG_MISPLACED, node->name_span,
                       "a `var` outside a `grid` is a tensor in the workspace, and needs its type");
        diag_help(error,
                  "declare it as in `var %s: Tensor<f32, [M, N]>;`, or name a number with `let`",
                  node->name);
        return POISON;
    }
    Value tensor = declare_scratch(sema, node, type);
    if (node->value && tensor.kind == VALUE_TENSOR)
        initialize(sema, node, tensor);
    return tensor;
}

typedef unsigned Planes; // a bit for each of a tensor's

static Planes plane_with_role(const Param *param, PlaneRole role) {
    int plane = tensor_plane_index(&param->type, role);
    return plane < 0 ? 0 : 1U << plane;
}

static Planes planes_written(const Op *op) {
    const Param *param = op->access.param;
    if (op->kind == OP_LOAD || op->kind == OP_ATOMIC)
        return 0;
    if (op->access.plane != ALL_PLANES)
        return 1U << op->access.plane;
    return plane_with_role(param, PLANE_VALUES) | plane_with_role(param, PLANE_SCALES);
}

static Planes planes_read(const Op *op) {
    Plane planes[MAX_PLANES];
    Planes all = (1U << tensor_planes(&op->access.param->type, planes)) - 1;
    return (op->access.plane == ALL_PLANES ? all : 1U << op->access.plane) & ~planes_written(op);
}

static void report_unwritten(Sema *sema, const Op *op, Planes missing) {
    const Param *param = op->access.param;
    Plane planes[MAX_PLANES];
    const char *name = param->name;
    if (tensor_planes(&param->type, planes) > 1)
        name = arena_printf(sema->arena, "%s.%s", name, planes[__builtin_ctz(missing)].name);
    Diagnostic *error = sema_error(sema, DIAG_UNWRITTEN, op->span,
                                   "this reads `%s`, which nothing has written", name);
    diag_note_at(error, param->span, "scratch starts with whatever the workspace held");
    if (planes[__builtin_ctz(missing)].role == PLANE_TENSOR_SCALE)
        diag_help(error, "`quantize` does not choose it; set it first, as in `%s = 1.0;`", name);
    else
        diag_help(error, "write it first, as in `%s = 0;` outside the grid", name);
}

// `written` is by parameter. A loop's later steps see all that its earlier ones stored.
static void check_reads(Sema *sema, const Block *block, Planes *written) {
    VEC_FOR (each, block) {
        const Op *op = *each;
        Ops inside = {0};
        if (op->kind == OP_FOR)
            block_flatten(sema->arena, &op->body, &inside);
        VEC_FOR (inner, &inside)
            if (op_stores(*inner))
                written[(*inner)->access.param->index] |= planes_written(*inner);
        if (op_has_blocks(op)) {
            check_reads(sema, &op->body, written);
            check_reads(sema, &op->otherwise, written);
        } else if (op_has_access(op) && op->access.param->kind == PARAM_SCRATCH) {
            Planes *own = &written[op->access.param->index], missing = planes_read(op) & ~*own;
            if (missing)
                report_unwritten(sema, op, missing);
            *own |= missing | planes_written(op);
        }
    }
}

void check_scratch_uses(Sema *sema, const Kernel *kernel) {
    if (!kernel_has_scratch(kernel) || sema->again.only_grid) // that leaves the other grids out
        return;
    check_reads(sema, &kernel->body, ARENA_ARRAY(sema->arena, Planes, kernel->params.count));
    check_kernel_bytes(sema, kernel);
}
