// The explanation is gathered once, as JSON, and the text is written from that.
#include "report/explain.h"

#include "ir/grid.h"

#include <stdlib.h>

enum { EXPLAIN_VERSION = 1 };

static const char *const until_names[] = {
    [UNTIL_LOAD] = "load", [UNTIL_READ] = "read", [UNTIL_MMA] = "mma"};
static const char *const move_names[] = {
    [MOVE_VECTOR] = "manual",    [MOVE_QUAD] = "manual",
    [MOVE_MATRIX] = "ldmatrix",  [MOVE_MATRIX_TRANSPOSE] = "ldmatrix.trans",
    [MOVE_OPAQUE] = "wmma.load", [MOVE_DESCRIPTOR] = "descriptor"};

static bool has_known_size(const TensorType *type) {
    for (int d = 0; d < type->rank; d++)
        if (type->shape[d]->kind != EXTENT_CONSTANT)
            return false;
    return true;
}

// Bytes are null where a shape is known only at run time.
static json_t *describe_tensor(Arena *arena, const char *name, const TensorType *type) {
    int64_t shape[MAX_RANK] = {0}, total = 0;
    bool known = has_known_size(type);
    for (int d = 0; d < type->rank; d++)
        shape[d] = type->shape[d]->value;
    Plane planes[MAX_PLANES];
    json_t *list = json_array();
    for (int p = 0, count = tensor_planes(type, planes); p < count; p++) {
        int64_t bytes = known ? plane_bytes(&planes[p], shape) : 0;
        total = size_add(total, bytes);
        json_array_append_new(list, json_pack("{ss ss so?}", "name", planes[p].name, "format",
                                              planes[p].format->name, "bytes",
                                              known ? json_integer(bytes) : NULL));
    }
    return json_pack("{ss ss so? so}", "name", name, "type", tensor_type_string(arena, type),
                     "bytes", known ? json_integer(total) : NULL, "planes", list);
}

// NULL without scratch. Launches count from 1, and bytes include the padding.
static json_t *describe_workspace(Arena *arena, const Workspace *workspace) {
    if (!workspace->planes.count)
        return NULL;
    json_t *list = json_array();
    bool all_known = true;
    VEC_FOR (scratch, &workspace->planes) {
        const Param *param = scratch->param;
        Plane planes[MAX_PLANES];
        const char *name =
            tensor_planes(&param->type, planes) == 1
                ? param->name
                : arena_printf(arena, "%s.%s", param->name, planes[scratch->plane].name);
        bool known = has_known_size(&param->type);
        all_known &= known;
        json_array_append_new(
            list, json_pack("{ss si si si so?}", "name", name, "slot", scratch->slot,
                            "first_launch", scratch->first + 1, "last_launch", scratch->last + 1,
                            "bytes", known ? json_integer(scratch_bytes(scratch, NULL)) : NULL));
    }
    return json_pack("{so? si so}", "bytes",
                     all_known ? json_integer(workspace_bytes(workspace, NULL)) : NULL, "slots",
                     workspace->slot_count, "planes", list);
}

static int line_of(Span span) {
    return span.source ? source_position(span.source, span.start).line : 0;
}

// The fetch through which an operand's values reach registers, or NULL if they are computed there.
static const Node *find_fetch(const Node *node) {
    while (node_is_pure(node) && node->input_count > 0)
        node = node->inputs[node->kind == NODE_MATH && node->math == MATH_SELECT];
    return node->kind == NODE_FETCH || node->kind == NODE_RELAYOUT ? node : NULL;
}

static const char *scale_place_name(const Route *route, ScalePlace place) {
    static const char *const names[] = {[SCALE_IN_VALUES] = "while decoding",
                                        [SCALE_IN_INSTRUCTION] = "by the instruction",
                                        [SCALE_PER_PART] = "once per block of k",
                                        [SCALE_OUTSIDE] = "to each product"};
    return place == SCALE_OUTSIDE && route->drained ? "once at the drain" : names[place];
}

// What one tile of the operand takes as it is stored, its block scales and zero points included.
static int64_t stored_bytes(const Path *path, int64_t elements) {
    const Record *record = path->op->type.element->record;
    if (record)
        return ceil_div(elements * record->bytes, record->length);
    int64_t bytes = ceil_div(elements * path->op->type.element->bits, 8);
    if (!path->op->scaled)
        return bytes;
    const Access *access = &path->op->scaled->access;
    Plane planes[MAX_PLANES];
    for (int p = tensor_planes(&access->param->type, planes) - 1; p > 0; p--) {
        int64_t entries = planes[p].rank > 0;
        for (int d = 0; d < planes[p].rank; d++)
            if (access->indices[d].axis && planes[p].block[d] != BLOCK_WHOLE)
                entries *= ceil_div(access->indices[d].axis->length, planes[p].block[d]);
        bytes += ceil_div(entries * planes[p].format->bits, 8);
    }
    return bytes;
}

// How block scales get to the instruction, and how many copies a step that has no edge takes for
// that.
static json_t *describe_scale_copies(const Node *fetch) {
    const Buffer *buffer = fetch->buffer;
    const Node *stage = fetch->inputs[0];
    const TileAxis *rows = buffer->axes.axes[0];
    int64_t words = (int64_t)rows->span * buffer_tiles_along_k(buffer);
    bool plain = stage->place && stage->place->plane.layout != PLANE_SWIZZLED;
    return json_pack("{ss sI sb}", "by",
                     stage->whole_tiles ? "bulk"
                     : stage->place     ? "cp.async"
                                        : "stores",
                     "count",
                     (json_int_t)(stage->whole_tiles ? buffer_tiles_of_rows(buffer) : words),
                     "plain", plain);
}

static json_t *describe_operand(const Route *route, int side) {
    const Path *path = &route->paths[side];
    const Node *tile = route->product ? route->product->instance->inputs[side] : NULL;
    const Node *fetch = tile ? find_fetch(tile) : NULL;
    int64_t elements = 1;
    for (int i = 0; i < path->op->type.rank; i++)
        elements = size_mul(elements, path->op->type.axes[i]->length);
    bool in_registers = tile && !fetch;
    bool by_tma = fetch ? fetch->buffer->write.kind == MOVE_DESCRIPTOR
                        : route->op->clauses[side].delivery == DELIVERY_TMA;
    json_t *operand = json_pack(
        "{ss? ss ss sI sI ss? ss ss?}", "tensor",
        path->load ? path->load->access.param->name : NULL, "stored", path->op->type.element->name,
        "served", path->served->name, "stored_bytes", (json_int_t)stored_bytes(path, elements),
        "served_bytes", (json_int_t)ceil_div(elements * path->served->bits, 8), "delivery",
        in_registers ? NULL
        : by_tma     ? "tma"
                     : "strided",
        "read", in_registers ? "registers" : move_names[fetch ? fetch->move.kind : MOVE_VECTOR],
        "until", until_names[path->until]);
    if (fetch && fetch->move.kind == MOVE_VECTOR)
        json_object_set_new(
            operand, "read_bytes",
            json_integer(ceil_div(fetch->buffer->slot_bits << fetch->move.value_count, 8)));
    if (fetch && fetch->move.kind == MOVE_QUAD)
        json_object_set_new(operand, "read_bytes", json_integer(VECTOR_BYTES));
    if (path->block_scale)
        json_object_set_new(operand, "block_scale",
                            json_string(scale_place_name(route, path->block_scale)));
    if (leaf_family(route->leaf)->in_tensor_memory && tile && !tile->layout.opaque)
        json_object_set_new(operand, "through_tensor_memory", json_true());
    if (fetch && fetch->buffer->widened)
        json_object_set_new(operand, "staged_bytes", json_integer(elements));
    if (leaf_family(route->leaf)->stages_scales && tile && route->instruction->block)
        json_object_set_new(
            operand, "scale_copies",
            describe_scale_copies(node_unrenamed(route->product->instance->inputs[3 + side])));
    if (path->tensor_scale)
        json_object_set_new(operand, "tensor_scale",
                            json_string(scale_place_name(route, SCALE_OUTSIDE)));
    return operand;
}

static json_t *describe_route(const Route *route) {
    const Product *product = route->product ? route->product : &(Product){0};
    return json_pack("{si ss ss sb sb sb s[oo]}", "line", line_of(route->op->span), "leaf",
                     leaf_family(route->leaf)->leaf_name, "instruction", route->instruction->name,
                     "runs_ahead", product->delegated, "by_warpgroup", product->group != 0,
                     "rescaled_in_place", product->factor != NULL, "operands",
                     describe_operand(route, 0), describe_operand(route, 1));
}

static json_t *describe_buffer(const Buffer *buffer) {
    const Loop *ring = buffer->ring ? buffer->ring->loop : NULL;
    bool stmatrix =
        buffer->write.kind == MOVE_MATRIX || buffer->write.kind == MOVE_MATRIX_TRANSPOSE;
    bool bulk = buffer->write.kind == MOVE_DESCRIPTOR;
    return json_pack("{ss si ss sI sI si si ss}", "name", buffer->name, "line",
                     line_of(buffer->span), "format", buffer->format->name, "offset",
                     (json_int_t)buffer->offset + (ring ? ring->ring_offset : 0), "bytes",
                     (json_int_t)buffer->bytes, "stages",
                     buffer->coalesced_bits ? buffer->slots
                     : ring                 ? ring->stages
                                            : 1,
                     "steps_at_once", 1 << buffer->coalesced_bits, "filled_by",
                     bulk ? (buffer->arrangement == ARRANGE_SLABS ? "tma" : "bulk copies")
                     : buffer->copied ? "cp.async"
                     : stmatrix       ? "stmatrix"
                                      : "stores");
}

static json_t *describe_tensor_memory(const GridPlan *grid) {
    json_t *parts = json_array();
    VEC_FOR (node, &grid->tensor_products) {
        for (TensorPart part = 0; part < TENSOR_PARTS; part++) {
            Columns columns = (*node)->product->columns[part];
            if (columns.width)
                json_array_append_new(
                    parts, json_pack("{ss si si si si}", "name", tensor_part_name(part), "line",
                                     line_of((*node)->span), "first", columns.first, "columns",
                                     columns.width, "copies", columns.copies));
        }
    }
    return json_pack("{si si so}", "columns", grid->tensor_columns, "capacity", TMEM_COLUMNS,
                     "parts", parts);
}

static json_t *describe_windows(const Op *grid) {
    json_t *windows = json_array();
    VEC_FOR (window, &grid->windows)
        json_array_append_new(
            windows, json_pack("{ss si}", "name", (*window)->name, "length", (*window)->length));
    return windows;
}

static json_t *describe_entry(const Entry *entry) {
    json_t *maps = json_array();
    VEC_FOR (map, &entry->maps) {
        json_t *box = json_array();
        for (int i = 0; i < map->rank; i++)
            json_array_append_new(box, json_integer(map->box[i]));
        json_array_append_new(maps, json_pack("{ss si si so si si}", "tensor", map->param->name,
                                              "plane", map->plane, "element_bytes",
                                              map->element_bytes, "box", box, "swizzle_bytes",
                                              map->swizzle_bytes, "packed_bits", map->packed_bits));
    }
    return json_pack("{si sI si sb so}", "threads", entry->threads, "shared_bytes",
                     (json_int_t)entry->shared_bytes, "cluster", entry->cluster, "persistent",
                     entry->persistent, "tensor_maps", maps);
}

static json_t *describe_rows(const Rows *rows) {
    json_t *tensors = json_array();
    VEC_FOR (buffer, &rows->buffers)
        json_array_append_new(tensors, json_string((*buffer)->name));
    const Window *window = rows->loop->loop->window;
    return json_pack("{so ss sI sI sI}", "tensors", tensors, "window", window->name, "longest",
                     (json_int_t)rows->most_steps * window->length, "offset",
                     (json_int_t)rows->offset, "step_bytes", (json_int_t)rows->step_bytes);
}

static json_t *describe_launch(const Launch *launch, const GridPlan *grid) {
    json_t *loops = json_array(), *buffers = json_array(), *products = json_array();
    const Split *split = launch->grid->split;
    Nodes own_loops = source_loops(grid);
    VEC_FOR (node, &own_loops) {
        const Loop *loop = (*node)->loop;
        bool is_split = split && split->loop->window == loop->window;
        json_array_append_new(loops,
                              json_pack("{sb si ss si si sI}", "split", is_split, "line",
                                        line_of((*node)->span), "name", loop->window->name,
                                        "length", loop->window->length, "stages", loop->stages,
                                        "stage_bytes", (json_int_t)loop->stage_bytes));
    }
    VEC_FOR (buffer, &grid->buffers)
        json_array_append_new(buffers, describe_buffer(*buffer));
    VEC_FOR (route, &grid->routes)
        json_array_append_new(products, describe_route(*route));
    json_t *described = describe_entry(&launch->fast);
    json_object_update_new(
        described,
        json_pack("{ss? ss ss? so? si si so so so so si}", "no_tma", grid->no_tma, "fast_entry",
                  launch->fast.name, "general_entry", launch->general.name, "general",
                  launch->general.name ? describe_entry(&launch->general) : NULL,
                  "computing_threads", grid->threads, "loading_threads", grid->producer_threads,
                  "grid", describe_windows(source_grid(launch->grid)), "loops", loops, "buffers",
                  buffers, "products", products, "order",
                  grid->longest_first.band_tiles ? 0 : launch->grid->band));
    json_object_set_new(described, "resident_blocks", json_integer(grid->allotment.blocks));
    if (grid->rows.loop)
        json_object_set_new(described, "kept_rows", describe_rows(&grid->rows));
    if (grid->longest_first.window)
        json_object_set_new(described, "longest_first",
                            json_string(grid->longest_first.window->name));
    json_object_set_new(described, "paired", json_boolean(grid->paired));
    if (grid->tensor_columns)
        json_object_set_new(described, "tensor_memory", describe_tensor_memory(grid));
    return described;
}

static json_t *describe_kernel(Arena *arena, const Plan *plan) {
    static const char *const argument_types[] = {
        [ARGUMENT_POINTER] = "pointer", [ARGUMENT_STRIDE] = "i64", [ARGUMENT_EXTENT] = "i32"};
    const Interface *interface = &plan->interface;
    json_t *tensors = json_array(), *arguments = json_array(), *launches = json_array();
    VEC_FOR (param, &interface->kernel->params)
        if ((*param)->is_tensor && !(*param)->holds_parts)
            json_array_append_new(tensors, describe_tensor(arena, (*param)->name, &(*param)->type));
    VEC_FOR (argument, &interface->arguments) {
        const char *type = argument->kind == ARGUMENT_SCALAR ? argument->param->type.element->name
                                                             : argument_types[argument->kind];
        json_array_append_new(arguments, json_pack("{ss ss si}", "name", argument->name, "type",
                                                   type, "alignment", argument->alignment));
    }
    for (int i = 0; i < interface->launches.count; i++)
        json_array_append_new(launches,
                              describe_launch(&interface->launches.items[i], plan->fast.items[i]));
    return json_pack("{ss ss? so so* so so}", "name", interface->kernel->name, "partition",
                     interface->kernel->partition, "tensors", tensors, "workspace",
                     describe_workspace(arena, &interface->workspace), "arguments", arguments,
                     "launches", launches);
}

json_t *explain_document(Arena *arena, const Program *program, const Plan *const *plans,
                         int count) {
    json_t *tensors = json_array(), *kernels = json_array();
    int64_t total = 0;
    VEC_FOR (global, &program->globals) {
        json_t *tensor = describe_tensor(arena, (*global)->name, &(*global)->type);
        total = size_add(total, json_integer_value(json_object_get(tensor, "bytes")));
        json_array_append_new(tensors, tensor);
    }
    for (int i = 0; i < count; i++)
        json_array_append_new(kernels, describe_kernel(arena, plans[i]));
    return json_pack("{si ss sI sI sI so so}", "version", EXPLAIN_VERSION, "target",
                     program->target->name, "global_capacity", (json_int_t)program->global_capacity,
                     "shared_capacity", (json_int_t)program->shared_capacity, "global_bytes",
                     (json_int_t)total, "tensors", tensors, "kernels", kernels);
}

void explain_json(const json_t *document, Text *out) {
    char *text = json_dumps(document, JSON_INDENT(2));
    text_printf(out, "%s\n", text);
    free(text);
}
