// The partition: windows, and the `grid` and `for` headers that open them.
#include "sema/checker.h"

#include "sema/lengths/lengths.h"
#include "support/checked.h"

#include <inttypes.h>

// How far into `min` and `max` the proofs about a range's bounds look.
enum { PROOF_DEPTH = 4 };

static bool is_math(const Op *op, Math math) {
    return op->kind == OP_MATH && op->math == math;
}

static bool is_window_bound(const Op *op) {
    return op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END;
}

static const Window *undivided(const Window *window) {
    return window->parent ? window->parent : window;
}

static bool is_never_negative(const Op *op, int depth) {
    if (op->kind == OP_CONSTANT)
        return op->integer >= 0;
    if (op->kind == OP_EXTENT)
        return op->extent->kind == EXTENT_SYMBOL;
    if (depth == 0)
        return false;
    if (is_window_bound(op))
        return op->window->dimension || is_never_negative(undivided(op->window)->begin, depth - 1);
    if (!is_math(op, MATH_MIN) && !is_math(op, MATH_MAX))
        return false;
    int count = is_never_negative(op->operands[0], depth - 1) +
                is_never_negative(op->operands[1], depth - 1);
    return count >= (op->math == MATH_MIN ? 2 : 1);
}

// An extent that the value never exceeds, or NULL. A run-time one is the more useful.
static const Extent *upper_bound(Sema *sema, const Op *op, int depth) {
    if (op->kind == OP_CONSTANT)
        return op->integer >= 0 ? extent_constant(sema, op->integer, NULL) : NULL;
    if (op->kind == OP_EXTENT)
        return op->extent;
    if (is_window_bound(op))
        return op->window->dimension;
    if (depth == 0 || !is_math(op, MATH_MIN))
        return NULL;
    const Extent *a = upper_bound(sema, op->operands[0], depth - 1);
    const Extent *b = upper_bound(sema, op->operands[1], depth - 1);
    return a && (!b || a->kind != EXTENT_CONSTANT) ? a : b;
}

static const Window *add_window(Sema *sema, Window parts, int length, bool is_strict) {
    Context *at = sema->at;
    Window *window = arena_copy(sema->arena, &parts, sizeof(parts));
    window->id = at->kernel->window_count++;
    window->length = length ? length : 1;
    if (length)
        window->axis = axis_new(sema, window->name, length, window);
    VEC_PUSH(sema->arena, &at->windows,
             (WindowInfo){at->op_reach.items[window->begin->id], is_strict});
    return window;
}

const Window *window_within(Sema *sema, const char *name, const Window *outer, int length,
                            Span span) {
    Window window = {.name = name, .span = span, .dimension = outer->dimension};
    window.begin = op_window_bound(sema, OP_WINDOW_START, outer, span);
    window.end = op_window_bound(sema, OP_WINDOW_END, outer, span);
    return add_window(sema, window, length, sema->at->windows.items[outer->id].is_strict);
}

const Window *window_over(Sema *sema, const char *name, const Extent *dimension, int length,
                          Span span) {
    Window window = {.name = name, .span = span, .dimension = dimension};
    window.begin = op_integer(sema, FORMAT(I32), 0, span);
    window.end = op_extent(sema, dimension, span);
    return add_window(sema, window, length, true);
}

// As a user would write it: `2 * N` by 2 is `N`.
static const Extent *divide_extent(Sema *sema, const Extent *extent, int64_t divisor) {
    if (extent->kind == EXTENT_CONSTANT)
        return extent_constant(sema, extent->value / divisor, NULL);
    Extent result = {EXTENT_DIV, .left = extent, .right = extent_constant(sema, divisor, NULL)};
    if (extent->kind == EXTENT_DIV && extent->right->value * divisor <= INT32_MAX) {
        result.left = extent->left;
        result.right = extent_constant(sema, extent->right->value * divisor, NULL);
    }
    for (int side = 0; side < 2 && extent->kind == EXTENT_MUL; side++) {
        const Extent *factor = side ? extent->right : extent->left;
        const Extent *other = side ? extent->left : extent->right;
        if (factor->kind != EXTENT_CONSTANT || factor->value % divisor != 0)
            continue;
        if (factor->value == divisor)
            return other;
        result = (Extent){EXTENT_MUL, .left = divide_extent(sema, factor, divisor), .right = other};
    }
    return arena_copy(sema->arena, &result, sizeof(result));
}

const Window *window_divided(Sema *sema, const Window *window, int64_t divisor, Span span) {
    if (window->length % divisor != 0) {
        sema_error(sema, DIAG_BAD_RESHAPE, span,
                   "the window `%s` has %d positions, which is not a multiple of %" PRId64,
                   window->name, window->length, divisor);
        return NULL;
    }
    if (divisor == 1)
        return window;
    Context *at = sema->at;
    const Window *parent = undivided(window);
    int length = window->length / (int)divisor, total = parent->length / length;
    VEC_FOR (known, &at->derived_windows)
        if ((*known)->parent == parent && (*known)->divisor == total)
            return *known;
    Window *derived = ARENA_NEW(sema->arena, Window);
    *derived = (Window){at->kernel->window_count++,
                        arena_printf(sema->arena, "%s / %d", parent->name, total),
                        span,
                        .length = length,
                        .parent = parent,
                        .divisor = total};
    derived->axis = axis_new(sema, derived->name, length, derived);
    if (parent->dimension)
        derived->dimension = divide_extent(sema, parent->dimension, total);
    VEC_PUSH(sema->arena, &at->windows, at->windows.items[parent->id]);
    VEC_PUSH(sema->arena, &at->derived_windows, derived);
    return derived;
}

static const Op *range_bound(Sema *sema, Value value) {
    value = value_to_tile(sema, value, NULL);
    if (!check_arithmetic(sema, value))
        return NULL;
    if (value.op->type.rank == 0 && format_is_integer(value.op->type.element))
        return op_range_bound(sema, value.op, value.span);
    sema_expected(sema, value, "an integer scalar as the bound of a range");
    return NULL;
}

static const Window *window_in_range(Sema *sema, const Ast *node, Value begin, Value end,
                                     int length) {
    Window window = {.name = node->name, .span = node->span};
    window.begin = range_bound(sema, begin);
    window.end = range_bound(sema, end);
    if (!window.begin || !window.end)
        return NULL;
    if (is_never_negative(window.begin, PROOF_DEPTH))
        window.dimension = upper_bound(sema, window.end, PROOF_DEPTH);
    return add_window(sema, window, length, false);
}

static const Window *open_window(Sema *sema, const Ast *node, Value range, Value end, int length) {
    if (node->right)
        return window_in_range(sema, node, range, end, length);
    if (range.kind == VALUE_WINDOW)
        return window_within(sema, node->name, range.window, length, node->span);
    if (range.kind == VALUE_NUMBER || range.kind == VALUE_EXTENT) {
        const Extent *dimension = value_to_extent(sema, range);
        return dimension ? window_over(sema, node->name, dimension, length, node->span) : NULL;
    }
    Diagnostic *error = sema_expected(sema, range, "a dimension, a range or a window");
    if (range.kind == VALUE_TILE || range.kind == VALUE_VARIABLE)
        diag_help(error, "run-time bounds are written `0..%s`", sema_excerpt(sema, range.span));
    return NULL;
}

static const Window *check_window(Sema *sema, const Ast *node) {
    Value range = check_expr(sema, node->left);
    Value end = node->right ? check_expr(sema, node->right) : POISON;
    Value by = node->value ? check_expr(sema, node->value) : POISON;
    bool is_auto = by.kind == VALUE_AUTO;
    AutoLength pick = is_auto ? auto_length(sema, node->name, 1, node->span) : (AutoLength){0};
    int64_t length = pick.length;
    if (node->value && !is_auto &&
        !value_to_constant(sema, by, "a window's length", 1, MAX_TILE_LENGTH, &length))
        return NULL;
    Window *window = (Window *)open_window(sema, node, range, end, (int)length);
    if (window && is_auto) {
        window->is_auto = true;
        window->is_open = pick.is_open;
        VEC_PUSH(sema->arena, &sema->at->auto_windows, window);
    }
    return window;
}

void check_auto_windows(Sema *sema) {
    if (sema->at->auto_windows.count == 0 || sema->again.partitions)
        return;
    const Dependence *dependences = length_dependences(sema->arena, sema->at->kernel);
    VEC_FOR (window, &sema->at->auto_windows) {
        const Dependence *found = &dependences[(*window)->id];
        if (found->verdict == LENGTH_FREE)
            continue;
        Diagnostic *error =
            sema_error(sema, DIAG_AUTO_DEPENDS, (*window)->span,
                       found->verdict == LENGTH_FIXED
                           ? "`%s` cannot be `by auto`, because its length shows in the result"
                           : "`%s` cannot be `by auto`, because its length may show in the result",
                       (*window)->name);
        diag_note_at(error, found->span, "%s", found->cause);
        if (found->use.source && found->use.start != found->span.start)
            diag_note_at(error, found->use, "it reaches this");
        diag_help(error, "state a length, such as `by 64`");
    }
}

static void bind_window(Sema *sema, const Ast *node, const Window *window) {
    scope_bind(sema, node, window ? (Value){VALUE_WINDOW, .window = window} : POISON);
}

// Gives 0 if the clause is absent, `auto` or wrong.
static int read_count(Sema *sema, const Ast *clause, int most, Span *span) {
    int64_t count = 0;
    Value value = clause ? check_expr(sema, clause->value) : (Value){VALUE_AUTO};
    if (value.kind != VALUE_AUTO &&
        value_to_constant(sema, value, arena_printf(sema->arena, "`%s`", clause->name), 1, most,
                          &count))
        *span = clause->span;
    return (int)count;
}

void grid_add_window(Sema *sema, Op *grid, const Window *window) {
    sema->at->windows.items[window->id].reach = 1U << grid->windows.count;
    VEC_PUSH(sema->arena, &grid->windows, window);
}

static const Window *check_grid_window(Sema *sema, const Ast *node, Op *grid) {
    const Window *window = check_window(sema, node);
    if (!window)
        return NULL;
    const Reach *reach = sema->at->op_reach.items;
    if (reach[window->begin->id] | reach[window->end->id]) {
        diag_help(sema_error(sema, DIAG_MISPLACED, node->span,
                             "a grid window's range cannot depend on another window of the grid"),
                  "walk `%s` with a `for` inside the grid", node->name);
        return NULL;
    }
    if (grid->windows.count == MAX_GRID_WINDOWS) {
        sema_error(sema, DIAG_LIMIT, node->span, "a grid has at most %d windows", MAX_GRID_WINDOWS);
        return NULL;
    }
    grid_add_window(sema, grid, window);
    return window;
}

static void read_cluster(Sema *sema, const Ast *node, const Ast *clause, Op *grid) {
    const Target *target = sema->program->target;
    Span span = {0};
    grid->cluster = read_count(sema, clause, MAX_CLUSTER, &span);
    if (grid->cluster <= 1)
        return;
    if (!is_power_of_two(grid->cluster))
        sema_error(sema, DIAG_OUT_OF_RANGE, span, "`cluster` must be 1, 2, 4 or 8, but is %d",
                   grid->cluster);
    else if (node->items.count < 2)
        sema_error(sema, DIAG_BAD_CLAUSE, span,
                   "`cluster` groups steps of a grid's last window but one, and this has only one");
    else if (!target_has(target, FEATURE_MULTICAST))
        note_targets(sema,
                     sema_error(sema, DIAG_TARGET_LACKS, span,
                                "`cluster` needs TMA multicast, which %s lacks", target->name),
                     FEATURE_MULTICAST);
    if (!grid->clause_span.source)
        grid->clause_span = span;
}

static void read_grid_clauses(Sema *sema, const Ast *node, Op *grid) {
    enum { WARPS, ORDER, PERSISTENT, CLUSTER, COUNT };
    const Ast *found[COUNT];
    read_options(sema, node->clauses, (const char *[]){"warps", "order", "persistent", "cluster"},
                 COUNT, false, found);
    grid->warps = read_count(sema, found[WARPS], MAX_WARPS, &grid->clause_span);
    if (grid->warps && !is_warp_count(grid->warps))
        sema_error(sema, DIAG_OUT_OF_RANGE, grid->clause_span,
                   "`warps` must be 12 or a power of two, but is %d", grid->warps);
    Span order_span = {0};
    grid->band = read_count(sema, found[ORDER], MAX_BAND, &order_span);
    if (grid->band && node->items.count < 2)
        sema_error(sema, DIAG_BAD_CLAUSE, order_span,
                   "`order` arranges the last two windows of a grid, and this has only one");
    grid->persistent = read_switch(sema, found[PERSISTENT]);
    grid->states_persistent = found[PERSISTENT] != NULL;
    read_cluster(sema, node, found[CLUSTER], grid);
}

void check_grid(Sema *sema, const Ast *node) {
    Context *at = sema->at;
    if (at->grid != at->stand_in) {
        diag_help(
            sema_error(sema, DIAG_MISPLACED, node->name_span, "a `grid` cannot be inside another"),
            "use `for`, or add its windows to the kernel's grid");
        return;
    }
    if (skip_grid(sema))
        return;
    Binding *scope = at->scope;
    Op *grid = op_new(sema, (Op){OP_GRID, .span = node->name_span});
    read_grid_clauses(sema, node, grid);
    bool distinct = scope_check_distinct(sema, node->items, (AstList){0});
    for (int i = 0; i < node->items.count; i++) {
        const Ast *window = node->items.items[i];
        bind_window(sema, window, distinct ? check_grid_window(sema, window, grid) : NULL);
    }
    VEC_PUSH(sema->arena, at->block, grid);
    at->grid = grid;
    Block *outer = at->block;
    at->block = &grid->body;
    const Exit *exit = open_exit(sema, node);
    at->block = outer;
    check_block(sema, node->body, &grid->body);
    at->exit = exit->outer;
    finish_grid(sema, grid);
    at->grid = at->stand_in;
    at->scope = scope;
}

void check_for(Sema *sema, const Ast *node) {
    if (!check_in_grid(sema, node->name_span, "a `for`"))
        return;
    Binding *scope = sema->at->scope;
    const Window *window = check_window(sema, node->items.items[0]);
    Op parts = {OP_FOR, .span = node->name_span, .window = window};
    enum { STAGES, PARTS, COUNT };
    const Ast *found[COUNT];
    read_options(sema, node->clauses, (const char *[]){"stages", "parts"}, COUNT, false, found);
    parts.stages = read_count(sema, found[STAGES], MAX_STAGES, &parts.clause_span);
    parts.parts = read_count(sema, found[PARTS], MAX_PARTS, &(Span){0});
    parts.allows_parts = found[PARTS] && !parts.parts;
    const Exit *exit = open_exit(sema, node);
    parts.proceeds = exit->proceeds;
    Op *loop = op_add(sema, parts);
    bind_window(sema, node->items.items[0], window);
    int first_local = sema->at->kernel->variable_count, failures = sema->failures;
    check_block(sema, node->body, &loop->body);
    sema->at->scope = scope;
    sema->at->exit = NULL;
    if (node->right && exit->proceeds)
        sema_error(sema, DIAG_BAD_MERGE, node->right->name_span,
                   "a loop that can end early cannot run in parts, so it has no `merge`");
    else if (node->right)
        check_merge(sema, node->right, loop, first_local, window && sema->failures == failures);
    sema->at->exit = exit->outer;
}
