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

const char *sim_thread_name(Block *block, uint32_t thread) {
    const uint32_t *size = block->grid->launch->block;
    if (size[0] == block->grid->thread_count)
        return arena_printf(&block->arena, "thread %u", thread);
    return arena_printf(&block->arena, "thread (%u, %u, %u)", thread % size[0],
                        thread / size[0] % size[1], thread / size[0] / size[1]);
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
    sim_stop(warp, lane,
             arena_printf(arena, "%s:%u: %s\n  at `%s`", block->grid->module->name,
                          warp->instr->line, message, sim_describe(arena, warp->instr)));
}

void sim_stop(Warp *warp, int lane, const char *message) {
    Block *block = warp->block;
    Arena *arena = &block->arena;
    const char *who = lane < 0 ? arena_printf(arena, "warp %d", warp->index)
                               : sim_thread_name(block, warp->index * LANES + lane);
    warp->cluster->error = arena_printf(arena, "%s\n  in block (%u, %u, %u), %s", message,
                                        block->id[0], block->id[1], block->id[2], who);
    longjmp(warp->cluster->failed, 1);
}

// `message` must outlive the launch. An instruction is reported once.
void sim_warn(Warp *warp, const char *message) {
    Block *block = warp->block;
    warp->cluster->warnings[warp->instr - block->grid->kernel->code.items] = message;
}
