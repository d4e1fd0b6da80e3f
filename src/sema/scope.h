// The files of a program, and what each name in them is bound to.
#pragma once

#include "sema/value.h"
#include "syntax/suggestion.h"

typedef struct Context Context;

struct Binding {
    const char *name;
    const Ast *node; // the declaration
    Value value;
    enum { BINDING_DONE, BINDING_WAITING, BINDING_RESOLVING } state;
    Binding *outer;       // the local that was declared before it
    int depth;            // counts the locals in scope
    uint64_t fingerprint; // of a top-level one, as for a Kernel
};

typedef struct Module {
    const Source *source;
    const char *identity; // its real path, or its name in the standard library
    AstList nodes;
    Vec(Binding *) declarations; // sorted by name
    Vec(struct Module *) imports;
    const struct Module *host; // for the text of a -D: the file whose names it sees
    bool is_standard;
    // It is standard and has kernels. Its consts and types are then its own, and a call infers
    // them.
    bool has_settings;
    bool is_lost;      // the parser gave it up
    bool lacks_import; // so an unknown name may be no further mistake
} Module;

// module.c

// Parses the file and all that it imports, and applies each -D that overrides a type.
void modules_load(Sema *sema, const Source *source);
// The file that the node is written in.
Module *module_of(Sema *sema, const Ast *node);
// The file that an `import` names, or NULL.
Module *module_imported(Sema *sema, const Ast *import);
// `std.name`, or NULL.
Module *module_standard(Sema *sema, const char *name);

// scope.c

void scope_declare_all(Sema *sema, Module *module);
bool scope_is_exported(const Module *module, const Binding *binding);
// What the file declares or imports. An ambiguous name is reported if there is a `use`.
Binding *scope_find_in(Sema *sema, const Module *module, const char *name, const Ast *use);
// What the node's name means where it is written.
Binding *scope_find(Sema *sema, const Ast *use);
// The function that a call's file declares or imports by that name, or NULL.
const Ast *scope_find_function(Sema *sema, const Ast *call);
// Offers the file's own and imported names, of one kind unless that is AST_BROKEN.
void scope_suggest(const Module *module, AstKind kind, Suggestion *suggestion);
Binding *scope_bind(Sema *sema, const Ast *node, Value value);
bool scope_check_distinct(Sema *sema, AstList first, AstList second);
Value scope_resolve(Sema *sema, Binding *binding, Span use);
// `noun` is what the place calls for, such as "name" or "format".
Value check_name(Sema *sema, const Ast *node, const char *noun);
// Starts a fresh kernel with no locals, and returns the context to go back to.
Context *context_enter(Sema *sema, const Ast *declaration);
// Adds a declaration's text to the fingerprint of the kernel being built.
void context_use(Sema *sema, const Ast *declaration);
