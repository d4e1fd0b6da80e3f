// Indexing a tensor, and the planes of a tensor or a scaled tile.
#include "sema/checker.h"

#include "support/checked.h"

#include <assert.h>
#include <string.h>

static Plane plane_number(const TensorType *type, int index) {
    Plane planes[MAX_PLANES];
    int count = tensor_planes(type, planes);
    assert(index >= 0 && index < count);
    return planes[index];
}

static const Extent *count_blocks(Sema *sema, const Extent *extent, int64_t block) {
    if (block == 1)
        return extent;
    if (block == BLOCK_WHOLE || extent->kind == EXTENT_CONSTANT)
        return extent_constant(sema, block == BLOCK_WHOLE ? 1 : ceil_div(extent->value, block),
                               NULL);
    Extent *parts = ARENA_ARRAY(sema->arena, Extent, 2);
    parts[0] =
        (Extent){EXTENT_ADD, .left = extent, .right = extent_constant(sema, block - 1, NULL)};
    parts[1] = (Extent){EXTENT_DIV, .left = parts, .right = extent_constant(sema, block, NULL)};
    return &parts[1];
}

static const Extent *times(Sema *sema, const Extent *extent, int64_t factor) {
    if (extent->kind == EXTENT_CONSTANT)
        return extent_constant(sema, extent->value * factor, NULL);
    Extent product = {EXTENT_MUL, .left = extent, .right = extent_constant(sema, factor, NULL)};
    return arena_copy(sema->arena, &product, sizeof product);
}

TensorType tensor_value_type(Sema *sema, Value tensor) {
    const TensorType *whole = &tensor.param->type;
    if (tensor.plane == ALL_PLANES)
        return view_type(tensor.view, whole);
    Plane plane = plane_number(whole, tensor.plane);
    TensorType type = {plane.format, plane.rank};
    for (int d = 0; d < plane.rank; d++)
        type.shape[d] = count_blocks(sema, whole->shape[d], plane.block[d]);
    if (plane.rank > 0 && plane.rank <= MAX_RANK && plane.entries > 1)
        type.shape[plane.rank - 1] = times(sema, type.shape[plane.rank - 1], plane.entries);
    return view_type(tensor.view, &type);
}

static bool check_window_dimension(Sema *sema, Value tensor, Value index, int d) {
    const Window *window = index.window;
    if (!sema->at->windows.items[window->id].is_strict)
        return true;
    const Extent *whole = tensor.param->type.shape[d];
    const Extent *dimension = tensor_value_type(sema, tensor).shape[d];
    // Without `by` a window is also an integer, as in `start[e]` for a table of E + 1 offsets.
    if (!window->axis && !whole->name)
        return true;
    // A count of blocks can be written in many ways. Only the unblocked length is surely wrong.
    bool counts_blocks = dimension != whole;
    if (is_same_dimension(window->dimension, dimension) ||
        (counts_blocks && !is_same_dimension(window->dimension, whole)))
        return true;
    const char *own = extent_string(sema->arena, window->dimension);
    Diagnostic *error =
        sema_error(sema, DIAG_WRONG_DIMENSION, index.span,
                   "the window `%s` is in `%s`, but this dimension of `%s` is `%s`", window->name,
                   own, sema_excerpt(sema, tensor.span), extent_string(sema->arena, dimension));
    diag_note_at(error, window->span, "a window `in %s` indexes only that dimension", own);
    if (counts_blocks)
        diag_help(error, "for each position's own entry, index first: `%s[...].%s`",
                  tensor.param->name, plane_number(&tensor.param->type, tensor.plane).name);
    else
        diag_help(error,
                  "check the order of the indices; a range such as `0..%s` indexes any "
                  "dimension",
                  own);
    return false;
}

const Op *index_value(Sema *sema, Value index) {
    index = value_to_tile(sema, index, NULL);
    if (index.kind == VALUE_ERROR)
        return NULL;
    if (format_is_integer(index.op->type.element))
        return check_arithmetic(sema, index) ? op_saturate_i32(sema, index.op, index.span) : NULL;
    Diagnostic *error = sema_error(sema, DIAG_TYPE_MISMATCH, index.span,
                                   "an index is an integer, not %s", index.op->type.element->name);
    diag_help(error, "convert it with `as i32`");
    fix_convert(sema, error, index.span, FORMAT(I32));
    return NULL;
}

static bool claim_axis(Sema *sema, TileType *claimed, const Axis *axis, Span span) {
    if (axis_position(claimed, axis) < 0)
        return axes_include(sema, claimed, axis, span);
    diag_help(report_repeated_axis(sema, axis, span),
              "give each dimension its own window; `index(%s)` as one index takes the diagonal",
              axis_text(sema, axis));
    return false;
}

// The indices that are values, with their unnamed axes matched. Gives the union of their axes.
static bool set_value_indices(Sema *sema, const Value *indices, Selection *place, TileType *axes) {
    const Op *ops[MAX_RANK];
    int count = 0, dimensions[MAX_RANK];
    bool ok = true;
    for (int d = 0; d < place->access.rank; d++) {
        if (indices[d].kind == VALUE_WINDOW || indices[d].kind == VALUE_COLON)
            continue;
        dimensions[count] = d;
        ops[count] = index_value(sema, indices[d]);
        ok &= ops[count++] != NULL;
    }
    if (!ok || !axes_unify(sema, ops, count, axes, place->span))
        return false;
    for (int i = 0; i < count; i++)
        place->access.indices[dimensions[i]].value = ops[i];
    return true;
}

// The windows and colons, from the right, which is the order in which unnamed axes are handed out.
static bool set_axis_indices(Sema *sema, const Value *indices, Selection *place, TileType *taken) {
    TensorType type = tensor_value_type(sema, place->tensor);
    TileType claimed = {0};
    assert(type.rank > 0 && type.rank <= MAX_RANK);
    for (int d = type.rank - 1; d >= 0; d--) {
        Index *index = &place->access.indices[d];
        if (indices[d].kind == VALUE_WINDOW) {
            if (!check_window_dimension(sema, place->tensor, indices[d], d))
                return false;
            *index = (Index){indices[d].window, .axis = indices[d].window->axis};
        } else if (indices[d].kind == VALUE_COLON) {
            const Extent *length = indices[d].slice_length;
            index->axis =
                axis_of_dimension(sema, length ? length : type.shape[d], taken, indices[d].span);
            if (!index->axis)
                return false;
            if (indices[d].slice_start)
                index->value =
                    op_integer(sema, FORMAT(I32), indices[d].slice_start, indices[d].span);
        }
        if (index->axis && !(claim_axis(sema, &claimed, index->axis, indices[d].span) &&
                             axes_include(sema, taken, index->axis, place->span)))
            return false;
    }
    return true;
}

static void include_index_axes(Sema *sema, TileType *type, const Index *index, Span span) {
    if (index->axis)
        axes_include(sema, type, index->axis, span);
    for (int i = 0; index->value && i < index->value->type.rank; i++)
        axes_include(sema, type, index->value->type.axes[i], span);
}

bool place_at(Sema *sema, Value tensor, const Value *indices, Span span, Selection *place) {
    const View *view = tensor.view;
    Value all[MAX_RANK];
    if (view) {
        memcpy(all, view->fixed, sizeof(all));
        for (int d = 0; d < view->rank; d++)
            all[view->dimensions[d]] = indices[d];
        indices = all;
        tensor.view = NULL;
    }
    TensorType type = tensor_value_type(sema, tensor);
    *place = (Selection){
        tensor, {tensor.param, tensor.plane, type.rank}, {type.element}, span, {type.element}};
    TileType taken;
    if (type.rank == 0)
        return true;
    if (!set_value_indices(sema, indices, place, &taken) ||
        !set_axis_indices(sema, indices, place, &taken))
        return false;
    const Index *found = place->access.indices;
    for (int d = 0; d < type.rank; d++)
        include_index_axes(sema, &place->type, &found[d], span);
    for (int d = 0; d < (view ? view->rank : type.rank); d++)
        include_index_axes(sema, &place->seen, &found[view ? view->dimensions[d] : d], span);
    return true;
}

// Returns what is indexed.
static Value check_indices(Sema *sema, const Ast *node, Value indices[MAX_RANK]) {
    Value tensor = check_expr(sema, node->left);
    for (int d = 0; d < node->items.count && d < MAX_RANK; d++)
        indices[d] = check_expr(sema, node->items.items[d]);
    return tensor;
}

static bool find_place(Sema *sema, const Ast *node, Value tensor, const Value *indices,
                       Selection *place) {
    int count = node->items.count;
    if (tensor.kind != VALUE_TENSOR) {
        Diagnostic *error = sema_expected(sema, tensor, "a tensor to index");
        if (tensor.kind == VALUE_TILE || tensor.kind == VALUE_VARIABLE)
            diag_help(error, "a tile is assigned whole; change some positions with `select`");
        return false;
    }
    TensorType type = tensor_value_type(sema, tensor);
    if (count != type.rank) {
        diag_note(sema_error(sema, DIAG_RANK, node->span,
                             "`%s` has %d dimension%s, but is given %d %s",
                             sema_excerpt(sema, tensor.span), type.rank, type.rank == 1 ? "" : "s",
                             count, count == 1 ? "index" : "indices"),
                  "its type is `%s`", tensor_type_string(sema->arena, &type));
        return false;
    }
    return place_at(sema, tensor, indices, node->span, place);
}

bool check_place(Sema *sema, const Ast *node, Selection *place) {
    Value indices[MAX_RANK] = {0}, tensor = check_indices(sema, node, indices);
    return find_place(sema, node, tensor, indices, place);
}

Value check_indexing(Sema *sema, const Ast *node) {
    Value indices[MAX_RANK] = {0}, tensor = check_indices(sema, node, indices);
    if (tensor.kind == VALUE_TABLE || tensor.kind == VALUE_FIELD)
        return (tensor.kind == VALUE_TABLE ? index_table : index_field)(sema, tensor, indices,
                                                                        node);
    if (tensor.kind == VALUE_TILE || tensor.kind == VALUE_VARIABLE)
        return index_tile(sema, tensor, indices, node);
    if (is_partial_index(sema, tensor, indices, node->items.count))
        return view_indexed(sema, tensor, indices, node->items.count);
    Selection place;
    if (!find_place(sema, node, tensor, indices, &place) || refuse_overwritten(sema, &place))
        return POISON;
    return place_load(sema, &place);
}

Value place_load(Sema *sema, const Selection *place) {
    if (!check_in_grid(sema, place->span, "a load"))
        return POISON;
    if (place->tensor.fallback)
        return default_tile(sema, place->tensor.fallback, &place->seen, place->span);
    Op *load = op_add(
        sema, (Op){OP_LOAD, .span = place->span, .type = place->type, .access = place->access});
    if (place->access.plane == ALL_PLANES && tensor_is_scaled(&place->access.param->type))
        load->scaled = load;
    ((Param *)place->access.param)->is_loaded = true;
    Value value = tile_value(axes_view(sema, load, &place->seen, place->span), place->span);
    value.clauses = place->tensor.clauses;
    return operand_guard(sema, value, (AstList){0});
}

static int find_plane(Sema *sema, const TensorType *type, const Ast *field) {
    Suggestion suggestion = {field->name};
    const char *present[MAX_PLANES];
    Plane planes[MAX_PLANES];
    int count = tensor_planes(type, planes);
    bool is_plane_name = strcmp(field->name, "bytes") == 0;
    for (int i = 0; i < count; i++) {
        if (strcmp(planes[i].name, field->name) == 0)
            return i;
        present[i] = arena_printf(sema->arena, ".%s", planes[i].name);
    }
    for (PlaneRole role = PLANE_VALUES; role <= PLANE_TENSOR_SCALE; role++) {
        is_plane_name |= strcmp(plane_role_name(role), field->name) == 0;
        suggestion_consider_word(&suggestion, plane_role_name(role));
    }
    suggestion_consider_word(&suggestion, "T");
    Diagnostic *error =
        sema_error(sema, is_plane_name ? DIAG_NO_SUCH_PLANE : DIAG_UNKNOWN_NAME, field->name_span,
                   "`%s` has no `.%s`", tensor_type_string(sema->arena, type), field->name);
    if (is_plane_name || !suggestion_offer(&suggestion, error, field->name_span))
        diag_help(error, "write %s", sema_word_list(sema, present, count));
    return -1;
}

// A view's scalar indices count positions, so they suit a plane only where it has an entry for
// each.
static Value select_plane(Sema *sema, Value tensor, int index, const Ast *field) {
    Plane plane = plane_number(&tensor.param->type, index);
    tensor.plane = index;
    if (plane.rank == 0)
        tensor.view = NULL;
    for (int d = 0; tensor.view && d < plane.rank; d++) {
        if (tensor.view->fixed[d].kind != VALUE_ERROR && plane.block[d] != 1) {
            diag_help(sema_error(sema, DIAG_NO_SUCH_PLANE, field->name_span,
                                 "this view is cut from within the blocks of `%s`, so it has no "
                                 "`.%s` of its own",
                                 tensor.param->name, field->name),
                      "index `%s.%s`, or load a tile first", tensor.param->name, field->name);
            return POISON;
        }
    }
    return tensor;
}

Value check_plane(Sema *sema, Value value, const Ast *field) {
    if (value.kind != VALUE_TENSOR)
        value = value_to_tile(sema, value, NULL);
    if (value.kind == VALUE_ERROR)
        return POISON;
    TensorType type = type_of_value(sema, value).tensor;
    int plane = find_plane(sema, &type, field);
    if (plane < 0 || !tensor_is_scaled(&type))
        return plane < 0 ? POISON : value;
    if (value.kind != VALUE_TENSOR && type.element->record) {
        diag_help(sema_error(sema, DIAG_NO_SUCH_PLANE, field->name_span,
                             "a tile of `%s` has no planes of its own", type.element->name),
                  "index the tensor's, as in `%s.%s[...]`", value.op->scaled->access.param->name,
                  field->name);
        return POISON;
    }
    const Format *format = plane_number(&type, plane).format;
    if (type.element->record && format_is_bit_stream(format))
        return FAIL(sema, DIAG_NO_SUCH_PLANE, field->name_span,
                    "`.%s` holds %s, which only its format's body can read", field->name,
                    format->name);
    if (value.kind == VALUE_TENSOR) {
        value = select_plane(sema, value, plane, field);
    } else {
        Op op = {OP_PLANE, .span = field->span, .type = value.op->type, .operands = {value.op},
                 .plane = plane};
        op.type.element = format;
        value.op = op_add(sema, op);
    }
    // The clauses were about the values, and `until` only while they are still quantized.
    if (plane > 0 || type.element->record) {
        value.clauses = (Clauses){0};
    } else if (format->role != ROLE_STORAGE) {
        value.clauses.until = UNTIL_ANY;
        value.clauses.until_span = (Span){0};
    }
    return operand_guard(sema, value, (AstList){0});
}
