// --help, and the man page.
#include "cli/tables.h"

#include <string.h>

enum { OPTION_COLUMN = 31 };

static const char purpose[] = "compiles quantized tile kernels (.tsr) to NVIDIA PTX";
static const char exit_status[] =
    "The exit status is 0 for success, 1 for a fault in the program, data or result, and 2 for "
    "wrong usage.";

// clang-format off
static const struct {
    const char *name, *meaning;
} environment[] = {
    {"NO_COLOR",             "If set, diagnostics have no colour."},
    {"CUDA_HOME",            "Where to look for bin/ptxas, after PATH."},
    {"CUDA_VISIBLE_DEVICES", "run --on gpu and bench take the first device that this leaves."},
    {"TENSORC_DEVICES",      "The GPUs that the stand-in driver poses as, such as sm_80,sm_90a."},
    {"TMPDIR",               "Where ptxas works."},
};
// clang-format on

static const char *joined(Arena *arena, const char *word, const char *next) {
    return next && *next ? arena_printf(arena, "%s %s", word, next) : word;
}

void help_overview(Text *out) {
    text_printf(out, "tensorc %s.\n\nUsage: tensorc COMMAND FILE [OPTION]...\n\nCommands:\n",
                purpose);
    COMMAND_FOR (command)
        text_printf(out, "  %-10s%s\n", command->name, command->summary);
    text_printf(out, "\nExamples:\n");
    COMMAND_FOR (command)
        text_append(out, command->examples, strcspn(command->examples, "\n") + 1);
    text_printf(out,
                "\n`tensorc COMMAND --help` lists a command's options and more examples, and "
                "`tensorc --version` gives the version.\n%s\n",
                exit_status);
}

void help_command(const Command *command, Text *out) {
    text_printf(out, "Usage: tensorc %s [OPTION]...\n  %s\n\nOptions:\n",
                joined(out->arena, command->name, command->operand), command->summary);
    OPTION_FOR (option, command) {
        const char *usage = joined(out->arena, option->name, option->value);
        if (strlen(usage) >= OPTION_COLUMN) {
            text_printf(out, "  %s\n", usage);
            usage = "";
        }
        text_printf(out, "  %-*s%s\n", OPTION_COLUMN, usage, option->help);
    }
    text_printf(out, "\nExamples:\n%s", command->examples);
}

// Plain text for roff, in which a hyphen and the quotes would be typeset, and a dot opens a
// request.
static const char *roff(Arena *arena, const char *plain) {
    static const char *const escapes[] = {
        ['-'] = "\\-", ['\\'] = "\\e", ['\''] = "\\(aq", ['`'] = "\\(ga", ['~'] = "\\(ti"};
    Text text = {arena};
    for (const char *at = plain; *at; at++) {
        unsigned char letter = (unsigned char)*at;
        if (letter == '.' && (at == plain || at[-1] == '\n'))
            text_printf(&text, "\\&");
        if (letter < COUNT_OF(escapes) && escapes[letter])
            text_printf(&text, "%s", escapes[letter]);
        else
            text_append(&text, at, 1);
    }
    return text_string(&text);
}

static void describe_in_roff(const Command *command, Text *out) {
    Arena *arena = out->arena;
    text_printf(out, ".SS \"tensorc %s\"\n%s\n",
                roff(arena, joined(arena, command->name, command->operand)),
                roff(arena, command->summary));
    OPTION_FOR (option, command)
        if (strcmp(option->name, "--help") != 0)
            text_printf(out, ".TP\n\\fB%s\\fR%s%s%s\n%s\n", roff(arena, option->name),
                        option->value ? " \\fI" : "",
                        option->value ? roff(arena, option->value) : "",
                        option->value ? "\\fR" : "", roff(arena, option->help));
    text_printf(out, ".PP\nExamples:\n.EX\n%s.EE\n", roff(arena, command->examples));
}

// It has no date, so that it is the same in every build.
void help_man_page(Text *out) {
    Arena *arena = out->arena;
    text_printf(
        out,
        ".TH TENSORC 1 \"\" \"tensorc " TENSORC_VERSION "\" \"User Commands\"\n.nh\n.ad l\n"
        ".SH NAME\ntensorc \\- %s\n.SH SYNOPSIS\n"
        "\\fBtensorc\\fR \\fICOMMAND FILE\\fR [\\fIOPTION\\fR]...\n.br\n"
        "\\fBtensorc\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n.br\n"
        "\\fBtensorc \\-\\-version\\fR\n.SH DESCRIPTION\n"
        "A kernel's types carry its quantization, and its loops say how the problem is cut.\n"
        "A simulator and a reference evaluator run it without a GPU.\n.PP\nThe targets are",
        purpose);
    for (int i = 0; i < TARGET_COUNT; i++)
        text_printf(out, " %s%s", targets[i].name, i + 1 < TARGET_COUNT ? "," : ".\n");
    text_printf(out, ".SH COMMANDS\n");
    COMMAND_FOR (command)
        describe_in_roff(command, out);
    text_printf(out, ".SH \"EXIT STATUS\"\n%s\n.SH ENVIRONMENT\n", exit_status);
    for (size_t i = 0; i < COUNT_OF(environment); i++)
        text_printf(out, ".TP\n.B %s\n%s\n", environment[i].name,
                    roff(arena, environment[i].meaning));
    text_printf(out, ".SH \"SEE ALSO\"\nThe pages in tensorc's docs folder, starting with "
                     "tutorial.md.\n");
}
