// Prints a schedule: what it keeps in shared memory, and then its statements.
#include "ir/printer.h"

#include <inttypes.h>

const char *role_name(WarpRole role) {
    static const char *const names[WARP_ROLES] = {"consumer", "producer", "issuer", "relay",
                                                  "follower"};
    return names[role];
}

// A statement, in its schedule.
typedef struct Subject {
    const Schedule *schedule;
    const Stmt *stmt;
} Subject;

static void print_channel(Printer *printer, const Channel *channel) {
    text_printf(printer->out, "%s.%s", channel->owner ? channel->owner : "product",
                channel->purpose);
}

static void print_scalar(Printer *printer, const Scalar *scalar, bool is_operand);

static void fill_scalar(Printer *printer, const void *subject, char placeholder) {
    const Scalar *scalar = subject;
    if (placeholder == 'n')
        text_printf(printer->out, "%" PRId64, scalar->value);
    else if (placeholder == 'k')
        text_printf(printer->out, "%s", scalar->name);
    else if (placeholder == 'c')
        print_channel(printer, scalar->channel);
    else if (placeholder == 'w')
        text_printf(printer->out, "%s", scalar->node->loop->window->name);
    else if (placeholder == 'v')
        print_use(printer, scalar->node, false);
    else
        print_scalar(printer, scalar->operands[placeholder - '0'],
                     syntax_is_infix(scalar_syntax(scalar)));
}

static void print_scalar(Printer *printer, const Scalar *scalar, bool is_operand) {
    const Scalar *last = scalar->operands[1];
    if (scalar->kind == SCALAR_ADD && last->kind == SCALAR_CONSTANT && last->value < 0)
        print_syntax(printer, "$0 - $n", is_operand, fill_scalar,
                     &(Scalar){SCALAR_ADD, {scalar->operands[0]}, -last->value});
    else
        print_syntax(printer, scalar_syntax(scalar), is_operand, fill_scalar, scalar);
}

static void print_role(Printer *printer, const GridPlan *grid, WarpRole role) {
    const int registers[WARP_ROLES] = {grid->allotment.consumer, grid->allotment.producer};
    int threads = role_threads(grid, role);
    text_printf(printer->out, "%s, %d thread%s", role_name(role), threads, threads > 1 ? "s" : "");
    if (grid->allotment.producer && registers[role])
        text_printf(printer->out, " of %d registers", registers[role]);
}

static void print_step_details(Printer *printer, const Stmt *stmt) {
    const Scalar *unmasked = stmt->scalars[STEP_UNMASKED];
    const Scalar *stage = stmt->scalars[STEP_STAGE];
    if (stage && (stmt->node->loop->stage_bytes || !scalar_is(stage, 0))) {
        text_printf(printer->out, ", stage at ");
        print_scalar(printer, stage, false);
    }
    if (scalar_is_known(unmasked))
        text_printf(printer->out, unmasked->value ? ", unmasked" : ", masked");
}

static void print_eviction(Printer *printer, const Scalar *streams) {
    if (streams)
        text_printf(printer->out, ", evict first");
    if (streams && !scalar_is_known(streams)) {
        text_printf(printer->out, " if ");
        print_scalar(printer, streams, false);
    }
}

static void print_factor(Printer *printer, const Node *factor) {
    text_printf(printer->out, " by ");
    print_use(printer, factor, true);
    text_printf(printer->out, ", unless that is 1");
}

static void print_details(Printer *printer, const Subject *subject) {
    const Stmt *stmt = subject->stmt;
    if (stmt->kind == STMT_ROLE)
        print_role(printer, subject->schedule->grid, stmt->role);
    else if (stmt_has(stmt, HAS_BODY))
        print_step_details(printer, stmt);
    else if (stmt->kind == STMT_TMA_LOAD)
        print_eviction(printer, stmt->scalars[0]);
    else if (stmt->kind == STMT_RESCALE_SUMS)
        print_factor(printer, stmt->node->product->factor);
    else if (stmt->kind == STMT_MMA && stmt->copy_quarters[0])
        text_printf(printer->out, ", issuing half the copies after %d/4 of it and half after %d/4",
                    stmt->copy_quarters[0], stmt->copy_quarters[1]);
    else if (stmt->count > 0)
        text_printf(printer->out, stmt->count > 1 ? " in %d blocks" : " in block 0", stmt->count);
    if (stmt->kind == STMT_MMA && stmt->variable)
        text_printf(printer->out, ", leaving the last 1/%d late",
                    1 << bit_count(stmt->node->product->late));
    if (stmt->kind == STMT_RELEASE_PREVIOUS && !scalar_is(stmt->scalars[0], true)) {
        text_printf(printer->out, ", if ");
        print_scalar(printer, stmt->scalars[0], false);
    }
}

// Where it starts along each axis.
static void print_part(Printer *printer, const Stmt *stmt) {
    const Node *node = stmt->node;
    Shape shape = node->shape;
    if (node->product)
        shape_add(&shape, node->product->contracted, node->product->contracted->bits);
    for (int i = 0; i < shape.rank; i++)
        if (stmt->part & shape.axes[i]->bits)
            text_printf(printer->out, ", from %s = %d",
                        axis_name(printer->out->arena, shape.axes[i]->source),
                        axis_position(shape.axes[i], stmt->part));
}

static bool is_zero(const Node *node) {
    while (node->kind == NODE_BROADCAST)
        node = node->inputs[0];
    return node->kind == NODE_CONSTANT && node->real == 0 && node->integer == 0;
}

// What a product multiplies and adds to, or what a store to shared memory stores.
static void print_operands(Printer *printer, const Stmt *stmt) {
    const Node *node = stmt->node;
    if (!node->product) {
        print_use(printer, node->inputs[0], false);
        return;
    }
    for (int i = 0; i < node->input_count; i++) {
        bool is_kept = i == 2 && (node->inputs[i]->absorbed ||
                                  (node->product->delegated && stmt->kind == STMT_MMA_ISSUE));
        const Node *input = node->inputs[i];
        if (i == 2 && is_zero(input))
            continue;
        text_printf(printer->out, "%s",
                    i == 0   ? "("
                    : i == 1 ? " @ "
                    : i == 2 ? " + "
                             : ", scaled by ");
        if (is_kept)
            text_printf(printer->out, node->product->resident ? "accumulator" : "0");
        else
            print_use(printer, input, true);
    }
    text_printf(printer->out, ")");
}

// The placeholders that are one word, or NULL.
static const char *word_for(Printer *printer, const Stmt *stmt, char placeholder) {
    switch (placeholder) {
    case 'n':
        return arena_printf(printer->out->arena, "%d", stmt->count);
    case 'k':
        return stmt->counter->name;
    case 'v':
        return value_name(printer, stmt->node->id, stmt->node->name);
    case 'b':
        return buffer_name(printer->out->arena, stmt->buffer ? stmt->buffer : stmt->node->buffer);
    case 'i':
        return instruction_family(stmt->node->product->instruction)->name;
    case 'w':
        return stmt->node->loop->window->name;
    case 'x':
        return variable_name(printer->out->arena, stmt->variable);
    default:
        return NULL;
    }
}

static void fill_stmt(Printer *printer, const void *subject, char placeholder) {
    const Stmt *stmt = ((const Subject *)subject)->stmt;
    const char *word = word_for(printer, stmt, placeholder);
    if (word)
        text_printf(printer->out, "%s", word);
    else if (placeholder == 'c')
        print_channel(printer, stmt->channel);
    else if (placeholder == 'd')
        print_node(printer, stmt->node);
    else if (placeholder == 'a')
        fill_node(printer, stmt->node, 'a');
    else if (placeholder == 'u')
        print_use(printer, stmt->node, false);
    else if (placeholder == 'e')
        print_operands(printer, stmt);
    else if (placeholder == 'p')
        print_part(printer, stmt);
    else if (placeholder == 's')
        print_details(printer, subject);
    else if (placeholder >= '0' && placeholder <= '2')
        print_scalar(printer, stmt->scalars[placeholder - '0'], false);
}

static void print_stmts(Printer *printer, const Schedule *schedule, const Stmts *stmts);

static void print_stmt(Printer *printer, const Schedule *schedule, const Stmt *stmt) {
    bool has_body = stmt_has(stmt, HAS_BODY);
    bool shows_type = stmt->kind == STMT_LOAD_SHARED ||
                      (stmt_defines(stmt) && stmt->kind != STMT_READ_SUMS &&
                       stmt->node->kind != NODE_STAGE && stmt->node->kind != NODE_RELAYOUT);
    bool shows_line = stmt->node && (!has_body || stmt->kind == STMT_LOOP || stmt->kind == STMT_IF);
    begin_line(printer);
    print_syntax(printer, stmt_rows[stmt->kind].syntax, false, fill_stmt,
                 &(Subject){schedule, stmt});
    if (stmt->kind == STMT_COMPUTE && stmt->scalars[0]) {
        text_printf(printer->out, ", slot at ");
        print_scalar(printer, stmt->scalars[0], false);
    }
    text_append(printer->out, ":", has_body);
    end_line(printer, shows_type ? node_type(printer->out->arena, stmt->node) : NULL,
             shows_line ? stmt->span : (Span){0});
    const Loop *outer = printer->unmasked;
    if (stmt->kind == STMT_STEP)
        printer->unmasked = scalar_is(stmt->scalars[STEP_UNMASKED], true) ? stmt->node->loop : NULL;
    print_stmts(printer, schedule, &stmt->body);
    printer->unmasked = outer;
    if (stmt->otherwise.count > 0)
        text_printf(printer->out, "%*selse:\n", 2 * printer->depth, "");
    print_stmts(printer, schedule, &stmt->otherwise);
}

static void print_stmts(Printer *printer, const Schedule *schedule, const Stmts *stmts) {
    printer->depth++;
    VEC_FOR (stmt, stmts)
        if ((*stmt)->kind != STMT_COMPUTE || !node_is_inline(printer, (*stmt)->node))
            print_stmt(printer, schedule, *stmt);
    printer->depth--;
}

static void declare_buffer(Printer *printer, const Buffer *buffer) {
    const Loop *ring = buffer->ring ? buffer->ring->loop : NULL;
    const Node tile = {NODE_STAGE, .format = buffer->format, .shape = buffer->shape};
    text_printf(printer->out, "  buffer %s: %s, %" PRId64 " bytes at %" PRId64,
                buffer_name(printer->out->arena, buffer), node_type(printer->out->arena, &tile),
                buffer->bytes, buffer->offset + (ring ? ring->ring_offset : 0));
    if (buffer->coalesced_bits)
        text_printf(printer->out, ", in %d slots", buffer->slots);
    else if (buffer->holds_row)
        text_printf(printer->out, ", for each step of a row");
    else if (ring)
        text_printf(printer->out, ", in each of the %d stages of loop %s", ring->stages,
                    ring->window->name);
    text_printf(printer->out, "\n");
}

static void declare_channel(Printer *printer, const Channel *channel) {
    text_printf(printer->out, "  channel ");
    print_channel(printer, channel);
    text_printf(printer->out, ": %d slot%s; arrivals that make one full: %d, empty: %d\n",
                channel->slots, channel->slots > 1 ? "s" : "", channel->arrivals[0],
                channel->arrivals[1]);
}

void print_schedule(const Schedule *schedule, Text *out) {
    const GridPlan *grid = schedule->grid;
    const Entry *entry = schedule->entry;
    Printer printer = graph_printer(schedule->interface, grid, &grid->instances, out);
    text_printf(out, "entry %s for %s, %d threads, %" PRId64 " bytes of shared memory", entry->name,
                schedule->target->name, entry->threads, entry->shared_bytes);
    text_printf(out, entry->cluster > 1 ? ", clusters of %d:\n" : ":\n", entry->cluster);
    VEC_FOR (buffer, &grid->buffers)
        declare_buffer(&printer, *buffer);
    VEC_FOR (buffer, &grid->rows.buffers)
        declare_buffer(&printer, *buffer);
    VEC_FOR (channel, &grid->channels)
        declare_channel(&printer, *channel);
    print_stmts(&printer, schedule, &schedule->body);
}
