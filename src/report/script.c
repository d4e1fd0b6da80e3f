#include "report/script.h"

enum { MOST_ITERATIONS = 64 };
static const int64_t UNKNOWN = INT64_MIN;

// The gate that a statement works on. Those of channels are at the actor's cursor; the others are
// counted as the actor comes to them.
typedef enum Side { NO_GATE, FULL, EMPTY, BARRIER, OWN_TURN, NEXT_TURN, SIDES } Side;

// A statement that has no row takes no time, beside that of computing its inputs.
static const struct {
    Act act;
    Side side;
    bool is_previous; // slot, or step
} rows[STMT_KINDS] = {
    [STMT_COMPUTE] = {ACT_WORK},
    [STMT_BARRIER] = {ACT_MEET, BARRIER},
    [STMT_ACQUIRE] = {ACT_AWAIT, EMPTY},
    [STMT_WAIT] = {ACT_AWAIT, FULL},
    [STMT_WAIT_PREVIOUS] = {ACT_AWAIT, FULL, true},
    [STMT_EXPECT] = {ACT_SIGNAL, FULL},
    [STMT_PUBLISH] = {ACT_SIGNAL, FULL},
    [STMT_PUBLISH_WARP] = {ACT_SIGNAL, FULL},
    [STMT_PUBLISH_COPIES] = {ACT_SIGNAL_AFTER_LOADS, FULL},
    [STMT_ACKNOWLEDGE] = {ACT_SIGNAL, EMPTY},
    [STMT_RELEASE] = {ACT_SIGNAL, EMPTY},
    [STMT_RELEASE_PREVIOUS] = {ACT_SIGNAL, EMPTY, true},
    [STMT_COPY] = {ACT_LOAD},
    [STMT_PREPARE_COPY] = {ACT_LOAD},
    [STMT_COMMIT_COPIES] = {ACT_COMMIT_LOADS},
    [STMT_WAIT_COPIES] = {ACT_AWAIT_LOADS},
    [STMT_TMA_LOAD] = {ACT_LOAD, FULL},
    [STMT_COPY_SCALES] = {ACT_LOAD, FULL},
    [STMT_COPY_LIVE_SCALES] = {ACT_LOAD, FULL},
    [STMT_STORE_SHARED] = {ACT_WORK},
    [STMT_MMA] = {ACT_MULTIPLY},
    [STMT_MMA_LATE] = {ACT_MULTIPLY, NO_GATE, true},
    [STMT_MMA_ISSUE] = {ACT_ISSUE},
    [STMT_MMA_WAIT] = {ACT_AWAIT_PRODUCTS},
    [STMT_MMA_PUBLISH] = {ACT_SIGNAL_AFTER_PRODUCTS, FULL},
    [STMT_MMA_RELEASE] = {ACT_SIGNAL_AFTER_PRODUCTS, EMPTY},
    [STMT_MMA_RESULT] = {ACT_WORK},
};

typedef Vec(Gate *) Gates;

typedef struct Walker {
    Arena *arena;
    const Script *script;
    Gates *gates;
    Actor *actor;
    int64_t *counters;
    int passed[SIDES];
    int step;
    Actions prepared; // copies
} Walker;

static int64_t combine(ScalarKind kind, int64_t a, int64_t b) {
    switch (kind) {
    case SCALAR_ADD:
        return a + b;
    case SCALAR_MUL:
        return a * b;
    case SCALAR_DIV:
        return b ? a / b : UNKNOWN;
    case SCALAR_MOD:
        return b ? a % b : UNKNOWN;
    case SCALAR_DIVIDES:
        return b ? a % b == 0 : UNKNOWN;
    case SCALAR_AND:
        return a & b;
    case SCALAR_OR:
        return a | b;
    case SCALAR_MIN:
        return min_i64(a, b);
    case SCALAR_MAX:
        return max_i64(a, b);
    case SCALAR_EQ:
    case SCALAR_NE:
        return (a == b) == (kind == SCALAR_EQ);
    case SCALAR_LT:
        return a < b;
    case SCALAR_GT:
        return a > b;
    default:
        return UNKNOWN;
    }
}

static int64_t evaluate(const Walker *walker, const Scalar *scalar) {
    int64_t operands[3] = {0};
    for (size_t i = 0; i < COUNT_OF(operands) && scalar->operands[i]; i++)
        operands[i] = evaluate(walker, scalar->operands[i]);
    int steps = scalar->node == walker->script->loop ? walker->script->steps : 1;
    switch (scalar->kind) {
    case SCALAR_CONSTANT:
    case SCALAR_TRUTH:
        return scalar->value;
    case SCALAR_COUNTER:
        return walker->counters[scalar->value];
    case SCALAR_STEPS:
    case SCALAR_FULL_STEPS:
        return steps;
    case SCALAR_LIVE:
        return scalar->window->length;
    case SCALAR_CLAMPED_STEP:
        return min_i64(operands[0], steps - 1);
    case SCALAR_MASKED_FROM:
        return operands[0];
    case SCALAR_MASKED_UNTIL:
    case SCALAR_THREAD:
        return 0;
    case SCALAR_SELECT:
        return operands[operands[0] ? 1 : 2];
    default:
        if (!scalar->operands[1] || operands[0] == UNKNOWN || operands[1] == UNKNOWN)
            return UNKNOWN;
        return combine(scalar->kind, operands[0], operands[1]);
    }
}

static Gate *find_gate(const Walker *walker, Gate wanted) {
    for (int i = walker->gates->count - 1; i >= 0; i--) {
        Gate *gate = walker->gates->items[i];
        if (gate->channel == wanted.channel && gate->side == wanted.side &&
            gate->phase == wanted.phase)
            return gate;
    }
    VEC_PUSH(walker->arena, walker->gates, arena_copy(walker->arena, &wanted, sizeof wanted));
    return walker->gates->items[walker->gates->count - 1];
}

static Gate *gate_of(Walker *walker, const Stmt *stmt) {
    Side side = rows[stmt->kind].side;
    int group = max_i64(walker->actor->group, 0);
    if (side == NO_GATE)
        return NULL;
    if (side >= BARRIER) {
        int whose =
            side == BARRIER
                ? -1
                : (group + (side == NEXT_TURN)) %
                      (int)max_i64(walker->script->schedule->grid->threads >> WARPGROUP_BITS, 1);
        return find_gate(walker, (Gate){NULL, whose, walker->passed[side]++});
    }
    const Channel *channel = stmt->channel;
    int phase = (int)walker->counters[channel->index] - rows[stmt->kind].is_previous -
                (stmt->kind == STMT_ACQUIRE ? channel->slots : 0);
    return find_gate(walker, (Gate){channel + (channel->per_group ? group : 0), side, phase});
}

static void add_action(Walker *walker, const Stmt *stmt) {
    Actions *actions = &walker->actor->actions;
    if (stmt->kind == STMT_ISSUE_COPIES || (stmt->kind == STMT_MMA && stmt->copy_quarters[0])) {
        VEC_FOR (copy, &walker->prepared)
            VEC_PUSH(walker->arena, actions, *copy);
        walker->prepared.count = 0;
    }
    Action action = {rows[stmt->kind].act, stmt, walker->step - rows[stmt->kind].is_previous,
                     gate_of(walker, stmt)};
    if (action.gate && action.act != ACT_AWAIT)
        action.gate->missing++;
    VEC_PUSH(walker->arena, stmt->kind == STMT_PREPARE_COPY ? &walker->prepared : actions, action);
}

static void walk(Walker *walker, const Stmts *stmts);

static void walk_for(Walker *walker, const Stmt *stmt) {
    int64_t begin = evaluate(walker, stmt->scalars[FOR_BEGIN]);
    int64_t end = evaluate(walker, stmt->scalars[FOR_END]);
    for (int64_t at = begin; begin != UNKNOWN && at < min_i64(end, MOST_ITERATIONS); at++) {
        walker->counters[stmt->counter->value] = at;
        walk(walker, &stmt->body);
    }
}

static void walk_stmt(Walker *walker, const Stmt *stmt) {
    bool is_step =
        stmt->kind == STMT_STEP || stmt->kind == STMT_PREFETCH || stmt->kind == STMT_RESUME;
    if (is_step && stmt->node == walker->script->loop) {
        walker->step = (int)max_i64(evaluate(walker, stmt->scalars[STEP_NUMBER]), -1);
        add_action(walker, stmt);
    }
    if (stmt->kind == STMT_IF)
        walk(walker, evaluate(walker, stmt->scalars[0]) ? &stmt->body : &stmt->otherwise);
    else if (stmt->kind == STMT_FOR)
        walk_for(walker, stmt);
    else if (stmt->kind == STMT_SET)
        walker->counters[stmt->counter->value] = evaluate(walker, stmt->scalars[0]);
    else if (stmt->kind == STMT_ADVANCE)
        walker->counters[stmt->channel->index]++;
    else if (stmt_has(stmt, HAS_BODY))
        walk(walker, &stmt->body);
    else
        add_action(walker, stmt);
}

static void walk(Walker *walker, const Stmts *stmts) {
    VEC_FOR (stmt, stmts)
        walk_stmt(walker, *stmt);
}

static bool has_own_gates(const Stmts *stmts) {
    VEC_FOR (item, stmts) {
        const Stmt *stmt = *item;
        if (rows[stmt->kind].side == OWN_TURN || (stmt->channel && stmt->channel->per_group) ||
            has_own_gates(&stmt->body) || has_own_gates(&stmt->otherwise))
            return true;
    }
    return false;
}

static void add_role(Arena *arena, Script *script, Gates *gates, WarpRole role, const Stmts *body) {
    int groups = role == CONSUMER && has_own_gates(body)
                     ? script->schedule->grid->threads >> WARPGROUP_BITS
                     : 1;
    int threads = role_threads(script->schedule->grid, role);
    for (int group = 0; group < groups; group++) {
        Actor actor = {role, groups > 1 ? group : -1, (int)ceil_div(threads / groups, WARP_SIZE)};
        Walker walker = {arena,
                         script,
                         gates,
                         &actor,
                         ARENA_ARRAY(arena, int64_t, script->schedule->counter_count),
                         .step = -1};
        walk(&walker, body);
        VEC_PUSH(arena, &script->actors, actor);
    }
}

// The relay is in another block.
Script script_of(Arena *arena, const Schedule *schedule, const Node *loop, int steps) {
    Script script = {schedule, loop, steps};
    Gates gates = {0};
    VEC_FOR (stmt, &schedule->body)
        VEC_FOR (role, &(*stmt)->body)
            if ((*role)->kind == STMT_ROLE && (*role)->role != RELAY)
                add_role(arena, &script, &gates, (*role)->role, &(*role)->body);
    if (script.actors.count == 0)
        add_role(arena, &script, &gates, CONSUMER, &schedule->body);
    return script;
}
