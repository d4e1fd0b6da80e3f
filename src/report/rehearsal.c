#include "report/rehearsal.h"

#include "ir/printer.h"
#include "ir/tile_query.h"
#include "plan/cost/workload.h"
#include "plan/memory/registers.h"

#include <math.h>
#include <string.h>

enum { ISSUE_CYCLES = 16 };   // of a load or an asynchronous product
enum { NOTABLE_CYCLES = 16 }; // less work than this is not named

typedef Vec(double) Times;

// An actor's progress.
typedef struct Player {
    const Actor *actor;
    int number, next;
    double clock, loaded; // the latter is when all that it has asked for is there
    bool has_arrived;     // at the barrier that is next
    Times load_groups, products;
    bool *pending;          // by node id: it is computed where it is first used
    double *ready;          // the same: when its load ends
    int last[BAR_WAIT + 1]; // its latest bar of each kind, counted from 1
} Player;

typedef struct Stage {
    Arena *arena;
    const Script *script;
    const Schedule *schedule;
    Pace pace;
    Rehearsal out;
    double memory_free, tensor_free;
    int *pieces; // by node id: the statements that multiply it, in all steps together
} Stage;

// Work that is yet to be drawn.
typedef struct Task {
    double cycles, ready;
    const char *label;
} Task;

static const char *joined(Arena *arena, const char *list, const char *word) {
    if (!word || !*word ||
        strstr(arena_printf(arena, ", %s, ", list), arena_printf(arena, ", %s, ", word)))
        return list;
    return *list ? arena_printf(arena, "%s, %s", list, word) : word;
}

// It continues the player's last bar of that kind, if that `is_joinable` and of the same step.
static void add_bar(Stage *stage, Player *player, const Action *action, Bar bar, bool is_joinable) {
    int *last = &player->last[bar.kind];
    Bar *before = *last ? &stage->out.bars.items[*last - 1] : NULL;
    if (before && is_joinable && before->step == action->step) {
        before->end = fmax(before->end, bar.end);
        before->label = joined(stage->arena, before->label, bar.label);
        return;
    }
    bar.actor = player->number;
    bar.step = action->step;
    bar.span = action->stmt->span;
    VEC_PUSH(stage->arena, &stage->out.bars, bar);
    *last = stage->out.bars.count;
}

static void wait_until(Stage *stage, Player *player, const Action *action, double time,
                       const char *label) {
    double end = fmax(player->clock, time);
    add_bar(stage, player, action, (Bar){BAR_WAIT, .start = player->clock, end, label}, false);
    player->clock = end;
    player->last[BAR_WORK] = player->last[BAR_LOAD] = 0;
}

static void work(Stage *stage, Player *player, const Action *action, Task task) {
    if (task.ready > player->clock)
        wait_until(stage, player, action, task.ready, "wait load");
    if (task.cycles > 0)
        add_bar(stage, player, action,
                (Bar){BAR_WORK, .start = player->clock, player->clock + task.cycles, task.label},
                true);
    player->clock += task.cycles;
}

static const char *work_name(Arena *arena, const Node *node) {
    static const char *const names[NODE_GRID + 1] = {
        [NODE_DECODE] = "decode", [NODE_SCAN] = "cumsum",     [NODE_SORT] = "sort",
        [NODE_FETCH] = "read",    [NODE_STAGE] = "stage",     [NODE_RELAYOUT] = "exchange",
        [NODE_STORE] = "store",   [NODE_CONVERT] = "convert", [NODE_PRODUCT] = "add sums"};
    if (node->kind == NODE_REDUCE)
        return reduction_name(node->math);
    if (node->kind != NODE_MATH)
        return names[node->kind];
    const char *syntax = node_syntax(node);
    if (node->math >= MATH_EXP && node->math <= MATH_COS)
        return arena_strndup(arena, syntax, strcspn(syntax, "("));
    return node->math == MATH_MUL ? "scale" : NULL;
}

static void add_own_work(const Stage *stage, const Player *player, const Node *node, double share,
                         Task *task) {
    Workload work = node_workload(stage->schedule->target, stage->schedule->grid, node);
    double cycles =
        share * model_issue_cycles(work.warp_instructions / work.warps, player->actor->warps);
    task->cycles += cycles;
    if (cycles >= NOTABLE_CYCLES)
        task->label = joined(stage->arena, task->label, work_name(stage->arena, node));
}

static void add_use(const Stage *stage, Player *player, const Node *node, Task *task) {
    task->ready = fmax(task->ready, player->ready[node->id]);
    if (!player->pending[node->id])
        return;
    player->pending[node->id] = false;
    for (int i = 0; i < node->input_count; i++)
        add_use(stage, player, node->inputs[i], task);
    add_own_work(stage, player, node, 1, task);
}

// As in codegen, a pure value is computed by the first statement that needs it.
static Task inputs_of(const Stage *stage, Player *player, const Action *action) {
    const Node *node = action->stmt->node;
    Task task = {.label = ""};
    if (action->act == ACT_EVALUATE)
        add_use(stage, player, node, &task);
    for (int i = 0; stmt_has(action->stmt, USES_INPUTS) && i < node->input_count; i++)
        add_use(stage, player, node->inputs[i], &task);
    return task;
}

// A multicast asks for only its own block's share.
static double requested_bytes(const GridPlan *grid, const Node *node) {
    if (!node->buffer)
        return thread_share(&node->shape, &(Layout){0}) * node->format->bits / 8;
    return (double)node->buffer->bytes /
           (node->boxes && node->boxes->multicast ? grid->cluster : 1);
}

// Returns when it ends.
static double start_load(Stage *stage, Player *player, const Action *action) {
    const Node *node = action->stmt->node;
    double bytes = requested_bytes(stage->schedule->grid, node);
    const char *name = node->buffer ? node->buffer->name : node->place->param->name;
    stage->memory_free =
        fmax(stage->memory_free, player->clock) + bytes / stage->pace.bytes_per_cycle;
    player->loaded = stage->memory_free + stage->pace.load_cycles;
    add_bar(stage, player, action, (Bar){BAR_LOAD, .start = player->clock, player->loaded, name},
            true);
    if (action->stmt->kind != STMT_PREPARE_COPY || player->actor->role != CONSUMER)
        work(stage, player, action,
             (Task){ISSUE_CYCLES, .label = "issue"}); // else among multiplies
    return player->loaded;
}

static const char *operand_name(const Path *path) {
    const Op *op = path->op;
    while (!op->name && (op->kind == OP_CONVERT || op_only_moves(op)))
        op = op->operands[0];
    return op->kind == OP_LOAD ? op->access.param->name : op->name ? op->name : "tile";
}

static const char *product_name(const Stage *stage, const Node *node) {
    VEC_FOR (route, &stage->schedule->grid->routes)
        if ((*route)->product == node->product)
            return arena_printf(stage->arena, "%s @ %s", operand_name(&(*route)->paths[0]),
                                operand_name(&(*route)->paths[1]));
    return "product";
}

// How much of a step's product one statement does.
static double share_of(const Stage *stage, const Stmt *stmt) {
    double late = ldexp(1, -bit_count(stmt->node->product->late));
    if (stmt->kind == STMT_MMA_LATE || (stmt->kind == STMT_MMA && stmt->variable))
        return stmt->kind == STMT_MMA_LATE ? late : 1 - late;
    return fmin((double)stage->script->steps / fmax(stage->pieces[stmt->node->id], 1), 1);
}

// Returns when it ends.
static double start_product(Stage *stage, Player *player, const Action *action, double least) {
    const Node *node = action->stmt->node;
    Workload work = node_workload(stage->schedule->target, stage->schedule->grid, node);
    double start = fmax(stage->tensor_free, player->clock);
    stage->tensor_free = start + fmax(share_of(stage, action->stmt) * work.multiply_cycles, least);
    add_bar(stage, player, action,
            (Bar){BAR_PRODUCT, .start = start, stage->tensor_free, product_name(stage, node)},
            false);
    return stage->tensor_free;
}

// A warp reads and decodes among its own multiplies.
static void multiply(Stage *stage, Player *player, const Action *action, Task inputs) {
    work(stage, player, action, (Task){.ready = inputs.ready});
    const char *name = instruction_family(action->stmt->node->product->instruction)->name;
    inputs.label = *inputs.label ? arena_printf(stage->arena, "%s, %s", name, inputs.label) : name;
    inputs.cycles = start_product(stage, player, action, inputs.cycles) - player->clock;
    player->last[BAR_WORK] = 0;
    work(stage, player, action, inputs);
    player->last[BAR_WORK] = 0;
}

static void compute(Stage *stage, Player *player, const Action *action) {
    const Node *node = action->stmt->node;
    Task task = {.label = ""};
    if (node->kind == NODE_LOAD)
        player->ready[node->id] = start_load(stage, player, action);
    else
        add_own_work(stage, player, node, node->product ? share_of(stage, action->stmt) : 1, &task);
    work(stage, player, action, task);
}

static const char *gate_name(Arena *arena, const Action *action) {
    const Channel *channel = action->gate->channel;
    if (!channel)
        return stmt_rows[action->stmt->kind].syntax;
    const char *buffer = strchr(channel->purpose, '@');
    return arena_printf(arena, "%s %s", action->stmt->kind == STMT_ACQUIRE ? "acquire" : "wait",
                        buffer ? buffer + 1 : channel->purpose);
}

static void signal_at(Gate *gate, double time) {
    if (!gate)
        return;
    gate->missing--;
    gate->time = fmax(gate->time, time);
}

// When all but the last `pending` have ended.
static double all_but(const Times *times, int pending) {
    return times->items && times->count > pending ? times->items[times->count - 1 - pending] : 0;
}

static void synchronize(Stage *stage, Player *player, const Action *action) {
    int pending = action->stmt->count;
    switch (action->act) {
    case ACT_AWAIT:
    case ACT_MEET:
        wait_until(stage, player, action, action->gate->time, gate_name(stage->arena, action));
        break;
    case ACT_AWAIT_LOADS:
        wait_until(stage, player, action, all_but(&player->load_groups, pending), "wait copies");
        break;
    case ACT_AWAIT_PRODUCTS:
        wait_until(stage, player, action, all_but(&player->products, pending), "wait products");
        break;
    case ACT_COMMIT_LOADS:
        VEC_PUSH(stage->arena, &player->load_groups, player->loaded);
        break;
    case ACT_SIGNAL_AFTER_LOADS:
        signal_at(action->gate, fmax(player->clock, player->loaded));
        break;
    case ACT_SIGNAL_AFTER_PRODUCTS:
        signal_at(action->gate, fmax(player->clock, all_but(&player->products, 0)));
        break;
    default:
        signal_at(action->gate, player->clock);
    }
}

static void play(Stage *stage, Player *player, const Action *action) {
    const Stmt *stmt = action->stmt;
    if (stmt->kind == STMT_COMPUTE && (node_is_pure(stmt->node) || stmt->node->lazy)) {
        player->pending[stmt->node->id] = true;
        return;
    }
    Task inputs = inputs_of(stage, player, action);
    if (action->act == ACT_MULTIPLY) {
        multiply(stage, player, action, inputs);
        return;
    }
    work(stage, player, action, inputs);
    if (action->act == ACT_WORK) {
        compute(stage, player, action);
    } else if (action->act == ACT_LOAD) {
        signal_at(action->gate, start_load(stage, player, action));
    } else if (action->act == ACT_ISSUE) {
        VEC_PUSH(stage->arena, &player->products, start_product(stage, player, action, 0));
        work(stage, player, action, (Task){ISSUE_CYCLES, .label = "issue"});
    } else {
        synchronize(stage, player, action);
    }
}

// When it can do its next action; infinite while that waits for others, or if it has none.
static double next_time(Player *player) {
    if (player->next == player->actor->actions.count)
        return INFINITY;
    const Action *action = &player->actor->actions.items[player->next];
    if (action->act == ACT_MEET && !player->has_arrived)
        signal_at(action->gate, player->clock);
    player->has_arrived = true;
    if (action->act != ACT_AWAIT && action->act != ACT_MEET)
        return player->clock;
    return action->gate->missing ? INFINITY : fmax(player->clock, action->gate->time);
}

// The earliest goes first, so that the tensor cores and memory serve requests in order.
static Player *next_player(Player *players, int count) {
    Player *first = NULL;
    double earliest = INFINITY;
    for (int round = 0; round < 2; round++) // the first lets all arrive at their barriers
        for (Player *player = players; player < players + count; player++) {
            double time = next_time(player);
            first = time < earliest ? player : first;
            earliest = fmin(time, earliest);
        }
    return first;
}

// The actor whose steps set the picture's: the last role that has any.
static int pacing_actor(const Script *script) {
    int found = -1;
    VEC_FOR (actor, &script->actors)
        VEC_FOR (action, &actor->actions)
            if (action->stmt->kind == STMT_STEP && actor->group <= 0)
                found = (int)(actor - script->actors.items);
    return found;
}

Rehearsal rehearse(Arena *arena, const Script *script) {
    const Schedule *schedule = script->schedule;
    int count = script->actors.count, nodes = schedule->grid->node_count,
        pacer = pacing_actor(script);
    Stage stage = {arena, script, schedule, model_pace(schedule->target),
                   .pieces = ARENA_ARRAY(arena, int, nodes)};
    Player *players = ARENA_ARRAY(arena, Player, count);
    int left = 0;
    for (int i = 0; i < count; i++) {
        const Actor *actor = &script->actors.items[i];
        players[i] = (Player){actor, i, .pending = ARENA_ARRAY(arena, bool, nodes),
                              .ready = ARENA_ARRAY(arena, double, nodes)};
        left += actor->actions.count;
        VEC_FOR (action, &actor->actions)
            if (action->act == ACT_ISSUE || action->stmt->kind == STMT_MMA)
                stage.pieces[action->stmt->node->id]++;
    }
    double *starts = ARENA_ARRAY(arena, double, script->steps);
    for (Player *player; (player = next_player(players, count)); left--) {
        const Action *action = &player->actor->actions.items[player->next++];
        player->has_arrived = false;
        if (action->stmt->kind == STMT_STEP && player->number == pacer && action->step >= 0 &&
            action->step < script->steps)
            starts[action->step] = player->clock;
        play(&stage, player, action);
    }
    stage.out.step_starts = left == 0 && pacer >= 0 ? starts : NULL;
    return stage.out;
}
