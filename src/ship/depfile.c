#include "ship/depfile.h"

#include "support/failure.h"

#include <stdlib.h>
#include <string.h>

// As GCC writes them: backslashes are doubled only where they come before a blank.
static bool append_path(Text *out, const char *path, const char **error) {
    if (strpbrk(path, "\r\n"))
        return FAIL(out->arena, error, "a depfile cannot name '%s', which has a line break", path);
    for (const char *at = path; *at; at++) {
        char after_backslashes = at[strspn(at, "\\")];
        bool is_escaped = *at == '\\' ? strchr(" \t", after_backslashes) : strchr(" \t#", *at);
        text_printf(out, "%s%c", *at == '$' ? "$" : is_escaped ? "\\" : "", *at);
    }
    return true;
}

// The folder is resolved and the file is not, so a link that is pointed elsewhere still counts.
static const char *absolute_path(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char *folder = realpath(arena_printf(arena, "%.*s.", (int)(name - path), path), NULL);
    const char *absolute =
        folder ? arena_printf(arena, "%s%s%s", folder, folder[1] ? "/" : "", name) : path;
    free(folder);
    return absolute;
}

bool depfile_write(const char *const *outputs, int count, const Program *program,
                   const char *const *others, int other_count, Text *out, const char **error) {
    for (int i = 0; i < count; i++) {
        if (!append_path(out, outputs[i], error))
            return false;
        text_printf(out, "%s", i + 1 < count ? " " : ":");
    }
    for (int i = 0; i < program->sources.count + other_count; i++) {
        int other = i - program->sources.count;
        if (other < 0 && program->sources.items[i]->is_internal)
            continue;
        const char *path = other < 0 ? program->sources.items[i]->path : others[other];
        text_printf(out, " \\\n  ");
        if (!append_path(out, absolute_path(out->arena, path), error))
            return false;
    }
    text_printf(out, "\n");
    return true;
}
