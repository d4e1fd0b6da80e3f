// What every call shares: the lock, errors and the trace.
#include "stand_in/state.h"

#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_quiet;
static _Thread_local const char *current_call;
static _Thread_local char message[MESSAGE_BYTES];

// Calls may use each other, and errors name the one that the program made.
Entered call_enter(const char *function) {
    if (current_call)
        return (Entered){false};
    pthread_mutex_lock(&lock);
    current_call = function;
    return (Entered){true};
}

void call_leave(const Entered *entered) {
    if (!entered->is_outermost)
        return;
    current_call = NULL;
    pthread_mutex_unlock(&lock);
}

void complain(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (!is_quiet)
        fprintf(stderr, "stand-in: %s: %s\n", current_call, message);
}

void keep_quiet(void) {
    is_quiet = true;
}

const char *tensorc_stand_in_message(void) {
    return message;
}

void trace(const char *format, ...) {
    if (!getenv("TENSORC_STAND_IN_TRACE"))
        return;
    va_list args;
    va_start(args, format);
    fputs("trace: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
}

#define ERROR_ROW(name, value) {value, "CUDA_ERROR_" #name},

CudaResult cuGetErrorName(CudaResult error, const char **name) {
    static const struct {
        CudaResult error;
        const char *name;
    } rows[] = {{CUDA_OK, "CUDA_SUCCESS"}, STAND_IN_ERRORS(ERROR_ROW)};
    if (!name)
        return INVALID_VALUE;
    *name = NULL;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].error == error)
            *name = rows[i].name;
    return *name ? CUDA_OK : INVALID_VALUE;
}

CudaResult cuGetErrorString(CudaResult error, const char **text) {
    return cuGetErrorName(error, text);
}
