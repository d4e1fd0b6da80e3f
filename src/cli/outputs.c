// --out, and the convert command, which does nothing between --in and that.
#include "cli/cli.h"

#include "data/number.h"
#include "support/file.h"

#include <jansson.h>
#include <string.h>

// The outputs that go into one .safetensors file.
typedef struct Sharers {
    const Output *first, *end;
} Sharers;

// A quantized tensor is an array for each plane.
static bool is_rewritten(const Sharers *sharers, const char *array) {
    static const char *const planes[] = {"", ".values", ".scales", ".zeros", ".tensor_scale"};
    for (const Output *output = sharers->first; output < sharers->end; output++) {
        size_t length = strlen(output->named.name);
        if ((output != sharers->first && output->joins != sharers->first) ||
            strncmp(array, output->named.name, length) != 0)
            continue;
        for (size_t i = 0; i < COUNT_OF(planes); i++)
            if (strcmp(array + length, planes[i]) == 0)
                return true;
    }
    return false;
}

// FILE:NAME names one tensor, and gives no leave to drop the file's others.
static bool holds_no_others(const void *sharers, const char *bytes, size_t length) {
    const size_t start = sizeof(uint64_t);
    uint64_t size = length > start ? code_read((const uint8_t *)bytes, 0, 64) : 0;
    json_t *header =
        size && size <= length - start ? json_loadb(bytes + start, size, 0, NULL) : NULL;
    bool is_covered = json_is_object(header);
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        is_covered &= strcmp(name, "__metadata__") == 0 || is_rewritten(sharers, name);
    }
    json_decref(header);
    return is_covered;
}

static void claim_files(const Request *request, const Output *files) {
    int count = request->outputs.count;
    for (int i = 0; i < count; i++) {
        if (files[i].joins)
            continue;
        bool is_named_whole = false;
        for (int j = i; j < count; j++)
            is_named_whole |= (j == i || files[j].joins == &files[i]) &&
                              strcmp(files[j].path, request->outputs.items[j].value) == 0;
        Sharers sharers = {&files[i], files + count};
        guard_output((Claim){files[i].path, "--out", is_named_whole ? NULL : holds_no_others,
                             arena_copy(request->arena, &sharers, sizeof(sharers)),
                             "holds more than the tensors that --out names, and would lose the "
                             "rest; write to another file"});
    }
}

static Status read_output(const Request *request, const Kernel *kernel, Setting setting, Part *part,
                          Output *file) {
    if (part_named(request, kernel, "--out", setting.name, part))
        return STATUS_USAGE;
    if (request->command->bit == COMMAND_CONVERT && !part->param->is_tensor)
        return misuse(request, "--out: '%s' is not a tensor", setting.name);
    // A plane on its own must not be named like one of a whole tensor.
    char *name = arena_printf(request->arena, "%s", setting.name), *dot = strchr(name, '.');
    if (dot)
        *dot = '_';
    file->named.name = name;
    if (!output_place(request->arena, setting.value, file))
        return misuse(request, "--out writes FILE.npy or FILE.safetensors[:NAME], not '%s'",
                      setting.value);
    return STATUS_SUCCESS;
}

Status read_outputs(const Request *request, const Kernel *kernel, Outputs *outputs) {
    int count = request->outputs.count;
    *outputs = (Outputs){ARENA_ARRAY(request->arena, Part, count),
                         ARENA_ARRAY(request->arena, Output, count)};
    for (int i = 0; i < count; i++)
        if (read_output(request, kernel, request->outputs.items[i], &outputs->parts[i],
                        &outputs->files[i]))
            return STATUS_USAGE;
    const char *error;
    if (!outputs_group(request->arena, outputs->files, count, &error))
        return fault("%s", error);
    claim_files(request, outputs->files);
    return STATUS_SUCCESS;
}

Status write_outputs(const Request *request, const Outputs *outputs, const Call *call) {
    for (int i = 0; i < request->outputs.count; i++) {
        Part part = outputs->parts[i];
        const Tensor *tensor = &call->tensors[part.param->index];
        if (!tensor->type)
            return misuse(request, "'%s' has no value; give it with --in %s=FILE", part.param->name,
                          part.param->name);
        outputs->files[i].named.tensor =
            part.is_plane ? tensor_of_array(request->arena, &tensor->arrays[part.role]) : *tensor;
    }
    const char *error;
    file_batch_open();
    bool is_written = outputs_write(request->arena, outputs->files, request->outputs.count, &error);
    return file_batch_close(request->arena, is_written, &error) ? STATUS_SUCCESS
                                                                : fault("%s", error);
}

Status command_convert(Request *request) {
    if (request->output || request->lists)
        return convert_model(request);
    if (request->outputs.count == 0 || request->type || request->layers.count)
        return misuse(request, "there is nothing to write; add --out NAME=FILE.safetensors for a "
                               "kernel's parameter, or -o FOLDER for a model and its --type");
    Compilation compilation;
    Status status = compile_one(request, false, &compilation);
    if (status != STATUS_SUCCESS)
        return status;
    Call call = call_new(request->arena, compilation.kernels.items[0]);
    Outputs outputs;
    status = read_outputs(request, call.kernel, &outputs);
    if (status == STATUS_SUCCESS)
        status = bind_inputs(request, false, &call);
    return status == STATUS_SUCCESS ? write_outputs(request, &outputs, &call) : status;
}
