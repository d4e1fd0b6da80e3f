// Semantic tokens: what each name is. Keywords, literals and comments are the grammar's to colour.
#include "lsp/server.h"

enum { DECLARATION = 1 << 0, READONLY = 1 << 1, DEFAULT_LIBRARY = 1 << 2 };
enum { NONE, TYPE, GENERIC, FUNCTION, PARAMETER, VARIABLE, PROPERTY, CHOICE, NAMESPACE };

json_t *semantic_legend(void) {
    return json_pack("{s[ssssssss] s[sss]}", "tokenTypes", "type", "typeParameter", "function",
                     "parameter", "variable", "property", "enumMember", "namespace",
                     "tokenModifiers", "declaration", "readonly", "defaultLibrary");
}

static const struct {
    int type, modifiers;
} styles[ROLE_COUNT] = {
    [WORD_CONST] = {VARIABLE, READONLY},
    [WORD_ALIAS] = {TYPE},
    [WORD_KERNEL] = {FUNCTION},
    [WORD_FUNCTION] = {FUNCTION},
    [WORD_GLOBAL] = {VARIABLE},
    [WORD_GENERIC] = {GENERIC},
    [WORD_PARAM] = {PARAMETER},
    [WORD_LET] = {VARIABLE, READONLY},
    [WORD_VAR] = {VARIABLE},
    [WORD_WINDOW] = {GENERIC, READONLY}, // like an extent, it names an axis in types
    [WORD_FORMAT] = {TYPE, DEFAULT_LIBRARY},
    [WORD_TYPE] = {TYPE, DEFAULT_LIBRARY},
    [WORD_BUILTIN] = {FUNCTION, DEFAULT_LIBRARY},
    [WORD_LABEL] = {PROPERTY},
    [WORD_CHOICE] = {CHOICE},
    [WORD_FIELD] = {PROPERTY, DEFAULT_LIBRARY},
    [WORD_LIBRARY] = {NAMESPACE},
};

static int modifiers_of(const Model *model, const Word *word) {
    int modifiers = styles[word->role].modifiers;
    if (word_declares(word))
        modifiers |= DECLARATION;
    if (word->role == WORD_PARAM && !word->declaration->is_mut)
        modifiers |= READONLY;
    if (role_is_declared(word->role) &&
        insight_is_standard(&model->insight, word->declaration->span.source))
        modifiers |= DEFAULT_LIBRARY;
    return modifiers;
}

json_t *on_semantic_tokens(const Query *query) {
    json_t *data = json_array();
    Cursor last = {0};
    VEC_FOR (word, &query->model->words) {
        if (word->kind != LEXEME_NAME || !styles[word->role].type ||
            !spans_meet(word->span, query->span))
            continue;
        Cursor at = cursor_at(query->server, word->span.source, word->span.start);
        // Names are ASCII, so their bytes are their UTF-16 length.
        int numbers[] = {at.line - last.line,
                         at.character - (at.line == last.line ? last.character : 0),
                         (int)(word->span.end - word->span.start), styles[word->role].type - TYPE,
                         modifiers_of(query->model, word)};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            json_array_append_new(data, json_integer(numbers[i]));
        last = at;
    }
    return json_pack("{so}", "data", data);
}
