// Walks a window's body with forms in place of values, and judges what leaves a step: its stores,
// and the variables that it hands to the next.
#include "sema/lengths/analysis.h"

#include <math.h>
#include <string.h>

// In operations visited, for a whole kernel. The longest example takes a few thousand.
enum { EFFORT = 1 << 21 };

void find(Analysis *analysis, LengthVerdict verdict, const Op *op, const Op *use,
          const char *cause) {
    Dependence *result = &analysis->results[analysis->window->id];
    if (verdict > result->verdict)
        *result = (Dependence){
            verdict, op->span, use->span,
            arena_printf(analysis->arena, "%s of `%s`", cause, analysis->window->name)};
}

void find_escape(Analysis *analysis, LengthVerdict verdict, const Op *origin, const Op *use) {
    static const char *const causes[OP_GRID + 1] = {
        [OP_REDUCE] = "this reduction covers only one step",
        [OP_MATMUL] = "this product covers only one step",
        [OP_SCAN] = "this running sum starts anew in each step",
        [OP_GATHER] = "this reads within one step",
        [OP_SLICE] = "this numbers the positions of one step",
        [OP_CARRY] = "this scan starts anew in each step",
        [OP_SORT] = "this sorts only one step",
        [OP_ARGSORT] = "this sorts only one step",
        [OP_WINDOW_START] = "this is the start of a step",
        [OP_WINDOW_END] = "this is the end of a step",
        [OP_READ] = "this holds what was left by the earlier steps",
    };
    find(analysis, verdict, origin, use,
         causes[origin->kind] ? causes[origin->kind] : "this varies with the steps");
}

static void require_free(Analysis *analysis, const Op *op, const Op *use) {
    Value value = value_of(analysis, op);
    if (value.form != FORM_FREE)
        find_escape(analysis, LENGTH_FIXED, value.origin, use);
}

// Some variables, and their forms at some point.
typedef struct Snapshot {
    Vec(const Op *) writes;
    Value *values;
} Snapshot;

// Of the variables that an operation's blocks may write.
static Snapshot snapshot_new(Analysis *analysis, const Op *op) {
    Ops ops = {0};
    Snapshot snapshot = {0};
    block_flatten(analysis->scratch, &op->body, &ops);
    block_flatten(analysis->scratch, &op->otherwise, &ops);
    VEC_FOR (each, &ops)
        if ((*each)->kind == OP_WRITE && analysis->declarations[(*each)->variable->id] != *each)
            VEC_PUSH(analysis->scratch, &snapshot.writes, *each);
    analysis->effort -= ops.count + 8 * snapshot.writes.count;
    snapshot.values = ARENA_ARRAY(analysis->scratch, Value, snapshot.writes.count);
    for (int i = 0; i < snapshot.writes.count; i++)
        snapshot.values[i] = analysis->variables[snapshot.writes.items[i]->variable->id];
    return snapshot;
}

static void snapshot_restore(const Analysis *analysis, const Snapshot *snapshot) {
    for (int i = 0; i < snapshot->writes.count; i++)
        analysis->variables[snapshot->writes.items[i]->variable->id] = snapshot->values[i];
}

// Lets both the snapshot and the variables cover either. Returns whether the snapshot grew.
static bool snapshot_merge(const Analysis *analysis, const Snapshot *snapshot) {
    bool grew = false;
    for (int i = 0; i < snapshot->writes.count; i++) {
        Value both = either(snapshot->values[i],
                            analysis->variables[snapshot->writes.items[i]->variable->id]);
        grew |= !is_same_form(both, snapshot->values[i]);
        snapshot->values[i] = both;
    }
    snapshot_restore(analysis, snapshot);
    return grew;
}

typedef struct Walk {
    Analysis *analysis;
    const Ops *body; // all of the window's
    bool is_once;    // the code in hand runs in the first step only
} Walk;

static void walk_block(Walk walk, const Block *block);

static void walk_repeatedly(Walk walk, const Op *loop) {
    Analysis *analysis = walk.analysis;
    Snapshot before = snapshot_new(analysis, loop);
    analysis->repeats++;
    do
        walk_block(walk, &loop->body);
    while (snapshot_merge(analysis, &before) && analysis->effort > 0);
    analysis->repeats--;
}

// An inner loop whose range follows the step. If its own length is free, it may as well take that
// range in one step, and then its body is straight code.
static void walk_following(Walk walk, const Op *loop) {
    Analysis *analysis = walk.analysis;
    const Window *inner = loop->window;
    Dependence *result = &analysis->results[analysis->window->id];
    if (analysis->results[inner->id].verdict > result->verdict)
        *result = analysis->results[inner->id];
    const Op *use = !inner->axis || (!is_cut(analysis, inner) && analysis->needs_a_step[inner->id])
                        ? loop
                    : is_cut(analysis, inner) ? NULL
                                              : unmasked_use(analysis, loop, walk.body);
    if (use)
        find(analysis, LENGTH_UNPROVED, loop, use,
             "no mask is known to hide what this range gains from a longer step");
    if (inner->axis)
        walk_block(walk, &loop->body);
    else
        walk_repeatedly(walk, loop);
}

static void walk_for(Walk walk, const Op *loop) {
    const Op *bounds[] = {loop->window->begin, loop->window->end};
    bool follows = false;
    for (int i = 0; i < 2; i++) {
        if (value_of(walk.analysis, bounds[i]).form == FORM_BOUND)
            follows = true;
        else
            require_free(walk.analysis, bounds[i], loop);
    }
    (follows ? walk_following : walk_repeatedly)(walk, loop);
}

// Whether it is a step's bound, or one plus or minus something.
static const Window *bounded_window(const Op *op) {
    while (op_is_math(op, MATH_ADD) || op_is_math(op, MATH_SUB))
        op = op->operands[0];
    return op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END ? op->window : NULL;
}

// As `j.end > i.start` does, to leave out a mask that would hide nothing.
static bool compares_steps(const Op *condition) {
    if (condition->kind != OP_MATH || condition->operand_count != 2)
        return false;
    const Window *left = bounded_window(condition->operands[0]);
    const Window *right = bounded_window(condition->operands[1]);
    return left && right && left != right;
}

static void walk_if(Walk walk, const Op *op) {
    Analysis *analysis = walk.analysis;
    Value condition = value_of(analysis, op->operands[0]);
    if (condition.form == FORM_FIRST && !op->otherwise.count && !walk.is_once) {
        walk_block((Walk){analysis, walk.body, true}, &op->body);
        return;
    }
    if (condition.form == FORM_BOUND && compares_steps(op->operands[0]))
        find_escape(analysis, LENGTH_UNPROVED, condition.origin, op);
    else
        require_free(analysis, op->operands[0], op);
    Snapshot before = snapshot_new(analysis, op);
    walk_block(walk, &op->body);
    Snapshot after = snapshot_new(analysis, op);
    snapshot_restore(analysis, &before);
    walk_block(walk, &op->otherwise);
    snapshot_merge(analysis, &after);
}

// What the first step alone adds to a sum is one more part of it.
static Value written_once(const Analysis *analysis, const Op *write) {
    const Op *value = op_origin(write->operands[0]);
    Value old = analysis->variables[write->variable->id];
    bool adds = old.is_zero && value_of(analysis, value).form == FORM_FREE;
    for (int side = 0; side < 2 && op_is_math(value, MATH_ADD); side++) {
        const Op *read = value->operands[side];
        adds |= read->kind == OP_READ && read->variable == write->variable &&
                is_same_form(value_of(analysis, read), old) &&
                value_of(analysis, value->operands[!side]).form == FORM_FREE;
    }
    Value part = {FORM_SUM, .has_part = true, .carried = old.carried, .origin = write};
    return adds && !cut_axes(analysis, &write->variable->type)
               ? either(old, part)
               : (Value){FORM_MIXED, .origin = write};
}

// As `total += max(x)` does: what joins the variable is made of this step alone, and is no part of
// what the variable holds.
static void check_folded(Analysis *analysis, const Op *write) {
    const Op *op = write->operands[0];
    for (int side = 0; side < 2 && op->kind == OP_MATH && op->operand_count == 2; side++) {
        Value other = value_of(analysis, op->operands[!side]);
        if (value_of(analysis, op->operands[side]).carried == write->variable &&
            other.form != FORM_FREE && !other.recalls)
            find_escape(analysis, LENGTH_FIXED, other.origin, write);
    }
}

static void walk_write(Walk walk, const Op *op) {
    Analysis *analysis = walk.analysis;
    Value value = value_of(analysis, op->operands[0]);
    bool is_of_step = value.form >= FORM_CARRIED && value.form <= FORM_EXTREME;
    if (value.form == FORM_MIXED || value.form == FORM_SHIFTED)
        check_folded(analysis, op);
    if (walk.is_once && analysis->declarations[op->variable->id] != op)
        value = written_once(analysis, op);
    else if (is_of_step && cut_axes(analysis, &op->variable->type))
        value = (Value){FORM_MIXED, .origin = value.origin, .recalls = value.recalls};
    analysis->variables[op->variable->id] = value;
}

static bool is_plain_part(const Analysis *analysis, const Op *op) {
    Value value = value_of(analysis, op);
    return value.form == FORM_SUM && !value.carried && !value.shift.count;
}

// With `atomic`, or by `y[m] += ...`, whose load memory.c then sees.
static bool adds_part(const Analysis *analysis, const Op *store) {
    const Op *sum = store->operands[0];
    if (store->kind == OP_ATOMIC && store->type.element)
        return false;
    if (store->kind == OP_ATOMIC && store->combine != MATH_ADD) {
        Value value = value_of(analysis, sum);
        return value.form == FORM_EXTREME && value.math == store->combine && !value.carried;
    }
    if (store->kind == OP_ATOMIC)
        return is_plain_part(analysis, sum);
    return op_is_math(sum, MATH_ADD) && sum->operands[0]->kind == OP_LOAD &&
           is_same_place(&sum->operands[0]->access, &store->access) &&
           is_plain_part(analysis, sum->operands[1]);
}

static void walk_store(Walk walk, const Op *op) {
    Analysis *analysis = walk.analysis;
    bool is_by_position = cut_axes(analysis, &op->type);
    if (adds_part(analysis, op) && !is_by_position && !walk.is_once)
        return;
    for (int i = 0; i < op->operand_count; i++)
        require_free(analysis, op->operands[i], op);
    if (walk.is_once && is_by_position)
        find(analysis, LENGTH_FIXED, op, op, "this stores only the first step");
    if (!walk.is_once && !is_by_position && op->kind == OP_ATOMIC &&
        (op->combine == MATH_ADD || op->combine == MATH_XOR || op->type.element))
        find(analysis, LENGTH_FIXED, op, op, "this adds once for each step");
}

static Value walk_value(Analysis *analysis, const Op *op) {
    if (op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END) {
        const Window *window = op->window->parent ? op->window->parent : op->window;
        return (Value){window->axis && is_cut(analysis, window) ? FORM_BOUND : FORM_FREE,
                       .origin = op};
    }
    if (op->kind != OP_READ)
        return form_of(analysis, op);
    Value value = analysis->variables[op->variable->id];
    value.origin = value.form == FORM_CARRIED ? op : value.origin;
    return value;
}

static void walk_op(Walk walk, const Op *op) {
    Analysis *analysis = walk.analysis;
    if (cut_axes(analysis, &op->type) > 1)
        find(analysis, LENGTH_FIXED, op, op, "this pairs the positions within each step");
    for (int d = 0; op_has_access(op) && d < op->access.rank; d++)
        if (op->access.indices[d].value)
            require_free(analysis, op->access.indices[d].value, op);
    if (op->kind == OP_FOR) {
        walk_for(walk, op);
    } else if (op->kind == OP_IF) {
        walk_if(walk, op);
    } else if (op->kind == OP_WRITE) {
        walk_write(walk, op);
    } else if (op_stores(op)) {
        walk_store(walk, op);
    } else if (op->kind == OP_ASSERT) {
        Value value = value_of(analysis, op->operands[0]);
        if (value.form != FORM_EXTREME || value.math != MATH_AND || value.carried)
            require_free(analysis, op->operands[0], op);
    } else {
        analysis->values[op->id] = walk_value(analysis, op);
    }
}

static void walk_block(Walk walk, const Block *block) {
    for (int i = 0; i < block->count && --walk.analysis->effort > 0; i++)
        if (walk.analysis->matters[block->items[i]->id])
            walk_op(walk, block->items[i]);
}

// Whether the sum is a plain running one, once it is multiplied by the exponential of some running
// extremes. One that starts at infinity gives NaN if a whole first step is masked.
static bool shifts_cancel(const Analysis *analysis, Value sum) {
    Shift after = {0}, both = {0};
    for (int i = 0; i < sum.carried_shift.count; i++) {
        Monomial before = sum.carried_shift.terms[i];
        if (!before.variable)
            continue;
        Value final = analysis->variables[before.variable->id];
        Monomial term = {NULL, final.op, before.factor, -before.coefficient};
        if (final.form != FORM_EXTREME || final.carried != before.variable || !final.op ||
            isinf(analysis
                      ->constants[analysis->declarations[before.variable->id]->operands[0]->id]) ||
            !shift_add(&after, term) || !shift_add(&both, term) || !shift_add(&both, before))
            return false;
    }
    return is_same_shift(&sum.carried_shift, &both) &&
           (!sum.has_part || is_same_shift(&sum.shift, &after));
}

// A `merge` is the source's word that a recurrence which no rule here knows may be cut anywhere.
static void check_carried(Analysis *analysis, const Op *owner, const Op *write) {
    Value value = analysis->variables[write->variable->id];
    bool is_own = value.carried == write->variable;
    analysis->needs_a_step[analysis->window->id] |= value.form == FORM_FREE;
    if (value.form == FORM_FREE ||
        (is_own && (value.form != FORM_SUM || shifts_cancel(analysis, value))))
        return;
    if (value.form == FORM_SHIFTED && value.shift.count == 1 && value.shift.terms[0].variable)
        find(analysis, LENGTH_FIXED, write, write, "this happens once for each step");
    else if (!(value.recalls & variable_bit(write->variable)))
        find(analysis, LENGTH_FIXED, write, write, "this keeps only what comes from the last step");
    else if (!owner->merge)
        find(analysis, LENGTH_UNPROVED, write, write,
             "this is no running sum, extreme or finite online softmax over the steps");
}

static void check_prefixes(Analysis *analysis) {
    VEC_FOR (prefix, &analysis->prefixes) {
        Value total = analysis->variables[prefix->variable->id];
        if (total.form != FORM_SUM || total.carried != prefix->variable ||
            total.carried_shift.count || !total.op ||
            !is_same_value(total.op, prefix->scan->operands[0]))
            find_escape(analysis, LENGTH_UNPROVED, prefix->scan, prefix->scan);
    }
}

static void analyze(Analysis *analysis, const Op *owner, const Window *window) {
    Arena scratch = {0};
    Ops body = {0}, carried = {0};
    analysis->scratch = &scratch;
    analysis->window = window;
    analysis->prefixes = (__typeof__(analysis->prefixes)){0};
    block_flatten(&scratch, &owner->body, &body);
    VEC_FOR (each, &body) { // a declaration comes first, and marks its variable as the body's own
        const Op *op = *each;
        if (op->kind != OP_WRITE)
            continue;
        Value *variable = &analysis->variables[op->variable->id];
        if (analysis->declarations[op->variable->id] == op) {
            variable->form = FORM_MIXED;
        } else if (variable->form == FORM_FREE) {
            *variable = (Value){FORM_CARRIED, .carried = op->variable, .origin = op,
                                .recalls = variable_bit(op->variable)};
            VEC_PUSH(&scratch, &carried, op);
        }
    }
    if (owner->proceeds)
        find(analysis, LENGTH_FIXED, owner, owner, "this loop may end after any step");
    walk_block((Walk){analysis, &body}, &owner->body);
    VEC_FOR (write, &carried)
        check_carried(analysis, owner, *write);
    check_prefixes(analysis);
    check_memory(analysis, owner, &body);
    if (analysis->effort <= 0)
        find(analysis, LENGTH_FIXED, owner, owner,
             "this kernel is too intricate to follow through the steps");
    VEC_FOR (op, &body) {
        analysis->values[(*op)->id] = (Value){FORM_FREE};
        if ((*op)->kind == OP_WRITE)
            analysis->variables[(*op)->variable->id] = (Value){FORM_FREE};
    }
    arena_free(&scratch);
}

static void mark_what_matters(bool *matters, const Ops *ops) {
    for (int i = ops->count - 1; i >= 0; i--) {
        const Op *op = ops->items[i];
        bool is_guard = op->kind == OP_ASSERT && strcmp(op->text, BOUND_OVERFLOWS) == 0;
        matters[op->id] |= op_stores(op) || op_has_blocks(op) || op->kind == OP_WRITE ||
                           (op->kind == OP_ASSERT && !is_guard);
        if (!matters[op->id])
            continue;
        for (int o = 0; o < op->operand_count; o++)
            matters[op->operands[o]->id] = true;
        for (int d = 0; op_has_access(op) && d < op->access.rank; d++)
            if (op->access.indices[d].value)
                matters[op->access.indices[d].value->id] = true;
        if (op->kind == OP_FOR)
            matters[op->window->begin->id] = matters[op->window->end->id] = true;
    }
}

const Dependence *length_dependences(Arena *arena, const Kernel *kernel) {
    Arena scratch = {0};
    Analysis analysis = {
        arena,
        .results = ARENA_ARRAY(arena, Dependence, kernel->window_count),
        .needs_a_step = ARENA_ARRAY(&scratch, bool, kernel->window_count),
        .declarations = ARENA_ARRAY(&scratch, const Op *, kernel->variable_count),
        .matters = ARENA_ARRAY(&scratch, bool, kernel->op_count),
        .constants = ARENA_ARRAY(&scratch, double, kernel->op_count),
        .masked = ARENA_ARRAY(&scratch, double, kernel->op_count),
        .values = ARENA_ARRAY(&scratch, Value, kernel->op_count),
        .variables = ARENA_ARRAY(&scratch, Value, kernel->variable_count),
        .effort = EFFORT,
    };
    Ops ops = {0};
    block_flatten(&scratch, &kernel->body, &ops);
    mark_what_matters(analysis.matters, &ops);
    VEC_FOR (each, &ops) {
        const Op *op = *each;
        analysis.masked[op->id] = analysis.constants[op->id] = fold(op, analysis.constants);
        if (op->kind == OP_WRITE && !analysis.declarations[op->variable->id])
            analysis.declarations[op->variable->id] = op;
    }
    for (int i = ops.count - 1; i >= 0; i--) {
        const Op *op = ops.items[i];
        if (op->kind == OP_FOR && op->window->axis)
            analyze(&analysis, op, op->window);
        for (int w = 0; op->kind == OP_GRID && w < op->windows.count; w++)
            if (op->windows.items[w]->axis)
                analyze(&analysis, op, op->windows.items[w]);
    }
    arena_free(&scratch);
    return analysis.results;
}
