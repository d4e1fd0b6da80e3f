// Prints nodes. One that is computed where it is used, and has no name, is printed there too.
#include "ir/printer.h"

static const char *const move_names[] = {[MOVE_VECTOR] = "ld.shared",
                                         [MOVE_QUAD] = "ld.shared",
                                         [MOVE_MATRIX] = "ldmatrix",
                                         [MOVE_MATRIX_TRANSPOSE] = "ldmatrix.trans",
                                         [MOVE_OPAQUE] = "wmma.load"};

static bool passes_on(const Node *node) {
    return node->kind == NODE_BROADCAST || node->kind == NODE_RENAME;
}

// Scalars that are used again and again stay short, so that no text grows faster than the graph.
bool node_is_inline(const Printer *printer, const Node *node) {
    if (node->kind == NODE_READ)
        return printer->uses[node->id] <= 1 && !node->name;
    if (node->kind == NODE_FETCH)
        return node->move.kind == MOVE_DESCRIPTOR;
    if (!node_is_pure(node))
        return false;
    if (passes_on(node))
        return printer->uses[node->id] <= 1 || node->inputs[0]->input_count == 0 ||
               !node_is_inline(printer, node->inputs[0]);
    return node->input_count == 0 || (!node->name && printer->uses[node->id] <= 1);
}

// 1 or 0 for a mask or a limit that lets all of the unmasked step being printed pass, or none of
// it; else -1.
static int known_mask(const Printer *printer, const Node *node) {
    const Loop *loop = printer->unmasked;
    if (!loop)
        return -1;
    while (passes_on(node))
        node = node->inputs[0];
    VEC_FOR (bound, &loop->bounds)
        if (bound->comparison == node)
            return bound->holds;
    if (node->kind == NODE_COUNT)
        return node->window == loop->window ? 1 : -1;
    if (node_is_limit(node))
        return known_mask(printer, node->inputs[1]);
    if (node_is_math(node, MATH_NOT))
        return known_mask(printer, node->inputs[0]) == 0 ? 1 : -1;
    bool joins = node_is_math(node, MATH_AND) || node_is_math(node, MATH_MIN);
    for (int i = 0; i < 2 && joins; i++)
        joins = known_mask(printer, node->inputs[i]) == 1;
    return joins ? 1 : -1;
}

// The input that the node merely stands for, or NULL.
static const Node *stands_for(const Printer *printer, const Node *node) {
    int mask = node_is_math(node, MATH_SELECT) ? known_mask(printer, node->inputs[0]) : -1;
    return mask >= 0 ? node->inputs[2 - mask] : passes_on(node) ? node->inputs[0] : NULL;
}

static bool is_window_end(const Node *node) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a sum has its inputs
    return node_is_math(node, MATH_ADD) && node->inputs[0]->kind == NODE_START &&
           node->inputs[1]->kind == NODE_COUNT &&
           node->inputs[0]->window == node->inputs[1]->window;
}

static void print_value(Printer *printer, const Node *node, bool is_operand) {
    const Node *same = stands_for(printer, node);
    if (same)
        print_use(printer, same, is_operand);
    else if (node->kind == NODE_FETCH && node->move.kind == MOVE_DESCRIPTOR)
        fill_node(printer, node, 'b');
    else if (is_window_end(node))
        text_printf(printer->out, "%s.end", node->inputs[0]->window->name);
    else if (node->kind == NODE_START && !node->window->axis)
        text_printf(printer->out, "%s", node->window->name);
    else
        print_syntax(printer, node_syntax(node), is_operand, fill_node, node);
}

void print_use(Printer *printer, const Node *node, bool is_operand) {
    if (node_is_inline(printer, node))
        print_value(printer, node, is_operand);
    else
        text_printf(printer->out, "%s", value_name(printer, node->id, node->name));
}

static const char *axes_text(Arena *arena, const Shape *shape, bool with_lengths) {
    Text text = {arena};
    for (int i = 0; i < shape->rank; i++) {
        const TileAxis *axis = shape->axes[i];
        int length = shape->mask & highest_bit(axis->bits)
                         ? (int)max_i64(axis->span >> bit_count(axis->bits & ~shape->mask), 1)
                         : 1 << bit_count(axis->bits & shape->mask);
        text_printf(&text, with_lengths ? "%s%s %d" : "%s%s", i ? ", " : "",
                    axis_name(arena, axis->source), length);
    }
    return text_string(&text);
}

const char *node_type(Arena *arena, const Node *node) {
    if (node->kind >= NODE_WRITE && !node_yields_previous(node))
        return NULL;
    if (node->shape.rank == 0)
        return node->format->name;
    return arena_printf(arena, "%s[%s]", node->format->name, axes_text(arena, &node->shape, true));
}

const char *variable_name(Arena *arena, const Register *variable) {
    return variable->source ? variable->source->name : arena_printf(arena, "var%d", variable->id);
}

const char *buffer_name(Arena *arena, const Buffer *buffer) {
    return arena_printf(arena, "@%s", buffer->name);
}

// The buffer that a fetch reads, with the range of each axis of which it takes only a part.
static const char *part_name(Arena *arena, const Node *fetch) {
    Text text = {arena};
    text_printf(&text, "%s", buffer_name(arena, fetch->buffer));
    for (int i = 0; i < fetch->shape.rank; i++) {
        const TileAxis *axis = fetch->shape.axes[i];
        int first = axis_position(axis, fetch->move.corner);
        if (fetch->buffer->shape.mask & axis->bits & ~fetch->shape.mask)
            text_printf(&text, "[%s %d..%d]", axis_name(arena, axis->source), first,
                        first + axis_position(axis, fetch->shape.mask) + 1);
    }
    return text_string(&text);
}

// A window's own step is just its name, as in the source.
static void print_subscript(Printer *printer, const Node *node, const Subscript *at) {
    const Node *base = node->inputs[at->base];
    const Axis *axis = at->axis ? at->axis->source : NULL;
    if (at->shift && base->kind == NODE_MATH && base->math == MATH_SHR)
        base = base->inputs[0];
    bool wraps = axis && node->place->page && base->shape.mask & at->axis->bits;
    if (wraps)
        base = base->inputs[0];
    bool is_implied =
        axis && (base->kind == NODE_START ? base->window == axis->window
                                          : base->kind == NODE_CONSTANT && !base->integer);
    if (!is_implied)
        print_use(printer, base, axis != NULL);
    if (axis)
        text_printf(printer->out, is_implied ? "%s" : " + arange(%s)",
                    axis_name(printer->out->arena, axis));
    if (wraps)
        text_printf(printer->out, " %% %d", 1 << bit_count(node->place->page));
    if (axis && at->shift)
        text_printf(printer->out, " / %d", 1 << at->shift);
}

static void print_place(Printer *printer, const Node *node) {
    const Place *place = node->place;
    text_printf(printer->out, "%s[", printer->interface->arguments.items[place->pointer].name);
    for (int d = 0; d < place->plane.rank; d++) {
        text_printf(printer->out, "%s", d ? ", " : "");
        print_subscript(printer, node, &place->at[d]);
    }
    text_printf(printer->out, "]");
}

// The inputs are the bounds of each window in turn.
static void print_header(Printer *printer, const Node *node) {
    Windows windows = node_windows(node);
    for (int i = 0; i < windows.count; i++) {
        const Window *window = windows.items[i];
        text_printf(printer->out, "%s%s in ", i ? ", " : "", window->name);
        print_use(printer, node->inputs[2 * i], true);
        text_printf(printer->out, "..");
        print_use(printer, node->inputs[2 * i + 1], true);
        print_window_length(printer, window);
    }
    static const char *const words[] = {", tiles: ", ", from: ", ", stride: "};
    for (int i = 2 * windows.count; i < node->input_count; i++) {
        text_printf(printer->out, "%s", node->loop ? ", while " : words[i - 2 * windows.count]);
        print_use(printer, node->inputs[i], false);
    }
}

static void print_move(Printer *printer, const Node *node) {
    if (node->kind == NODE_STORE)
        text_printf(printer->out, "%s",
                    node->place->atomic
                        ? update_name(printer->out->arena, node->place->atomic->combine)
                        : "=");
    else if (node->kind == NODE_FETCH)
        text_printf(printer->out, "%s", move_names[node->move.kind]);
    else if (node->place)
        print_place(printer, node);
    else
        print_use(printer, node->inputs[0], false);
}

// The placeholders that are one word.
static const char *word_for(const Printer *printer, const Node *node, char placeholder) {
    Arena *arena = printer->out->arena;
    switch (placeholder) {
    case 'p':
        return printer->interface->arguments.items[node->integer].name;
    case 'w':
        return node->window->name;
    case 'b':
        return node->kind == NODE_FETCH ? part_name(arena, node) : buffer_name(arena, node->buffer);
    case 'x':
        return variable_name(arena, node->variable);
    case 'f':
        return node->format->name;
    case 'r':
        return reduction_name(node->math);
    default:
        return axes_text(arena, &node->shape, false);
    }
}

static void print_inputs(Printer *printer, const Node *node) {
    bool has_mask = node->kind == NODE_REDUCE && node->input_count > 1;
    int count = has_mask && known_mask(printer, node->inputs[1]) == 1 ? 1 : node->input_count;
    for (int i = 0; i < count; i++) {
        text_printf(printer->out, "%s",
                    i == 0      ? ""
                    : !has_mask ? ", "
                    : i == 1    ? ", where "
                                : ", else ");
        print_use(printer, node->inputs[i], false);
    }
}

void fill_node(Printer *printer, const void *subject, char placeholder) {
    const Node *node = subject;
    if (placeholder >= '0' && placeholder <= '2') {
        print_use(printer, node->inputs[placeholder - '0'], syntax_is_infix(node_syntax(node)));
    } else if (placeholder == '*') {
        print_inputs(printer, node);
    } else if (placeholder == 'c') {
        print_constant(printer, node->format, node->real, node->integer);
    } else if (placeholder == 'a') {
        print_place(printer, node);
    } else if (placeholder == 't') {
        print_quoted(printer, node->text);
    } else if (placeholder == 'l') {
        print_header(printer, node);
    } else if (placeholder == 'v') {
        print_move(printer, node);
    } else {
        text_printf(printer->out, "%s", word_for(printer, node, placeholder));
    }
}

void print_node(Printer *printer, const Node *node) {
    if ((node->kind < NODE_WRITE && node->kind != NODE_STAGE) || node_yields_previous(node))
        text_printf(printer->out, "%s = ", value_name(printer, node->id, node->name));
    print_value(printer, node, false);
}

Printer graph_printer(const Interface *interface, const GridPlan *grid, const Nodes *nodes,
                      Text *out) {
    Printer printer = {out, .source = grid->kernel->span.source,
                       .names = ARENA_ARRAY(out->arena, const char *, grid->node_count),
                       .interface = interface,
                       .uses = ARENA_ARRAY(out->arena, int, grid->node_count)};
    VEC_FOR (node, nodes)
        for (int i = 0; i < (*node)->input_count; i++)
            printer.uses[(*node)->inputs[i]->id]++;
    return printer;
}

// For each bit of a thread's number, the bit of an axis that it selects; `-` where threads hold
// copies.
static const char *layout_text(Arena *arena, const GridPlan *grid, const Node *node) {
    Text text = {arena};
    for (int i = 0; i < grid->thread_bits && layout_thread_bits(&node->layout); i++) {
        Coord bit = node->layout.thread[i] & node->shape.mask;
        const TileAxis *axis = bit ? shape_axis_of(&node->shape, bit) : NULL;
        text_printf(&text, "%s", i == 0 ? ", lanes" : i == LANE_BITS ? ", warps" : "");
        if (axis)
            text_printf(&text, " %s%d", axis_name(arena, axis->source),
                        bit_index(bit) - axis->first);
        else
            text_printf(&text, " -");
    }
    return text_string(&text);
}

void print_graph(const Interface *interface, const GridPlan *grid, const Nodes *nodes, Text *out) {
    Printer printer = graph_printer(interface, grid, nodes, out);
    text_printf(out, "grid of %s, %d warps:\n", grid->kernel->name, grid->threads >> LANE_BITS);
    VEC_FOR (item, nodes) {
        const Node *node = *item;
        const char *type = node_type(out->arena, node);
        if (node_is_inline(&printer, node))
            continue;
        printer.depth = 1 + node->site.region->depth;
        begin_line(&printer);
        print_node(&printer, node);
        end_line(&printer,
                 type ? arena_printf(out->arena, "%s%s", type, layout_text(out->arena, grid, node))
                      : NULL,
                 node->span);
    }
}
