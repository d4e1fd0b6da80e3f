// The page that `tensorc explain CODE` prints: a code's summary, then its text from pages.def.
#include "syntax/diag.h"

#include <string.h>
#include <strings.h>

enum { PAGE_WIDTH = 88 };

static const char *const pages[DIAG_CODE_COUNT] = {
#define PAGE(name, text) [DIAG_##name] = (text),
#include "syntax/pages.def"
#undef PAGE
};

static void print_wrapped(Text *out, const char *text) {
    size_t column = 0;
    while (*text) {
        size_t length = strcspn(text, " ");
        if (column > 0) {
            bool fits = column + 1 + length <= PAGE_WIDTH;
            text_append(out, fits ? " " : "\n", 1);
            column = fits ? column + 1 : 0;
        }
        text_append(out, text, length);
        column += length;
        text += length + (text[length] == ' ');
    }
}

const char *diag_page(Arena *arena, const char *code) {
    for (DiagCode row = 0; row < DIAG_CODE_COUNT; row++) {
        if (strcasecmp(diag_code_name(row), code) != 0)
            continue;
        Text page = {arena};
        text_printf(&page, "%s: %s\n", diag_code_name(row), diag_summary(row));
        if (pages[row]) {
            text_printf(&page, "\n");
            print_wrapped(&page, pages[row]);
            text_printf(&page, "\n");
        }
        return text_string(&page);
    }
    return NULL;
}
