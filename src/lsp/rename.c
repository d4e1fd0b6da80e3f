// Rename. The edits are tried first, and refused if any name would then mean something else.
#include "lsp/server.h"

#include <string.h>

// A file before and after. Both have the same words, so a word's number names it in either.
typedef struct Revision {
    const Model *before;
    Mentions mentions;
} Revision;

static const Word *renamable_word(const Query *query) {
    const Word *word = declared_word(query);
    if (!word)
        server_refuse(query->server, ERROR_REQUEST_FAILED, "there is no declared name here");
    else if (word->declaration->span.source->is_internal)
        server_refuse(query->server, ERROR_REQUEST_FAILED, "`%s` belongs to %s",
                      word->declaration->name, word->declaration->span.source->path);
    return query->server->error ? NULL : word;
}

json_t *on_prepare_rename(const Query *query) {
    const Word *word = renamable_word(query);
    return word ? range_json(query->server, word->span) : NULL;
}

static bool is_one_name(Arena *arena, const json_t *name) {
    const Source *source = source_new(arena, "", json_string_value(name), json_string_length(name));
    Lexemes lexemes = parse_lexemes(arena, source);
    return lexemes.count == 1 && lexemes.items[0].kind == LEXEME_NAME &&
           lexemes.items[0].span.start == 0 && lexemes.items[0].span.end == source->length;
}

static Unsaved revised(Arena *arena, const Unsaved *file, Mentions mentions, const char *name) {
    Text text = {arena};
    uint32_t copied = 0;
    VEC_FOR (mention, &mentions) {
        text_append(&text, file->text + copied, (*mention)->span.start - copied);
        text_printf(&text, "%s", name);
        copied = (*mention)->span.end;
    }
    text_append(&text, file->text + copied, file->length - copied);
    return (Unsaved){file->identity, text_string(&text), text.length};
}

// Lines do not move, so in another file a declaration is known by its line.
static bool means_the_same(const Model *before, const Word *a, const Model *after, const Word *b) {
    if (a->role != b->role || !role_is_declared(a->role))
        return a->role == b->role;
    Span x = a->declaration->name_span, y = b->declaration->name_span;
    if (strcmp(x.source->path, y.source->path) != 0)
        return false;
    if (x.source != before->source)
        return source_line_of(x.source, x.start) == source_line_of(y.source, y.start);
    return word_before(before, x.start) - before->words.items ==
           word_before(after, y.start) - after->words.items;
}

// A name that was unknown may well be the one that is meant.
static bool check_revision(Server *server, const Model *before, const Model *after,
                           const char *name) {
    const char *slash = strrchr(before->source->path, '/');
    const char *file = slash ? slash + 1 : before->source->path;
    for (int i = 0; i < before->words.count && i < after->words.count; i++) {
        const Word *was = &before->words.items[i];
        if (was->role != WORD_PLAIN &&
            !means_the_same(before, was, after, &after->words.items[i])) {
            server_refuse(server, ERROR_REQUEST_FAILED,
                          "the name `%s` would change what `%s` means at %s:%d", name,
                          word_text(server->scratch, was), file,
                          source_line_of(before->source, was->span.start));
            return false;
        }
    }
    if (after->error_count > before->error_count)
        server_refuse(server, ERROR_REQUEST_FAILED, "the name `%s` would bring an error into %s",
                      name, file);
    return !server->error;
}

static json_t *changes_json(Server *server, const Revision *revisions, int count,
                            const char *name) {
    json_t *changes = json_object();
    for (const Revision *revision = revisions; revision < revisions + count; revision++) {
        if (revision->mentions.count == 0)
            continue;
        json_t *edits = json_array();
        VEC_FOR (mention, &revision->mentions)
            json_array_append_new(edits, edit_json(server, (*mention)->span, name));
        json_object_set_new(changes, source_uri(server, revision->before->source), edits);
    }
    return json_pack("{so}", "changes", changes);
}

json_t *on_rename(const Query *query) {
    Server *server = query->server;
    Arena *arena = query->arena;
    const json_t *new_name = json_at(query->params, "newName");
    const char *name = json_string_value(new_name);
    if (!name || !is_one_name(arena, new_name))
        return server_refuse(server, ERROR_INVALID_PARAMS,
                             "a name has letters, digits and `_`, starts with no digit, and is not "
                             "a keyword");
    const Word *word = renamable_word(query);
    if (!word)
        return NULL;
    Anchor anchor = anchor_of(query, word);
    ProjectFiles files = {0};
    if (!anchor_files(query, anchor, name, &files))
        return NULL;
    Revision *revisions = ARENA_ARRAY(arena, Revision, files.count);
    Unsaved *texts = ARENA_ARRAY(arena, Unsaved, files.count);
    SemaOptions options = documents_options(server, arena, NULL, 0);
    for (int i = 0; i < files.count; i++) {
        const Model *model =
            model_build(arena, project_source(server, arena, &files.items[i]), &options);
        revisions[i] = (Revision){model, anchor_mentions(arena, model, anchor)};
        texts[i] = revised(arena, &files.items[i], revisions[i].mentions, name);
    }
    options = documents_options(server, arena, texts, files.count);
    for (int i = 0; i < files.count; i++) {
        const Model *after = model_build(arena, project_source(server, arena, &texts[i]), &options);
        if (!check_revision(server, revisions[i].before, after, name))
            return NULL;
    }
    return changes_json(server, revisions, files.count, name);
}
