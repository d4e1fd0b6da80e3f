// The files of a program. Each is read once, however it is reached, and a name means what it does
// in the file where it is written. Declarations are checked on first use, so files may import each
// other. The text of a `-D` that overrides a type is a small file too.
#include "sema/checker.h"

#include "parser/parser.h"
#include "support/file.h"
#include "syntax/encoding.h"

#include <string.h>
#include <sys/stat.h>

enum { MAX_FILES = 256, MAX_PROGRAM_MIB = 16, MAX_DECLARATIONS = 16384 };

static const struct {
    const char *name, *text;
} standard_files[] = {
#include "standard_files.inc"
};

Module *module_of(Sema *sema, const Ast *node) {
    VEC_FOR (module, &sema->modules)
        if ((*module)->source == node->span.source)
            return *module;
    return sema->modules.items[0];
}

static Module *find_module(Sema *sema, const char *identity) {
    VEC_FOR (module, &sema->modules)
        if ((*module)->identity && strcmp((*module)->identity, identity) == 0)
            return *module;
    return NULL;
}

// What the user's files have together is limited, and the compiler's own texts do not count.
static AstList parse_module(Sema *sema, const Source *source, bool is_file) {
    AstList nodes = parse_counting(sema->arena, source, sema->diags, sema->options->insight != NULL,
                                   is_file ? &sema->tokens : &(int){0});
    sema->gave_up |= sema->tokens > MAX_TOKENS;
    int room = MAX_DECLARATIONS - sema->declarations;
    if (is_file && nodes.count > room) {
        sema_limit(sema, nodes.items[room]->span, "a program has", MAX_DECLARATIONS,
                   "declarations");
        return (AstList){0};
    }
    sema->declarations += is_file ? nodes.count : 0;
    return nodes;
}

static Module *add_module(Sema *sema, const Source *source, const char *identity, bool is_file) {
    Module *module = ARENA_NEW(sema->arena, Module);
    int errors = sema->diags->error_count;
    *module = (Module){source, identity, parse_module(sema, source, is_file)};
    module->is_lost = module->nodes.count == 0 && sema->diags->error_count > errors;
    VEC_PUSH(sema->arena, &sema->modules, module);
    scope_declare_all(sema, module);
    return module;
}

static Module *add_file(Sema *sema, const Source *source, const char *identity) {
    VEC_PUSH(sema->arena, &sema->program->sources, source);
    return add_module(sema, source, identity, true);
}

static const Source *internal_source(Arena *arena, const char *path, const char *text) {
    Source source = *source_new(arena, path, text, strlen(text));
    source.is_internal = true;
    return arena_copy(arena, &source, sizeof(source));
}

const Source *standard_source(Arena *arena, const char *name) {
    for (size_t i = 0; i < COUNT_OF(standard_files); i++)
        if (strcmp(standard_files[i].name, name) == 0)
            return internal_source(arena, arena_printf(arena, "std/%s.tsr", name),
                                   standard_files[i].text);
    return NULL;
}

Module *module_standard(Sema *sema, const char *name) {
    Module *module = find_module(sema, name);
    const Source *source = module ? NULL : standard_source(sema->arena, name);
    if (!source)
        return module;
    module = add_module(sema, source, name, false);
    module->is_standard = true;
    VEC_FOR (node, &module->nodes)
        module->has_settings |= (*node)->kind == AST_KERNEL;
    return module;
}

const char *standard_library_at(int index) {
    return index < (int)COUNT_OF(standard_files) ? standard_files[index].name : NULL;
}

static Module *import_standard(Sema *sema, const Ast *field) {
    Module *module = strcmp(field->left->name, "std") ? NULL : module_standard(sema, field->name);
    if (module)
        return module;
    const char *names[COUNT_OF(standard_files)];
    Suggestion suggestion = {arena_printf(sema->arena, "%s.%s", field->left->name, field->name)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        names[i] = arena_printf(sema->arena, "std.%s", standard_files[i].name);
        suggestion_consider(&suggestion, names[i]);
    }
    Diagnostic *error = sema_error(sema, DIAG_BAD_IMPORT, field->span, "there is no library `%s`",
                                   suggestion.written);
    suggestion_offer(&suggestion, error, field->span);
    diag_help(error, "import %s, or a path in quotes",
              sema_word_list(sema, names, COUNT_OF(names)));
    return NULL;
}

static const char *read_file(Sema *sema, const char *path, const char *identity, size_t *length,
                             const char **error) {
    const SemaOptions *options = sema->options;
    for (int i = 0; i < options->unsaved_count; i++) {
        if (strcmp(options->unsaved[i].identity, identity) == 0) {
            *length = options->unsaved[i].length;
            return options->unsaved[i].text;
        }
    }
    struct stat status;
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode))
        return file_read_text(sema->arena, path, MAX_SOURCE_BYTES, length, error);
    // Reading a pipe or a terminal could wait for ever.
    *error = arena_printf(sema->arena, "cannot read '%s': it is not a file", path);
    return NULL;
}

static const char *imported_path(Sema *sema, const Ast *string) {
    const char *from = string->span.source->path, *slash = strrchr(from, '/');
    int folder = slash && string->name[0] != '/' ? (int)(slash + 1 - from) : 0;
    return arena_printf(sema->arena, "%.*s%s", folder, from, string->name);
}

static Module *import_file(Sema *sema, const Ast *string) {
    const char *path = imported_path(sema, string), *identity = file_identity(sema->arena, path);
    Module *known = find_module(sema, identity);
    if (known)
        return known;
    if (sema->program->sources.count >= MAX_FILES)
        sema_limit(sema, string->span, "a program has", MAX_FILES, "files");
    if (sema->gave_up)
        return NULL;
    size_t length = 0;
    const char *error = NULL, *text = read_file(sema, path, identity, &length, &error);
    if (!text) {
        diag_note(sema_error(sema, DIAG_BAD_IMPORT, string->span, "%s", error),
                  "a path starts from the folder of the file that imports it");
        return NULL;
    }
    size_t total = length;
    VEC_FOR (earlier, &sema->program->sources)
        total += (*earlier)->length;
    if (total > (size_t)MAX_PROGRAM_MIB << 20) {
        sema_limit(sema, string->span, "a program's files hold", MAX_PROGRAM_MIB, "MiB");
        return NULL;
    }
    Source source = *source_new(sema->arena, path, text, length);
    source.imported_at = &string->span;
    return add_file(sema, arena_copy(sema->arena, &source, sizeof(source)), identity);
}

Module *module_imported(Sema *sema, const Ast *import) {
    const Ast *name = import->value;
    if (name->kind == AST_STRING)
        return import_file(sema, name);
    return name->kind == AST_FIELD ? import_standard(sema, name) : NULL;
}

static void add_import(Sema *sema, Module *module, Module *imported) {
    module->lacks_import |= !imported || imported->is_lost;
    VEC_FOR (earlier, &module->imports)
        if (*earlier == imported)
            return;
    if (imported)
        VEC_PUSH(sema->arena, &module->imports, imported);
}

static void read_imports(Sema *sema, Module *module) {
    VEC_FOR (node, &module->nodes)
        if ((*node)->kind == AST_IMPORT)
            add_import(sema, module, module_imported(sema, *node));
}

static const Binding *find_type(Sema *sema, const Module *home, const char *name) {
    const Binding *own = scope_find_in(sema, home, name, NULL);
    return own ? own : scope_find_in(sema, module_standard(sema, "formats"), name, NULL);
}

// As `Planar<Q4_K>` does.
static bool applies_format(Sema *sema, const Module *home, const char *value) {
    const char *name = arena_printf(sema->arena, "%.*s", (int)strcspn(value, "< "), value);
    const Binding *named = find_type(sema, home, name);
    return named ? named->node->kind == AST_FORMAT : strcmp(name, "Planar") == 0;
}

// A bare name takes the alias's parameters: as its own if it is an alias, and as the shape if it is
// a format.
static const char *overriding_text(Sema *sema, const Module *home, const Ast *alias,
                                   const char *value) {
    Text list = {sema->arena};
    for (int i = 0; i < alias->generics.count; i++)
        text_printf(&list, "%s%s", i ? ", " : "", alias->generics.items[i]->name);
    if (list.length == 0)
        return arena_printf(sema->arena, "type %s = %s;", alias->name, value);
    const char *generics = text_string(&list);
    const Binding *named = find_type(sema, home, value);
    if (named && named->node->generics.count > 0)
        value = arena_printf(sema->arena, "%s<%s>", value, generics);
    else if (named || format_named(value, strlen(value)) || applies_format(sema, home, value))
        value = arena_printf(sema->arena, "Tensor<%s, [%s]>", value, generics);
    return arena_printf(sema->arena, "type %s<%s> = %s;", alias->name, generics, value);
}

static void override_alias(Sema *sema, Module *home, Binding *binding, const Define *define) {
    const Ast *alias = binding->node;
    int errors = sema->diags->error_count;
    const Source *source =
        internal_source(sema->arena, arena_printf(sema->arena, "-D %s", alias->name),
                        overriding_text(sema, home, alias, define->value));
    Module *text = add_module(sema, source, NULL, false);
    text->host = home;
    if (sema->diags->error_count == errors && text->nodes.count == 1) {
        binding->node = text->nodes.items[0];
        return;
    }
    if (sema->diags->error_count == errors)
        sema_error(sema, DIAG_BAD_DEFINE, alias->name_span,
                   "-D gives `%s` the value `%s`, but it must be one type", alias->name,
                   define->value);
    binding->state = BINDING_DONE;
}

void modules_load(Sema *sema, const Source *source) {
    add_file(sema, source, source->is_internal ? NULL : file_identity(sema->arena, source->path));
    for (int i = 0; i < sema->modules.count; i++)
        read_imports(sema, sema->modules.items[i]);
    for (int i = 0, count = sema->modules.count; i < count; i++) {
        Module *module = sema->modules.items[i];
        VEC_FOR (binding, &module->declarations) {
            bool is_open = (*binding)->node->kind == AST_ALIAS && !module->is_standard;
            const Define *define = is_open ? find_define(sema, (*binding)->name) : NULL;
            if (define)
                override_alias(sema, module, *binding, define);
        }
    }
}
