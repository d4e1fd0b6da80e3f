// Bulk copies between global and shared memory: plain ranges, and the boxes of tensor maps (TMA).
// Either is a list of rows, which lie one after another in shared memory before the swizzle.
#include "sim/memory.h"
#include "sim/operands.h"
#include "sim/tensor_map.h"

#include "support/checked.h"

enum { BOX_ALIGNMENT = 128, MAP_ALIGNMENT = 64, BATCH_CHUNKS = 256 };
enum { NAN_FILL = 0x7ff7 }; // repeated, it is a NaN of every floating-point type

typedef struct Copy {
    Warp *warp;
    int lane;
    bool stores;
    bool is_repeat;   // for a further block of a multicast, which reads nothing more
    SimTensorMap map; // a plain copy is a single row of bytes
    int64_t corner[SIM_MAP_MAX_RANK];
    uint32_t row_bytes, row_count;
    const PtxType *reduced; // the type of the elements, if a store combines them with what is there
} Copy;

// The part of a row that lies within the tensor.
typedef struct Span {
    uint8_t *global;
    int64_t first, end; // bytes from the row's start
    uint64_t address;
} Span;

static uint32_t steps_along(const SimTensorMap *map, uint32_t axis) {
    return ceil_div(map->box[axis], map->element_strides[axis]);
}

// Spans count bytes of shared memory. This leaves their padding out.
static int64_t unpadded(const SimTensorMap *map, int64_t bytes) {
    return sim_map_is_padded(map) ? bytes * sim_map_global_bits(map) / 8 : bytes;
}

static Span find_span(const Copy *copy, uint32_t row) {
    const SimTensorMap *map = &copy->map;
    int64_t bits = sim_map_shared_bits(map), start = copy->corner[0] * bits / 8;
    Span span = {NULL, max_i64(0, -start),
                 min_i64(copy->row_bytes, (int64_t)map->dims[0] * bits / 8 - start)};
    uint64_t address = map->address + unpadded(map, start + span.first);
    for (uint32_t axis = 1; axis < map->rank; axis++) {
        uint64_t index =
            copy->corner[axis] + row % steps_along(map, axis) * map->element_strides[axis];
        if (index >= map->dims[axis])
            return (Span){0};
        address += index * map->strides[axis - 1];
        row /= steps_along(map, axis);
    }
    if (span.first >= span.end)
        return (Span){0};
    if (copy->stores && span.end % CHUNK_BYTES)
        sim_fail(copy->warp, copy->lane,
                 "ragged store: the tensor's rows end %d bytes into a 16-byte chunk, and the "
                 "hardware overwrites the rest of it",
                 (int)(span.end % CHUNK_BYTES));
    span.address = address;
    uint32_t size = unpadded(map, span.end - span.first);
    span.global = sim_locate_bytes(copy->warp, copy->lane, address, size, copy->stores);
    if (!copy->is_repeat)
        sim_count_bulk_row(copy->warp, address, size, copy->stores);
    return span;
}

// A load leaves rubbish in the padding. A store takes each 6-bit element from a byte of its own.
static void move_padded_chunk(const Copy *copy, uint8_t *global, uint8_t *shared) {
    int bits = sim_map_global_bits(&copy->map), size = 2 * bits;
    if (!copy->stores) {
        memcpy(shared, global, size);
        memset(shared + size, 0xff, CHUNK_BYTES - size);
        return;
    }
    memset(global, 0, size);
    for (int bit = 0; bit < 8 * size; bit++)
        global[bit / 8] |= (shared[bit / bits] >> bit % bits & 1) << bit % 8;
}

void sim_reduce_chunk(const Instr *instr, const PtxType *type, uint8_t *into, const uint8_t *from) {
    for (int at = 0, bytes = type->bits / 8; at < CHUNK_BYTES; at += bytes) {
        uint64_t given = 0;
        memcpy(&given, from + at, bytes);
        sim_update_element(instr->is.combine, type, false, into + at, given);
    }
}

// A span starts on a chunk, but may end inside one.
static void move_chunk(const Copy *copy, Span span, int64_t at, uint8_t *shared) {
    int64_t count = at < span.first ? 0 : min_i64(span.end - at, CHUNK_BYTES);
    if (!copy->stores && count < CHUNK_BYTES)
        for (int i = 0; i < CHUNK_BYTES; i++)
            shared[i] = copy->map.oob_fill ? NAN_FILL >> i % 2 * 8 : 0;
    if (count <= 0 || !span.global)
        return;
    uint8_t *global = span.global + unpadded(&copy->map, at - span.first);
    if (copy->reduced)
        sim_reduce_chunk(copy->warp->instr, copy->reduced, global, shared);
    else if (sim_map_is_padded(&copy->map))
        move_padded_chunk(copy, global, shared);
    else
        copy_bytes(copy->stores ? global : shared, copy->stores ? shared : global, count);
}

static void record(const Copy *copy, Block *owner, const Mbarrier *mbarrier,
                   const uint32_t *offsets, int count) {
    if (mbarrier)
        sim_shadow_write_async(copy->warp, copy->lane, owner, mbarrier, offsets, count);
    else
        sim_shadow_read_async(copy->warp, 1U << copy->lane, READER_STORE, offsets, count);
}

// A store has no `mbarrier`. It reads nothing for the part of its box outside the tensor.
static void move_rows(const Copy *copy, SharedPlace place, const Mbarrier *mbarrier) {
    uint32_t base = place.owner->grid->module->target->shared_base, address = place.address;
    uint32_t width = sim_map_swizzle_bytes(&copy->map), offsets[BATCH_CHUNKS];
    int count = 0;
    for (uint32_t row = 0; row < copy->row_count; row++) {
        Span span = find_span(copy, row);
        uint32_t size = unpadded(&copy->map, span.end - span.first);
        if (!copy->stores && span.global)
            sim_record_bulk_load(copy->warp, copy->lane, mbarrier, span.address, size);
        for (uint32_t at = 0; at < copy->row_bytes; at += CHUNK_BYTES, address += CHUNK_BYTES) {
            if (copy->stores && at >= span.end)
                continue;
            offsets[count] = swizzle_address(address, width) - base;
            move_chunk(copy, span, at, place.owner->shared + offsets[count]);
            if (++count == BATCH_CHUNKS) {
                record(copy, place.owner, mbarrier, offsets, count);
                count = 0;
            }
        }
        if (copy->stores && span.global)
            sim_record_bulk_store(copy->warp, copy->lane, span.address, size);
    }
    record(copy, place.owner, mbarrier, offsets, count);
}

static bool is_tensor_copy(const Instr *instr) {
    return instr->form->variant;
}

static void read_map(Copy *copy, uint64_t address) {
    Warp *warp = copy->warp;
    uint8_t bytes[SIM_MAP_BYTES];
    sim_require_space(warp, copy->lane, address, 1 << SPACE_GLOBAL | 1 << SPACE_PARAM);
    for (int at = 0; at < SIM_MAP_BYTES; at += MAP_ALIGNMENT)
        memcpy(bytes + at,
               sim_locate(warp, copy->lane, SPACE_GENERIC, address + at, MAP_ALIGNMENT, false),
               MAP_ALIGNMENT);
    if (!sim_decode_tensor_map(bytes, &copy->map))
        sim_fail(warp, copy->lane, "the operand does not point to an encoded tensor map");
}

static void check_sub_bytes(const Copy *copy) {
    Warp *warp = copy->warp;
    int sm = warp->block->grid->module->target->sm;
    if (sim_map_global_bits(&copy->map) >= 8)
        return;
    if (sm < 100)
        sim_fail(warp, copy->lane, "a tensor map of a sub-byte type needs sm_100a or sm_120a");
    if (sm / 10 == 12 && warp->instr->is.flags & FLAG_CLUSTER)
        sim_fail(warp, copy->lane, "sm_120a copies sub-byte types only to .shared::cta");
    if (copy->stores && copy->map.data_type == SIM_MAP_16U4_ALIGN16B)
        sim_fail(warp, copy->lane, "a tensor map of type 16U4_ALIGN16B can only be loaded");
    if (sim_map_is_padded(&copy->map) && copy->corner[0] % PADDED_ROW)
        sim_fail(warp, copy->lane, "misaligned box: coordinate 0 is %d, not a multiple of 128",
                 (int)copy->corner[0]);
}

static void describe_box(Copy *copy, uint64_t map_address, const Operand *coordinates) {
    Warp *warp = copy->warp;
    const SimTensorMap *map = &copy->map;
    read_map(copy, map_address);
    if (map->rank != warp->instr->is.vector)
        sim_fail(warp, copy->lane, "the tensor map has rank %u, and the instruction is .%dd",
                 map->rank, warp->instr->is.vector);
    copy->row_bytes = map->box[0] * sim_map_shared_bits(map) / 8;
    int64_t rows = 1;
    for (uint32_t axis = 0; axis < map->rank; axis++) {
        copy->corner[axis] = (int32_t)warp->rows[coordinates[axis].row][copy->lane];
        rows *= axis ? steps_along(map, axis) : 1;
        if (copy->stores && copy->corner[axis] < 0)
            sim_fail(warp, copy->lane, "coordinate %u of a store is negative", axis);
    }
    copy->row_count = min_i64(rows, UINT32_MAX);
    check_sub_bytes(copy);
    if (copy->corner[0] * sim_map_shared_bits(map) / 4 % (2 * CHUNK_BYTES))
        sim_fail(warp, copy->lane, "misaligned box: coordinate 0 is %d, not a multiple of 16 bytes",
                 (int)copy->corner[0]);
    if (map->swizzle && copy->row_bytes < sim_map_swizzle_bytes(map))
        sim_fail(warp, copy->lane,
                 "the box's rows have %u bytes, and the ISA gives no layout for rows narrower than "
                 "the swizzle's %u",
                 copy->row_bytes, sim_map_swizzle_bytes(map));
}

static void describe_range(Copy *copy, uint64_t address, uint32_t size) {
    if (size % CHUNK_BYTES || address % CHUNK_BYTES)
        sim_fail(copy->warp, copy->lane,
                 "misaligned bulk copy: its size %u and address 0x%llx must be multiples of 16",
                 size, (unsigned long long)address);
    copy->map = (SimTensorMap){SIM_MAP_UINT8, 1, address, {size}};
    copy->row_bytes = size;
    copy->row_count = 1;
}

// Reads the destination and the source, in either order, and returns the shared one.
static SharedPlace describe(Copy *copy, const Instr *instr) {
    Warp *warp = copy->warp;
    const Operand *global = &instr->operands[!copy->stores];
    const Operand *shared = &instr->operands[copy->stores ? instr->group_sizes[0] : 0];
    uint64_t address = sim_lane_address(warp, global, instr->immediates[!copy->stores], copy->lane);
    if (is_tensor_copy(instr))
        describe_box(copy, address, global + 1);
    else
        describe_range(copy, address, operand_row(warp, instr, 2)[copy->lane]);
    return sim_shared_place(
        warp, copy->lane, SPACE_SHARED,
        sim_lane_address(warp, shared, instr->immediates[copy->stores], copy->lane),
        (uint64_t)copy->row_bytes * copy->row_count,
        is_tensor_copy(instr) ? BOX_ALIGNMENT : CHUNK_BYTES);
}

uint32_t sim_multicast_ranks(Warp *warp, int lane, const Operand *mask) {
    uint32_t ranks = warp->rows[mask->row][lane] & UINT16_MAX;
    if (!ranks || ranks >> warp->cluster->block_count)
        sim_fail(warp, lane, "the multicast mask 0x%x does not fit a cluster of %d", ranks,
                 warp->cluster->block_count);
    return ranks;
}

// Under .cta_group::2, each receiver signals that block of its pair which has the parity of the
// mbarrier's own.
static void load_for_lane(Warp *warp, const Instr *instr, int lane) {
    Copy copy = {warp, lane};
    SharedPlace place = describe(&copy, instr);
    int index = is_tensor_copy(instr) ? 1 + instr->group_sizes[1] : 3;
    SharedPlace signal = sim_shared_place(
        warp, lane, SPACE_SHARED,
        sim_lane_address(warp, &instr->operands[index], instr->immediates[2], lane), 8, 8);
    uint32_t ranks = 1U << place.owner->rank, paired = instr->is.cta_group == 2;
    uint32_t parity = signal.owner->rank & paired;
    if (paired && warp->cluster->block_count % 2)
        sim_fail(warp, lane, ".cta_group::2 needs a cluster of an even number of blocks");
    if (instr->is.flags & FLAG_MULTICAST)
        ranks = sim_multicast_ranks(warp, lane, &instr->operands[index + 1]);
    else if ((signal.owner->rank ^ place.owner->rank) > paired)
        sim_fail(warp, lane, "the mbarrier is not in the block that receives the copy");
    FOR_BITS (rank, ranks) {
        place.owner = sim_live_block(warp, lane, rank);
        signal.owner = sim_live_block(warp, lane, (rank & ~paired) | parity);
        Mbarrier *mbarrier = sim_mbarrier_at(warp, 1U << lane, signal);
        move_rows(&copy, place, mbarrier);
        copy.is_repeat = true;
        sim_mbarrier_complete_copy(warp, lane, mbarrier,
                                   unpadded(&copy.map, copy.row_bytes) * copy.row_count);
    }
    warp->block->stats.bulk_loads++;
}

static void load(Warp *warp, const Instr *instr) {
    FOR_BITS (lane, warp->active)
        load_for_lane(warp, instr, lane);
}

// A tensor's reduction takes its type from the map.
static const PtxType *reduced_type(const Copy *copy, const Instr *instr) {
    enum {
        ADDS = 1 << COMBINE_ADD,
        ORDERS = 1 << COMBINE_MIN | 1 << COMBINE_MAX,
        COUNTS = 1 << COMBINE_INC | 1 << COMBINE_DEC,
        BITS = 1 << COMBINE_AND | 1 << COMBINE_OR | 1 << COMBINE_XOR,
    };
    static const struct {
        const char *name;
        unsigned operations;
    } types[SIM_MAP_TYPE_COUNT] = {
        [SIM_MAP_UINT32] = {"u32", ADDS | ORDERS | COUNTS | BITS},
        [SIM_MAP_INT32] = {"s32", ADDS | ORDERS | BITS},
        [SIM_MAP_UINT64] = {"u64", ADDS | ORDERS | BITS},
        [SIM_MAP_INT64] = {"s64", ORDERS | BITS},
        [SIM_MAP_FLOAT16] = {"f16", ADDS | ORDERS},
        [SIM_MAP_BFLOAT16] = {"bf16", ADDS | ORDERS},
        [SIM_MAP_FLOAT32] = {"f32", ADDS},
    };
    if (!is_tensor_copy(instr) || !instr->is.combine)
        return instr->is.types[0];
    if (!(types[copy->map.data_type].operations >> instr->is.combine & 1))
        sim_fail(copy->warp, copy->lane, "the tensor map's type has no such reduction");
    return type_named(types[copy->map.data_type].name);
}

static void store(Warp *warp, const Instr *instr) {
    FOR_BITS (lane, warp->active) {
        Copy copy = {warp, lane, true};
        SharedPlace place = describe(&copy, instr);
        copy.reduced = reduced_type(&copy, instr);
        move_rows(&copy, place, NULL);
        warp->block->stats.bulk_stores++;
        warp->storing_lanes |= 1U << lane;
        warp->last_store = (Event){instr, warp->cluster->time};
    }
}

static void commit_stores(Warp *warp, const Instr *instr) {
    (void)instr;
    uint32_t now = ++warp->cluster->time;
    FOR_BITS (lane, warp->active)
        groups_commit(&warp->store_groups[lane], now);
}

// Only the lane that issued a store learns of its end. The variant is 1 under .read.
static void wait_for_stores(Warp *warp, const Instr *instr) {
    FOR_BITS (lane, warp->active & warp->storing_lanes) {
        uint32_t done = groups_done_before(&warp->store_groups[lane], instr->immediates[0]);
        if (!done)
            continue;
        Known *own = &sim_learner(warp, 1U << lane)->of_warp[warp->id];
        sim_clock_advance(&own->stores, 1U << lane, done);
        if (!instr->form->variant)
            sim_clock_advance(&own->stored, 1U << lane, done);
    }
}

const char *sim_check_pending_groups(const Instr *instr) {
    return (uint64_t)instr->immediates[0] < MAX_PENDING_GROUPS ? NULL
                                                               : "0 to 63 groups may stay pending";
}

#define TENSOR "1d|2d|3d|4d|5d [tile] "
#define GROUP "cta_group::1|cta_group::2 "
#define HINT " [L2::cache_hint]"
#define LOAD " global mbarrier::complete_tx::bytes" HINT
#define ONE_BLOCK "shared::cta|shared::cluster" LOAD
#define MULTICAST "shared::cluster multicast::cluster" LOAD
#define STORE "global shared::cta bulk_group" HINT
#define REDUCTION(words, types)                                                                    \
    {"cp.reduce.async.bulk", STORE " " words, types, "m m su sq?", store, 90}

// The variant is 1 for a tensor copy.
const Form ptx_bulk_forms[] = {
    {"cp.async.bulk", ONE_BLOCK, "", "m m su m sq?", load, 90},
    {"cp.async.bulk", MULTICAST, "", "m m su m sh sq?", load, 90},
    {"cp.async.bulk", STORE, "", "m m su sq?", store, 90},
    {"cp.async.bulk.tensor", TENSOR ONE_BLOCK, "", "m t m sq?", load, 90, .variant = 1},
    {"cp.async.bulk.tensor", TENSOR MULTICAST, "", "m t m sh sq?", load, 90, .variant = 1},
    {"cp.async.bulk.tensor", TENSOR GROUP ONE_BLOCK, "", "m t m sq?", load, 100 | ONE_FAMILY,
     .variant = 1},
    {"cp.async.bulk.tensor", TENSOR GROUP MULTICAST, "", "m t m sh sq?", load, 100 | ONE_FAMILY,
     .variant = 1},
    {"cp.async.bulk.tensor", TENSOR STORE, "", "t m sq?", store, 90, .variant = 1},
    {"cp.async.bulk.commit_group", "", "", "", commit_stores, 90},
    {"cp.async.bulk.wait_group", "", "", "i", wait_for_stores, 90,
     .check = sim_check_pending_groups},
    {"cp.async.bulk.wait_group", "read", "", "i", wait_for_stores, 90, .variant = 1,
     .check = sim_check_pending_groups},
    REDUCTION("add", "u32|s32|u64|f32|f64"),
    REDUCTION("add noftz", "f16|bf16"),
    REDUCTION("min|max", "u32|s32|u64|s64|f16|bf16"),
    REDUCTION("inc|dec", "u32"),
    REDUCTION("and|or|xor", "b32|b64"),
    {"cp.reduce.async.bulk.tensor", TENSOR STORE " add|min|max|inc|dec|and|or|xor", "", "t m sq?",
     store, 90, .variant = 1},
    {"cp.async.bulk.prefetch", "L2 global" HINT, "", "m su sq?", sim_do_nothing, 90},
    {"cp.async.bulk.prefetch.tensor", TENSOR "L2 global" HINT, "", "t sq?", sim_do_nothing, 90},
    {"prefetch", "[const|param] tensormap", "", "m", sim_do_nothing, 90},
    {0},
};
