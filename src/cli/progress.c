// A thread of its own draws the line, so that it moves however long one block takes.
#include "cli/terminal.h"

#include "support/text.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { TICKS_PER_SECOND = 4, QUIET_TICKS = 1, NANOSECONDS = 1000000000, USUAL_COLUMNS = 80 };

// A line that wrapped could not be erased.
static void draw(const Meter *meter, int seconds) {
    Arena arena = {0};
    Text line = {&arena};
    int64_t done = (int64_t)meter->progress.done, total = (int64_t)meter->progress.total;
    text_printf(&line, "%s: %d s", meter->label, seconds);
    if (total)
        text_printf(&line, ", %s of %s blocks", format_count(&arena, done),
                    format_count(&arena, total));
    if (meter->progress.instructions)
        text_printf(&line, ", %s instructions",
                    format_count(&arena, (int64_t)meter->progress.instructions));
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", (size.ws_col ? size.ws_col : USUAL_COLUMNS) - 1,
            text_string(&line));
    arena_free(&arena);
}

static void *tick(void *argument) {
    Meter *meter = argument;
    int ticks = 0;
    pthread_mutex_lock(&meter->lock);
    while (meter->is_running) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_nsec += NANOSECONDS / TICKS_PER_SECOND;
        next.tv_sec += next.tv_nsec / NANOSECONDS;
        next.tv_nsec %= NANOSECONDS;
        if (pthread_cond_timedwait(&meter->stopped, &meter->lock, &next) != 0 &&
            ++ticks > QUIET_TICKS)
            draw(meter, ticks / TICKS_PER_SECOND);
    }
    pthread_mutex_unlock(&meter->lock);
    if (ticks > QUIET_TICKS)
        fputs("\r\033[K", stderr);
    return NULL;
}

SimProgress *meter_start(Meter *meter, const char *label) {
    *meter = (Meter){label, .lock = PTHREAD_MUTEX_INITIALIZER, .stopped = PTHREAD_COND_INITIALIZER};
    if (!is_terminal(STDERR_FILENO))
        return NULL;
    meter->is_running = true;
    if (pthread_create(&meter->thread, NULL, tick, meter) != 0)
        meter->is_running = false;
    return &meter->progress;
}

void meter_stop(Meter *meter) {
    if (!meter->is_running)
        return;
    pthread_mutex_lock(&meter->lock);
    meter->is_running = false;
    pthread_cond_signal(&meter->stopped);
    pthread_mutex_unlock(&meter->lock);
    pthread_join(meter->thread, NULL);
}
