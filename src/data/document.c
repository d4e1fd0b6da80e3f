#include "data/document.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

json_t *document_parse(const char *text, size_t length, size_t flags, json_error_t *problem) {
    static const char MARK[] = "\xEF\xBB\xBF";
    size_t skipped = strncmp(text, MARK, strlen(MARK)) == 0 ? strlen(MARK) : 0;
    json_t *document = json_loadb(text + skipped, length - skipped, flags, problem);
    if (!document && json_error_code(problem) == json_error_invalid_utf8)
        snprintf(problem->text, sizeof(problem->text), "JSON must be saved as UTF-8");
    return document;
}

const char *document_text(Arena *arena, json_t *document, size_t flags) {
    size_t length = json_dumpb(document, NULL, 0, flags);
    assert(length > 0);
    char *text = arena_alloc(arena, length + 1, 1);
    json_dumpb(document, text, length, flags);
    json_decref(document);
    return text;
}

json_t *document_sizes(const int64_t *sizes, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(sizes[i]));
    return list;
}
