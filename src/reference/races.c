// Finds what would make a result depend on an order that the language leaves open: that of a grid's
// steps, and that of a tile's positions. The reference takes one order, and a kernel may take the
// same, so comparing the two would show nothing.
#include "reference/evaluator.h"

static const char ATOMIC_HELP[] =
    "write `atomic` before a `+=` whose indices may repeat, or make the indices distinct";

static void stop_at_race(Evaluator *evaluator, const Op *op, PlaneEntry entry, const char *before,
                         const char *after, const char *help) {
    Arena *arena = evaluator->arena;
    const Tensor *tensor = &evaluator->reference->call.tensors[entry.param->index];
    if (evaluator->failure)
        return;
    evaluator->reference->has_race = true;
    evaluator_stop(evaluator, op->span, "race",
                   arena_printf(arena, "%s %s%s%s\n  help: %s", before,
                                plane_label(arena, entry.param, entry.role),
                                position_string(arena, &tensor->arrays[entry.role], entry.index),
                                after, help));
}

static Touch *touch_of(const Evaluator *evaluator, PlaneEntry entry) {
    return &evaluator->touches[entry.param->index * MAX_PLANES + entry.role][entry.index];
}

static bool is_in_this_grid(const Evaluator *evaluator, Mark mark) {
    return mark.step >= evaluator->first_grid_step;
}

// The steps run one after another, so the first to make each kind of access stands for all.
static void meet_other_steps(Evaluator *evaluator, const Op *op, PlaneEntry entry, AccessKind kind,
                             bool changes_it) {
    static const char *const verbs[] = {"reads", "stores", "updates"};
    Touch *touch = touch_of(evaluator, entry);
    for (AccessKind other = 0; other < ACCESS_KINDS; other++) {
        Mark mark = touch->first[other];
        if (!is_in_this_grid(evaluator, mark) || mark.step == evaluator->grid_step)
            continue;
        if (kind == ACCESS_ADD ? atomics_commute(op, evaluator->accesses[mark.op])
                               : other == kind && (kind == ACCESS_LOAD || !changes_it))
            continue;
        Span span = evaluator->accesses[mark.op]->span;
        stop_at_race(evaluator, op, entry,
                     arena_printf(evaluator->arena, "one step of the grid %s", verbs[kind]),
                     arena_printf(evaluator->arena, ", which another %s on line %d", verbs[other],
                                  source_position(span.source, span.start).line),
                     "steps run in any order; sum with `atomic ... +=`, give each step its own "
                     "elements, or use a second grid");
    }
    evaluator->accesses[op->id] = op;
    if (!is_in_this_grid(evaluator, touch->first[kind]))
        touch->first[kind] = (Mark){evaluator->grid_step, op->id};
}

void race_on_load(Evaluator *evaluator, const Op *op, PlaneEntry entry) {
    meet_other_steps(evaluator, op, entry, ACCESS_LOAD, false);
}

static bool is_same_number(const Format *format, Cell a, Cell b) {
    if (!format_is_float(format))
        return a.integer == b.integer;
    return a.real == b.real || (isnan(a.real) && isnan(b.real));
}

// Positions that store the same value agree, unless each made it from what the entry held.
void race_on_store(Evaluator *evaluator, const Op *op, PlaneEntry entry, Cell old, Cell cell) {
    touch_of(evaluator, entry)->has_scale = false;
    if (op->kind == OP_ATOMIC) {
        meet_other_steps(evaluator, op, entry, ACCESS_ADD, true);
        return;
    }
    const Tensor *tensor = &evaluator->reference->call.tensors[entry.param->index];
    Touch *touch = touch_of(evaluator, entry);
    bool changes_it = !is_same_number(tensor->arrays[entry.role].format, old, cell);
    bool is_shared = op->kind == OP_QUANTIZE && entry.role == PLANE_SCALES; // by its whole block
    if (touch->store != evaluator->stores) {
        touch->store = evaluator->stores;
        touch->is_update = changes_it && !is_shared &&
                           is_in_this_grid(evaluator, touch->first[ACCESS_LOAD]) &&
                           evaluator->tiles[op->id].follows_output;
        meet_other_steps(evaluator, op, entry, ACCESS_STORE, changes_it);
    } else if (touch->is_update) {
        stop_at_race(evaluator, op, entry, "several positions of this tile update",
                     ", so all but one of the updates are lost", ATOMIC_HELP);
    } else if (changes_it) {
        stop_at_race(evaluator, op, entry, "positions of this tile store different values to", "",
                     ATOMIC_HELP);
    }
}

void race_note_scale(Evaluator *evaluator, PlaneEntry entry, double scale) {
    Touch *touch = touch_of(evaluator, entry);
    touch->scale = (float)scale;
    touch->has_scale = true;
}

// A code means nothing under another scale than the one that it was made for.
static void check_scales(Evaluator *evaluator, const Op *op) {
    const Param *param = op->access.param;
    const Tensor *tensor = &evaluator->reference->call.tensors[param->index];
    const Cell *scales = evaluator->reference->outputs[param->index].planes[PLANE_SCALES];
    int64_t position[MAX_RANK] = {0}, count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++, position_next(position, tensor->shape, param->type.rank)) {
        Touch *touch = touch_of(evaluator, (PlaneEntry){param, PLANE_VALUES, i});
        PlaneEntry block = {param, PLANE_SCALES, tensor_entry(tensor, PLANE_SCALES, position)};
        Mark stored = touch_of(evaluator, block)->first[ACCESS_STORE];
        if (touch->has_scale && is_in_this_grid(evaluator, stored) &&
            evaluator->accesses[stored.op]->kind == OP_QUANTIZE &&
            !is_same_number(FORMAT(F32), cell_real(touch->scale), scales[block.index]))
            stop_at_race(evaluator, evaluator->accesses[stored.op], block,
                         "tiles quantize by different values of", ", and only one is kept",
                         "give every tile of a block the same `scale:`, or let one tile hold it");
        touch->has_scale = false;
    }
}

void race_after_grid(Evaluator *evaluator, const Op *grid) {
    Ops ops = {0};
    block_flatten(evaluator->arena, &grid->body, &ops);
    VEC_FOR (op, &ops)
        if ((*op)->kind == OP_QUANTIZE && !(*op)->access.param->type.scales[0].per_tensor)
            check_scales(evaluator, *op);
}

static bool may_race_with(const Op *grid, const Op *store, const Op *other) {
    if (!op_has_access(other) || !accesses_meet(&store->access, &other->access) ||
        atomics_commute(store, other))
        return false;
    VEC_FOR (window, &grid->windows)
        if (!accesses_stay_apart(&store->access, &other->access, *window))
            return true;
    return store->kind != OP_ATOMIC &&
           (access_scatters(&store->access) || store->operand_count > 1);
}

static bool may_race(Arena *arena, const Op *grid, const Param *param) {
    Ops ops = {0};
    block_flatten(arena, &grid->body, &ops);
    VEC_FOR (store, &ops)
        for (int i = 0; op_stores(*store) && (*store)->access.param == param && i < ops.count; i++)
            if (may_race_with(grid, *store, ops.items[i]))
                return true;
    return false;
}

bool race_is_possible(const Kernel *kernel, const Param *param) {
    Arena scratch = {0};
    bool is_possible = false;
    for (int i = 0; i < kernel->body.count && param->is_mut && !is_possible; i++)
        is_possible = kernel->body.items[i]->kind == OP_GRID &&
                      may_race(&scratch, kernel->body.items[i], param);
    arena_free(&scratch);
    return is_possible;
}

bool reference_check_races(Arena *arena, const Call *call, ReferenceOptions options,
                           const char **error) {
    Arena scratch = {0};
    bool is_possible = false;
    VEC_FOR (param, &call->kernel->params)
        is_possible |= (*param)->kind == PARAM_SCRATCH || race_is_possible(call->kernel, *param);
    Reference reference = {0};
    const char *failure;
    if (is_possible && !reference_run(&scratch, call, options, &reference, &failure))
        *error = arena_printf(arena, "%s", failure);
    arena_free(&scratch);
    return !reference.has_race;
}
