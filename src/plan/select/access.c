// Turns an access to a tensor into a Place in one of its planes.
#include "plan/select/lower.h"

#include "ir/multiples.h"

#include <assert.h>

// An index along one dimension of a plane, while it is being worked out.
typedef struct Along {
    Node *base;
    const TileAxis *axis;
    int shift;
    int64_t multiple;       // of the base
    int64_t limit_multiple; // of the count of live entries
} Along;

typedef struct PlaceBuilder {
    Lowering *lowering;
    const Access *access;
    Place *place;
    Shape shape;
    Nodes inputs;
    bool stores;
    Paging paging;
    unsigned straddled, later; // sets of the tensor's dimensions; see load_straddled()
    const RowWords *row;       // or NULL
} PlaceBuilder;

Node *index_first(Lowering *lowering, const Index *index) {
    Node *value = index->value ? lower_value(lowering, index->value, VIA_DIRECT) : NULL;
    Node *start = index->window ? lower_start(lowering, index->window) : NULL;
    if (value && start)
        return node_math(lowering->graph, MATH_ADD, start, value);
    return value ? value : start ? start : node_i32(lowering->graph, 0);
}

static Node *index_positions(Lowering *lowering, const Index *index) {
    const TileAxis *axis = lower_axis(lowering, index->axis);
    Node *first = index_first(lowering, index);
    if (!axis)
        return first;
    Node *position = node_position(lowering->graph, axis, axis->bits);
    return node_math(lowering->graph, MATH_ADD, first, position);
}

// Rounds down, so that a negative index stays outside.
static Node *block_of(Graph *graph, Node *index, int64_t block) {
    if (is_power_of_two(block))
        return node_math(graph, MATH_SHR, index, node_i32(graph, floor_log2(block)));
    Node *negative = node_math(graph, MATH_LT, index, node_i32(graph, 0));
    return node_select(graph, negative, index,
                       node_math(graph, MATH_DIV, index, node_i32(graph, block)));
}

// ceil(extent / block), without overflowing.
static Node *count_blocks(Lowering *lowering, const Extent *extent, int64_t block) {
    Graph *graph = lowering->graph;
    if (block == BLOCK_WHOLE)
        return node_i32(graph, 1);
    Node *length = lower_extent(lowering, extent), *one = node_i32(graph, 1);
    if (block == 1)
        return length;
    return node_math(graph, MATH_ADD,
                     block_of(graph, node_math(graph, MATH_SUB, length, one), block), one);
}

static int64_t divided(int64_t multiple, int64_t block) {
    return multiple % block == 0 ? multiple / block : 1;
}

// The entries of a plane with blocks of `block` that the positions of `index` fall in.
static Along along_blocks(Lowering *lowering, const Index *index, int64_t block) {
    Graph *graph = lowering->graph;
    if (block == BLOCK_WHOLE)
        return (Along){node_i32(graph, 0), .limit_multiple = 1};
    const TileAxis *axis = lower_axis(lowering, index->axis);
    int length = axis ? axis->source->length : 1;
    const Window *window = axis ? axis->source->window : NULL;
    int64_t multiple = index_multiple(lowering->kernel, index);
    int64_t count = window ? count_multiple(lowering->kernel, window) : length;
    Node *first = index_first(lowering, index);
    if (block == 1)
        return (Along){first, axis, 0, multiple, count};
    if (!axis || length <= gcd_i64(multiple, block)) // the tile lies within one block
        return (Along){block_of(graph, first, block), .multiple = 1, .limit_multiple = 1};
    if (is_power_of_two(block) && multiple % block == 0)
        return (Along){block_of(graph, first, block), axis, floor_log2(block),
                       divided(multiple, block), divided(count, block)};
    // Each group of positions that is sure to share a block finds that block for itself.
    Coord groups = axis->bits & ~low_bits(axis->bits, bit_index(gcd_i64(multiple, block)));
    Node *positions = node_math(graph, MATH_ADD, first, node_position(graph, axis, groups));
    return (Along){block_of(graph, positions, block), .multiple = 1, .limit_multiple = 1};
}

// The same for an index of a paged access. An axis adds its whole position, and not only that
// within the page, so the base makes up for it.
static Along along_pages(const PlaceBuilder *builder, const Index *index, int dimension,
                         int64_t block) {
    Lowering *lowering = builder->lowering;
    Graph *graph = lowering->graph;
    const Paging *paging = &builder->paging;
    bool rises = dimension == paging->dimension;
    if (block == BLOCK_WHOLE || (rises && block != 1))
        return along_blocks(lowering, index, block);
    Node *first = at_page_starts(lowering, index_first(lowering, index), paging->page);
    if (!rises)
        return (Along){block == 1 ? first : block_of(graph, first, block), .multiple = 1,
                       .limit_multiple = 1};
    Coord pages = paging->axis->bits & ~paging->page;
    if (paging->limit == 1 << bit_count(paging->page))
        first = node_i32(graph, 0);
    if (pages)
        first = node_math(graph, MATH_SUB, first, node_position(graph, paging->axis, pages));
    const Window *window = paging->axis->source->window;
    return (Along){first, paging->axis, .multiple = 1,
                   window ? count_multiple(lowering->kernel, window)
                          : paging->axis->source->length};
}

// The entries in which each run of `block` positions starts, or the `later` ones after those.
static Along along_straddled(Lowering *lowering, const Index *index, int64_t block, bool later) {
    Graph *graph = lowering->graph;
    const TileAxis *axis = lower_axis(lowering, index->axis);
    Node *base = block_of(graph, index_first(lowering, index), block);
    if (later)
        base = node_math(graph, MATH_ADD, base, node_i32(graph, 1));
    if (axis->source->length <= block)
        return (Along){base, .multiple = 1, .limit_multiple = 1};
    return (Along){base, axis, floor_log2(block), 1, 1};
}

// Whether a tile takes whole runs of an interleaved row, and can be moved just as it is stored.
static bool takes_whole_runs(const Along *along, const Shape *others) {
    return along->axis && !along->base->shape.mask && !shape_has(others, along->axis) &&
           along->multiple % INTERLEAVED_RUN == 0 && along->limit_multiple % INTERLEAVED_RUN == 0 &&
           1 << bit_count(along->axis->core) >= INTERLEAVED_RUN;
}

// Any other finds each element for itself: the low three bits of its position turn by one.
static Along along_interleaved(Lowering *lowering, const Index *index) {
    Graph *graph = lowering->graph;
    static const struct {
        int mask, shift, by;
    } fields[] = {{6, MATH_SHR, 1}, {1, MATH_SHL, 2}};
    Node *position = index_positions(lowering, index);
    Node *stored = node_math(graph, MATH_AND, position, node_i32(graph, -INTERLEAVED_RUN));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        Node *bits = node_math(graph, MATH_AND, position, node_i32(graph, fields[i].mask));
        stored = node_math(graph, MATH_OR, stored,
                           node_math(graph, fields[i].shift, bits, node_i32(graph, fields[i].by)));
    }
    return (Along){stored, .multiple = 1, .limit_multiple = 1};
}

static int add_input(PlaceBuilder *builder, Node *input) {
    VEC_PUSH(builder->lowering->planner->arena, &builder->inputs, input);
    return builder->inputs.count - 1;
}

// Runs lie along the last dimension, and start where they are aligned.
static void describe_runs(PlaceBuilder *builder, const Along *along, const Shape *others) {
    Place *place = builder->place;
    int last = place->plane.rank - 1;
    const Extent *extent = place->param->type.shape[plane_source(&place->plane, last)];
    int64_t block = place->plane.block[plane_source(&place->plane, last)];
    bool dense = along->axis && !shape_has(others, along->axis);
    bool swizzled = place->plane.layout == PLANE_SWIZZLED;
    int64_t longest = swizzled ? 4 : VECTOR_BYTES * 8;
    place->longest_run = dense ? gcd_i64(along->multiple, longest) : 1;
    place->limit_multiple = along->limit_multiple;
    place->row_multiple = block == 1 ? extent_multiple(builder->lowering->kernel, extent) : 1;
    if (place->at[last].extent >= 0 && block != BLOCK_WHOLE) {
        int64_t entries = divided(extent_multiple(builder->lowering->kernel, extent), block);
        place->limit_multiple = gcd_i64(gcd_i64(place->limit_multiple, entries), along->multiple);
    }
    int bits = place->plane.format->bits;
    if (dense && along->axis->traffic.by_sectors && !builder->stores && bits >= 16 &&
        (!last || place->row_multiple * bits % (SECTOR_BYTES * 8) == 0))
        place->alignment = SECTOR_BYTES;
    // Asking more of a row than its known length gives would keep dense tensors off the fast entry.
    if (extent->kind == EXTENT_CONSTANT && block != BLOCK_WHOLE && !swizzled && last)
        place->alignment =
            gcd_i64(ceil_div(ceil_div(extent->value, block) * bits, 8), place->alignment);
}

static void add_subscript(PlaceBuilder *builder, int plane, int dimension) {
    Lowering *lowering = builder->lowering;
    Place *place = builder->place;
    int source = plane_source(&place->plane, dimension);
    assert(source >= 0 && source < MAX_RANK);
    bool is_last = dimension == place->plane.rank - 1;
    Index plain = plain_index(&builder->access->indices[source]);
    const Index *index = &plain;
    const Extent *extent = place->param->type.shape[source];
    int64_t block = place->plane.block[source];
    // An access to one plane counts that plane's entries, not the tensor's positions.
    bool raw = builder->access->plane != ALL_PLANES;
    bool paged = builder->paging.axis && index->value && index->value->type.rank > 0;
    bool later = builder->later >> source & 1;
    Along along = builder->straddled >> source & 1 ? along_straddled(lowering, index, block, later)
                  : paged ? along_pages(builder, index, source, raw ? 1 : block)
                          : along_blocks(lowering, index, raw ? 1 : block);
    if (is_last && place->plane.layout == PLANE_INTERLEAVED &&
        !takes_whole_runs(&along, &builder->shape))
        along = along_interleaved(lowering, index);
    bool inside = raw && block != 1 ? !index->window && !builder->access->indices[source].value
                                    : block == BLOCK_WHOLE || index_is_inside(index, extent);
    inside |= paged && along.axis && block == 1 && builder->paging.limit &&
              extent->kind == EXTENT_CONSTANT && builder->paging.limit <= extent->value;
    Subscript *at = &place->at[dimension];
    *at = (Subscript){add_input(builder, along.base),
                      -1,
                      along.axis,
                      along.shift,
                      find_argument(lowering->planner->interface, ARGUMENT_STRIDE, place->param,
                                    plane, dimension),
                      along.multiple};
    if (!inside || later)
        at->extent = add_input(builder, count_blocks(lowering, extent, block));
    builder->shape = shape_union(&builder->shape, &along.base->shape);
    if (is_last) {
        describe_runs(builder, &along, &builder->shape);
        if (place->plane.layout == PLANE_SWIZZLED || builder->stores)
            place->columns = add_input(builder, count_blocks(lowering, extent, block));
    }
    int length = along.axis ? along.axis->source->length : 0;
    if (length && block == 1 && length == along.axis->span &&
        (along.limit_multiple == length ||
         (!paged && index_ends_on(lowering->kernel, index, length, extent)) ||
         index_runs_to_edge(index, extent)))
        place->clipped |= along.axis->bits;
    // So is the padding of a whole dimension, such as heads of 72.
    if (length && block == 1 && !index->window && !index->value &&
        extent->kind == EXTENT_CONSTANT && extent->value <= length)
        place->clipped |= along.axis->bits;
    if (along.axis)
        shape_add(&builder->shape, along.axis,
                  along.axis->bits & ~low_bits(along.axis->bits, along.shift));
}

// Whole records are live or dead, so no run is ever cut.
static void add_spread_row(PlaceBuilder *builder) {
    const RowWords *row = builder->row;
    Place *place = builder->place;
    Subscript *at = &place->at[place->plane.rank - 1];
    *at = (Subscript){add_input(builder, row->first), -1, row->axis, row->shift, -1, row->multiple};
    if (row->limit)
        at->extent = add_input(builder, row->limit);
    place->longest_run = place->limit_multiple = (int)gcd_i64(row->multiple, VECTOR_BYTES * 8);
    place->row_multiple = 1;
    place->alignment = row->alignment;
    place->strides = row->strides;
    builder->shape = shape_union(&builder->shape, &row->first->shape);
    if (!row->axis)
        return;
    shape_add(&builder->shape, row->axis, row->axis->bits & ~low_bits(row->axis->bits, row->shift));
    place->clipped |= row->strides ? 0 : row->axis->bits; // the tile is within one record
}

// TMA counts a plane's own entries, or bytes of packed ones.
static void view_as_words(Place *place, const RowWords *row) {
    place->companion = row->shift > 0 || row->strides || row->limit ||
                       (row->format != place->plane.format && row->format->bits > 8);
    place->plane.format = row->format;
    place->plane.block[place->plane.rank - 1] = 1 << row->shift;
}

static void build_place(PlaceBuilder *builder, int plane) {
    Planner *planner = builder->lowering->planner;
    const Param *param = builder->access->param;
    Plane planes[MAX_PLANES];
    tensor_planes(&param->type, planes);
    builder->place = ARENA_NEW(planner->arena, Place);
    *builder->place = (Place){param,
                              planes[plane],
                              find_argument(planner->interface, ARGUMENT_POINTER, param, plane, 0),
                              .access = builder->access,
                              .guard = -1,
                              .longest_run = 1,
                              .alignment = VECTOR_BYTES,
                              .limit_multiple = 1};
    builder->place->written = builder->lowering->written[param->index];
    builder->place->companion = builder->access->plane == ALL_PLANES && plane > 0;
    builder->place->unit = is_power_of_two(planes[plane].format->bits)
                               ? (int)max_i64(planes[plane].format->bits / 8, 1)
                               : 1;
    if (builder->row)
        view_as_words(builder->place, builder->row);
    bool is_spread = builder->row && builder->row->first;
    for (int dimension = 0; dimension < planes[plane].rank - is_spread; dimension++)
        add_subscript(builder, plane, dimension);
    if (is_spread)
        add_spread_row(builder);
}

static Node *finish(PlaceBuilder *builder, NodeKind kind) {
    Node *node = node_new(builder->lowering->graph, kind, builder->place->plane.format,
                          &builder->shape, builder->inputs.count, builder->inputs.items);
    node->place = builder->place;
    return node;
}

Node *load_straddled(Lowering *lowering, const Op *op, int plane, unsigned straddled,
                     unsigned later) {
    PlaceBuilder builder = {lowering, &op->access, .paging = find_paging(lowering, &op->access),
                            .straddled = straddled, .later = later};
    const TensorType *type = &op->access.param->type;
    Plane planes[MAX_PLANES];
    tensor_planes(type, planes);
    // Pages are never a plane's dense dimension, which they would be in a transposed one.
    if (planes[plane].rank > 0 &&
        plane_source(&planes[plane], planes[plane].rank - 1) != type->rank - 1)
        builder.paging = (Paging){0};
    build_place(&builder, plane);
    builder.place->page = builder.paging.page;
    builder.place->no_pages = builder.paging.obstacle;
    return finish(&builder, NODE_LOAD);
}

Node *load_row_words(Lowering *lowering, const Op *op, const RowWords *row) {
    PlaceBuilder builder = {lowering, &op->access, .row = row};
    build_place(&builder, row->plane);
    return finish(&builder, NODE_LOAD);
}

Node *load_plane(Lowering *lowering, const Op *op, int plane) {
    return load_straddled(lowering, op, plane, 0, 0);
}

static bool has_input_in(const Node *node, const Region *region) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->site.region == region)
            return true;
    return false;
}

// It is masked as any load is, so it does no harm where the loop then takes no step.
void hoist_invariant(const Lowering *lowering, const Op *op, Node *load) {
    bool is_small = op->type.rank == 0 || load->place->plane.role == PLANE_TENSOR_SCALE ||
                    (op->type.rank == 1 && lowering->ops[op->id].is_index);
    while (is_small && !load->place->written && load->site.region->op->kind == OP_FOR &&
           !has_input_in(load, load->site.region)) {
        load->site = lowering->ops[load->site.region->op->id].site;
        load->site.position--;
    }
}

Node *lower_arrival(Lowering *lowering, const Op *op) {
    PlaceBuilder builder = {lowering, &op->access};
    for (int i = 0; i < op->operand_count; i++)
        add_input(&builder, lower_value(lowering, op->operands[i], VIA_DIRECT));
    build_place(&builder, 0);
    builder.place->written = true;
    Node *node = finish(&builder, NODE_ARRIVE);
    node->format = op->type.element;
    node->runs.piece_bytes = builder.place->plane.format->bits / 8;
    return node;
}

// The axis whose positions a place counts as they are stored, if that is not their own order.
static const TileAxis *interleaved_axis(const Place *place) {
    return place->plane.layout == PLANE_INTERLEAVED ? place_inner(place) : NULL;
}

Node *in_own_order(Lowering *lowering, const Place *place, Node *tile) {
    const TileAxis *axis = interleaved_axis(place);
    return axis ? node_interleave(lowering->graph, tile, axis, false) : tile;
}

bool load_is_clean(const Node *load, const TileAxis *axis) {
    const Place *place = load->place;
    if ((load->shape.mask & axis->bits) != axis->bits)
        return false;
    return axis != place_inner(place) || place->limit_multiple * load->format->bits % 8 == 0;
}

// Writers own whole bytes: nothing is read, changed and written back.
static void check_whole_bytes(Lowering *lowering, const Op *op, const Place *place) {
    bool interleaved = place->plane.layout == PLANE_INTERLEAVED;
    int run = interleaved ? INTERLEAVED_RUN : whole_byte_run(place->plane.format->bits);
    if (run == 1 || place->plane.rank == 0)
        return;
    int last = plane_source(&place->plane, place->plane.rank - 1);
    assert(last >= 0 && last < MAX_RANK);
    Index index = plain_index(&op->access.indices[last]);
    bool whole_row = place->plane.block[last] == 1 &&
                     index_ends_on(lowering->kernel, &index, run, place->param->type.shape[last]);
    if (place->longest_run >= run && (whole_row || place->limit_multiple % run == 0))
        return;
    Diagnostic *error = diag_report(lowering->planner->diags, DIAG_SPLIT_BYTE, op->span,
                                    "this store could split a byte of `%s` between two writers",
                                    place->param->name);
    diag_note(error, "%s is packed: only groups of %d values fill whole bytes",
              place->plane.format->name, run);
    diag_help(error, "index the %s with a window over all of it, `by` a multiple of %d",
              last == place->plane.rank - 1 ? "last dimension" : "last dimension but one", run);
}

Node *store_plane(Lowering *lowering, const Op *op, int plane, Node *value, Node *guard) {
    PlaceBuilder builder = {lowering, &op->access};
    builder.stores = true;
    add_input(&builder, value);
    build_place(&builder, plane);
    const TileAxis *axis = interleaved_axis(builder.place);
    if (axis)
        builder.inputs.items[0] = node_interleave(
            lowering->graph, node_broadcast(lowering->graph, value, &builder.shape), axis, true);
    if (guard)
        builder.place->guard = add_input(&builder, guard);
    builder.place->atomic = op->kind == OP_ATOMIC ? op : NULL;
    check_whole_bytes(lowering, op, builder.place);
    Node *store = finish(&builder, NODE_STORE);
    VEC_PUSH(lowering->planner->arena, &lowering->planner->effects, store);
    return store;
}

Node *access_inside(Lowering *lowering, const Op *op) {
    Graph *graph = lowering->graph;
    Node *inside = NULL;
    for (int dimension = 0; dimension < op->access.rank; dimension++) {
        const Index *index = &op->access.indices[dimension];
        const Extent *extent = op->access.param->type.shape[dimension];
        if (index_is_inside(index, extent))
            continue;
        Node *position = node_convert(graph, index_positions(lowering, index), FORMAT(U32));
        Node *length = node_convert(graph, lower_extent(lowering, extent), FORMAT(U32));
        Node *here = node_math(graph, MATH_LT, position, length);
        inside = inside ? node_math(graph, MATH_AND, inside, here) : here;
    }
    return inside;
}
