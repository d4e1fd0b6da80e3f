// From a file to its plans, and the check command, which needs no more.
#include "cli/cli.h"
#include "cli/terminal.h"

#include "plan/cliffs.h"
#include "report/report.h"
#include "syntax/encoding.h"
#include "target/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char NAME_CHARACTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// "65536", "8MiB" or "8.5 MiB".
static bool parse_bytes(const char *text, int64_t *bytes) {
    static const char *const units[] = {"", "KiB", "MiB", "GiB", "TiB"};
    char *end;
    double amount = strtod(text, &end);
    if (end != text + strspn(text, "0123456789."))
        return false;
    end += *end == ' ';
    for (size_t i = 0; i < COUNT_OF(units); i++, amount *= 1024)
        if (strcmp(end, units[i]) == 0 && amount >= 1 && amount < 0x1p62) {
            *bytes = (int64_t)amount;
            return true;
        }
    return false;
}

static Status read_capacities(const Request *request, SemaOptions *options) {
    for (int i = 0; i < request->capacities.count; i++) {
        Setting setting = request->capacities.items[i];
        bool is_global = strcmp(setting.name, "global") == 0;
        if (!is_global && strcmp(setting.name, "shared") != 0)
            return misuse(request, "--capacity sets 'global' or 'shared', not '%s'", setting.name);
        if (!parse_bytes(setting.value,
                         is_global ? &options->global_capacity : &options->shared_capacity))
            return misuse(request,
                          "'%s' is not a size; write bytes above 0, or KiB, MiB, GiB or TiB",
                          setting.value);
    }
    return STATUS_SUCCESS;
}

Status read_target(const Request *request, const Target **target) {
    *target = request->target ? target_named(request->target) : NULL;
    if (!request->target || *target)
        return STATUS_SUCCESS;
    Names names = {0};
    const char *with_suffix = arena_printf(request->arena, "%sa", request->target);
    if (target_named(with_suffix))
        return misuse(request, "there is no target '%s'; did you mean '%s'?", request->target,
                      with_suffix);
    for (int i = 0; i < TARGET_COUNT; i++)
        VEC_PUSH(request->arena, &names, targets[i].name);
    return misuse(request, "there is no target '%s'%s", request->target,
                  suggestion(request->arena, "", &names));
}

static Status read_sema_options(const Request *request, SemaOptions *options) {
    *options = (SemaOptions){.aligned = request->aligned,
                             .defines = ARENA_ARRAY(request->arena, Define, request->defines.count),
                             .define_count = request->defines.count};
    for (int i = 0; i < request->defines.count; i++)
        options->defines[i] =
            (Define){request->defines.items[i].name, request->defines.items[i].value};
    Status status = read_target(request, &options->target);
    return status == STATUS_SUCCESS ? read_capacities(request, options) : status;
}

// The tile program has folded its consts and types away, so their names are picked out of the text.
static Names definable_names(Arena *arena, const Source *source, const Program *program) {
    Names names = {0};
    for (int line = 1; line <= source->line_count; line++) {
        const char *at = source->text + source_line(source, line).start;
        at += strspn(at, " \t");
        if (strncmp(at, "const ", 6) != 0 && strncmp(at, "type ", 5) != 0)
            continue;
        at += strcspn(at, " ");
        at += strspn(at, " ");
        VEC_PUSH(arena, &names, arena_strndup(arena, at, strspn(at, NAME_CHARACTERS)));
    }
    VEC_FOR (kernel, &program->kernels) {
        VEC_FOR (extent, &(*kernel)->extents)
            VEC_PUSH(arena, &names, *extent);
        VEC_FOR (param, &(*kernel)->params)
            if ((*param)->is_optional)
                VEC_PUSH(arena, &names, (*param)->name);
    }
    return names;
}

static Status check_defines_used(const Request *request, const Source *source,
                                 const Program *program, const SemaOptions *options) {
    for (const Define *define = options->defines; define < options->defines + options->define_count;
         define++)
        if (!define->used) {
            Names names = definable_names(request->arena, source, program);
            return misuse(request, "-D %s: '%s' has no const, type or extent of that name%s",
                          define->name, request->file,
                          suggestion(request->arena, define->name, &names));
        }
    return STATUS_SUCCESS;
}

static Names kernel_names(Arena *arena, const Program *program) {
    Names names = {0};
    for (int i = 0; i < program->kernels.count; i++)
        VEC_PUSH(arena, &names, program->kernels.items[i]->name);
    return names;
}

// JSON goes to standard output, where `explain` puts its own unless there are errors.
static Status print_diagnostics(const Request *request, const Diagnostics *diags) {
    Text text = {request->arena};
    Status status = diags->error_count ? STATUS_FAULT : STATUS_SUCCESS;
    bool is_check = request->command->bit == COMMAND_CHECK;
    if (request->format == FORMAT_JSON && (is_check || diags->error_count))
        diag_render_json(diags, &text);
    else if (request->format == FORMAT_SARIF && is_check)
        report_sarif(diags, &text);
    else
        show_diagnostics(diags);
    return text.length == 0 || deliver("-", &text) == STATUS_SUCCESS ? status : STATUS_FAULT;
}

static void plan_variants(Arena *arena, Compilation *compilation, const Kernel **kernel,
                          Diagnostics *diags) {
    KernelVariants variants = {choose_variants(arena, compilation->program, *kernel, diags)};
    const Plan *plan = NULL;
    VEC_FOR (chosen, &variants.chosen) {
        *kernel = chosen->kernel;
        plan = plan_kernel(arena, compilation->program, *kernel, diags);
        VEC_PUSH(arena, &variants.plans, (VariantPlan){plan, chosen->rule});
    }
    if (plan)
        warn_of_cliffs(plan, diags);
    VEC_PUSH(arena, &compilation->plans, plan);
    VEC_PUSH(arena, &compilation->variants, variants);
}

// The reference holds whole tiles, and sema's placeholders can be huge. It can evaluate a kernel
// that does not plan.
static void choose_quietly(Arena *arena, const Program *program, const Kernel **kernel) {
    const Kernel *chosen = choose_kernel(arena, program, *kernel, &(Diagnostics){arena});
    *kernel = chosen ? chosen : *kernel;
}

static void plan_kernels(const Request *request, bool with_plans, Compilation *compilation,
                         Diagnostics *diags) {
    VEC_FOR (kernel, &compilation->kernels) {
        if (request->command->bit == COMMAND_CHECK)
            choose_check(compilation->program, *kernel, diags);
        else if (with_plans)
            plan_variants(request->arena, compilation, kernel, diags);
        else
            choose_quietly(request->arena, compilation->program, kernel);
    }
}

void take_variants(Arena *arena, Compilation *compilation, int kernel, const int *taken) {
    const KernelVariants *variants = &compilation->variants.items[kernel];
    if (variants->chosen.count < 2)
        return;
    const Kernel *mixed = mix_variants(arena, compilation->program, &variants->chosen, taken);
    compilation->kernels.items[kernel] = mixed;
    compilation->plans.items[kernel] =
        plan_kernel(arena, compilation->program, mixed, &(Diagnostics){arena});
}

void take_variants_for(const Request *request, const Gpu *gpu, Compilation *compilation,
                       Call *call) {
    int sms =
        gpu->multiprocessors ? gpu->multiprocessors : gpu_model(compilation->program->target)->sms;
    take_variants(request->arena, compilation, 0,
                  call_variants(request->arena, call, &compilation->variants.items->plans, sms));
    call->kernel = compilation->kernels.items[0];
}

static Status check_source(const Request *request, const Source *source, const SemaOptions *options,
                           bool with_plans, Compilation *compilation) {
    Arena *arena = request->arena;
    Diagnostics diags = {arena};
    const Program *program = compilation->program = sema_check(arena, source, options, &diags);
    for (int i = 0; i < program->kernels.count; i++)
        if (!request->kernel || strcmp(program->kernels.items[i]->name, request->kernel) == 0)
            VEC_PUSH(arena, &compilation->kernels, program->kernels.items[i]);
    // After an error, a name may be missing only because its declaration is broken.
    if (diags.error_count == 0 &&
        check_defines_used(request, source, program, options) != STATUS_SUCCESS)
        return STATUS_USAGE;
    if (diags.error_count == 0 && request->kernel && compilation->kernels.count == 0) {
        Names names = kernel_names(arena, program);
        return misuse(request, "'%s' has no kernel '%s'%s", request->file, request->kernel,
                      suggestion(arena, request->kernel, &names));
    }
    plan_kernels(request, with_plans, compilation, &diags);
    return print_diagnostics(request, &diags);
}

const char *standard_name(const char *file) {
    const char *name = strncmp(file, "std.", 4) == 0 ? file + 4 : "";
    return *name && !name[strspn(name, NAME_CHARACTERS)] && strcmp(name, "tsr") != 0 ? name : NULL;
}

static const Source *read_standard(Arena *arena, const char *name) {
    const Source *source = standard_source(arena, name);
    Names names = {0};
    for (int i = 0; standard_library_at(i); i++)
        VEC_PUSH(arena, &names, arena_printf(arena, "std.%s", standard_library_at(i)));
    if (!source)
        fault("there is no library 'std.%s'%s", name,
              suggestion(arena, arena_printf(arena, "std.%s", name), &names));
    return source;
}

static const Source *read_source(const Request *request) {
    if (standard_name(request->file))
        return read_standard(request->arena, standard_name(request->file));
    size_t length;
    const char *error,
        *text = file_read_text(request->arena, request->file, MAX_SOURCE_BYTES, &length, &error);
    if (!text)
        fault("%s", error);
    return text ? source_new(request->arena, request->file, text, length) : NULL;
}

Status compile(const Request *request, bool with_plans, Compilation *compilation) {
    *compilation = (Compilation){0};
    SemaOptions options;
    if (read_sema_options(request, &options) != STATUS_SUCCESS)
        return STATUS_USAGE;
    const Source *source = read_source(request);
    return source ? check_source(request, source, &options, with_plans, compilation) : STATUS_FAULT;
}

Status compile_some(const Request *request, bool with_plans, Compilation *compilation) {
    Status status = compile(request, with_plans, compilation);
    if (status == STATUS_SUCCESS && compilation->kernels.count == 0)
        return fault("'%s' has no kernel", request->file);
    return status;
}

Status compile_one(const Request *request, bool with_plan, Compilation *compilation) {
    Status status = compile_some(request, with_plan, compilation);
    if (status != STATUS_SUCCESS || compilation->kernels.count == 1)
        return status;
    Names names = kernel_names(request->arena, compilation->program);
    return misuse(request, "'%s' has %d kernels, so --kernel must name one%s", request->file,
                  names.count, suggestion(request->arena, "", &names));
}

Status command_check(Request *request) {
    Compilation compilation;
    return compile(request, true, &compilation);
}
