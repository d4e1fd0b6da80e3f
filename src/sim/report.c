// Words the errors and warnings of a running kernel.
#include "sim/machine.h"

enum { MAX_QUOTED_LENGTH = 160 };

// The instruction's text on one line.
const char *sim_describe(Arena *arena, const Instr *instr) {
    char text[MAX_QUOTED_LENGTH];
    int length = 0;
    uint32_t at = 0;
    for (; at < instr->text_length && length < MAX_QUOTED_LENGTH; at++) {
        bool blank = (unsigned char)instr->text[at] <= ' ';
        if (!blank || (length && text[length - 1] != ' '))
            text[length++] = blank ? ' ' : instr->text[at];
    }
    length -= length && text[length - 1] == ' ';
    return arena_printf(arena, "%.*s%s", length, text, at < instr->text_length ? "..." : "");
}

const char *sim_thread_name(Arena *arena, const Grid *grid, uint32_t thread) {
    const uint32_t *size = grid->launch->block;
    if (size[0] == grid->thread_count)
        return arena_printf(arena, "thread %u", thread);
    return arena_printf(arena, "thread (%u, %u, %u)", thread % size[0], thread / size[0] % size[1],
                        thread / size[0] / size[1]);
}

static const char *source_of(const Instr *instr) {
    return instr->origin.file && instr->origin.line ? *instr->origin.file : NULL;
}

const char *sim_locate_message(Arena *arena, const Grid *grid, const Instr *instr,
                               const char *message) {
    const char *text = sim_describe(arena, instr), *module = grid->module->name;
    if (!source_of(instr))
        return arena_printf(arena, "%s:%u: %s\n  at `%s`", module, instr->line, message, text);
    const char *column =
        instr->origin.column ? arena_printf(arena, ":%u", instr->origin.column) : "";
    return arena_printf(arena, "%s:%u%s: %s\n  at `%s`, %s:%u", source_of(instr),
                        instr->origin.line, column, message, text, module, instr->line);
}

const char *sim_line_beside(Arena *arena, const Instr *blamed, const Instr *instr) {
    if (!source_of(instr))
        return arena_printf(arena, "%sline %u", source_of(blamed) ? "PTX " : "", instr->line);
    bool same_file = source_of(blamed) == source_of(instr);
    return arena_printf(arena, "line %u%s%s (PTX line %u)", instr->origin.line,
                        same_file ? "" : " of ", same_file ? "" : source_of(instr), instr->line);
}

const char *sim_line(Warp *warp, const Instr *instr) {
    return sim_line_beside(&warp->block->arena, warp->instr, instr);
}

const char *sim_foreign_block(Warp *warp, const Block *block) {
    return block == warp->block
               ? ""
               : arena_printf(&warp->block->arena, " of the block of rank %u", block->rank);
}

void sim_fail(Warp *warp, int lane, const char *format, ...) {
    Block *block = warp->block;
    Arena *arena = &block->arena;
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(arena, format, args);
    va_end(args);
    sim_stop(warp, lane, sim_locate_message(arena, block->grid, warp->instr, message));
}

void sim_stop(Warp *warp, int lane, const char *message) {
    Block *block = warp->block;
    Arena *arena = &block->arena;
    const char *who = lane < 0 ? arena_printf(arena, "warp %d", warp->index)
                               : sim_thread_name(arena, block->grid, warp->index * LANES + lane);
    warp->cluster->error = arena_printf(arena, "%s\n  in block (%u, %u, %u), %s", message,
                                        block->id[0], block->id[1], block->id[2], who);
    longjmp(warp->cluster->failed, 1);
}

// `message` must outlive the launch. An instruction is reported once.
void sim_warn(Warp *warp, const char *message) {
    Block *block = warp->block;
    warp->cluster->warnings[warp->instr - block->grid->kernel->code.items] = message;
}
