// Finds races in shared memory. Each access is stamped with the cluster's time, and two accesses
// are ordered if the later one's warp has that stamp within its horizon, which barriers advance.
//
// A 16-byte chunk is tracked as one cell until a narrower access splits it, so the wide accesses
// of a tiled kernel cost one check each. A cell has its last write and a last read for each warp.
#include "sim/cells.h"

// One lane's access to one cell.
typedef struct Visit {
    Warp *warp;
    Stamp stamp;
    Touch touch;
    uint32_t offset;
    Cell *cell;
    Stamp *reads; // the cell's, one every `chunk_count`
} Visit;

static Plane *open_plane(Shadow *shadow, uint32_t byte) {
    Plane *plane = &shadow->planes[byte];
    if (!plane->cells) {
        plane->cells = ARENA_ARRAY(shadow->arena, Cell, shadow->chunk_count);
        plane->reads = ARENA_ARRAY(shadow->arena, Stamp, shadow->chunk_count * shadow->warp_count);
    }
    return plane;
}

Shadow *sim_shadow_create(Arena *arena, uint32_t bytes, int warp_count) {
    Shadow *shadow = ARENA_NEW(arena, Shadow);
    *shadow = (Shadow){arena, (bytes + CHUNK_BYTES - 1) / CHUNK_BYTES, warp_count};
    shadow->cell_bytes = arena_alloc(arena, shadow->chunk_count, 1);
    open_plane(shadow, 0);
    return shadow;
}

void sim_shadow_reset(Shadow *shadow) {
    shadow->has_async_reads = false;
    memset(shadow->cell_bytes, CHUNK_BYTES, shadow->chunk_count);
    memset(shadow->planes[0].cells, 0, shadow->chunk_count * sizeof(Cell));
}

static void split_chunk(Shadow *shadow, uint32_t chunk, uint32_t size) {
    uint32_t old_size = shadow->cell_bytes[chunk];
    for (uint32_t byte = size; byte < CHUNK_BYTES; byte += size) {
        const Plane *from = &shadow->planes[byte & -old_size];
        Plane *to = open_plane(shadow, byte);
        to->cells[chunk] = from->cells[chunk];
        FOR_BITS (reader, from->cells[chunk].readers) {
            uint32_t at = reader * shadow->chunk_count + chunk;
            to->reads[at] = from->reads[at];
        }
    }
    shadow->cell_bytes[chunk] = size;
}

INLINE bool is_ordered_in_warp(Visit visit, Stamp earlier, uint32_t earlier_lane) {
    uint32_t lane = visit.stamp.thread % LANES;
    if (earlier.joint || visit.stamp.joint)
        return instr_of(visit.warp, earlier)->flow == FLOW_WARP && visit.stamp.joint &&
               (earlier.pc != visit.stamp.pc || earlier_lane == lane);
    return earlier_lane == lane || earlier.time < visit.warp->lane_horizon[lane][earlier_lane];
}

// Only mbarriers order some of a warp's lanes with other warps.
static bool is_ordered_by_lanes(const Warp *warp, Stamp stamp, Stamp earlier) {
    Known known = sim_known_warp(warp, stamp.joint ? ALL_LANES : 1U << stamp.thread % LANES,
                                 warp->block->warps[earlier.thread / LANES].id);
    return clock_covers(known.seen, earlier, is_plain_read(instr_of(warp, earlier)));
}

INLINE bool is_ordered(Visit visit, Stamp earlier) {
    const Warp *warp = visit.warp;
    int other = earlier.thread / LANES;
    return earlier.time < warp->neighbours[other].seen.all ||
           (other == warp->index && is_ordered_in_warp(visit, earlier, earlier.thread % LANES) &&
            is_ordered_in_warp(visit, earlier, earlier.second_lane)) ||
           (warp->cluster->mbarrier_count && is_ordered_by_lanes(warp, visit.stamp, earlier));
}

INLINE Access access_of(Visit visit) {
    uint32_t lanes = visit.stamp.joint ? ALL_LANES : 1U << visit.stamp.thread % LANES;
    return (Access){visit.warp, lanes, visit.warp->block, visit.offset, visit.touch != TOUCH_READ};
}

// Says whether the cell's write is ordered before the visit. One that a copy signals must be.
INLINE bool follows_write(Visit visit) {
    if (!visit.cell->signalled)
        return is_ordered(visit, visit.cell->write);
    sim_check_signalled(access_of(visit), visit.cell->write);
    return true;
}

static uint32_t address_of(Visit visit) {
    return visit.warp->block->grid->module->target->shared_base + visit.offset;
}

static _Noreturn void fail_race(Visit visit, Stamp earlier) {
    Warp *warp = visit.warp;
    uint32_t other = earlier.thread;
    if (other == visit.stamp.thread)
        other = other / LANES * LANES + earlier.second_lane;
    const char *who = earlier.joint
                          ? arena_printf(&warp->block->arena, "warp %u", other / LANES)
                          : sim_thread_name(&warp->block->arena, warp->block->grid, other);
    const Instr *instr = instr_of(warp, earlier);
    bool earlier_wrote = !is_plain_read(instr);
    sim_fail(warp, visit.stamp.thread % LANES,
             "shared-memory race: %s after %s at address %u, with no barrier between\n"
             "  %s %s it at %s, `%s`",
             visit.touch == TOUCH_READ ? "read" : "write", earlier_wrote ? "write" : "read",
             address_of(visit), who, earlier_wrote ? "wrote" : "read", sim_line(warp, instr),
             sim_describe(&warp->block->arena, instr));
}

INLINE void check_readable(Visit visit) {
    if (visit.cell->copies)
        sim_fail_owned(access_of(visit), visit.cell);
    if (!visit.cell->write.time)
        sim_fail(visit.warp, visit.stamp.thread % LANES,
                 "read of uninitialized shared memory at address %u", address_of(visit));
}

INLINE Stamp *read_by(Visit visit, uint32_t reader) {
    return &visit.reads[reader * visit.warp->block->shadow->chunk_count];
}

// Later writes must be ordered after the cell's write too, though another is about to replace it.
// So it joins the reads, unless a read of its warp already stands for it.
INLINE void keep_write(Visit visit) {
    uint32_t writer = visit.cell->write.thread / LANES;
    Stamp *slot = read_by(visit, writer);
    if (!(visit.cell->readers >> writer & 1) || !is_plain_read(instr_of(visit.warp, *slot)))
        *slot = visit.cell->write;
    visit.cell->readers |= 1U << writer;
}

INLINE void visit_read(Visit visit) {
    Warp *warp = visit.warp;
    Cell *cell = visit.cell;
    check_readable(visit);
    if (!follows_write(visit))
        fail_race(visit, cell->write);
    Stamp *slot = read_by(visit, warp->index);
    Stamp stamp = visit.stamp, last = *slot;
    if (cell->readers >> warp->index & 1 && last.time >= warp->neighbours[warp->index].seen.all) {
        if (last.joint && !stamp.joint)
            return; // the joint read conflicts with all that this one would
        if (!is_ordered(visit, last))
            stamp.second_lane =
                last.thread == stamp.thread ? last.second_lane : last.thread % LANES;
    }
    *slot = stamp;
    cell->readers |= 1U << warp->index;
}

// Fails unless a write is ordered after the reads, and after the kept writes if it changes their
// bytes. Returns the warps whose writes are still to be kept.
INLINE uint32_t check_readers(Visit visit, const uint8_t *old, const uint8_t *new, uint32_t size) {
    uint32_t unsynced = 0, kept = 0;
    FOR_BITS (reader, visit.cell->readers)
        if (read_by(visit, reader)->time >= visit.warp->neighbours[reader].seen.all)
            unsynced |= 1U << reader;
    FOR_BITS (reader, unsynced) {
        Stamp earlier = *read_by(visit, reader);
        if (is_ordered(visit, earlier))
            continue;
        if (is_plain_read(instr_of(visit.warp, earlier)) || memcmp(old, new, size) != 0)
            fail_race(visit, earlier);
        kept |= 1U << reader;
    }
    return kept;
}

// Unordered writes of the same bytes do no harm.
INLINE void visit_write(Visit visit, const uint8_t *old, const uint8_t *new, uint32_t size) {
    Cell *cell = visit.cell;
    if (cell->copies && (visit.touch != TOUCH_COPY || memcmp(old, new, size) != 0))
        sim_fail_owned(access_of(visit), visit.cell);
    if (cell->write.time && !follows_write(visit)) {
        if (memcmp(old, new, size) != 0)
            fail_race(visit, cell->write);
        if (!cell->copies) // or else it is kept when it lands
            keep_write(visit);
    } else {
        cell->readers = check_readers(visit, old, new, size);
    }
    cell->write = visit.stamp;
    cell->signalled = false;
    cell->copies += visit.touch == TOUCH_COPY;
}

// Later atomics need not be ordered after this one, but must be after the plain accesses before it.
INLINE void visit_atomic(Visit visit) {
    Cell *cell = visit.cell;
    check_readable(visit);
    bool concurrent = !follows_write(visit);
    bool follows_plain = !cell->signalled && !is_atomic(instr_of(visit.warp, cell->write));
    if (concurrent && follows_plain)
        fail_race(visit, cell->write);
    FOR_BITS (reader, cell->readers)
        if (!is_ordered(visit, *read_by(visit, reader)))
            fail_race(visit, *read_by(visit, reader));
    if (follows_plain)
        keep_write(visit);
    cell->write = visit.stamp;
    cell->write.joint = concurrent;
    cell->signalled = false;
}

INLINE void visit_lane(Warp *warp, Stamp stamp, Touch touch, uint32_t offset, uint32_t size,
                       const uint8_t *data) {
    Shadow *shadow = warp->block->shadow;
    uint8_t *memory = warp->block->shared;
    uint32_t chunk = offset / CHUNK_BYTES;
    if (shadow->cell_bytes[chunk] > size)
        split_chunk(shadow, chunk, size);
    uint32_t step = shadow->cell_bytes[chunk];
    if (touch != TOUCH_READ && touch != TOUCH_LAND && shadow->has_async_reads)
        sim_check_async_reads(access_of((Visit){warp, stamp, touch, offset}));
    for (uint32_t at = offset; at < offset + size; at += step) {
        const Plane *plane = &shadow->planes[at % CHUNK_BYTES];
        Visit visit = {warp, stamp, touch, at, &plane->cells[chunk], &plane->reads[chunk]};
        if (touch == TOUCH_READ) {
            visit_read(visit);
        } else if (touch == TOUCH_ATOMIC) {
            visit_atomic(visit);
        } else if (data) {
            visit_write(visit, memory + at, data + (at - offset), step);
        } else { // a copy lands
            visit.cell->write = stamp;
            if (--visit.cell->copies)
                keep_write(visit);
        }
    }
    if (data)
        copy_bytes(memory + offset, data, size);
}

// The commonest read: of a whole chunk, which a barrier has ordered after its write and after the
// warp's last read. Returns false, with nothing done, for any other.
INLINE bool read_settled_chunk(const Warp *warp, Stamp stamp, uint32_t chunk) {
    const Shadow *shadow = warp->block->shadow;
    Cell *cell = &shadow->planes[0].cells[chunk];
    Stamp *slot = &shadow->planes[0].reads[warp->index * shadow->chunk_count + chunk];
    if (shadow->cell_bytes[chunk] != CHUNK_BYTES || cell->copies || cell->signalled ||
        !cell->write.time ||
        cell->write.time >= warp->neighbours[cell->write.thread / LANES].seen.all ||
        (cell->readers >> warp->index & 1 && slot->time >= warp->neighbours[warp->index].seen.all))
        return false;
    *slot = stamp;
    cell->readers |= 1U << warp->index;
    return true;
}

void sim_shadow_touch(Warp *warp, const Instr *instr, Touch touch, uint32_t lanes,
                      const uint32_t *offsets, uint32_t size, const uint8_t *data) {
    Block *block = warp->block;
    Stamp first = {warp->cluster->time, instr - block->grid->kernel->code.items,
                   warp->index * LANES, 0, instr->flow == FLOW_WARP};
    FOR_BITS (lane, lanes) {
        Stamp stamp = {first.time, first.pc, first.thread | lane, lane, first.joint};
        if (touch == TOUCH_READ && size == CHUNK_BYTES &&
            read_settled_chunk(warp, stamp, offsets[lane] / CHUNK_BYTES))
            continue;
        if (touch == TOUCH_READ) // the commonest gets code of its own
            visit_lane(warp, stamp, TOUCH_READ, offsets[lane], size, NULL);
        else
            visit_lane(warp, stamp, touch, offsets[lane], size, data ? data + lane * size : NULL);
    }
}
