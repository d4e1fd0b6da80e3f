// The top level of a file: its target, then each declaration in turn.
#include "sema/checker.h"

#include <assert.h>
#include <string.h>

const Define *find_define(Sema *sema, const char *name) {
    const Define *found = NULL;
    for (int i = 0; i < sema->options->define_count; i++) {
        Define *define = &sema->options->defines[i];
        if (strcmp(define->name, name) == 0) {
            define->used = true;
            found = define;
        }
    }
    return found;
}

static bool parse_define(Sema *sema, const char *text, Number *number) {
    bool is_true = strcmp(text, "true") == 0, is_negative = text[0] == '-';
    if (is_true || strcmp(text, "false") == 0) {
        *number = (Number){NUMBER_BOOL, .integer = is_true};
        return true;
    }
    if (!number_parse(sema->arena, text + is_negative, number))
        return false;
    if (is_negative)
        *number = (Number){number->kind, .integer = -number->integer, .real = -number->real};
    return number->integer >= INT64_MIN;
}

// As `-D ACTIVATION=SILU` does.
static bool name_const(Sema *sema, const Ast *node, const char *name, Number *number) {
    Binding *binding = scope_find_in(sema, module_of(sema, node), name, NULL);
    if (!binding || binding->node->kind != AST_CONST || binding->node == node)
        return false;
    Value value = scope_resolve(sema, binding, node->name_span);
    *number = value.number;
    return value.kind == VALUE_NUMBER;
}

// A const that names one of an imported file is taken to choose among that file's.
static void offer_choices(Sema *sema, const Ast *node, Diagnostic *error) {
    const Binding *named = node->value->kind == AST_NAME ? scope_find(sema, node->value) : NULL;
    if (!named || module_of(sema, named->node) == module_of(sema, node))
        return;
    Vec(const char *) names = {0};
    VEC_FOR (other, &module_of(sema, named->node)->nodes)
        if ((*other)->kind == AST_CONST)
            VEC_PUSH(sema->arena, &names, (*other)->name);
    if (names.count > 0)
        diag_help(error, "or name %s", sema_word_list(sema, names.items, names.count));
}

// An override keeps the const's kind, so that it cannot turn a float's division into an integer's.
// `auto` counts as a whole number.
static Value override_const(Sema *sema, const Ast *node, Number written, const Define *define) {
    static const char *const kinds[] = {[NUMBER_INTEGER] = "a whole number",
                                        [NUMBER_REAL] = "a number",
                                        [NUMBER_BOOL] = "`true` or `false`"};
    assert((size_t)written.kind < COUNT_OF(kinds));
    if (written.kind == NUMBER_INTEGER && strcmp(define->value, "auto") == 0)
        return (Value){VALUE_AUTO};
    Number number = {0};
    bool ok = parse_define(sema, define->value, &number) ||
              name_const(sema, node, define->value, &number);
    if (written.kind == NUMBER_REAL && number.kind == NUMBER_INTEGER)
        number = (Number){NUMBER_REAL, .real = (double)number.integer};
    if (ok && number.kind == written.kind)
        return (Value){VALUE_NUMBER, .number = number};
    offer_choices(sema, node,
                  sema_error(sema, DIAG_BAD_DEFINE, node->name_span,
                             "-D gives `%s` the value `%s`, but it must be %s", node->name,
                             define->value, kinds[written.kind]));
    return POISON;
}

static Value check_const(Sema *sema, const Ast *node) {
    const Define *define =
        module_of(sema, node)->is_standard ? NULL : find_define(sema, node->name);
    Value value =
        node->value->kind == AST_LIST ? check_table(sema, node) : check_expr(sema, node->value);
    if (value.kind == VALUE_TABLE)
        return define ? FAIL(sema, DIAG_BAD_DEFINE, node->name_span,
                             "`%s` is a table, which -D cannot replace", node->name)
                      : value;
    if (value.kind == VALUE_TILE) {
        diag_note(
            sema_error(sema, DIAG_NOT_CONSTANT, value.span, "a `const` must be a plain number"),
            "it may use operators, `min`, `max` and `abs`, and takes its format where it is used");
        return POISON;
    }
    if (value.kind != VALUE_NUMBER && value.kind != VALUE_AUTO) {
        sema_expected(sema, value, "a number");
        return POISON;
    }
    if (define)
        value = override_const(sema, node, value.number, define);
    value.const_name = node->name;
    return value;
}

// An alias with parameters has no value until it is used: it yields VALUE_NOTHING if it may be.
static Value check_alias_declaration(Sema *sema, const Ast *node) {
    int errors = sema->diags->error_count;
    scope_check_distinct(sema, node->generics, (AstList){0});
    Type *type = ARENA_NEW(sema->arena, Type);
    bool ok = check_alias(sema, node, NULL, type);
    if (node->generics.count == 0)
        return ok ? (Value){VALUE_TYPE, .type = type} : POISON;
    return sema->diags->error_count == errors ? (Value){VALUE_NOTHING} : POISON;
}

void check_declaration(Sema *sema, Binding *binding) {
    const Ast *node = binding->node;
    Context *outer = context_enter(sema, node);
    context_use(sema, node);
    int failures = sema->failures;
    Value value = POISON;
    if (node->kind == AST_CONST)
        value = check_const(sema, node);
    else if (node->kind == AST_ALIAS)
        value = check_alias_declaration(sema, node);
    else if (node->kind == AST_FORMAT)
        value = check_format_declaration(sema, node);
    else if (node->kind == AST_LET)
        value = check_global(sema, node);
    else if (node->kind == AST_FN)
        check_function(sema, node);
    else if (node->kind == AST_KERNEL)
        check_kernel(sema, node);
    // Whoever asked fails only if the value is an error.
    sema->failures = failures;
    binding->value = value;
    binding->fingerprint = sema->at->kernel->fingerprint;
    insight_record(sema, node, value);
    sema->at = outer;
}

// Gives 0 if the clause is absent or wrong.
static int64_t read_capacity(Sema *sema, const Ast *clause) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "KB", "MB", "GB", "TB"};
    static const double bytes[] = {1, 0x1p10, 0x1p20, 0x1p30, 0x1p40, 1e3, 1e6, 1e9, 1e12};
    if (!clause)
        return 0;
    const Ast *amount = clause->value;
    int unit = 0;
    if (amount->kind == AST_QUANTITY) {
        Ast word = {AST_NAME, .span = amount->name_span, .name = amount->name};
        unit =
            read_option_word(sema, &(Ast){.name = "unit", .value = &word}, units, COUNT_OF(units));
        amount = amount->left;
    }
    Value value = check_expr(sema, amount);
    bool is_size = value.kind == VALUE_NUMBER && value.number.kind != NUMBER_BOOL;
    if (!is_size)
        sema_expected(sema, value, "a size such as `80 GiB`");
    if (!is_size || unit < 0)
        return 0;
    Number number = value.number;
    double size = bytes[unit] * (number.kind == NUMBER_REAL ? number.real : (double)number.integer);
    if (size >= 1 && size < 0x1p62)
        return (int64_t)size;
    sema_error(sema, DIAG_OUT_OF_RANGE, clause->value->span, "a capacity is from 1 byte to 4 EiB");
    return 0;
}

static const Target *read_target_name(Sema *sema, const Ast *node) {
    const Target *target = target_named(node->name);
    if (target)
        return target;
    Diagnostic *error =
        sema_error(sema, DIAG_UNKNOWN_TARGET, node->name_span, "unknown target `%s`", node->name);
    const char *names[TARGET_COUNT];
    Suggestion suggestion = {node->name};
    for (int i = 0; i < TARGET_COUNT; i++) {
        names[i] = targets[i].name;
        suggestion_consider_word(&suggestion, names[i]);
    }
    // A near number is another GPU, and not a slip.
    if (suggestion.distance == 0 && suggestion_offer(&suggestion, error, node->name_span))
        target = target_named(suggestion.best);
    else
        diag_help(error, "expected %s", sema_word_list(sema, names, TARGET_COUNT));
    // Checking goes on for the likeliest target, or the ablest, so that nothing more is refused.
    return target ? target : &targets[TARGET_COUNT - 1];
}

static int64_t first_stated(int64_t flag, int64_t file, int64_t otherwise) {
    if (flag)
        return flag;
    return file ? file : otherwise;
}

static void settle_target(Sema *sema, AstList declarations) {
    const Ast *first = NULL, *clauses[2] = {0};
    const Target *stated = &targets[0];
    VEC_FOR (node, &declarations) {
        if ((*node)->kind == AST_TARGET && first) {
            diag_note_at(
                sema_error(sema, DIAG_DUPLICATE, (*node)->span, "the target is stated twice"),
                first->span, "first stated here");
        } else if ((*node)->kind == AST_TARGET) {
            first = *node;
            stated = read_target_name(sema, first);
            read_options(sema, first->clauses, (const char *[]){"global", "shared"}, 2, false,
                         clauses);
        }
    }
    const SemaOptions *options = sema->options;
    Program *program = sema->program;
    const Target *target = program->target = options->target ? options->target : stated;
    program->global_capacity = first_stated(options->global_capacity,
                                            read_capacity(sema, clauses[0]), target->global_bytes);
    int64_t shared = read_capacity(sema, clauses[1]);
    if (clauses[1] && shared > stated->shared_bytes_per_block)
        sema_error(sema, DIAG_OUT_OF_RANGE, clauses[1]->span,
                   "a block on %s has at most %s of shared memory", stated->name,
                   format_bytes(sema->arena, stated->shared_bytes_per_block));
    program->shared_capacity =
        first_stated(options->shared_capacity, shared > target->shared_bytes_per_block ? 0 : shared,
                     target->shared_bytes_per_block);
}

// Of an imported file, a kernel waits until it is called. So does all of the standard library.
static void check_module(Sema *sema, const Module *module) {
    if (module->is_standard || module->host)
        return;
    VEC_FOR (each, &module->nodes) {
        const Ast *node = *each;
        bool is_kernel = node->kind == AST_KERNEL || node->kind == AST_LET;
        if (!node->name || node->kind == AST_TARGET ||
            (is_kernel && module != sema->modules.items[0]))
            continue;
        Binding *binding = scope_find_in(sema, module, node->name, NULL);
        if (binding->node == node || node->kind == AST_ALIAS)
            scope_resolve(sema, binding, node->name_span);
    }
}

const Program *sema_check(Arena *arena, const Source *source, const SemaOptions *options,
                          Diagnostics *diags) {
    Sema *sema = ARENA_NEW(arena, Sema);
    *sema = (Sema){arena, diags, arena_copy(arena, options, sizeof(*options)),
                   ARENA_NEW(arena, Program)};
    sema->program->sema = sema;
    context_enter(sema, &(Ast){.name = ""});
    modules_load(sema, source);
    settle_target(sema, sema->modules.items[0]->nodes);
    for (int i = 0; i < sema->modules.count; i++)
        check_module(sema, sema->modules.items[i]);
    check_global_bytes(sema);
    insight_finish(sema);
    return sema->program;
}
