// `convert` of a whole model. It holds one tensor at a time, and all cores work on that.
#include "cli/cli.h"
#include "cli/terminal.h"

#include "data/files/model.h"
#include "data/files/paths.h"
#include "support/file.h"

#include <fnmatch.h>
#include <string.h>

enum { HEADER_BYTES_PER_TENSOR = 1536, MOST_COMPANION_BYTES = 1 << 28 };

typedef struct Conversion {
    const Request *request;
    Model model;
    Arena tensor; // the one in hand
    int done;
    json_t *metadata;
} Conversion;

static bool takes_type(const Request *request, const char *name) {
    bool matches = request->layers.count == 0 && ends_with(name, "_proj.weight");
    VEC_FOR (pattern, &request->layers)
        matches |= fnmatch(*pattern, name, 0) == 0;
    return request->type && matches;
}

// Gives its name, or NULL at the end and on failure.
static const char *read_next(Conversion *conversion, Reading *reading, const char **error) {
    const Request *request = conversion->request;
    const ArrayNames *names = &conversion->model.names;
    arena_free(&conversion->tensor);
    if (conversion->done == names->count)
        return NULL;
    bar_show(request->lists ? "reading" : "converting", conversion->done, names->count);
    const char *name = names->items[conversion->done++], *cause;
    Recipe recipe = (Recipe)(request->recipe - 1);
    if (model_read(&conversion->tensor, &conversion->model, name,
                   takes_type(request, name) ? request->type : NULL,
                   (FitOptions){request->recipe ? &recipe : NULL}, reading, &cause))
        return name;
    *error = arena_printf(request->arena, "%s", cause);
    return NULL;
}

static Status list_tensors(Conversion *conversion) {
    Text text = {conversion->request->arena};
    int width = 0;
    VEC_FOR (name, &conversion->model.names)
        width = (int)max_i64(width, (int64_t)strlen(*name));
    Reading reading;
    const char *error = NULL;
    for (const char *name; (name = read_next(conversion, &reading, &error));) {
        const Tensor *tensor = &reading.tensor;
        text_printf(&text, "%-*s  %-16s  %s%s%s\n", width, name,
                    shape_string(&conversion->tensor, tensor->shape, tensor->type->rank),
                    model_type_string(&conversion->tensor, tensor->type),
                    reading.column_order.format ? ", with a column_order" : "",
                    reading.pre_quant_scale.format ? ", with a pre_quant_scale" : "");
    }
    bar_clear();
    return error ? fault("%s", error) : deliver("-", &text);
}

static NamedArrays next_arrays(void *context, const char **error) {
    Conversion *conversion = context;
    Arena *arena = &conversion->tensor;
    NamedArrays arrays = {0};
    Reading reading;
    const char *name = read_next(conversion, &reading, error);
    if (!name)
        return arrays;
    native_add(arena, &(NamedTensor){name, reading.tensor}, conversion->metadata, &arrays);
    if (reading.column_order.format)
        VEC_PUSH(arena, &arrays,
                 (NamedArray){arena_printf(arena, "%s" COLUMN_ORDER, name), reading.column_order});
    if (reading.pre_quant_scale.format)
        VEC_PUSH(
            arena, &arrays,
            (NamedArray){arena_printf(arena, "%s" PRE_QUANT_SCALE, name), reading.pre_quant_scale});
    return arrays;
}

static const char *claim_in_folder(const Request *request, const char *name) {
    const char *path = arena_printf(request->arena, "%s/%s", request->output, name);
    guard_output((Claim){path, "-o"});
    return path;
}

// The config and the tokenizer, without which the folder would be no model.
static bool copy_companions(const Conversion *conversion, const char **error) {
    static const char *const kinds[] = {".json", ".jinja", ".model", ".txt"};
    Arena *arena = conversion->request->arena;
    for (size_t i = 0; i < COUNT_OF(kinds) && path_is_folder(conversion->request->file); i++)
        for (const char *const *path = paths_beside(arena, conversion->model.file, kinds[i]); *path;
             path++) {
            if (ends_with(*path, ".index.json"))
                continue;
            size_t length;
            const char *text = file_read(arena, *path, MOST_COMPANION_BYTES, &length, error);
            if (!text || !file_write(arena, claim_in_folder(conversion->request, path_name(*path)),
                                     text, length, error))
                return false;
        }
    return true;
}

static Status write_model(Conversion *conversion) {
    const Request *request = conversion->request;
    const char *inside = arena_printf(request->arena, "%s/", request->output), *error;
    if (path_exists(request->output) &&
        (!path_is_folder(request->output) || *paths_beside(request->arena, inside, "")))
        return fault("-o names a new or empty folder for a model, and '%s' is neither",
                     request->output);
    guard_folder(request->output);
    Stream stream = {next_arrays, conversion, conversion->metadata, HEADER_BYTES_PER_TENSOR};
    VEC_FOR (name, &conversion->model.names)
        stream.header_bytes += HEADER_BYTES_PER_TENSOR + MAX_PLANES * (int64_t)strlen(*name);
    file_batch_open();
    bool is_written =
        copy_companions(conversion, &error) &&
        safetensors_stream(request->arena, claim_in_folder(request, "model.safetensors"), stream,
                           &error);
    bar_clear();
    return file_batch_close(request->arena, is_written, &error) ? STATUS_SUCCESS
                                                                : fault("%s", error);
}

static Status check_model_options(const Request *request) {
    if (request->inputs.count || request->outputs.count || request->defines.count)
        return misuse(request,
                      "--in, --out and -D are for one layer, and -o and --list for a model");
    if (request->lists && request->output)
        return misuse(request, "--list prints, and takes no -o");
    if (request->layers.count && !request->type)
        return misuse(request, "--layers says which tensors take --type, which is missing");
    return STATUS_SUCCESS;
}

Status convert_model(const Request *request) {
    if (check_model_options(request))
        return STATUS_USAGE;
    Conversion conversion = {request};
    const char *error;
    if (!model_open(request->arena, request->file, &conversion.model, &error))
        return fault("%s", error);
    bool is_type_used = !request->type;
    VEC_FOR (name, &conversion.model.names)
        is_type_used |= takes_type(request, *name);
    conversion.metadata = native_metadata();
    Status status = !is_type_used
                        ? misuse(request, "no tensor takes --type; name some with --layers")
                    : request->lists ? list_tensors(&conversion)
                                     : write_model(&conversion);
    json_decref(conversion.metadata);
    arena_free(&conversion.tensor);
    model_close(&conversion.model);
    return status;
}
