// Where commands write, and what they tell the guard of support/guard.h.
#include "cli/cli.h"

#include "support/guard.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *extension_of(const char *path) {
    const char *name = file_name(path), *dot = strrchr(name, '.');
    return dot && dot > name ? dot : name + strlen(name);
}

const char *default_output(const Request *request, const char *extension) {
    const char *standard = standard_name(request->file);
    const char *name = standard ? standard : file_name(request->file);
    return arena_printf(request->arena, "%.*s.%s", (int)(extension_of(name) - name), name,
                        extension);
}

static const Request *guarded;

static void refuse(const char *message, bool is_misuse) {
    exit((int)(is_misuse ? misuse(guarded, "%s", message) : fault("%s", message)));
}

// Loading one tensor may take long, so the files of the others are not left to be found after it.
// Any colon may be the one that ends the path.
static void announce_tensors(const Request *request, const Settings *settings) {
    VEC_FOR (setting, settings) {
        const char *text = setting->value;
        guard_input(text);
        for (const char *colon = text; (colon = strchr(colon, ':')); colon++)
            guard_input(arena_strndup(request->arena, text, (size_t)(colon - text)));
    }
}

void guard_request(const Request *request) {
    CommandBit command = request->command->bit;
    if (command == COMMAND_LSP || command == COMMAND_FMT) // they keep a cache, and edit in place
        return;
    guarded = request;
    guard_start(request->arena, refuse);
    const char *inputs[] = {command == COMMAND_GENERATE ? NULL : request->file, request->ptx,
                            request->ptxas};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        if (inputs[i])
            guard_input(inputs[i]);
    announce_tensors(request, &request->inputs);
    announce_tensors(request, &request->expectations);
    if (request->save_case || request->describe)
        guard_folder(request->save_case ? request->save_case : request->describe);
    if (request->depfile)
        guard_output((Claim){request->depfile, "--depfile"});
    if (request->times)
        guard_output((Claim){request->times, "--times"});
}

void claim_output(const Request *request, const char *path, Recognizer *is_own,
                  const void *context) {
    bool is_named = request->output && strcmp(path, request->output) == 0;
    guard_output((Claim){path, "the output", is_named ? NULL : is_own, context,
                         request->output
                             ? "is in the way, and is not an earlier output of tensorc; move it, "
                               "or give -o another name"
                             : "is in the way, and is not an earlier output of tensorc; name "
                               "another with -o, or this one to replace it"});
}

bool is_json_of_format(const void *format, const char *bytes, size_t length) {
    json_t *document = json_loadb(bytes, length, 0, NULL);
    const char *stated = json_string_value(json_object_get(document, "format"));
    bool is_same = stated && strcmp(stated, format) == 0;
    json_decref(document);
    return is_same;
}
