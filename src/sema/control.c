// Blocks, `if`, `while`, `break` and `return`. The tile IR has no jumps: leaving clears a flag that
// its loop tests before each step, and what it would skip stands inside an `if`.
#include "sema/checker.h"

#include "ir/tile_query.h"

enum { GUESSED_STEPS = 8 }; // of a `while`
enum { BREAKS = 1, RETURNS = 2 };

// How a statement may leave the block that it is in.
static unsigned exits_of(const Ast *node) {
    if (!node)
        return 0;
    if (node->kind == AST_BREAK || node->kind == AST_RETURN)
        return node->kind == AST_BREAK ? BREAKS : node->value ? 0 : RETURNS;
    if (node->kind == AST_FOR || node->kind == AST_WHILE)
        return exits_of(node->body) & RETURNS;
    unsigned exits = node->kind == AST_IF ? exits_of(node->body) | exits_of(node->right) : 0;
    for (int i = 0; node->kind == AST_BLOCK && i < node->items.count; i++)
        exits |= exits_of(node->items.items[i]);
    return exits;
}

static bool is_exit(const Ast *node) {
    return (node->kind == AST_BREAK || node->kind == AST_RETURN) && exits_of(node);
}

static void set_flag(Sema *sema, const Variable *flag, bool value, Span span) {
    op_write(sema, flag, op_integer(sema, FORMAT(BOOL), value, span), span);
}

const Exit *open_exit(Sema *sema, const Ast *node) {
    Exit *exit = ARENA_NEW(sema->arena, Exit);
    *exit = (Exit){.is_loop = node->kind != AST_GRID, .outer = sema->at->exit};
    if (node->kind == AST_WHILE || exits_of(node->body)) {
        exit->proceeds = variable_new(sema, "proceeds", node->name_span, (TileType){FORMAT(BOOL)});
        set_flag(sema, exit->proceeds, true, node->name_span);
    }
    return sema->at->exit = exit;
}

void check_exit(Sema *sema, const Ast *node) {
    const Exit *last = sema->at->exit;
    while (node->kind == AST_RETURN && last && last->is_loop)
        last = last->outer;
    if (node->kind == AST_BREAK && !(last && last->is_loop)) {
        sema_error(sema, DIAG_MISPLACED, node->name_span, "`break` must be inside a loop");
    } else if (!last || node->value) {
        diag_note(sema_error(sema, DIAG_MISPLACED, node->name_span,
                             "`return` must be the last statement of a function"),
                  "within the braces of a `grid`, a plain `return;` ends the block's work");
    } else {
        for (const Exit *exit = sema->at->exit; exit != last->outer; exit = exit->outer)
            set_flag(sema, exit->proceeds, false, node->span);
    }
}

// The grid windows that have only one step at which `condition` is as `holds` says.
static Reach pinned_by(Sema *sema, const Op *condition, bool holds, int depth) {
    if (condition->kind != OP_MATH || depth == 0)
        return 0;
    if (condition->math == (holds ? MATH_AND : MATH_OR))
        return pinned_by(sema, condition->operands[0], holds, depth - 1) |
               pinned_by(sema, condition->operands[1], holds, depth - 1);
    Reach pinned = 0;
    for (int i = 0; i < 2 && condition->math == (holds ? MATH_EQ : MATH_NE); i++) {
        const Op *side = condition->operands[i], *other = condition->operands[1 - i];
        if (side->kind == OP_WINDOW_START || side->kind == OP_WINDOW_END)
            pinned |= sema->at->op_reach.items[side->id] & ~sema->at->op_reach.items[other->id];
    }
    return pinned;
}

static void narrow(Sema *sema, const Op *branch, bool holds) {
    const Op *test = branch->operands[0];
    sema->at->pinned |= test ? pinned_by(sema, test, holds, MAX_GRID_WINDOWS) : ~0U;
}

static void check_arm(Sema *sema, const Ast *arm, Op *branch, bool holds) {
    Reach pinned = sema->at->pinned;
    narrow(sema, branch, holds);
    if (arm)
        check_block(sema, arm, holds ? &branch->body : &branch->otherwise);
    sema->at->pinned = pinned;
}

// It need not make sense for these constants. An editor still learns what its names mean.
static void check_untaken(Sema *sema, const Ast *arm) {
    int failures = sema->failures;
    bool was_quiet = sema->is_quiet;
    sema->is_quiet = true;
    if (sema->at->grid)
        check_block(sema, arm, &(Block){0});
    sema->is_quiet = was_quiet;
    sema->failures = failures + sema->gave_up;
}

// Returns NULL where the condition is a constant: the arm that runs then stands in its place.
static Op *check_branch(Sema *sema, const Ast *node, const char *what, const Ast *otherwise) {
    Value condition = check_expr(sema, node->value);
    if (condition.kind == VALUE_NUMBER && condition.number.kind == NUMBER_BOOL) {
        const Ast *arms[] = {otherwise, node->body};
        for (int holds = 0; holds < 2; holds++)
            if (arms[holds] && holds == condition.number.integer)
                check_block(sema, arms[holds], sema->at->block);
            else if (arms[holds])
                check_untaken(sema, arms[holds]);
        return NULL;
    }
    if (!check_in_grid(sema, node->name_span, what))
        return NULL;
    condition = value_to_condition(sema, condition);
    if (condition.kind == VALUE_TILE && condition.op->type.rank > 0)
        diag_help(sema_error(sema, DIAG_RANK, condition.span,
                             "%s takes a scalar, but this condition has axes %s", what,
                             axes_text(sema, &condition.op->type)),
                  "choose for each position with `select`, or reduce with `any` or `all`");
    const Op *test = condition.kind == VALUE_TILE ? condition.op : NULL;
    Op *branch = op_add(sema, (Op){OP_IF, .span = node->name_span, .operands = {test}});
    check_arm(sema, node->body, branch, true);
    check_arm(sema, otherwise, branch, false);
    return branch;
}

void check_if(Sema *sema, const Ast *node) {
    check_branch(sema, node, "an `if`", node->right);
}

void check_while(Sema *sema, const Ast *node) {
    Context *at = sema->at;
    Span span = node->name_span;
    if (!check_in_grid(sema, span, "a `while`"))
        return;
    const Window *window =
        window_over(sema, "while", extent_constant(sema, GUESSED_STEPS, NULL), 0, span);
    const Exit *exit = open_exit(sema, node);
    Op *loop = op_add(sema, (Op){OP_FOR, .span = span, .window = window, .proceeds = exit->proceeds,
                                 .is_while = true});
    Block *outer = at->block;
    at->block = &loop->body;
    Op *branch = check_branch(sema, node, "a `while`", NULL);
    if (branch || loop->body.count == 0) {
        at->block = branch ? &branch->otherwise : &loop->body;
        set_flag(sema, exit->proceeds, false, span);
    }
    at->block = outer;
    at->exit = exit->outer;
}

// What follows `if c { ...; break; }` is its `else`, which needs no flag.
static void skip_after_exit(Sema *sema, const Ast *node) {
    Context *at = sema->at;
    Op *last = at->block->count ? at->block->items[at->block->count - 1] : NULL;
    AstList inside = node->kind == AST_IF && !node->right ? node->body->items : (AstList){0};
    if (inside.count > 0 && is_exit(inside.items[inside.count - 1]) && last &&
        last->kind == OP_IF && last->span.start == node->name_span.start) {
        narrow(sema, last, false);
        at->block = &last->otherwise;
    } else if (at->exit && at->exit->proceeds) {
        Value flag = {VALUE_VARIABLE, node->span, .variable = at->exit->proceeds};
        const Op *proceeds = value_to_tile(sema, flag, NULL).op;
        at->block =
            &op_add(sema, (Op){OP_IF, .span = node->name_span, .operands = {proceeds}})->body;
    }
}

// After `else`, a lone `if` stands for a block.
void check_block(Sema *sema, const Ast *block, Block *into) {
    Context *at = sema->at;
    Block *outer = at->block;
    Binding *scope = at->scope;
    Reach pinned = at->pinned;
    int guards = 0;
    at->block = into;
    if (block->kind != AST_BLOCK)
        check_statement(sema, block);
    for (int i = 0; block->kind == AST_BLOCK && i < block->items.count; i++) {
        const Ast *before = i > 0 ? block->items.items[i - 1] : NULL, *node = block->items.items[i];
        if (before && is_exit(before) && at->exit)
            sema_error(sema, DIAG_MISPLACED, node->span, "this follows a `%s`, so it never runs",
                       before->name);
        else if (exits_of(before) && sema_enter(sema, node->span) && ++guards)
            skip_after_exit(sema, before);
        check_statement(sema, node);
    }
    while (guards-- > 0)
        sema_leave(sema);
    at->block = outer;
    at->scope = scope;
    at->pinned = pinned;
}
