// JSON documents, to and from text.
#pragma once

#include "support/arena.h"

#include <jansson.h>

// json_loadb, but it skips a byte order mark. A NUL follows the text.
json_t *document_parse(const char *text, size_t length, size_t flags, json_error_t *problem);

// json_dumps into the arena. It releases the document, whose strings must be UTF-8.
const char *document_text(Arena *arena, json_t *document, size_t flags);
json_t *document_sizes(const int64_t *sizes, int count);
