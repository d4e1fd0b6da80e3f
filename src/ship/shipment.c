#include "ship/shipment.h"

#include "ship/exactness.h"
#include "ship/forecast.h"
#include "support/failure.h"

_Static_assert((int)SCRATCH_ROW_BYTES == TSR_ROW_BYTES && (int)SLOT_BYTES == TSR_SLOT_BYTES,
               "the compiler counts a workspace as the launcher lays it out");

static bool block_prints(const Block *block) {
    VEC_FOR (op, block)
        if ((*op)->kind == OP_PRINT ||
            (op_has_blocks(*op) && (block_prints(&(*op)->body) || block_prints(&(*op)->otherwise))))
            return true;
    return false;
}

static ShippedPlane ship_plane(Formulas *formulas, const Param *param, int p) {
    Plane planes[MAX_PLANES];
    const char *name = tensor_planes(&param->type, planes) == 1
                           ? param->name
                           : arena_printf(formulas->arena, "%s.%s", param->name, planes[p].name);
    ShippedPlane plane = {name, param, planes[p]};
    for (int d = 0; d < param->type.rank; d++)
        plane.shape[d] = formula_of_extent(formulas, param->type.shape[d]);
    return plane;
}

Shipment shipment_new(Arena *arena, const Kernel *kernel) {
    Shipment shipment = {kernel, formulas_new(arena, kernel), block_prints(&kernel->body)};
    VEC_FOR (param, &kernel->params) {
        Plane planes[MAX_PLANES];
        bool has_planes = (*param)->is_tensor && (*param)->kind == PARAM_GIVEN;
        for (int p = 0; has_planes && p < tensor_planes(&(*param)->type, planes); p++)
            VEC_PUSH(arena, &shipment.planes, ship_plane(&shipment.formulas, *param, p));
    }
    require_exactness(&shipment.formulas, kernel);
    return shipment;
}

static ShippedRange ship_range(Shipment *shipment, const Op *grid, int index) {
    Formulas *formulas = &shipment->formulas;
    const Window *window = launched_windows(grid).items[index];
    if (grid_deal(grid)) {
        int begin = formula_constant(formulas, 0);
        return (ShippedRange){window, begin, formula_of_op(formulas, grid_deal(grid)->blocks)};
    }
    if (!(window_origins(window) & FROM_DATA)) {
        int begin = formula_of_op(formulas, window->begin);
        return (ShippedRange){window, begin, formula_of_op(formulas, window->end)};
    }
    if (!shipment->count_steps) {
        formulas_refuse(formulas, window->span,
                        "a grid's range is computed with floats, which a host may round unlike "
                        "the GPU");
        return (ShippedRange){window};
    }
    int64_t steps[TSR_MAX_WINDOWS];
    shipment->count_steps(shipment->context, grid, steps);
    int begin = formula_constant(formulas, 0);
    return (ShippedRange){window, begin, formula_constant(formulas, steps[index] * window->length)};
}

static int ship_spare_bytes(Formulas *formulas, Slots slots) {
    const Format *wide = FORMAT(I64);
    if (!slots.range)
        return formula_constant(formulas, 0);
    int range = formula_of_extent(formulas, slots.range);
    int most = formula_constant(formulas, slots.most);
    int room = formula_constant(formulas, (int64_t)slots.most * slots.length);
    int unused = formula_binary(formulas, TSR_DIV, wide,
                                formula_binary(formulas, TSR_SUB, wide, room, range),
                                formula_constant(formulas, slots.length));
    unused = formula_select(formulas, formula_binary(formulas, TSR_LE, wide, range, room),
                            formula_binary(formulas, TSR_MIN, wide, unused, most), most);
    return formula_binary(formulas, TSR_MUL, wide, unused, formula_constant(formulas, slots.bytes));
}

// Each target and variant has its own tile program, whose windows may have other lengths.
static void ship_grids(Shipment *shipment, Variant *variant) {
    Arena *arena = shipment->formulas.arena;
    const Kernel *kernel = variant->interface->kernel;
    formulas_turn_to(&shipment->formulas, kernel);
    if (kernel != shipment->kernel)
        require_exactness(&shipment->formulas, kernel);
    VEC_FOR (launch, &variant->interface->launches) {
        ShippedGrid ranges = {0};
        for (int i = 0; i < launched_windows(launch->grid).count; i++)
            VEC_PUSH(arena, &ranges, ship_range(shipment, launch->grid, i));
        VEC_PUSH(arena, &variant->grids, ranges);
        VEC_PUSH(arena, &variant->spare_bytes,
                 ship_spare_bytes(&shipment->formulas, launch->slots));
    }
}

static void ship_hidden(Formulas *formulas, Variant *variant) {
    const Interface *interface = variant->interface;
    VEC_FOR (scratch, &interface->workspace.planes) {
        ShippedPlane plane = ship_plane(formulas, scratch->param, scratch->plane);
        plane.scratch = scratch;
        VEC_PUSH(formulas->arena, &variant->scratch, plane);
    }
    variant->values = ARENA_ARRAY(formulas->arena, int, interface->arguments.count);
    for (int i = 0; i < interface->arguments.count; i++) {
        const Argument *argument = &interface->arguments.items[i];
        if (argument->kind == ARGUMENT_EXTENT)
            variant->values[i] =
                formula_of_extent(formulas, &(Extent){EXTENT_SYMBOL, argument->dimension});
        else if (argument->param->kind == PARAM_NONCE)
            variant->values[i] = formula_hidden(formulas, TSR_NONCE);
    }
}

Variants variants_of(Arena *arena, const VariantPlans *plans) {
    Variants variants = {0};
    VEC_FOR (each, plans)
        VEC_PUSH(arena, &variants, (Variant){plan_interface(each->plan), each->rule, each->plan});
    return variants;
}

void shipment_add(Shipment *shipment, const Target *target, Variants variants) {
    Arena *arena = shipment->formulas.arena;
    Preconditions *all = &shipment->formulas.preconditions, own = {0};
    int common = all->count;
    VEC_FOR (variant, &variants) {
        ship_grids(shipment, variant);
        ship_hidden(&shipment->formulas, variant);
    }
    if (variants.count > 1 && variants.items->rule.calls)
        ship_forecasts(&shipment->formulas, variants);
    // A launch should not check other targets' forecasts. Version 1, which has none, knows only the
    // kernel's preconditions.
    if (!variants.items->when)
        common = all->count;
    for (int i = common; i < all->count; i++)
        VEC_PUSH(arena, &own, all->items[i]);
    all->count = common;
    VEC_PUSH(arena, &shipment->targets, (ShippedTarget){target, variants, own, {arena}, {arena}});
}

bool shipment_check(const Shipment *shipment, const char **error) {
    const Formulas *formulas = &shipment->formulas;
    if (!formulas->refusal)
        return true;
    Span span = formulas->refused_at.source ? formulas->refused_at : shipment->kernel->span;
    Position at = source_position(span.source, span.start);
    return FAIL(formulas->arena, error,
                "%s:%d:%d: kernel '%s' cannot have a launcher: %s\n"
                "  help: compute the bound on the host, and pass it as an i32 parameter",
                span.source->path, at.line, at.column, shipment->kernel->name, formulas->refusal);
}

// Parameters are matched by their place, since each tile program has its own.
const ShippedPlane *shipment_plane(const Shipment *shipment, const Variant *variant,
                                   const Param *param, int plane) {
    const ShippedPlane *first =
        param->kind == PARAM_GIVEN ? shipment->planes.items : variant->scratch.items;
    while (first->param->index != param->index)
        first++;
    return first + plane;
}
