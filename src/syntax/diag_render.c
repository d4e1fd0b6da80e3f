// Renders diagnostics as text with the source line, or as JSON.
#include "syntax/diag.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

typedef struct Palette {
    const char *bold, *gutter, *error, *warning, *note, *reset;
} Palette;

static const Palette plain = {"", "", "", "", "", ""};
static const Palette colored = {"\033[1m",    "\033[1;34m", "\033[1;31m",
                                "\033[1;33m", "\033[1;36m", "\033[0m"};

// A longer line is cut to this many bytes on each side of the span's start.
enum { EXCERPT_REACH = 120, TAB_WIDTH = 4 };

// What a terminal could take for a command, or that reorders the line.
static bool is_unprintable(uint32_t c) {
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

static int display_width(uint32_t c) {
    if ((c >= 0x300 && c < 0x370) || (c >= 0x200B && c <= 0x200F) || c == 0xFEFF)
        return 0;
    bool wide = (c >= 0x2E80 && c < 0xA4D0) || (c >= 0xAC00 && c < 0xD7A4) ||
                (c >= 0xFF01 && c <= 0xFF60) || (c >= 0x1F300 && c < 0x1FB00);
    return wide ? 2 : 1;
}

// Prints bytes [from, to) of the text, and returns the columns that they take.
static int print_source(Text *out, const char *text, uint32_t from, uint32_t to) {
    int width = 0;
    while (from < to) {
        uint32_t c;
        int length = utf8_decode(text + from, &c);
        if (c == '\t')
            text_printf(out, "%*s", TAB_WIDTH, "");
        else if (length == 0 || is_unprintable(c))
            text_printf(out, "\xEF\xBF\xBD");
        else
            text_append(out, text + from, length);
        width += c == '\t' ? TAB_WIDTH : display_width(c);
        from += length ? length : 1;
    }
    return width;
}

static uint32_t character_start(const char *text, uint32_t at, uint32_t least) {
    while (at > least && is_utf8_continuation(text[at]))
        at--;
    return at;
}

static void print_excerpt(Text *out, Span span, const Palette *palette, const char *tint) {
    const char *text = span.source->text;
    int number = source_position(span.source, span.start).line;
    Span line = source_line(span.source, number), shown = line;
    uint32_t start = span.start < line.start ? line.start : span.start;
    start = start > line.end ? line.end : start;
    if (start - line.start > EXCERPT_REACH)
        shown.start = character_start(text, start - EXCERPT_REACH, line.start);
    if (line.end - start > EXCERPT_REACH)
        shown.end = character_start(text, start + EXCERPT_REACH, start);
    uint32_t end = span.end > shown.end ? shown.end : span.end;
    end = end < start ? start : end;

    const char *cut = shown.start > line.start ? "..." : "";
    const char *label = arena_printf(out->arena, "%5d", number);
    text_printf(out, "%s%s |%s %s", palette->gutter, label, palette->reset, cut);
    int indent = (int)strlen(cut) + print_source(out, text, shown.start, start);
    int carets = print_source(out, text, start, end);
    print_source(out, text, end, shown.end);
    text_printf(out, "%s\n%s%*s |%s %*s%s^", shown.end < line.end ? "..." : "", palette->gutter,
                (int)strlen(label), "", palette->reset, indent, "", tint);
    for (int i = 1; i < carets; i++)
        text_append(out, "^", 1);
    text_printf(out, "%s\n", palette->reset);
}

static void print_diagnostic(Text *out, Diagnostic *diagnostic, const Palette *palette) {
    Span span = diagnostic->span;
    bool warning = diag_is_warning(diagnostic->code);
    const char *tint = warning ? palette->warning : palette->error;
    if (span.source) {
        Position at = source_position(span.source, span.start);
        text_printf(out, "%s%s:%d:%d:%s ", palette->bold, span.source->path, at.line, at.column,
                    palette->reset);
    }
    text_printf(out, "%s%s: %s:%s %s%s%s\n", tint, warning ? "warning" : "error",
                diag_code_name(diagnostic->code), palette->reset, palette->bold,
                diagnostic->message, palette->reset);
    if (span.source)
        print_excerpt(out, span, palette, tint);
    VEC_FOR (note, &diagnostic->notes) {
        text_printf(out, "  %s%s:%s %s\n", palette->note, note->is_help ? "help" : "note",
                    palette->reset, note->message);
        if (note->span.source && note->span.source != span.source) {
            Position at = source_position(note->span.source, note->span.start);
            text_printf(out, "    %s:%d:%d:\n", note->span.source->path, at.line, at.column);
        }
        if (note->span.source)
            print_excerpt(out, note->span, palette, palette->note);
    }
}

void diag_render_text(const Diagnostics *diags, bool color, Text *out) {
    for (Diagnostic **next = diag_in_source_order(diags); *next; next++)
        print_diagnostic(out, *next, color ? &colored : &plain);
    if (diags->dropped_count > 0)
        text_printf(out, "and %d more, not shown\n", diags->dropped_count);
}

// JSON takes only UTF-8, and a path or a -D value may be any bytes.
static json_t *json_text(Arena *arena, const char *text) {
    Text clean = {arena};
    print_source(&clean, text, 0, strlen(text));
    return json_string(text_string(&clean));
}

static json_t *with_place(Arena *arena, json_t *object, Span span) {
    if (!span.source)
        return object;
    Position start = source_position(span.source, span.start);
    Position end = source_position(span.source, span.end);
    json_object_update_new(object, json_pack("{so si si si si}", "file",
                                             json_text(arena, span.source->path), "line",
                                             start.line, "column", start.column, "end_line",
                                             end.line, "end_column", end.column));
    return object;
}

static json_t *fixes_json(Arena *arena, const Diagnostic *diagnostic) {
    json_t *fixes = json_array();
    VEC_FOR (fix, &diagnostic->fixes) {
        json_t *object = json_pack("{so ss}", "title", json_text(arena, fix->title), "replacement",
                                   fix->replacement);
        json_array_append_new(fixes, with_place(arena, object, fix->span));
    }
    return fixes;
}

static json_t *diagnostic_json(Arena *arena, Diagnostic *diagnostic) {
    json_t *notes = json_array();
    VEC_FOR (note, &diagnostic->notes) {
        json_t *object = json_pack("{ss so}", "kind", note->is_help ? "help" : "note", "message",
                                   json_text(arena, note->message));
        json_array_append_new(notes, with_place(arena, object, note->span));
    }
    json_t *object = json_pack(
        "{ss ss so}", "severity", diag_is_warning(diagnostic->code) ? "warning" : "error", "code",
        diag_code_name(diagnostic->code), "message", json_text(arena, diagnostic->message));
    json_object_set_new(with_place(arena, object, diagnostic->span), "notes", notes);
    json_object_set_new(object, "fixes", fixes_json(arena, diagnostic));
    return object;
}

void diag_render_json(const Diagnostics *diags, Text *out) {
    json_t *list = json_array();
    for (Diagnostic **next = diag_in_source_order(diags); *next; next++)
        json_array_append_new(list, diagnostic_json(diags->arena, *next));
    json_t *root = json_pack("{so si}", "diagnostics", list, "errors",
                             diags->error_count - diags->repeated_errors);
    char *text = json_dumps(root, JSON_INDENT(2));
    text_printf(out, "%s\n", text ? text : "");
    free(text);
    json_decref(root);
}
