// Gives every name its role and its declaration. Checking cannot do it, because it stops looking at
// an expression after a mistake, and a rename must miss nothing. The scopes here are sema's, and
// sema itself answers for the top level.
#include "lsp/model.h"

#include "lsp/vocabulary.h"

#include <string.h>

// Beyond sema's limit, so that only a file that it refuses loses any.
enum { MAX_SCOPE_DEPTH = 5000 };

typedef struct Resolver {
    Model *model;
    Local *scope;
    int depth;
} Resolver;

static Word *word_of(const Resolver *resolver, Span span) {
    return word_before(resolver->model, span.start + 1);
}

static void mark(Word *word, Role role, const Ast *declaration) {
    word->role = role;
    word->declaration = declaration;
}

// A broken declaration is known by its keyword.
Role role_of(const Ast *declaration) {
    static const struct {
        const char *keyword;
        Role role;
    } roles[] = {{"const", WORD_CONST},
                 {"type", WORD_ALIAS},
                 {"format", WORD_ALIAS},
                 {"kernel", WORD_KERNEL},
                 {"fn", WORD_FUNCTION}};
    const char *text = declaration->span.source->text + declaration->span.start;
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (strncmp(text, roles[i].keyword, strlen(roles[i].keyword)) == 0)
            return roles[i].role;
    return WORD_GLOBAL;
}

static void declare(Resolver *resolver, const Ast *node, Role role, uint32_t visible_from) {
    Model *model = resolver->model;
    mark(word_of(resolver, node->name_span), role, node);
    if (resolver->depth == MAX_SCOPE_DEPTH)
        return;
    Local local = {node, role, visible_from, .outer = resolver->scope};
    resolver->scope = arena_copy(model->arena, &local, sizeof(local));
    resolver->depth++;
    VEC_PUSH(model->arena, &model->locals, resolver->scope);
}

static void leave_scope(Resolver *resolver, const Local *outer, uint32_t end) {
    for (; resolver->scope != outer; resolver->scope = resolver->scope->outer) {
        resolver->scope->end = end;
        resolver->depth--;
    }
}

static void use_callee(const Resolver *resolver, Word *word, const char *name) {
    const Model *model = resolver->model;
    const Ast *callee = insight_find_callee(&model->insight, model->source, name);
    if (callee)
        mark(word, role_of(callee), callee);
    else if (builtin_named(name))
        word->role = WORD_BUILTIN;
}

static void use_name(const Resolver *resolver, Word *word, const char *name) {
    const Model *model = resolver->model;
    for (const Local *local = resolver->scope; local; local = local->outer) {
        if (local->declaration->name[0] == name[0] && strcmp(local->declaration->name, name) == 0) {
            mark(word, local->role, local->declaration);
            return;
        }
    }
    const Ast *declaration = insight_find(&model->insight, model->source, name);
    if (declaration)
        mark(word, role_of(declaration), declaration);
    else if (format_named(name, strlen(name)))
        word->role = WORD_FORMAT;
    else if (word_is_any(word, "Tensor Scale Window Planar"))
        word->role = WORD_TYPE;
}

static void mark_all(const Resolver *resolver, Span span, Role role, const Ast *declaration) {
    for (Word *word = word_of(resolver, span); word->span.start < span.end; word++)
        if (word->kind == LEXEME_NAME || word->kind == LEXEME_STRING)
            mark(word, role, declaration);
}

static bool takes_word(const Resolver *resolver, const Word *label) {
    const Clause *clause = clause_named(word_text(resolver->model->arena, label));
    return clause && clause->takes_word;
}

static void resolve_expr(Resolver *resolver, const Ast *node);

static void resolve_all(Resolver *resolver, AstList nodes) {
    VEC_FOR (node, &nodes)
        resolve_expr(resolver, *node);
}

// A word such as `shared` means the same whatever is declared by that name.
static void resolve_item(Resolver *resolver, const Ast *node, const char *word, Role role) {
    if (node->kind == AST_NAME && strcmp(node->name, word) == 0)
        mark_all(resolver, node->span, role, NULL);
    else
        resolve_expr(resolver, node);
}

static void resolve_arguments(Resolver *resolver, const Ast *node, const Word *head) {
    for (int i = 0; i < node->items.count; i++) {
        if (i > 0 && head->role == WORD_TYPE && word_is(head, "Scale"))
            resolve_item(resolver, node->items.items[i], "inverse", WORD_LABEL);
        else if (i > 0 && head->role == WORD_BUILTIN && word_is(head, "transfer"))
            resolve_item(resolver, node->items.items[i], "shared", WORD_CHOICE);
        else
            resolve_expr(resolver, node->items.items[i]);
    }
}

// In `other.name`, the name is that of a variable outside the `merge`.
static void resolve_field(const Resolver *resolver, const Ast *node, Word *word) {
    word->role = WORD_FIELD;
    const Local *local = node->left->kind == AST_NAME ? resolver->scope : NULL;
    while (local && strcmp(local->declaration->name, node->left->name) != 0)
        local = local->outer;
    if (local && local->declaration->kind == AST_MERGE)
        use_name(&(Resolver){resolver->model, local->outer}, word, node->name);
}

static void resolve_expr(Resolver *resolver, const Ast *node) {
    if (!node)
        return;
    Word *word = node->name_span.source ? word_of(resolver, node->name_span) : NULL;
    if (node->kind == AST_LABELED && word) {
        word->role = WORD_LABEL;
        if (takes_word(resolver, word)) {
            mark_all(resolver, node->value->span, WORD_CHOICE, NULL);
            return;
        }
        if (word_is(word, "with") && node->value->kind == AST_NAME) { // of a `scan`
            use_callee(resolver, word_of(resolver, node->value->name_span), node->value->name);
            return;
        }
    } else if (node->kind == AST_FIELD && word) {
        resolve_field(resolver, node, word);
    } else if (node->kind == AST_CALL && word) {
        use_callee(resolver, word, node->name);
    } else if (node->kind == AST_GENERIC && word && word_is_any(word, "Tensor Scale")) {
        word->role = WORD_TYPE;
    } else if ((node->kind == AST_NAME || node->kind == AST_GENERIC) && word) {
        use_name(resolver, word, node->name);
    }
    resolve_expr(resolver, node->left);
    resolve_expr(resolver, node->right);
    resolve_expr(resolver, node->type);
    resolve_expr(resolver, node->value);
    resolve_arguments(resolver, node, word ? word : resolver->model->words.items);
}

static void resolve_fact(Resolver *resolver, const Ast *fact) {
    if (fact->op != OPERATOR_BOTH) {
        resolve_item(resolver, fact, "aligned", WORD_CHOICE);
        return;
    }
    resolve_fact(resolver, fact->left);
    resolve_fact(resolver, fact->right);
}

static void declare_word(Resolver *resolver, const Word *word, Role role) {
    Arena *arena = resolver->model->arena;
    Ast node = {AST_BROKEN, .span = word->span, .name = word_text(arena, word),
                .name_span = word->span};
    declare(resolver, arena_copy(arena, &node, sizeof(node)), role, word->span.end);
}

// Text that did not parse has no tree, so each name is judged by its neighbours.
static void guess_name(Resolver *resolver, Word *word, bool in_signature) {
    const char *name = word_text(resolver->model->arena, word);
    bool is_label = word_is(word + 1, ":");
    if (word_is(word - 1, "."))
        word->role = WORD_FIELD;
    else if (word_is(word + 1, "in"))
        declare_word(resolver, word, WORD_WINDOW);
    else if (is_label && in_signature && !clause_named(name))
        declare_word(resolver, word, WORD_PARAM);
    else if (is_label)
        word->role = WORD_LABEL;
    else if (word_is(word - 1, ":") && word[-2].role == WORD_LABEL &&
             takes_word(resolver, word - 2))
        word->role = WORD_CHOICE;
    else if (word_is(word + 1, "("))
        use_callee(resolver, word, name);
    else
        use_name(resolver, word, name);
}

static void resolve_statement(Resolver *resolver, const Ast *node);

static void resolve_broken(Resolver *resolver, const Ast *node, bool is_top_level) {
    Local *outer = resolver->scope;
    Word *first = word_of(resolver, node->span), *word = first;
    bool is_named = node->name && word_is_any(first, "let var const type kernel fn format") &&
                    first[1].span.start == node->name_span.start;
    bool in_signature = is_named && word_is_any(first, "kernel fn format");
    uint32_t end = node->body ? node->body->span.start : node->span.end;
    word += is_named ? 2 : 0;
    if (is_named && word_is(word, "<"))
        for (word++; word->span.start < end && (word->kind == LEXEME_NAME || word_is(word, ","));
             word++)
            if (word->kind == LEXEME_NAME)
                declare_word(resolver, word, WORD_GENERIC);
    for (; word->span.start < end; word++)
        if (word->kind == LEXEME_NAME)
            guess_name(resolver, word, in_signature);
    resolve_statement(resolver, node->body);
    // What is being typed lies after the last word.
    leave_scope(resolver, outer, node->body ? node->body->span.end : word->span.start);
    resolve_statement(resolver, node->right);
    if (is_named && is_top_level)
        mark(first + 1, role_of(node), node);
    else if (is_named)
        declare(resolver, node, word_is(first, "var") ? WORD_VAR : WORD_LET,
                word_is(word - 1, ";") ? node->span.end : word->span.start + 1);
}

// A block that is never closed has no `}` to end at.
static uint32_t scope_end(const Ast *node) {
    bool is_closed = node->span.source->text[node->span.end - 1] == '}';
    return node->span.end - is_closed;
}

static void resolve_loop(Resolver *resolver, const Ast *node) {
    Local *outer = resolver->scope;
    resolve_all(resolver, node->clauses);
    VEC_FOR (window, &node->items) {
        resolve_expr(resolver, *window);
        declare(resolver, *window, WORD_WINDOW, (*window)->span.end);
    }
    resolve_statement(resolver, node->body);
    leave_scope(resolver, outer, scope_end(node->body));
    resolve_statement(resolver, node->right);
}

// For a parameter, a `let`, a `var`, or any statement that holds no other.
static void resolve_parts(Resolver *resolver, const Ast *node) {
    VEC_PUSH(resolver->model->arena, &resolver->model->statements, node);
    resolve_expr(resolver, node->left);
    resolve_expr(resolver, node->right);
    resolve_expr(resolver, node->type);
    resolve_expr(resolver, node->value);
    resolve_all(resolver, node->clauses);
}

static void resolve_statement(Resolver *resolver, const Ast *node) {
    if (!node)
        return;
    Local *outer = resolver->scope;
    switch (node->kind) {
    case AST_BROKEN:
        resolve_broken(resolver, node, false);
        break;
    case AST_BLOCK:
        VEC_FOR (statement, &node->items)
            resolve_statement(resolver, *statement);
        leave_scope(resolver, outer, scope_end(node));
        break;
    case AST_GRID:
    case AST_FOR:
        VEC_PUSH(resolver->model->arena, &resolver->model->statements, node);
        resolve_loop(resolver, node);
        break;
    case AST_MERGE:
        declare(resolver, node, WORD_LET, node->name_span.end);
        resolve_statement(resolver, node->body);
        leave_scope(resolver, outer, scope_end(node));
        break;
    case AST_IF:
    case AST_WHILE:
        resolve_expr(resolver, node->value);
        resolve_statement(resolver, node->body);
        resolve_statement(resolver, node->right);
        break;
    default:
        resolve_parts(resolver, node);
        if (node->kind == AST_LET || node->kind == AST_VAR)
            declare(resolver, node, node->kind == AST_LET ? WORD_LET : WORD_VAR, node->span.end);
        VEC_FOR (name, &node->items)
            declare(resolver, *name, WORD_LET, node->span.end);
    }
}

static void resolve_declaration(Resolver *resolver, const Ast *node) {
    if (node->kind != AST_TARGET)
        mark(word_of(resolver, node->name_span), role_of(node), node);
    VEC_FOR (generic, &node->generics)
        declare(resolver, *generic, WORD_GENERIC, (*generic)->span.end);
    if (node->kind == AST_FORMAT) {
        resolve_expr(resolver, node->left->left);
        declare(resolver, node->left, WORD_PARAM, node->left->span.end);
    }
    VEC_FOR (param, &node->items) {
        resolve_parts(resolver, *param);
        declare(resolver, *param, WORD_PARAM, (*param)->span.end);
    }
    if (node->kind == AST_KERNEL) {
        VEC_FOR (fact, &node->clauses)
            resolve_fact(resolver, *fact);
    } else if (node->kind != AST_FORMAT) {
        resolve_parts(resolver, node);
    }
    resolve_statement(resolver, node->body);
    leave_scope(resolver, NULL, scope_end(node));
}

void resolve_names(Model *model) {
    Resolver resolver = {model};
    AstList declarations = insight_declarations(&model->insight);
    VEC_FOR (each, &declarations) {
        const Ast *node = *each;
        if (node->kind == AST_BROKEN)
            resolve_broken(&resolver, node, true);
        else if (node->kind == AST_IMPORT)
            mark_all(&resolver, node->value->span, WORD_LIBRARY, node);
        else
            resolve_declaration(&resolver, node);
    }
}
