// The syntax tree. One node type serves declarations, statements, expressions and types; each kind
// lists the fields that it uses, and brackets mark those that may be absent.
#pragma once

#include "syntax/source.h"

typedef enum AstKind {
    // Text with a syntax error, already reported: [name] that it declares, and unchecked, the
    // [body] and the `else` [right] that follow it.
    AST_BROKEN,

    AST_IMPORT, // value: a string, or a field such as `std.math`
    AST_TARGET, // name, clauses
    AST_CONST,  // name, value, which is a list for a table
    AST_ALIAS,  // name, generics, type, clauses
    AST_KERNEL, // name, generics, items (parameters), clauses (the `where` facts), body
    AST_FN,     // name, generics, items (parameters), [type], body
    AST_FORMAT, // name, generics, left (a window: its position), items (fields), body
    AST_PARAM,  // name, is_mut, type, clauses, [value]: its default

    AST_BLOCK,  // items
    AST_LET,    // name, [type], clauses, [value]
    AST_UNPACK, // items (names), value: `let (items) = value`
    AST_VAR,    // name, [type], clauses, [value]
    AST_ASSIGN, // left, op (NONE for plain `=`), right, is_atomic; an atomic one may be a value
    AST_GRID,   // items (windows), clauses, body
    AST_FOR,    // the same, and [right]: its `merge`
    AST_MERGE,  // name, body
    AST_WINDOW, // name, left, [right] for `left..right`, [value] after `by`
    AST_IF,     // value, body, [right]: the `else` block or `if`
    AST_WHILE,  // value, body
    AST_BREAK,
    AST_RETURN, // [value]
    AST_EFFECT, // value: an expression followed by `;`

    AST_NUMBER,   // name (its digits)
    AST_QUANTITY, // left (a number), name (its unit)
    AST_STRING,   // name (its text, with the escapes read)
    AST_NAME,     // name
    AST_UNARY,    // op, left
    AST_BINARY,   // left, op, right
    AST_CAST,     // left, type
    AST_FIELD,    // left, name
    AST_INDEX,    // left, items
    AST_COLON,    // the index `:`; or with left and right, the slice `left..right`
    AST_CALL,     // name, items
    AST_GENERIC,  // name, items: `name<items>`
    AST_LIST,     // items: `[items]`
    AST_TUPLE,    // items: `(items)`, at least two
    AST_LABELED,  // name, value: `name: value`
} AstKind;

typedef enum Operator {
    OPERATOR_NONE,
    OPERATOR_ADD,
    OPERATOR_SUB,
    OPERATOR_MUL,
    OPERATOR_DIV,
    OPERATOR_REM,
    OPERATOR_MATMUL,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_XOR,
    OPERATOR_SHL,
    OPERATOR_SHR,
    OPERATOR_EQ,
    OPERATOR_NE,
    OPERATOR_LT,
    OPERATOR_LE,
    OPERATOR_GT,
    OPERATOR_GE,
    OPERATOR_BOTH,   // &&
    OPERATOR_EITHER, // ||
    OPERATOR_NEG,
    OPERATOR_NOT,
    OPERATOR_COUNT
} Operator;

typedef struct Ast Ast;
typedef Vec(Ast *) AstList;

struct Ast {
    AstKind kind;
    Operator op;
    Span span;
    const char *name;
    Span name_span; // of the name, or of the operator or keyword of a node without one
    Ast *left, *right, *type, *value, *body;
    AstList items, generics, clauses;
    bool is_mut, is_atomic;
    int height; // of an expression's tree
};
