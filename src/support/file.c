#include "support/file.h"

#include "support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Returns 0 or an errno value. Reads in pieces, because a pipe does not know its size.
static int read_all(int fd, size_t limit, Text *contents) {
    char piece[16 * 1024];
    while (contents->length <= limit) {
        ssize_t got = read(fd, piece, sizeof(piece));
        if (got <= 0)
            return got == 0 ? 0 : errno;
        text_append(contents, piece, (size_t)got);
    }
    return EFBIG;
}

char *file_read(Arena *arena, const char *path, size_t limit, size_t *length, const char **error) {
    Text contents = {arena};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int failure = fd < 0 ? errno : read_all(fd, limit, &contents);
    if (fd >= 0)
        close(fd);
    if (failure) {
        const char *cause = failure == EFBIG ? arena_printf(arena, "it is larger than %s",
                                                            format_bytes(arena, (int64_t)limit))
                                             : strerror(failure);
        *error = arena_printf(arena, "cannot read '%s': %s", path, cause);
        return NULL;
    }
    *length = contents.length;
    return contents.data ? contents.data : arena_alloc(arena, 1, 1);
}

const char *file_identity(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    if (realpath(path, resolved))
        return arena_printf(arena, "%s", resolved);
    const char *slash = strrchr(path, '/');
    if (!realpath(slash ? arena_strndup(arena, path, slash + 1 - path) : ".", resolved))
        return path;
    return arena_printf(arena, "%s/%s", resolved[1] ? resolved : "", slash ? slash + 1 : path);
}

static int write_all(int fd, const char *data, size_t length) {
    while (length > 0) {
        ssize_t written = write(fd, data, length);
        if (written < 0)
            return errno;
        data += written;
        length -= (size_t)written;
    }
    return 0;
}

static int write_to(const char *path, int flags, const char *data, size_t length) {
    int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (fd < 0)
        return errno;
    int failure = write_all(fd, data, length);
    return close(fd) != 0 && !failure ? errno : failure;
}

// Writes beside the destination and renames, so that no reader sees half a file.
static int replace_file(Arena *arena, const char *path, const char *data, size_t length) {
    char *resolved = realpath(path, NULL); // write through a link, not over it
    const char *destination = resolved ? resolved : path;
    const char *temporary = arena_printf(arena, "%s.%ld.tmp", destination, (long)getpid());
    int failure = write_to(temporary, O_CREAT | O_TRUNC, data, length);
    if (!failure && rename(temporary, destination) != 0)
        failure = errno;
    if (failure)
        unlink(temporary);
    free(resolved);
    return failure;
}

bool file_write(Arena *arena, const char *path, const void *data, size_t length,
                const char **error) {
    struct stat status;
    int failure;
    if (strcmp(path, "-") == 0)
        failure = fflush(stdout) ? errno : write_all(STDOUT_FILENO, data, length);
    else if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        failure = write_to(path, 0, data, length); // a device or a pipe cannot be replaced
    else
        failure = replace_file(arena, path, data, length);
    if (failure)
        *error = arena_printf(arena, "cannot write '%s': %s", path, strerror(failure));
    return !failure;
}
