// Shares a loop out among the cores.
#pragma once

#include <stdint.h>

typedef void Worker(void *context, int64_t begin, int64_t end);

// Calls `work` on ranges that together are 0..count, and returns when all have ended. `cost` is
// about the bytes that one item touches, so that a small loop starts no thread.
void parallel_for(int64_t count, int64_t cost, Worker *work, void *context);
