// SARIF: a rule for each code that occurs, with its page as help, and a result for each diagnostic.
#include "report/report.h"

#include "report/escape.h"

#include <jansson.h>
#include <stdlib.h>

static const char SCHEMA[] =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

static json_t *message(Arena *arena, const char *text) {
    return json_pack("{ss}", "text", escape_sarif(arena, text));
}

static const char *level(DiagCode code) {
    return diag_is_warning(code) ? "warning" : "error";
}

static json_t *rule(Arena *arena, DiagCode code) {
    const char *page = diag_page(arena, diag_code_name(code));
    return json_pack("{ss so s{ss ss} s{ss}}", "id", diag_code_name(code), "shortDescription",
                     message(arena, diag_summary(code)), "help", "text", page, "markdown", page,
                     "defaultConfiguration", "level", level(code));
}

static json_t *artifact(Arena *arena, Span span) {
    return json_pack("{ss}", "uri", escape_path_as_uri(arena, span.source->path));
}

static json_t *region(Span span) {
    Position start = source_position(span.source, span.start);
    Position end = source_position(span.source, span.end);
    return json_pack("{si si si si}", "startLine", start.line, "startColumn", start.column,
                     "endLine", end.line, "endColumn", end.column);
}

static json_t *location(Arena *arena, Span span) {
    return json_pack("{s{so so}}", "physicalLocation", "artifactLocation", artifact(arena, span),
                     "region", region(span));
}

static json_t *related_locations(Arena *arena, const Diagnostic *diagnostic) {
    json_t *list = json_array();
    VEC_FOR (note, &diagnostic->notes) {
        if (!note->span.source)
            continue;
        json_t *related = location(arena, note->span);
        json_object_set_new(related, "id", json_integer((json_int_t)json_array_size(list)));
        json_object_set_new(related, "message", message(arena, note->message));
        json_array_append_new(list, related);
    }
    return list;
}

static json_t *fixes(Arena *arena, const Diagnostic *diagnostic) {
    json_t *list = json_array();
    VEC_FOR (fix, &diagnostic->fixes) {
        json_t *replacement = json_pack("{so s{ss}}", "deletedRegion", region(fix->span),
                                        "insertedContent", "text", fix->replacement);
        json_array_append_new(list, json_pack("{so s[{so s[o]}]}", "description",
                                              message(arena, fix->title), "artifactChanges",
                                              "artifactLocation", artifact(arena, fix->span),
                                              "replacements", replacement));
    }
    return list;
}

// Many viewers show only the message, so it holds the notes too.
static json_t *result(Arena *arena, const Diagnostic *diagnostic, int rule_index) {
    Text text = {arena};
    text_printf(&text, "%s", diagnostic->message);
    VEC_FOR (note, &diagnostic->notes)
        text_printf(&text, "\n%s: %s", note->is_help ? "help" : "note", note->message);
    json_t *locations = json_array();
    if (diagnostic->span.source)
        json_array_append_new(locations, location(arena, diagnostic->span));
    return json_pack("{ss si ss so so so so}", "ruleId", diag_code_name(diagnostic->code),
                     "ruleIndex", rule_index, "level", level(diagnostic->code), "message",
                     message(arena, text_string(&text)), "locations", locations, "relatedLocations",
                     related_locations(arena, diagnostic), "fixes", fixes(arena, diagnostic));
}

static json_t *invocation(Arena *arena, int dropped_count) {
    json_t *notifications = json_array();
    const char *dropped = arena_printf(arena, "%d more diagnostics are not shown", dropped_count);
    if (dropped_count > 0)
        json_array_append_new(notifications, json_pack("{so}", "message", message(arena, dropped)));
    return json_pack("{sb so}", "executionSuccessful", true, "toolExecutionNotifications",
                     notifications);
}

void report_sarif(const Diagnostics *diags, Text *out) {
    Arena *arena = out->arena;
    json_t *rules = json_array(), *results = json_array();
    int rule_numbers[DIAG_CODE_COUNT] = {0}; // from 1
    for (Diagnostic **next = diag_in_source_order(diags); *next; next++) {
        DiagCode code = (*next)->code;
        if (!rule_numbers[code]) {
            json_array_append_new(rules, rule(arena, code));
            rule_numbers[code] = (int)json_array_size(rules);
        }
        json_array_append_new(results, result(arena, *next, rule_numbers[code] - 1));
    }
    json_t *run =
        json_pack("{s{s{ss ss so}} s[o] ss s[sss] so}", "tool", "driver", "name", "tensorc",
                  "version", TENSORC_VERSION, "rules", rules, "invocations",
                  invocation(arena, diags->dropped_count), "columnKind", "unicodeCodePoints",
                  "newlineSequences", "\r\n", "\n", "\r", "results", results);
    json_t *log = json_pack("{ss ss s[o]}", "$schema", SCHEMA, "version", "2.1.0", "runs", run);
    char *text = json_dumps(log, JSON_INDENT(2));
    text_printf(out, "%s\n", text ? text : "");
    free(text);
    json_decref(log);
}
