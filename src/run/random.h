// Random inputs. The same seed, name and shape give the same tensor.
#pragma once

#include "run/tensor.h"

// Floats are roughly normal, and magnitudes differ from block to block, so that a misplaced scale
// shows. Integers of up to 8 bits cover their range; wider ones, which tend to be indices and
// lengths, lie in [0, 32). Scalars are positive.
Tensor tensor_random(Arena *arena, const TensorType *type, const int64_t *shape, const char *name,
                     uint64_t seed);
