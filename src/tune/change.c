#include "tune/change.h"

#include "ir/tile_query.h"

#include <string.h>

static int line_of(Span span) {
    return source_position(span.source, span.start).line;
}

static void note(Arena *arena, Change *change, Dependence dependence) {
    if (dependence.verdict <= change->verdict)
        return;
    int line = line_of(dependence.span), use = line_of(dependence.use);
    change->verdict = dependence.verdict;
    change->cause =
        arena_printf(arena, "%s:%d: %s%s", dependence.span.source->path, line, dependence.cause,
                     use == line ? "" : arena_printf(arena, " (see line %d)", use));
}

static Windows windows_of(Arena *arena, const Ops *ops) {
    Windows windows = {0};
    VEC_FOR (op, ops) {
        if ((*op)->kind == OP_FOR)
            VEC_PUSH(arena, &windows, (*op)->window);
        for (int i = 0; (*op)->kind == OP_GRID && i < (*op)->windows.count; i++)
            VEC_PUSH(arena, &windows, (*op)->windows.items[i]);
    }
    return windows;
}

// Pairs the windows in order. The shorthand may write one in only one of the two.
static void compare_windows(Arena *arena, const Kernel *own, Windows mine, Windows theirs,
                            Change *change) {
    int *lengths = ARENA_ARRAY(arena, int, own->window_count), next = 0;
    const Dependence *dependences = NULL;
    change->lengths = lengths;
    VEC_FOR (each, &mine) {
        const Window *window = *each;
        int at = next;
        while (at < theirs.count && (theirs.items[at]->span.start != window->span.start ||
                                     strcmp(theirs.items[at]->name, window->name) != 0))
            at++;
        lengths[window->id] = at < theirs.count ? theirs.items[at]->length : window->length;
        next = at < theirs.count ? at + 1 : next;
        if (lengths[window->id] == window->length)
            continue;
        dependences = dependences ? dependences : length_dependences(arena, own);
        note(arena, change, dependences[window->id]);
    }
}

static bool is_same_shape(const Op *a, const Op *b) {
    bool same = a->kind == b->kind && a->type.element == b->type.element &&
                a->type.rank == b->type.rank && a->operand_count == b->operand_count;
    for (int d = 0; same && d < a->type.rank; d++)
        same = a->type.axes[d]->window || a->type.axes[d]->length == b->type.axes[d]->length;
    return same;
}

// An index or a bound decides where a kernel works, which any data shows. A number that is computed
// with, as a limit is, may matter only for rare data.
static void follow_number(Arena *arena, const Kernel *own, const Ops *ops, const Op **numbers,
                          Change *change) {
    const Op **held = ARENA_ARRAY(arena, const Op *, own->variable_count);
    for (bool grew = true; grew;) {
        grew = false;
        VEC_FOR (each, ops) {
            const Op *op = *each, **number = &numbers[op->id];
            for (int i = 0; i < op->operand_count && !*number; i++)
                *number = numbers[op->operands[i]->id];
            if (op->kind == OP_READ)
                *number = held[op->variable->id];
            if (op->kind == OP_WRITE && *number && !held[op->variable->id]) {
                held[op->variable->id] = *number;
                grew = true;
            }
            if (*number && (op_stores(op) || op->kind == OP_IF))
                note(arena, change,
                     (Dependence){LENGTH_FIXED, (*number)->span, op->span,
                                  "the kernel computes with this number"});
        }
    }
}

static void compare_operations(Arena *arena, const Kernel *own, const Ops *mine, const Ops *theirs,
                               Change *change) {
    const Op **numbers = ARENA_ARRAY(arena, const Op *, own->op_count);
    bool has_counterparts = mine->count == theirs->count;
    for (int i = 0; i < mine->count && i < theirs->count; i++) {
        const Op *a = mine->items[i], *b = theirs->items[i];
        bool is_number = a->kind == OP_CONSTANT || a->kind == OP_EXTENT;
        if (has_counterparts && is_same_shape(a, b) && (!is_number || is_same_value(a, b)))
            continue;
        Span span = a->span.source ? a->span : own->span;
        note(arena, change,
             (Dependence){LENGTH_UNPROVED, span, span, "more than a length changes"});
        has_counterparts &= a->kind == b->kind;
        numbers[a->id] = has_counterparts && is_number && a->span.source ? a : NULL;
    }
    follow_number(arena, own, mine, numbers, change);
}

Change find_change(Arena *arena, const Kernel *own, const Kernel *candidate, bool sets_consts) {
    Ops mine = {0}, theirs = {0};
    Change change = {LENGTH_FREE};
    block_flatten(arena, &own->body, &mine);
    block_flatten(arena, &candidate->body, &theirs);
    compare_windows(arena, own, windows_of(arena, &mine), windows_of(arena, &theirs), &change);
    if (sets_consts)
        compare_operations(arena, own, &mine, &theirs, &change);
    return change;
}
