// Formats a source, and reads the result back to prove that only its layout has changed.
#include "fmt/fmt.h"

#include "fmt/words.h"

#include <string.h>

// Each word on a line, and then each comment.
static const char *transcript(Arena *arena, const Words *words) {
    Text text = {arena};
    VEC_FOR (word, words)
        text_printf(&text, "%.*s\n", (int)(word->span.end - word->span.start),
                    word->span.source->text + word->span.start);
    VEC_FOR (word, words)
        VEC_FOR (comment, &word->comments)
            text_printf(&text, "%s\n", comment->text);
    return text_string(&text);
}

static bool says_the_same(const Words *words, const Text *text) {
    Arena *arena = text->arena;
    Diagnostics ignored = {arena};
    Words again;
    const Source *source = source_new(arena, "", text_string(text), text->length);
    return words_read(arena, source, &ignored, &again) &&
           strcmp(transcript(arena, words), transcript(arena, &again)) == 0;
}

// A file keeps its byte order mark, and the ending of its first line.
static Text saved_like(const Source *source, const Text *text) {
    Text saved = {text->arena};
    text_append(&saved, source->text, source->line_starts[0]);
    bool has_crlf = strncmp(source->text + strcspn(source->text, "\r\n"), "\r\n", 2) == 0;
    for (size_t at = 0; at < text->length; at++) {
        text_append(&saved, "\r", has_crlf && text->data[at] == '\n');
        text_append(&saved, text->data + at, 1);
    }
    return saved;
}

bool fmt_source(Arena *arena, const Source *source, Text *out, Diagnostics *diags) {
    Words words;
    if (!words_read(arena, source, diags, &words))
        return false;
    Text text = {arena};
    words_lay_out(&words, &text);
    text = saved_like(source, &text);
    if (text.length > MAX_SOURCE_BYTES) {
        diag_report(diags, DIAG_LIMIT, (Span){source}, "formatted, this file would be over %s",
                    format_bytes(arena, MAX_SOURCE_BYTES));
        return false;
    }
    if (!says_the_same(&words, &text))
        return false;
    text_append(out, text_string(&text), text.length);
    return true;
}
