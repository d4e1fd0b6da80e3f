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

typedef struct Diagnostic {
    Arena *arena;
    DiagCode code;
    Span span;
    const char *message;
    Vec(Note) notes;
} Diagnostic;

// Start one with `Diagnostics diags = {arena};`.
typedef struct Diagnostics {
    Arena *arena;
    Vec(Diagnostic *) all;
    int error_count;
    int dropped_count;
} Diagnostics;

// Reports at `span`. Saying the same thing at the same place again adds nothing.
Diagnostic *diag_report(Diagnostics *diags, DiagCode code, Span span, const char *format, ...)
    PRINTF_LIKE(4, 5);
void diag_note(Diagnostic *diagnostic, const char *format, ...) PRINTF_LIKE(2, 3);
// A note that shows another place in the source.
void diag_note_at(Diagnostic *diagnostic, Span span, const char *format, ...) PRINTF_LIKE(3, 4);
void diag_help(Diagnostic *diagnostic, const char *format, ...) PRINTF_LIKE(2, 3);

// Both render in source order. The JSON is {"diagnostics": [...], "errors": N}.
void diag_render_text(const Diagnostics *diags, bool color, Text *out);
void diag_render_json(const Diagnostics *diags, Text *out);

// "E6009"
const char *diag_code_name(DiagCode code);
const char *diag_summary(DiagCode code);
// What `tensorc explain E6009` prints, ending in a newline. NULL for an unknown code.
const char *diag_page(Arena *arena, const char *code);
