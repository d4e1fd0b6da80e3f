// The lexer. It reports nothing: what is not part of the language becomes a token that no rule of
// the grammar takes. Comments may hold any bytes, and Unicode's spaces count as spaces.
#include "parser/internal.h"

#include <string.h>

#define OPERATOR(kind, name) (token->op = OPERATOR_##name, TOKEN_##kind)

enum { SKIP = -1 };

// Reads one token, comment or run of spaces at `*cursor`. The text ends with its only NUL.
static int scan(const unsigned char **cursor, Token *token) {
    const unsigned char *marker;
    /*!re2c
    re2c:api:style = free-form;
    re2c:define:YYCTYPE = "unsigned char";
    re2c:define:YYCURSOR = "(*cursor)";
    re2c:define:YYMARKER = marker;
    re2c:yyfill:enable = 0;

    digits = [0-9] [0-9_]*;
    exponent = [eE] [+-]? [0-9]+;
    number = (digits ("." digits?)? | "." digits) exponent? | '0x' [0-9a-fA-F] [0-9a-fA-F_]*;
    wide_space = "\xC2\xA0" | "\xE2\x80" [\x80-\x8A\xAF] | "\xE3\x80\x80" | "\xEF\xBB\xBF";
    comment_text = ([^*\x00] | "*"+ [^*/\x00])*;

    "\x00"                       { --*cursor; return TOKEN_END; }
    ([ \t\f\v] | wide_space)+    { return SKIP; }
    [\r\n]+                      { token->starts_line = true; return SKIP; }
    "//" [^\r\n\x00]*            { return SKIP; }
    "/" "*" comment_text "*"+ "/" { return SKIP; }
    "/" "*" comment_text "*"*    { return TOKEN_OPEN_COMMENT; }

    "as"     { return TOKEN_AS; }
    "atomic" { return TOKEN_ATOMIC; }
    "by"     { return TOKEN_BY; }
    "const"  { return TOKEN_CONST; }
    "else"   { return TOKEN_ELSE; }
    "fn"     { return TOKEN_FN; }
    "for"    { return TOKEN_FOR; }
    "grid"   { return TOKEN_GRID; }
    "if"     { return TOKEN_IF; }
    "import" { return TOKEN_IMPORT; }
    "in"     { return TOKEN_IN; }
    "kernel" { return TOKEN_KERNEL; }
    "let"    { return TOKEN_LET; }
    "mut"    { return TOKEN_MUT; }
    "return" { return TOKEN_RETURN; }
    "target" { return TOKEN_TARGET; }
    "type"   { return TOKEN_TYPE; }
    "var"    { return TOKEN_VAR; }
    "where"  { return TOKEN_WHERE; }
    "with"   { return TOKEN_WITH; }

    [a-zA-Z_] [a-zA-Z0-9_]* { return TOKEN_NAME; }
    number                  { return TOKEN_NUMBER; }
    digits ".."             { *cursor -= 2; return TOKEN_NUMBER; }

    "("  { return TOKEN_LPAREN; }
    ")"  { return TOKEN_RPAREN; }
    "["  { return TOKEN_LBRACKET; }
    "]"  { return TOKEN_RBRACKET; }
    "{"  { return TOKEN_LBRACE; }
    "}"  { return TOKEN_RBRACE; }
    ","  { return TOKEN_COMMA; }
    ";"  { return TOKEN_SEMICOLON; }
    ":"  { return TOKEN_COLON; }
    "."  { return TOKEN_DOT; }
    ".." { return TOKEN_DOTS; }
    "->" { return TOKEN_ARROW; }
    "="  { return TOKEN_ASSIGN; }
    [!~] { return TOKEN_NOT; }

    "+"  { return OPERATOR(PLUS, ADD); }
    "-"  { return OPERATOR(MINUS, SUB); }
    "*"  { return OPERATOR(PRODUCT, MUL); }
    "/"  { return OPERATOR(PRODUCT, DIV); }
    "%"  { return OPERATOR(PRODUCT, REM); }
    "@"  { return OPERATOR(PRODUCT, MATMUL); }
    "&"  { return OPERATOR(AND, AND); }
    "|"  { return OPERATOR(OR, OR); }
    "^"  { return OPERATOR(XOR, XOR); }
    "<<" { return OPERATOR(SHIFT, SHL); }
    ">>" { return OPERATOR(SHIFT, SHR); }
    "<"  { return OPERATOR(LESS, LT); }
    ">"  { return OPERATOR(GREATER, GT); }
    "<=" { return OPERATOR(COMPARE, LE); }
    ">=" { return OPERATOR(COMPARE, GE); }
    "==" { return OPERATOR(COMPARE, EQ); }
    "!=" { return OPERATOR(COMPARE, NE); }
    "&&" { return OPERATOR(BOTH, BOTH); }
    "||" { return OPERATOR(EITHER, EITHER); }

    "+="  { return OPERATOR(UPDATE, ADD); }
    "-="  { return OPERATOR(UPDATE, SUB); }
    "*="  { return OPERATOR(UPDATE, MUL); }
    "/="  { return OPERATOR(UPDATE, DIV); }
    "%="  { return OPERATOR(UPDATE, REM); }
    "&="  { return OPERATOR(UPDATE, AND); }
    "|="  { return OPERATOR(UPDATE, OR); }
    "^="  { return OPERATOR(UPDATE, XOR); }
    "<<=" { return OPERATOR(UPDATE, SHL); }
    ">>=" { return OPERATOR(UPDATE, SHR); }

    ["] ([^"\\\r\n\x00] | [\\] [^\r\n\x00])* ["]  { return TOKEN_STRING; }
    ['] [^'\r\n\x00]* [']                         { return TOKEN_STRAY; }
    "#" [^\r\n\x00]*                              { return TOKEN_STRAY; }
    [\xC0-\xFF] [\x80-\xBF]+                      { return TOKEN_STRAY; }
    *                                             { return TOKEN_STRAY; }
    */
}

static bool is_word(const Token *token, const char *word) {
    return token->kind == TOKEN_NAME && token->span.end - token->span.start == strlen(word) &&
           memcmp(token->span.source->text + token->span.start, word, strlen(word)) == 0;
}

// These are keywords only where a name could not be: in `format name`, `} merge name` and
// `} merge {`. A statement may begin with such a name too, so the grammar would need to look two
// tokens ahead.
static void find_keyword(Token *next, bool is_second) {
    Token *word = next - 1;
    if (next->kind == TOKEN_NAME && is_word(word, "format"))
        word->kind = TOKEN_FORMAT;
    if (!is_second && word[-1].kind == TOKEN_RBRACE &&
        (next->kind == TOKEN_NAME || next->kind == TOKEN_LBRACE) && is_word(word, "merge"))
        word->kind = TOKEN_MERGE;
}

static bool ends_statement(int kind) {
    return kind == TOKEN_SEMICOLON || kind == TOKEN_LBRACE || kind == TOKEN_RBRACE ||
           kind == TOKEN_END;
}

// So are a `break` that is a whole statement, and a `while` that begins one with a block.
static void find_statement_keyword(const Token *first, Token *end) {
    Token *start = end;
    while (start > first && !ends_statement(start[-1].kind))
        start--;
    if (end->kind == TOKEN_LBRACE && start > first && is_word(start, "while"))
        start->kind = TOKEN_WHILE;
    if (end->kind != TOKEN_LBRACE && start + 1 == end && is_word(start, "break"))
        start->kind = TOKEN_BREAK;
}

void lex_source(Parser *parser, const Source *source) {
    const unsigned char *text = (const unsigned char *)source->text, *cursor = text;
    // Source has about a token for every four bytes. Growing by steps would double the work.
    parser->tokens.capacity = source->length / 3 + 1;
    parser->tokens.items = ARENA_ARRAY(&parser->scratch, Token, parser->tokens.capacity);
    Token token = {.starts_line = true};
    do {
        uint32_t start = cursor - text;
        token.kind = parser->tokens.count > MAX_TOKENS ? TOKEN_END : scan(&cursor, &token);
        if (token.kind == SKIP)
            continue;
        token.span = (Span){source, start, cursor - text};
        VEC_PUSH(&parser->scratch, &parser->tokens, token);
        if (parser->tokens.count > 1)
            find_keyword(&parser->tokens.items[parser->tokens.count - 1], parser->tokens.count == 2);
        if (ends_statement(token.kind))
            find_statement_keyword(parser->tokens.items,
                                   &parser->tokens.items[parser->tokens.count - 1]);
        token = (Token){token.kind};
    } while (token.kind != TOKEN_END);
}
