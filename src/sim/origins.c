// .file and .loc, which tie instructions to the lines of the source that they were compiled from.
#include "sim/parser.h"

#include "support/text.h"

// The place of a file's name. Compilers declare their files after the code that names them.
static const char **file_name(Parser *parser) {
    int number = (int)ptx_count(parser, INT32_MAX);
    void **slot = ptx_slot(parser, &parser->files, number, (Word){"file", 4});
    if (!*slot)
        *slot = arena_alloc(parser->arena, 1, sizeof(const char *));
    return (const char **)*slot;
}

static void skip_rest_of_line(Parser *parser, uint32_t line) {
    while (parser->token.kind != TOKEN_END && parser->token.line == line)
        ptx_advance(parser);
}

// Line 0 marks code that the compiler has merged or moved. It is put with the line before it.
void ptx_parse_loc(Parser *parser, uint32_t line) {
    Origin origin = {file_name(parser)};
    origin.line = ptx_count(parser, INT32_MAX);
    origin.column = ptx_count(parser, INT32_MAX);
    if (origin.line || !parser->body.origin.file)
        parser->body.origin = origin;
    skip_rest_of_line(parser, line);
}

static bool is_octal(char c) {
    return c >= '0' && c <= '7';
}

// Bytes outside ASCII come as three octal digits.
static void append_unquoted(Text *text, Word quoted) {
    for (const char *at = quoted.text + 1; at < quoted.text + quoted.length - 1; at++) {
        char byte = *at;
        if (byte == '\\' && is_octal(at[1]) && is_octal(at[2]) && is_octal(at[3])) {
            byte = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 3;
        } else if (byte == '\\') {
            byte = *++at;
        }
        text_append(text, &byte, 1);
    }
}

// A folder may come before the name, as a string of its own.
void ptx_parse_file(Parser *parser, uint32_t line) {
    const char **name = file_name(parser);
    Text path = {parser->arena};
    if (parser->token.kind != TOKEN_STRING)
        ptx_expected(parser, "a file name in quotes");
    while (parser->token.kind == TOKEN_STRING) {
        if (path.length)
            text_append(&path, "/", 1);
        append_unquoted(&path, ptx_advance(parser).word);
    }
    *name = text_string(&path);
    VEC_PUSH(parser->arena, &parser->module->source_names, name);
    skip_rest_of_line(parser, line);
}

const char **sim_source_name(SimModule *module, int index) {
    return index < module->source_names.count ? module->source_names.items[index] : NULL;
}
