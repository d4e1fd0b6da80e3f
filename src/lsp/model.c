// Builds a model, and finds the way among its words.
#include "lsp/model.h"

#include <string.h>

Model *model_build(Arena *arena, const Source *source, const SemaOptions *options) {
    Model *model = ARENA_NEW(arena, Model);
    *model = (Model){arena, source};
    SemaOptions observed = *options;
    observed.insight = &model->insight;
    Diagnostics diags = {arena};
    model->program = sema_check(arena, source, &observed, &diags);
    model->error_count = diags.error_count - diags.repeated_errors;
    model->remarks = (Remarks){arena, model->program};

    Arena lexing = {0};
    Lexemes lexemes = parse_lexemes(&lexing, source);
    Word *words = model->words.items = ARENA_ARRAY(arena, Word, lexemes.count + 2);
    model->words.count = lexemes.count + 2;
    words[0] = (Word){LEXEME_OTHER, .span = {source}};
    for (int i = 0; i < lexemes.count; i++)
        words[i + 1] = (Word){lexemes.items[i].kind, .span = lexemes.items[i].span};
    words[lexemes.count + 1] =
        (Word){LEXEME_OTHER, .span = {source, source->length, source->length}};
    arena_free(&lexing);
    resolve_names(model);
    return model;
}

Word *word_before(const Model *model, uint32_t offset) {
    int low = 0, high = model->words.count - 2;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (model->words.items[middle].span.start < offset)
            low = middle;
        else
            high = middle - 1;
    }
    return &model->words.items[low];
}

const Word *word_at(const Model *model, uint32_t offset) {
    const Word *left = word_before(model, offset), *right = left + 1;
    bool touches_left = !word_is_edge(left) && offset <= left->span.end;
    if (!word_is_edge(right) && right->span.start == offset &&
        (!touches_left || left->kind != LEXEME_NAME || word_is(right, "@")))
        return right;
    return touches_left ? left : NULL;
}

static bool has_text(const Word *word, const char *text, size_t length) {
    return word->span.end - word->span.start == length &&
           memcmp(word->span.source->text + word->span.start, text, length) == 0;
}

bool word_is(const Word *word, const char *text) {
    return has_text(word, text, strlen(text));
}

bool word_is_any(const Word *word, const char *texts) {
    while (*texts) {
        size_t length = strcspn(texts, " ");
        if (has_text(word, texts, length))
            return true;
        texts += length + (texts[length] == ' ');
    }
    return false;
}

const char *word_text(Arena *arena, const Word *word) {
    return arena_strndup(arena, word->span.source->text + word->span.start,
                         word->span.end - word->span.start);
}

static bool is_in_angles(const Openings *open) {
    return open->count > 0 && word_is(open->items[open->count - 1].bracket, "<");
}

// A `<` is a bracket after the name of a type, and a comparison anywhere else.
static void pass_word(Arena *arena, Openings *open, const Word *word) {
    bool follows_type = word[-1].role == WORD_TYPE || word[-1].role == WORD_ALIAS;
    if (word_is_any(word, "( [") || (word_is(word, "<") && follows_type)) {
        VEC_PUSH(arena, open, (Opening){word, word + 1});
    } else if (word_is_any(word, ") ]")) {
        while (is_in_angles(open))
            open->count--;
        open->count -= open->count > 0;
    } else if (word_is_any(word, "> >= >> >>=")) {
        open->count -= is_in_angles(open);
        open->count -= word_is_any(word, ">> >>=") && is_in_angles(open);
    } else if (word_is(word, ",") && open->count > 0) {
        open->items[open->count - 1].item = word + 1;
        open->items[open->count - 1].commas++;
    }
}

Openings openings_after(Arena *arena, const Word *last) {
    const Word *word = last;
    while (!word_is_edge(word) && !word_is_any(word, "; { } let var grid for if kernel fn"))
        word--;
    Openings open = {0};
    while (word < last)
        pass_word(arena, &open, ++word);
    return open;
}

bool model_is_prose(const Model *model, uint32_t offset) {
    const Word *word = word_before(model, offset);
    const char *text = model->source->text;
    if (offset < word->span.end && word->kind == LEXEME_STRING)
        return true;
    if (!word_is_edge(word) && strncmp(text + word->span.start, "/*", 2) == 0)
        return true; // it is never closed
    // Only spaces and comments lie between two words.
    for (const char *at = text + word->span.end; at + 1 < text + offset; at++) {
        if (at[0] != '/')
            continue;
        const char *end = at[1] == '/' ? at + strcspn(at, "\r\n") : strstr(at + 2, "*/");
        if (!end || text + offset <= end + (at[1] == '*'))
            return true;
        at = end + (at[1] == '*');
    }
    return false;
}
