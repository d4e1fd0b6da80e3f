// The build command.
#include "cli/cli.h"

#include <string.h>
#include <sys/stat.h>

static const char *default_output(const Request *request, Emit emit) {
    static const char *const extensions[] = {
        [EMIT_PTX] = "ptx", [EMIT_MLIR] = "mlir", [EMIT_LLVM] = "ll"};
    const char *slash = strrchr(request->file, '/'), *name = slash ? slash + 1 : request->file;
    const char *dot = strrchr(name, '.');
    int stem_length = (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name));
    return arena_printf(request->arena, "%.*s.%s", stem_length, name, extensions[emit]);
}

static bool is_same_file(const char *path, const char *other_path) {
    struct stat file, other;
    return stat(path, &file) == 0 && stat(other_path, &other) == 0 && S_ISREG(file.st_mode) &&
           file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

Status command_build(Request *request) {
    Emit emit = request->emit ? (Emit)(request->emit - 1) : EMIT_PTX;
    const char *output = request->output ? request->output : default_output(request, emit), *error;
    if (is_same_file(output, request->file))
        return misuse(request, "the output would replace '%s'; name another with -o",
                      request->file);
    Compilation compilation;
    Status status = compile_some(request, true, &compilation);
    if (status != STATUS_SUCCESS)
        return status;
    Text text = {request->arena};
    if (!codegen_emit(compilation.plans.items, compilation.plans.count, emit, &text, &error))
        return fault("%s", error);
    return deliver(output, &text);
}
