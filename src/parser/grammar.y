// The grammar. It has no conflicts, and each action calls one builder of build.c.
//
// Lemon's own error handling never runs: parser.c asks engine_accepts() before it feeds a token,
// and feeds BROKEN in place of a statement or declaration that it gives up on.

%include {
#include "parser/internal.h"

#include <assert.h>
#include <stdlib.h>

#define Grammar_ENGINEALWAYSONSTACK
#define DECLARE(kind, keyword, name, last, ...) \
    ast_declaration(p, keyword, name, (last).span, (Ast){kind, __VA_ARGS__})
#define NONE ((AstList){0})
}

%name Grammar
%token_prefix TOKEN_
%token_type {Token}
%default_type {Ast *}
%extra_context {Parser *p}
%stack_size 1024
%syntax_error { abort(); }

// Expected tokens are listed in this order.
%token SEMICOLON COMMA RPAREN RBRACKET RBRACE LBRACE COLON ASSIGN UPDATE DOTS ARROW.
%token NAME NUMBER STRING KERNEL FN FORMAT CONST LET VAR GRID FOR IF ELSE MERGE IN WHILE BREAK RETURN ATOMIC MUT.

// These are keywords only where a name could not be.
%fallback NAME BY IMPORT TARGET TYPE WHERE WITH.

%left EITHER.
%left BOTH.
%left LESS GREATER COMPARE.
%left OR.
%left XOR.
%left AND.
%left SHIFT.
%left PLUS MINUS.
%left PRODUCT.
%left AS.
%right NOT.
%left DOT LBRACKET LPAREN.

// The last token, so that it counts them.
%token BROKEN.

file ::= declarations(L). { p->declarations = L; }

// Declarations

%type declarations {AstList}
declarations(A) ::= .                               { A = NONE; }
declarations(A) ::= declarations(L) declaration(D). { A = ast_append(p, L, D); }
declarations ::= declarations SEMICOLON.

declaration(A) ::= IMPORT(K) file_name(V) SEMICOLON(E).
    { A = ast_unnamed(p, K, E, (Ast){AST_IMPORT, .value = V}); }
declaration(A) ::= TARGET(K) NAME(N) with(W) SEMICOLON(E).
    { A = DECLARE(AST_TARGET, K, N, E, .clauses = W); }
declaration(A) ::= CONST(K) NAME(N) ASSIGN expr(V) SEMICOLON(E).
    { A = DECLARE(AST_CONST, K, N, E, .value = V); }
declaration(A) ::= CONST(K) NAME(N) ASSIGN list(V) SEMICOLON(E).
    { A = DECLARE(AST_CONST, K, N, E, .value = V); }
declaration(A) ::= TYPE(K) NAME(N) generics(G) ASSIGN type(T) with(W) SEMICOLON(E).
    { A = DECLARE(AST_ALIAS, K, N, E, .generics = G, .type = T, .clauses = W); }
declaration(A) ::= KERNEL(K) NAME(N) generics(G) LPAREN params(P) RPAREN where(W) block(B).
    { A = DECLARE(AST_KERNEL, K, N, *B, .generics = G, .items = P, .clauses = W, .body = B); }
declaration(A) ::= FN(K) NAME(N) generics(G) LPAREN params(P) RPAREN result(T) block(B).
    { A = DECLARE(AST_FN, K, N, *B, .generics = G, .items = P, .type = T, .body = B); }
declaration(A) ::= FORMAT(K) NAME(N) LESS leading(G) position(I) comma GREATER
                   LPAREN params(P) RPAREN block(B).
    { A = DECLARE(AST_FORMAT, K, N, *B, .generics = G, .left = I, .items = P, .body = B); }
declaration(A) ::= let(A).
declaration(A) ::= broken(A).
declaration(A) ::= broken(H) block(B). { A = ast_broken_block(H, B, NULL); }

broken(A) ::= BROKEN. { A = p->broken; }

file_name(A) ::= string(A).
file_name(A) ::= name(L) DOT NAME(N). { A = ast_suffix(p, AST_FIELD, L, N); }

comma ::= .
comma ::= COMMA.

%type generics {AstList}
%type names {AstList}
generics(A) ::= .                            { A = NONE; }
generics(A) ::= LESS GREATER.                { A = NONE; }
generics(A) ::= LESS names(L) comma GREATER. { A = L; }
names(A) ::= name(N).                        { A = ast_append(p, NONE, N); }
names(A) ::= names(L) COMMA name(N).         { A = ast_append(p, L, N); }
name(A) ::= NAME(N).                         { A = ast_leaf(p, AST_NAME, N); }

%type leading {AstList}
leading(A) ::= .                         { A = NONE; }
leading(A) ::= leading(L) name(N) COMMA. { A = ast_append(p, L, N); }
position(A) ::= NAME(N) IN size(S).      { A = ast_window(p, N, S, NULL, NULL); }

%type params {AstList}
%type param_list {AstList}
params(A) ::= .                                   { A = NONE; }
params(A) ::= param_list(A) comma.
param_list(A) ::= param(P).                       { A = ast_append(p, NONE, P); }
param_list(A) ::= param_list(L) COMMA param(P).   { A = ast_append(p, L, P); }
param(A) ::= required(A).
param(A) ::= required(A) ASSIGN expr(V).           { A->value = V; }
required(A) ::= NAME(N) COLON type(T) with(W).     { A = ast_param(p, N, false, T, W); }
required(A) ::= NAME(N) COLON MUT type(T) with(W). { A = ast_param(p, N, true, T, W); }

result(A) ::= .              { A = NULL; }
result(A) ::= ARROW type(T). { A = T; }

%type where {AstList}
where(A) ::= .                      { A = NONE; }
where(A) ::= WHERE exprs(L) comma.  { A = L; }

%type with {AstList}
%type clauses {AstList}
with(A) ::= .                                    { A = NONE; }
with(A) ::= WITH LPAREN clauses(L) comma RPAREN. { A = L; }
clauses(A) ::= clause(C).                        { A = ast_append(p, NONE, C); }
clauses(A) ::= clauses(L) COMMA clause(C).       { A = ast_append(p, L, C); }
clause(A) ::= NAME(N) COLON expr(V).             { A = ast_labeled(p, AST_LABELED, N, V); }
clause(A) ::= NAME(N) COLON quantity(V).         { A = ast_labeled(p, AST_LABELED, N, V); }
quantity(A) ::= number(V) NAME(U).               { A = ast_suffix(p, AST_QUANTITY, V, U); }

// Types. Between `<` and `>` an expression has only arithmetic, unless it is bracketed.

type(A) ::= name(A).
type(A) ::= generic(A).
generic(A) ::= NAME(N) LESS facets(L) comma GREATER(E). { A = ast_list(p, AST_GENERIC, N, L, E); }

%type facets {AstList}
facets(A) ::= facet(F).                 { A = ast_append(p, NONE, F); }
facets(A) ::= facets(L) COMMA facet(F). { A = ast_append(p, L, F); }
facet(A) ::= generic(A).
facet(A) ::= size(A).
facet(A) ::= NAME(N) COLON size(V).     { A = ast_labeled(p, AST_LABELED, N, V); }

size(A) ::= name(A).
size(A) ::= number(A).
size(A) ::= list(A).
size(A) ::= LPAREN(O) expr(X) RPAREN(C).  { A = ast_group(X, O, C); }
size(A) ::= MINUS(O) size(X). [NOT]       { A = ast_unary(p, O, OPERATOR_NEG, X); }
size(A) ::= size(L) PLUS|MINUS(O) size(R). { A = ast_binary(p, L, O, R); }
size(A) ::= size(L) PRODUCT(O) size(R).   { A = ast_binary(p, L, O, R); }

// Statements

block(A) ::= LBRACE(O) statements(L) RBRACE(C). { A = ast_list(p, AST_BLOCK, O, L, C); }

%type statements {AstList}
statements(A) ::= .                           { A = NONE; }
statements(A) ::= statements(L) statement(S). { A = ast_append(p, L, S); }
statements ::= statements SEMICOLON.

let(A) ::= LET(K) NAME(N) with(W) ASSIGN value(V) SEMICOLON(E).
    { A = DECLARE(AST_LET, K, N, E, .clauses = W, .value = V); }
let(A) ::= LET(K) NAME(N) COLON type(T) with(W) SEMICOLON(E).
    { A = DECLARE(AST_LET, K, N, E, .type = T, .clauses = W); }
let(A) ::= LET(K) NAME(N) COLON type(T) with(W) ASSIGN value(V) SEMICOLON(E).
    { A = DECLARE(AST_LET, K, N, E, .type = T, .clauses = W, .value = V); }

statement(A) ::= let(A).
statement(A) ::= LET(K) LPAREN names(L) comma RPAREN ASSIGN expr(V) SEMICOLON(E).
    { A = ast_unnamed(p, K, E, (Ast){AST_UNPACK, .items = L, .value = V}); }
statement(A) ::= VAR(K) NAME(N) var_type(T) with(W) ASSIGN value(V) SEMICOLON(E).
    { A = DECLARE(AST_VAR, K, N, E, .type = T, .clauses = W, .value = V); }
statement(A) ::= VAR(K) NAME(N) var_type(T) with(W) SEMICOLON(E).
    { A = DECLARE(AST_VAR, K, N, E, .type = T, .clauses = W); }
statement(A) ::= expr(L) ASSIGN|UPDATE(O) value(R) SEMICOLON.
    { A = ast_assign(p, L, O, R); }
statement(A) ::= atomic(A) SEMICOLON.
statement(A) ::= GRID(K) windows(L) grid_with(W) block(B).
    { A = ast_loop(p, AST_GRID, K, L, W, B); }
statement(A) ::= FOR(K) window(L) with(W) block(B).
    { A = ast_loop(p, AST_FOR, K, ast_append(p, NONE, L), W, B); }
statement(A) ::= FOR(K) window(L) with(W) block(B) merge(M).
    { A = ast_merged(ast_loop(p, AST_FOR, K, ast_append(p, NONE, L), W, B), M); }
statement(A) ::= broken(H) block(B) merge(M). { A = ast_broken_block(H, B, M); }
statement(A) ::= RETURN(K) expr(V) SEMICOLON. { A = ast_labeled(p, AST_RETURN, K, V); }
statement(A) ::= RETURN(K) SEMICOLON.         { A = ast_leaf(p, AST_RETURN, K); }
statement(A) ::= BREAK(K) SEMICOLON.          { A = ast_leaf(p, AST_BREAK, K); }
statement(A) ::= WHILE(K) expr(C) block(B).   { A = ast_while(p, K, C, B); }
statement(A) ::= expr(V) SEMICOLON.           { A = ast_effect(p, V); }
statement(A) ::= if(A).
statement(A) ::= broken(A).

value(A) ::= expr(A).
value(A) ::= atomic(A).
atomic(A) ::= ATOMIC(K) expr(L) ASSIGN|UPDATE(O) expr(R).
    { A = ast_atomic(K, ast_assign(p, L, O, R)); }

merge(A) ::= MERGE(K) NAME(N) block(B). { A = DECLARE(AST_MERGE, K, N, *B, .body = B); }

var_type(A) ::= .              { A = NULL; }
var_type(A) ::= COLON type(T). { A = T; }

if(A) ::= IF(K) expr(C) block(B) else(E). { A = ast_if(p, K, C, B, E); }
if(A) ::= broken(H) block(B) else(E).     { A = ast_broken_block(H, B, E); }
else(A) ::= .              { A = NULL; }
else(A) ::= ELSE block(B). { A = B; }
else(A) ::= ELSE if(I).    { A = I; }

// Written out, because after `comma` the word `with` would fall back to a window's name.
%type grid_with {AstList}
grid_with(A) ::= with(A).
grid_with(A) ::= COMMA.                                     { A = NONE; }
grid_with(A) ::= COMMA WITH LPAREN clauses(L) comma RPAREN. { A = L; }

%type windows {AstList}
windows(A) ::= window(W).                  { A = ast_append(p, NONE, W); }
windows(A) ::= windows(L) COMMA window(W). { A = ast_append(p, L, W); }
window(A) ::= NAME(N) IN expr(R) by(S).              { A = ast_window(p, N, R, NULL, S); }
window(A) ::= NAME(N) IN expr(B) DOTS expr(E) by(S). { A = ast_window(p, N, B, E, S); }
by(A) ::= .           { A = NULL; }
by(A) ::= BY expr(S). { A = S; }

// Expressions

number(A) ::= NUMBER(N). { A = ast_leaf(p, AST_NUMBER, N); }
string(A) ::= STRING(S). { A = ast_string(p, S); }

%type exprs {AstList}
exprs(A) ::= expr(X).                { A = ast_append(p, NONE, X); }
exprs(A) ::= exprs(L) COMMA expr(X). { A = ast_append(p, L, X); }
list(A) ::= LBRACKET(O) RBRACKET(C).                { A = ast_list(p, AST_LIST, O, NONE, C); }
list(A) ::= LBRACKET(O) exprs(L) comma RBRACKET(C). { A = ast_list(p, AST_LIST, O, L, C); }

expr(A) ::= name(A).
expr(A) ::= number(A).
expr(A) ::= LPAREN(O) expr(X) RPAREN(C).             { A = ast_group(X, O, C); }
expr(A) ::= LPAREN(O) tuple(L) comma RPAREN(C).      { A = ast_list(p, AST_TUPLE, O, L, C); }
expr(A) ::= NAME(N) LPAREN arguments(L) RPAREN(C).   { A = ast_list(p, AST_CALL, N, L, C); }
expr(A) ::= expr(X) LBRACKET indices(L) RBRACKET(C). { A = ast_index(p, X, L, C); }
expr(A) ::= expr(X) DOT NAME(N).                     { A = ast_suffix(p, AST_FIELD, X, N); }
expr(A) ::= expr(X) AS(K) NAME(F).                   { A = ast_cast(p, X, K, F); }
expr(A) ::= MINUS(O) expr(X). [NOT]                  { A = ast_unary(p, O, OPERATOR_NEG, X); }
expr(A) ::= NOT(O) expr(X).                          { A = ast_unary(p, O, OPERATOR_NOT, X); }
expr(A) ::= expr(L) PRODUCT(O) expr(R).              { A = ast_binary(p, L, O, R); }
expr(A) ::= expr(L) PLUS|MINUS(O) expr(R).           { A = ast_binary(p, L, O, R); }
expr(A) ::= expr(L) SHIFT(O) expr(R).                { A = ast_binary(p, L, O, R); }
expr(A) ::= expr(L) AND(O) expr(R).                  { A = ast_binary(p, L, O, R); }
expr(A) ::= expr(L) XOR(O) expr(R).                  { A = ast_binary(p, L, O, R); }
expr(A) ::= expr(L) OR(O) expr(R).                   { A = ast_binary(p, L, O, R); }
expr(A) ::= expr(L) LESS|GREATER|COMPARE(O) expr(R). { A = ast_binary(p, L, O, R); }
expr(A) ::= expr(L) BOTH(O) expr(R).                 { A = ast_binary(p, L, O, R); }
expr(A) ::= expr(L) EITHER(O) expr(R).               { A = ast_binary(p, L, O, R); }

%type tuple {AstList}
tuple(A) ::= expr(X) COMMA expr(Y).  { A = ast_append(p, ast_append(p, NONE, X), Y); }
tuple(A) ::= tuple(L) COMMA expr(X). { A = ast_append(p, L, X); }

%type arguments {AstList}
%type argument_list {AstList}
arguments(A) ::= .                                      { A = NONE; }
arguments(A) ::= argument_list(A) comma.
argument_list(A) ::= argument(X).                       { A = ast_append(p, NONE, X); }
argument_list(A) ::= argument_list(L) COMMA argument(X). { A = ast_append(p, L, X); }
argument(A) ::= expr(A).
argument(A) ::= string(A).
argument(A) ::= NAME(N) COLON expr(V).                  { A = ast_labeled(p, AST_LABELED, N, V); }
argument(A) ::= NAME(N) COLON list(V).                  { A = ast_labeled(p, AST_LABELED, N, V); }

%type indices {AstList}
%type index_list {AstList}
indices(A) ::= .                                { A = NONE; }
indices(A) ::= index_list(A) comma.
index_list(A) ::= index(X).                     { A = ast_append(p, NONE, X); }
index_list(A) ::= index_list(L) COMMA index(X). { A = ast_append(p, L, X); }
index(A) ::= expr(A).
index(A) ::= COLON(C).                          { A = ast_leaf(p, AST_COLON, C); }
index(A) ::= expr(B) DOTS(O) expr(E).           { A = ast_slice(p, B, O, E); }

%code {
void engine_start(Parser *parser) {
    parser->engine = ARENA_NEW(&parser->scratch, yyParser);
    GrammarInit(parser->engine, parser);
}

void engine_feed(Parser *parser, Token token) {
    Grammar(parser->engine, token.kind, token);
}

void engine_pop(Parser *parser) {
    yy_pop_parser_stack(parser->engine);
}

// The margin leaves room for the empty rules that one token can set off.
bool engine_is_full(const Parser *parser) {
    const yyParser *engine = parser->engine;
    return engine->yystackEnd - engine->yytos < 16;
}

// Runs the automaton without its actions. The states that it pushes lie on top of what is left of
// the real stack, so the cost does not grow with nesting.
bool engine_accepts(const Parser *parser, const int *kinds, int count) {
    const yyStackEntry *below = ((const yyParser *)parser->engine)->yytos;
    YYACTIONTYPE pushed[YYSTACKDEPTH];
    int height = 0;
    for (int next = 0; next < count && height < YYSTACKDEPTH;) {
        if (kinds[next] >= TOKEN_KIND_COUNT)
            return false;
        YYACTIONTYPE action =
            yy_find_shift_action(kinds[next], height ? pushed[height - 1] : below->stateno);
        if (action >= YY_MIN_REDUCE) {
            int rule = action - YY_MIN_REDUCE;
            height += yyRuleInfoNRhs[rule];
            if (height < 0) {
                below += height;
                height = 0;
            }
            action = yy_find_reduce_action(height ? pushed[height - 1] : below->stateno,
                                           yyRuleInfoLhs[rule]);
        } else if (action <= YY_MAX_SHIFTREDUCE) {
            action += action > YY_MAX_SHIFT ? YY_MIN_REDUCE - YY_MIN_SHIFTREDUCE : 0;
            next++;
        } else {
            return action == YY_ACCEPT_ACTION;
        }
        pushed[height++] = action;
    }
    return height < YYSTACKDEPTH;
}
}
