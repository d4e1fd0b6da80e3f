// The page of each diagnostic code. The build copies them in from docs/errors.
#include "syntax/diag.h"

#include <strings.h>

static const struct {
    const char *code, *markdown;
} pages[] = {
#include "pages.inc"
};

const char *diag_page(Arena *arena, const char *code) {
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        if (strcasecmp(pages[i].code, code) == 0)
            return arena_printf(arena, "%s", pages[i].markdown);
    return NULL;
}
