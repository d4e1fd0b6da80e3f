#include "ship/header_tables.h"

#include "run/tensor_map.h"
#include "ship/assemble.h"
#include "ship/c_text.h"

#include <ctype.h>

// An array that is being gathered. C has no empty ones, so NULL stands for those.
typedef struct Table {
    const char *type, *name;
    Text rows;
    int count;
} Table;

static Table table_new(Arena *arena, const char *type, const char *name) {
    return (Table){type, name, {arena}};
}

PRINTF_LIKE(2, 3) static void table_add(Table *table, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_printf(&table->rows, "        {%s},\n", arena_vprintf(table->rows.arena, format, args));
    va_end(args);
    table->count++;
}

// Returns what points to it.
static const char *table_write(const Table *table, Text *out) {
    if (table->count == 0)
        return "NULL";
    text_printf(out, "    static const %s %s[] = {\n%s    };\n", table->type, table->name,
                text_string(&table->rows));
    return table->name;
}

static const char *list_of(Arena *arena, const int *numbers, int count) {
    Text text = {arena};
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s%d", i ? ", " : "", numbers[i]);
    return arena_printf(arena, "{%s}", count ? text_string(&text) : "0");
}

static const char *truth(bool value) {
    return value ? "true" : "false";
}

static Table formula_table(Arena *arena, const Formulas *formulas) {
    Table table = table_new(arena, "tsr_formula", "formulas");
    for (int i = 0; i < formulas->terms.count; i++) {
        const Term *term = &formulas->terms.items[i];
        if (term->operand_count == 0)
            continue;
        char *operation = arena_printf(arena, "%s", term_operation(term));
        for (char *at = operation; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        table_add(&table, "%d, TSR_%s, %d, %s, %s", i, operation,
                  term->format->kind == KIND_BOOL ? 1 : term->format->bits,
                  truth(term->format->kind == KIND_SIGNED),
                  list_of(arena, term->operands, term->operand_count));
    }
    return table;
}

static Table precondition_table(Arena *arena, const Formulas *formulas) {
    Table table = table_new(arena, "tsr_precondition", "preconditions");
    VEC_FOR (rule, &formulas->preconditions)
        table_add(&table, "\"%s\", %d, %lld, %lld, %lld", precondition_text(arena, rule),
                  rule->term, (long long)rule->minimum, (long long)rule->maximum,
                  (long long)rule->multiple);
    return table;
}

static Table plane_table(Arena *arena, const Shipment *shipment, const char *const *names) {
    Table table = table_new(arena, "tsr_plane_type", "planes");
    VEC_FOR (shipped, &shipment->planes) {
        const Plane *plane = &shipped->plane;
        int shape[MAX_RANK] = {0}, block[MAX_RANK] = {0};
        for (int d = 0; d < plane->rank; d++) {
            shape[d] = shipped->shape[plane_source(plane, d)];
            block[d] = (int)plane->block[plane_source(plane, d)];
        }
        table_add(&table, "\"%s\", %d, %d, %s, %s, %s, %s", names[table.count], plane->format->bits,
                  plane->rank, truth(plane->layout == PLANE_SWIZZLED),
                  truth(shipped->pointer->param->is_mut), list_of(arena, shape, plane->rank),
                  list_of(arena, block, plane->rank));
    }
    return table;
}

// A pointer's strides follow it among the arguments.
static const char *write_alignments(const Shipment *shipment, const Variant *variant,
                                    const char *stem, Text *out) {
    Arena *arena = out->arena;
    Table table = table_new(arena, "tsr_alignment", arena_printf(arena, "%s_alignments", stem));
    VEC_FOR (plane, &shipment->planes) {
        const Argument *pointer =
            &variant->interface->arguments
                 .items[plane->pointer - shipment->interface->arguments.items];
        int strides[MAX_RANK] = {0};
        for (int d = 0; d < plane->stride_count; d++)
            strides[d] = pointer[1 + d].alignment;
        table_add(&table, "%d, %s", pointer->alignment,
                  list_of(arena, strides, plane->stride_count));
    }
    return table_write(&table, out);
}

// Writes the entry's maps, and returns its initializer.
static const char *write_entry(const Shipment *shipment, const Entry *entry, const char *maps_name,
                               Text *out) {
    if (!entry->name)
        return "{NULL, 0, 0, 1, false, 0, NULL}";
    Table maps = table_new(out->arena, "tsr_map", maps_name);
    VEC_FOR (map, &entry->maps)
        table_add(&maps, "%d, %d, %d, %d, %s", shipment_plane(shipment, map->param, map->plane),
                  map_data_type(map), map_element_bits(map), map_swizzle(map),
                  list_of(out->arena, map->box, map->rank));
    return arena_printf(out->arena, "{\"%s\", %d, %lld, %d, %s, %d, %s}", entry->name,
                        entry->threads, (long long)entry->shared_bytes, entry->cluster,
                        truth(entry->persistent), maps.count, table_write(&maps, out));
}

static const char *write_grids(const Shipment *shipment, const Variant *variant, const char *stem,
                               Text *out) {
    Arena *arena = out->arena;
    Table grids = table_new(arena, "tsr_grid", arena_printf(arena, "%s_grids", stem));
    for (int g = 0; g < variant->grids.count; g++) {
        const Launch *launch = &variant->interface->launches.items[g];
        Table windows =
            table_new(arena, "tsr_window", arena_printf(arena, "%s_windows%d", stem, g));
        VEC_FOR (range, &variant->grids.items[g])
            table_add(&windows, "%d, %d, %d", range->begin, range->end, range->window->length);
        const char *fast = write_entry(shipment, &launch->fast,
                                       arena_printf(arena, "%s_fast_maps%d", stem, g), out);
        const char *general = write_entry(shipment, &launch->general,
                                          arena_printf(arena, "%s_general_maps%d", stem, g), out);
        table_add(&grids, "%d, %s,\n         {%s,\n          %s}", windows.count,
                  table_write(&windows, out), fast, general);
    }
    return table_write(&grids, out);
}

static const char *write_variants(const Shipment *shipment, const ShippedTarget *shipped,
                                  Text *out) {
    Arena *arena = out->arena;
    const char *target = shipped->target->name;
    Table variants = table_new(arena, "tsr_variant", arena_printf(arena, "%s_variants", target));
    VEC_FOR (variant, &shipped->variants) {
        const char *stem = arena_printf(arena, "%s_%d", target, variants.count);
        const char *alignments = write_alignments(shipment, variant, stem, out);
        table_add(&variants, "%d, %lld, %s, %d, %s", variant->extent, (long long)variant->maximum,
                  alignments, variant->grids.count, write_grids(shipment, variant, stem, out));
    }
    return table_write(&variants, out);
}

// A fatbin goes into words, because the driver needs it aligned to 8 bytes.
static void write_code(const ShippedTarget *shipped, Text *out) {
    const char *target = shipped->target->name;
    if (shipped->fatbin.length) {
        text_printf(out, "    static const uint64_t %s_code[] = {", target);
        c_write_words(&shipped->fatbin, out);
        text_printf(out, "};\n");
        return;
    }
    text_printf(out, "    static const char %s_code[] =", target);
    c_write_lines(&shipped->ptx, out);
    text_printf(out, ";\n");
}

void header_write_tables(const Shipment *shipment, const char *const *plane_names, Text *out) {
    Arena *arena = out->arena;
    Table formulas = formula_table(arena, &shipment->formulas);
    Table preconditions = precondition_table(arena, &shipment->formulas);
    Table planes = plane_table(arena, shipment, plane_names);
    Table codes = table_new(arena, "tsr_target", "targets");
    VEC_FOR (shipped, &shipment->targets) {
        const char *name = shipped->target->name;
        write_code(shipped, out);
        table_add(&codes, "\"%s\", \"%s\", %s_code, %d, %s", name, ptx_oldest_cuda(&shipped->ptx),
                  name, shipped->variants.count, write_variants(shipment, shipped, out));
    }
    Text counts = {arena}, pointers = {arena};
    const Table *tables[] = {&formulas, &preconditions, &planes, &codes};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        text_printf(&counts, "%d, ", tables[i]->count);
        text_printf(&pointers, "%s%s", i ? ", " : "", table_write(tables[i], out));
    }
    text_printf(out,
                "    static const tsr_signature signature = {\n"
                "        \"%s\", \"%s\",\n        %d, %s%s};\n",
                shipment->interface->kernel->name, shipment_target_names(arena, shipment),
                shipment->interface->arguments.count, text_string(&counts), text_string(&pointers));
}
