// The built-in functions that the table in builtin.c calls, and what they share.
#pragma once

#include "sema/checker.h"

// reduce.c

// `math` is the reduction, or what tells a function from its twin.
Value check_reduction(Sema *sema, const Node *call, Math math);
Value check_arg_extreme(Sema *sema, const Node *call, Math math);
Value check_cumsum(Sema *sema, const Node *call);
// The call's one plain argument, as a tile with arithmetic, and its options.
Value check_tile_call(Sema *sema, const Node *call, const char *const *names, int count,
                      const Node **options);
// The axis that `over:` names. A vector needs none.
const Axis *check_over(Sema *sema, const Node *call, const Node *over, const TileType *type);

// reshape.c

Value check_reshape(Sema *sema, const Node *call);
Value check_split(Sema *sema, const Node *call);
Value check_halves(Sema *sema, const Node *call);
Value check_join(Sema *sema, const Node *call);
Value check_concat(Sema *sema, const Node *call);

// debug.c

Value check_print(Sema *sema, const Node *call);
Value check_assert(Sema *sema, const Node *call);
