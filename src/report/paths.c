// Each operand's way from global memory to the instruction, as a row of stations and the steps
// between them. A station is tinted while the operand is still in its quantized form.
#include "report/figure.h"

#include <string.h>

typedef struct Journey {
    const Sheet *sheet;
    const Path *path;
    const json_t *operand;
    const Buffer *buffer; // that holds its values, or NULL
    bool is_packed;       // so far
} Journey;

static bool same_span(Span a, Span b) {
    return a.source == b.source && a.start == b.start && a.end == b.end;
}

static const Buffer *buffer_of(const GridPlan *grid, const Route *route, int side) {
    if (route->product) {
        const Node *node = route->product->instance->inputs[side];
        while (!node->buffer && node->input_count > 0 && node_is_pure(node))
            node = node->inputs[node->kind == NODE_MATH && node->math == MATH_SELECT];
        return node->buffer;
    }
    const Op *load = route->paths[side].load;
    VEC_FOR (buffer, &grid->buffers)
        if (load && same_span((*buffer)->span, load->span))
            return *buffer;
    return NULL;
}

static const char *filled_by(const Journey *journey) {
    const Sheet *sheet = journey->sheet;
    for (int i = 0; i < sheet->grid->buffers.count; i++)
        if (sheet->grid->buffers.items[i] == journey->buffer)
            return text_at(sheet->arena,
                           json_array_get(json_object_get(sheet->launch, "buffers"), i),
                           "filled_by");
    return "loads";
}

static void put_station(const Journey *journey, const char *place, const char *what,
                        const char *detail) {
    text_printf(journey->sheet->out, "<div class='station%s'><small>%s</small><b>%s</b>%s</div>",
                journey->is_packed ? " packed" : "", place, what, detail);
}

static void put_step(Journey *journey, const char *how, bool may_decode) {
    bool decodes = journey->is_packed && may_decode;
    journey->is_packed &= !decodes;
    text_printf(journey->sheet->out, "<div class='step'><span>%s</span><em>%s%s</em></div>", how,
                decodes ? "decodes to " : "", decodes ? journey->path->served->name : "");
}

static const char *tile_bytes(const Journey *journey) {
    Arena *arena = journey->sheet->arena;
    int64_t bytes =
        number_at(journey->operand, journey->is_packed ? "stored_bytes" : "served_bytes");
    return arena_printf(arena, "%s a tile", format_bytes(arena, bytes));
}

static void put_source(const Journey *journey) {
    Arena *arena = journey->sheet->arena;
    const Op *load = journey->path->load;
    const char *stored = text_at(arena, journey->operand, "stored");
    const char *bytes = format_bytes(arena, number_at(journey->operand, "stored_bytes"));
    put_station(journey, load ? "global memory" : "computed in registers",
                load ? escape_html(arena, load->access.param->name) : "a tile",
                arena_printf(arena, "<span>%s%s</span>%s a tile",
                             journey->path->op->scaled ? "scaled " : "", stored, bytes));
}

static void put_stage(const Journey *journey) {
    const Sheet *sheet = journey->sheet;
    const Buffer *values = journey->buffer;
    Text planes = {sheet->arena};
    VEC_FOR (item, &sheet->grid->buffers) {
        const Buffer *buffer = *item;
        bool is_companion = journey->is_packed && buffer->ring == values->ring &&
                            same_span(buffer->span, values->span);
        if (buffer == values || is_companion)
            text_printf(&planes, "<span>%s: %s</span>", escape_html(sheet->arena, buffer->name),
                        format_bytes(sheet->arena, buffer->bytes));
    }
    int stages = values->ring ? values->ring->loop->stages : 1;
    put_station(journey, "shared memory",
                arena_printf(sheet->arena, "%d stage%s of %s", stages, plural(stages),
                             values->format->name),
                text_string(&planes));
}

static const char *read_name(const Journey *journey) {
    Arena *arena = journey->sheet->arena;
    const char *read = text_at(arena, journey->operand, "read");
    int bytes = (int)number_at(journey->operand, "read_bytes");
    if (strcmp(read, "manual") != 0)
        return read;
    return bytes ? arena_printf(arena, "%d-byte reads", bytes) : "reads";
}

static void draw_operand(Journey *journey, const char *instruction) {
    const Sheet *sheet = journey->sheet;
    const Path *path = journey->path;
    const char *read = read_name(journey);
    text_printf(sheet->out, "<div class='journey'>");
    put_source(journey);
    if (journey->buffer) {
        put_step(journey, filled_by(journey), path->until == UNTIL_LOAD);
        put_stage(journey);
    }
    bool by_descriptor = strcmp(read, "descriptor") == 0;
    if (!by_descriptor && (journey->buffer || path->load)) {
        put_step(journey, journey->buffer ? read : "loads", path->until != UNTIL_MMA);
        put_station(journey, "registers", path->served->name, tile_bytes(journey));
    }
    if (json_object_get(journey->operand, "through_tensor_memory")) {
        put_step(journey, "tcgen05.st", path->until != UNTIL_MMA);
        put_station(journey, "tensor memory", path->served->name, tile_bytes(journey));
    }
    put_step(journey, by_descriptor ? read : "", path->until != UNTIL_MMA);
    put_station(journey, "instruction", instruction,
                arena_printf(sheet->arena, "takes %s", path->served->name));
    text_printf(sheet->out, "</div>\n");
}

static void note_scales(const Sheet *sheet, const json_t *operand) {
    static const char *const scales[][2] = {{"block_scale", "block scales are"},
                                            {"tensor_scale", "tensor scale is"}};
    Text note = {sheet->arena};
    for (size_t i = 0; i < COUNT_OF(scales); i++)
        if (json_object_get(operand, scales[i][0]))
            text_printf(&note, "Its %s applied %s. ", scales[i][1],
                        text_at(sheet->arena, operand, scales[i][0]));
    if (note.length > 0)
        text_printf(sheet->out, "<p class='note'>%s</p>\n", text_string(&note));
}

void draw_paths(const Sheet *sheet) {
    const GridPlan *grid = sheet->grid;
    for (int i = 0; i < min_i64(grid->routes.count, MOST_PRODUCTS); i++) {
        const Route *route = grid->routes.items[i];
        const json_t *product = json_array_get(json_object_get(sheet->launch, "products"), i);
        write_source_line(sheet, route->op->span);
        text_printf(sheet->out, "<div class='scroll'>\n");
        for (int side = 0; side < 2; side++) {
            const Path *path = &route->paths[side];
            Journey journey = {sheet, path,
                               json_array_get(json_object_get(product, "operands"), side),
                               buffer_of(grid, route, side), path->quantized};
            draw_operand(&journey, text_at(sheet->arena, product, "instruction"));
            note_scales(sheet, journey.operand);
        }
        text_printf(sheet->out, "</div>\n");
    }
    note_left_out(sheet, grid->routes.count - MOST_PRODUCTS, "product");
}
