#include "target/model.h"

#include "support/arena.h"
#include "support/checked.h"

#include <math.h>

// The model's assumptions. Rates are for one SM and one cycle.
enum {
    SHARED_BYTES = 128,
    REQUESTED_BYTES = 48, // its share of what the L2 cache serves
    RECEIVED_BYTES = 64,  // what it can take in, which a multicast does not lessen
    STORED_BYTES = 32,
    CYCLES_PER_INSTRUCTION = 2, // of a warp that has its scheduler to itself
    STEP_CYCLES = 32,           // for a loop's barrier
    CLUSTER_STEP_CYCLES = 8,    // more, for each other block that a stage waits for
    EXCHANGE_CYCLES = 96,       // for a store, a barrier and a load, one after another
    STEP_INSTRUCTIONS = 12,     // of each warp
    TILE_INSTRUCTIONS = 100,    // of each warp, to find its tile and its addresses
    LATENCY_NANOSECONDS = 600,  // of a block's first load
    // Of a ring's loads: from the L2 cache, and from device memory while all SMs stream from it.
    CACHED_NANOSECONDS = 500,
    STREAMED_NANOSECONDS = 1000,
    CLOSING_NANOSECONDS = 300, // of a trip to an idle cache
    FEWEST_SPARE_REGISTERS = 40,
    USUAL_SPARE_REGISTERS = 72,
    REGISTERS_BESIDE_LOADERS = 232, // what setmaxnreg can give eight warps
    SPILL_PENALTY = 4,
};
// Of work that runs beside something longer, this much still adds to the time.
static const double EXPOSED = 0.125;

// A cluster lies within one of this many groups of SMs, which come in pairs.
enum { PROCESSING_CLUSTERS = 8 };

enum { SHALLOW_RING = 3, DEEPEST_RING = 5, DEEPEST_TMA_RING = 8, SCRATCH_BYTES = 16 * 1024 };

static double share_of_peak(const Target *target, const Instruction *instruction) {
    if (instruction->kind == INSTRUCTION_TCGEN05)
        return (double)instruction->m / TMEM_LANES;
    if (instruction->kind != INSTRUCTION_MMA && instruction->kind != INSTRUCTION_WMMA)
        return 1;
    const Family *wide = wide_family(target);
    return wide ? wide->warp_share : 1;
}

void workload_add_multiplies(Workload *work, const Target *target, Multiplies multiplies) {
    const GpuModel *gpu = gpu_model(target);
    const Instruction *instruction = multiplies.instruction;
    bool is_wide = instruction_family(instruction)->rows > 0;
    int box_rows = instruction->m * (instruction->kind == INSTRUCTION_WGMMA ? SM_QUARTERS : 1);
    double boxes = ceil(multiplies.rows / box_rows);
    double columns = ceil(multiplies.columns / instruction->n) * instruction->n;
    double terms = boxes * box_rows * columns * multiplies.depth;
    double per_cycle = gpu->teraops[unit_of(instruction, target)] * 1e3 / 2 / gpu->gigahertz /
                       gpu->sms * share_of_peak(target, instruction);
    work->multiply_cycles += terms / per_cycle;
    work->awaited_cycles += multiplies.are_awaited ? terms / per_cycle : 0;
    if (!is_wide)
        work->warp_instructions += terms / (instruction->m * instruction->n * instruction->k);
    work->shared_traffic +=
        boxes * multiplies.depth * (box_rows * multiplies.a_bits + columns * multiplies.b_bits) / 8;
}

void workload_add_loop(Workload *work, double steps, double lookahead) {
    work->steps += steps;
    if (lookahead > 0)
        work->round_trips += steps / lookahead;
    else
        work->bare_steps += steps;
}

static int register_limit(const Workload *work) {
    if (work->loading_warps == SM_QUARTERS && work->warps == 2 * SM_QUARTERS)
        return REGISTERS_BESIDE_LOADERS;
    return registers_for(work->warps + work->loading_warps, 1);
}

// Whether what is live leaves a thread too few registers for the rest.
static bool model_spills(const Workload *work) {
    return work->live_registers + FEWEST_SPARE_REGISTERS > register_limit(work);
}

int model_resident_blocks(const Target *target, const Workload *work) {
    int warps = work->warps + work->loading_warps;
    int registers = min_i64(work->live_registers + USUAL_SPARE_REGISTERS, register_limit(work));
    int64_t blocks =
        min_i64(blocks_with_room(target, warps, work->shared_bytes, work->tensor_columns),
                blocks_by_registers(warps, registers));
    return (int)max_i64(blocks, max_i64(work->least_blocks, 1));
}

static double overlap(const double *times, size_t count) {
    double longest = 0, sum = 0;
    for (size_t i = 0; i < count; i++) {
        longest = fmax(longest, times[i]);
        sum += times[i];
    }
    return longest + EXPOSED * (sum - longest);
}

#define OVERLAP(...) overlap((double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

// A block that only makes up its cluster spares the others nothing.
static double requested_by_block(const Workload *work) {
    return work->row_bytes + work->column_bytes / fmax(fmin(work->cluster, work->rows), 1) +
           work->own_bytes;
}

double model_requested_bytes(const Workload *work) {
    return work->layers * work->rows * work->columns * requested_by_block(work);
}

static double receiving_cycles(const Workload *work) {
    return (work->row_bytes + work->column_bytes / (1 + work->paired) + work->own_bytes) /
           RECEIVED_BYTES;
}

Pace model_pace(const Target *target) {
    return (Pace){CACHED_NANOSECONDS * gpu_model(target)->gigahertz, REQUESTED_BYTES};
}

double model_issue_cycles(double each, int warps) {
    return each * fmax((double)warps / SM_QUARTERS, CYCLES_PER_INSTRUCTION);
}

// Warpgroups that meet at a barrier in each step all wait at the same time. Behind producer warps
// they drift apart, and one computes while another waits.
static double compute_cycles(const Workload *work, double issued) {
    double takers = work->loading_warps ? fmax((double)work->warps / SM_QUARTERS, 1) : 1;
    return work->awaited_cycles / takers + model_issue_cycles(issued / work->warps, work->warps);
}

// The cycles for which one block keeps an SM busy, and those that it takes when it is alone there.
typedef struct BlockCycles {
    double busy, alone;
} BlockCycles;

static double trip_nanoseconds(const Workload *work) {
    double streamed = fmin(work->least_bytes / fmax(model_requested_bytes(work), 1), 1);
    return CACHED_NANOSECONDS + streamed * (STREAMED_NANOSECONDS - CACHED_NANOSECONDS);
}

static BlockCycles block_cycles(const GpuModel *gpu, const Workload *work) {
    double latency = LATENCY_NANOSECONDS * gpu->gigahertz,
           trip = trip_nanoseconds(work) * gpu->gigahertz;
    double issued = work->warp_instructions +
                    (TILE_INSTRUCTIONS + work->steps * STEP_INSTRUCTIONS) * work->warps;
    double shared = work->shared_traffic / SHARED_BYTES, stores = work->stored_bytes / STORED_BYTES;
    double loads = requested_by_block(work) / REQUESTED_BYTES,
           quarters = fmin(work->warps, SM_QUARTERS);
    double busy = OVERLAP(work->multiply_cycles, issued / SM_QUARTERS, shared, loads, stores);
    // A barrier of the whole block stops everything. A channel's stops only the warps that wait.
    double waits = work->steps * (STEP_CYCLES + CLUSTER_STEP_CYCLES * (work->cluster - 1));
    double stalls = work->loading_warps ? 0 : waits;
    double computing = compute_cycles(work, issued) + waits - stalls;
    // Without a ring, a step's loads do not even overlap its own work.
    double bare_loads = loads * work->bare_steps / fmax(work->steps, 1);
    stalls += bare_loads + work->bare_steps * trip;
    double alone = stalls + OVERLAP(work->multiply_cycles * SM_QUARTERS / quarters, computing,
                                    shared, loads - bare_loads, work->round_trips * trip);
    alone += work->exchanges * EXCHANGE_CYCLES;
    // A multicast spares the cache, but each SM still takes all of it in.
    busy = fmax(busy, receiving_cycles(work));
    alone = fmax(alone, receiving_cycles(work));
    // Nothing overlaps the first step's loads, unless producer warps had them ready from the last
    // tile.
    if (!work->persistent || !work->loading_warps)
        alone += latency + loads / fmax(work->steps, 1);
    return (BlockCycles){busy, alone + stores +
                                   work->closing_trips * CLOSING_NANOSECONDS * gpu->gigahertz};
}

double model_step_cycles(const Target *target, const Workload *work) {
    Workload steady = *work;
    steady.closing_trips = steady.stored_bytes = 0;
    return block_cycles(gpu_model(target), &steady).alone / fmax(work->steps, 1);
}

double model_meeting_cycles(const Target *target, int trips, double bytes) {
    return trips * CLOSING_NANOSECONDS * gpu_model(target)->gigahertz + bytes / STORED_BYTES +
           bytes / REQUESTED_BYTES;
}

// Blocks on one SM fill one another's gaps.
static double wave_cycles(BlockCycles block, double blocks) {
    if (blocks == 0)
        return 0;
    return fmax(block.alone, blocks * block.busy + (block.alone - block.busy) / blocks);
}

// The cache serves the blocks that run together, and keeps nothing for later ones.
static double memory_bytes(const Workload *work, double blocks, double together) {
    double rows = fmin(work->rows, fmax(fmax(work->band, work->cluster), together / work->columns));
    double columns = fmin(work->columns, fmax(together / rows, 1));
    return fmax(work->least_bytes,
                blocks * (work->row_bytes / columns + work->column_bytes / rows + work->own_bytes -
                          work->cached_bytes + work->stored_bytes));
}

// Each group leaves over, on average, half of the most SMs that fill no cluster.
static double usable_sms(const GpuModel *gpu, int cluster) {
    int sms = gpu->sms - (cluster > 2 ? PROCESSING_CLUSTERS * (cluster - 2) / 2 : 0);
    return sms - sms % cluster;
}

static double count_blocks(const Workload *work) {
    return work->layers * work->rows * work->columns;
}

double model_cycles(const Target *target, const Workload *work) {
    const GpuModel *gpu = gpu_model(target);
    double blocks = count_blocks(work);
    if (blocks == 0)
        return 0;
    double launched = blocks / work->rows * ceil(work->rows / work->cluster) * work->cluster;
    double each = ceil(launched / usable_sms(gpu, work->cluster)),
           resident = model_resident_blocks(target, work);
    double latency = LATENCY_NANOSECONDS * gpu->gigahertz;
    BlockCycles block = block_cycles(gpu, work);
    double cycles = floor(each / resident) * wave_cycles(block, resident) +
                    wave_cycles(block, fmod(each, resident));
    cycles += work->persistent && work->loading_warps ? latency : 0;
    return cycles * (model_spills(work) ? SPILL_PENALTY : 1);
}

double model_seconds(const Target *target, const Workload *work) {
    const GpuModel *gpu = gpu_model(target);
    double blocks = count_blocks(work), together = model_resident_blocks(target, work) * gpu->sms;
    if (blocks == 0)
        return 0;
    return OVERLAP(model_cycles(target, work) / gpu->gigahertz / 1e9,
                   memory_bytes(work, blocks, together) / gpu->terabytes_per_second / 1e12);
}

// As deep as leaves room for a second block on the SM, or else a shallow ring. Producer warps
// overlap their work with the others' without a second block, so they take what there is.
int default_stages(const Target *target, int64_t capacity, int64_t stage_bytes, bool has_loaders) {
    if (stage_bytes == 0)
        return 1;
    if (has_loaders)
        return max_i64(2, min_i64(DEEPEST_TMA_RING, (capacity - SCRATCH_BYTES) / stage_bytes));
    int64_t half = target->shared_bytes_per_sm / 2 - shared_footprint(0);
    return max_i64(SHALLOW_RING, min_i64(DEEPEST_RING, half / stage_bytes));
}
