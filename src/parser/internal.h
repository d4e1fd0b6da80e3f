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
    Nodes declarations;
    Node *broken; // what the next TOKEN_BROKEN stands for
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
Nodes ast_append(Parser *parser, Nodes list, Node *node);
Node *ast_leaf(Parser *parser, NodeKind kind, Token token);
Node *ast_string(Parser *parser, Token token);
Node *ast_group(Node *inner, Token open, Token close);
Node *ast_unary(Parser *parser, Token sign, Operator op, Node *operand);
Node *ast_binary(Parser *parser, Node *left, Token sign, Node *right);
Node *ast_cast(Parser *parser, Node *operand, Token keyword, Token format);
Node *ast_suffix(Parser *parser, NodeKind kind, Node *left, Token name);
Node *ast_index(Parser *parser, Node *tensor, Nodes indices, Token close);
Node *ast_list(Parser *parser, NodeKind kind, Token first, Nodes items, Token close);
Node *ast_labeled(Parser *parser, NodeKind kind, Token name, Node *value);
Node *ast_param(Parser *parser, Token name, bool is_mut, Node *type, Nodes clauses);
Node *ast_window(Parser *parser, Token name, Node *begin, Node *end, Node *length);
Node *ast_assign(Parser *parser, Node *left, Token sign, Node *right);
Node *ast_atomic(Token keyword, Node *assign);
Node *ast_loop(Parser *parser, NodeKind kind, Token keyword, Nodes windows, Nodes clauses,
               Node *body);
Node *ast_if(Parser *parser, Token keyword, Node *condition, Node *body, Node *otherwise);
Node *ast_broken_block(Node *header, Node *body, Node *otherwise);
Node *ast_effect(Parser *parser, Node *value);
// A statement or declaration that has no name of its own.
Node *ast_unnamed(Parser *parser, Token keyword, Token last, Node parts);
// Completes `parts` as the declaration that runs from `keyword` to `last`.
Node *ast_declaration(Parser *parser, Token keyword, Token name, Span last, Node parts);
