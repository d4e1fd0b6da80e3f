#include "ship/header.h"

#include "ship/c_text.h"
#include "ship/header_tables.h"
#include "support/checked.h"
#include "support/hash.h"

#include <string.h>

static const char runtime[] =
#include "runtime.inc"
    ;

// In these, each @ becomes the kernel's name in C.
static const char declarations[] =
    "\n// Loads the code for the current context's device. Each context needs its own @_kernel.\n"
    "static inline CUresult @_load(@_kernel *kernel, tsr_error *error);\n"
    "// Queues the kernel, with its context current. Threads may share a loaded kernel.\n"
    "static inline CUresult @_launch(const @_kernel *kernel, const @_args *args,\n"
    "    CUstream stream, tsr_error *error);\n"
    "// Only once its launches have finished, and no graph holds one.\n"
    "static inline CUresult @_unload(@_kernel *kernel);\n";
static const char launch_start[] =
    "\nstatic inline CUresult @_launch(const @_kernel *kernel, const @_args *args,\n"
    "    CUstream stream, tsr_error *error) {\n";
static const char launch_end[] =
    "    tsr_call call = {values, planes, views, parameters, choices, map_room};\n"
    "    (void)args;\n"
    "    return tsr_run(report, &kernel->module, kernel->functions, &call, stream);\n"
    "}\n"
    "\nstatic inline CUresult @_unload(@_kernel *kernel) {\n"
    "    return tsr_close(&kernel->module);\n"
    "}\n";
static const char load_start[] =
    "\nstatic inline CUresult @_load(@_kernel *kernel, tsr_error *error) {\n";
static const char load_end[] =
    "    memset(kernel, 0, sizeof *kernel);\n"
    "    TSR_TRY(tsr_open(&signature, &kernel->module, kernel->functions, error));\n"
    "    kernel->target = kernel->module.target->name;\n"
    "    return CUDA_SUCCESS;\n"
    "}\n";

static const char warnings_off[] = "#ifdef __GNUC__\n"
                                   "#pragma GCC diagnostic push\n"
                                   "#pragma GCC diagnostic ignored \"-Woverlength-strings\"\n"
                                   "#ifdef __cplusplus\n"
                                   "#pragma GCC diagnostic ignored \"-Wold-style-cast\"\n"
                                   "#endif\n"
                                   "#endif\n";
static const char warnings_on[] = "\n#ifdef __GNUC__\n#pragma GCC diagnostic pop\n#endif\n";

// A kernel, and what its parts are called in C.
typedef struct Spelling {
    const Shipment *shipment;
    const Kernel *kernel;
    const char *name;
    CNames fields; // the extents, then the parameters
    CNames planes; // such as "w.scales"
} Spelling;

static const char *field_of(const Spelling *spelling, int param) {
    return spelling->fields.items[spelling->kernel->extents.count + param];
}

static Spelling spell(Arena *arena, const Shipment *shipment, const char *name) {
    const Kernel *kernel = shipment->interface->kernel;
    CNames names = {0};
    VEC_FOR (extent, &kernel->extents)
        VEC_PUSH(arena, &names, *extent);
    VEC_FOR (param, &kernel->params)
        VEC_PUSH(arena, &names, (*param)->name);
    Spelling spelling = {shipment, kernel, name, c_names(arena, &names, false)};
    VEC_FOR (plane, &shipment->planes) {
        const Param *param = plane->pointer->param;
        VEC_PUSH(arena, &spelling.planes,
                 arena_printf(arena, "%s%s", field_of(&spelling, param->index),
                              plane->pointer->name + strlen(param->name)));
    }
    return spelling;
}

static void write_template(const Spelling *spelling, const char *template, Text *out) {
    for (const char *at = template; *at; at++)
        text_append(out, *at == '@' ? spelling->name : at, *at == '@' ? strlen(spelling->name) : 1);
}

// Sets aside, or brings back, any macro that has the name of a field.
static void write_macro_guards(const Spelling *spelling, bool sets_aside, Text *out) {
    VEC_FOR (field, &spelling->fields) {
        if (!c_may_be_macro(*field))
            continue;
        text_printf(out, "#pragma %s_macro(\"%s\")\n", sets_aside ? "push" : "pop", *field);
        if (sets_aside)
            text_printf(out, "#undef %s\n", *field);
    }
}

static void write_scalar_field(const Format *format, const char *field, Text *out) {
    if (format->kind == KIND_BOOL)
        text_printf(out, "    bool %s;\n", field);
    else if (format_is_integer(format))
        text_printf(out, "    %sint%d_t %s;\n", format->kind == KIND_SIGNED ? "" : "u",
                    format->bits, field);
    else if (format->bits == 16)
        text_printf(out, "    uint16_t %s; // the bits of the %s\n", field, format->name);
    else
        text_printf(out, "    %s %s;\n", format->bits == 32 ? "float" : "double", field);
}

static void write_tensor_field(const Param *param, const char *field, Text *out) {
    Plane planes[MAX_PLANES];
    int count = tensor_planes(&param->type, planes);
    text_printf(out, "    // %s%s\n    %s", param->is_mut ? "mut " : "",
                tensor_type_string(out->arena, &param->type),
                count > 1 ? "struct { tsr_plane" : "tsr_plane");
    for (int p = 0; count > 1 && p < count; p++)
        text_printf(out, " %s%s", planes[p].name, p + 1 < count ? "," : "; }");
    text_printf(out, " %s;\n", field);
}

static int grid_count(const Shipment *shipment) {
    return (int)max_i64(shipment->interface->launches.count, 1);
}

static int most_variants(const Shipment *shipment) {
    int64_t most = 1;
    VEC_FOR (shipped, &shipment->targets)
        most = max_i64(most, shipped->variants.count);
    return (int)most;
}

static void write_types(const Spelling *spelling, Text *out) {
    const Kernel *kernel = spelling->kernel;
    write_template(spelling, "\n// Start from zeros.\ntypedef struct @_args {\n", out);
    for (int i = 0; i < kernel->extents.count; i++)
        text_printf(out, "    int64_t %s;\n", spelling->fields.items[i]);
    VEC_FOR (param, &kernel->params) {
        const char *field = field_of(spelling, (*param)->index);
        if ((*param)->is_tensor)
            write_tensor_field(*param, field, out);
        else
            write_scalar_field((*param)->type.element, field, out);
    }
    if (spelling->fields.count == 0)
        text_printf(out, "    char unused;\n");
    write_template(spelling, "} @_args;\n\ntypedef struct @_kernel {\n", out);
    text_printf(out,
                "    const char *target; // the one that was loaded\n"
                "    tsr_module module;\n"
                "    tsr_function functions[%d * TSR_ENTRIES];\n"
                "} %s_kernel;\n",
                most_variants(spelling->shipment) * grid_count(spelling->shipment), spelling->name);
}

static void write_value(const Spelling *spelling, const Term *term, Text *out) {
    if (term->kind == TERM_EXTENT)
        text_printf(out, "args->%s, ", spelling->fields.items[term->value]);
    else if (term->kind == TERM_SCALAR)
        text_printf(out, "(int64_t)args->%s, ", field_of(spelling, (int)term->value));
    else if (term->value == INT64_MIN)
        text_printf(out, "INT64_MIN, ");
    else
        text_printf(out, "%lld, ", (long long)term->value);
}

// The driver takes an extent's low bytes, which come first on every host that CUDA runs on.
static void write_parameter(const Spelling *spelling, const Argument *argument, Text *out) {
    text_printf(out, "        ");
    if (argument->kind == ARGUMENT_EXTENT)
        text_printf(out, "&values[%d],\n", argument->dimension);
    else if (argument->kind == ARGUMENT_SCALAR)
        text_printf(out, "&args->%s,\n", field_of(spelling, argument->param->index));
    else
        text_printf(out, "&views[%d].%s,\n",
                    shipment_plane(spelling->shipment, argument->param, argument->plane),
                    argument->kind == ARGUMENT_POINTER
                        ? "address"
                        : arena_printf(out->arena, "strides[%d]", argument->dimension));
}

static int most_maps(const Shipment *shipment) {
    int64_t most = 0;
    VEC_FOR (shipped, &shipment->targets)
        VEC_FOR (variant, &shipped->variants)
            VEC_FOR (launch, &variant->interface->launches)
                most = max_i64(most, max_i64(launch->fast.maps.count, launch->general.maps.count));
    return (int)most;
}

// Each list ends in a spare item, because C has no empty ones.
static void write_launch(const Spelling *spelling, Text *out) {
    const Shipment *shipment = spelling->shipment;
    write_template(spelling, launch_start, out);
    text_printf(out, "    tsr_report report = {\"%s\", error};\n    int64_t values[] = {",
                spelling->kernel->name);
    VEC_FOR (term, &shipment->formulas.terms)
        write_value(spelling, term, out);
    text_printf(out, "0};\n    const tsr_plane *planes[] = {\n");
    VEC_FOR (plane, &spelling->planes)
        text_printf(out, "        &args->%s,\n", *plane);
    int room = most_maps(shipment) + 1;
    text_printf(
        out, "        NULL};\n    tsr_view views[%d];\n    const void *parameters[%d] = {\n",
        (int)max_i64(shipment->planes.count, 1), shipment->interface->arguments.count + room);
    VEC_FOR (argument, &shipment->interface->arguments)
        write_parameter(spelling, argument, out);
    text_printf(out,
                "        NULL};\n    tsr_choice choices[%d];\n"
                "    unsigned char map_room[%d * sizeof(CUtensorMap)];\n",
                grid_count(shipment), room);
    write_template(spelling, launch_end, out);
}

// It names include guards, which need only tell different texts apart.
static unsigned long long fingerprint(const char *text) {
    return hash_bytes(0, text, strlen(text));
}

static void write_runtime(Text *out) {
    unsigned long long version = fingerprint(runtime);
    text_printf(
        out,
        "\n#ifndef TSR_RUNTIME\n#define TSR_RUNTIME %#llxu\n%s\n#elif TSR_RUNTIME != %#llxu\n"
        "#error \"headers from different releases of tensorc cannot share a file\"\n"
        "#endif\n",
        version, runtime, version);
}

static void write_kernels(const Spelling *spellings, int count, Text *out) {
    for (const Spelling *spelling = spellings; spelling < spellings + count; spelling++) {
        text_printf(out, "\n// ---- kernel %s\n", spelling->kernel->name);
        write_macro_guards(spelling, true, out);
        write_types(spelling, out);
        write_template(spelling, declarations, out);
        write_launch(spelling, out);
        write_macro_guards(spelling, false, out);
    }
    text_printf(out, "\n// ---- code and tables\n");
    for (const Spelling *spelling = spellings; spelling < spellings + count; spelling++) {
        write_template(spelling, load_start, out);
        header_write_tables(spelling->shipment, spelling->planes.items, out);
        write_template(spelling, load_end, out);
    }
}

void header_write(const Shipments *shipments, const char *file_name, const char *prefix,
                  Text *out) {
    Arena *arena = out->arena;
    CNames names = {0};
    VEC_FOR (shipment, shipments)
        VEC_PUSH(arena, &names,
                 arena_printf(arena, "%s%s", prefix, shipment->interface->kernel->name));
    names = c_names(arena, &names, true);
    Spelling *spellings = ARENA_ARRAY(arena, Spelling, shipments->count);
    text_printf(out, "// Written by tensorc " TENSORC_VERSION " from ");
    c_write_string(file_name, strlen(file_name), out);
    text_printf(out,
                ", for %s.\n// It needs only cuda.h and the driver. Search for \"---- kernel\" "
                "to find the arguments of:\n",
                shipment_target_names(arena, shipments->items));
    for (int i = 0; i < shipments->count; i++) {
        spellings[i] = spell(arena, &shipments->items[i], names.items[i]);
        write_template(&spellings[i], "//     @_load, @_launch, @_unload\n", out);
    }
    Text body = {arena};
    write_runtime(&body);
    write_kernels(spellings, shipments->count, &body);
    unsigned long long guard = fingerprint(text_string(&body));
    text_printf(out, "#ifndef TSR_HEADER_%llX\n#define TSR_HEADER_%llX\n%s%s%s#endif\n", guard,
                guard, warnings_off, text_string(&body), warnings_on);
}
