// --out, and the convert command, which does nothing between --in and that.
#include "cli/cli.h"

#include <string.h>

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
    return outputs_group(request->arena, outputs->files, count, &error) ? STATUS_SUCCESS
                                                                        : fault("%s", error);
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
    return outputs_write(request->arena, outputs->files, request->outputs.count, &error)
               ? STATUS_SUCCESS
               : fault("%s", error);
}

Status command_convert(Request *request) {
    if (request->outputs.count == 0)
        return misuse(request, "there is nothing to write; add --out NAME=FILE.safetensors");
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
