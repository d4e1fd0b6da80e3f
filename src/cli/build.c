// The build command. It compiles for every target before it writes anything.
#include "cli/cli.h"

#include "ship/assemble.h"
#include "ship/c_text.h"
#include "ship/depfile.h"
#include "ship/header.h"
#include "ship/manifest.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

typedef struct Build {
    const Request *request;
    Compilation compilations[TARGET_COUNT]; // oldest first
    int target_count;
    const char *error;
} Build;

// Makes the output for `count` compilations, or sets the build's error.
typedef bool Maker(Build *build, const Compilation *compilations, int count, Text *out);

static Assembler assembler_of(const Request *request) {
    return (Assembler){request->ptxas, request->line_info};
}

static bool emit_ptx(Build *build, const Plan *const *plans, int count, Text *out) {
    return codegen_emit(plans, count, build->request->line_info ? EMIT_PTX_WITH_LINES : EMIT_PTX,
                        out, &build->error);
}

static bool make_text(Build *build, const Compilation *compilations, int count, Text *out) {
    (void)count;
    int kind = build->request->emit;
    if (kind != OUTPUT_MLIR && kind != OUTPUT_LLVM)
        return emit_ptx(build, compilations->plans.items, compilations->plans.count, out);
    return codegen_emit(compilations->plans.items, compilations->plans.count,
                        kind == OUTPUT_MLIR ? EMIT_MLIR : EMIT_LLVM, out, &build->error);
}

static bool make_binary(Build *build, const Compilation *compilations, int count, Text *out) {
    TargetCode codes[TARGET_COUNT] = {0};
    Text ptx[TARGET_COUNT];
    for (int i = 0; i < count; i++) {
        ptx[i] = (Text){out->arena};
        codes[i] = (TargetCode){compilations[i].program->target, &ptx[i]};
        if (!make_text(build, &compilations[i], 1, &ptx[i]))
            return false;
    }
    Assembler assembler = assembler_of(build->request);
    return build->request->emit == OUTPUT_CUBIN
               ? assemble_cubin(assembler, codes[0], out, &build->error)
               : assemble_fatbin(assembler, codes, count, out, &build->error);
}

static bool gather(Build *build, const Compilation *compilations, int count, Shipments *shipments) {
    Arena *arena = build->request->arena;
    for (int k = 0; k < compilations->plans.count; k++) {
        Shipment shipment = {0};
        for (int i = 0; i < count; i++)
            if (!shipment_add(arena, &shipment, compilations[i].program->target,
                              plan_interface(compilations[i].plans.items[k]), &build->error))
                return false;
        VEC_PUSH(arena, shipments, shipment);
    }
    return true;
}

static bool make_manifest(Build *build, const Compilation *compilations, int count, Text *out) {
    Shipments shipments = {0};
    if (!gather(build, compilations, count, &shipments))
        return false;
    manifest_write(&shipments, out);
    return true;
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// Each kernel gets code of its own, so that a program loads only those that it uses.
static bool make_header(Build *build, const Compilation *compilations, int count, Text *out) {
    const Request *request = build->request;
    Shipments shipments = {0};
    if (!gather(build, compilations, count, &shipments))
        return false;
    for (int k = 0; k < shipments.count; k++)
        for (int i = 0; i < count; i++) {
            Variant *variant = &shipments.items[k].variants.items[i];
            TargetCode code = {variant->target, &variant->ptx};
            if (!emit_ptx(build, &compilations[i].plans.items[k], 1, &variant->ptx) ||
                (request->assemble && !assemble_fatbin(assembler_of(request), &code, 1,
                                                       &variant->fatbin, &build->error)))
                return false;
        }
    header_write(&shipments, file_name(request->file), request->prefix ? request->prefix : "", out);
    return true;
}

typedef struct OutputKind {
    const char *extension;
    Maker *make;
    bool holds_all_targets;
} OutputKind;

static const OutputKind kinds[] = {
    [OUTPUT_PTX] = {"ptx", make_text},
    [OUTPUT_MLIR] = {"mlir", make_text},
    [OUTPUT_LLVM] = {"ll", make_text},
    [OUTPUT_CUBIN] = {"cubin", make_binary},
    [OUTPUT_FATBIN] = {"fatbin", make_binary, true},
    [OUTPUT_MANIFEST] = {"json", make_manifest, true},
    [OUTPUT_HEADER] = {"h", make_header, true},
};

// From the last dot of the file's name, or else the path's end.
static const char *extension_of(const char *path) {
    const char *name = file_name(path), *dot = strrchr(name, '.');
    return dot && dot > name ? dot : name + strlen(name);
}

// `target` is NULL unless each target has its own file.
static const char *output_path(const Request *request, const char *target) {
    const char *name = file_name(request->file), *path = request->output;
    if (!path)
        path = arena_printf(request->arena, "%.*s.%s", (int)(extension_of(name) - name), name,
                            kinds[request->emit].extension);
    const char *extension = extension_of(path);
    return target ? arena_printf(request->arena, "%.*s.%s%s", (int)(extension - path), path, target,
                                 extension)
                  : path;
}

static bool is_same_file(const char *path, const char *other_path) {
    struct stat file, other;
    return stat(path, &file) == 0 && stat(other_path, &other) == 0 && S_ISREG(file.st_mode) &&
           file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

static Status check_destinations(const Request *request, const Names *paths,
                                 const Program *program) {
    VEC_FOR (path, paths) {
        if (request->depfile && strcmp(*path, request->depfile) == 0)
            return misuse(request, "--depfile and -o both name '%s'", *path);
        VEC_FOR (source, &program->sources) {
            const char *input = (*source)->path;
            if (is_same_file(*path, input))
                return misuse(request, "the output would replace '%s'; name another with -o",
                              input);
            if (request->depfile && is_same_file(request->depfile, input))
                return misuse(request, "--depfile would replace '%s'", input);
        }
    }
    return STATUS_SUCCESS;
}

static Status check_options(const Request *request, bool has_several_files) {
    int kind = request->emit;
    bool assembles = kind == OUTPUT_CUBIN || kind == OUTPUT_FATBIN || request->assemble;
    bool is_printed = request->output && strcmp(request->output, "-") == 0;
    if (kind != OUTPUT_HEADER && (request->prefix || request->assemble))
        return misuse(request, "%s is for --emit header",
                      request->prefix ? "--prefix" : "--assemble");
    if (request->prefix && !c_is_identifier(request->prefix))
        return misuse(request, "--prefix takes the start of a C name, such as my_, not '%s'",
                      request->prefix);
    if (request->ptxas && !assembles)
        return misuse(request, "--ptxas is for --emit cubin, --emit fatbin and --assemble");
    if (request->line_info && (kind == OUTPUT_MLIR || kind == OUTPUT_LLVM))
        return misuse(request, "--line-info is for PTX, and what is made from it");
    if (is_printed && has_several_files)
        return misuse(request, "each target gets its own .%s file, so -o cannot be -",
                      kinds[kind].extension);
    if (is_printed && request->depfile)
        return misuse(request, "--depfile needs an output that is a file, so -o cannot be -");
    return STATUS_SUCCESS;
}

// In the table's order, however they were given. An unknown name comes first, for compiling to
// refuse; NULL leaves the choice to the file.
static Names target_names(const Request *request) {
    Names names = {0};
    bool wanted[TARGET_COUNT] = {false};
    VEC_FOR (name, &request->targets) {
        bool is_all = strcmp(*name, "all") == 0;
        if (!is_all && !target_named(*name))
            VEC_PUSH(request->arena, &names, *name);
        for (int i = 0; i < TARGET_COUNT; i++)
            wanted[i] |= is_all || strcmp(*name, targets[i].name) == 0;
    }
    for (int i = 0; i < TARGET_COUNT; i++)
        if (wanted[i])
            VEC_PUSH(request->arena, &names, targets[i].name);
    if (names.count == 0)
        VEC_PUSH(request->arena, &names, NULL);
    return names;
}

static Status compile_each(Build *build, const Names *names) {
    VEC_FOR (name, names) {
        Request one = *build->request;
        one.target = *name;
        Compilation compilation;
        Status status = compile_some(&one, true, &compilation);
        if (status == STATUS_FAULT && names->count > 1 && compilation.program)
            fprintf(stderr, "tensorc: note: this was while compiling for %s\n", *name);
        if (status != STATUS_SUCCESS)
            return status;
        build->compilations[build->target_count++] = compilation;
    }
    return STATUS_SUCCESS;
}

// The depfile goes first: a build tool must never see a new output beside a stale rule.
static Status make_and_deliver(Build *build, const Names *paths) {
    const Request *request = build->request;
    const Compilation *compilations = build->compilations;
    Text outputs[TARGET_COUNT], rule = {request->arena};
    for (int i = 0; i < paths->count; i++) {
        outputs[i] = (Text){request->arena};
        if (!kinds[request->emit].make(build, &compilations[i], build->target_count / paths->count,
                                       &outputs[i]))
            return fault("%s", build->error);
    }
    if (request->depfile &&
        !depfile_write(paths->items, paths->count, compilations->program, &rule, &build->error))
        return fault("%s", build->error);
    Status status = request->depfile ? deliver(request->depfile, &rule) : STATUS_SUCCESS;
    for (int i = 0; i < paths->count && status == STATUS_SUCCESS; i++)
        status = deliver(paths->items[i], &outputs[i]);
    return status;
}

Status command_build(Request *request) {
    request->emit = request->emit ? request->emit : OUTPUT_PTX;
    Names names = target_names(request), paths = {0};
    bool has_several_files = names.count > 1 && !kinds[request->emit].holds_all_targets;
    for (int i = 0; i < (has_several_files ? names.count : 1); i++)
        VEC_PUSH(request->arena, &paths,
                 output_path(request, has_several_files ? names.items[i] : NULL));
    Build build = {request};
    Status status = check_options(request, has_several_files);
    if (status == STATUS_SUCCESS)
        status = compile_each(&build, &names);
    if (status == STATUS_SUCCESS && build.compilations->program)
        status = check_destinations(request, &paths, build.compilations->program);
    return status == STATUS_SUCCESS ? make_and_deliver(&build, &paths) : status;
}
