// Records meanings while checking, and answers questions about names afterwards.
#include "sema/checker.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *number_text(Sema *sema, Number number) {
    if (number.kind == NUMBER_BOOL)
        return number.integer ? "true" : "false";
    if (number.kind == NUMBER_REAL)
        return arena_printf(sema->arena, "%.9g", number.real);
    return number.integer < 0 ? arena_printf(sema->arena, "%" PRId64, (int64_t)number.integer)
                              : arena_printf(sema->arena, "%" PRIu64, (uint64_t)number.integer);
}

static Meaning typed(Sema *sema, MeaningKind kind, const Type *type) {
    Meaning meaning = {.kind = kind, .text = type_text(sema, type)};
    if (type->is_tensor)
        meaning.type = arena_copy(sema->arena, &type->tensor, sizeof(type->tensor));
    else if (type->tensor.element && type->tensor.element->record)
        meaning.records = type->tensor.element;
    return meaning;
}

static const Param *loaded_from(const Op *op) {
    while (op->kind == OP_VIEW || op->kind == OP_RENAME || op->kind == OP_TRANSFER)
        op = op->operands[0];
    return op->kind == OP_LOAD ? op->access.param : NULL;
}

// Its text is NULL for a value that has none.
static Meaning meaning_of(Sema *sema, Value value) {
    if (value.kind == VALUE_VARIABLE)
        value = tile_value(
            arena_copy(sema->arena, &(Op){OP_READ, .type = value.variable->type}, sizeof(Op)),
            value.span);
    switch (value.kind) {
    case VALUE_NUMBER:
        return (Meaning){.kind = MEANING_NUMBER, .text = number_text(sema, value.number)};
    case VALUE_EXTENT:
        return (Meaning){.kind = MEANING_EXTENT,
                         .text = value.extent->kind == EXTENT_CONSTANT
                                     ? arena_printf(sema->arena, "%" PRId64, value.extent->value)
                                     : extent_string(sema->arena, value.extent)};
    case VALUE_TABLE:
        return (Meaning){.kind = MEANING_NUMBER,
                         .text = arena_printf(sema->arena, "a table of %d %s", value.table->count,
                                              value.table->format->name)};
    case VALUE_WINDOW:
        return (Meaning){
            .kind = MEANING_WINDOW, .text = value.window->name, .window = value.window};
    case VALUE_TYPE:
        return typed(sema, MEANING_TYPE, value.type);
    case VALUE_TILE:
    case VALUE_TENSOR: {
        bool is_tile = value.kind == VALUE_TILE;
        Type type = type_of_value(sema, value);
        Meaning meaning = typed(sema, is_tile ? MEANING_TILE : MEANING_TENSOR, &type);
        meaning.param = is_tile ? loaded_from(value.op) : value.param;
        return meaning;
    }
    default:
        return (Meaning){0};
    }
}

void insight_record(Sema *sema, const Ast *declaration, Value value) {
    Insight *insight = sema->options->insight;
    if (!insight || module_of(sema, declaration)->is_standard)
        return;
    Meaning meaning = meaning_of(sema, value);
    meaning.declaration = declaration;
    if (meaning.text)
        VEC_PUSH(sema->arena, &insight->meanings, meaning);
}

static int by_declaration(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const Meaning *)left)->declaration;
    uintptr_t b = (uintptr_t)((const Meaning *)right)->declaration;
    return (a > b) - (a < b);
}

void insight_finish(Sema *sema) {
    Insight *insight = sema->options->insight;
    if (!insight)
        return;
    if (insight->meanings.count > 0)
        qsort(insight->meanings.items, insight->meanings.count, sizeof(Meaning), by_declaration);
    // Later questions may parse std.math, and must touch nothing of the caller's.
    insight->sema = arena_copy(sema->arena, sema, sizeof(*sema));
    insight->sema->options = ARENA_NEW(sema->arena, SemaOptions);
    insight->sema->diags =
        arena_copy(sema->arena, &(Diagnostics){sema->arena}, sizeof(Diagnostics));
}

const Meaning *insight_meanings(const Insight *insight, const Ast *declaration, int *count) {
    const Meaning *all = insight->meanings.items, key = {declaration};
    const Meaning *first =
        all ? bsearch(&key, all, insight->meanings.count, sizeof(key), by_declaration) : NULL;
    *count = 0;
    if (!first)
        return NULL;
    while (first > all && first[-1].declaration == declaration)
        first--;
    while (first + *count < all + insight->meanings.count &&
           first[*count].declaration == declaration)
        ++*count;
    return first;
}

AstList insight_declarations(const Insight *insight) {
    return insight->sema->modules.items[0]->nodes;
}

static Ast use_of(const Source *file, const char *name) {
    return (Ast){AST_NAME, .span = {file}, .name = name, .name_span = {file}};
}

const Ast *insight_find(const Insight *insight, const Source *file, const char *name) {
    Ast use = use_of(file, name);
    const Binding *binding = scope_find(insight->sema, &use);
    return binding ? binding->node : NULL;
}

const Ast *insight_find_callee(const Insight *insight, const Source *file, const char *name) {
    Ast use = use_of(file, name);
    const Ast *callee = find_callee(insight->sema, &use);
    if (callee || builtin_named(name))
        return callee;
    callee = insight_find(insight, file, name);
    return callee && callee->kind == AST_BROKEN ? callee : NULL;
}

static void add_visible(Sema *sema, Arena *arena, const Module *module, AstList *visible) {
    VEC_FOR (binding, &module->declarations)
        if (module == sema->modules.items[0] || scope_is_exported(module, *binding))
            VEC_PUSH(arena, visible, (Ast *)(*binding)->node);
}

AstList insight_visible(const Insight *insight, Arena *arena) {
    Sema *sema = insight->sema;
    const Module *home = sema->modules.items[0];
    AstList visible = {0};
    add_visible(sema, arena, home, &visible);
    VEC_FOR (imported, &home->imports)
        add_visible(sema, arena, *imported, &visible);
    add_visible(sema, arena, module_standard(sema, "math"), &visible);
    return visible;
}

const Source *insight_imported(const Insight *insight, const Ast *import) {
    const Module *module = module_imported(insight->sema, import);
    return module ? module->source : NULL;
}

bool insight_is_standard(const Insight *insight, const Source *file) {
    return module_of(insight->sema, &(Ast){.span = {file}})->is_standard;
}
