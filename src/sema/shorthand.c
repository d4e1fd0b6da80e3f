// Writes the partition for a whole-tensor expression.
//
// A first pass finds the shape of each part of the expression. The second hands windows down from
// the destination: a tensor becomes a load, and a matmul becomes a loop over an accumulator. Those
// tiles then stand in for their nodes, and check_expr() types the rest as it would inside any grid.
#include "sema/checker.h"

#include "support/checked.h"

#include <assert.h>
#include <string.h>

enum {
    MATMUL_TILE = 128,
    DENSE_DEPTH = 32,
    QUANTIZED_DEPTH = 64,
    SMALLEST_TILE = 16,
    VECTOR_TILE = 1024,
    ROW_TILE = 32,
    COLUMN_TILE = 128,
    WARPS = 4,
    MAX_SUBSTITUTES = 256,
};

typedef struct Shape {
    int rank;
    const Extent *dimensions[MAX_RANK];
} Shape;

typedef struct Term {
    enum { TERM_ELEMENTWISE, TERM_TENSOR, TERM_TRANSPOSE, TERM_MATMUL } kind;
    const Node *node;
    Shape shape;
    Value tensor;
    Vec(struct Term *) parts;
    bool is_quantized;
    bool has_deep_operand; // a matmul operand would span both tiled dimensions, and `k` besides
    int matmul_count;
} Term;

// The destination, and the grid's windows for its dimensions.
typedef struct Output {
    const Param *param;
    const View *view;
    const Window *windows[MAX_RANK];
} Output;

static Shape shape_of_type(const TensorType *type) {
    Shape shape = {type->rank};
    memcpy(shape.dimensions, type->shape, sizeof(shape.dimensions));
    return shape;
}

static const char *shape_text(Sema *sema, const Shape *shape) {
    Text text = {sema->arena};
    for (int d = 0; d < shape->rank; d++)
        text_printf(&text, "%s%s", d ? ", " : "", extent_string(sema->arena, shape->dimensions[d]));
    return arena_printf(sema->arena, "[%s]", text_string(&text));
}

// Finds each dimension of `part` in `whole`, from the right. False if one is missing.
static bool locate(const Shape *part, const Shape *whole, int positions[MAX_RANK]) {
    bool taken[MAX_RANK] = {0};
    for (int d = part->rank - 1; d >= 0; d--) {
        int at = whole->rank - 1;
        while (at >= 0 &&
               (taken[at] || !is_same_dimension(part->dimensions[d], whole->dimensions[at])))
            at--;
        if (at < 0)
            return false;
        taken[at] = true;
        positions[d] = at;
    }
    return true;
}

static bool append_dimension(Sema *sema, Term *term, const Extent *dimension) {
    if (term->shape.rank == MAX_RANK) {
        sema_error(sema, DIAG_RANK, term->node->span, "a tensor has at most %d dimensions",
                   MAX_RANK);
        return false;
    }
    term->shape.dimensions[term->shape.rank++] = dimension;
    return true;
}

// One shape may contain the other. Named dimensions may also add up, as the axes of tiles do.
static bool broadcast(Sema *sema, Term *term, const Shape *next) {
    int positions[MAX_RANK];
    Shape before = term->shape;
    if (locate(next, &before, positions))
        return true;
    if (locate(&before, next, positions)) {
        term->shape = *next;
        return true;
    }
    for (int d = 0; d < next->rank; d++) {
        const Extent *dimension = next->dimensions[d];
        if (locate(&(Shape){1, {dimension}}, &before, positions))
            continue;
        if (!dimension->name || !append_dimension(sema, term, dimension))
            break;
    }
    if (locate(next, &term->shape, positions))
        return true;
    sema_error(sema, DIAG_SHAPE_MISMATCH, term->node->span, "the shapes %s and %s do not match",
               shape_text(sema, &before), shape_text(sema, next));
    return false;
}

static bool contract(Sema *sema, Term *term) {
    const Shape *a = &term->parts.items[0]->shape, *b = &term->parts.items[1]->shape;
    if (!a->rank || !b->rank || !is_same_dimension(a->dimensions[a->rank - 1], b->dimensions[0])) {
        Diagnostic *error = sema_error(sema, DIAG_CONTRACTION, term->node->name_span,
                                       "a matmul contracts the left's last dimension with the "
                                       "right's first, but the shapes are %s and %s",
                                       shape_text(sema, a), shape_text(sema, b));
        if (a->rank && b->rank == 2 &&
            is_same_dimension(a->dimensions[a->rank - 1], b->dimensions[1]))
            diag_help(error, "transpose the right operand with `.T`");
        return false;
    }
    term->shape = *a;
    term->shape.rank--;
    term->matmul_count++;
    term->has_deep_operand |= b->rank > 2 || (a->rank > 2 && b->rank == 1);
    for (int d = 1; d < b->rank; d++)
        if (!append_dimension(sema, term, b->dimensions[d]))
            return false;
    return true;
}

static Term *read_term(Sema *sema, const Node *node);

static bool add_part(Sema *sema, Term *term, const Node *node) {
    if (!node || (node->kind == NODE_LABELED && strcmp(node->name, "scale") != 0))
        return true;
    Term *part = read_term(sema, node->kind == NODE_LABELED ? node->value : node);
    if (part) {
        VEC_PUSH(sema->arena, &term->parts, part);
        term->matmul_count += part->matmul_count;
        term->has_deep_operand |= part->has_deep_operand;
    }
    return part;
}

static Term *as_tensor(Sema *sema, Term *term) {
    term->tensor = check_expr(sema, term->node);
    if (term->tensor.kind != VALUE_TENSOR)
        return term->tensor.kind == VALUE_ERROR ? NULL : term;
    TensorType type = tensor_value_type(sema, term->tensor);
    term->kind = TERM_TENSOR;
    term->shape = shape_of_type(&type);
    term->is_quantized = tensor_is_quantized(&type);
    return term;
}

// With all of its indices, a tensor gives a scalar, which is loaded inside the grid.
static Term *as_indexed(Sema *sema, Term *term) {
    const Term *whole = read_term(sema, term->node->left);
    if (!whole)
        return NULL;
    return whole->shape.rank > term->node->items.count ? as_tensor(sema, term) : term;
}

static Term *as_field(Sema *sema, Term *term) {
    const Term *part = term->parts.items[0];
    int rank = part->shape.rank;
    if (strcmp(term->node->name, "T") != 0 && part->kind == TERM_TENSOR)
        return as_tensor(sema, term);
    term->shape = part->shape;
    term->is_quantized = part->is_quantized;
    if (strcmp(term->node->name, "T") == 0 && rank >= 2) {
        term->kind = TERM_TRANSPOSE;
        term->shape.dimensions[rank - 1] = part->shape.dimensions[rank - 2];
        term->shape.dimensions[rank - 2] = part->shape.dimensions[rank - 1];
    }
    return term;
}

static bool is_matmul(Sema *sema, const Term *term) {
    const Node *node = term->node;
    if (node->kind != NODE_CALL)
        return node->op == OPERATOR_MATMUL;
    return strcmp(node->name, "matmul") == 0 && node->items.count == 2 && term->parts.count == 2 &&
           !scope_find_function(sema, node);
}

static Term *read_parts(Sema *sema, Term *term) {
    const Node *node = term->node;
    bool ok = add_part(sema, term, node->left);
    ok &= add_part(sema, term, node->right);
    // The second argument of `transfer` is a word, not a value.
    bool is_transfer = node->kind == NODE_CALL && strcmp(node->name, "transfer") == 0;
    for (int i = 0; i < node->items.count && !(is_transfer && i == 1); i++)
        ok &= add_part(sema, term, node->items.items[i]);
    if (!ok)
        return NULL;
    if (node->kind == NODE_FIELD)
        return as_field(sema, term);
    if (is_matmul(sema, term)) {
        term->kind = TERM_MATMUL;
        return contract(sema, term) ? term : NULL;
    }
    VEC_FOR (part, &term->parts)
        if (!broadcast(sema, term, &(*part)->shape))
            return NULL;
    return term;
}

static Term *read_term(Sema *sema, const Node *node) {
    Term *term = ARENA_NEW(sema->arena, Term);
    term->node = node;
    if (!sema_enter(sema, node->span))
        return NULL;
    if (node->kind == NODE_INDEX)
        term = as_indexed(sema, term);
    else
        term = node->kind == NODE_NAME ? as_tensor(sema, term) : read_parts(sema, term);
    sema_leave(sema);
    return term;
}

// No longer than a small constant dimension needs.
static int tile_length(const Extent *dimension, int length) {
    while (dimension->kind == EXTENT_CONSTANT && length > SMALLEST_TILE &&
           length / 2 >= dimension->value)
        length /= 2;
    return length;
}

static void lower(Sema *sema, const Term *term, const Window *const *windows, const Output *output);

// The term's tile, with its axes in the order of its shape.
static Value lower_to_tile(Sema *sema, const Term *term, const Window *const *windows,
                           const Output *output) {
    lower(sema, term, windows, output);
    Value value = value_to_tile(sema, check_expr(sema, term->node), NULL);
    if (value.kind == VALUE_ERROR)
        return POISON;
    TileType order = {0};
    for (int d = 0; d < term->shape.rank; d++)
        if (windows[d]->axis)
            order.axes[order.rank++] = windows[d]->axis;
    value.op = axes_fit(sema, value.op, &order, value.span);
    if (!value.op)
        return POISON;
    value.op = axes_view(sema, value.op, &order, value.span);
    return value;
}

static Value lower_tensor(Sema *sema, const Term *term, const Window *const *windows,
                          const Output *output) {
    Value indices[MAX_RANK];
    for (int d = 0; d < term->shape.rank; d++) {
        indices[d] = (Value){VALUE_WINDOW, term->node->span, .window = windows[d]};
        if (term->tensor.param == output->param &&
            (term->tensor.view != output->view || windows[d] != output->windows[d]))
            return FAIL(sema, DIAG_RACE, term->node->span,
                        "this reads elements of `%s` that other blocks write", output->param->name);
    }
    Place place;
    return place_at(sema, term->tensor, indices, term->node->span, &place)
               ? place_load(sema, &place)
               : POISON;
}

static Value lower_matmul(Sema *sema, const Term *term, const Window *const *windows,
                          const Output *output) {
    const Term *a = term->parts.items[0], *b = term->parts.items[1];
    const Extent *depth = b->shape.dimensions[0];
    Span span = term->node->name_span;
    int length = a->is_quantized || b->is_quantized ? QUANTIZED_DEPTH : DENSE_DEPTH;
    const Window *k = window_over(sema, "k", depth, tile_length(depth, length), span);
    const Window *left[MAX_RANK] = {0}, *right[MAX_RANK] = {k};
    int rows = a->shape.rank - 1;
    assert(rows >= 0 && rows <= term->shape.rank && term->shape.rank <= MAX_RANK);
    for (int d = 0; d < rows; d++)
        left[d] = windows[d];
    left[rows] = k;
    for (int d = rows; d < term->shape.rank; d++)
        right[d - rows + 1] = windows[d];

    // The body comes first, because the accumulator takes its type from the product.
    Block *outer = sema->at->block;
    Op *loop = op_new(sema, (Op){OP_FOR, .span = span, .window = k});
    sema->at->block = &loop->body;
    Value lhs = lower_to_tile(sema, a, left, output), rhs = lower_to_tile(sema, b, right, output);
    Value product = apply_matmul(sema, lhs, rhs, term->node);
    sema->at->block = outer;
    if (product.kind == VALUE_ERROR)
        return POISON;
    TileType type = product.op->type;
    Value sum = {VALUE_VARIABLE, span, .variable = variable_new(sema, "acc", span, type)};
    op_write(sema, sum.variable, number_to_op(sema, integer_value(0, span), type.element), span);
    VEC_PUSH(sema->arena, outer, loop);
    sema->at->block = &loop->body;
    Op add = {OP_MATH, .span = span, .type = type, .math = MATH_ADD,
              .operands = {value_to_tile(sema, sum, NULL).op, product.op}};
    op_write(sema, sum.variable, op_add(sema, add), span);
    sema->at->block = outer;
    return value_to_tile(sema, sum, NULL);
}

static void lower_within(Sema *sema, const Term *term, const Shape *whole,
                         const Window *const *windows, const Output *output) {
    int positions[MAX_RANK] = {0};
    const Window *own[MAX_RANK] = {0};
    locate(&term->shape, whole, positions);
    for (int d = 0; d < term->shape.rank; d++)
        own[d] = windows[positions[d]];
    lower(sema, term, own, output);
}

// Gives substitutes to the term's tensors and matmuls. `windows` has one for each of its
// dimensions.
static void lower(Sema *sema, const Term *term, const Window *const *windows,
                  const Output *output) {
    Value value;
    if (term->kind == TERM_ELEMENTWISE) {
        for (int i = 0; i < term->parts.count; i++)
            lower_within(sema, term->parts.items[i], &term->shape, windows, output);
        return;
    }
    if (term->kind == TERM_TRANSPOSE) {
        int rank = term->shape.rank;
        assert(rank >= 2 && rank <= MAX_RANK);
        const Window *swapped[MAX_RANK] = {0};
        for (int d = 0; d < rank; d++)
            swapped[d < rank - 2 ? d : 2 * rank - 3 - d] = windows[d];
        lower(sema, term->parts.items[0], swapped, output);
        return;
    }
    value = term->kind == TERM_TENSOR ? lower_tensor(sema, term, windows, output)
                                      : lower_matmul(sema, term, windows, output);
    if (sema->at->substitutes.count == MAX_SUBSTITUTES)
        sema_limit(sema, term->node->span, "a whole-tensor expression has", MAX_SUBSTITUTES,
                   "tensors and matmuls");
    VEC_PUSH(sema->arena, &sema->at->substitutes, (Substitute){term->node, value});
}

// The length of the grid's window for a dimension of the destination, or 0 for no `by`.
static int window_length(const Term *term, const TensorType *type, int d) {
    int from_end = type->rank - 1 - d, length = 0;
    if (from_end == 0 && term->matmul_count > 0)
        length = term->matmul_count > 1 ? MATMUL_TILE / 2 : MATMUL_TILE;
    else if (from_end == 0)
        length = type->rank == 1 ? VECTOR_TILE : COLUMN_TILE;
    else if (from_end == 1 && !term->has_deep_operand)
        length = term->matmul_count > 0 ? MATMUL_TILE : ROW_TILE;
    length = tile_length(type->shape[d], length);
    if (type->scale_count == 0 || type->scales[0].per_tensor)
        return length;
    // One block of threads must see all of each scale block.
    int64_t block = type->scales[0].block[d];
    if (block == BLOCK_WHOLE)
        block = type->shape[d]->kind == EXTENT_CONSTANT ? type->shape[d]->value : 1;
    if (block <= 1 || block > MAX_TILE_LENGTH)
        return length;
    return (int)round_up(max_i64(length, 1), block);
}

static Op *open_grid(Sema *sema, const Term *term, const TensorType *type, Span span,
                     Output *output) {
    static const char *const names[MAX_RANK] = {"n", "m", "b", "c", "d", "e"};
    Op *grid = op_new(sema, (Op){OP_GRID, .span = span, .warps = WARPS});
    for (int d = 0; d < type->rank; d++) {
        output->windows[d] = window_over(sema, names[type->rank - 1 - d], type->shape[d],
                                         window_length(term, type, d), span);
        grid_add_window(sema, grid, output->windows[d]);
    }
    if (type->rank == 0) {
        grid_add_window(sema, grid,
                        window_over(sema, "one", extent_constant(sema, 1, NULL), 0, span));
        sema->at->pinned = 1;
    }
    VEC_PUSH(sema->arena, sema->at->block, grid);
    return grid;
}

// The destination of a top-level `let`, as the kernel's last parameter.
static Value declare_output(Sema *sema, const Node *let, const TensorType *type) {
    Node declaration = {NODE_PARAM, .name = let->name, .name_span = let->name_span, .is_mut = true};
    return import_tensor(sema, declare_tensor(sema, &declaration, &(Type){true, *type}));
}

static Value write_result(Sema *sema, const Value *destination, TensorType type, const Node *assign,
                          const Node *let, const Output *output) {
    Value value = POISON;
    if (!destination) {
        value = value_to_tile(sema, check_expr(sema, assign->right), NULL);
        if (value.kind == VALUE_ERROR ||
            !check_data_format(sema, value.op->type.element, value.span))
            return POISON;
        type.element = value.op->type.element;
    }
    Value tensor = let ? declare_output(sema, let, &type) : *destination, indices[MAX_RANK];
    for (int d = 0; d < type.rank; d++)
        indices[d] = (Value){VALUE_WINDOW, tensor.span, .window = output->windows[d]};
    Place place;
    if (!place_at(sema, tensor, indices, tensor.span, &place))
        return POISON;
    if (destination)
        place_assign(sema, &place, assign);
    else
        place_store(sema, &place, value);
    return tensor;
}

Value check_shorthand(Sema *sema, const Value *destination, const Node *assign, const Node *let) {
    assert(destination || let);
    Context *at = sema->at;
    const Term *term = read_term(sema, assign->right);
    if (!term)
        return POISON;
    TensorType type = {.rank = term->shape.rank};
    memcpy(type.shape, term->shape.dimensions, sizeof(type.shape));
    if (destination) {
        type = tensor_value_type(sema, *destination);
    } else if (at->kernel->params.count == 0) {
        diag_help(sema_error(sema, DIAG_BAD_TYPE, assign->right->span,
                             "a top-level `let` is a tensor in device memory"),
                  "a number is declared with `const`");
        return POISON;
    }
    Shape shape = shape_of_type(&type);
    int positions[MAX_RANK];
    if (!locate(&term->shape, &shape, positions))
        return FAIL(sema, DIAG_SHAPE_MISMATCH, assign->right->span,
                    "this has the shape %s, but its destination has %s",
                    shape_text(sema, &term->shape), shape_text(sema, &shape));
    Output output = {destination ? destination->param : NULL,
                     destination ? destination->view : NULL};
    Op *grid = open_grid(sema, term, &type, let ? let->name_span : assign->span, &output);
    Block *outer = at->block;
    at->grid = grid;
    at->block = &grid->body;
    at->is_shorthand = true;
    lower_within(sema, term, &shape, output.windows, &output);
    Value tensor = write_result(sema, destination, type, assign, let, &output);
    at->grid = NULL;
    at->block = outer;
    at->is_shorthand = false;
    at->pinned = 0;
    at->substitutes.count = 0;
    return tensor;
}
