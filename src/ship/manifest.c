#include "ship/manifest.h"

#include "ir/filled.h"
#include "support/checked.h"

#include <assert.h>
#include <stdlib.h>

// A number, or the name of an input or a formula.
static json_t *describe_value(const Shipment *shipment, int index) {
    const FormulaTerm *term = &shipment->formulas.terms.items[index];
    if (term->kind == TERM_CONSTANT)
        return json_integer(term->value);
    return term->name ? json_string(term->name) : json_sprintf("$%d", index);
}

static json_t *describe_values(const Shipment *shipment, const int *terms, int count) {
    json_t *values = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(values, describe_value(shipment, terms[i]));
    return values;
}

static json_t *describe_formulas(const Shipment *shipment) {
    json_t *formulas = json_array();
    for (int i = 0; i < shipment->formulas.terms.count; i++) {
        const FormulaTerm *term = &shipment->formulas.terms.items[i];
        if (term->operand_count > 0)
            json_array_append_new(
                formulas,
                json_pack("{so ss ss so}", "name", describe_value(shipment, i), "op",
                          operation_name(term->operation), "type", term->format->name, "operands",
                          describe_values(shipment, term->operands, term->operand_count)));
    }
    return formulas;
}

static json_t *describe_preconditions(const Shipment *shipment, const Preconditions *rules) {
    json_t *list = json_array();
    VEC_FOR (rule, rules)
        json_array_append_new(list, json_pack("{ss so sI sI sI}", "text", rule->text, "value",
                                              describe_value(shipment, rule->term), "minimum",
                                              (json_int_t)rule->minimum, "maximum",
                                              (json_int_t)rule->maximum, "multiple_of",
                                              (json_int_t)rule->multiple));
    return list;
}

// Padding, and the spare bits of a packed row, are never written.
static bool is_filled(const Kernel *kernel, const ShippedPlane *shipped) {
    const Plane *plane = &shipped->plane;
    return (plane->role == PLANE_VALUES || plane->role == PLANE_SCALES) &&
           plane->format->bits >= 8 && plane->layout != PLANE_SWIZZLED &&
           shipped->param->kind == PARAM_GIVEN && kernel_fills(kernel, shipped->param);
}

static json_t *describe_plane(const Kernel *kernel, const ShippedPlane *shipped) {
    const Plane *plane = &shipped->plane;
    json_t *block = json_array();
    for (int d = 0; d < plane->rank; d++)
        json_array_append_new(
            block, plane->block[d] == BLOCK_WHOLE ? json_null() : json_integer(plane->block[d]));
    json_t *item = json_pack("{ss ss ss si so ss si}", "name", shipped->name, "role", plane->name,
                             "format", plane->format->name, "bits", plane->format->bits, "block",
                             block, "layout", plane_layout_name(plane->layout), "blank",
                             plane_blank(&shipped->param->type, plane->role));
    if (shipped->param->type.element->record)
        json_object_set_new(item, "entries", json_integer(plane->entries));
    if (is_filled(kernel, shipped))
        json_object_set_new(item, "filled", json_true());
    const ScratchPlane *scratch = shipped->scratch;
    if (scratch)
        json_object_set_new(item, "slot", json_integer(scratch->slot));
    return item;
}

static json_t *describe_param(Arena *arena, const Shipment *shipment, const ShippedPlanes *all,
                              const Param *param) {
    const TensorType *type = &param->type;
    if (!param->is_tensor)
        return json_pack("{ss ss ss sb}", "name", param->name, "kind", "scalar", "type",
                         type->element->name, "optional", param->is_optional);
    json_t *planes = json_array(), *shape = NULL;
    VEC_FOR (plane, all) {
        if (plane->param != param)
            continue;
        shape = shape ? shape : describe_values(shipment, plane->shape, type->rank);
        json_array_append_new(planes, describe_plane(shipment->kernel, plane));
    }
    return json_pack("{ss ss ss sb sb sb so so}", "name", param->name, "kind", "tensor", "type",
                     tensor_type_string(arena, type), "mut", param->is_mut, "loaded",
                     param->is_loaded, "optional", param->is_optional, "shape", shape, "planes",
                     planes);
}

static json_t *describe_argument(const Shipment *shipment, const Variant *variant,
                                 const Argument *argument) {
    static const struct {
        const char *kind, *type;
    } rows[] = {[ARGUMENT_SCALAR] = {"scalar"},
                [ARGUMENT_POINTER] = {"pointer", "u64"},
                [ARGUMENT_STRIDE] = {"stride", "i64"},
                [ARGUMENT_EXTENT] = {"extent", "i32"}};
    ArgumentKind kind = argument->kind;
    bool has_plane = kind == ARGUMENT_POINTER || kind == ARGUMENT_STRIDE;
    bool is_value = !has_plane && argument_is_hidden(variant->interface, argument);
    int term = variant->values[argument - variant->interface->arguments.items];
    return json_pack(
        "{ss ss ss ss* so* so*}", "name", argument->name, "kind",
        is_value ? "value" : rows[kind].kind, "type",
        kind == ARGUMENT_SCALAR ? argument->param->type.element->name : rows[kind].type, "plane",
        has_plane ? shipment_plane(shipment, variant, argument->param, argument->plane)->name
                  : NULL,
        "dimension", kind == ARGUMENT_STRIDE ? json_integer(argument->dimension) : NULL, "value",
        is_value ? describe_value(shipment, term) : NULL);
}

static json_t *describe_arguments(const Shipment *shipment, const Variant *variant, bool hidden) {
    json_t *list = json_array();
    VEC_FOR (argument, &variant->interface->arguments)
        if (argument_is_hidden(variant->interface, argument) == hidden)
            json_array_append_new(list, describe_argument(shipment, variant, argument));
    return list;
}

// As CUtensorMapDataType has it.
static int map_data_type(const TensorMap *map) {
    static const int types[] = {
        [1] = CUDA_MAP_UINT8, [2] = CUDA_MAP_UINT16, [4] = CUDA_MAP_UINT32, [8] = CUDA_MAP_UINT64};
    if (map->packed_bits)
        return map->packed_bits == 4 ? CUDA_MAP_SPACED_4_BITS : CUDA_MAP_SPACED_6_BITS;
    return types[map->element_bytes];
}

static json_t *describe_map(const Shipment *shipment, const Variant *variant,
                            const TensorMap *map) {
    static const int swizzles[] = {
        [32] = CUDA_SWIZZLE_32B, [64] = CUDA_SWIZZLE_64B, [128] = CUDA_SWIZZLE_128B};
    int element_bits = map->packed_bits ? map->packed_bits : 8 * map->element_bytes;
    json_t *box = json_array();
    for (int i = 0; i < map->rank; i++)
        json_array_append_new(box, json_integer(map->box[i]));
    return json_pack("{ss si si so si}", "plane",
                     shipment_plane(shipment, variant, map->param, map->plane)->name, "data_type",
                     map_data_type(map), "element_bits", element_bits, "box", box, "swizzle",
                     swizzles[map->swizzle_bytes]);
}

static json_t *describe_entry(const Shipment *shipment, const Variant *variant,
                              const Entry *entry) {
    if (!entry->name)
        return json_null();
    json_t *maps = json_array();
    VEC_FOR (map, &entry->maps)
        json_array_append_new(maps, describe_map(shipment, variant, map));
    return json_pack("{ss si sI si sb sb so}", "name", entry->name, "threads", entry->threads,
                     "shared_bytes", (json_int_t)entry->shared_bytes, "cluster", entry->cluster,
                     "persistent", entry->persistent, "dependent",
                     target_has(variant->interface->target, FEATURE_DEPENDENT_LAUNCH),
                     "tensor_maps", maps);
}

// What one launch needs; or without one, what any does.
static json_t *describe_alignments(const Interface *interface, const Launch *launch) {
    json_t *alignments = json_object();
    for (int i = 0; i < interface->arguments.count; i++) {
        const Argument *argument = &interface->arguments.items[i];
        int alignment = launch ? launch->alignments[i] : argument->alignment;
        if ((argument->kind == ARGUMENT_POINTER || argument->kind == ARGUMENT_STRIDE) &&
            !argument_is_hidden(interface, argument) && alignment)
            json_object_set_new(alignments, argument->name, json_integer(alignment));
    }
    return alignments;
}

static json_t *describe_launch(const Shipment *shipment, const Variant *variant, int index) {
    const Launch *launch = &variant->interface->launches.items[index];
    if (!variant_owns(variant->interface->kernel, launch->grid))
        return json_null();
    json_t *windows = json_array();
    VEC_FOR (range, &variant->grids.items[index])
        json_array_append_new(windows, json_pack("{ss so so si}", "name", range->window->name,
                                                 "begin", describe_value(shipment, range->begin),
                                                 "end", describe_value(shipment, range->end),
                                                 "length", range->window->length));
    json_t *described =
        json_pack("{so* so so so}", "when",
                  variant->when ? describe_value(shipment, variant->when[index]) : NULL, "grid",
                  windows, "fast", describe_entry(shipment, variant, &launch->fast), "general",
                  describe_entry(shipment, variant, &launch->general));
    if (variant->interface->launches.count > 1 && launch->alignments)
        json_object_set_new(described, "fast_alignments",
                            describe_alignments(variant->interface, launch));
    if (launch->slots.range)
        json_object_set_new(described, "spare_shared_bytes",
                            describe_value(shipment, variant->spare_bytes.items[index]));
    return described;
}

static json_t *describe_variant(const Shipment *shipment, const Variant *variant) {
    const Interface *interface = variant->interface;
    json_t *launches = json_array(), *scratch = json_array();
    for (int i = 0; i < interface->launches.count; i++)
        json_array_append_new(launches, describe_launch(shipment, variant, i));
    VEC_FOR (plane, &variant->scratch)
        if (plane->scratch->plane == 0)
            json_array_append_new(scratch, describe_param(shipment->formulas.arena, shipment,
                                                          &variant->scratch, plane->param));
    return json_pack("{so so so so}", "fast_alignments", describe_alignments(interface, NULL),
                     "scratch", scratch, "hidden_arguments",
                     describe_arguments(shipment, variant, true), "launches", launches);
}

// The last variant is the target's own, so a reader that knows of no others is still right.
static json_t *describe_target(const Shipment *shipment, const ShippedTarget *shipped) {
    const Variant *last = &shipped->variants.items[shipped->variants.count - 1];
    json_t *target = json_pack("{ss}", "target", shipped->target->name), *variants = json_array();
    json_object_update_new(target, describe_variant(shipment, last));
    for (const Variant *variant = shipped->variants.items; variant < last; variant++) {
        json_t *item = variant->when ? json_object()
                                     : json_pack("{so sI}", "extent",
                                                 describe_value(shipment, variant->rule.extent),
                                                 "maximum", (json_int_t)variant->rule.maximum);
        json_object_update_new(item, describe_variant(shipment, variant));
        json_array_append_new(variants, item);
    }
    json_object_set_new(target, "preconditions",
                        describe_preconditions(shipment, &shipped->preconditions));
    json_object_set_new(target, "variants", variants);
    return target;
}

static json_t *describe_kernel(Arena *arena, const Shipment *shipment) {
    const Kernel *kernel = shipment->kernel;
    json_t *extents = json_array(), *params = json_array(), *list = json_array();
    VEC_FOR (extent, &kernel->extents)
        json_array_append_new(extents, json_string(*extent));
    VEC_FOR (param, &kernel->params)
        if ((*param)->kind == PARAM_GIVEN)
            json_array_append_new(params,
                                  describe_param(arena, shipment, &shipment->planes, *param));
    json_t *arguments =
        shipment->targets.count
            ? describe_arguments(shipment, shipment->targets.items->variants.items, false)
            : json_array();
    VEC_FOR (shipped, &shipment->targets)
        json_array_append_new(list, describe_target(shipment, shipped));
    return json_pack("{ss sb so so so so so so}", "name", kernel->name, "prints", shipment->prints,
                     "extents", extents, "parameters", params, "formulas",
                     describe_formulas(shipment), "preconditions",
                     describe_preconditions(shipment, &shipment->formulas.preconditions),
                     "arguments", arguments, "targets", list);
}

// A manifest has the lowest version whose readers it would not mislead.
static int version_needed(const Shipment *shipment) {
    VEC_FOR (plane, &shipment->planes)
        if (plane->param->type.element->record)
            return 2;
    VEC_FOR (term, &shipment->formulas.terms)
        if (term->kind == TERM_HIDDEN)
            return 2;
    VEC_FOR (target, &shipment->targets)
        VEC_FOR (variant, &target->variants)
            VEC_FOR (argument, &variant->interface->arguments)
                if (variant->when || argument_is_hidden(variant->interface, argument))
                    return 2;
    return 1;
}

void manifest_write(const Shipments *shipments, Text *out) {
    json_t *kernels = json_array();
    int version = 1;
    VEC_FOR (shipment, shipments) {
        json_array_append_new(kernels, describe_kernel(out->arena, shipment));
        version = (int)max_i64(version, version_needed(shipment));
    }
    json_t *document = json_pack("{ss si ss so}", "format", "tensorc-manifest", "version", version,
                                 "compiler", TENSORC_VERSION, "kernels", kernels);
    char *text = json_dumps(document, JSON_INDENT(2));
    assert(text);
    text_printf(out, "%s\n", text);
    free(text);
    json_decref(document);
}

tsr_signature *manifest_signature(Arena *arena, const Shipment *shipment) {
    json_t *kernel = describe_kernel(arena, shipment);
    tsr_signature *signature = signature_read(arena, kernel);
    assert(signature);
    json_decref(kernel);
    return signature;
}

const int *launcher_variants(Arena *arena, const VariantPlans *plans, const int64_t *inputs,
                             int input_count, int sms) {
    const Interface *last = plan_interface(plans->items[plans->count - 1].plan);
    int *taken = ARENA_ARRAY(arena, int, last->launches.count);
    if (plans->count == 1)
        return taken;
    Shipment shipment = shipment_new(arena, last->source);
    shipment_add(&shipment, last->target, variants_of(arena, plans));
    const tsr_signature *signature = shipment_check(&shipment, &(const char *){NULL})
                                         ? manifest_signature(arena, &shipment)
                                         : NULL;
    int64_t *values = NULL;
    if (signature) {
        values = ARENA_ARRAY(arena, int64_t, signature_value_count(signature));
        memcpy(values, inputs, input_count * sizeof *values);
        tsr_supply(signature, values, sms, true);
        tsr_compute_values(signature, signature->targets, values);
    }
    for (int g = 0; g < last->launches.count; g++)
        taken[g] = signature ? tsr_choose_variant(signature->targets, values, g) : plans->count - 1;
    return taken;
}
