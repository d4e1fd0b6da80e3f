// Publishes a document's diagnostics, one for each of `check`'s, and keeps their fixes as actions.
// One that lies in another file is shown where this document leads to it.
#include "lsp/server.h"

#include "support/file.h"

#include <string.h>

enum { SEVERITY_ERROR = 1, SEVERITY_WARNING, SEVERITY_INFORMATION };

// The diagnostic's own place, or else its call or use in `home`, or else the import of its file.
static Span place_in(const Source *home, const Diagnostic *diagnostic) {
    Span span = diagnostic->span;
    VEC_FOR (note, &diagnostic->notes)
        if (span.source != home && note->span.source == home)
            span = note->span;
    while (span.source && span.source != home && span.source->imported_at)
        span = *span.source->imported_at;
    return span.source == home ? span : (Span){home};
}

static void add_related(Server *server, json_t *related, json_t *location, const char *message) {
    json_array_append_new(related, json_pack("{so so}", "location", location, "message",
                                             json_of_text(server->scratch, message)));
}

static json_t *diagnostic_json(Server *server, const Source *home, const Diagnostic *diagnostic) {
    Text message = {server->scratch};
    json_t *related = json_array();
    Span span = diagnostic->span;
    if (span.source && span.source != home) {
        Position at = source_position(span.source, span.start);
        const char *slash = strrchr(span.source->path, '/');
        text_printf(&message, "in %s:%d:%d: ", slash ? slash + 1 : span.source->path, at.line,
                    at.column);
        json_t *location = location_json(server, span);
        if (location)
            add_related(server, related, location, diagnostic->message);
    }
    text_printf(&message, "%s", diagnostic->message);
    VEC_FOR (note, &diagnostic->notes) {
        json_t *location = note->span.source ? location_json(server, note->span) : NULL;
        if (location)
            add_related(server, related, location, note->message);
        else
            text_printf(&message, "\n%s: %s", note->is_help ? "help" : "note", note->message);
    }
    return json_pack(
        "{so si ss ss so so}", "range", range_json(server, place_in(home, diagnostic)), "severity",
        diag_is_warning(diagnostic->code) ? SEVERITY_WARNING : SEVERITY_ERROR, "code",
        diag_code_name(diagnostic->code), "source", "tensorc", "message",
        json_of_text(server->scratch, text_string(&message)), "relatedInformation", related);
}

static void add_actions(Server *server, json_t *actions, const Diagnostic *diagnostic,
                        json_t *published) {
    VEC_FOR (fix, &diagnostic->fixes) {
        json_array_append_new(actions,
                              json_pack("{so ss s[O] sb s{s{s[o]}}}", "title",
                                        json_of_text(server->scratch, fix->title), "kind",
                                        "quickfix", "diagnostics", published, "isPreferred",
                                        diagnostic->fixes.count == 1, "edit", "changes",
                                        source_uri(server, fix->span.source),
                                        edit_json(server, fix->span, fix->replacement)));
    }
}

static void note_imports(Server *server, Document *document, const Program *program,
                         const Diagnostics *diags) {
    json_decref(document->imports);
    document->imports = json_object();
    for (int i = 1; i < program->sources.count; i++)
        json_object_set_new_nocheck(document->imports,
                                    file_identity(server->scratch, program->sources.items[i]->path),
                                    json_true());
    document->lacks_import = false;
    VEC_FOR (diagnostic, &diags->all)
        document->lacks_import |= (*diagnostic)->code == DIAG_BAD_IMPORT;
}

static void publish(Server *server, Document *document) {
    Arena arena = {0};
    Diagnostics diags = {&arena};
    const Source *source = source_new(&arena, document->path, document->text, document->length);
    SemaOptions options = documents_options(server, &arena, NULL, 0);
    note_imports(server, document, check_source(server, &arena, source, &options, &diags), &diags);
    json_decref(document->actions);
    document->actions = json_array();
    json_t *list = json_array();
    for (Diagnostic **next = diag_in_source_order(&diags); *next; next++) {
        json_t *published = diagnostic_json(server, source, *next);
        add_actions(server, document->actions, *next, published);
        json_array_append_new(list, published);
    }
    if (diags.dropped_count > 0)
        json_array_append_new(
            list, json_pack("{so si ss so}", "range", range_json(server, (Span){source}),
                            "severity", SEVERITY_INFORMATION, "source", "tensorc", "message",
                            json_sprintf("and %d more, not shown", diags.dropped_count)));
    server_notify(server, "textDocument/publishDiagnostics",
                  json_pack("{ss sI so}", "uri", document->uri, "version", document->version,
                            "diagnostics", list));
    release_sources(server, &arena);
}

void publish_stale(Server *server) {
    for (Document *document = server->documents; document; document = document->next) {
        if (document->is_stale)
            publish(server, document);
        document->is_stale = false;
    }
}

static bool wants_fixes(const json_t *kinds) {
    for (size_t i = 0; i < json_array_size(kinds); i++) {
        const char *kind = json_string_value(json_array_get(kinds, i));
        if (kind && (!kind[0] || strcmp(kind, "quickfix") == 0))
            return true;
    }
    return json_array_size(kinds) == 0;
}

// A diagnostic may mark one character, so its fixes are offered anywhere on its lines.
json_t *on_code_action(const Query *query) {
    const json_t *first = json_at(query->params, "range.start.line");
    const json_t *last = json_at(query->params, "range.end.line");
    if (!json_is_number(first) || !json_is_number(last))
        return server_refuse(query->server, ERROR_INVALID_PARAMS, "`range` is missing");
    json_t *offered = json_array();
    if (!wants_fixes(json_at(query->params, "context.only")))
        return offered;
    for (size_t i = 0; i < json_array_size(query->document->actions); i++) {
        json_t *action = json_array_get(query->document->actions, i);
        const json_t *diagnostic = json_array_get(json_at(action, "diagnostics"), 0);
        if (json_number_value(json_at(diagnostic, "range.start.line")) <= json_number_value(last) &&
            json_number_value(json_at(diagnostic, "range.end.line")) >= json_number_value(first))
            json_array_append(offered, action);
    }
    return offered;
}
