// A row that several loops walk stays in shared memory, if all of its steps fit.
//
// The accesses of one tensor at the same place, in neighbouring loops over the same range, share a
// buffer with a slot for each step. If the first is a load, every step is copied in before its
// loop, so the whole row is in flight at once. A store also writes its slot. So the slots always
// hold what a load would give, and the barriers that order the tensor's accesses order theirs too.
//
// A longer row takes no shared memory, which leaves an SM the many blocks that it then needs.
#include "plan/planner.h"

#include "ir/multiples.h"
#include "ir/tile_query.h"

// Three such blocks fit an H100's SM, so that one can load while others compute.
enum { MOST_ROW_BYTES = 64 << 10, LEAST_COPY_BYTES = 4 };

static Node *loop_of(const Node *access) {
    return access->site.region->owner;
}

static const TileAxis *walked_axis(const Planner *planner, const Node *access) {
    return &planner->axes[loop_of(access)->loop->window->axis->id];
}

// The length of a loop's range, if that is one which a launcher knows; or NULL.
static const Extent *range_of(Arena *arena, const Node *loop) {
    const Window *window = loop->loop->window;
    if (loop->body->op->operand_count > 0 || window->begin->kind != OP_CONSTANT ||
        window->begin->integer != 0)
        return NULL;
    if (window->end->kind == OP_CONSTANT && window->end->integer > 0)
        return arena_copy(arena, &(Extent){EXTENT_CONSTANT, window->end->integer}, sizeof(Extent));
    return window->end->kind == OP_EXTENT ? window->end->extent : NULL;
}

// Whether it moves whole runs of plain elements, once in every step of a loop that has no ring.
static bool is_plain_walk(const Planner *planner, const Node *access) {
    const Node *loop = loop_of(access);
    const Place *place = access->place;
    if (!place || (access->kind != NODE_LOAD && access->kind != NODE_STORE) || !access->roles ||
        !loop || !loop->loop || !loop->loop->window->axis || loop->loop->fill.count > 0 ||
        loop->body->op->proceeds || !place_inner(place))
        return false;
    if (access->kind == NODE_STORE &&
        (place->atomic || place->guard >= 0 || access_scatters(place->access)))
        return false;
    return shape_has(&access->shape, walked_axis(planner, access)) && !place->companion &&
           !access->lazy && place->plane.layout == PLANE_PLAIN && access->format->bits >= 8 &&
           !(layout_thread_bits(&access->layout) & ~shape_core(&access->shape));
}

static bool walk_alike(const Node *a, const Node *b) {
    const Window *x = a->loop->window, *y = b->loop->window;
    return x->length == y->length && is_same_value(x->begin, y->begin) &&
           is_same_value(x->end, y->end) && !b->body->op->operand_count;
}

// Whether `other` reaches in each step just what `first` does in that step of its own loop.
static bool is_same_walk(const Planner *planner, const Node *first, const Node *other) {
    if (!is_plain_walk(planner, other) ||
        loop_of(first)->site.region != loop_of(other)->site.region ||
        !walk_alike(loop_of(first), loop_of(other)) ||
        walked_axis(planner, first)->span != walked_axis(planner, other)->span)
        return false;
    const Window *from = loop_of(other)->loop->window, *to = loop_of(first)->loop->window;
    Access a = *first->place->access, b = *other->place->access;
    for (int d = 0; d < a.rank; d++) {
        a.indices[d] = plain_index(&a.indices[d]);
        Index *index = &b.indices[d];
        *index = plain_index(index);
        index->window = index->window == from ? to : index->window;
        index->axis = index->axis == from->axis ? to->axis : index->axis;
    }
    return is_same_place(&a, &b);
}

// The accesses that can share slots with `first`, in order; none if no later loop would gain.
static Nodes find_walks(const Planner *planner, Node *first) {
    Nodes walks = {0};
    bool gains = false;
    VEC_FOR (item, &planner->grid->instances) {
        Node *other = *item;
        if (!other->place || other->place->pointer != first->place->pointer)
            continue;
        if (!other->cached && other->order >= first->order && is_same_walk(planner, first, other)) {
            VEC_PUSH(planner->arena, &walks, other);
            gains |= other->kind == NODE_LOAD && loop_of(other) != loop_of(first);
        } else if (other->kind != NODE_LOAD && other->kind != NODE_STAGE) {
            return (Nodes){0}; // it would write behind the slots' back
        }
    }
    return gains ? walks : (Nodes){0};
}

static bool is_placed_ahead(const Node *load) {
    for (int i = 0; i < load->input_count; i++)
        if (load->inputs[i]->site.region == load->site.region && !node_runs_ahead(load->inputs[i]))
            return false;
    return true;
}

// The stage that copies a load's tile ahead of its loop; or NULL if it cannot be.
static Node *copy_for(Planner *planner, const Node *load) {
    Node stage = *load;
    stage.kind = NODE_STAGE;
    stage.runs = runs_in(&stage, &load->layout);
    bool can = stage.runs.piece_bytes >= LEAST_COPY_BYTES && is_placed_ahead(load);
    return can ? node_clone(&planner->graph, &stage) : NULL;
}

// From the coordinates of an access to those of the first.
static BitMap map_to_first(const Planner *planner, const Node *access, const Node *first) {
    const TileAxis *own = walked_axis(planner, access), *theirs = walked_axis(planner, first);
    BitMap map = {0};
    FOR_BITS (bit, access->shape.mask)
        map.image[bit_index(bit)] = bit & own->bits ? bit >> own->first << theirs->first : bit;
    return map;
}

static Move move_of_runs(const Node *access) {
    Move move = {MOVE_VECTOR};
    FOR_BITS (bit, low_bits(access->runs.bits, floor_log2(VECTOR_BYTES * 8 / access->format->bits)))
        move.values[move.value_count++] = bit;
    for (int i = 0; i < THREAD_BITS; i++)
        move.address[i] = access->layout.thread[i];
    return move;
}

static Buffer *buffer_for(const Planner *planner, const Nodes *walks) {
    const Node *first = walks->items[0];
    Buffer *buffer = ARENA_NEW(planner->arena, Buffer);
    *buffer = (Buffer){first->place->param->name,
                       first->span,
                       first->format,
                       first->shape,
                       .packed = true,
                       .slot_bits = first->format->bits,
                       .copied = first->kind == NODE_LOAD,
                       .write = move_of_runs(first),
                       .holds_row = true};
    buffer_set_chunk(buffer, place_inner(first->place), INT32_MAX);
    for (int i = walks->count - 1; i > 0 && buffer->read_count < (int)COUNT_OF(buffer->reads);
         i--) {
        BitMap map = map_to_first(planner, walks->items[i], first);
        Move *read = &buffer->reads[buffer->read_count++];
        *read = move_of_runs(walks->items[i]);
        for (int t = 0; t < THREAD_BITS; t++)
            read->address[t] = coord_map(read->address[t], &map);
    }
    buffer_arrange(buffer);
    return buffer;
}

// Each loop has its own axis, so each access sees the buffer in its own coordinates.
static void give_view(const Planner *planner, Node *access, const Node *first,
                      const Buffer *buffer) {
    BitMap map = map_to_first(planner, access, first);
    Buffer *view = arena_copy(planner->arena, buffer, sizeof *buffer);
    view->shape = access->shape;
    FOR_BITS (bit, access->shape.mask) {
        int from = bit_index(map.image[bit_index(bit)]);
        view->mix[bit_index(bit)] = buffer->mix[from];
        view->stride[bit_index(bit)] = buffer->stride[from];
    }
    access->cached = view;
    access->move = move_of_runs(access);
}

// Whether a thread reads what another has copied. A store has a barrier of its own before it.
static bool crosses_threads(const Planner *planner, const Nodes *walks) {
    const Node *first = walks->items[0];
    for (int i = 0; i < walks->count && walks->items[i]->kind == NODE_LOAD; i++) {
        BitMap map = map_to_first(planner, walks->items[i], first);
        Layout layout = layout_map(&walks->items[i]->layout, &map);
        if (!layout_equal(&layout, &first->layout) ||
            bit_count(layout_thread_bits(&layout)) < planner->grid->thread_bits)
            return true;
    }
    return false;
}

static int64_t room_for_rows(const Planner *planner, int64_t offset) {
    return min_i64(MOST_ROW_BYTES, planner->program->shared_capacity / 2 - offset);
}

// All of a grid's rows have one count of steps, and so fit or do not fit together.
static void try_to_keep(Planner *planner, Node *first, Rows *rows) {
    const Node *loop = loop_of(first);
    const Extent *range = range_of(planner->arena, loop);
    if (!range || (rows->loop && !walk_alike(rows->loop, loop)))
        return;
    Nodes walks = find_walks(planner, first);
    Node *copy = walks.count && first->kind == NODE_LOAD ? copy_for(planner, first) : NULL;
    if (!walks.count || (first->kind == NODE_LOAD && !copy))
        return;
    Buffer *buffer = buffer_for(planner, &walks);
    int64_t step_bytes = rows->step_bytes + round_up(buffer->bytes, BANK_ROW_BYTES);
    int64_t steps = room_for_rows(planner, rows->offset) / step_bytes;
    if (steps < (range->kind == EXTENT_CONSTANT ? most_steps(loop->loop->window) : 1))
        return;
    buffer->offset = rows->offset + rows->step_bytes;
    rows->loop = loop;
    rows->range = range;
    rows->step_bytes = step_bytes;
    rows->most_steps = (int)min_i64(steps, most_steps(loop->loop->window));
    rows->crosses_threads |= crosses_threads(planner, &walks);
    VEC_PUSH(planner->arena, &rows->buffers, buffer);
    if (copy) {
        copy->buffer = buffer;
        VEC_PUSH(planner->arena, &rows->copies, copy);
    }
    VEC_FOR (access, &walks) {
        give_view(planner, *access, first, buffer);
        if ((*access)->kind == NODE_LOAD && (*access)->place != first->place)
            VEC_PUSH(planner->arena, &rows->rereads, (*access)->place->access);
    }
}

// What else a loop loads must not start only when its copies have landed.
static void find_prefetched(const Planner *planner, Rows *rows) {
    VEC_FOR (node, &planner->grid->instances) {
        bool is_beside = false;
        VEC_FOR (copy, &rows->copies)
            is_beside |= (*copy)->site.region == (*node)->site.region;
        if (is_beside && (*node)->kind == NODE_LOAD && !(*node)->cached &&
            is_plain_walk(planner, *node) && is_placed_ahead(*node))
            VEC_PUSH(planner->arena, &rows->prefetched, *node);
    }
}

// Beside products, shared memory is better spent on their rings.
void keep_rows(Planner *planner) {
    GridPlan *grid = planner->grid;
    if (grid->routes.count > 0 || grid->loops.count < 2 || grid->tma != TMA_NONE ||
        grid->persistent)
        return;
    grid->rows.offset = round_up(grid->shared_bytes, BANK_ROW_BYTES);
    VEC_FOR (node, &grid->instances)
        if (!(*node)->cached && is_plain_walk(planner, *node))
            try_to_keep(planner, *node, &grid->rows);
    find_prefetched(planner, &grid->rows);
}
