// Checks a launch against the kernel and the target, and spreads its blocks over the host's cores.
#include "sim/machine.h"

#include "support/checked.h"
#include "support/text.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MAX_THREADS = MAX_WARPS * LANES, MAX_BLOCK_Z = 64, MAX_GRID_YZ = 65535 };
enum { MAX_BLOCK_STATE_BYTES = 512 << 20, REGISTER_FILE = 65536, MAX_THREAD_REGISTERS = 255 };

static const char *find_kernel(Arena *arena, Grid *grid) {
    Text known = {arena};
    for (int i = 0; i < grid->module->kernels.count; i++) {
        const Kernel *kernel = grid->module->kernels.items[i];
        if (strcmp(kernel->name, grid->launch->entry) == 0)
            grid->kernel = kernel;
        text_printf(&known, "%s%s", known.length ? ", " : "", kernel->name);
    }
    return grid->kernel ? NULL
                        : arena_printf(arena, "there is no such entry; the module has %s",
                                       known.length ? text_string(&known) : "none");
}

static int64_t volume(const uint32_t extents[3]) {
    return size_mul(size_mul(extents[0], extents[1]), extents[2]);
}

static const char *check_extents(Arena *arena, Grid *grid) {
    const uint32_t *blocks = grid->launch->grid, *block = grid->launch->block;
    const uint32_t *required = grid->kernel->required_block;
    int64_t threads = volume(block), most = volume(grid->kernel->largest_block);
    if (!volume(blocks) || blocks[0] > INT32_MAX || blocks[1] > MAX_GRID_YZ ||
        blocks[2] > MAX_GRID_YZ)
        return arena_printf(arena, "the grid is (%u, %u, %u); x must be 1 to %d, y and z 1 to %d",
                            blocks[0], blocks[1], blocks[2], INT32_MAX, MAX_GRID_YZ);
    const char *shape =
        arena_printf(arena, "the block is (%u, %u, %u)", block[0], block[1], block[2]);
    if (!threads || threads > MAX_THREADS || block[2] > MAX_BLOCK_Z)
        return arena_printf(arena, "%s; it must have 1 to %d threads, and z at most %d", shape,
                            MAX_THREADS, MAX_BLOCK_Z);
    if (required[0] && memcmp(required, block, sizeof grid->launch->block) != 0)
        return arena_printf(arena, "%s, and .reqntid is (%u, %u, %u)", shape, required[0],
                            required[1], required[2]);
    if (most && threads > most)
        return arena_printf(arena, "%s, and .maxntid allows %lld threads", shape, (long long)most);
    grid->thread_count = threads;
    return NULL;
}

static const char *check_cluster(Arena *arena, Grid *grid) {
    const Kernel *kernel = grid->kernel;
    const uint32_t *asked = grid->launch->cluster, *required = kernel->required_cluster;
    bool is_asked = asked[0] || asked[1] || asked[2];
    if (kernel->needs_cluster && !is_asked && !required[0])
        return "the kernel has .explicitcluster, and no cluster size is given";
    for (int axis = 0; axis < 3; axis++)
        grid->cluster[axis] = is_asked ? asked[axis] : required[0] ? required[axis] : 1;
    const uint32_t *size = grid->cluster;
    const char *shape =
        arena_printf(arena, "the cluster is (%u, %u, %u)", size[0], size[1], size[2]);
    int64_t most = grid->module->target->sm >= 90 ? MAX_CLUSTER_BLOCKS : 1;
    most = kernel->largest_cluster ? min_i64(most, kernel->largest_cluster) : most;
    if (!volume(size) || volume(size) > most)
        return arena_printf(arena, "%s; it must have 1 to %d blocks", shape, (int)most);
    if (required[0] && memcmp(required, size, sizeof grid->cluster) != 0)
        return arena_printf(arena, "%s, and .reqnctapercluster is (%u, %u, %u)", shape, required[0],
                            required[1], required[2]);
    for (int axis = 0; axis < 3; axis++)
        if (grid->launch->grid[axis] % size[axis])
            return arena_printf(arena, "%s, which does not divide the grid", shape);
    return NULL;
}

// A kernel that reallocates registers starts with as many as its directives allow.
static int32_t starting_registers(const Kernel *kernel) {
    int64_t threads = max_i64(volume(kernel->required_block), volume(kernel->largest_block));
    if (!kernel->register_limit && !(threads && kernel->resident_blocks))
        return 0;
    int64_t count = kernel->register_limit ? kernel->register_limit : MAX_THREAD_REGISTERS;
    if (threads)
        count = min_i64(count, REGISTER_FILE / round_up(threads, WARPGROUP_WARPS * LANES) /
                                   max_i64(kernel->resident_blocks, 1) / 8 * 8);
    return round_up(count, 8);
}

static const char *check_memory(Arena *arena, Grid *grid) {
    const Kernel *kernel = grid->kernel;
    int64_t shared = (int64_t)kernel->static_shared_bytes + grid->launch->dynamic_shared_bytes;
    if (shared > grid->module->target->shared_bytes)
        return arena_printf(arena, "a block needs %lld bytes of shared memory, and %s has %u",
                            (long long)shared, grid->module->target_name,
                            grid->module->target->shared_bytes);
    grid->shared_bytes = shared;
    grid->registers = starting_registers(kernel);
    int64_t thread_bytes = (int64_t)kernel->row_count * 4 + kernel->local_bytes;
    if (thread_bytes * round_up(grid->thread_count, LANES) * volume(grid->cluster) >
        MAX_BLOCK_STATE_BYTES)
        return arena_printf(arena, "a block's registers and local memory may take at most %s",
                            format_bytes(arena, MAX_BLOCK_STATE_BYTES));
    return NULL;
}

static const char *pack_params(Arena *arena, Grid *grid) {
    const SimLaunch *launch = grid->launch;
    const Kernel *kernel = grid->kernel;
    if (launch->param_count != kernel->params.count)
        return arena_printf(arena, "the kernel takes %d parameters, and %d are given",
                            kernel->params.count, launch->param_count);
    grid->params = arena_alloc(arena, kernel->param_bytes, 1);
    for (int i = 0; i < launch->param_count; i++) {
        const KernelParam *param = &kernel->params.items[i];
        if (launch->params[i].size != param->size)
            return arena_printf(arena, "parameter %d (%s) has %u bytes, and %zu are given", i,
                                param->name, param->size, launch->params[i].size);
        if (param->size)
            memcpy(grid->params + param->offset, launch->params[i].data, param->size);
    }
    return NULL;
}

// The module's own variables join the caller's buffers as one more.
static const char *gather_buffers(Arena *arena, Grid *grid) {
    const SimLaunch *launch = grid->launch;
    SimBuffer *buffers = ARENA_ARRAY(arena, SimBuffer, launch->buffer_count + 1);
    for (int i = 0; i < launch->buffer_count; i++) {
        const SimBuffer *buffer = &launch->buffers[i];
        if (buffer->address >= WINDOW_BASE || buffer->size > WINDOW_BASE - buffer->address)
            return arena_printf(arena, "buffer '%s' must end below address 0x%llx", buffer->name,
                                (unsigned long long)WINDOW_BASE);
        for (const SimBuffer *other = buffers; other < buffers + i; other++)
            if (buffer->size && other->size && buffer->address < other->address + other->size &&
                other->address < buffer->address + buffer->size)
                return arena_printf(arena, "buffers '%s' and '%s' overlap", other->name,
                                    buffer->name);
        buffers[i] = *buffer;
    }
    buffers[launch->buffer_count] =
        (SimBuffer){"module variables", WINDOW_OF(SPACE_CONST), grid->module->constants.items,
                    grid->module->constants.count};
    grid->buffers = buffers;
    grid->buffer_count = launch->buffer_count + 1;
    return NULL;
}

// Returns why the launch cannot go ahead, or NULL.
static const char *prepare(Arena *arena, Grid *grid) {
    static const char *(*const steps[])(Arena *, Grid *) = {
        check_extents, check_cluster, check_memory, pack_params, gather_buffers};
    const char *problem = find_kernel(arena, grid);
    for (size_t i = 0; grid->kernel && !problem && i < COUNT_OF(steps); i++)
        problem = steps[i](arena, grid);
    return problem;
}

// Clusters are taken in order and a taken one always finishes, so the first one that fails is
// found however many workers there are.
typedef struct Queue {
    const Grid *grid;
    uint64_t count;
    atomic_uint_fast64_t next;
    atomic_bool failed;
} Queue;

// What one block printed.
typedef struct Printout {
    uint64_t cluster;
    const Text *text;
    size_t start, end;
} Printout;

typedef struct Worker {
    Queue *queue;
    pthread_t thread;
    uint64_t last_cluster;
    Cluster cluster;
    Vec(Printout) printouts;
    int gathered; // of those
} Worker;

static void run_cluster(Worker *worker) {
    Cluster *cluster = &worker->cluster;
    size_t starts[MAX_CLUSTER_BLOCKS];
    for (int rank = 0; rank < MAX_CLUSTER_BLOCKS; rank++)
        starts[rank] = cluster->blocks[rank].printed.length;
    if (!sim_cluster_run(cluster, worker->last_cluster))
        worker->queue->failed = true;
    for (int rank = 0; rank < MAX_CLUSTER_BLOCKS; rank++) {
        const Text *text = &cluster->blocks[rank].printed;
        if (text->length > starts[rank])
            VEC_PUSH(&cluster->arena, &worker->printouts,
                     (Printout){worker->last_cluster, text, starts[rank], text->length});
    }
}

static void *work(void *argument) {
    Worker *worker = argument;
    Queue *queue = worker->queue;
    sim_cluster_create(&worker->cluster, queue->grid);
    while (!queue->failed && (worker->last_cluster = queue->next++) < queue->count)
        run_cluster(worker);
    return NULL;
}

// Atomics run on one core, in block order, so that their sums do not depend on timing.
static int count_workers(const Queue *queue) {
    cpu_set_t cores;
    if (queue->grid->kernel->has_global_atomics || sched_getaffinity(0, sizeof cores, &cores) != 0)
        return 1;
    return min_i64(CPU_COUNT(&cores), queue->count);
}

static void add_stats(SimStats *total, const SimStats *part) {
    total->instructions += part->instructions;
    total->tensor_instructions += part->tensor_instructions;
    total->shared_requests += part->shared_requests;
    total->bulk_loads += part->bulk_loads;
    total->bulk_stores += part->bulk_stores;
    total->bank_conflicts += part->bank_conflicts;
    for (size_t i = 0; i < COUNT_OF(total->global_load_requests); i++) {
        total->global_load_requests[i] += part->global_load_requests[i];
        total->global_store_requests[i] += part->global_store_requests[i];
    }
}

// Merges what the clusters up to `last_cluster` printed.
static const char *gather_printed(Arena *arena, Worker *workers, int count, uint64_t last_cluster) {
    Text text = {arena};
    while (text.length <= SIM_MAX_PRINTED_BYTES) {
        Worker *owner = NULL;
        const Printout *first = NULL;
        for (Worker *worker = workers; worker < workers + count; worker++) {
            if (worker->gathered == worker->printouts.count)
                continue;
            const Printout *next = &worker->printouts.items[worker->gathered];
            if (!first || next->cluster < first->cluster) {
                first = next;
                owner = worker;
            }
        }
        if (!first || first->cluster > last_cluster)
            return text_string(&text);
        text_append(&text, first->text->data + first->start, first->end - first->start);
        owner->gathered++;
    }
    return arena_printf(arena, "%.*s\n[the output is cut off after %s]\n", SIM_MAX_PRINTED_BYTES,
                        text.data, format_bytes(arena, SIM_MAX_PRINTED_BYTES));
}

static SimResult collect(Arena *arena, const Grid *grid, Worker *workers, int count) {
    SimResult result = {0};
    const Worker *failed = NULL;
    for (const Worker *worker = workers; worker < workers + count; worker++) {
        for (int rank = 0; rank < worker->cluster.block_count; rank++)
            add_stats(&result.stats, &worker->cluster.blocks[rank].stats);
        if (worker->cluster.error && (!failed || worker->last_cluster < failed->last_cluster))
            failed = worker;
    }
    result.printed =
        gather_printed(arena, workers, count, failed ? failed->last_cluster : UINT64_MAX);
    if (failed)
        return (SimResult){arena_printf(arena, "%s", failed->cluster.error),
                           .printed = result.printed};
    for (int pc = 0; pc < grid->kernel->code.count; pc++) {
        const Instr *instr = &grid->kernel->code.items[pc];
        const char *message = NULL;
        for (int i = 0; i < count && !message; i++)
            message = workers[i].cluster.warnings[pc];
        if (message)
            VEC_PUSH(arena, &result.warnings,
                     arena_printf(arena, "%s:%u: %s\n  at `%s`", grid->module->name, instr->line,
                                  message, sim_describe(arena, instr)));
    }
    return result;
}

static SimResult run_grid(Arena *arena, const Grid *grid) {
    Queue queue = {grid, volume(grid->launch->grid) / volume(grid->cluster)};
    Arena scratch = {0};
    int wanted = count_workers(&queue), count = 1;
    Worker *workers = ARENA_ARRAY(&scratch, Worker, wanted);
    for (int i = 0; i < wanted; i++)
        workers[i].queue = &queue;
    while (count < wanted &&
           pthread_create(&workers[count].thread, NULL, work, &workers[count]) == 0)
        count++;
    work(&workers[0]);
    for (int i = 1; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    SimResult result = collect(arena, grid, workers, count);
    for (int i = 0; i < count; i++)
        sim_cluster_free(&workers[i].cluster);
    arena_free(&scratch);
    return result;
}

SimResult sim_launch(Arena *arena, const SimModule *module, const SimLaunch *launch) {
    uint32_t limit =
        launch->step_limit ? min_i64(launch->step_limit, SIM_MAX_STEPS) : SIM_MAX_STEPS;
    Grid grid = {module, .launch = launch, .step_limit = limit};
    const char *problem = prepare(arena, &grid);
    if (!grid.kernel || problem)
        return (SimResult){
            arena_printf(arena, "%s: cannot launch '%s': %s", module->name, launch->entry, problem),
            .printed = ""};
    return run_grid(arena, &grid);
}
