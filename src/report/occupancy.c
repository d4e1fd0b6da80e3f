// How many blocks an SM holds at once, by the rules of CUDA's occupancy calculator. Only ptxas
// knows a thread's registers, so their limit is an upper bound, from what the plan keeps in them.
#include "report/figure.h"

enum {
    SM_REGISTERS = 65536,
    SM_QUARTERS = 4, // each has its own registers, and holds whole warps
    REGISTER_STEP = 8,
    MOST_REGISTERS = 255,
    SHARED_STEP = 128,
    SHARED_RESERVED = 1024, // for each block
    TENSOR_COLUMNS = 512,
    MOST_STEPS_LISTED = 3,
};

typedef struct Limit {
    const char *resource, *use;
    int blocks;
} Limit;

typedef Vec(Limit) Limits;

static int blocks_by_registers(int warps, int registers) {
    int per_warp = (int)round_up(registers, REGISTER_STEP) * WARP_SIZE;
    return SM_REGISTERS / SM_QUARTERS / per_warp * SM_QUARTERS / warps;
}

// The most that a thread may have if the SM is to hold that many blocks.
static int registers_for(int warps, int blocks) {
    int registers = MOST_REGISTERS;
    while (registers > 1 && blocks_by_registers(warps, registers) < blocks)
        registers--;
    return registers;
}

// The registers of the largest variable that a loop carries from step to step.
static int carried_registers(const Sheet *sheet) {
    const GridPlan *grid = sheet->grid;
    const Region **homes = ARENA_ARRAY(sheet->arena, const Region *, grid->register_count);
    int64_t most = 0;
    VEC_FOR (item, &grid->instances) {
        const Node *write = *item;
        if (write->kind != NODE_WRITE)
            continue;
        const Register *variable = write->variable;
        const Region *region = write->site.region, **home = &homes[variable->id];
        Coord own = variable->shape.mask & ~layout_thread_bits(&variable->layout);
        int64_t values = 0;
        FOR_SUBSETS (coord, own)
            values += shape_holds(&variable->shape, coord);
        if (*home && *home != region && region->op->kind == OP_FOR)
            most = max_i64(most, values * variable->format->bits / 32);
        *home = *home ? *home : region;
    }
    return (int)most;
}

static Limit register_limit(const Sheet *sheet, int warps, bool has_tensor_memory) {
    if (sheet->grid->loader_registers)
        return (Limit){"registers", "all, shared out by setmaxnreg", 1};
    int carried = has_tensor_memory ? 0 : carried_registers(sheet);
    if (carried == 0)
        return (Limit){0};
    // What does not fit is spilled.
    int registers = min_i64(carried, registers_for(warps, 1));
    return (Limit){"registers", arena_printf(sheet->arena, "at least %d a thread", registers),
                   blocks_by_registers(warps, registers)};
}

static Limits find_limits(const Sheet *sheet, int warps) {
    Arena *arena = sheet->arena;
    int64_t shared = round_up(sheet->entry->shared_bytes + SHARED_RESERVED, SHARED_STEP);
    int64_t sm_shared = sheet->program->target->shared_bytes_per_sm;
    int columns = (int)number_at(json_object_get(sheet->launch, "tensor_memory"), "columns");
    const Limit all[] = {
        {sheet->entry->shared_bytes ? "shared memory" : NULL,
         arena_printf(arena, "%s of %s", format_bytes(arena, shared),
                      format_bytes(arena, sm_shared)),
         (int)(sm_shared / shared)},
        {columns ? "tensor memory" : NULL,
         arena_printf(arena, "%d of %d columns", columns, TENSOR_COLUMNS),
         TENSOR_COLUMNS / max_i64(columns, 1)},
        register_limit(sheet, warps, columns > 0),
        {"threads",
         arena_printf(arena, "%d of %s", sheet->entry->threads,
                      format_count(arena, sheet->gpu->threads_per_sm)),
         sheet->gpu->threads_per_sm / sheet->entry->threads},
        {"block slots", arena_printf(arena, "1 of %d", sheet->gpu->blocks_per_sm),
         sheet->gpu->blocks_per_sm},
    };
    Limits limits = {0};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].resource)
            VEC_PUSH(arena, &limits, all[i]);
    return limits;
}

static void draw_limit(const Sheet *sheet, const Limit *limit, int resident) {
    text_printf(sheet->out,
                "<div class='limit%s'><span><b>%s</b> %s</span><span class='n'>%d</span>"
                "<div class='slots'>",
                limit->blocks == resident ? " binding" : "", limit->resource, limit->use,
                limit->blocks);
    for (int i = 0; i < sheet->gpu->blocks_per_sm; i++)
        text_printf(sheet->out, "<i class='%s'></i>",
                    i < resident ? "on" : (i < limit->blocks ? "room" : "off"));
    text_printf(sheet->out, "</div></div>\n");
}

static void note_registers(const Sheet *sheet, int warps, int resident) {
    if (blocks_by_registers(warps, registers_for(warps, 1)) >= resident) {
        text_printf(sheet->out, "<p class='note'>That holds however many registers ptxas gives a "
                                "thread.</p>\n");
        return;
    }
    text_printf(sheet->out, "<p class='note'>ptxas picks each thread's registers, and "
                            "<code>ptxas -v</code> prints them. The SM holds ");
    for (int i = 0; i < MOST_STEPS_LISTED && resident > 0; i++) {
        int registers = registers_for(warps, resident);
        text_printf(sheet->out, i ? "; %d with %d" : "%d blocks with up to %d registers", resident,
                    registers);
        resident = registers < MOST_REGISTERS ? blocks_by_registers(warps, registers + 1) : 0;
    }
    text_printf(sheet->out, ".</p>\n");
}

void draw_occupancy(const Sheet *sheet) {
    if (!sheet->gpu)
        return;
    int warps = sheet->entry->threads / WARP_SIZE, resident = sheet->gpu->blocks_per_sm;
    int sm_warps = sheet->gpu->threads_per_sm / WARP_SIZE;
    Limits limits = find_limits(sheet, warps);
    VEC_FOR (limit, &limits)
        resident = min_i64(resident, limit->blocks);
    Text causes = {sheet->arena};
    VEC_FOR (limit, &limits)
        if (limit->blocks == resident)
            text_printf(&causes, "%s%s", causes.length ? " and " : "", limit->resource);
    text_printf(sheet->out,
                "<p class='verdict'>At most <b>%d block%s</b> on an SM, which is %d of %d warps. "
                "The limit is <b>%s</b>.</p>\n",
                resident, plural(resident), resident * warps, sm_warps, text_string(&causes));
    VEC_FOR (limit, &limits)
        draw_limit(sheet, limit, resident);
    note_registers(sheet, warps, resident);
}
