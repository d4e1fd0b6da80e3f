// The passes that make a schedule, in the order in which schedule.c runs them, and how they build.
#pragma once

#include "ir/schedule.h"

// sequence.c: the grid's instances, in order, as one role would run them without any overlap.
void sequence(Schedule *schedule);
// barriers.c: adds a barrier where accesses could otherwise race.
void insert_barriers(Schedule *schedule);
// specialize.c: gives each role its own copy of the loops, with its own share of the work.
void specialize(Schedule *schedule);
// pipeline.c: fills each ring ahead of the steps that read it.
void pipeline(Schedule *schedule);
// exchanges.c: spells out the moves through shared memory.
void expand_exchanges(Schedule *schedule);
// products.c: splits each asynchronous product into its issue, its wait and its result.
void expand_products(Schedule *schedule);
// rotate.c: moves a step's last multiplies to the head of the next, where they cover its first
// reads.
void rotate(Schedule *schedule);
// batch.c: issues products that do not depend on each other back to back.
void batch_issues(Schedule *schedule);
// skew.c: issues a step's delayed products in the next one.
void skew(Schedule *schedule);
// turns.c: lets warpgroups issue their products in turn.
void take_turns(Schedule *schedule);
// peel.c: gives the steps that need no mask a loop of their own.
void peel(Schedule *schedule);
// interleave.c: moves a prefetch's copies among the products, and its stores after them.
void interleave(Schedule *schedule);
// edges.c: clears the dead positions that TMA brings where a range ends inside a tensor.
void clear_edges(Schedule *schedule);
// indices.c: loads a ring's indices for many steps at once.
void read_indices_ahead(Schedule *schedule);
// coalesce.c: stages plain planes of scales for several steps at once.
void coalesce_scales(Schedule *schedule);
// unroll.c: takes whole turns of a ring in one iteration.
void unroll(Schedule *schedule);
// cache.c: copies in the rows that are kept in shared memory, and reads them from there.
void cache_rows(Schedule *schedule);
// overlap.c: sets up and prefetches while the launch before still runs, and then waits for it.
void overlap_launches(Schedule *schedule);

// Appends statements to a body.
typedef struct Builder {
    Schedule *schedule;
    Stmts *out;
    WarpRole role;
    const Stmt *walk; // the innermost FOR over the steps of a loop, or NULL
    Span span;
    const void *context; // the rule's own
} Builder;

// Appends what is to stand in place of `stmt`, and returns true; or returns false to keep it.
typedef bool Rule(Builder *builder, Stmt *stmt);
// Applies the rule to every statement, inner ones first.
void rewrite_with(Schedule *schedule, Rule *rule, const void *context);

static inline void rewrite(Schedule *schedule, Rule *rule) {
    rewrite_with(schedule, rule, NULL);
}

Stmt *put(const Builder *builder, Stmt stmt);
void put_all(const Builder *builder, const Stmts *stmts);
// Appends a statement, and returns the builder of its body.
Builder open_body(const Builder *builder, Stmt stmt);
Builder open_if(const Builder *builder, const Scalar *condition);
Builder building(const Builder *builder, Stmts *out);

#define PUT(builder, ...) put(builder, (Stmt){__VA_ARGS__})
#define SCALAR(builder, ...) scalar_new((builder)->schedule->arena, (Scalar){__VA_ARGS__})

const Scalar *number(const Builder *builder, int64_t value);
const Scalar *truth(const Builder *builder, bool value);
// `a`, and the constant `b`.
const Scalar *with_number(const Builder *builder, ScalarKind kind, const Scalar *a, int64_t b);
// It is called `window.name`.
const Scalar *new_counter(const Builder *builder, const Node *loop, const char *name);

static inline bool walks_steps(const Stmt *stmt) {
    return stmt->kind == STMT_FOR && stmt->node;
}

static inline bool computes(const Stmt *stmt, NodeKind kind) {
    return stmt->kind == STMT_COMPUTE && stmt->node->kind == kind;
}

// barriers.c: a barrier, after which the tensor cores may read what was written too.
void put_publishing_barrier(const Builder *builder);

// batch.c: whether an input of `stmt` is the node of one of the `others`.
bool stmt_uses_any(const Stmt *stmt, const Stmts *others);

// feeds.c: puts the `body` of a step, with a wait before the role first reads each feed, and a
// release after it last does.
typedef void FeedRule(const Builder *builder, const Feed *feed);
void put_with_feeds(const Builder *builder, const Loop *loop, const Stmts *body, FeedRule *put_wait,
                    FeedRule *put_release);

// pipeline.c: whether a node of a ring's fill is written from registers, or is loaded only for
// that.
bool fills_from_registers(const Node *node);
// The consumers wait for a feed: for the slot before the cursor, if it is late.
void put_feed_wait(const Builder *builder, const Feed *feed);
// Releases the slots before the cursor, of the feeds that lag, where `previous` says there are any.
void put_late_releases(const Builder *builder, const Loop *loop, const Scalar *previous);

// How a family of asynchronous instructions is issued and waited for.
typedef struct Protocol {
    void (*put_product)(const Builder *builder, const Node *product);
    // Around a loop in which a variable lives with the product.
    void (*put_entry)(const Builder *builder, const Node *product);
    void (*put_exit)(const Builder *builder, const Node *product);
} Protocol;

// tcgen05.c
extern const Protocol tcgen05_protocol;
// What the issuer and its relay do in a step, around the step's own `body`.
void put_issuing_step(const Builder *builder, const Loop *loop, const Stmts *body);
// The consumers tell the issuer that what they stage before the loop is there.
void put_handover(const Builder *builder, const Loop *loop);
// Puts the `body` of a whole entry between the allocation of its tensor memory and the release.
void put_with_tensor_memory(const Builder *builder, const Stmts *body);
