// A progress bar, which is drawn again only when it has moved.
#include "cli/terminal.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 30, LINE_BYTES = 78 }; // so that it does not wrap

static char shown[LINE_BYTES + 1];

void bar_show(const char *label, int done, int total) {
    char bar[BAR_WIDTH + 1] = "", line[sizeof shown];
    memset(bar, '#', (size_t)((int64_t)done * BAR_WIDTH / total));
    snprintf(line, sizeof line, "%.24s [%-*s] %d%% of %d", label, BAR_WIDTH, bar,
             (int)((int64_t)done * 100 / total), total);
    if (strcmp(line, shown) == 0 || !is_terminal(STDERR_FILENO))
        return;
    fprintf(stderr, "\r%s\033[K", line);
    memcpy(shown, line, sizeof shown);
}

void bar_clear(void) {
    if (*shown)
        fputs("\r\033[K", stderr);
    *shown = '\0';
}
