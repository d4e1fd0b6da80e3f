// Output for a person at a terminal.
#pragma once

#include "sim/sim.h"
#include "syntax/diag.h"

#include <pthread.h>

// messages.c
// Whether it is a terminal that understands escapes.
bool is_terminal(int descriptor);
bool wants_color(int descriptor);
// Prints them to standard error.
void show_diagnostics(const Diagnostics *diags);

// bar.c. The progress bar draws on standard error, and only if that is a terminal.
void bar_show(const char *label, int done, int total);
void bar_clear(void);

// progress.c. While long work goes on, one line on the terminal says how far it is.
typedef struct Meter {
    const char *label;
    SimProgress progress;
    bool is_running;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stopped;
} Meter;

// Returns NULL, and shows nothing, unless standard error is a terminal.
SimProgress *meter_start(Meter *meter, const char *label);
// Erases the line.
void meter_stop(Meter *meter);
