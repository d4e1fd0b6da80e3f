#include "ship/header_tables.h"

#include "ship/c_text.h"

#include <ctype.h>

// An array that is being gathered. C has no empty ones, so NULL stands for those.
typedef struct HeaderTable {
    const char *type, *name;
    Text rows;
    int count;
} HeaderTable;

static HeaderTable table_new(Arena *arena, const char *type, const char *name) {
    return (HeaderTable){type, name, {arena}};
}

PRINTF_LIKE(2, 3) static void table_add(HeaderTable *table, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_printf(&table->rows, "        %s,\n", arena_vprintf(table->rows.arena, format, args));
    va_end(args);
    table->count++;
}

// Returns what points to it.
static const char *table_write(const HeaderTable *table, Text *out) {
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

static const char *string_of(Arena *arena, const char *text) {
    Text literal = {arena};
    c_write_string(text, strlen(text), &literal);
    return text_string(&literal);
}

// C has no literal for the least.
static const char *int64_of(Arena *arena, int64_t number) {
    return number == INT64_MIN ? "INT64_MIN" : arena_printf(arena, "%lld", (long long)number);
}

static HeaderTable formula_table(Arena *arena, const tsr_target *target) {
    HeaderTable table =
        table_new(arena, "tsr_formula", arena_printf(arena, "%s_formulas", target->name));
    for (int i = 0; i < target->formula_count; i++) {
        const tsr_formula *formula = &target->formulas[i];
        char *operation = arena_printf(arena, "%s", operation_name(formula->operation));
        for (char *at = operation; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        table_add(&table, "{TSR_%s, %d, %s, %s, %d}", operation, formula->bits,
                  truth(formula->is_signed),
                  list_of(arena, formula->operands, COUNT_OF(formula->operands)), formula->result);
    }
    return table;
}

static HeaderTable constant_table(Arena *arena, const tsr_signature *signature) {
    HeaderTable table = table_new(arena, "int64_t", "constants");
    for (int i = 0; i < signature->constant_count; i++)
        table_add(&table, "%s", int64_of(arena, signature->constants[i]));
    return table;
}

static HeaderTable precondition_table(Arena *arena, const tsr_target *target) {
    HeaderTable table =
        table_new(arena, "tsr_precondition", arena_printf(arena, "%s_preconditions", target->name));
    for (int i = 0; i < target->precondition_count; i++) {
        const tsr_precondition *rule = &target->preconditions[i];
        table_add(&table, "{%s, %d, %s, %s, %s}", string_of(arena, rule->text), rule->value,
                  int64_of(arena, rule->minimum), int64_of(arena, rule->maximum),
                  int64_of(arena, rule->multiple));
    }
    return table;
}

static const char *plane_row(Arena *arena, const tsr_plane_type *plane, const char *name) {
    return arena_printf(arena, "{\"%s\", %d, %d, %d, %s, %s, %s, %s, %d}", name, plane->pointer,
                        plane->bits, plane->rank, truth(plane->is_swizzled),
                        truth(plane->is_written), list_of(arena, plane->shape, plane->rank),
                        list_of(arena, plane->block, plane->rank), plane->entries);
}

static HeaderTable plane_table(Arena *arena, const tsr_signature *signature,
                               const char *const *names) {
    HeaderTable table = table_new(arena, "tsr_plane_type", "planes");
    for (int p = 0; p < signature->plane_count; p++)
        table_add(&table, "%s", plane_row(arena, &signature->planes[p], names[p]));
    return table;
}

// Errors name a pointer or a stride as the program spells it.
static HeaderTable argument_table(Arena *arena, const tsr_signature *signature,
                                  const char *const *plane_names) {
    HeaderTable table = table_new(arena, "tsr_argument", "arguments");
    for (int i = 0; i < signature->argument_count; i++) {
        const tsr_argument *argument = &signature->arguments[i];
        int index = argument->index, d = argument->dimension;
        if (argument->kind == TSR_VALUE)
            table_add(&table, "{\"%s\", TSR_VALUE, %d, 0}", argument->name, index);
        else if (argument->kind == TSR_POINTER)
            table_add(&table, "{\"%s.data\", TSR_POINTER, %d, 0}", plane_names[index], index);
        else
            table_add(&table, "{\"%s.strides[%d]\", TSR_STRIDE, %d, %d}", plane_names[index], d,
                      index, d);
    }
    return table;
}

// Writes the entry's maps, and returns its initializer.
static const char *write_entry(const tsr_entry *entry, const char *maps_name, Text *out) {
    if (!entry->name)
        return "{NULL, 0, 0, 1, false, 0, NULL, false}";
    HeaderTable maps = table_new(out->arena, "tsr_map", maps_name);
    for (const tsr_map *map = entry->maps; map < entry->maps + entry->map_count; map++)
        table_add(&maps, "{%d, %d, %d, %d, %s}", map->plane, map->data_type, map->element_bits,
                  map->swizzle, list_of(out->arena, (const int *)map->box, TSR_MAP_RANK));
    return arena_printf(out->arena, "{\"%s\", %d, %d, %d, %s, %d, %s, %s}", entry->name,
                        entry->threads, entry->shared_bytes, entry->cluster,
                        truth(entry->is_persistent), maps.count, table_write(&maps, out),
                        truth(entry->is_dependent));
}

static const char *write_grids(const tsr_signature *signature, const tsr_grid *list,
                               const char *stem, Text *out) {
    Arena *arena = out->arena;
    HeaderTable grids = table_new(arena, "tsr_grid", arena_printf(arena, "%s_grids", stem));
    for (int g = 0; g < signature->grid_count; g++) {
        const tsr_grid *grid = &list[g];
        HeaderTable windows =
            table_new(arena, "tsr_window", arena_printf(arena, "%s_windows%d", stem, g));
        for (const tsr_window *w = grid->windows; w < grid->windows + grid->window_count; w++)
            table_add(&windows, "{%d, %d, %d}", w->begin, w->end, w->length);
        const char *fast = write_entry(&grid->entries[TSR_FAST],
                                       arena_printf(arena, "%s_fast_maps%d", stem, g), out);
        const char *general = write_entry(&grid->entries[TSR_GENERAL],
                                          arena_printf(arena, "%s_general_maps%d", stem, g), out);
        const char *needs =
            grid->alignments ? arena_printf(arena, "%s_alignments%d", stem, g) : "NULL";
        if (grid->alignments)
            text_printf(out, "    static const int %s[] = %s;\n", needs,
                        list_of(arena, grid->alignments, signature->argument_count));
        table_add(&grids, "{%d, %s,\n         {%s,\n          %s}, %d, %d, %s}", windows.count,
                  table_write(&windows, out), fast, general, grid->when, grid->spare_bytes, needs);
    }
    return table_write(&grids, out);
}

// Returns the last fields of the variant's initializer.
static const char *write_hidden(const tsr_variant *variant, const char *stem, Text *out) {
    static const char *const kinds[] = {
        [TSR_VALUE] = "TSR_VALUE", [TSR_POINTER] = "TSR_POINTER", [TSR_STRIDE] = "TSR_STRIDE"};
    Arena *arena = out->arena;
    HeaderTable scratch = table_new(arena, "tsr_scratch", arena_printf(arena, "%s_scratch", stem));
    for (int p = 0; p < variant->scratch_count; p++) {
        const tsr_plane_type *type = &variant->scratch[p].type;
        table_add(&scratch, "{%s, %d}", plane_row(arena, type, type->name),
                  variant->scratch[p].slot);
    }
    HeaderTable hidden = table_new(arena, "tsr_argument", arena_printf(arena, "%s_hidden", stem));
    for (int i = 0; i < variant->hidden_count; i++) {
        const tsr_argument *argument = &variant->hidden[i];
        table_add(&hidden, "{\"%s\", %s, %d, %d}", argument->name, kinds[argument->kind],
                  argument->index, argument->dimension);
    }
    const char *planes = table_write(&scratch, out);
    return arena_printf(arena, "%d, %d, %d, %s, %s", variant->slot_count, scratch.count,
                        hidden.count, planes, table_write(&hidden, out));
}

static const char *write_variants(const tsr_signature *signature, const tsr_target *target,
                                  Text *out) {
    Arena *arena = out->arena;
    HeaderTable variants =
        table_new(arena, "tsr_variant", arena_printf(arena, "%s_variants", target->name));
    for (int i = 0; i < target->variant_count; i++) {
        const tsr_variant *variant = &target->variants[i];
        const char *stem = arena_printf(arena, "%s_%d", target->name, i);
        const char *hidden = write_hidden(variant, stem, out);
        table_add(&variants, "{%d, %lld, %s, %s}", variant->value, (long long)variant->maximum,
                  write_grids(signature, variant->grids, stem, out), hidden);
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

void header_write_tables(const Shipment *shipment, const tsr_signature *signature,
                         const char *const *plane_names, Text *out) {
    Arena *arena = out->arena;
    HeaderTable codes = table_new(arena, "tsr_target", "targets");
    for (int i = 0; i < signature->target_count; i++) {
        const tsr_target *target = &signature->targets[i];
        const ShippedTarget *shipped = &shipment->targets.items[i];
        write_code(shipped, out);
        HeaderTable formulas = formula_table(arena, target),
                    rules = precondition_table(arena, target);
        const char *variants = write_variants(signature, target, out);
        const char *steps = table_write(&formulas, out);
        table_add(&codes, "{\"%s\", \"%s\", %s_code, %d, %s, %d, %d, %s, %s}", target->name,
                  ptx_oldest_cuda(arena, text_string(&shipped->ptx)), target->name,
                  target->variant_count, variants, formulas.count, rules.count, steps,
                  table_write(&rules, out));
    }
    const HeaderTable tables[] = {constant_table(arena, signature),
                                  plane_table(arena, signature, plane_names),
                                  argument_table(arena, signature, plane_names), codes};
    Text counts = {arena}, pointers = {arena};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        text_printf(&counts, "%d, ", tables[i].count);
        text_printf(&pointers, "%s%s", i ? ", " : "", table_write(&tables[i], out));
    }
    text_printf(out,
                "    static const tsr_signature signature = {\n"
                "        \"%s\", \"%s\", %s, %d, %d, %d, %d, %d, %d,\n        %s%s};\n",
                signature->name, signature->target_names, truth(signature->prints),
                signature->input_count, signature->grid_count, signature->most_maps,
                signature->most_scratch, signature->most_hidden, signature->result_count,
                text_string(&counts), text_string(&pointers));
}
