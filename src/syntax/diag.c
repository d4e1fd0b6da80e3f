// Collects diagnostics, with their notes and fixes.
#include "syntax/diag.h"

#include <string.h>

static const struct {
    const char *name, *summary;
} codes[DIAG_CODE_COUNT] = {
#define DIAGNOSTIC(name, code, summary) {code, summary},
#include "syntax/diagnostics.def"
#undef DIAGNOSTIC
};

const char *diag_code_name(DiagCode code) {
    return codes[code].name;
}

const char *diag_summary(DiagCode code) {
    return codes[code].summary;
}

bool diag_is_warning(DiagCode code) {
    return codes[code].name[0] == 'W';
}

static bool already_said(Diagnostics *diags, const Diagnostic *diagnostic) {
    VEC_FOR (earlier, &diags->all) {
        Span a = (*earlier)->span, b = diagnostic->span;
        if ((*earlier)->code == diagnostic->code && a.source == b.source && a.start == b.start &&
            strcmp((*earlier)->message, diagnostic->message) == 0)
            return true;
    }
    return false;
}

static void add(Diagnostics *diags, Diagnostic *diagnostic) {
    bool is_error = !diag_is_warning(diagnostic->code);
    diags->error_count += is_error;
    if (already_said(diags, diagnostic))
        diags->repeated_errors += is_error;
    else if (diags->all.count < MAX_DIAGNOSTICS)
        VEC_PUSH(diags->arena, &diags->all, diagnostic);
    else
        diags->dropped_count++;
}

Diagnostic *diag_report(Diagnostics *diags, DiagCode code, Span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    Diagnostic *diagnostic = ARENA_NEW(diags->arena, Diagnostic);
    *diagnostic = (Diagnostic){diags->arena, code, span, arena_vprintf(diags->arena, format, args)};
    va_end(args);
    add(diags, diagnostic);
    return diagnostic;
}

void diag_merge(Diagnostics *diags, const Diagnostics *more) {
    VEC_FOR (each, &more->all) {
        Diagnostic *copy = diag_report(diags, (*each)->code, (*each)->span, "%s", (*each)->message);
        VEC_FOR (note, &(*each)->notes)
            VEC_PUSH(
                diags->arena, &copy->notes,
                (Note){note->is_help, note->span, arena_printf(diags->arena, "%s", note->message)});
        VEC_FOR (fix, &(*each)->fixes)
            diag_fix(copy, fix->span, fix->replacement, "%s", fix->title);
    }
    diags->dropped_count += more->dropped_count;
}

PRINTF_LIKE(4, 0)
static void add_note(Diagnostic *diagnostic, bool is_help, Span span, const char *format,
                     va_list args) {
    VEC_PUSH(diagnostic->arena, &diagnostic->notes,
             (Note){is_help, span, arena_vprintf(diagnostic->arena, format, args)});
}

void diag_note(Diagnostic *diagnostic, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_note(diagnostic, false, (Span){0}, format, args);
    va_end(args);
}

void diag_note_at(Diagnostic *diagnostic, Span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_note(diagnostic, false, span, format, args);
    va_end(args);
}

void diag_help(Diagnostic *diagnostic, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_note(diagnostic, true, (Span){0}, format, args);
    va_end(args);
}

static bool is_utf8(const char *text) {
    uint32_t c;
    for (int length; *text; text += length) {
        length = utf8_decode(text, &c);
        if (length == 0)
            return false;
    }
    return true;
}

void diag_fix(Diagnostic *diagnostic, Span span, const char *replacement, const char *format, ...) {
    if (!span.source || span.source->is_internal || !is_utf8(replacement))
        return;
    va_list args;
    va_start(args, format);
    VEC_PUSH(diagnostic->arena, &diagnostic->fixes,
             (Fix){arena_vprintf(diagnostic->arena, format, args), span,
                   arena_printf(diagnostic->arena, "%s", replacement)});
    va_end(args);
}

// Files go by their paths.
static bool comes_after(Span a, Span b) {
    if (a.source && b.source && a.source != b.source)
        return strcmp(a.source->path, b.source->path) > 0;
    return a.start > b.start;
}

// An insertion sort, so that diagnostics at one place keep the order of their reporting.
Diagnostic **diag_in_source_order(const Diagnostics *diags) {
    Diagnostic **sorted = ARENA_ARRAY(diags->arena, Diagnostic *, diags->all.count + 1);
    for (int i = 0; i < diags->all.count; i++) {
        Diagnostic *next = diags->all.items[i];
        int at = i;
        for (; at > 0 && comes_after(sorted[at - 1]->span, next->span); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = next;
    }
    return sorted;
}
