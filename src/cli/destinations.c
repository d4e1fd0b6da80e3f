// Where build, explain and tune write, and what they must not write over.
#include "cli/cli.h"

#include "support/file.h"

#include <string.h>
#include <sys/stat.h>

const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *extension_of(const char *path) {
    const char *name = file_name(path), *dot = strrchr(name, '.');
    return dot && dot > name ? dot : name + strlen(name);
}

const char *default_output(const Request *request, const char *extension) {
    const char *name = file_name(request->file);
    return arena_printf(request->arena, "%.*s.%s", (int)(extension_of(name) - name), name,
                        extension);
}

static bool is_same_file(const char *path, const char *other_path) {
    struct stat file, other;
    return stat(path, &file) == 0 && stat(other_path, &other) == 0 && S_ISREG(file.st_mode) &&
           file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

Status check_destinations(const Request *request, const Names *paths, const Program *program) {
    Names inputs = {0};
    VEC_FOR (source, &program->sources)
        VEC_PUSH(request->arena, &inputs, (*source)->path);
    VEC_FOR (tuning, &request->tunings)
        VEC_PUSH(request->arena, &inputs, *tuning);
    VEC_FOR (path, paths) {
        if (request->depfile && strcmp(file_identity(request->arena, *path),
                                       file_identity(request->arena, request->depfile)) == 0)
            return misuse(request, "--depfile and -o both name '%s'", *path);
        VEC_FOR (item, &inputs) {
            const char *input = *item;
            if (is_same_file(*path, input))
                return misuse(request, "the output would replace '%s'; name another with -o",
                              input);
            if (request->depfile && is_same_file(request->depfile, input))
                return misuse(request, "--depfile would replace '%s'", input);
        }
    }
    return STATUS_SUCCESS;
}
