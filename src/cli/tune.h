// The tune command, and what it shares with build and bench.
#pragma once

#include "cli/cli.h"
#include "tune/search.h"
#include "tune/tuning.h"

// tune.c
Status command_tune(Request *request);

// build.c
// The file's stem with that extension, in the current folder.
const char *default_output(const Request *request, const char *extension);
// Refuses outputs that would replace an input.
Status check_destinations(const Request *request, const Names *paths, const Program *program);

// tuned.c
typedef Vec(Tuning) Tunings;

// Kernel number `index` of the compilation.
Subject subject_of(const Request *request, const Compilation *compilation, int index);
// Reads the files of --tuning. Their targets are the request's, unless it has some.
Status read_tunings(Request *request, Tunings *tunings);
// Gives each kernel its plans: those of a tuning for this target, or else its own.
Status apply_tunings(const Request *request, const Tunings *tunings, const Compilation *compilation,
                     VariantPlans *plans);

// finals.c: the second round, among the model's best.
typedef struct Finalist {
    const Trial *trial;
    const Plan *plan;
    Text ptx;
    bool is_assembled, spills;
} Finalist;

typedef struct Finals {
    const Request *request;
    const Search *search;
    const Call *calls; // for each size
    bool on_gpu;
    int top, repeats;
    Vec(Finalist) finalists;
    // What happened:
    int refused;              // by ptxas's report, or by the GPU
    const char *no_assembler; // why spills went unchecked, or NULL
    bool winner_spills;
} Finals;

typedef struct Verdict {
    const Trial *winner;
    double seconds, default_seconds;
} Verdict;

Status finals_judge(Finals *finals, int size, Verdict *verdict);

// bar.c. The progress bar draws on standard error, and only if that is a terminal.
void bar_show(const char *label, int done, int total);
void bar_clear(void);

// gpu.c
enum { MAX_REPEATS = 10000 };
// Reads an option's number from 1 to `most`. `*count` stays as it is if `text` is NULL.
Status read_count(const Request *request, const char *option, const char *text, int most,
                  int *count);
