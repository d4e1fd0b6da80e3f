// Instances that pass through shared memory: stages with their fetches, and changes of layout.
#include "plan/planner.h"

enum { LEAST_COPY_BYTES = 4 };

static Buffer *new_buffer(Planner *planner, const Buffer *contents) {
    Buffer *buffer = arena_copy(planner->arena, contents, sizeof(Buffer));
    VEC_PUSH(planner->arena, &planner->grid->buffers, buffer);
    return buffer;
}

// A buffer for `node` that gives each element whole bytes.
static Buffer unpacked_buffer(const Node *node, const TileAxis *inner, const char *name) {
    Buffer buffer = {name, node->span, node->format, node->shape,
                     .slot_bits = max_i64(node->format->bits, 8)};
    buffer_set_chunk(&buffer, inner, INT32_MAX);
    return buffer;
}

// wmma reads rows that are dense along either side of its fragment. Returns the dense side.
static const TileAxis *fit_opaque(const Shape *shape, const Layout *layout, const TileAxis *inner,
                                  const TileAxis **rows) {
    bool down = inner && inner->bits & layout->rows;
    *rows = shape_axis_of(shape, down ? layout->columns : layout->rows);
    return shape_axis_of(shape, down ? layout->rows : layout->columns);
}

static int run_along(const Layout *layout, const Shape *shape, const TileAxis *axis) {
    return layout->opaque ? 0 : bit_count(layout_run(layout, shape_core(shape) & axis->bits));
}

// The axis along which the two layouts hold the longest runs, counting the reader's for more.
static const TileAxis *densest_axis(const Node *source, const Layout *to) {
    const TileAxis *best = NULL;
    int most = -1, in_vector = floor_log2(VECTOR_BYTES * 8 / max_i64(source->format->bits, 8));
    for (int i = 0; i < source->shape.rank; i++) {
        const TileAxis *axis = source->shape.axes[i];
        int score = 3 * min_i64(run_along(to, &source->shape, axis), in_vector) +
                    2 * min_i64(run_along(&source->layout, &source->shape, axis), in_vector);
        if (to->thread[0] & axis->bits) // lanes that read neighbours can use ldmatrix
            score += 4;
        if (score >= most) {
            best = axis;
            most = score;
        }
    }
    return best;
}

Node *move_relayout(Planner *planner, Node *source, const Layout *layout, const Register *origin) {
    const Layout *from = &source->layout;
    const TileAxis *inner = densest_axis(source, layout), *rows = NULL;
    if (from->opaque || layout->opaque)
        inner = fit_opaque(&source->shape, from->opaque ? from : layout, inner, &rows);
    Buffer draft = unpacked_buffer(source, inner, "scratch");
    Buffer *buffer = new_buffer(planner, &draft);
    bool stmatrix = target_has(planner->program->target, FEATURE_STMATRIX) &&
                    !(origin && origin->source->clauses.store == STORE_MANUAL);
    buffer->opaque_rows = rows;
    buffer->read_count = 1;
    buffer->write = buffer_move(buffer, from, stmatrix);
    buffer->reads[0] = buffer_move(buffer, layout, layout->method != LOAD_MANUAL);
    // A chunk wider than anyone's vector would only take bank bits from the swizzle.
    if (buffer->write.kind == MOVE_VECTOR && buffer->reads[0].kind == MOVE_VECTOR) {
        buffer_set_chunk(buffer, inner,
                         1 << max_i64(buffer->write.value_count, buffer->reads[0].value_count));
        buffer->write = buffer_move(buffer, from, false);
        buffer->reads[0] = buffer_move(buffer, layout, false);
    }
    buffer_note_user(buffer, from);
    buffer_note_user(buffer, layout);

    Node *node =
        node_new(&planner->graph, NODE_RELAYOUT, source->format, &source->shape, 1, &source);
    node->site = source->site;
    node->span = source->span;
    node->buffer = buffer;
    node->move = buffer->reads[0];
    node->origin = origin;
    return add_instance(planner, node, layout);
}

static const Node *first_load(const Node *node) {
    while (node->kind != NODE_LOAD && node_is_pure(node) && node->input_count > 0)
        node = node->inputs[node->kind == NODE_MATH && node->math == MATH_SELECT];
    return node->kind == NODE_LOAD ? node : NULL;
}

static const char *stage_name(Planner *planner, const Node *value) {
    const Node *load = first_load(value);
    if (!load)
        return "tile";
    const Place *place = load->place;
    if (load != value)
        return arena_printf(planner->arena, "%s as %s", place->param->name, value->format->name);
    if (!place->param->type.scale_count)
        return place->param->name;
    return arena_printf(planner->arena, "%s.%s", place->param->name, place->plane.name);
}

// An asynchronous copy of the load's bytes; or NULL if its runs are too short for one.
static Node *copy_stage(Planner *planner, const Node *load, Buffer *buffer) {
    const TileAxis *inner = place_inner(load->place);
    int run = min_i64(load->place->longest_run, VECTOR_BYTES * 8 / slot_bits(load->format));
    Layout layout = layout_coalesced(&load->shape, inner, run, run, planner->grid->thread_bits);
    if (runs_in(load, &layout).piece_bytes < LEAST_COPY_BYTES)
        return NULL;
    Node *stage = instance_like(planner, load, &layout);
    stage->kind = NODE_STAGE;
    settle_runs(planner, stage);
    buffer->packed = true;
    buffer->slot_bits = slot_bits(load->format);
    buffer_set_chunk(buffer, inner, INT32_MAX);
    buffer->write = buffer_move(buffer, &layout, false);
    buffer->write.value_count = bit_count(stage->runs.bits);
    return stage;
}

static Node *computed_stage(Planner *planner, Node *value, Buffer *buffer) {
    Layout layout = plain_layout(planner, value);
    Node *source = instance_of(planner, value, &layout);
    Node *stage = node_new(&planner->graph, NODE_STAGE, value->format, &value->shape, 1, &source);
    buffer->write = buffer_move(buffer, &layout, false);
    return add_instance(planner, stage, &layout);
}

static Node *stage_of(Planner *planner, Node *shared, const TileAxis *inner, const TileAxis *rows) {
    VEC_FOR (stage, &shared->stagings)
        if ((*stage)->inner == inner && (*stage)->buffer->opaque_rows == rows)
            return *stage;
    Node *value = shared->inputs[0], *stage = NULL;
    Buffer draft = unpacked_buffer(shared, inner, stage_name(planner, value));
    Buffer *buffer = new_buffer(planner, &draft);
    buffer->opaque_rows = rows;
    if (value->kind == NODE_LOAD && inner == shared->inner)
        stage = copy_stage(planner, value, buffer);
    if (!stage)
        stage = computed_stage(planner, value, buffer);
    stage->site = shared->site;
    stage->span = shared->span;
    stage->inner = inner;
    stage->buffer = buffer;
    buffer_note_user(buffer, &stage->layout);
    VEC_PUSH(planner->arena, &shared->stagings, stage);
    return stage;
}

Node *move_fetch(Planner *planner, Node *shared, const Layout *layout) {
    const TileAxis *inner = shared->inner, *rows = NULL;
    Buffer draft = unpacked_buffer(shared, inner, NULL);
    if (layout->opaque)
        inner = fit_opaque(&shared->shape, layout, inner, &rows);
    // What a stated ldmatrix cannot transpose is transposed on the way into the stage.
    if (layout->method == LOAD_LDMATRIX && buffer_move(&draft, layout, true).kind == MOVE_VECTOR)
        inner = shape_axis_of(&shared->shape, layout->thread[0]);
    Node *stage = stage_of(planner, shared, inner, rows);
    Buffer *buffer = stage->buffer;

    Node *fetch = node_new(&planner->graph, NODE_FETCH, shared->format, &shared->shape, 1, &stage);
    fetch->site = shared->site;
    fetch->span = shared->span;
    fetch->buffer = buffer;
    fetch->move = buffer_move(buffer, layout, layout->method != LOAD_MANUAL);
    if (buffer->read_count < (int)COUNT_OF(buffer->reads))
        buffer->reads[buffer->read_count++] = fetch->move;
    buffer_note_user(buffer, layout);
    return add_instance(planner, fetch, layout);
}
