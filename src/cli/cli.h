// The command line: what was asked, and the commands that do it.
#pragma once

#include "choose/choose.h"
#include "codegen/codegen.h"
#include "data/files/files.h"
#include "run/launch_gpu.h"
#include "sema/sema.h"
#include "ship/shipment.h"
#include "support/guard.h"

typedef enum Status {
    STATUS_SUCCESS,
    STATUS_FAULT, // in the program, the data or the result
    STATUS_USAGE,
} Status;

// One bit each, so that an option can list the commands that take it.
typedef enum CommandBit {
    COMMAND_CHECK = 1 << 0,
    COMMAND_BUILD = 1 << 1,
    COMMAND_RUN = 1 << 2,
    COMMAND_EXPLAIN = 1 << 3,
    COMMAND_SIM = 1 << 4,
    COMMAND_CONVERT = 1 << 5,
    COMMAND_BENCH = 1 << 6,
    COMMAND_FMT = 1 << 7,
    COMMAND_LSP = 1 << 8,
    COMMAND_GENERATE = 1 << 9,
    COMMAND_TUNE = 1 << 10,
} CommandBit;

// NAME=VALUE
typedef struct Setting {
    const char *name, *value;
} Setting;

typedef Vec(Setting) Settings;
typedef Vec(const char *) Names;

// An option that offers a list of words holds the place of the one chosen, from 1; else 0.
typedef enum Choice {
    FORMAT_TEXT = 1,
    FORMAT_JSON = 2,
    FORMAT_SARIF = 3, // of check
    FORMAT_HTML = 3,  // of explain
    ON_SIMULATOR = 1,
    ON_GPU = 2,
    ON_REFERENCE = 3,
    ON_BOTH = 4,   // a GPU, and then the simulator
    JUDGE_GPU = 1, // of tune's --on
    JUDGE_MODEL = 2,
    OUTPUT_PTX = 1,
    OUTPUT_MLIR = 2,
    OUTPUT_LLVM = 3,
    OUTPUT_CUBIN = 4,
    OUTPUT_FATBIN = 5,
    OUTPUT_MANIFEST = 6,
    OUTPUT_HEADER = 7,
    OUTPUT_IR = 8,
} Choice;

typedef struct Request Request;

typedef struct Command {
    const char *name;
    CommandBit bit;
    const char *operand, *summary, *examples;
    Status (*run)(Request *request);
} Command;

struct Request {
    Arena *arena;
    const Command *command;
    const char *file;
    Names files; // all of them, for a command that takes several
    const char *target, *kernel, *output, *seed, *repeats, *save_case, *describe;
    const char *ptx, *schedule, *sms, *blocks, *client_process;
    const char *print_after, *depfile, *prefix, *ptxas, *budget, *top, *times;
    const char *type;
    Names tunings, layers;
    Names targets; // of build, which takes several
    Settings defines, capacities, inputs, outputs, expectations, extents, tries;
    int format, emit, on, layout, recipe;
    bool aligned, random, verify, stats, profile, uninitialized, check, stdio, line_info, assemble,
        lists, help;
};

// messages.c. The first two print to standard error, and return the status to exit with.
Status fault(const char *format, ...) PRINTF_LIKE(1, 2);
Status misuse(const Request *request, const char *format, ...) PRINTF_LIKE(2, 3);
// Writes all of `text` to a file, or to standard output for "-".
Status deliver(const char *path, const Text *text);

typedef struct OutputText {
    const char *path; // NULL for one that was not asked for
    const Text *text;
} OutputText;

// Replaces all of the files, in order, or none.
Status deliver_all(Arena *arena, const OutputText *files, int count);

// "; did you mean 'X'?" if one is close to `name`, else "; choose from X, Y", or "" for none.
const char *suggestion(Arena *arena, const char *name, const Names *candidates);

// options.c
Status options_parse(Request *request, int count, char *const *arguments);
// The value of the setting, or NULL.
const char *setting_named(const Settings *settings, const char *name);
// Reads a whole decimal number of at most `limit`.
bool parse_count(const char *text, uint64_t limit, uint64_t *count);
// Reads an option's number from 1 to `most`. `*count` stays as it is if `text` is NULL.
Status read_count(const Request *request, const char *option, const char *text, int most,
                  int *count);
// Empty words are kept.
Names split_words(Arena *arena, const char *text, char separator);

// compile.c
typedef struct KernelVariants {
    ChosenVariants chosen;
    VariantPlans plans;
} KernelVariants;

typedef struct Compilation {
    const Program *program;
    Vec(const Kernel *) kernels; // all of them, or the one that --kernel names
    Vec(const Plan *) plans;     // for each, that of its last variant, until a call chooses another
    Vec(KernelVariants) variants;
} Compilation;

// Puts a variant of each launch in the place of the kernel of that index, and of its plan.
void take_variants(Arena *arena, Compilation *compilation, int kernel, const int *taken);
// The same for those that the launcher takes for a call of the only kernel. The GPU need not be
// open.
void take_variants_for(const Request *request, const Gpu *gpu, Compilation *compilation,
                       Call *call);

// NULL without --target.
Status read_target(const Request *request, const Target **target);
// What follows `std.` in an operand that names a file of the standard library, or else NULL.
const char *standard_name(const char *file);
// Checks the file, and prints its diagnostics.
Status compile(const Request *request, bool with_plans, Compilation *compilation);
// Likewise, for a command that needs a kernel.
Status compile_some(const Request *request, bool with_plans, Compilation *compilation);
// Likewise, for a command that works on one kernel.
Status compile_one(const Request *request, bool with_plan, Compilation *compilation);
Status command_check(Request *request);

// build.c, explain.c, fmt.c, lsp.c, tune.c
Status command_build(Request *request);
Status command_explain(Request *request);
Status command_fmt(Request *request);
Status command_lsp(Request *request);
Status command_tune(Request *request);

// destinations.c
const char *file_name(const char *path);
// From the last dot of the file's name, or else the path's end.
const char *extension_of(const char *path);
// The file's stem with that extension, in the current folder.
const char *default_output(const Request *request, const char *extension);
// Starts the guard, and tells it the files that the options name.
void guard_request(const Request *request);
// For the output of a command that takes -o. Unless that names it, `is_own` must know an old file.
void claim_output(const Request *request, const char *path, Recognizer *is_own,
                  const void *context);
// The context is the value of the document's "format".
Recognizer is_json_of_format;

// inputs.c
// What NAME or NAME.PLANE stands for.
typedef struct Part {
    const Param *param;
    bool is_plane;
    PlaneRole role;
} Part;

Status part_named(const Request *request, const Kernel *kernel, const char *option,
                  const char *name, Part *part);
// Gives the call its extents and tensors. Unless `needs_all`, parameters may be left without one.
Status bind_inputs(const Request *request, bool needs_all, Call *call);

// outputs.c
// Both arrays have an item for each --out.
typedef struct Outputs {
    Part *parts;
    Output *files;
} Outputs;

Status read_outputs(const Request *request, const Kernel *kernel, Outputs *outputs);
Status write_outputs(const Request *request, const Outputs *outputs, const Call *call);
Status command_convert(Request *request);

// models.c
Status convert_model(const Request *request);

// gpu.c
enum { MAX_REPEATS = 10000 };

// Also makes the GPU's target the request's, unless that has one.
Status open_gpu(Request *request, Gpu *gpu);
Status command_bench(Request *request);

// run.c
// "linear<M=5, N=96>: "
void report_call(const Call *call, Text *report);
void report_dispatch(const Dispatch *dispatch, Text *report);
Status command_run(Request *request);

// simulation.c
Status command_sim(Request *request);
