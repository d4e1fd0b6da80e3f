// Builds the syntax tree for the grammar's actions, and keeps expressions low enough for every
// later pass to recurse over.
#include "parser/internal.h"

#include <string.h>

static Node *new_node(Parser *parser, Node parts) {
    return arena_copy(parser->arena, &parts, sizeof(parts));
}

static Node *named(Parser *parser, Node *node, Token token) {
    size_t length = token.span.end - token.span.start;
    if (length > MAX_NAME_LENGTH) {
        diag_report(parser->diags, DIAG_LIMIT, token.span,
                    "a name or a number has at most %d characters", MAX_NAME_LENGTH);
        node->kind = NODE_BROKEN;
        length = MAX_NAME_LENGTH;
    }
    node->name = arena_strndup(parser->arena, token.span.source->text + token.span.start, length);
    node->name_span = token.span;
    return node;
}

static void rise_above(Node *node, const Node *child) {
    if (child && child->height >= node->height)
        node->height = child->height + 1;
}

// A node that is too high is broken, and so are those above it, without another report.
static Node *measured(Parser *parser, Node *node) {
    rise_above(node, node->left);
    rise_above(node, node->right);
    rise_above(node, node->value);
    VEC_FOR (item, &node->items)
        rise_above(node, *item);
    if (node->height == MAX_NESTING + 1)
        diag_help(diag_report(parser->diags, DIAG_LIMIT, node->span,
                              "this expression is more than %d operations deep", MAX_NESTING),
                  "name its parts with `let`");
    if (node->height > MAX_NESTING)
        *node = (Node){NODE_BROKEN, .span = node->span, .height = node->height};
    return node;
}

Nodes ast_append(Parser *parser, Nodes list, Node *node) {
    VEC_PUSH(parser->arena, &list, node);
    return list;
}

Node *ast_leaf(Parser *parser, NodeKind kind, Token token) {
    return named(parser, new_node(parser, (Node){kind, .span = token.span}), token);
}

// Appends the character or escape at `at`, and returns its bytes in the source, or 0 if it is
// wrong.
static int read_character(Parser *parser, Span at, Text *text) {
    static const char written[] = "nt\\\"", meant[] = "\n\t\\\"";
    const char *next = at.source->text + at.start;
    const char *escape = next[0] == '\\' ? strchr(written, next[1]) : NULL;
    uint32_t c;
    int length = utf8_decode(next, &c);
    if (escape) {
        text_append(text, &meant[escape - written], 1);
        return 2;
    }
    if (c == '\\') {
        diag_help(diag_report(parser->diags, DIAG_BAD_CHARACTER, at, "this is not an escape"),
                  "a string takes `\\n`, `\\t`, `\\\"` and `\\\\`");
    } else if (length == 0) {
        diag_report(parser->diags, DIAG_ENCODING, at, "the byte 0x%02X is not UTF-8", c);
    } else if ((c < ' ' && c != '\t') || (c >= 0x7F && c < 0xA0)) {
        diag_report(parser->diags, DIAG_BAD_CHARACTER, at, "unexpected character U+%04X", c);
    } else {
        text_append(text, next, length);
        return length;
    }
    return 0;
}

Node *ast_string(Parser *parser, Token token) {
    Node *node = new_node(parser, (Node){NODE_BROKEN, .span = token.span});
    Text text = {parser->arena};
    for (uint32_t at = token.span.start + 1, length; at < token.span.end - 1; at += length) {
        length = read_character(parser, (Span){token.span.source, at, at + 1}, &text);
        if (length == 0)
            return node;
    }
    if (text.length > MAX_STRING_BYTES) {
        diag_report(parser->diags, DIAG_LIMIT, token.span, "a string has at most %d bytes",
                    MAX_STRING_BYTES);
        return node;
    }
    *node = (Node){NODE_STRING, .span = token.span, .name = text_string(&text)};
    return node;
}

Node *ast_group(Node *inner, Token open, Token close) {
    inner->span = span_join(open.span, close.span);
    return inner;
}

Node *ast_unary(Parser *parser, Token sign, Operator op, Node *operand) {
    Node parts = {NODE_UNARY, op, span_join(sign.span, operand->span), .left = operand};
    return measured(parser, named(parser, new_node(parser, parts), sign));
}

Node *ast_binary(Parser *parser, Node *left, Token sign, Node *right) {
    Node parts = {NODE_BINARY, sign.op, span_join(left->span, right->span), .left = left,
                  .right = right};
    return measured(parser, named(parser, new_node(parser, parts), sign));
}

Node *ast_cast(Parser *parser, Node *operand, Token keyword, Token format) {
    Node parts = {NODE_CAST, .span = span_join(operand->span, format.span), .left = operand,
                  .type = ast_leaf(parser, NODE_NAME, format)};
    return measured(parser, named(parser, new_node(parser, parts), keyword));
}

Node *ast_suffix(Parser *parser, NodeKind kind, Node *left, Token name) {
    Node parts = {kind, .span = span_join(left->span, name.span), .left = left};
    return measured(parser, named(parser, new_node(parser, parts), name));
}

Node *ast_index(Parser *parser, Node *tensor, Nodes indices, Token close) {
    Node parts = {NODE_INDEX, .span = span_join(tensor->span, close.span), .left = tensor,
                  .items = indices};
    return measured(parser, new_node(parser, parts));
}

Node *ast_list(Parser *parser, NodeKind kind, Token first, Nodes items, Token close) {
    Node parts = {kind, .span = span_join(first.span, close.span), .items = items};
    Node *node = named(parser, new_node(parser, parts), first);
    return kind == NODE_BLOCK ? node : measured(parser, node);
}

Node *ast_labeled(Parser *parser, NodeKind kind, Token name, Node *value) {
    Node parts = {kind, .span = span_join(name.span, value->span), .value = value};
    return measured(parser, named(parser, new_node(parser, parts), name));
}

Node *ast_param(Parser *parser, Token name, bool is_mut, Node *type, Nodes clauses) {
    Node parts = {NODE_PARAM, .span = span_join(name.span, type->span), .type = type,
                  .clauses = clauses, .is_mut = is_mut};
    return named(parser, new_node(parser, parts), name);
}

Node *ast_window(Parser *parser, Token name, Node *begin, Node *end, Node *length) {
    const Node *range_end = end ? end : begin;
    Node parts = {NODE_WINDOW, .span = span_join(name.span, (length ? length : range_end)->span),
                  .left = begin, .right = end, .value = length};
    return named(parser, new_node(parser, parts), name);
}

Node *ast_assign(Parser *parser, Node *left, Token sign, Node *right) {
    Node parts = {NODE_ASSIGN, sign.op, span_join(left->span, right->span), .left = left,
                  .right = right};
    return named(parser, new_node(parser, parts), sign);
}

Node *ast_atomic(Token keyword, Node *assign) {
    assign->is_atomic = true;
    assign->span.start = keyword.span.start;
    return assign;
}

Node *ast_loop(Parser *parser, NodeKind kind, Token keyword, Nodes windows, Nodes clauses,
               Node *body) {
    Node parts = {kind, .span = span_join(keyword.span, body->span), .items = windows,
                  .clauses = clauses, .body = body};
    return named(parser, new_node(parser, parts), keyword);
}

Node *ast_if(Parser *parser, Token keyword, Node *condition, Node *body, Node *otherwise) {
    Node parts = {NODE_IF, .span = span_join(keyword.span, (otherwise ? otherwise : body)->span),
                  .value = condition, .body = body, .right = otherwise};
    return named(parser, new_node(parser, parts), keyword);
}

Node *ast_broken_block(Node *header, Node *body, Node *otherwise) {
    header->span = span_join(header->span, (otherwise ? otherwise : body)->span);
    header->body = body;
    header->right = otherwise;
    return header;
}

Node *ast_effect(Parser *parser, Node *value) {
    return new_node(parser, (Node){NODE_EFFECT, .span = value->span, .value = value});
}

Node *ast_unnamed(Parser *parser, Token keyword, Token last, Node parts) {
    parts.span = span_join(keyword.span, last.span);
    return new_node(parser, parts);
}

Node *ast_declaration(Parser *parser, Token keyword, Token name, Span last, Node parts) {
    parts.span = span_join(keyword.span, last);
    return named(parser, new_node(parser, parts), name);
}
