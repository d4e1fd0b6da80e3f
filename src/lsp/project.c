// The files that a search across the project reads: open documents, what they import, and the .tsr
// files in the workspace's folders. Hidden folders and links to folders are left out.
#include "lsp/server.h"

#include "support/file.h"
#include "syntax/encoding.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_ENTRIES = 500000, MAX_FOLDER_DEPTH = 32 };

typedef struct Search {
    Server *server;
    const char *text, *other;
    ProjectFiles *files;
    json_t *seen; // identities, as keys
    int entries;
} Search;

static bool is_first_sight(Search *search, const char *identity) {
    if (json_object_get(search->seen, identity))
        return false;
    json_object_set_new_nocheck(search->seen, identity, json_true());
    return true;
}

static bool is_wanted(const Search *search, const char *contents) {
    return !search->text || strstr(contents, search->text) ||
           (search->other && strstr(contents, search->other));
}

static void add_file(Search *search, const char *path) {
    Arena *arena = search->server->scratch, reading = {0};
    const char *identity = file_identity(arena, path), *error;
    struct stat status;
    if (!is_first_sight(search, identity) || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    size_t length;
    const char *contents = file_read_text(&reading, path, MAX_SOURCE_BYTES, &length, &error);
    if (contents && is_wanted(search, contents))
        VEC_PUSH(arena, search->files,
                 (Unsaved){identity, arena_strndup(arena, contents, length), length});
    arena_free(&reading);
}

static bool is_folder(const struct dirent *entry, const char *path) {
    struct stat status;
    return entry->d_type == DT_UNKNOWN ? lstat(path, &status) == 0 && S_ISDIR(status.st_mode)
                                       : entry->d_type == DT_DIR;
}

static void add_folder(Search *search, const char *folder, int depth) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    Arena names = {0};
    for (const struct dirent *entry;
         search->entries <= MAX_ENTRIES && (entry = readdir(listing));) {
        search->entries++;
        const char *name = entry->d_name, *dot = strrchr(name, '.');
        if (name[0] == '.' || strcmp(name, "node_modules") == 0)
            continue;
        const char *path = arena_printf(&names, "%s/%s", folder, name);
        if (depth > 0 && is_folder(entry, path))
            add_folder(search, path, depth - 1);
        else if (dot && strcmp(dot, ".tsr") == 0)
            add_file(search, arena_printf(search->server->scratch, "%s", path));
    }
    arena_free(&names);
    closedir(listing);
}

static void add_documents(Search *search) {
    const Server *server = search->server;
    for (const Document *document = server->documents; document; document = document->next)
        if (is_first_sight(search, document->identity) && is_wanted(search, document->text))
            VEC_PUSH(server->scratch, search->files,
                     (Unsaved){document->identity, document->text, document->length});
    for (const Document *document = server->documents; document; document = document->next)
        for (void *at = json_object_iter(document->imports); at;
             at = json_object_iter_next(document->imports, at))
            add_file(search, json_object_iter_key(at));
}

bool project_files(Server *server, const char *near, const char *text, const char *other,
                   ProjectFiles *files) {
    Search search = {server, text, other, files, json_object()};
    add_documents(&search);
    if (near && near[0] == '/') {
        add_file(&search, near);
        add_folder(&search, arena_strndup(server->scratch, near, strrchr(near, '/') + 1 - near), 0);
    }
    for (void *at = json_object_iter(server->folders); at;
         at = json_object_iter_next(server->folders, at)) {
        const char *folder = uri_path(server->scratch, json_object_iter_key(at));
        if (folder)
            add_folder(&search, folder, MAX_FOLDER_DEPTH);
    }
    json_decref(search.seen);
    if (search.entries > MAX_ENTRIES)
        server_refuse(server, ERROR_REQUEST_FAILED,
                      "the workspace holds more than %s files; open a smaller folder",
                      format_count(server->scratch, MAX_ENTRIES));
    return search.entries <= MAX_ENTRIES;
}

const Source *project_source(const Server *server, Arena *arena, const Unsaved *file) {
    const Document *document = document_with_identity(server, file->identity);
    return source_new(arena, document ? document->path : file->identity, file->text, file->length);
}
