// The pages of uses, and races among the threads of one cluster.
#include "sim/footprint.h"

#include "support/checked.h"

enum { FIRST_CAPACITY = 64 };

static Page **slot_of(const PageTable *table, uint64_t number) {
    size_t at = number * UINT64_C(0x9e3779b97f4a7c15) >> (64 - __builtin_ctzll(table->capacity));
    while (table->slots[at] && table->slots[at]->number != number)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

Page *sim_page(PageTable *table, uint64_t number) {
    if (table->recent && table->recent->number == number)
        return table->recent;
    if (2 * (size_t)table->pages.count >= table->capacity) {
        table->capacity = table->capacity ? 4 * table->capacity : FIRST_CAPACITY;
        table->slots = ARENA_ARRAY(&table->arena, Page *, table->capacity);
        VEC_FOR (page, &table->pages)
            *slot_of(table, (*page)->number) = *page;
    }
    Page **slot = slot_of(table, number);
    if (!*slot) {
        *slot = ARENA_NEW(&table->arena, Page);
        (*slot)->number = number;
        VEC_PUSH(&table->arena, &table->pages, *slot);
    }
    return table->recent = *slot;
}

void sim_page_store(PageTable *table, Page *page, int chunk, uint32_t bytes, const uint8_t *data) {
    if (!page->stored)
        page->stored = arena_alloc(&table->arena, PAGE_BYTES, 1);
    uint8_t *stored = page->stored + chunk * CHUNK_BYTES;
    if (bytes == low_bits(CHUNK_BYTES))
        memcpy(stored, data, CHUNK_BYTES);
    else
        FOR_BITS (byte, bytes)
            stored[byte] = data[byte];
}

static bool is_plain_store(const Use *use) {
    return (use->kind & (USE_WRITES | USE_STRONG)) == USE_WRITES;
}

// A loop around atom.cas starts from a plain read, whose value is only a guess. And stores of the
// same bytes do no harm.
uint32_t sim_racing_bytes(const Page *page, int chunk, const Use *earlier, const Use *later,
                          const uint8_t *data) {
    unsigned either = earlier->kind | later->kind, both = earlier->kind & later->kind;
    if (!(either & USE_WRITES) || both & USE_STRONG || (either & USE_SWAPS && !(both & USE_WRITES)))
        return 0;
    uint32_t bytes = earlier->bytes & later->bytes;
    if (data && is_plain_store(earlier) && is_plain_store(later))
        FOR_BITS (byte, bytes)
            bytes ^= (uint32_t)(page->stored[chunk * CHUNK_BYTES + byte] == data[byte]) << byte;
    return bytes;
}

uint32_t sim_written_bytes(const Page *page, int chunk) {
    uint32_t bytes = 0;
    for (const Use *use = page->uses[chunk]; use; use = use->next)
        bytes |= use->kind & USE_WRITES ? use->bytes : 0;
    return bytes;
}

const SimBuffer *sim_buffer_at(const Grid *grid, uint64_t address) {
    const SimBuffer *buffer = grid->buffers;
    while (address - buffer->address >= buffer->size)
        buffer++;
    return buffer;
}

static const char *noun_of(const Use *use) {
    return !(use->kind & USE_WRITES) ? "read" : is_plain_store(use) ? "write" : "atomic write";
}

const char *sim_use_verb(const Use *use) {
    return use->kind & USE_WRITES ? "wrote" : "read";
}

const char *sim_describe_race(Arena *arena, const Grid *grid, const Use *earlier, const Use *later,
                              uint64_t address) {
    const SimBuffer *buffer = sim_buffer_at(grid, address);
    return arena_printf(arena, "%s after %s at offset %llu of buffer '%s'", noun_of(later),
                        noun_of(earlier), (unsigned long long)(address - buffer->address),
                        buffer->name);
}

Footprint *sim_footprint_new(uint64_t cluster) {
    Arena arena = {0};
    Footprint *footprint = ARENA_NEW(&arena, Footprint);
    *footprint = (Footprint){{arena}, cluster};
    return footprint;
}

void sim_footprint_free(Footprint *footprint) {
    Arena arena = footprint ? footprint->table.arena : (Arena){0}; // which holds the footprint too
    arena_free(&arena);
}

// The lanes of `earlier` that nothing orders before this lane's next access.
static uint32_t unordered_lanes(const Warp *warp, int lane, const Use *earlier) {
    Known known = sim_known_warp(warp, 1U << lane, earlier->warp);
    Clock clock = earlier->kind & USE_BULK ? known.stores : known.seen;
    if (earlier->when < clock.all)
        return 0;
    uint32_t lanes = earlier->lanes & ~(earlier->when < clock.some ? clock.lanes : 0);
    if (earlier->warp != warp->id || earlier->kind & USE_BULK)
        return lanes;
    const Instr *instr = &warp->block->grid->kernel->code.items[earlier->pc];
    if (instr->flow == FLOW_WARP && warp->instr->flow == FLOW_WARP && instr != warp->instr)
        return 0; // the warp finishes a matrix access as one
    FOR_BITS (other, lanes)
        if ((int)other == lane || earlier->when < warp->lane_horizon[lane][other])
            lanes ^= 1U << other;
    return lanes;
}

static _Noreturn void fail_race(Warp *warp, const Use *earlier, const Use *later, int other_lane,
                                uint64_t address) {
    Block *block = warp->block;
    const Grid *grid = block->grid;
    const Instr *instr = &grid->kernel->code.items[earlier->pc];
    sim_fail(warp, __builtin_ctz(later->lanes),
             "global-memory race: %s, with no %s between\n  %s%s %s it at %s, `%s`",
             sim_describe_race(&block->arena, grid, earlier, later, address),
             earlier->kind & USE_BULK ? "wait for the bulk store" : "barrier",
             sim_thread_name(&block->arena, grid,
                             earlier->warp % block->warp_count * LANES + other_lane),
             sim_foreign_block(warp, &warp->cluster->blocks[earlier->warp / block->warp_count]),
             sim_use_verb(earlier), sim_line(warp, instr), sim_describe(&block->arena, instr));
}

// An earlier use of the same kind is forgotten once a later one stands in for it.
static void add_to_chunk(Warp *warp, Use use, uint64_t address, const uint8_t *data) {
    Footprint *footprint = warp->cluster->footprint;
    Page *page = sim_page(&footprint->table, address / PAGE_BYTES);
    int chunk = address % PAGE_BYTES / CHUNK_BYTES, lane = __builtin_ctz(use.lanes);
    Use *twin = NULL;
    for (Use **link = &page->uses[chunk], *earlier; (earlier = *link);) {
        uint32_t racing =
            earlier->bytes & use.bytes ? sim_racing_bytes(page, chunk, earlier, &use, data) : 0;
        bool is_covered = earlier->kind == use.kind && !(earlier->bytes & ~use.bytes);
        uint32_t unordered = racing || is_covered ? unordered_lanes(warp, lane, earlier) : 0;
        if (racing && unordered)
            fail_race(warp, earlier, &use, __builtin_ctz(unordered),
                      address + __builtin_ctz(racing));
        earlier->lanes = is_covered ? unordered : earlier->lanes;
        if (!earlier->lanes) {
            *link = earlier->next;
            earlier->next = footprint->spare;
            footprint->spare = earlier;
            continue;
        }
        if (is_covered && earlier->bytes == use.bytes && earlier->warp == use.warp &&
            earlier->when == use.when && earlier->pc == use.pc)
            twin = earlier;
        link = &earlier->next;
    }
    if (data)
        sim_page_store(&footprint->table, page, chunk, use.bytes, data);
    if (twin) {
        twin->lanes |= use.lanes;
        return;
    }
    Use *added = footprint->spare ? footprint->spare : ARENA_NEW(&footprint->table.arena, Use);
    footprint->spare = added->next;
    use.next = page->uses[chunk];
    *(page->uses[chunk] = added) = use;
}

// What another cluster of the launch writes does not count: reading that would be a race.
static void check_defined(Warp *warp, const Use *use, uint64_t address) {
    const Page *page = sim_page(&warp->cluster->footprint->table, address / PAGE_BYTES);
    FOR_BITS (byte, use->bytes & ~sim_written_bytes(page, address % PAGE_BYTES / CHUNK_BYTES)) {
        const SimBuffer *buffer = sim_buffer_at(warp->block->grid, address + byte);
        unsigned long long offset = address + byte - buffer->address;
        if (buffer->is_defined && !buffer->is_defined[offset])
            sim_fail(warp, __builtin_ctz(use->lanes),
                     "read of uninitialized global memory at offset %llu of buffer '%s'", offset,
                     buffer->name);
    }
}

void sim_footprint_add(Warp *warp, int lane, unsigned kind, uint64_t address, uint32_t size,
                       const uint8_t *data) {
    const Kernel *kernel = warp->block->grid->kernel;
    Footprint *footprint = warp->cluster->footprint;
    Use use = {NULL,
               warp->cluster->time,
               warp->instr - kernel->code.items,
               1U << lane,
               .kind = kind | (footprint->is_informed ? USE_INFORMED : 0),
               .warp = warp->id};
    for (uint32_t done = 0, count; done < size; done += count) {
        uint32_t first = (address + done) % CHUNK_BYTES;
        uint8_t chunk[CHUNK_BYTES] = {0};
        count = min_i64(size - done, CHUNK_BYTES - first);
        use.bytes = low_bits((int)count) << first;
        if (data)
            copy_bytes(chunk + first, data + done, count);
        else if (warp->block->grid->has_undefined_bytes && !footprint->is_informed)
            check_defined(warp, &use, address + done - first);
        add_to_chunk(warp, use, address + done - first, data ? chunk : NULL);
    }
    if (kind & USE_STRONG && warp->instr->destination_count && kernel->orders_blocks)
        footprint->is_informed = true;
}
