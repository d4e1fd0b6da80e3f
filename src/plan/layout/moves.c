// Instances that pass through shared memory: stages with their fetches, and changes of layout.
#include "plan/planner.h"

enum { LEAST_COPY_BYTES = 4, MOST_LONE_WARP_COPIES = 8 };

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

// Arranges a buffer for an instruction that reads plain rows along either side of `layout`.
static void fit_opaque(Buffer *buffer, const Layout *layout, const TileAxis *inner) {
    const Shape *shape = &buffer->shape;
    bool down = inner && inner->bits & layout->rows;
    // A descriptor transposes only 16-bit elements or bytes, in rows of at least 32 bytes.
    int bits = buffer->format->bits;
    if (layout->opaque == OPAQUE_DESCRIPTOR)
        down = down && (bits == 16 || (bits == 8 && layout->transposes_bytes)) &&
               bits << bit_count(inner->core) >= 2 * VECTOR_BYTES * 8;
    buffer->arrangement = layout->opaque == OPAQUE_DESCRIPTOR ? ARRANGE_SLABS : ARRANGE_PADDED_ROWS;
    shape_add(&buffer->axes, shape_axis_of(shape, down ? layout->rows : layout->columns), 0);
    shape_add(&buffer->axes, shape_axis_of(shape, down ? layout->columns : layout->rows), 0);
    buffer->axes = shape_union(&buffer->axes, shape);
    buffer_set_chunk(buffer, buffer->axes.axes[0], INT32_MAX);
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

static Buffer scratch_buffer(const Planner *planner, const Node *source, const Layout *layout,
                             const Register *origin, const TileAxis *inner, bool keep_chunk) {
    const Layout *from = &source->layout;
    Buffer buffer = unpacked_buffer(source, inner, "scratch");
    if (from->opaque || layout->opaque)
        fit_opaque(&buffer, from->opaque ? from : layout, inner);
    bool stmatrix = target_has(planner->program->target, FEATURE_STMATRIX) &&
                    bit_count(layout_lane_bits(from)) == LANE_BITS &&
                    !(origin && origin->source->clauses.store == STORE_MANUAL);
    buffer.read_count = 1;
    buffer.write = buffer_move(&buffer, from, stmatrix);
    buffer.reads[0] = buffer_move(&buffer, layout, layout->method != LOAD_MANUAL);
    // A chunk wider than anyone's vector would only take bank bits from the swizzle.
    if (!keep_chunk && buffer.write.kind == MOVE_VECTOR && buffer.reads[0].kind == MOVE_VECTOR) {
        buffer_set_chunk(&buffer, inner,
                         1 << max_i64(buffer.write.value_count, buffer.reads[0].value_count));
        buffer.write = buffer_move(&buffer, from, false);
        buffer.reads[0] = buffer_move(&buffer, layout, false);
    }
    buffer_note_user(&buffer, from);
    buffer_note_user(&buffer, layout);
    return buffer;
}

static bool must_conflict(const Buffer *scratch) {
    return scratch->arrangement == ARRANGE_FREELY &&
           (buffer_must_conflict(scratch, &scratch->write) ||
            buffer_must_conflict(scratch, scratch->reads));
}

static Node *relayout(Planner *planner, Node *source, const Layout *layout, const Register *origin,
                      const Buffer *scratch) {
    Buffer *buffer = new_buffer(planner, scratch);
    Node *node =
        node_new(&planner->graph, NODE_RELAYOUT, source->format, &source->shape, 1, &source);
    node->site = source->site;
    node->span = source->span;
    node->buffer = buffer;
    node->move = buffer->reads[0];
    node->origin = origin;
    return add_instance(planner, node, layout);
}

Node *move_relayout(Planner *planner, Node *source, const Layout *layout, const Register *origin) {
    Buffer best =
        scratch_buffer(planner, source, layout, origin, densest_axis(source, layout), false);
    for (int i = 0; i < source->shape.rank && must_conflict(&best); i++) {
        Buffer other =
            scratch_buffer(planner, source, layout, origin, source->shape.axes[i], false);
        best = must_conflict(&other) ? best : other;
    }
    return relayout(planner, source, layout, origin, &best);
}

Node *move_to_store(Planner *planner, Node *source, const Layout *layout, const Node *store) {
    const Register *origin = store->inputs[0]->origin;
    Buffer scratch =
        scratch_buffer(planner, source, layout, origin, place_inner(store->place), true);
    Node *node = relayout(planner, source, layout, origin, &scratch);
    node->site = store->site;
    node->absorbed = true;
    node->buffer->name = store->place->param->name;
    return node;
}

// Plain rows along the gathered axis make an index a multiple of the element's size.
Node *move_gather(Planner *planner, const Node *gather, const Layout *layout) {
    Layout home = plain_layout(planner, gather->inputs[0]);
    Node *source = instance_of(planner, gather->inputs[0], &home);
    Node *index = instance_of(planner, gather->inputs[1], layout);
    const TileAxis *axis = shape_axis_of(&source->shape, gather->scanned);
    Buffer buffer = unpacked_buffer(source, axis, "scratch");
    buffer.chunk_bits = (int)min_i64(buffer.chunk_bits, bit_count(axis->core));
    buffer.arrangement = ARRANGE_PADDED_ROWS;
    shape_add(&buffer.axes, axis, 0);
    buffer.axes = shape_union(&buffer.axes, &source->shape);
    buffer.write = buffer_move(&buffer, &source->layout, false);
    Layout rows = layout_project(layout, source->shape.mask & ~axis->bits);
    buffer.read_count = 1;
    buffer.reads[0] = buffer_move(&buffer, &rows, false);
    buffer.reads[0].value_count = 0;
    buffer_note_user(&buffer, &source->layout);
    buffer_note_user(&buffer, &rows);
    Node *node = node_clone(&planner->graph, gather);
    node->kind = NODE_RELAYOUT;
    node->inputs[0] = source;
    node->inputs[1] = index;
    node->buffer = new_buffer(planner, &buffer);
    node->move = buffer.reads[0];
    return add_instance(planner, node, layout);
}

const Node *first_load(const Node *node) {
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
    if (!tensor_is_scaled(&place->param->type))
        return place->param->name;
    return arena_printf(planner->arena, "%s.%s", place->param->name, place->plane.name);
}

static void keep_packed(Buffer *buffer, const TileAxis *inner) {
    buffer->packed = true;
    buffer->slot_bits = buffer->widened ? 8 : slot_bits(buffer->format);
    // Elements that are copied one by one can go wherever the reader wants them.
    if (inner && buffer->arrangement != ARRANGE_SCALE_TILES)
        buffer_set_chunk(buffer, inner, INT32_MAX);
}

// A stage whose copy needs only to know where the tile starts.
static Node *bulk_stage(Planner *planner, const Node *load, Buffer *buffer) {
    Node **inputs = ARENA_ARRAY(planner->arena, Node *, load->input_count);
    for (int i = 0; i < load->input_count; i++)
        inputs[i] = instance_of(planner, load->inputs[i], &(Layout){0});
    Node *stage = node_new(&planner->graph, NODE_STAGE, load->format, &load->shape,
                           load->input_count, inputs);
    stage->place = load->place;
    keep_packed(buffer, place_inner(load->place));
    buffer->write.kind = MOVE_DESCRIPTOR;
    return add_instance(planner, stage, &(Layout){.opaque = OPAQUE_DESCRIPTOR});
}

static Node *tiles_stage(Planner *planner, const Node *load, Buffer *buffer) {
    Node *stage = bulk_stage(planner, load, buffer);
    stage->whole_tiles = true;
    require_alignment(planner, load->place, VECTOR_BYTES);
    return stage;
}

// A stage that TMA fills; or NULL, having noted why not.
static Node *tma_stage(Planner *planner, const Node *load, Buffer *buffer) {
    Place *place = load->place;
    static const Obstacle pads = {"the `cmma` leaf needs padded rows, which it cannot write"};
    place->no_tma = buffer->arrangement == ARRANGE_PADDED_ROWS
                        ? &pads
                        : tma_obstacle(planner, load, buffer->widened);
    if (place->no_tma || (buffer->widened && !buffer->arrangement) ||
        place->delivery == DELIVERY_STRIDED || (!place->delivery && load->shape.rank < 2))
        return NULL;
    Node *stage = bulk_stage(planner, load, buffer);
    stage->boxes = tma_prepare(planner, load, buffer);
    return stage;
}

// The warp that issues TMA can make a few copies too, which saves waking three more.
static bool suits_lone_warp(Planner *planner, const Node *load, const Layout *layout) {
    Coord pieces = load->shape.mask & ~layout_thread_bits(layout) & ~runs_in(load, layout).bits;
    int64_t copies = planner->lone_warp_copies + ((int64_t)1 << min_i64(bit_count(pieces), 32));
    if (!load->place->companion || copies > MOST_LONE_WARP_COPIES)
        return false;
    planner->lone_warp_copies = (int)copies;
    return true;
}

static Node *copy_in_layout(Planner *planner, const Node *load, Buffer *buffer,
                            const Layout *layout) {
    Node copy = *load;
    copy.kind = NODE_STAGE;
    Node *stage = instance_like(planner, &copy, layout);
    settle_runs(planner, stage);
    buffer->write = buffer_move(buffer, layout, false);
    buffer->write.value_count = bit_count(stage->runs.bits);
    buffer->copied = true;
    return stage;
}

// Each row that a thread copies from takes a pointer, and of a gather an index too. So threads keep
// to 128 bytes of a long row, and reach the rest of it by constant offsets.
static Layout copying_layout(const Node *load, int run, int thread_bits) {
    const TileAxis *inner = place_inner(load->place);
    Shape slab = load->shape;
    int slab_bits = floor_log2(BANK_ROW_BYTES * 8 / slot_bits(load->format));
    Coord along = inner ? slab.mask & inner->bits : 0, beyond = along & ~low_bits(along, slab_bits);
    if ((node_gathers(load) || bit_count(beyond) > 1) &&
        bit_count(shape_core(&slab) & ~beyond) >= thread_bits + floor_log2(run))
        slab.mask &= ~beyond;
    return layout_coalesced(&slab, inner, run, run, thread_bits);
}

// An asynchronous copy of the load's bytes; or NULL if its runs are too short for one.
static Node *copy_stage(Planner *planner, const Node *load, Buffer *buffer, bool by_producer) {
    int thread_bits = by_producer ? WARPGROUP_BITS : spreading_bits(planner->grid);
    const TileAxis *inner = place_inner(load->place);
    int run = min_i64(load->place->longest_run,
                      VECTOR_BYTES * 8 / (buffer->widened ? 8 : slot_bits(load->format)));
    Layout layout = copying_layout(load, run, thread_bits);
    if (buffer->arrangement == ARRANGE_SCALE_TILES) {
        layout = scale_tile_layout(buffer, thread_bits);
        load->place->longest_run = min_i64(run, SCALE_TILE_BLOCKS);
    } else if (by_producer) {
        Layout lone = layout_coalesced(&load->shape, inner, run, run, LANE_BITS);
        layout = suits_lone_warp(planner, load, &lone) ? lone : layout;
    }
    Runs runs = runs_in(load, &layout);
    // Fields are short of alignment for good. Were a thread to copy several pieces of one run, each
    // request would touch every sector and a quarter of the banks.
    int piece = runs.piece_bytes * 8 / slot_bits(load->format);
    const Format *element = load->place->param->type.element;
    if ((element->record || format_is_bit_stream(element)) &&
        runs.piece_bytes >= LEAST_COPY_BYTES && piece < run) {
        layout = copying_layout(load, piece, thread_bits);
        runs = runs_in(load, &layout);
    }
    if (runs.piece_bytes < LEAST_COPY_BYTES ||
        (buffer->widened && 1 << bit_count(runs.bits) != VECTOR_BYTES))
        return NULL;
    keep_packed(buffer, inner);
    return copy_in_layout(planner, load, buffer, &layout);
}

// Threads pack whole chunks of a packed buffer.
static Layout writing_layout(const Planner *planner, const Node *value, const Buffer *buffer,
                             int thread_bits) {
    if (buffer->arrangement == ARRANGE_SCALE_TILES)
        return scale_tile_layout(buffer, thread_bits);
    if (buffer->packed) {
        Shape chunks = value->shape;
        chunks.mask &= ~low_bits(buffer->axes.axes[0]->bits, buffer->chunk_bits);
        int run = value->inner == buffer->axes.axes[0] ? 1 : whole_byte_run(value->format->bits);
        Layout layout = layout_coalesced(&chunks, value->inner, run, run, thread_bits);
        layout.direct = true;
        return layout;
    }
    Layout layout = plain_layout(planner, value);
    for (int i = thread_bits; i < THREAD_BITS; i++)
        layout.thread[i] = 0;
    return layout;
}

static Node *written_stage(Planner *planner, Node *source, Buffer *buffer, const Layout *layout) {
    Node *stage = node_new(&planner->graph, NODE_STAGE, source->format, &source->shape, 1, &source);
    buffer->write = buffer_move(buffer, layout, false);
    return add_instance(planner, stage, layout);
}

static Node *computed_stage(Planner *planner, Node *value, Buffer *buffer, int thread_bits) {
    Layout layout = writing_layout(planner, value, buffer, thread_bits);
    return written_stage(planner, instance_of(planner, value, &layout), buffer, &layout);
}

// A stage that is filled for several steps at once; or NULL if that would gain nothing.
static Node *coalesced_stage(Planner *planner, Node *shared, Buffer *buffer, bool by_producer) {
    const Node *load = shared->inputs[0];
    int thread_bits = by_producer ? WARPGROUP_BITS : spreading_bits(planner->grid);
    if (!buffer->arrangement && !buffer->widened)
        buffer->coalesced_bits = coalescing_bits(planner, shared, thread_bits);
    if (!buffer->coalesced_bits)
        return NULL;
    Layout layout = coalescing_layout(load, buffer->coalesced_bits, thread_bits);
    Layout lone = coalescing_layout(load, buffer->coalesced_bits, LANE_BITS);
    bool copies = runs_in(load, &layout).piece_bytes >= LEAST_COPY_BYTES;
    if (copies && by_producer && suits_lone_warp(planner, load, &lone))
        layout = lone;
    if (copies)
        keep_packed(buffer, NULL);
    buffer_set_chunk(buffer, shared->inner, slot_skew(buffer) * 8 / buffer->slot_bits);
    Node *first = copies ? copy_in_layout(planner, load, buffer, &layout)
                         : instance_like(planner, load, &layout);
    settle_runs(planner, first);
    Node *stage = copies ? first : written_stage(planner, first, buffer, &layout);
    first->coalesced_bits = stage->coalesced_bits = (int8_t)buffer->coalesced_bits;
    return stage;
}

// Threads read slabs as well as they do any arrangement, so a buffer may become slabs for a later
// reader.
static bool adapt(Buffer *buffer, const Buffer *draft) {
    if (buffer->widened != draft->widened)
        return false;
    if (!buffer->arrangement && draft->arrangement == ARRANGE_SLABS && !buffer->coalesced_bits &&
        buffer->format->bits >= 8) {
        buffer->arrangement = ARRANGE_SLABS;
        buffer->axes = draft->axes;
    }
    if (!draft->arrangement)
        return !buffer->arrangement || buffer->arrangement == ARRANGE_SLABS;
    return buffer->arrangement == draft->arrangement && buffer->axes.axes[1] == draft->axes.axes[1];
}

// `draft` is the buffer that the reader needs, dense along `inner`.
static Node *stage_of(Planner *planner, Node *shared, const TileAxis *inner, const Buffer *draft) {
    VEC_FOR (item, &shared->stagings)
        if ((*item)->inner == inner && adapt((*item)->buffer, draft))
            return *item;
    Node *value = shared->inputs[0], *stage = NULL;
    Buffer *buffer = new_buffer(planner, draft);
    bool by_producer = planner->grid->tma != TMA_NONE && node_runs_ahead(shared);
    bool copies = value->kind == NODE_LOAD && inner == shared->inner;
    int thread_bits = by_producer ? WARPGROUP_BITS : spreading_bits(planner->grid);
    static const Obstacle transposes = {
        "it cannot transpose, nor can this leaf's read; `leaf: mma(manual)` can",
        "store the tensor with its contracted axis last"};
    if (value->kind == NODE_LOAD && !copies)
        value->place->no_tma = &transposes;
    if (copies && by_producer)
        stage =
            (loads_whole_tiles(value, buffer) ? tiles_stage : tma_stage)(planner, value, buffer);
    if (copies && !stage)
        stage = coalesced_stage(planner, shared, buffer, by_producer);
    if (copies && !stage)
        stage = copy_stage(planner, value, buffer, by_producer);
    if (!stage)
        stage = computed_stage(planner, value, buffer, thread_bits);
    stage->site = shared->site;
    stage->span = shared->span;
    stage->inner = inner;
    stage->by_producer = by_producer;
    stage->buffer = buffer;
    buffer_note_user(buffer, &stage->layout);
    VEC_PUSH(planner->arena, &shared->stagings, stage);
    return stage;
}

// A part of a tile reaches only its own bits, and never the padding of the axes that it cuts.
static Move note_read(Buffer *buffer, const Node *part, const Layout *layout) {
    Buffer seen = *buffer;
    seen.shape = part->shape;
    Move move = buffer_move(&seen, layout, layout->method != LOAD_MANUAL);
    move.corner = part->corner;
    Coord uncut = 0;
    for (int i = 0; i < part->shape.rank; i++) {
        Coord bits = part->shape.axes[i]->bits;
        uncut |= buffer->shape.mask & bits & ~part->shape.mask ? 0 : bits;
    }
    Layout reaching = layout_project(layout, uncut);
    buffer_note_user(buffer, &reaching);
    return move;
}

Node *move_fetch(Planner *planner, Node *part, const Layout *layout) {
    Node *shared = part->whole ? part->whole : part;
    const TileAxis *inner = shared->inner;
    Buffer draft = unpacked_buffer(shared, inner, stage_name(planner, shared->inputs[0]));
    if (layout->scale_tiles) {
        fit_scale_tiles(&draft, layout->rows);
        inner = shape_axis_of(&shared->shape, layout->columns);
    } else if (layout->opaque) {
        fit_opaque(&draft, layout, inner);
        inner = draft.axes.axes[0];
    }
    // What a stated ldmatrix cannot transpose is transposed on the way into the stage.
    if (layout->method == LOAD_LDMATRIX && buffer_move(&draft, layout, true).kind == MOVE_VECTOR) {
        inner = shape_axis_of(&shared->shape, layout->thread[0]);
        buffer_set_chunk(&draft, inner, INT32_MAX);
    }
    const Place *place = shared->inputs[0]->place;
    bool packed_for_descriptor = layout->opaque == OPAQUE_DESCRIPTOR && shared->format->bits < 8;
    bool unpacked_by_ldmatrix = shared->format->bits < 8 && layout->method != LOAD_MANUAL &&
                                !(place && place->delivery == DELIVERY_TMA) &&
                                buffer_move(&draft, layout, true).kind == MOVE_MATRIX;
    draft.widened = layout->in_bytes && (packed_for_descriptor || unpacked_by_ldmatrix);
    if (packed_for_descriptor)
        keep_packed(&draft, inner);
    Node *stage = stage_of(planner, shared, inner, &draft);
    Buffer *buffer = stage->buffer;

    Node *fetch = node_new(&planner->graph, NODE_FETCH, part->format, &part->shape, 1, &stage);
    fetch->site = part->site;
    fetch->span = part->span;
    fetch->buffer = buffer;
    fetch->lazy = part->lazy;
    fetch->move = note_read(buffer, part, layout);
    if (layout->method == LOAD_LDMATRIX && fetch->move.kind == MOVE_VECTOR)
        diag_help(diag_report(planner->diags, DIAG_NO_INSTRUCTION, shared->span,
                              "ldmatrix cannot read this tile of %s", shared->format->name),
                  "use `leaf: mma(manual)`, or store it with the contracted axis last");
    buffer_widen_read(buffer, &fetch->move);
    buffer->read_by_descriptor |= fetch->move.kind == MOVE_DESCRIPTOR;
    planner->grid->has_descriptors |= buffer->read_by_descriptor;
    if (buffer->read_count < (int)COUNT_OF(buffer->reads))
        buffer->reads[buffer->read_count++] = fetch->move;
    return add_instance(planner, fetch, layout);
}
