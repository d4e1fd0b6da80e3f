// The tables of commands and options. Parsing, help, the man page and completions all read them.
#pragma once

#include "cli/cli.h"

// The type of the option's field in Request.
typedef enum OptionKind {
    OPTION_FLAG,    // bool
    OPTION_STRING,  // const char *
    OPTION_CHOICE,  // int: which of the words of `value`, from 1
    OPTION_SETTING, // Settings
    OPTION_LIST,    // Names: the option may be repeated, and commas part its words
} OptionKind;

typedef struct Option {
    const char *name, *value;
    OptionKind kind;
    size_t field;
    unsigned commands;
    const char *help;
} Option;

// Each ends with a row that has no name.
extern const Command commands[];
extern const Option options[];

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is the name being declared.
#define COMMAND_FOR(item) for (const Command *item = commands; item->name; item++)
#define OPTION_FOR(item, command)                                                                  \
    for (const Option *item = option_from(options, command); item->name;                           \
         item = option_from(item + 1, command))
// NOLINTEND(bugprone-macro-parentheses)

// options.c
// The first option from this one on that the command takes, or the table's end.
const Option *option_from(const Option *option, const Command *command);
// Sets `*choice` to the place of `value` among `choices`, such as "a|b|c", from 1.
Status choose(const Request *request, const char *what, const char *choices, const char *value,
              int *choice);

// help.c
void help_overview(Text *out);
void help_command(const Command *command, Text *out);
void help_man_page(Text *out);

// completions.c
void complete_for_bash(Text *out);
void complete_for_zsh(Text *out);
void complete_for_fish(Text *out);
