// What checking learns beyond the tile program, for an editor: each file's tree, what each declared
// name stands for, and the language's own functions.
#pragma once

#include "ir/tile.h"
#include "syntax/ast.h"

typedef enum MeaningKind {
    MEANING_NUMBER,
    MEANING_EXTENT,
    MEANING_WINDOW,
    MEANING_TILE,
    MEANING_TENSOR,
    MEANING_TYPE,
} MeaningKind;

// In a function, a name has one for each call.
typedef struct Meaning {
    const Ast *declaration;
    MeaningKind kind;
    const char *text;       // the type of a tile or a tensor, or else the value
    const TensorType *type; // of a tile, a tensor or a tensor type; otherwise NULL
    const Param *param;     // the tensor that it is, or is loaded from; or NULL
    const Format *records;  // what a `format` declares, or NULL
    const Window *window;
} Meaning;

typedef struct Insight {
    Vec(Meaning) meanings; // in the order of their declarations' addresses
    struct Sema *sema;
} Insight;

// The declarations of the file that was checked.
AstList insight_declarations(const Insight *insight);
// The top-level declaration that `name` means in `file`, or NULL.
const Ast *insight_find(const Insight *insight, const Source *file, const char *name);
// Likewise where it is called. NULL for a built-in function.
const Ast *insight_find_callee(const Insight *insight, const Source *file, const char *name);
// All that the checked file can name: its own declarations, then imported ones, then std.math's.
AstList insight_visible(const Insight *insight, Arena *arena);
// The file that an `import` of the checked file names, or NULL.
const Source *insight_imported(const Insight *insight, const Ast *import);
bool insight_is_standard(const Insight *insight, const Source *file);
// The first of the declaration's meanings. The rest follow it.
const Meaning *insight_meanings(const Insight *insight, const Ast *declaration, int *count);

typedef struct Builtin {
    const char *name;
    const char *parameters; // "x, over: axis"
    const char *summary;
} Builtin;

// The built-in functions, from 0. NULL past the last.
const Builtin *builtin_at(int index);
const Builtin *builtin_named(const char *name);
