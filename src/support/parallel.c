#include "support/parallel.h"

#include "support/checked.h"
#include "support/cores.h"

#include <pthread.h>
#include <stdatomic.h>

enum { RANGE_COST = 1 << 19, MOST_THREADS = 64 };

typedef struct Loop {
    int64_t count, step;
    Worker *work;
    void *context;
    _Atomic int64_t next;
} Loop;

static void *take_ranges(void *argument) {
    Loop *loop = argument;
    for (int64_t at; (at = atomic_fetch_add(&loop->next, loop->step)) < loop->count;)
        loop->work(loop->context, at, min_i64(at + loop->step, loop->count));
    return NULL;
}

void parallel_for(int64_t count, int64_t cost, Worker *work, void *context) {
    Loop loop = {count, max_i64(RANGE_COST / max_i64(cost, 1), 1), work, context};
    int64_t ranges = ceil_div(count, loop.step), started = 0;
    int64_t wanted = ranges > 1 ? min_i64(min_i64(ranges, count_cores()), MOST_THREADS) : 1;
    pthread_t threads[MOST_THREADS];
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, take_ranges, &loop) == 0)
        started++;
    take_ranges(&loop);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
