// Feeds tokens to the grammar, and recovers from mistakes so that each is reported once.
//
// A token is fed only if the automaton will take it. Otherwise, punctuation that is missing at the
// end of a line is supplied. Failing that, the statement or declaration is given up: it becomes a
// AST_BROKEN, and parsing goes on after it, or inside its block if it has one.
#include "parser/internal.h"

// How many tokens must follow a supplied one without a mistake, unless the statement ends sooner.
enum { REPAIR_LOOKAHEAD = 4 };

typedef struct Driver {
    Parser parser;
    int at;           // the next token
    int statement;    // the first token of the current statement or declaration
    Vec(Span) braces; // those that are open
    bool in_doubt;    // the blocks may not be the ones that were meant
} Driver;

static Token *token_at(const Driver *driver, int at) {
    int last = driver->parser.tokens.count - 1;
    return &driver->parser.tokens.items[at < last ? at : last];
}

static bool is_boundary(int kind) {
    return kind == TOKEN_SEMICOLON || kind == TOKEN_LBRACE || kind == TOKEN_RBRACE ||
           kind == TOKEN_END;
}

// Feeds a token that comes before the one at driver->at.
static void feed(Driver *driver, Token token) {
    engine_feed(&driver->parser, token);
    if (token.kind == TOKEN_LBRACE)
        VEC_PUSH(driver->parser.arena, &driver->braces, token.span);
    if (token.kind == TOKEN_RBRACE)
        driver->braces.count--;
    if (is_boundary(token.kind) || token.kind == TOKEN_BROKEN)
        driver->statement = driver->at;
}

// In `Tensor<.., Scale<f32>>= 0`, what looks like one operator closes two types and assigns.
static bool split_angle(Driver *driver) {
    Token *token = token_at(driver, driver->at);
    const char *text = token->span.source->text + token->span.start;
    if (text[0] != '>' || !accepts(&driver->parser, TOKEN_GREATER))
        return false;
    Token first = {TOKEN_GREATER, .span = token->span};
    first.span.end = ++token->span.start;
    token->starts_line = false;
    if (token->span.end - token->span.start == 2)
        *token = (Token){TOKEN_COMPARE, OPERATOR_GE, .span = token->span};
    else if (text[1] == '>')
        *token = (Token){TOKEN_GREATER, OPERATOR_GT, .span = token->span};
    else
        *token = (Token){TOKEN_ASSIGN, .span = token->span};
    feed(driver, first);
    return true;
}

static bool ends_every_block(const Token *token) {
    return token->kind == TOKEN_END ||
           (token->starts_line && (token->kind == TOKEN_KERNEL || token->kind == TOKEN_FN ||
                                   token->kind == TOKEN_FORMAT));
}

static bool close_blocks(Driver *driver) {
    const Token *next = token_at(driver, driver->at);
    if (!ends_every_block(next) || !accepts(&driver->parser, TOKEN_RBRACE))
        return false;
    if (!driver->in_doubt)
        diag_help(diag_report(driver->parser.diags, DIAG_UNCLOSED,
                              driver->braces.items[driver->braces.count - 1],
                              "this `{` is never closed"),
                  "a `}` is missing, here or in a block inside, before %s",
                  next->kind == TOKEN_END ? "the end of the file" : "the next declaration");
    driver->in_doubt = true;
    while (driver->braces.count > 0)
        feed(driver, (Token){TOKEN_RBRACE, .span = next->span});
    return true;
}

static bool takes_block(int kind) {
    return kind == TOKEN_KERNEL || kind == TOKEN_FN || kind == TOKEN_GRID || kind == TOKEN_FOR ||
           kind == TOKEN_IF || kind == TOKEN_ELSE || kind == TOKEN_MERGE || kind == TOKEN_FORMAT ||
           kind == TOKEN_WHILE;
}

static bool starts_short_declaration(int kind) {
    return kind == TOKEN_LET || kind == TOKEN_CONST || kind == TOKEN_TYPE || kind == TOKEN_TARGET ||
           kind == TOKEN_IMPORT;
}

static bool starts_afresh(const Driver *driver, int at) {
    const Token *token = token_at(driver, at);
    int kind = token->kind;
    if (!token->starts_line || ends_every_block(token))
        return ends_every_block(token);
    if (driver->braces.count == 0)
        return starts_short_declaration(kind) &&
               (kind == TOKEN_IMPORT || token_at(driver, at + 1)->kind == TOKEN_NAME) &&
               source_position(token->span.source, token->span.start).column == 1;
    return kind == TOKEN_LET || kind == TOKEN_VAR || kind == TOKEN_GRID || kind == TOKEN_FOR ||
           kind == TOKEN_IF || kind == TOKEN_ATOMIC || kind == TOKEN_RETURN ||
           kind == TOKEN_WHILE || kind == TOKEN_BREAK;
}

static bool supply_punctuation(Driver *driver) {
    static const int candidates[] = {TOKEN_SEMICOLON, TOKEN_COMMA, TOKEN_LBRACE};
    const Token *next = token_at(driver, driver->at);
    if (driver->at == driver->statement || !(next->starts_line || is_boundary(next->kind)))
        return false;
    int kinds[1 + REPAIR_LOOKAHEAD], count = 1;
    int lookahead = starts_afresh(driver, driver->at) ? 1 : REPAIR_LOOKAHEAD;
    for (; count <= lookahead && (count == 1 || !is_boundary(kinds[count - 1])); count++)
        kinds[count] = token_at(driver, driver->at + count - 1)->kind;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        kinds[0] = candidates[i];
        if (!engine_accepts(&driver->parser, kinds, count))
            continue;
        parser_report_missing(&driver->parser, driver->at, kinds[0]);
        Span place = token_at(driver, driver->at - 1)->span;
        place.start = place.end;
        feed(driver, (Token){kinds[0], .span = place});
        return true;
    }
    return false;
}

// The token after the broken statement, or the `{` of its block.
static int end_of_broken(const Driver *driver) {
    const Token *first = token_at(driver, driver->statement);
    bool in_block = driver->braces.count > 0, is_header = takes_block(first->kind);
    if (first->kind == TOKEN_STRAY && first->span.source->text[first->span.start] == '#')
        return driver->statement + 1;
    int parens = 0, braces = 0;
    for (int at = driver->statement;; at++) {
        int kind = token_at(driver, at)->kind;
        parens += (kind == TOKEN_LPAREN) - (kind == TOKEN_RPAREN);
        if (at < driver->at)
            continue;
        if (kind == TOKEN_END || (at > driver->statement && starts_afresh(driver, at)))
            return at;
        if (kind == TOKEN_LBRACE && braces == 0 &&
            (is_header || token_at(driver, at + 1)->starts_line))
            return at;
        if (kind == TOKEN_RBRACE && braces == 0 && in_block)
            return at;
        braces += (kind == TOKEN_LBRACE) - (kind == TOKEN_RBRACE && braces > 0);
        bool may_end = in_block ? !is_header || parens <= 0 : starts_short_declaration(first->kind);
        if (kind == TOKEN_SEMICOLON && braces == 0 && may_end)
            return at + 1;
    }
}

// Its name is the second word, as in `let x` or `lett x`. Uses of it will not be reported again.
static Ast *broken_node(Driver *driver, int end) {
    int second = driver->statement + 1;
    second += token_at(driver, second)->kind == TOKEN_MUT;
    Token name = *token_at(driver, second);
    Ast *node = second < end && name.kind == TOKEN_NAME
                    ? ast_leaf(&driver->parser, AST_BROKEN, name)
                    : ARENA_NEW(driver->parser.arena, Ast);
    Span first = token_at(driver, driver->statement)->span;
    node->span =
        end > driver->statement ? span_join(first, token_at(driver, end - 1)->span) : first;
    return node;
}

static void give_up_statement(Driver *driver) {
    Parser *parser = &driver->parser;
    int kind = token_at(driver, driver->at)->kind;
    parser_report_unexpected(parser, driver->at);
    driver->in_doubt |= kind == TOKEN_OPEN_COMMENT;
    int end = end_of_broken(driver);
    // After `else`, a broken statement would need a block.
    for (int ending[] = {TOKEN_BROKEN, TOKEN_SEMICOLON}; !engine_accepts(parser, ending, 2);)
        engine_pop(parser);
    parser->broken = broken_node(driver, end);
    driver->at = end;
    feed(driver, (Token){TOKEN_BROKEN, .span = parser->broken->span});
}

static bool braces_balance(Parser *parser) {
    int open = 0;
    VEC_FOR (token, &parser->tokens)
        open += (token->kind == TOKEN_LBRACE) - (token->kind == TOKEN_RBRACE);
    return open == 0;
}

static bool check_token_count(Parser *parser, int *token_count) {
    int room = MAX_TOKENS - *token_count, own = parser->tokens.count - 1;
    *token_count += own;
    if (own <= room)
        return true;
    if (room >= 0) // otherwise it has been said
        diag_report(parser->diags, DIAG_LIMIT, parser->tokens.items[room].span,
                    "a program has at most %s tokens", format_count(parser->arena, MAX_TOKENS));
    return false;
}

static AstList parse(Driver *driver, const Source *source, bool may_guess, int *token_count) {
    Parser *parser = &driver->parser;
    Diagnostics *diags = parser->diags;
    if (!parser_check_encoding(parser, source))
        return (AstList){0};
    lex_source(parser, source);
    if (!check_token_count(parser, token_count))
        return (AstList){0};
    engine_start(parser);
    while (driver->at < parser->tokens.count && diags->dropped_count == 0) {
        Token token = *token_at(driver, driver->at);
        if (engine_is_full(parser)) {
            diag_report(diags, DIAG_LIMIT, token.span, "this is nested too deeply");
            break;
        }
        if (accepts(parser, token.kind)) {
            driver->at++;
            feed(driver, token);
        } else if (!split_angle(driver) && !close_blocks(driver) && !supply_punctuation(driver)) {
            give_up_statement(driver);
        }
    }
    bool is_sure = !driver->in_doubt && braces_balance(parser);
    return is_sure || may_guess ? parser->declarations : (AstList){0};
}

AstList parse_counting(Arena *arena, const Source *source, Diagnostics *diags, bool may_guess,
                       int *token_count) {
    Driver driver = {{arena, diags}};
    AstList declarations = parse(&driver, source, may_guess, token_count);
    arena_free(&driver.parser.scratch);
    return declarations;
}

AstList parse_source(Arena *arena, const Source *source, Diagnostics *diags) {
    return parse_counting(arena, source, diags, false, &(int){0});
}

AstList parse_half_typed(Arena *arena, const Source *source, Diagnostics *diags) {
    return parse_counting(arena, source, diags, true, &(int){0});
}

static LexemeKind lexeme_kind(int kind) {
    if (kind == TOKEN_NUMBER || kind == TOKEN_STRING)
        return kind == TOKEN_NUMBER ? LEXEME_NUMBER : LEXEME_STRING;
    if (kind == TOKEN_AS || (kind >= TOKEN_KERNEL && kind <= TOKEN_MUT))
        return LEXEME_KEYWORD;
    return kind == TOKEN_NAME || (kind >= TOKEN_BY && kind <= TOKEN_WITH) ? LEXEME_NAME
                                                                          : LEXEME_OTHER;
}

Lexemes parse_lexemes(Arena *arena, const Source *source) {
    Parser parser = {arena};
    lex_source(&parser, source);
    Lexemes lexemes = {ARENA_ARRAY(arena, Lexeme, parser.tokens.count), parser.tokens.count - 1};
    for (int i = 0; i < lexemes.count; i++)
        lexemes.items[i] =
            (Lexeme){lexeme_kind(parser.tokens.items[i].kind), parser.tokens.items[i].span};
    arena_free(&parser.scratch);
    return lexemes;
}
