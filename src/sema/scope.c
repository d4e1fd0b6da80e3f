// Names. Locals form a chain, and a later one hides an earlier one. Top-level declarations may come
// in any order: each is checked when it is first used.
#include "sema/checker.h"

#include "support/hash.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LOCALS = 4096, MAX_LISTED_NAMES = 256 };

static const struct {
    const char *name;
    Number number;
} named_numbers[] = {
    {"inf", {NUMBER_REAL, .real = INFINITY}},
    {"nan", {NUMBER_REAL, .real = NAN}},
    {"true", {NUMBER_BOOL, .integer = 1}},
    {"false", {NUMBER_BOOL, .integer = 0}},
};

static int by_name_then_place(const void *left, const void *right) {
    const Binding *a = *(Binding *const *)left, *b = *(Binding *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : (int)a->node->span.start - (int)b->node->span.start;
}

static int name_against_binding(const void *name, const void *binding) {
    return strcmp(name, (*(Binding *const *)binding)->name);
}

static void report_duplicate(Sema *sema, const Ast *first, const Ast *second) {
    diag_note_at(
        sema_error(sema, DIAG_DUPLICATE, second->name_span, "`%s` is declared twice", second->name),
        first->name_span, "first declared here");
}

void scope_declare_all(Sema *sema, Module *module) {
    Vec(Binding *) all = {0};
    VEC_FOR (node, &module->nodes) {
        if (!(*node)->name || (*node)->kind == AST_TARGET)
            continue;
        Binding binding = {(*node)->name, *node, .state = BINDING_WAITING};
        VEC_PUSH(sema->arena, &all, arena_copy(sema->arena, &binding, sizeof(binding)));
    }
    if (all.count > 0)
        qsort(all.items, all.count, sizeof(*all.items), by_name_then_place);
    const Binding *kept = NULL;
    VEC_FOR (binding, &all) {
        if (!kept || strcmp(kept->name, (*binding)->name) != 0) {
            kept = *binding;
            VEC_PUSH(sema->arena, &module->declarations, *binding);
        } else if (kept->node->kind != AST_BROKEN && (*binding)->node->kind != AST_BROKEN) {
            report_duplicate(sema, kept->node, (*binding)->node);
        }
    }
}

static Binding *find_own(const Module *module, const char *name) {
    if (module->declarations.count == 0)
        return NULL;
    Binding **found = bsearch(name, module->declarations.items, module->declarations.count,
                              sizeof(Binding *), name_against_binding);
    return found ? *found : NULL;
}

static bool is_code(const Binding *binding) {
    return binding->node->kind == AST_KERNEL || binding->node->kind == AST_FN;
}

bool scope_is_exported(const Module *module, const Binding *binding) {
    return module->has_settings ? is_code(binding) : binding->node->kind != AST_LET;
}

// A user's file hides the standard library, so that the library can grow.
static Binding *find_imported(Sema *sema, const Module *module, const char *name, const Ast *use) {
    Binding *found = NULL, *standard = NULL;
    VEC_FOR (imported, &module->imports) {
        Binding *binding = find_own(*imported, name);
        if (!binding || !scope_is_exported(*imported, binding))
            continue;
        if ((*imported)->is_standard) {
            standard = binding;
        } else if (!found) {
            found = binding;
        } else if (use) {
            Diagnostic *error = sema_error(sema, DIAG_AMBIGUOUS, use->name_span,
                                           "two imported files declare `%s`", name);
            diag_note_at(error, found->node->name_span, "one is here");
            diag_note_at(error, binding->node->name_span, "the other is here");
            break;
        }
    }
    return found ? found : standard;
}

Binding *scope_find_in(Sema *sema, const Module *module, const char *name, const Ast *use) {
    const Module *home = module->host ? module->host : module;
    Binding *binding = find_own(home, name);
    if (!binding)
        binding = find_imported(sema, home, name, use);
    return !binding && module->host ? find_own(module_standard(sema, "formats"), name) : binding;
}

const Ast *scope_find_function(Sema *sema, const Ast *call) {
    const Module *module = module_of(sema, call);
    const Binding *binding = find_own(module, call->name);
    if (!binding || binding->node->kind != AST_FN)
        binding = find_imported(sema, module, call->name, call);
    return binding && binding->node->kind == AST_FN ? binding->node : NULL;
}

void scope_suggest(const Module *module, AstKind kind, Suggestion *suggestion) {
    for (int i = -1; i < module->imports.count; i++)
        VEC_FOR (binding, &(i < 0 ? module : module->imports.items[i])->declarations)
            if ((i < 0 || scope_is_exported(module->imports.items[i], *binding)) &&
                (kind == AST_BROKEN || (*binding)->node->kind == kind))
                suggestion_consider(suggestion, (*binding)->name);
}

Binding *scope_find(Sema *sema, const Ast *use) {
    const char *name = use->name;
    for (Binding *local = sema->at->scope; local; local = local->outer)
        if (local->name[0] == name[0] && strcmp(local->name, name) == 0)
            return local;
    // A kernel may be called `bf16` without hiding the format.
    Binding *declared = scope_find_in(sema, module_of(sema, use), name, use);
    return declared && is_code(declared) && format_named(name, strlen(name)) ? NULL : declared;
}

Binding *scope_bind(Sema *sema, const Ast *node, Value value) {
    Binding *outer = sema->at->scope, *binding = ARENA_NEW(sema->arena, Binding);
    *binding =
        (Binding){node->name, node, value, BINDING_DONE, outer, outer ? outer->depth + 1 : 1};
    if (binding->depth > MAX_LOCALS) {
        sema_limit(sema, node->name_span, "a scope holds", MAX_LOCALS, "names");
        return binding;
    }
    sema->at->scope = binding;
    insight_record(sema, node, value);
    return binding;
}

bool scope_check_distinct(Sema *sema, AstList first, AstList second) {
    int failures = sema->failures;
    for (int i = 0; i < first.count + second.count && !sema->gave_up; i++) {
        const Ast *node = i < first.count ? first.items[i] : second.items[i - first.count];
        if (i == MAX_LISTED_NAMES)
            sema_limit(sema, node->name_span, "a list declares", MAX_LISTED_NAMES, "names");
        for (int j = 0; j < i; j++) {
            const Ast *earlier = j < first.count ? first.items[j] : second.items[j - first.count];
            if (strcmp(earlier->name, node->name) == 0) {
                report_duplicate(sema, earlier, node);
                break;
            }
        }
    }
    return sema->failures == failures;
}

Context *context_enter(Sema *sema, const Ast *declaration) {
    Context *outer = sema->at;
    Kernel *kernel = ARENA_NEW(sema->arena, Kernel);
    *kernel = (Kernel){declaration->name, declaration->name_span, .aligned = sema->options->aligned,
                       .picks = sema->again.partitions};
    sema->at = ARENA_NEW(sema->arena, Context);
    *sema->at = (Context){kernel, &kernel->body};
    return outer;
}

void context_use(Sema *sema, const Ast *declaration) {
    Span text = declaration->span;
    Kernel *user = sema->at->kernel;
    user->fingerprint =
        hash_bytes(user->fingerprint, text.source->text + text.start, text.end - text.start);
}

Value scope_resolve(Sema *sema, Binding *binding, Span use) {
    if (binding->state == BINDING_RESOLVING)
        return FAIL(sema, DIAG_CYCLE, use, "`%s` is defined in terms of itself", binding->name);
    if (binding->state == BINDING_WAITING) {
        const Type *argument = sema->argument;
        bool was_quiet = sema->is_quiet;
        sema->argument = NULL;
        sema->is_quiet = false;
        binding->state = BINDING_RESOLVING;
        check_declaration(sema, binding);
        binding->state = BINDING_DONE;
        sema->argument = argument;
        sema->is_quiet = was_quiet;
    }
    Kernel *user = sema->at->kernel;
    user->fingerprint = hash_word(user->fingerprint, binding->fingerprint);
    Value value = binding->value;
    if (value.kind == VALUE_UNINFERRED)
        value = value.generic->value;
    value.span = use;
    return value;
}

static void report_unknown(Sema *sema, const Ast *node, const char *noun) {
    const Module *module = module_of(sema, node);
    if (module->lacks_import)
        return;
    Diagnostic *error =
        sema_error(sema, DIAG_UNKNOWN_NAME, node->name_span, "unknown %s `%s`", noun, node->name);
    if (sema->diags->dropped_count > 0)
        return;
    const Module *library = module_standard(sema, "formats");
    if (find_own(library, node->name)) {
        diag_help(error, "add `import std.formats;`");
        fix_import_formats(sema, error, module);
        return;
    }
    // With arguments it is no format: `nvfp4<N, K>` is the alias.
    bool has_arguments = node->kind == AST_GENERIC;
    Suggestion suggestion = {node->name,
                             has_arguments ? NULL : format_spelled_elsewhere(node->name)};
    for (const Binding *local = sema->at->scope; local; local = local->outer)
        suggestion_consider(&suggestion, local->name);
    scope_suggest(module->host ? module->host : module, AST_BROKEN, &suggestion);
    if (module->host || has_arguments)
        scope_suggest(library, AST_ALIAS, &suggestion);
    if (module->host)
        scope_suggest(library, AST_FORMAT, &suggestion);
    for (size_t i = 0; i < COUNT_OF(named_numbers); i++)
        suggestion_consider_word(&suggestion, named_numbers[i].name);
    for (int id = 0; id < FORMAT_COUNT && strcmp(noun, "name") != 0 && !has_arguments; id++)
        suggestion_consider(&suggestion, formats[id].name);
    suggestion_consider(&suggestion, "Tensor");
    suggestion_consider(&suggestion, "Window");
    suggestion_offer(&suggestion, error, node->name_span);
}

static Value use_binding(Sema *sema, Binding *binding, const Ast *node) {
    AstKind kind = binding->node->kind;
    if (is_code(binding))
        return FAIL(sema, DIAG_WRONG_KIND, node->span, "`%s` is a %s, not a value", node->name,
                    kind == AST_FN ? "function" : "kernel");
    if ((kind == AST_ALIAS || kind == AST_FORMAT) && binding->node->generics.count > 0)
        return FAIL(sema, DIAG_ARGUMENTS, node->span, "`%s` needs its arguments: `%s<...>`",
                    node->name, node->name);
    Value value = scope_resolve(sema, binding, node->span);
    if (value.kind != VALUE_TENSOR || value.param->index >= 0 || binding->depth > 0)
        return value;
    if (sema->at->imports_globals)
        return import_tensor(sema, value);
    diag_help(sema_error(sema, DIAG_MISPLACED, node->span,
                         "the top-level tensor `%s` can only be used by a top-level `let`",
                         node->name),
              "a kernel takes its tensors as parameters");
    return POISON;
}

Value check_name(Sema *sema, const Ast *node, const char *noun) {
    Binding *binding = scope_find(sema, node);
    if (binding)
        return use_binding(sema, binding, node);
    const Format *format = format_named(node->name, strlen(node->name));
    if (format) {
        Value value = format_value(sema, format);
        value.span = node->span;
        return value;
    }
    for (size_t i = 0; i < COUNT_OF(named_numbers); i++)
        if (strcmp(named_numbers[i].name, node->name) == 0)
            return (Value){VALUE_NUMBER, node->span, .number = named_numbers[i].number};
    if (strcmp(node->name, "auto") == 0)
        return (Value){VALUE_AUTO, node->span};
    if (strcmp(node->name, "none") == 0)
        return (Value){VALUE_NONE, node->span};
    if (strcmp(node->name, "Tensor") == 0)
        return FAIL(sema, DIAG_BAD_TYPE, node->span,
                    "a tensor type is written `Tensor<format, [shape]>`");
    if (strcmp(node->name, "Window") == 0)
        return FAIL(sema, DIAG_BAD_TYPE, node->span,
                    "only a function's parameter can be a `Window`");
    report_unknown(sema, node, noun);
    return POISON;
}
