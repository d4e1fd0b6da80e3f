// The table of options, and the parser that it drives.
#include "cli/tables.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHECKING = COMMAND_CHECK | COMMAND_EXPLAIN,
    RUNNING = COMMAND_RUN | COMMAND_BENCH,
    SIMULATING = COMMAND_RUN | COMMAND_SIM,
    LOADING = RUNNING | COMMAND_CONVERT,
    COMPILING = CHECKING | LOADING | COMMAND_BUILD,
};

#define FIELD(kind, name) OPTION_##kind, offsetof(Request, name)

// A choice's words follow the order of Choice, RowLayout and Recipe.
// clang-format off
const Option options[] = {
    {"--format",   "text|json|sarif",      FIELD(CHOICE, format),        COMMAND_CHECK, "how to print (default: text)"},
    {"--format",   "text|json|html",       FIELD(CHOICE, format),        COMMAND_EXPLAIN, "how to print (default: text)"},
    {"-o",         "OUT",                  FIELD(STRING, output),        COMMAND_EXPLAIN | COMMAND_GENERATE, "where to (default: standard output)"},
    {"--assemble", NULL,                   FIELD(FLAG, assemble),        COMMAND_EXPLAIN, "with --format html: ask ptxas how many registers a thread takes"},
    {"--extent",   "NAME=VALUE",           FIELD(SETTING, extents),      COMMAND_EXPLAIN, "also model each launch at this extent, or at this range of a loop's window"},
    {"--check",    NULL,                   FIELD(FLAG, check),           COMMAND_FMT,   "change nothing, and fail if a file is not in the style"},
    {"--stdio",    NULL,                   FIELD(FLAG, stdio),           COMMAND_LSP,   "accepted for clients that pass it; there is no other channel"},
    {"--clientProcessId", "PID",           FIELD(STRING, client_process), COMMAND_LSP,  "stop when this process, the editor, ends"},
    {"--emit",     "ptx|mlir|llvm|cubin|fatbin|manifest|header|ir", FIELD(CHOICE, emit),          COMMAND_BUILD, "what to write (default: ptx)"},
    {"-o",         "OUT",                  FIELD(STRING, output),        COMMAND_BUILD, "where to; - is standard output (default: FILE's stem, here)"},
    {"--target",   "GPU,...",              FIELD(LIST, targets),         COMMAND_BUILD, "such as sm_89,sm_90a, or all (default: the file's, or sm_80)"},
    {"--print-after", "PASS",              FIELD(STRING, print_after),   COMMAND_BUILD, "--emit ir, as it stands after that pass"},
    {"--depfile",  "FILE",                 FIELD(STRING, depfile),       COMMAND_BUILD, "also write a Make rule that lists the imported files"},
    {"--line-info", NULL,                  FIELD(FLAG, line_info),       COMMAND_BUILD, "let profilers show the .tsr lines"},
    {"--prefix",   "WORD",                 FIELD(STRING, prefix),        COMMAND_BUILD, "put this before each name in a header"},
    {"--assemble", NULL,                   FIELD(FLAG, assemble),        COMMAND_BUILD, "embed machine code in a header, beside the PTX"},
    {"--ptxas",    "FILE",                 FIELD(STRING, ptxas),         COMMAND_BUILD | COMMAND_EXPLAIN | COMMAND_TUNE, "the assembler (default: from PATH or the CUDA toolkit)"},
    {"--in",       "NAME=SOURCE",          FIELD(SETTING, inputs),       LOADING | COMMAND_TUNE, "a number, FILE.npy, FILE.npz[:NAME], or FILE.safetensors[:LAYER]"},
    {"--out",      "NAME=FILE",            FIELD(SETTING, outputs),      COMMAND_RUN | COMMAND_CONVERT, "write a tensor to FILE.npy or FILE.safetensors"},
    {"-o",         "DIR",                  FIELD(STRING, output),        COMMAND_CONVERT, "write all of the model FILE to this new folder"},
    {"--list",     NULL,                   FIELD(FLAG, lists),           COMMAND_CONVERT, "print the tensors of the model FILE, with their types"},
    {"--type",     "TYPE",                 FIELD(STRING, type),          COMMAND_CONVERT, "bring a model's layers to this type, such as NVFP4"},
    {"--layers",   "PATTERN,...",          FIELD(LIST, layers),          COMMAND_CONVERT, "the tensors that take --type (default: *_proj.weight)"},
    {"--random",   NULL,                   FIELD(FLAG, random),          RUNNING,       "fill the inputs that are not given"},
    {"--seed",     "N",                    FIELD(STRING, seed),          RUNNING | COMMAND_TUNE, "for --random (default: 0)"},
    {"--extent",   "NAME=VALUE",           FIELD(SETTING, extents),      RUNNING,       "set an extent at run time"},
    {"--verify",   NULL,                   FIELD(FLAG, verify),          COMMAND_RUN,   "compare every output with the reference evaluator"},
    {"--expect",   "NAME=SOURCE",          FIELD(SETTING, expectations), COMMAND_RUN,   "compare an output with an array"},
    {"--on",       "sim|gpu|reference|both", FIELD(CHOICE, on),            COMMAND_RUN,   "what runs the kernel; both compares a GPU with sim (default: sim)"},
    {"--layout",   "dense|aligned|offset", FIELD(CHOICE, layout),        RUNNING | COMMAND_TUNE, "how rows lie in memory, which picks the entry"},
    {"--recipe",   "amax|round_up|floor",  FIELD(CHOICE, recipe),        LOADING,       "how float inputs get their block scales"},
    {"--stats",    NULL,                   FIELD(FLAG, stats),           SIMULATING,    "print what the simulator counted"},
    {"--profile",  NULL,                   FIELD(FLAG, profile),         SIMULATING,    "print instructions, bank conflicts and sectors by source line"},
    {"--format",   "text|json",            FIELD(CHOICE, format),        SIMULATING,    "of --profile (default: text)"},
    {"--schedule", "SEED",                 FIELD(STRING, schedule),      SIMULATING,    "shuffle the order of warps, and delay asynchronous completions"},
    {"--sms",      "N",                    FIELD(STRING, sms),           COMMAND_RUN,   "pick variants and split loops as for a GPU of this many multiprocessors"},
    {"--blocks",   "[LAUNCH:]N,N-N,last",     FIELD(STRING, blocks),        COMMAND_RUN,   "simulate only these blocks, over sparse memory"},
    {"--uninitialized", NULL,              FIELD(FLAG, uninitialized),   COMMAND_RUN,   "refuse to read a `mut` tensor that no --in gives before it is written"},
    {"--ptx",      "FILE",                 FIELD(STRING, ptx),           COMMAND_RUN,   "run this PTX in place of the compiler's"},
    {"--save-case", "DIR",                 FIELD(STRING, save_case),     COMMAND_RUN,   "write the launches, their inputs and the simulator's results"},
    {"--repeats",  "N",                    FIELD(STRING, repeats),       COMMAND_BENCH, "how many rounds to time (default: 50)"},
    {"--describe", "DIR",                  FIELD(STRING, describe),      COMMAND_BENCH, "only write the launches, to be timed elsewhere"},
    {"--extent",   "NAME=VALUE,...",       FIELD(SETTING, extents),      COMMAND_TUNE,  "the sizes to tune for; one extent may have several"},
    {"--try",      "NAME=VALUE,...",       FIELD(SETTING, tries),        COMMAND_TUNE,  "the values to search for a const or an open clause"},
    {"--on",       "gpu|model",            FIELD(CHOICE, on),            COMMAND_TUNE,  "what ranks the candidates (default: a GPU, if there is one)"},
    {"--budget",   "N",                    FIELD(STRING, budget),        COMMAND_TUNE,  "how many candidates to plan (default: 2000)"},
    {"--top",      "N",                    FIELD(STRING, top),           COMMAND_TUNE,  "how many of the model's best to time or assemble, for each size (default: 40)"},
    {"--repeats",  "N",                    FIELD(STRING, repeats),       COMMAND_TUNE,  "how many rounds to time for each candidate (default: 10)"},
    {"--times",    "FILE",                 FIELD(STRING, times),         COMMAND_TUNE,  "write each candidate's measured and modelled time, as CSV"},
    {"-o",         "OUT",                  FIELD(STRING, output),        COMMAND_TUNE,  "where to; - is standard output (default: STEM.tuning.json, here)"},
    {"--tuning",   "FILE,...",             FIELD(LIST, tunings),         COMMAND_BUILD, "use what `tensorc tune` found"},
    {"--target",   "GPU",                  FIELD(STRING, target),        CHECKING | LOADING | COMMAND_LSP | COMMAND_TUNE, "such as sm_89 (default: the file's, or sm_80)"},
    {"--kernel",   "NAME",                 FIELD(STRING, kernel),        COMPILING | COMMAND_TUNE, "only this kernel"},
    {"-D",         "NAME=VALUE",           FIELD(SETTING, defines),      COMPILING | COMMAND_TUNE, "override a const, or fix an extent at compile time"},
    {"--capacity", "MEMORY=BYTES",         FIELD(SETTING, capacities),   COMPILING | COMMAND_TUNE, "such as global=8MiB or shared=65536"},
    {"--aligned",  NULL,                   FIELD(FLAG, aligned),         COMPILING | COMMAND_TUNE, "promise aligned inputs, and drop the general entry"},
    {"--help",     NULL,                   FIELD(FLAG, help),            ~0U,           "print this"},
    {NULL},
};
// clang-format on

const Option *option_from(const Option *option, const Command *command) {
    while (option->name && !(option->commands & command->bit))
        option++;
    return option;
}

Names split_words(Arena *arena, const char *text, char separator) {
    Names words = {0};
    char *rest = arena_printf(arena, "%s", text);
    for (const char *word; (word = strsep(&rest, (char[]){separator, '\0'}));)
        VEC_PUSH(arena, &words, word);
    return words;
}

const char *setting_named(const Settings *settings, const char *name) {
    for (int i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].name, name) == 0)
            return settings->items[i].value;
    return NULL;
}

bool parse_count(const char *text, uint64_t limit, uint64_t *count) {
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return *text && text[strspn(text, "0123456789")] == '\0' && errno == 0 && *count <= limit;
}

Status read_count(const Request *request, const char *option, const char *text, int most,
                  int *count) {
    uint64_t number = (uint64_t)*count;
    if (text && (!parse_count(text, (uint64_t)most, &number) || !number))
        return misuse(request, "%s takes a whole number from 1 to %d, not '%s'", option, most,
                      text);
    *count = (int)number;
    return STATUS_SUCCESS;
}

Status choose(const Request *request, const char *what, const char *choices, const char *value,
              int *choice) {
    Names words = split_words(request->arena, choices, '|');
    for (*choice = 1; *choice <= words.count; ++*choice)
        if (strcmp(words.items[*choice - 1], value) == 0)
            return STATUS_SUCCESS;
    return misuse(request, "%s cannot be '%s'%s", what, value,
                  suggestion(request->arena, value, &words));
}

static Status add_setting(const Request *request, const Option *option, const char *text,
                          Settings *settings) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return misuse(request, "%s takes %s, not '%s'", option->name, option->value, text);
    Setting setting = {arena_strndup(request->arena, text, (size_t)(equals - text)), equals + 1};
    if (settings != &request->outputs && setting_named(settings, setting.name))
        return misuse(request, "%s gives '%s' twice", option->name, setting.name);
    VEC_PUSH(request->arena, settings, setting);
    return STATUS_SUCCESS;
}

static Status add_words(const Request *request, const Option *option, const char *text,
                        Names *words) {
    Names given = split_words(request->arena, text, ',');
    VEC_FOR (word, &given) {
        if (!**word)
            return misuse(request, "%s takes %s, not '%s'", option->name, option->value, text);
        VEC_PUSH(request->arena, words, *word);
    }
    return STATUS_SUCCESS;
}

static Status apply(Request *request, const Option *option, const char *value) {
    void *field = (char *)request + option->field;
    if (!(option->commands & request->command->bit))
        return misuse(request, "`tensorc %s` does not take %s", request->command->name,
                      option->name);
    if (option->kind == OPTION_FLAG) {
        *(bool *)field = true;
        return value ? misuse(request, "%s takes no value", option->name) : STATUS_SUCCESS;
    }
    if (!value || !*value)
        return misuse(request, "%s needs a value: %s", option->name, option->value);
    if (option->kind == OPTION_CHOICE)
        return choose(request, option->name, option->value, value, field);
    if (option->kind == OPTION_SETTING)
        return add_setting(request, option, value, field);
    if (option->kind == OPTION_LIST)
        return add_words(request, option, value, field);
    *(const char **)field = value;
    return STATUS_SUCCESS;
}

// Sets `*value` if the argument carries one, as --emit=mlir and -DK=64 do.
// Of the rows with one name, it takes the command's own.
static const Option *match_option(CommandBit command, const char *argument, const char **value) {
    const Option *found = NULL;
    for (const Option *option = options; option->name; option++) {
        size_t length = strlen(option->name);
        bool is_long = option->name[1] == '-';
        if (strncmp(argument, option->name, length) != 0)
            continue;
        const char *rest = argument + length;
        if (is_long && *rest && *rest != '=')
            continue;
        *value = *rest ? rest + is_long : NULL;
        if (!found || option->commands & command)
            found = option;
    }
    return found;
}

static Status unknown_option(const Request *request, const char *argument) {
    Names names = {0};
    OPTION_FOR (option, request->command)
        VEC_PUSH(request->arena, &names, option->name);
    const char *name = arena_strndup(request->arena, argument, strcspn(argument, "="));
    return misuse(request, "there is no option %s%s", name,
                  suggestion(request->arena, name, &names));
}

Status options_parse(Request *request, int count, char *const *arguments) {
    bool options_ended = false;
    for (int i = 0; i < count; i++) {
        const char *argument = strcmp(arguments[i], "-h") == 0 ? "--help" : arguments[i],
                   *value = NULL;
        bool takes_several = request->command->bit == COMMAND_FMT;
        if (options_ended || argument[0] != '-' || (takes_several && !argument[1])) {
            VEC_PUSH(request->arena, &request->files, arguments[i]);
            if (!*request->command->operand)
                return misuse(request, "`tensorc %s` takes no file", request->command->name);
            if (request->file && !takes_several)
                return misuse(request, "one file is expected, but there are '%s' and '%s'",
                              request->file, arguments[i]);
            request->file = arguments[i];
            continue;
        }
        options_ended = strcmp(argument, "--") == 0;
        if (options_ended)
            continue;
        const Option *option = match_option(request->command->bit, argument, &value);
        if (!option)
            return unknown_option(request, argument);
        if (!value && option->kind != OPTION_FLAG && i + 1 < count)
            value = arguments[++i];
        Status status = apply(request, option, value);
        if (status != STATUS_SUCCESS)
            return status;
    }
    if (!request->file && !request->help && *request->command->operand)
        return misuse(request, "`tensorc %s` needs %s", request->command->name,
                      request->command->operand);
    return STATUS_SUCCESS;
}
