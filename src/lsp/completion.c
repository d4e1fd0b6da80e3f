// Completion. The words before the cursor say what kind of thing may come, so it needs no tree.
#include "lsp/choices.h"

#include <string.h>

typedef enum ItemKind {
    ITEM_NONE = 0,
    ITEM_FUNCTION = 3,
    ITEM_FIELD = 5,
    ITEM_VARIABLE = 6,
    ITEM_CLASS = 7,
    ITEM_MODULE = 9,
    ITEM_PROPERTY = 10,
    ITEM_VALUE = 12,
    ITEM_KEYWORD = 14,
    ITEM_ENUM_MEMBER = 20,
    ITEM_CONSTANT = 21,
    ITEM_TYPE_PARAMETER = 25,
} ItemKind;

static const ItemKind item_kinds[ROLE_COUNT] = {
    [WORD_CONST] = ITEM_CONSTANT,  [WORD_ALIAS] = ITEM_CLASS,
    [WORD_KERNEL] = ITEM_FUNCTION, [WORD_FUNCTION] = ITEM_FUNCTION,
    [WORD_GLOBAL] = ITEM_VARIABLE, [WORD_GENERIC] = ITEM_TYPE_PARAMETER,
    [WORD_PARAM] = ITEM_VARIABLE,  [WORD_LET] = ITEM_VARIABLE,
    [WORD_VAR] = ITEM_VARIABLE,    [WORD_WINDOW] = ITEM_VARIABLE,
};

static const char DOCUMENTATION_FORMATS[] =
    "textDocument.completion.completionItem.documentationFormat";

typedef struct Completer {
    const Query *query;
    Span typed;         // what an item replaces
    const Word *before; // the word before that
    json_t *items;
    json_t *offered; // a key for each, so that a hidden name is left out
} Completer;

// Items come in the order of their offering. Returns NULL for one that has been offered.
static json_t *offer(Completer *completer, ItemKind kind, const char *label, const char *detail,
                     const char *summary) {
    const Query *query = completer->query;
    const char *key = kind == ITEM_FUNCTION ? arena_printf(query->arena, "%s(", label) : label;
    if (json_object_get(completer->offered, key))
        return NULL;
    json_object_set_new(completer->offered, key, json_true());
    int known = client_kind(query->server, "textDocument.completion.completionItemKind.valueSet",
                            kind, ITEM_VALUE);
    json_t *item = json_pack("{ss si so so so* so*}", "label", label, "kind", known, "sortText",
                             json_sprintf("%06zu", json_array_size(completer->items)), "textEdit",
                             edit_json(query->server, completer->typed, label), "detail",
                             detail ? json_of_text(query->arena, detail) : NULL, "documentation",
                             documentation_json(query->server, DOCUMENTATION_FORMATS, summary));
    json_array_append_new(completer->items, item);
    return item;
}

static void offer_words(Completer *completer, ItemKind kind, const char *words) {
    for (; *words; words += *words == ' ') {
        const char *word = arena_strndup(completer->query->arena, words, strcspn(words, " "));
        words += strlen(word);
        offer(completer, kind, word, NULL, vocabulary_summary(word));
    }
}

static void offer_label(Completer *completer, const char *name) {
    json_t *item = offer(completer, ITEM_PROPERTY, name, NULL, vocabulary_summary(name));
    if (item && strcmp(name, "inverse") != 0 &&
        !word_is(word_before(completer->query->model, completer->typed.end) + 1, ":"))
        json_object_set_new(json_at(item, "textEdit"), "newText", json_sprintf("%s: ", name));
}

static void offer_declared(Completer *completer, const Ast *node, Role role) {
    const Query *query = completer->query;
    offer(completer, item_kinds[role], node->name,
          describe_declaration(query->arena, query->model, node, role),
          describe_comment(query->arena, node));
}

// `roles` has a bit for each role that is wanted. Inner names come first, and hide outer ones.
static void offer_names(Completer *completer, unsigned roles) {
    const Model *model = completer->query->model;
    uint32_t at = completer->typed.start;
    for (int i = model->locals.count - 1; i >= 0; i--) {
        const Local *local = model->locals.items[i];
        if (roles >> local->role & 1 && local->start <= at && at <= local->end)
            offer_declared(completer, local->declaration, local->role);
    }
    AstList visible = insight_visible(&model->insight, completer->query->arena);
    VEC_FOR (node, &visible)
        if (roles >> role_of(*node) & 1)
            offer_declared(completer, *node, role_of(*node));
}

static void offer_formats(Completer *completer, bool of_scale) {
    for (const Format *format = formats; format < formats + FORMAT_COUNT; format++)
        if (of_scale ? format->can_scale : format->role != ROLE_SCALE_ONLY)
            offer(completer, ITEM_CLASS, format->name,
                  describe_format(completer->query->arena, format), NULL);
}

static void offer_libraries(Completer *completer, const char *prefix) {
    for (int i = 0; standard_library_at(i); i++)
        offer(completer, ITEM_MODULE,
              arena_printf(completer->query->arena, "%s%s", prefix, standard_library_at(i)), NULL,
              NULL);
}

// The name that `last` ends a use of, as `w` in `w[n, k].T`.
static const Word *receiver_of(const Word *last) {
    for (int depth = 0; !word_is_edge(last); last--) {
        depth += word_is(last, "]") - word_is(last, "[");
        bool passes_on = word_is_any(last, "[ .") || (word_is(last, "T") && word_is(last - 1, "."));
        if (depth <= 0 && !passes_on)
            break;
    }
    return last;
}

static void offer_fields(Completer *completer) {
    const Word *receiver = receiver_of(completer->before - 1);
    int count = 0;
    const Meaning *meanings =
        role_is_declared(receiver->role)
            ? insight_meanings(&completer->query->model->insight, receiver->declaration, &count)
            : NULL;
    if (receiver->role == WORD_WINDOW || (count > 0 && meanings->kind == MEANING_WINDOW)) {
        offer_words(completer, ITEM_FIELD, "start end");
        return;
    }
    if (receiver->kind == LEXEME_NUMBER)
        return;
    offer_words(completer, ITEM_FIELD,
                count == 0 && receiver->kind == LEXEME_NAME ? "T values scales zeros tensor_scale"
                                                            : "T");
    for (int i = 0; i < count; i++) {
        const TensorType *type = meanings[i].type;
        Plane planes[MAX_PLANES];
        int plane_count = type && tensor_is_scaled(type) ? tensor_planes(type, planes) : 0;
        for (int p = 0; p < plane_count; p++)
            offer_words(completer, ITEM_FIELD, planes[p].name);
    }
}

static Site site_of(const Word *bracket) {
    static const struct {
        const char *keywords;
        Site site;
    } sites[] = {{"grid", SITE_GRID},
                 {"for", SITE_LOOP},
                 {"var", SITE_ACCUMULATOR},
                 {"let kernel fn", SITE_OPERAND}};
    if (word_is(bracket, "<"))
        return word_is(bracket - 1, "Scale") ? SITE_SCALE : SITE_NONE;
    if (!word_is(bracket, "(") || !word_is(bracket - 1, "with"))
        return bracket[-1].role == WORD_BUILTIN ? SITE_CALL : SITE_NONE;
    if (!word_is_edge(bracket - 2) && word_is(bracket - 3, "target"))
        return SITE_TARGET;
    for (const Word *word = bracket; !word_is_edge(word) && !word_is_any(word, "; { }"); word--)
        for (size_t i = 0; i < COUNT_OF(sites); i++)
            if (word_is_any(word, sites[i].keywords))
                return sites[i].site;
    return SITE_OPERAND;
}

static bool is_stated(const Completer *completer, const Word *bracket, const char *name) {
    int depth = 0;
    for (const Word *word = bracket + 1;
         depth >= 0 && !word_is_edge(word) && !word_is_any(word, "; { } > >> with"); word++) {
        depth += word_is(word, "(") - word_is(word, ")");
        if (word->role == WORD_LABEL && word_is(word, name) &&
            word->span.start != completer->typed.start)
            return true;
    }
    return false;
}

static void offer_clauses(Completer *completer, const Word *bracket, Site site) {
    for (const Clause *clause = vocabulary_clauses; clause->name; clause++)
        if (clause->sites & site && !is_stated(completer, bracket, clause->name))
            offer_label(completer, clause->name);
}

static void offer_call_labels(Completer *completer, const Word *bracket) {
    Arena *arena = completer->query->arena;
    const char *parameters = builtin_named(word_text(arena, bracket - 1))->parameters;
    for (const char *colon = parameters; (colon = strchr(colon + 1, ':'));) {
        const char *start = colon;
        while (start > parameters && start[-1] != ' ')
            start--;
        const char *name = arena_strndup(arena, start, colon - start);
        if (!is_stated(completer, bracket, name))
            offer_label(completer, name);
    }
}

// The whole value is replaced, so that `mma(` can become `mma(manual)`.
static void offer_choices(Completer *completer, const Clause *clause, const Word *label) {
    const Query *query = completer->query;
    const Word *first = label + 2;
    if (first->span.start < completer->typed.start ||
        (first->span.start == completer->typed.start && completer->typed.end > first->span.start)) {
        const Word *last = first;
        if (word_is(last + 1, "(")) {
            last += 1 + (last[2].kind == LEXEME_NAME && last[2].span.start == last[1].span.end);
            last += word_is(last + 1, ")");
        }
        completer->typed.start = first->span.start;
        if (last->span.end > completer->typed.end)
            completer->typed.end = last->span.end;
    }
    Span typed = completer->typed; // an item may replace text on the cursor's line only
    if (source_line_of(typed.source, typed.start) != source_line_of(typed.source, typed.end))
        return;
    bool lacks_space = completer->typed.start == label[1].span.end;
    Choices choices = open_choices(query, clause, label, completer->typed);
    VEC_FOR (choice, &choices) {
        json_t *item = offer(completer, ITEM_ENUM_MEMBER, *choice, NULL,
                             vocabulary_value_summary(clause->name, *choice));
        if (lacks_space)
            json_object_set_new(json_at(item, "textEdit"), "newText", json_sprintf(" %s", *choice));
    }
}

// True if nothing else may come here.
static bool complete_in_brackets(Completer *completer, Openings open) {
    const Opening *inner = &open.items[open.count - 1];
    const Word *before = completer->before;
    if (open.count > 1 && word_is(before, "(") && word_is(before - 1, "mma") &&
        inner[-1].item + 3 == before) {
        inner--;
        before -= 2;
    }
    Site site = site_of(inner->bracket);
    bool starts_item = before + 1 == inner->item, in_angles = word_is(inner->bracket, "<");
    if (starts_item && in_angles && inner->commas == 0 && inner->bracket[-1].role == WORD_TYPE) {
        offer_formats(completer, site == SITE_SCALE);
        offer_names(completer, 1U << WORD_GENERIC | 1U << WORD_ALIAS);
        return true;
    }
    if (starts_item && in_angles && inner->commas > 1 && word_is(inner->bracket - 1, "Tensor")) {
        offer_words(completer, ITEM_CLASS, "Scale");
        return true;
    }
    if (starts_item && site == SITE_CALL && inner->commas > 0)
        offer_call_labels(completer, inner->bracket);
    if (starts_item && site != SITE_NONE && site != SITE_CALL) {
        offer_clauses(completer, inner->bracket, site);
        return true;
    }
    if (before != inner->item + 1 || !word_is(before, ":"))
        return false;
    const Clause *clause = clause_named(word_text(completer->query->arena, inner->item));
    if (!clause || !(clause->sites & site) || !clause->values)
        return false;
    offer_choices(completer, clause, inner->item);
    if (!clause->takes_word)
        offer_names(completer, 1U << WORD_CONST);
    return true;
}

static bool is_top_level(const Word *last) {
    int depth = 0;
    for (; !word_is_edge(last) && !word_is_any(last, "kernel fn"); last--)
        depth += word_is(last, "{") - word_is(last, "}");
    return depth <= 0;
}

static void offer_anything(Completer *completer, bool starts_statement) {
    bool is_top = is_top_level(completer->before);
    offer_names(completer, is_top ? ~0U : ~(1U << WORD_GLOBAL));
    for (int i = 0; builtin_at(i); i++) {
        const Builtin *builtin = builtin_at(i);
        offer(
            completer, ITEM_FUNCTION, builtin->name,
            arena_printf(completer->query->arena, "fn %s(%s)", builtin->name, builtin->parameters),
            builtin->summary);
    }
    if (starts_statement) {
        offer_words(completer, ITEM_KEYWORD, "let var grid for while if else break atomic return");
        return;
    }
    offer_words(completer, ITEM_CLASS, "Tensor Window");
    offer_formats(completer, false);
    offer_words(completer, ITEM_CONSTANT, "true false inf nan");
    offer_words(completer, ITEM_KEYWORD, is_top ? "mut with where aligned as" : "as in by with");
}

static void complete(Completer *completer) {
    const Query *query = completer->query;
    const Word *before = completer->before;
    bool starts_statement = word_is_edge(before) || word_is_any(before, "; { }");
    bool follows_first =
        !word_is_edge(before) && (word_is_edge(before - 1) || word_is_any(before - 1, "; }"));
    Openings open = openings_after(query->arena, before);
    if (word_is(before, ".") && word_is(before - 1, "std")) {
        offer_libraries(completer, "");
    } else if (word_is(before, ".")) {
        offer_fields(completer);
    } else if (follows_first && word_is(before, "import")) {
        offer_libraries(completer, "std.");
    } else if (follows_first && word_is(before, "target")) {
        for (int i = 0; i < TARGET_COUNT; i++)
            offer(completer, ITEM_ENUM_MEMBER, targets[i].name, NULL, NULL);
    } else if (word_is(before, "as")) {
        offer_formats(completer, false);
        offer_names(completer, 1U << WORD_GENERIC | 1U << WORD_ALIAS);
    } else if (starts_statement && is_top_level(before)) {
        offer_words(completer, ITEM_KEYWORD, "kernel fn const type format let import target");
    } else if (word_is_any(before, "let var const kernel fn grid for") ||
               (follows_first && word_is_any(before, "type format"))) {
        return; // a new name
    } else if (open.count == 0 || !complete_in_brackets(completer, open)) {
        // Neither a number nor a typed `<` or `(` is a reason to show every name.
        bool is_number =
            before[1].kind == LEXEME_NUMBER && before[1].span.start < query->span.start;
        if (!is_number && !json_at(query->params, "context.triggerCharacter"))
            offer_anything(completer, starts_statement);
    }
}

json_t *on_completion(const Query *query) {
    if (model_is_prose(query->model, query->span.start))
        return NULL;
    const Word *before = word_before(query->model, query->span.start), *touched = NULL;
    if (before->kind != LEXEME_OTHER && before->span.end >= query->span.start)
        touched = before--;
    else if (before[1].kind != LEXEME_OTHER && before[1].span.start == query->span.start)
        touched = before + 1;
    Completer completer = {query, touched ? touched->span : query->span, before, json_array(),
                           json_object()};
    complete(&completer);
    json_decref(completer.offered);
    return completer.items;
}
