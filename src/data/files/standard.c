#include "data/files/standard.h"

#include "sema/sema.h"
#include "support/text.h"

#include <string.h>

enum { LONGEST_NAME = 100 };

const char *const dimension_names[MAX_RANK] = {"U", "V", "Z", "X", "R", "C"};

const TensorType *type_written(Arena *arena, const char *text, int rank, const char **error) {
    Text names = {arena};
    for (int d = 0; d < rank; d++)
        text_printf(&names, "%s%s", d ? ", " : "", dimension_names[MAX_RANK - rank + d]);
    const char *shape = rank ? text_string(&names) : "C";
    const char *program =
        arena_printf(arena, "type W<%s> = Tensor<f32, [%s]>;\nkernel read<%s>(w: W<%s>) {}\n",
                     shape, shape, shape, shape);
    Diagnostics *diags = arena_copy(arena, &(Diagnostics){arena}, sizeof(Diagnostics));
    Define *define = arena_copy(arena, &(Define){"W", text}, sizeof(Define));
    const Program *checked =
        sema_check(arena, source_new(arena, "type", program, strlen(program)),
                   &(SemaOptions){.defines = define, .define_count = 1}, diags);
    if (diags->error_count == 0 && checked->kernels.count == 1)
        return &checked->kernels.items[0]->params.items[0]->type;
    *error = arena_printf(arena, "'%s' is not a type of %d dimensions: %s", text, rank,
                          diags->all.items[0]->message);
    return NULL;
}

const TensorType *standard_type(Arena *arena, const char *format) {
    // A file's text must stay a name.
    size_t length =
        strspn(format, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_<>, ");
    if (format[length] || length > LONGEST_NAME)
        return NULL;
    return type_written(arena, arena_printf(arena, "Tensor<%s, [R, C]>", format), 2,
                        &(const char *){NULL});
}
