// Walks the instances, remembering what has been touched since the last barrier, and asks for a new
// one only where an access could otherwise race with those.
#include "plan/schedule/passes.h"

#include "ir/multiples.h"
#include "ir/tile_query.h"

#include <assert.h>

enum { MOST_READ_RANGES = 4 };

typedef struct Bytes {
    int64_t begin, end;
} Bytes;

typedef struct Pending {
    Bytes read[MOST_READ_RANGES]; // they enclose the shared bytes that may still be being read
    int read_count;
    bool written, copying;   // a stage holds data that other threads cannot see yet
    uint64_t loaded, stored; // the marks of accesses to `mut` tensors
} Pending;

// What is known about each instance, by id.
typedef struct Needs {
    // If threads may touch the same element: a bit for this access, and those that it may race
    // with.
    uint64_t mark, rivals;
    bool copies, barrier; // what it must wait for
} Needs;

typedef struct Walker {
    const GridPlan *grid;
    Needs *needs;
    Nodes ordered; // the accesses that have marks
} Walker;

static void note_read(Pending *pending, int64_t offset, int64_t bytes) {
    for (const Bytes *read = pending->read; read < pending->read + pending->read_count; read++)
        if (read->begin <= offset && offset + bytes <= read->end)
            return;
    Bytes *last = &pending->read[MOST_READ_RANGES - 1];
    if (pending->read_count < MOST_READ_RANGES)
        pending->read[pending->read_count++] = (Bytes){offset, offset + bytes};
    else
        *last = (Bytes){min_i64(last->begin, offset), max_i64(last->end, offset + bytes)};
}

static bool is_being_read(const Pending *pending, int64_t offset, int64_t bytes) {
    for (const Bytes *read = pending->read; read < pending->read + pending->read_count; read++)
        if (offset < read->end && read->begin < offset + bytes)
            return true;
    return false;
}

static void merge(Pending *into, const Pending *other) {
    for (const Bytes *read = other->read; read < other->read + other->read_count; read++)
        note_read(into, read->begin, read->end - read->begin);
    into->written |= other->written;
    into->copying |= other->copying;
    into->loaded |= other->loaded;
    into->stored |= other->stored;
}

// A barrier does not finish copies.
static void pass_barrier(Pending *pending) {
    *pending = (Pending){.copying = pending->copying};
}

static bool indexes_window(const Node *store, const Region *body) {
    const Window *window = body->op->window;
    for (int d = 0; d < store->place->plane.rank; d++) {
        const Node *base = store->inputs[store->place->at[d].base];
        if (base->kind == NODE_MATH && base->math == MATH_ADD && !base->shape.mask &&
            !region_within(base->inputs[1]->site.region, body))
            base = base->inputs[0];
        const TileAxis *axis = store->place->at[d].axis;
        if (base->kind == NODE_START && stepping_window(base->window) == window &&
            (!axis || axis->source == base->window->axis))
            return true;
    }
    return false;
}

static bool moves_on_in_each_step(const Node *access) {
    for (const Region *region = access->site.region; region; region = region->parent)
        if (region->op->kind == OP_FOR && !indexes_window(access, region))
            return false;
    return true;
}

// Whether each element is reached by one thread only, and in one step only.
static bool is_private(const GridPlan *grid, const Node *access) {
    return access->kind != NODE_STAGE && !access->boxes &&
           !access_scatters(access->place->access) && access->format->bits >= 8 &&
           !tensor_is_scaled(&access->place->param->type) &&
           bit_count(layout_thread_bits(&access->layout) & access->shape.mask) ==
               grid->thread_bits &&
           moves_on_in_each_step(access);
}

// As in `y[n] = y[n] + x[n]`, where the thread that stores an element is the one that loaded it.
static bool have_same_threads(const GridPlan *grid, const Node *a, const Node *b) {
    return a->site.region == b->site.region && a->shape.mask == b->shape.mask &&
           layout_equal(&a->layout, &b->layout) && is_private(grid, a) && is_private(grid, b) &&
           is_same_place(a->place->access, b->place->access);
}

static bool is_unordered(const Node *access) {
    return access->place->atomic && !node_yields_previous(access);
}

// A tensor needs no barriers if its updates commute, or if each plane has one store and each step
// of the loops around that store writes somewhere new.
static bool needs_order(const GridPlan *grid, const Node *access) {
    const Place *place = access->place;
    if (!place->written)
        return false;
    bool shared = false;
    VEC_FOR (other, &grid->instances)
        shared |= *other != access && (*other)->place &&
                  (*other)->place->pointer == place->pointer &&
                  !(is_unordered(access) && is_unordered(*other) &&
                    atomics_commute(place->atomic, (*other)->place->atomic)) &&
                  (access->kind == NODE_STORE || (*other)->kind == NODE_STORE);
    // Scales are stored along with their values, whose windows speak for them.
    if (access->kind != NODE_STORE || is_unordered(access) || place->companion)
        return shared;
    return shared || !moves_on_in_each_step(access);
}

static bool races(const Walker *walker, const Node *node, const Pending *pending) {
    const GridPlan *grid = walker->grid;
    const Buffer *buffer = node->buffer;
    uint64_t touched = pending->stored | (node->kind == NODE_STORE ? pending->loaded : 0);
    if (touched & walker->needs[node->id].rivals)
        return true;
    if (node->kind == NODE_ARRIVE) // one thread releases what all have done
        return true;
    if (node->absorbed) // the store that emits it brings its own barriers
        return false;
    if (node->kind == NODE_FETCH)
        return !buffer->ring && (pending->written || pending->copying);
    if (node->kind == NODE_LOOP)
        return grid->tma == TMA_NONE &&
               is_being_read(pending, node->loop->ring_offset, node->loop->ring_bytes);
    return buffer && is_being_read(pending, buffer->offset, buffer->bytes);
}

static void walk_region(const Walker *walker, const Region *region, Pending *pending);

// Walking the body twice lets its end meet its beginning.
static void walk_loop(const Walker *walker, const Node *node, Pending *pending) {
    const GridPlan *grid = walker->grid;
    const Loop *loop = node->loop;
    Pending inside = *pending;
    for (int pass = 0; pass < 2; pass++) {
        if (loop->stage_bytes && grid->tma == TMA_NONE)
            pass_barrier(&inside);
        walk_region(walker, node->body, &inside);
        merge(&inside, pending);
    }
    *pending = inside;
    if (loop->stage_bytes && grid->tma == TMA_NONE)
        note_read(pending, loop->ring_offset, loop->ring_bytes);
}

// Until a buffer's last read nobody else may write its bytes, so only that one matters.
static void note_last_reads(const GridPlan *grid, const Node *node, Pending *pending) {
    VEC_FOR (buffer, &grid->buffers)
        if (!(*buffer)->ring && (*buffer)->last_use == node->order)
            note_read(pending, (*buffer)->offset, (*buffer)->bytes);
}

// A lazy load happens in the write that takes it in.
static void note_lazy_loads(const Walker *walker, const Node *write, Pending *pending) {
    VEC_FOR (item, &walker->ordered) {
        const Node *load = *item;
        if (load->lazy && load->site.region == write->site.region && load->last_use == write->order)
            pending->loaded |= walker->needs[load->id].mark;
    }
}

static void note_effects(const Walker *walker, const Node *node, Pending *pending) {
    if (node->body) // its condition or its bounds are read before its body runs
        note_last_reads(walker->grid, node, pending);
    *(node->kind == NODE_STORE ? &pending->stored : &pending->loaded) |=
        walker->needs[node->id].mark;
    if (node->kind == NODE_STAGE) {
        pending->written = true;
        pending->copying |= node->place != NULL;
    } else if ((node->kind == NODE_RELAYOUT && !node->absorbed) || node->kind == NODE_ARRIVE) {
        pass_barrier(pending);
    } else if (node->kind == NODE_WRITE) {
        note_lazy_loads(walker, node, pending);
    } else if (node->kind == NODE_LOOP) {
        assert(node->body);
        walk_loop(walker, node, pending);
    } else if (node->kind == NODE_IF) {
        assert(node->body && node->otherwise);
        Pending otherwise = *pending;
        walk_region(walker, node->body, pending);
        walk_region(walker, node->otherwise, &otherwise);
        merge(pending, &otherwise);
    }
    if (!node->body)
        note_last_reads(walker->grid, node, pending);
}

static void walk_region(const Walker *walker, const Region *region, Pending *pending) {
    VEC_FOR (item, &region->nodes) {
        const Node *node = *item;
        Needs *needs = &walker->needs[node->id];
        needs->barrier |= races(walker, node, pending);
        needs->copies |= node->kind == NODE_FETCH && needs->barrier && pending->copying;
        pending->copying &= !needs->copies;
        if (needs->barrier)
            pass_barrier(pending);
        note_effects(walker, node, pending);
    }
}

void put_publishing_barrier(const Builder *builder) {
    if (builder->schedule->grid->has_descriptors)
        PUT(builder, STMT_FENCE_ASYNC);
    PUT(builder, STMT_BARRIER);
}

static bool add_barrier(Builder *builder, Stmt *stmt) {
    if (stmt->kind != STMT_COMPUTE && stmt->kind != STMT_LOOP && stmt->kind != STMT_IF)
        return false;
    Needs needs = ((const Needs *)builder->context)[stmt->node->id];
    if (needs.copies) {
        PUT(builder, STMT_COMMIT_COPIES);
        PUT(builder, STMT_WAIT_COPIES);
    }
    if (needs.barrier && stmt->node->kind == NODE_FETCH)
        put_publishing_barrier(builder);
    else if (needs.barrier)
        PUT(builder, STMT_BARRIER);
    return false;
}

// The instances of one access share its place, and so its need for order.
static Nodes find_ordered(Arena *arena, const GridPlan *grid) {
    bool *is_ordered = ARENA_ARRAY(arena, bool, grid->node_count);
    VEC_FOR (node, &grid->instances) {
        if (!(*node)->place || !needs_order(grid, *node))
            continue;
        VEC_FOR (other, &grid->instances)
            is_ordered[(*other)->id] |= (*other)->place == (*node)->place;
    }
    Nodes ordered = {0};
    VEC_FOR (node, &grid->instances)
        if (is_ordered[(*node)->id])
            VEC_PUSH(arena, &ordered, *node);
    return ordered;
}

// Accesses that share a mark get more barriers than they need, and never fewer.
static void find_rivals(const Walker *walker) {
    const Nodes *ordered = &walker->ordered;
    for (int i = 0; i < ordered->count; i++)
        walker->needs[ordered->items[i]->id].mark = (uint64_t)1 << i % 64;
    VEC_FOR (node, ordered)
        VEC_FOR (other, ordered)
            if ((*node)->place->param == (*other)->place->param &&
                !have_same_threads(walker->grid, *node, *other))
                walker->needs[(*node)->id].rivals |= walker->needs[(*other)->id].mark;
}

void insert_barriers(Schedule *schedule) {
    const GridPlan *grid = schedule->grid;
    Walker walker = {grid, ARENA_ARRAY(schedule->arena, Needs, grid->node_count),
                     find_ordered(schedule->arena, grid)};
    find_rivals(&walker);
    Pending pending = {0};
    for (int pass = 0; pass <= grid_repeats(grid); pass++)
        walk_region(&walker, grid->body, &pending);
    rewrite_with(schedule, add_barrier, walker.needs);
}
