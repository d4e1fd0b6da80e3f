// Words the parser's diagnostics. What was expected comes from trying each kind of token on the
// automaton, so it follows the grammar by itself.
#include "parser/internal.h"

#include "syntax/suggestion.h"

#include <string.h>

bool parser_check_encoding(Parser *parser, const Source *source) {
    uint32_t first_nul = strlen(source->text);
    if (source->length > MAX_SOURCE_BYTES)
        diag_report(parser->diags, DIAG_LIMIT, (Span){source}, "a source file holds at most %s",
                    format_bytes(parser->arena, MAX_SOURCE_BYTES));
    else if (first_nul < source->length)
        diag_help(diag_report(parser->diags, DIAG_ENCODING,
                              (Span){source, first_nul, first_nul + 1},
                              "this file holds a NUL byte, so it is not source text"),
                  "if it is UTF-16 or UTF-32, save it with a byte order mark, or as UTF-8");
    else
        return true;
    return false;
}

static const char straight_quotes[] = "a string has straight double quotes, and a name has none";

static const struct {
    uint32_t first, last;
    const char *help;
} stray_characters[] = {
    {'"', '"', "a string ends with `\"` on the same line"},
    {'\'', '\'', straight_quotes},
    {0x2018, 0x201F, straight_quotes},
    {'#', '#', "comments start with `//`"},
    {'?', '?', "choose between values with `select(condition, a, b)`"},
    {0x1B, 0x1B, "it starts a terminal's color code: copy the text without its colors"},
    {0xD7, 0xD7, "write `*`"},
    {0x2010, 0x2015, "this is a dash: write `-`"},
    {0x2212, 0x2212, "write `-`"},
    {0x2026, 0x2026, "a range is written with two dots: `0..N`"},
    {0x200B, 0x200F, "it is invisible: delete it"},
    {0xFF01, 0xFF5E, "this is a full-width form: write the ASCII character"},
    {0x80, 0x10FFFF, "outside comments, source text is ASCII"},
};

static void report_stray(Parser *parser, Span span) {
    const char *text = span.source->text + span.start;
    uint32_t c;
    int length = utf8_decode(text, &c);
    if (length == 0) {
        diag_help(
            diag_report(parser->diags, DIAG_ENCODING, span, "the byte 0x%02X is not UTF-8", c),
            "save the file as UTF-8");
        return;
    }
    span.end = span.start + length;
    Diagnostic *error = c > ' ' && c < 0x7F ? diag_report(parser->diags, DIAG_BAD_CHARACTER, span,
                                                          "unexpected character `%c`", c)
                                            : diag_report(parser->diags, DIAG_BAD_CHARACTER, span,
                                                          "unexpected character U+%04X", c);
    for (size_t i = 0; i < COUNT_OF(stray_characters); i++) {
        if (c >= stray_characters[i].first && c <= stray_characters[i].last) {
            diag_help(error, "%s", stray_characters[i].help);
            return;
        }
    }
}

// The tokens that are worth naming one by one.
static const char *const spellings[TOKEN_KIND_COUNT] = {
    [TOKEN_SEMICOLON] = "`;`", [TOKEN_COMMA] = "`,`",   [TOKEN_RPAREN] = "`)`",
    [TOKEN_RBRACKET] = "`]`",  [TOKEN_RBRACE] = "`}`",  [TOKEN_LBRACE] = "`{`",
    [TOKEN_COLON] = "`:`",     [TOKEN_ASSIGN] = "`=`",  [TOKEN_DOTS] = "`..`",
    [TOKEN_ARROW] = "`->`",    [TOKEN_IN] = "`in`",     [TOKEN_BY] = "`by`",
    [TOKEN_WHERE] = "`where`", [TOKEN_WITH] = "`with`", [TOKEN_LESS] = "`<`",
    [TOKEN_GREATER] = "`>`",   [TOKEN_LPAREN] = "`(`",  [TOKEN_IF] = "`if`",
};

// Whether a phrase such as "an operator" already stands for this token.
static bool is_covered(const Parser *parser, int kind) {
    switch (kind) {
    case TOKEN_LPAREN:
        return accepts(parser, TOKEN_MINUS);
    case TOKEN_LESS:
        return accepts(parser, TOKEN_PRODUCT);
    case TOKEN_GREATER:
        return accepts(parser, TOKEN_COMPARE);
    case TOKEN_BY:
    case TOKEN_WHERE:
    case TOKEN_WITH:
        return accepts(parser, TOKEN_NAME);
    default:
        return false;
    }
}

static const char *expected_phrase(const Parser *parser, int previous) {
    if (accepts(parser, TOKEN_NUMBER))
        return accepts(parser, TOKEN_NOT) ? "an expression" : "a format, a shape or a number";
    if (accepts(parser, TOKEN_PRODUCT))
        return "an operator";
    if (!accepts(parser, TOKEN_NAME))
        return accepts(parser, TOKEN_DOT) ? "`.`" : NULL;
    if (previous == TOKEN_IMPORT && accepts(parser, TOKEN_STRING))
        return "a path in quotes, or a name such as `std.formats`";
    if (previous == TOKEN_AS)
        return "a format";
    return engine_accepts(parser, (int[]){TOKEN_NAME, TOKEN_LESS, TOKEN_NUMBER}, 3) &&
                   previous != TOKEN_DOT
               ? "a type"
               : "a name";
}

static const char *expectation(const Parser *parser, int previous) {
    if (accepts(parser, TOKEN_KERNEL))
        return "`kernel`, `fn`, `const`, `type`, `let`, `import` or `target`";
    if (accepts(parser, TOKEN_VAR))
        return "a statement or `}`";
    const char *choices[TOKEN_KIND_COUNT + 1];
    int count = 0;
    for (int kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (spellings[kind] && accepts(parser, kind) && !is_covered(parser, kind))
            choices[count++] = spellings[kind];
    choices[count] = expected_phrase(parser, previous);
    count += choices[count] != NULL;
    Text text = {parser->arena};
    for (int i = 0; i < count; i++) {
        const char *separator = i == count - 1 ? " or " : ", ";
        text_printf(&text, "%s%s", i ? separator : "", choices[i]);
    }
    return text_string(&text);
}

static const char *found(const Parser *parser, const Token *token) {
    if (token->kind == TOKEN_END)
        return "the end of the file";
    if (token->kind == TOKEN_STRING)
        return "a string";
    int length = token->span.end - token->span.start;
    return arena_printf(parser->arena, "`%.*s`", length < 40 ? length : 40,
                        token->span.source->text + token->span.start);
}

// Habits from other languages, by the token before the mistake and the one at it.
static const struct {
    int previous, next;
    const char *help;
} habits[] = {
    {TOKEN_LET, TOKEN_MUT, "a tile that changes is declared with `var`"},
    {TOKEN_FOR, TOKEN_LPAREN, "a loop is written `for k in K by 64 { ... }`"},
    {TOKEN_GRID, TOKEN_LPAREN, "a grid is written `grid m in M by 64, n in N by 64 { ... }`"},
    {TOKEN_PRODUCT, TOKEN_PRODUCT, "there is no power operator: multiply, or use `exp` and `log`"},
    {TOKEN_LPAREN, TOKEN_MUT, "`mut` goes before the type: `y: mut Tensor<...>`"},
    {TOKEN_COMMA, TOKEN_MUT, "`mut` goes before the type: `y: mut Tensor<...>`"},
    {TOKEN_NUMBER, TOKEN_NAME, "a number has no suffix: it takes the format of what it meets"},
};

static const char *text_of(const Parser *parser, const Token *token) {
    return arena_strndup(parser->arena, token->span.source->text + token->span.start,
                         token->span.end - token->span.start);
}

static const struct {
    int kind;
    const char *word;
} keywords[] = {
    {TOKEN_KERNEL, "kernel"}, {TOKEN_FN, "fn"},         {TOKEN_CONST, "const"},
    {TOKEN_TYPE, "type"},     {TOKEN_IMPORT, "import"}, {TOKEN_TARGET, "target"},
    {TOKEN_LET, "let"},       {TOKEN_VAR, "var"},       {TOKEN_GRID, "grid"},
    {TOKEN_FOR, "for"},       {TOKEN_RETURN, "return"}, {TOKEN_ATOMIC, "atomic"},
    {TOKEN_WITH, "with"},     {TOKEN_WHERE, "where"},   {TOKEN_WHILE, "while"},
};

// A misspelt keyword is refused itself, or is taken for a name that starts a statement.
static bool suggest_keyword(const Parser *parser, Diagnostic *error, const Token *before,
                            const Token *token) {
    if (token->kind != TOKEN_NAME)
        return false;
    bool is_taken =
        before < token && before->kind == TOKEN_NAME && before->starts_line && !token->starts_line;
    const Token *word = is_taken ? before : token;
    Suggestion suggestion = {text_of(parser, word)};
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        int kind = keywords[i].kind;
        if (is_taken ? kind >= TOKEN_LET && kind <= TOKEN_MUT : accepts(parser, kind))
            suggestion_consider_word(&suggestion, keywords[i].word);
    }
    return suggestion_offer(&suggestion, error, word->span);
}

// `torch.float16` or `tl.float8e4nv`, where a type should be.
static bool suggest_format(const Parser *parser, Diagnostic *error, const Token *before,
                           const Token *token) {
    if (before->kind != TOKEN_NAME || token->kind != TOKEN_DOT || token[1].kind != TOKEN_NAME)
        return false;
    Suggestion suggestion = {.best = format_spelled_elsewhere(text_of(parser, token + 1))};
    return suggestion_offer(&suggestion, error, span_join(before->span, token[1].span));
}

static void add_advice(const Parser *parser, Diagnostic *error, const Token *before,
                       const Token *token) {
    for (size_t i = 0; i < COUNT_OF(habits); i++) {
        bool is_apart = token->kind == TOKEN_NAME && before->span.end != token->span.start;
        if (habits[i].previous == before->kind && habits[i].next == token->kind && !is_apart) {
            diag_help(error, "%s", habits[i].help);
            return;
        }
    }
    if (suggest_keyword(parser, error, before, token) ||
        suggest_format(parser, error, before, token))
        return;
    if (token->kind == TOKEN_STRING)
        diag_help(error,
                  "strings are for `import`, `print` and `assert`: write names without quotes");
    else if (before > parser->tokens.items && before[-1].kind == TOKEN_IMPORT)
        diag_help(error, "write `import \"file.tsr\";` or `import std.formats;`");
    else if (token->kind == TOKEN_IF && accepts(parser, TOKEN_NUMBER))
        diag_help(error, "choose between values with `select(condition, a, b)`");
    else if (token->kind == TOKEN_LPAREN && before->kind == TOKEN_NAME &&
             before > parser->tokens.items && before[-1].kind == TOKEN_DOT)
        diag_help(error, "there are no methods: call a function, as in `sum(x, over: n)`");
    else if (token->kind == TOKEN_MERGE)
        diag_note(error, "a `merge` follows the block of a `for`");
    else if (token->kind >= TOKEN_KERNEL && token->kind <= TOKEN_MUT &&
             accepts(parser, TOKEN_NAME) && !token->starts_line)
        diag_note(error, "%s is a keyword, so it cannot be a name", found(parser, token));
    else if (token->kind == TOKEN_CONST && accepts(parser, TOKEN_VAR))
        diag_help(error, "a `const` is declared outside kernels; here, use `let`");
    else if ((token->kind == TOKEN_COLON || token->kind == TOKEN_DOTS) &&
             accepts(parser, TOKEN_RBRACKET))
        diag_help(error, "a slice has two constant ends, as in `0..32`; walk any other range with "
                         "`for i in a..b by 64`");
}

void parser_report_unexpected(Parser *parser, int at) {
    const Token *token = &parser->tokens.items[at], *before = at > 0 ? token - 1 : token;
    Span span = token->span;
    if (token->kind == TOKEN_STRAY) {
        report_stray(parser, span);
    } else if (token->kind == TOKEN_OPEN_COMMENT) {
        span.end = span.start + 2;
        diag_report(parser->diags, DIAG_UNCLOSED, span, "this comment is never closed by `*/`");
    } else {
        if (token->kind == TOKEN_END)
            span.start = span.end = before->span.end;
        add_advice(parser,
                   diag_report(parser->diags, DIAG_SYNTAX, span, "expected %s, found %s",
                               expectation(parser, before->kind), found(parser, token)),
                   before, token);
    }
}

void parser_report_missing(Parser *parser, int at, int kind) {
    const Token *before = &parser->tokens.items[at - 1];
    Span place = {before->span.source, before->span.end, before->span.end};
    Diagnostic *error = diag_report(parser->diags, DIAG_SYNTAX, place, "expected %s after %s",
                                    spellings[kind], found(parser, before));
    if (kind != TOKEN_LBRACE)
        diag_fix(error, place, kind == TOKEN_COMMA ? "," : ";", "Insert %s", spellings[kind]);
}
