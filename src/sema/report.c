// Wording that many diagnostics share, and the limits on how deep and how long checking may run.
#include "sema/checker.h"

enum { MAX_DEPTH = 600, MAX_STEPS = 500000, MAX_EXCERPT = 48 };

static const char *describe(Sema *sema, Value value) {
    switch (value.kind) {
    case VALUE_NUMBER:
        return value.number.kind == NUMBER_BOOL   ? "a bool"
               : value.number.kind == NUMBER_REAL ? "a floating-point number"
                                                  : "an integer";
    case VALUE_EXTENT:
        return arena_printf(sema->arena, "the extent `%s`",
                            extent_string(sema->arena, value.extent));
    case VALUE_WINDOW:
        return arena_printf(sema->arena, "the window `%s`", value.window->name);
    case VALUE_TILE: {
        Type type = type_of_value(sema, value);
        return arena_printf(sema->arena, "a %s of type `%s`", type.is_tensor ? "tile" : "scalar",
                            type_text(sema, &type));
    }
    case VALUE_VARIABLE:
        return arena_printf(sema->arena, "the variable `%s`", value.variable->name);
    case VALUE_TENSOR:
        return arena_printf(sema->arena, "the whole tensor `%s`", value.param->name);
    case VALUE_TYPE:
        return arena_printf(sema->arena, "the type `%s`", type_text(sema, value.type));
    case VALUE_TABLE:
        return arena_printf(sema->arena, "the table `%s`, which takes an index", value.table->name);
    case VALUE_FIELD:
        return arena_printf(sema->arena, "the array `%s`, which takes an index", value.field->name);
    case VALUE_PART:
        return "a part of the loop, whose variables are named after a dot";
    case VALUE_TUPLE:
        return arena_printf(sema->arena, "%d values, which `let (a, b) = ...` names",
                            value.part_count);
    case VALUE_NONE:
        return "`none`, which is for a parameter that has a default";
    case VALUE_AUTO:
        return "`auto`, which is for `by`, `warps`, `order`, `cluster`, `stages` and `parts`";
    case VALUE_UNINFERRED:
        return arena_printf(sema->arena, "`%s`, which no argument has settled",
                            value.generic->name);
    default:
        return "a call that returns nothing";
    }
}

// One that is never shown, so that callers can add notes without asking.
static Diagnostic *unseen(Sema *sema) {
    return arena_copy(sema->arena, &(Diagnostic){sema->arena}, sizeof(Diagnostic));
}

Diagnostic *sema_error(Sema *sema, DiagCode code, Span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(sema->arena, format, args);
    va_end(args);
    sema->failures++;
    if (sema->gave_up || (sema->is_quiet && code != DIAG_LIMIT))
        return unseen(sema);
    Diagnostic *error = diag_report(sema->diags, code, span, "%s", message);
    const Call *call = sema->at->call;
    while (call && call->caller)
        call = call->caller;
    if (call && call->site)
        diag_note_at(error, call->site->span, "in this call to `%s`", call->function->name);
    return error;
}

Diagnostic *sema_expected(Sema *sema, Value value, const char *wanted) {
    if (value.kind != VALUE_ERROR)
        return sema_error(sema, DIAG_WRONG_KIND, value.span, "expected %s, found %s", wanted,
                          describe(sema, value));
    return unseen(sema);
}

const char *sema_excerpt(Sema *sema, Span span) {
    const char *text = span.source->text + span.start;
    size_t length = span.end - span.start;
    for (size_t i = 0; i < length; i++)
        if (i == MAX_EXCERPT || text[i] < ' ' || text[i] > '~')
            return "...";
    return arena_strndup(sema->arena, text, length);
}

const char *sema_word_list(Sema *sema, const char *const *words, int count) {
    Text text = {sema->arena};
    for (int i = 0; i < count; i++) {
        const char *separator = i == count - 1 ? " or " : ", ";
        if (words[i])
            text_printf(&text, "%s`%s`", text.length ? separator : "", words[i]);
    }
    return text_string(&text);
}

void sema_limit(Sema *sema, Span span, const char *subject, int most, const char *things) {
    sema_error(sema, DIAG_LIMIT, span, "%s at most %s %s", subject, format_count(sema->arena, most),
               things);
    sema->gave_up = true;
}

bool sema_enter(Sema *sema, Span span) {
    static const char subject[] = "with its functions and aliases expanded, a file has";
    if (sema->gave_up)
        sema->failures++;
    else if (++sema->steps > MAX_STEPS)
        sema_limit(sema, span, subject, MAX_STEPS, "terms");
    else if (sema->depth == MAX_DEPTH)
        sema_limit(sema, span, subject, MAX_DEPTH, "levels of nesting");
    else
        sema->depth++;
    return !sema->gave_up;
}

void sema_leave(Sema *sema) {
    sema->depth--;
}
