// Builds the syntax tree for the grammar's actions, and keeps expressions low enough for every
// later pass to recurse over.
#include "parser/internal.h"

#include <string.h>

static Ast *new_node(Parser *parser, Ast parts) {
    return arena_copy(parser->arena, &parts, sizeof(parts));
}

static Ast *named(Parser *parser, Ast *node, Token token) {
    size_t length = token.span.end - token.span.start;
    if (length > MAX_NAME_LENGTH) {
        diag_report(parser->diags, DIAG_LIMIT, token.span,
                    "a name or a number has at most %d characters", MAX_NAME_LENGTH);
        node->kind = AST_BROKEN;
        length = MAX_NAME_LENGTH;
    }
    node->name = arena_strndup(parser->arena, token.span.source->text + token.span.start, length);
    node->name_span = token.span;
    return node;
}

static void rise_above(Ast *node, const Ast *child) {
    if (child && child->height >= node->height)
        node->height = child->height + 1;
}

// A node that is too high is broken, and so are those above it, without another report.
static Ast *measured(Parser *parser, Ast *node) {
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
        *node = (Ast){AST_BROKEN, .span = node->span, .height = node->height};
    return node;
}

AstList ast_append(Parser *parser, AstList list, Ast *node) {
    VEC_PUSH(parser->arena, &list, node);
    return list;
}

Ast *ast_leaf(Parser *parser, AstKind kind, Token token) {
    return named(parser, new_node(parser, (Ast){kind, .span = token.span}), token);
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

Ast *ast_string(Parser *parser, Token token) {
    Ast *node = new_node(parser, (Ast){AST_BROKEN, .span = token.span});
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
    *node = (Ast){AST_STRING, .span = token.span, .name = text_string(&text)};
    return node;
}

Ast *ast_group(Ast *inner, Token open, Token close) {
    inner->span = span_join(open.span, close.span);
    return inner;
}

Ast *ast_unary(Parser *parser, Token sign, Operator op, Ast *operand) {
    Ast parts = {AST_UNARY, op, span_join(sign.span, operand->span), .left = operand};
    return measured(parser, named(parser, new_node(parser, parts), sign));
}

Ast *ast_binary(Parser *parser, Ast *left, Token sign, Ast *right) {
    Ast parts = {AST_BINARY, sign.op, span_join(left->span, right->span), .left = left,
                 .right = right};
    return measured(parser, named(parser, new_node(parser, parts), sign));
}

Ast *ast_cast(Parser *parser, Ast *operand, Token keyword, Token format) {
    Ast parts = {AST_CAST, .span = span_join(operand->span, format.span), .left = operand,
                 .type = ast_leaf(parser, AST_NAME, format)};
    return measured(parser, named(parser, new_node(parser, parts), keyword));
}

Ast *ast_suffix(Parser *parser, AstKind kind, Ast *left, Token name) {
    Ast parts = {kind, .span = span_join(left->span, name.span), .left = left};
    return measured(parser, named(parser, new_node(parser, parts), name));
}

Ast *ast_index(Parser *parser, Ast *tensor, AstList indices, Token close) {
    Ast parts = {AST_INDEX, .span = span_join(tensor->span, close.span), .left = tensor,
                 .items = indices};
    return measured(parser, new_node(parser, parts));
}

Ast *ast_slice(Parser *parser, Ast *begin, Token dots, Ast *end) {
    Ast parts = {AST_COLON, .span = span_join(begin->span, end->span), .left = begin, .right = end};
    return measured(parser, named(parser, new_node(parser, parts), dots));
}

Ast *ast_list(Parser *parser, AstKind kind, Token first, AstList items, Token close) {
    Ast parts = {kind, .span = span_join(first.span, close.span), .items = items};
    Ast *node = named(parser, new_node(parser, parts), first);
    return kind == AST_BLOCK ? node : measured(parser, node);
}

Ast *ast_labeled(Parser *parser, AstKind kind, Token name, Ast *value) {
    Ast parts = {kind, .span = span_join(name.span, value->span), .value = value};
    return measured(parser, named(parser, new_node(parser, parts), name));
}

Ast *ast_param(Parser *parser, Token name, bool is_mut, Ast *type, AstList clauses) {
    Ast parts = {AST_PARAM, .span = span_join(name.span, type->span), .type = type,
                 .clauses = clauses, .is_mut = is_mut};
    return named(parser, new_node(parser, parts), name);
}

Ast *ast_window(Parser *parser, Token name, Ast *begin, Ast *end, Ast *length) {
    const Ast *range_end = end ? end : begin;
    Ast parts = {AST_WINDOW, .span = span_join(name.span, (length ? length : range_end)->span),
                 .left = begin, .right = end, .value = length};
    return named(parser, new_node(parser, parts), name);
}

Ast *ast_assign(Parser *parser, Ast *left, Token sign, Ast *right) {
    Ast parts = {AST_ASSIGN, sign.op, span_join(left->span, right->span), .left = left,
                 .right = right};
    return named(parser, new_node(parser, parts), sign);
}

Ast *ast_atomic(Token keyword, Ast *assign) {
    assign->is_atomic = true;
    assign->span.start = keyword.span.start;
    return assign;
}

Ast *ast_loop(Parser *parser, AstKind kind, Token keyword, AstList windows, AstList clauses,
              Ast *body) {
    Ast parts = {kind, .span = span_join(keyword.span, body->span), .items = windows,
                 .clauses = clauses, .body = body};
    return named(parser, new_node(parser, parts), keyword);
}

Ast *ast_merged(Ast *loop, Ast *merge) {
    loop->span = span_join(loop->span, merge->span);
    loop->right = merge;
    return loop;
}

Ast *ast_if(Parser *parser, Token keyword, Ast *condition, Ast *body, Ast *otherwise) {
    Ast parts = {AST_IF, .span = span_join(keyword.span, (otherwise ? otherwise : body)->span),
                 .value = condition, .body = body, .right = otherwise};
    return named(parser, new_node(parser, parts), keyword);
}

Ast *ast_while(Parser *parser, Token keyword, Ast *condition, Ast *body) {
    Ast *node = ast_if(parser, keyword, condition, body, NULL);
    node->kind = AST_WHILE;
    return node;
}

Ast *ast_broken_block(Ast *header, Ast *body, Ast *otherwise) {
    header->span = span_join(header->span, (otherwise ? otherwise : body)->span);
    header->body = body;
    header->right = otherwise;
    return header;
}

Ast *ast_effect(Parser *parser, Ast *value) {
    return new_node(parser, (Ast){AST_EFFECT, .span = value->span, .value = value});
}

Ast *ast_unnamed(Parser *parser, Token keyword, Token last, Ast parts) {
    parts.span = span_join(keyword.span, last.span);
    return new_node(parser, parts);
}

Ast *ast_declaration(Parser *parser, Token keyword, Token name, Span last, Ast parts) {
    parts.span = span_join(keyword.span, last);
    return named(parser, new_node(parser, parts), name);
}
