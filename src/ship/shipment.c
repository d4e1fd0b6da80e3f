#include "ship/shipment.h"

#include "run/failure.h"
#include "support/checked.h"

static void add_planes(Arena *arena, Shipment *shipment) {
    VEC_FOR (argument, &shipment->interface->arguments) {
        if (argument->kind != ARGUMENT_POINTER)
            continue;
        const TensorType *type = &argument->param->type;
        Plane planes[MAX_PLANES];
        tensor_planes(type, planes);
        ShippedPlane plane = {argument, planes[argument->plane]};
        plane.stride_count = plane_stride_count(&plane.plane);
        for (int d = 0; d < type->rank; d++)
            plane.shape[d] = formula_of_dimension(&shipment->formulas, type->shape[d]);
        VEC_PUSH(arena, &shipment->planes, plane);
    }
}

static ShippedGrid ship_grid(Formulas *formulas, const Op *grid, int *known) {
    ShippedGrid ranges = {0};
    VEC_FOR (window, &grid->windows) {
        int begin = formula_of_op(formulas, (*window)->begin, known);
        VEC_PUSH(formulas->arena, &ranges,
                 (ShippedRange){*window, begin, formula_of_op(formulas, (*window)->end, known)});
    }
    return ranges;
}

static Variant ship_variant(Formulas *formulas, const VariantPlan *plan) {
    Variant variant = {plan_interface(plan->plan), plan->extent, plan->maximum};
    int *known = ARENA_ARRAY(formulas->arena, int, variant.interface->kernel->op_count);
    VEC_FOR (launch, &variant.interface->launches)
        VEC_PUSH(formulas->arena, &variant.grids, ship_grid(formulas, launch->grid, known));
    return variant;
}

bool shipment_add(Arena *arena, Shipment *shipment, const Target *target, const VariantPlans *plans,
                  const char **error) {
    const Interface *interface = plan_interface(plans->items[plans->count - 1].plan);
    const Kernel *kernel = interface->kernel;
    Formulas *formulas = &shipment->formulas;
    if (!shipment->interface) {
        *shipment = (Shipment){interface, formulas_new(arena, kernel)};
        add_planes(arena, shipment);
    }
    ShippedTarget shipped = {target, .ptx = {arena}, {arena}};
    VEC_FOR (plan, plans)
        VEC_PUSH(arena, &shipped.variants, ship_variant(formulas, plan));
    VEC_PUSH(arena, &shipment->targets, shipped);
    if (!formulas->refusal)
        return true;
    Span span = formulas->refused_at.source ? formulas->refused_at : kernel->span;
    Position at = source_position(span.source, span.start);
    return FAIL(arena, error,
                "%s:%d:%d: kernel '%s' cannot have a launcher: %s\n"
                "  help: compute the bound on the host, and pass it as an i32 parameter",
                span.source->path, at.line, at.column, kernel->name, formulas->refusal);
}

// Each target has its own tile program, so parameters are matched by their place.
int shipment_plane(const Shipment *shipment, const Param *param, int plane) {
    int index = 0;
    while (shipment->planes.items[index].pointer->param->index != param->index)
        index++;
    return index + plane;
}

const char *shipment_target_names(Arena *arena, const Shipment *shipment) {
    Text names = {arena};
    VEC_FOR (shipped, &shipment->targets)
        text_printf(&names, "%s%s", names.length ? ", " : "", shipped->target->name);
    return text_string(&names);
}
