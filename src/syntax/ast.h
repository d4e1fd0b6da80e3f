// The syntax tree. One node type serves declarations, statements, expressions and types; each kind
// lists the fields that it uses, and brackets mark those that may be absent.
#pragma once

#include "syntax/source.h"

typedef enum NodeKind {
    // Text with a syntax error, already reported: [name] that it declares, and unchecked, the
    // [body] and the `else` [right] that follow it.
    NODE_BROKEN,

    NODE_IMPORT, // value: a string, or a field such as `std.math`
    NODE_TARGET, // name, clauses
    NODE_CONST,  // name, value
    NODE_ALIAS,  // name, generics, type, clauses
    NODE_KERNEL, // name, generics, items (parameters), clauses (the `where` facts), body
    NODE_FN,     // name, generics, items (parameters), [type], body
    NODE_PARAM,  // name, is_mut, type, clauses

    NODE_BLOCK,  // items
    NODE_LET,    // name, [type], clauses, [value]
    NODE_UNPACK, // items (names), value: `let (items) = value`
    NODE_VAR,    // name, [type], clauses, value
    NODE_ASSIGN, // left, op (NONE for plain `=`), right, is_atomic
    NODE_GRID,   // items (windows), clauses, body
    NODE_FOR,    // the same
    NODE_WINDOW, // name, left, [right] for `left..right`, [value] after `by`
    NODE_IF,     // value, body, [right]: the `else` block or `if`
    NODE_RETURN, // value
    NODE_EFFECT, // value: an expression followed by `;`

    NODE_NUMBER,   // name (its digits)
    NODE_QUANTITY, // left (a number), name (its unit)
    NODE_STRING,   // name (its text, with the escapes read)
    NODE_NAME,     // name
    NODE_UNARY,    // op, left
    NODE_BINARY,   // left, op, right
    NODE_CAST,     // left, type
    NODE_FIELD,    // left, name
    NODE_INDEX,    // left, items
    NODE_COLON,    // the index `:`
    NODE_CALL,     // name, items
    NODE_GENERIC,  // name, items: `name<items>`
    NODE_LIST,     // items: `[items]`
    NODE_TUPLE,    // items: `(items)`, at least two
    NODE_LABELED,  // name, value: `name: value`
} NodeKind;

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

typedef struct Node Node;
typedef Vec(Node *) Nodes;

struct Node {
    NodeKind kind;
    Operator op;
    Span span;
    const char *name;
    Span name_span; // of the name, or of the operator or keyword of a node without one
    Node *left, *right, *type, *value, *body;
    Nodes items, generics, clauses;
    bool is_mut, is_atomic;
    int height; // of an expression's tree
};
