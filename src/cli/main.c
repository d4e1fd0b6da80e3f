// The table of commands, and the way to the one that is asked for.
#include "cli/tables.h"

#include <malloc.h>
#include <string.h>
#include <unistd.h>

static Status command_generate(Request *request) {
    static void (*const writers[])(Text *) = {help_man_page, complete_for_bash, complete_for_zsh,
                                              complete_for_fish};
    int choice;
    Status status =
        choose(request, "what to generate", request->command->operand, request->file, &choice);
    if (status != STATUS_SUCCESS)
        return status;
    const char *path = request->output ? request->output : "-";
    claim_output(request, path, NULL, NULL);
    Text text = {request->arena};
    writers[choice - 1](&text);
    return deliver(path, &text);
}

const Command commands[] = {
    {"check", COMMAND_CHECK, "FILE", "report a file's mistakes, and build nothing",
     "  tensorc check linear.tsr --target sm_86\n"
     "  tensorc check linear.tsr --format json\n",
     command_check},
    {"build", COMMAND_BUILD, "FILE",
     "compile to PTX, machine code, a C header or a manifest; `tensorc FILE` does the same",
     "  tensorc build linear.tsr --target sm_89 -D K=4096 -o linear.ptx\n"
     "  tensorc build linear.tsr --target sm_89,sm_90a,sm_100a --emit header\n"
     "  tensorc build linear.tsr --target all --emit fatbin --line-info\n"
     "  tensorc build linear.tsr --target all --emit manifest --depfile linear.d\n",
     command_build},
    {"run", COMMAND_RUN, "FILE", "run a kernel in the simulator or on a GPU, and check its results",
     "  tensorc run linear.tsr --random --extent M=129 --verify\n"
     "  tensorc run linear.tsr --in x=x.npy --in w=model.safetensors:layer.0.proj --out y=y.npy\n",
     command_run},
    {"bench", COMMAND_BENCH, "FILE", "time a kernel on a GPU",
     "  tensorc bench linear.tsr --random --extent M=16 --extent N=4096 --extent K=4096\n",
     command_bench},
    {"tune", COMMAND_TUNE, "FILE", "search a kernel's consts and open clauses, for given extents",
     "  tensorc tune gemm.tsr --extent M=1,16,256,4096 --extent N=4096 --extent K=4096\n"
     "  tensorc tune gemm.tsr -D M=64 -D N=4096 -D K=4096 --try BN=32,64,128 --on model\n",
     command_tune},
    {"explain", COMMAND_EXPLAIN, "FILE|CODE",
     "show each memory's bytes and each operand's path, or a diagnostic's page",
     "  tensorc explain linear.tsr\n"
     "  tensorc explain linear.tsr --target sm_90a --format html -o linear.html\n"
     "  tensorc explain E6009\n",
     command_explain},
    {"fmt", COMMAND_FMT, "FILE...",
     "rewrite files or folders in the one style; - filters standard input",
     "  tensorc fmt linear.tsr\n"
     "  tensorc fmt --check kernels/*.tsr\n",
     command_fmt},
    {"lsp", COMMAND_LSP, "", "serve an editor, by the Language Server Protocol",
     "  tensorc lsp --target sm_90a\n", command_lsp},
    {"convert", COMMAND_CONVERT, "FILE",
     "write a model, or one parameter, in the planes that kernels take",
     "  tensorc convert MODEL --list\n"
     "  tensorc convert MODEL -o packed --type NVFP4\n"
     "  tensorc convert linear.tsr --in w=model.safetensors:layer.0.proj --out w=w.safetensors\n",
     command_convert},
    {"sim", COMMAND_SIM, "CASE", "run any PTX from a launch description, and compare",
     "  tensorc sim case.json --stats\n", command_sim},
    {"generate", COMMAND_GENERATE, "man|bash|zsh|fish",
     "print the man page, or a shell's completions",
     "  tensorc generate bash -o tensorc.bash\n"
     "  tensorc generate man -o tensorc.1\n",
     command_generate},
    {NULL, COMMAND_CHECK},
};

static const Command *command_named(const char *name) {
    COMMAND_FOR (command)
        if (strcmp(command->name, name) == 0)
            return command;
    return NULL;
}

// The overview, for NULL.
static Status print_help(Arena *arena, const Command *command) {
    Text text = {arena};
    if (command)
        help_command(command, &text);
    else
        help_overview(&text);
    return deliver("-", &text);
}

static Status print_version(Arena *arena) {
    Text text = {arena};
    text_printf(&text, "tensorc %s\n", TENSORC_VERSION);
    return deliver("-", &text);
}

static bool is_any_of(const char *word, const char *first, const char *second) {
    return strcmp(word, first) == 0 || strcmp(word, second) == 0;
}

static Status unknown_command(const Request *request, const char *name) {
    Names names = {0};
    COMMAND_FOR (command)
        VEC_PUSH(request->arena, &names, command->name);
    return misuse(request, "'%s' is neither a command nor a file%s", name,
                  suggestion(request->arena, name, &names));
}

// Each plan, and each edit, frees what the last one built. If that went back to the system,
// faulting it in again would take as long as checking does.
static void keep_freed_memory(void) {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

static Status dispatch(Arena *arena, int count, char *const *arguments) {
    Request request = {arena};
    if (count == 0)
        return misuse(&request, "no command or file was given");
    const char *first = arguments[0];
    if (is_any_of(first, "--help", "-h") || strcmp(first, "help") == 0)
        return print_help(arena, count > 1 ? command_named(arguments[1]) : NULL);
    if (is_any_of(first, "--version", "-V"))
        return print_version(arena);
    request.command = command_named(first);
    int skipped = request.command != NULL;
    if (!request.command && first[0] != '-' && !strpbrk(first, "./") && access(first, F_OK) != 0)
        return unknown_command(&request, first);
    if (!request.command)
        request.command = command_named("build");
    Status status = options_parse(&request, count - skipped, arguments + skipped);
    if (status != STATUS_SUCCESS)
        return status;
    if (request.help)
        return print_help(arena, request.command);
    keep_freed_memory();
    guard_request(&request);
    return request.command->run(&request);
}

int main(int count, char **arguments) {
    Arena arena = {0};
    Status status = dispatch(&arena, count - 1, arguments + 1);
    arena_free(&arena);
    return (int)status;
}
