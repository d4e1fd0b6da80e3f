// Diagnostics: collected while compiling, rendered afterwards.
#pragma once

#include "support/text.h"
#include "syntax/source.h"

#include <stdbool.h>

typedef enum DiagCode {
#define DIAGNOSTIC(name, code, summary) DIAG_##name,
#include "syntax/diagnostics.def"
#undef DIAGNOSTIC
    DIAG_CODE_COUNT
} DiagCode;

// Beyond this many, diagnostics are counted but not kept.
enum { MAX_DIAGNOSTICS = 200 };

typedef struct Note {
    bool is_help;
    Span span; // may be nowhere
    const char *message;
} Note;

// An edit that a tool may make. The fixes of one diagnostic are alternatives, the likeliest first.
typedef struct Fix {
    const char *title;
    Span span; // empty to insert
    const char *replacement;
} Fix;

typedef struct Diagnostic {
    Arena *arena;
    DiagCode code;
    Span span;
    const char *message;
    Vec(Note) notes;
    Vec(Fix) fixes;
} Diagnostic;

// Start one with `Diagnostics diags = {arena};`.
typedef struct Diagnostics {
    Arena *arena;
    Vec(Diagnostic *) all;
    int error_count;     // every report of one, so that a pass can tell whether it has failed
    int repeated_errors; // those among them that had been said already
    int dropped_count;
} Diagnostics;

// Reports at `span`. Saying the same thing at the same place again adds nothing.
Diagnostic *diag_report(Diagnostics *diags, DiagCode code, Span span, const char *format, ...)
    PRINTF_LIKE(4, 5);
// Reports a copy of all that `more` holds.
void diag_merge(Diagnostics *diags, const Diagnostics *more);
void diag_note(Diagnostic *diagnostic, const char *format, ...) PRINTF_LIKE(2, 3);
// A note that shows another place in the source.
void diag_note_at(Diagnostic *diagnostic, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
void diag_help(Diagnostic *diagnostic, const char *format, ...) PRINTF_LIKE(2, 3);
// Offers to replace `span`, under the title that `format` gives. A span in no file offers nothing.
void diag_fix(Diagnostic *diagnostic, Span span, const char *replacement, const char *format, ...)
    PRINTF_LIKE(4, 5);

// Ends with NULL.
Diagnostic **diag_in_source_order(const Diagnostics *diags);

// Both render in source order. The JSON is {"diagnostics": [...], "errors": N}.
void diag_render_text(const Diagnostics *diags, bool color, Text *out);
void diag_render_json(const Diagnostics *diags, Text *out);

// "E6009"
const char *diag_code_name(DiagCode code);
const char *diag_summary(DiagCode code);
bool diag_is_warning(DiagCode code);
// What `tensorc explain E6009` prints, ending in a newline. NULL for an unknown code.
const char *diag_page(Arena *arena, const char *code);
