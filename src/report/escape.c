#include "report/escape.h"

#include "support/text.h"
#include "syntax/source.h"

#include <ctype.h>
#include <string.h>

// Each character of `special` becomes the replacement with its index.
static const char *escape(Arena *arena, const char *text, const char *special,
                          const char *const *replacements) {
    Text out = {arena};
    while (*text) {
        uint32_t c;
        int length = utf8_decode(text, &c);
        const char *found = strchr(special, *text);
        if (found)
            text_printf(&out, "%s", replacements[found - special]);
        else if (length == 0 || (c < ' ' && c != '\n' && c != '\t'))
            text_printf(&out, "\xEF\xBF\xBD");
        else
            text_append(&out, text, length);
        text += length ? length : 1;
    }
    return text_string(&out);
}

const char *escape_html(Arena *arena, const char *text) {
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    return escape(arena, text, "&<>\"'", entities);
}

const char *escape_sarif(Arena *arena, const char *text) {
    static const char *const doubled[] = {"{{", "}}"};
    return escape(arena, text, "{}", doubled);
}

const char *escape_path_as_uri(Arena *arena, const char *path) {
    Text uri = {arena};
    text_printf(&uri, "%s", *path == '/' ? "file://" : "");
    // Review tools compare these with the paths in a repository.
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        text_printf(&uri, isalnum(*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    return text_string(&uri);
}
