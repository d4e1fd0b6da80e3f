// Ping-pong between two or three warpgroups. Left alone they would issue their products together,
// get their results together, and all do their arithmetic while the tensor cores stand idle. So
// each takes a turn before it issues, and passes it on once it has.
//
// A turn is a barrier at which its own warpgroup waits and the one before arrives. The last
// warpgroup gives the first its first turn, and the first takes back the one that is left over at
// the end.
#include "plan/schedule/passes.h"

static bool issues(const Stmt *stmt) {
    return stmt->kind == STMT_MMA_ISSUE || stmt->kind == STMT_MMA_ISSUE_LATE;
}

// A warpgroup that held the turn at a barrier would wait for ever for the other.
static bool ends_turn(const Stmt *stmt) {
    return stmt->kind == STMT_MMA_WAIT || stmt->kind == STMT_BARRIER || stmt_has(stmt, HAS_BODY);
}

static bool is_last_of_turn(const Stmts *body, int at) {
    for (at++; at < body->count && !ends_turn(body->items[at]); at++)
        if (issues(body->items[at]))
            return false;
    return true;
}

static void take_turns_in(const Builder *builder, Stmt *step) {
    Stmts old = step->body;
    step->body = (Stmts){0};
    Builder body = building(builder, &step->body);
    bool has_turn = false;
    for (int at = 0; at < old.count; at++) {
        if (issues(old.items[at]) && !has_turn)
            PUT(&body, STMT_TAKE_TURN);
        put(&body, *old.items[at]);
        if (!issues(old.items[at]))
            continue;
        has_turn = !is_last_of_turn(&old, at);
        if (!has_turn)
            PUT(&body, STMT_PASS_TURN);
    }
}

static void put_in_warpgroup(const Builder *builder, int warpgroup, StmtKind kind) {
    const Scalar *is =
        with_number(builder, SCALAR_EQ, SCALAR(builder, SCALAR_WARPGROUP), warpgroup);
    Builder own = open_body(builder, (Stmt){STMT_IF, .scalars = {is}, .is_rare = true});
    PUT(&own, kind);
}

static bool add_turns(Builder *builder, Stmt *stmt) {
    if (stmt->kind == STMT_STEP && builder->role == CONSUMER && stmt->node->loop->takes_turns)
        take_turns_in(builder, stmt);
    if (stmt->kind != STMT_ROLE || stmt->role != CONSUMER)
        return false;
    Builder role = open_body(builder, *stmt);
    put_in_warpgroup(&role, (builder->schedule->grid->threads >> WARPGROUP_BITS) - 1,
                     STMT_PASS_TURN);
    put_all(&role, &stmt->body);
    put_in_warpgroup(&role, 0, STMT_TAKE_TURN);
    return true;
}

void take_turns(Schedule *schedule) {
    bool any = false;
    VEC_FOR (loop, &schedule->grid->loops)
        any |= (*loop)->loop->takes_turns;
    if (any)
        rewrite(schedule, add_turns);
}
