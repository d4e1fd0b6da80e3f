// The built-in functions that the table in builtin.c calls, and what they share.
#pragma once

#include "sema/checker.h"

// reduce.c

// `math` is the reduction, or what tells a function from its twin.
Value check_reduction(Sema *sema, const Ast *call, Math math);
Value check_arg_extreme(Sema *sema, const Ast *call, Math math);
Value check_cumsum(Sema *sema, const Ast *call);
// The call's one plain argument, as a tile with arithmetic, and its options.
Value check_tile_call(Sema *sema, const Ast *call, const char *const *names, int count,
                      const Ast **options);
// The axis that `over:` names. A vector needs none.
const Axis *check_over(Sema *sema, const Ast *call, const Ast *over, const TileType *type);

// order.c

Value check_sort(Sema *sema, const Ast *call);
Value check_argsort(Sema *sema, const Ast *call);
Value check_top_k(Sema *sema, const Ast *call);
Value check_scan(Sema *sema, const Ast *call);

// gather.c

Value check_rename(Sema *sema, const Ast *call);
// Both give NULL after an error.
const Op *op_slice(Sema *sema, const Op *tile, const Axis *from, const Axis *to, int offset,
                   Span span);
const Op *op_gather(Sema *sema, const Op *tile, const Axis *axis, const Op *index, Span span);

// optional.c

Value check_given(Sema *sema, const Ast *call);

// reshape.c

// An axis that a tile is to gain. An unnamed one differs from all of `type`'s, and from `other`.
const Axis *check_new_axis(Sema *sema, const Ast *node, const TileType *type, const Axis *other);
Value check_reshape(Sema *sema, const Ast *call);
Value check_split(Sema *sema, const Ast *call);
Value check_halves(Sema *sema, const Ast *call);
Value check_join(Sema *sema, const Ast *call);
Value check_concat(Sema *sema, const Ast *call);

// debug.c

Value check_print(Sema *sema, const Ast *call);
Value check_assert(Sema *sema, const Ast *call);
