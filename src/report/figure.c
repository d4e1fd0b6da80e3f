// What the figures share.
#include "report/figure.h"

#include <string.h>

enum { LONGEST_QUOTE = 120 };

const char *text_at(Arena *arena, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return escape_html(arena, text ? text : "");
}

int64_t number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

int line_at(Span span) {
    return span.source ? source_position(span.source, span.start).line : 0;
}

void write_source_line(const Sheet *sheet, Span span) {
    if (!span.source)
        return;
    Arena *arena = sheet->arena;
    Span line = source_line(span.source, line_at(span));
    line.start += strspn(span.source->text + line.start, " \t");
    size_t length = line.end - line.start <= LONGEST_QUOTE ? line.end - line.start : 0;
    bool is_imported = span.source != sheet->program->sources.items[0];
    text_printf(sheet->out, "<h4>%s line %d <code>%s</code></h4>\n",
                escape_html(arena, is_imported ? span.source->path : ""), line_at(span),
                escape_html(arena, arena_strndup(arena, span.source->text + line.start, length)));
}

void note_left_out(const Sheet *sheet, int count, const char *noun) {
    if (count > 0)
        text_printf(sheet->out, "<p class='note'>Not drawn: %d more %s%s.</p>\n", count, noun,
                    plural(count));
}
