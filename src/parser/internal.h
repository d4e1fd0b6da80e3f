// What the lexer, the grammar, its tree builders and the driver share.
#pragma once

#include "parser/parser.h"

#include "grammar.h"

// Lemon numbers the other kinds of token, from 1. No rule takes the two that follow TOKEN_BROKEN.
enum { TOKEN_END = 0, TOKEN_KIND_COUNT = TOKEN_BROKEN + 1 };
enum { TOKEN_STRAY = TOKEN_KIND_COUNT, TOKEN_OPEN_COMMENT };

enum { MAX_NESTING = 256, MAX_NAME_LENGTH = 255, MAX_STRING_BYTES = 1024 };

typedef struct Token {
    int kind;
    Operator op; // of an operator or a compound assignment
    bool starts_line;
    Span span;
} Token;

typedef struct Parser {
    Arena *arena;
    Diagnostics *diags;
    Arena scratch;     // for the next two, which the tree outlives
    Vec(Token) tokens; // the last is TOKEN_END
    void *engine;      // lemon's automaton
    AstList declarations;
    Ast *broken; // what the next TOKEN_BROKEN stands for
} Parser;

// lexer.re: fills parser->tokens, but ends the text after one token more than MAX_TOKENS.
// The caller frees parser->scratch.
void lex_source(Parser *parser, const Source *source);

// grammar.y
void engine_start(Parser *parser);
void engine_feed(Parser *parser, Token token);
// Whether the automaton would take these kinds of token next, one after another. Changes nothing.
bool engine_accepts(const Parser *parser, const int *kinds, int count);
// Forgets the latest symbol.
void engine_pop(Parser *parser);
bool engine_is_full(const Parser *parser);

static inline bool accepts(const Parser *parser, int kind) {
    return engine_accepts(parser, &kind, 1);
}

// complain.c
// Reports a file that cannot be source text at all, and then returns false.
bool parser_check_encoding(Parser *parser, const Source *source);
// Reports that token number `at` cannot come next.
void parser_report_unexpected(Parser *parser, int at);
// Reports that a token of this kind is missing before token number `at`.
void parser_report_missing(Parser *parser, int at, int kind);

// build.c: the grammar's actions.
AstList ast_append(Parser *parser, AstList list, Ast *node);
Ast *ast_leaf(Parser *parser, AstKind kind, Token token);
Ast *ast_string(Parser *parser, Token token);
Ast *ast_group(Ast *inner, Token open, Token close);
Ast *ast_unary(Parser *parser, Token sign, Operator op, Ast *operand);
Ast *ast_binary(Parser *parser, Ast *left, Token sign, Ast *right);
Ast *ast_cast(Parser *parser, Ast *operand, Token keyword, Token format);
Ast *ast_suffix(Parser *parser, AstKind kind, Ast *left, Token name);
Ast *ast_index(Parser *parser, Ast *tensor, AstList indices, Token close);
Ast *ast_slice(Parser *parser, Ast *begin, Token dots, Ast *end);
Ast *ast_list(Parser *parser, AstKind kind, Token first, AstList items, Token close);
Ast *ast_labeled(Parser *parser, AstKind kind, Token name, Ast *value);
Ast *ast_param(Parser *parser, Token name, bool is_mut, Ast *type, AstList clauses);
Ast *ast_window(Parser *parser, Token name, Ast *begin, Ast *end, Ast *length);
Ast *ast_assign(Parser *parser, Ast *left, Token sign, Ast *right);
Ast *ast_atomic(Token keyword, Ast *assign);
Ast *ast_loop(Parser *parser, AstKind kind, Token keyword, AstList windows, AstList clauses,
              Ast *body);
Ast *ast_merged(Ast *loop, Ast *merge);
Ast *ast_if(Parser *parser, Token keyword, Ast *condition, Ast *body, Ast *otherwise);
Ast *ast_while(Parser *parser, Token keyword, Ast *condition, Ast *body);
Ast *ast_broken_block(Ast *header, Ast *body, Ast *otherwise);
Ast *ast_effect(Parser *parser, Ast *value);
// A statement or declaration that has no name of its own.
Ast *ast_unnamed(Parser *parser, Token keyword, Token last, Ast parts);
// Completes `parts` as the declaration that runs from `keyword` to `last`.
Ast *ast_declaration(Parser *parser, Token keyword, Token name, Span last, Ast parts);
