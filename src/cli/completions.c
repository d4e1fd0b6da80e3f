// Completion scripts for bash, zsh and fish.
#include "cli/tables.h"

#include <string.h>

// What may stand for a placeholder of the tables. With none of these, nothing is offered.
typedef struct Offer {
    const char *words;     // parted by spaces
    const char *extension; // files; "" for any
    bool is_folder;
} Offer;

static Offer offer_for(Arena *arena, const char *placeholder, bool is_operand) {
    if (is_operand && strncmp(placeholder, "FILE", 4) == 0)
        return (Offer){.extension = ".tsr"};
    if (strcmp(placeholder, "CASE") == 0)
        return (Offer){.extension = ".json"};
    if (strcmp(placeholder, "OUT") == 0 || strcmp(placeholder, "FILE") == 0)
        return (Offer){.extension = ""};
    Names words = strchr(placeholder, '|') ? split_words(arena, placeholder, '|') : (Names){0};
    for (int i = 0; strncmp(placeholder, "GPU", 3) == 0 && i < TARGET_COUNT; i++)
        VEC_PUSH(arena, &words, targets[i].name);
    if (strcmp(placeholder, "GPU,...") == 0)
        VEC_PUSH(arena, &words, "all");
    Text list = {arena};
    VEC_FOR (word, &words)
        text_printf(&list, "%s%s", list.length ? " " : "", *word);
    return (Offer){list.data, .is_folder = strcmp(placeholder, "DIR") == 0};
}

// Puts `escape` before each of `special`.
static const char *escaped(Arena *arena, const char *plain, const char *special,
                           const char *escape) {
    Text text = {arena};
    for (const char *at = plain; *at; at++)
        text_printf(&text, "%s%c", strchr(special, *at) ? escape : "", *at);
    return text_string(&text);
}

// ---- bash

static const char bash_start[] =
    "# Completion of tensorc for bash, from `tensorc generate bash`.\n"
    "_tensorc_words() {\n"
    "    local done=${current%\"${current##*,}\"}\n"
    "    mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -P \"$done\" -W \"$1\" -- "
    "\"${current##*,}\")\n"
    "}\n"
    "_tensorc_files() {\n"
    "    compopt -o filenames 2>/dev/null\n"
    "    mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -d -- \"$current\"\n"
    "        [[ $# -eq 0 ]] || compgen -f -X \"!*$1\" -- \"$current\")\n"
    "}\n"
    "_tensorc() {\n"
    "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]}\n"
    "    local command=${COMP_WORDS[1]}\n"
    "    COMPREPLY=()\n"
    "    # bash makes a word of the = in --emit=ptx.\n"
    "    [[ $current == = ]] && current=\n"
    "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}\n";

static const char *bash_action(Arena *arena, const char *placeholder, bool is_operand) {
    Offer offer = offer_for(arena, placeholder, is_operand);
    if (offer.words)
        return arena_printf(arena, "_tensorc_words '%s'", offer.words);
    if (offer.extension)
        return arena_printf(arena, "_tensorc_files '%s'", offer.extension);
    return offer.is_folder ? "_tensorc_files" : ":";
}

static void bash_command(const Command *command, Text *out) {
    Text names = {out->arena};
    text_printf(out, "    %s)\n        case $previous:$current in\n", command->name);
    OPTION_FOR (option, command) {
        text_printf(&names, "%s%s", names.length ? " " : "", option->name);
        if (option->value)
            text_printf(out, "        %s:*) %s ;;\n", option->name,
                        bash_action(out->arena, option->value, false));
    }
    text_printf(out, "        *:-*) _tensorc_words '%s' ;;\n        *) %s ;;\n        esac ;;\n",
                text_string(&names), bash_action(out->arena, command->operand, true));
}

void complete_for_bash(Text *out) {
    Text names = {out->arena};
    COMMAND_FOR (command)
        text_printf(&names, "%s ", command->name);
    text_printf(
        out,
        "%s    if [[ $COMP_CWORD -eq 1 ]]; then\n"
        "        _tensorc_words '%s--help --version'\n"
        "        [[ ${#COMPREPLY[@]} -gt 0 ]] || _tensorc_files .tsr\n"
        "        return 0\n"
        "    fi\n"
        "    [[ ' %s' == *\" $command \"* ]] || command=build\n"
        "    if [[ $previous != -* && ${COMP_LINE:0:COMP_POINT} == *=\"$current\" ]]; then\n"
        "        _tensorc_files '' # as in --in x=FILE\n"
        "        return 0\n"
        "    fi\n"
        "    case $command in\n",
        bash_start, text_string(&names), text_string(&names));
    COMMAND_FOR (command)
        bash_command(command, out);
    text_printf(out, "    esac\n    return 0\n}\ncomplete -F _tensorc tensorc\n");
}

// ---- zsh

// For a description inside single quotes.
static const char *zsh_text(Arena *arena, const char *plain) {
    return escaped(arena, escaped(arena, plain, "[]:\\", "\\"), "'", "'\\'");
}

static const char *zsh_action(Arena *arena, const char *placeholder, bool is_operand) {
    Offer offer = offer_for(arena, placeholder, is_operand);
    if (offer.words)
        return arena_printf(arena, strchr(placeholder, ',') ? "_sequence compadd - %s" : "(%s)",
                            offer.words);
    if (offer.extension)
        return arena_printf(arena, "_files -g \"*%s(-.)\"", offer.extension);
    if (strncmp(placeholder, "NAME=SOURCE", 11) == 0 || strcmp(placeholder, "NAME=FILE") == 0)
        return "{compset -P 1 \"*=\" && _files}";
    return offer.is_folder ? "_files -/" : " ";
}

static void zsh_command(const Command *command, Text *out) {
    Arena *arena = out->arena;
    text_printf(out, "    %s) _arguments -S", command->name);
    OPTION_FOR (option, command) {
        bool repeats = option->kind == OPTION_SETTING || option->kind == OPTION_LIST;
        const char *joint = option->name[1] == '-' ? "=" : "+";
        text_printf(out, " \\\n        '%s%s%s[%s]", repeats ? "*" : "", option->name,
                    option->value ? joint : "", zsh_text(arena, option->help));
        if (option->value)
            text_printf(out, ":%s:%s", option->value, zsh_action(arena, option->value, false));
        text_printf(out, "'");
    }
    if (*command->operand)
        text_printf(out, " \\\n        '%s:%s:%s'", strstr(command->operand, "...") ? "*" : "",
                    command->operand, zsh_action(arena, command->operand, true));
    text_printf(out, " ;;\n");
}

void complete_for_zsh(Text *out) {
    text_printf(out, "#compdef tensorc\n# From `tensorc generate zsh`.\n_tensorc() {\n"
                     "    local command=build\n    local -a names=(\n");
    COMMAND_FOR (command)
        text_printf(out, "        '%s:%s'\n", command->name,
                    zsh_text(out->arena, command->summary));
    text_printf(out, "    )\n"
                     "    if (( CURRENT == 2 )); then\n"
                     "        _describe command names || _files -g '*.tsr(-.)'\n"
                     "        return\n"
                     "    fi\n"
                     "    if (( ${names[(I)${(b)words[2]}:*]} )); then\n"
                     "        command=$words[2]\n"
                     "        shift words\n"
                     "        (( CURRENT-- ))\n"
                     "    fi\n"
                     "    case $command in\n");
    COMMAND_FOR (command)
        zsh_command(command, out);
    text_printf(out, "    esac\n}\n"
                     "if [[ $funcstack[1] == _tensorc ]]; then _tensorc \"$@\"; "
                     "else compdef _tensorc tensorc; fi\n");
}

// ---- fish

static const char *fish_action(Arena *arena, const char *placeholder, bool is_operand) {
    Offer offer = offer_for(arena, placeholder, is_operand);
    if (offer.words)
        return arena_printf(arena, " -f -a '%s'", offer.words);
    if (offer.extension && *offer.extension)
        return arena_printf(arena, " -f -k -a '(__fish_complete_suffix %s)'", offer.extension);
    if (offer.is_folder)
        return " -f -a '(__fish_complete_directories)'";
    return offer.extension || strchr(placeholder, '=') ? " -F" : " -f";
}

void complete_for_fish(Text *out) {
    Arena *arena = out->arena;
    text_printf(out, "# Completion of tensorc for fish, from `tensorc generate fish`.\n"
                     "complete -c tensorc -n __fish_use_subcommand -l version -d 'the version'\n");
    COMMAND_FOR (command) {
        const char *start = arena_printf(
            arena, "complete -c tensorc -n '__fish_seen_subcommand_from %s'", command->name);
        text_printf(out, "complete -c tensorc -n __fish_use_subcommand -a %s -d '%s'\n%s%s\n",
                    command->name, escaped(arena, command->summary, "'\\", "\\"), start,
                    fish_action(arena, command->operand, true));
        OPTION_FOR (option, command) {
            bool is_long = option->name[1] == '-';
            text_printf(out, "%s -%c %s%s%s -d '%s'\n", start, is_long ? 'l' : 's',
                        option->name + 1 + is_long, option->value ? " -r" : "",
                        option->value ? fish_action(arena, option->value, false) : "",
                        escaped(arena, option->help, "'\\", "\\"));
        }
    }
}
