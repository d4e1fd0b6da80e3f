#include "support/file.h"

#include "support/temporary.h"
#include "support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Returns 0 or an errno value. Reads in pieces, because a pipe does not know its size.
static int read_all(int fd, size_t limit, Text *contents) {
    char piece[16 * 1024];
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
        if ((size_t)status.st_size > limit)
            return EFBIG;
        contents->capacity = (size_t)status.st_size + 1;
        contents->data = arena_alloc(contents->arena, contents->capacity, 1);
    }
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

// Takes what open() returned.
static int write_and_close(int fd, const char *data, size_t length) {
    if (fd < 0)
        return errno;
    int failure = write_all(fd, data, length);
    return close(fd) != 0 && !failure ? errno : failure;
}

// A file that will take the place of `old`, if that is not NULL, gets its owner and permissions as
// far as the user and the file system allow.
static int create_like(const char *path, const struct stat *old) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
    if (fd >= 0 && old) {
        mode_t mode = old->st_mode & ACCESSPERMS;
        if (fchown(fd, old->st_uid, old->st_gid) != 0 && fchown(fd, (uid_t)-1, old->st_gid) != 0)
            mode = (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3; // another group gets what anyone has
        fchmod(fd, mode);
    }
    return fd;
}

// Writes beside the destination and renames, so that no reader sees half a file.
static int replace_file(Arena *arena, const char *path, const struct stat *old, const char *data,
                        size_t length) {
    const char *destination = file_identity(arena, path); // write through a link, not over it
    const char *slash = strrchr(destination, '/');
    uint64_t name;
    if (getentropy(&name, sizeof(name)) != 0) // containers that share a folder share process ids
        return errno;
    const char *temporary =
        arena_printf(arena, "%.*s.tensorc-%" PRIx64 ".tmp",
                     slash ? (int)(slash + 1 - destination) : 0, destination, name);
    temporary_hold(temporary);
    int failure = write_and_close(create_like(temporary, old), data, length);
    if (!failure && rename(temporary, destination) != 0)
        failure = errno;
    temporary_release(temporary);
    return failure;
}

bool file_write(Arena *arena, const char *path, const void *data, size_t length,
                const char **error) {
    struct stat status;
    int failure;
    if (strcmp(path, "-") == 0)
        failure = fflush(stdout) ? errno : write_all(STDOUT_FILENO, data, length);
    else if (stat(path, &status) != 0)
        failure = replace_file(arena, path, NULL, data, length);
    else if (S_ISREG(status.st_mode))
        failure = replace_file(arena, path, &status, data, length);
    else // a device or a pipe cannot be replaced
        failure = write_and_close(open(path, O_WRONLY | O_CLOEXEC), data, length);
    if (failure)
        *error = arena_printf(arena, "cannot write '%s': %s", path, strerror(failure));
    return !failure;
}
