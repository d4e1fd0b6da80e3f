#include "ir/printer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { COMMENT_COLUMN = 76 };

const char *reduction_name(int math) {
    static const char *const names[NODE_MATH_COUNT] = {
        [MATH_ADD] = "sum",  [MATH_MIN] = "min", [MATH_MAX] = "max",
        [MATH_AND] = "all",  [MATH_OR] = "any",  [MATH_MAX_OR_NAN] = "max_or_nan",
        [MATH_PICK] = "pick"};
    return names[math];
}

const char *update_name(Arena *arena, Math math) {
    static const char *const signs[MATH_COUNT] = {
        [MATH_ADD] = "+", [MATH_AND] = "&", [MATH_OR] = "|", [MATH_XOR] = "^"};
    return arena_printf(arena, "%s=", signs[math] ? signs[math] : reduction_name(math));
}

bool syntax_is_infix(const char *syntax) {
    return strchr("-~", syntax[0]) || (syntax[0] == '$' && syntax[1] == '0' && syntax[2] == ' ');
}

void print_syntax(Printer *printer, const char *syntax, bool is_operand, Filler *fill,
                  const void *subject) {
    bool wraps = is_operand && syntax_is_infix(syntax);
    text_append(printer->out, "(", wraps);
    for (const char *at = syntax; *at; at++) {
        if (*at == '$')
            fill(printer, subject, *++at);
        else
            text_append(printer->out, at, 1);
    }
    text_append(printer->out, ")", wraps);
}

void begin_line(Printer *printer) {
    printer->line_start = printer->out->length;
    text_printf(printer->out, "%*s", 2 * printer->depth, "");
}

void end_line(Printer *printer, const char *type, Span span) {
    Text *out = printer->out;
    if (type)
        text_printf(out, " : %s", type);
    if (span.source) {
        int room = (int)max_i64(COMMENT_COLUMN - (int64_t)(out->length - printer->line_start), 2);
        const char *slash = strrchr(span.source->path, '/');
        const char *file = slash ? slash + 1 : span.source->path;
        text_printf(out, "%*s// %.*s %d", room, "",
                    (int)strcspn(span.source == printer->source ? "line" : file, "\r\n"),
                    span.source == printer->source ? "line" : file,
                    source_position(span.source, span.start).line);
    }
    text_printf(out, "\n");
}

const char *value_name(Printer *printer, int id, const char *name) {
    Arena *arena = printer->out->arena;
    if (printer->names[id])
        return printer->names[id];
    if (!name)
        return printer->names[id] = arena_printf(arena, "%%%d", printer->numbered++);
    int earlier = 0;
    VEC_FOR (given, &printer->given)
        earlier += strcmp(*given, name) == 0;
    VEC_PUSH(arena, &printer->given, name);
    return printer->names[id] = earlier ? arena_printf(arena, "%%%s.%d", name, earlier)
                                        : arena_printf(arena, "%%%s", name);
}

const char *axis_name(Arena *arena, const Axis *axis) {
    return axis->name ? axis->name : arena_printf(arena, "_%d", axis->id);
}

// As people write it, if that means the same f32.
static void print_real(Printer *printer, double real) {
    const char *brief = arena_printf(printer->out->arena, "%g", real);
    if (strtof(brief, NULL) == real)
        text_printf(printer->out, "%s", brief);
    else
        text_printf(printer->out, "%.9g", real);
}

void print_constant(Printer *printer, const Format *format, double real, int64_t integer) {
    if (format_is_float(format))
        print_real(printer, real);
    else if (format->kind == KIND_BOOL)
        text_printf(printer->out, integer ? "true" : "false");
    else if (format->kind == KIND_SIGNED)
        text_printf(printer->out, "%" PRId64, integer);
    else
        text_printf(printer->out, "%" PRIu64, (uint64_t)integer);
}

void print_quoted(Printer *printer, const char *text) {
    static const char special[] = "\n\t\"\\", letters[] = "nt\"\\";
    text_printf(printer->out, "\"");
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        text_printf(printer->out, found ? "\\%c" : "%c", found ? letters[found - special] : *text);
    }
    text_printf(printer->out, "\"");
}

void print_window_length(Printer *printer, const Window *window) {
    if (window->axis)
        text_printf(printer->out, " by %d", window->length);
}
