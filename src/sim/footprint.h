// Finds races in global memory. A running cluster keeps a footprint of its accesses to writable
// buffers, and checks them against each other. Then the footprint enters the launch's ledger, where
// it meets those of the earlier clusters. So what is found does not depend on the host's timing.
#pragma once

#include "sim/shadow.h"

enum { PAGE_CHUNKS = 16, PAGE_BYTES = PAGE_CHUNKS * CHUNK_BYTES };

typedef enum UseKind {
    USE_WRITES = 1 << 0,
    USE_STRONG = 1 << 1, // atomic, volatile, relaxed, acquiring or releasing
    USE_SWAPS = 1 << 2,  // atom.cas
    USE_BULK = 1 << 3,   // a bulk store, which lasts until its wait
    // The cluster has made a strong read before, in a kernel that can order blocks with that.
    USE_INFORMED = 1 << 4,
} UseKind;

// Accesses of one kind by one instruction to some bytes of a chunk.
typedef struct Use {
    struct Use *next;
    uint64_t when; // the cluster's time in a footprint, and the cluster's number in the ledger
    uint32_t pc, lanes;
    uint16_t bytes; // a mask
    uint8_t kind, warp;
} Use;

typedef struct Page {
    uint64_t number;
    Use *uses[PAGE_CHUNKS];
    uint8_t *stored; // what the stores wrote; NULL before the first
} Page;

typedef struct PageTable {
    Arena arena;
    Vec(Page *) pages; // in the order of their first use
    Page **slots, *recent;
    size_t capacity;
} PageTable;

struct Footprint {
    PageTable table;
    uint64_t cluster;
    bool is_informed;
    Use *spare;
};

typedef PageTable Ledger;

// footprint.c
Page *sim_page(PageTable *table, uint64_t number);
// Keeps the bytes of `data`, a whole chunk, that are in the mask.
void sim_page_store(PageTable *table, Page *page, int chunk, uint32_t bytes, const uint8_t *data);
// The bytes in which two uses of a chunk race, unless something orders them. `data` is the chunk as
// the later one stored it, or NULL.
uint32_t sim_racing_bytes(const Page *page, int chunk, const Use *earlier, const Use *later,
                          const uint8_t *data);
uint32_t sim_written_bytes(const Page *page, int chunk);
const SimBuffer *sim_buffer_at(const Grid *grid, uint64_t address);
// "write after read at offset 8 of buffer 'y'"
const char *sim_describe_race(Arena *arena, const Grid *grid, const Use *earlier, const Use *later,
                              uint64_t address);
const char *sim_use_verb(const Use *use);

Footprint *sim_footprint_new(uint64_t cluster);
void sim_footprint_free(Footprint *footprint);
// Checks and records one lane's access. A store gives its `data`.
void sim_footprint_add(Warp *warp, int lane, unsigned kind, uint64_t address, uint32_t size,
                       const uint8_t *data);

// ledger.c. Returns NULL, or the report of the first race with an earlier cluster.
const char *sim_ledger_enter(Ledger *ledger, const Grid *grid, const Footprint *footprint);
// Raises the buffers' `is_defined`, and lists what chosen blocks have written.
void sim_ledger_close(Arena *arena, const Ledger *ledger, const Grid *grid, SimResult *result);
