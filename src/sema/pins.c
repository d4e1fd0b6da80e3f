#include "sema/pins.h"

#include "sema/checker.h"
#include "sema/operand.h"
#include "support/checked.h"

#include <string.h>

const char *pin_name(Arena *arena, int grid, const char *subject, const char *clause) {
    return arena_printf(arena, "grid%s%s%s%s%s", grid > 1 ? arena_printf(arena, "%d", grid) : "",
                        subject ? "." : "", subject ? subject : "", clause ? "." : "",
                        clause ? clause : "");
}

const Param *quantized_source(const Op *operand) {
    while (operand->kind == OP_VIEW || operand->kind == OP_RENAME)
        operand = operand->operands[0];
    return operand->kind == OP_LOAD && op_is_quantized(operand) ? operand->access.param : NULL;
}

static bool has_pins(const Sema *sema) {
    for (int i = 0; i < sema->options->define_count; i++)
        if (strchr(sema->options->defines[i].name, '.'))
            return true;
    return false;
}

static const Define *find_pin(Sema *sema, const char *subject, const char *clause) {
    if (!has_pins(sema))
        return NULL;
    // A function that is checked without a caller has no grid to pin.
    return sema->at->stand_in
               ? NULL
               : find_define(sema, pin_name(sema->arena, sema->at->grids, subject, clause));
}

static void refuse(Sema *sema, const Define *pin, Span span, const char *rule) {
    sema_error(sema, DIAG_BAD_DEFINE, span, "-D gives `%s` the value `%s`, but %s", pin->name,
               pin->value, rule);
}

int pinned_count(Sema *sema, const char *subject, const char *clause, int most, int otherwise,
                 Span span) {
    const Define *pin = find_pin(sema, subject, clause);
    Number number;
    if (!pin)
        return otherwise;
    if (number_parse(sema->arena, pin->value, &number) && number.kind == NUMBER_INTEGER &&
        number.integer >= 1 && number.integer <= most)
        return (int)number.integer;
    refuse(sema, pin, span, arena_printf(sema->arena, "it must be from 1 to %d", most));
    return otherwise;
}

// The planner points at a stated clause when it refuses one, and a pin has no text of its own.
static void pin_clause(Sema *sema, Op *op, const char *clause, int most, int *field) {
    const char *subject = op->kind == OP_FOR ? op->window->name : NULL;
    int count = pinned_count(sema, subject, clause, most, 0, op->span);
    *field = count ? count : *field;
    if (count && (op->kind == OP_GRID || !op->clause_span.source))
        op->clause_span = op->span;
}

static void pin_until(Sema *sema, Op *matmul, int side) {
    const Param *param = quantized_source(matmul->operands[side]);
    const Define *pin = param ? find_pin(sema, param->name, "until") : NULL;
    if (!pin)
        return;
    Clauses *clauses = &matmul->clauses[side];
    Until until = UNTIL_MMA;
    while (until && strcmp(operand_until_names[until], pin->value) != 0)
        until--;
    if (!until) {
        refuse(sema, pin, matmul->span, "it must be `load`, `read` or `mma`");
        return;
    }
    clauses->until = until;
    clauses->until_span = clauses->until_span.source ? clauses->until_span : matmul->span;
    operand_check(sema, &param->type, clauses, clauses->until_span);
}

static void pin_block(Sema *sema, const Block *block) {
    VEC_FOR (item, block) {
        Op *op = *item;
        for (int side = 0; op->kind == OP_MATMUL && side < 2; side++)
            pin_until(sema, op, side);
        if (op->kind == OP_FOR && op->window) {
            pin_clause(sema, op, "stages", MAX_STAGES, &op->stages);
            op->parts =
                pinned_count(sema, op->window->name, "parts", MAX_PARTS, op->parts, op->span);
        }
        if (op->kind == OP_FOR || op->kind == OP_IF) {
            pin_block(sema, &op->body);
            pin_block(sema, &op->otherwise);
        }
    }
}

static void require(Sema *sema, const Op *grid, const char *clause, bool holds, const char *rule) {
    const Define *pin = holds ? NULL : find_pin(sema, NULL, clause);
    if (pin)
        refuse(sema, pin, grid->span, rule);
}

static void pin_persistent(Sema *sema, Op *grid) {
    const Define *pin = find_pin(sema, NULL, "persistent");
    if (!pin)
        return;
    grid->states_persistent = true;
    grid->persistent = strcmp(pin->value, "true") == 0;
    if (!grid->persistent && strcmp(pin->value, "false") != 0)
        refuse(sema, pin, grid->span, "it must be `true` or `false`");
}

void pin_grid(Sema *sema, Op *grid) {
    if (!has_pins(sema))
        return;
    pin_clause(sema, grid, "warps", MAX_WARPS, &grid->warps);
    pin_clause(sema, grid, "order", MAX_BAND, &grid->band);
    pin_clause(sema, grid, "cluster", MAX_CLUSTER, &grid->cluster);
    pin_persistent(sema, grid);
    bool has_rows = grid->windows.count > 1;
    require(sema, grid, "warps", !grid->warps || is_warp_count(grid->warps),
            "it must be 12 or a power of two");
    require(sema, grid, "order", has_rows, "this grid has only one window");
    if (grid->cluster > 1) {
        require(sema, grid, "cluster", is_power_of_two(grid->cluster), "it must be 1, 2, 4 or 8");
        require(sema, grid, "cluster", has_rows, "this grid has only one window");
        require(sema, grid, "cluster", target_has(sema->program->target, FEATURE_MULTICAST),
                "this target has no TMA multicast");
    }
    pin_block(sema, &grid->body);
}
