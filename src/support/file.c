#include "support/file.h"

#include "support/guard.h"
#include "support/temporary.h"
#include "support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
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
    guard_input(path);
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

// With its slash.
static const char *folder_of(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? arena_strndup(arena, path, slash + 1 - path) : "./";
}

// realpath() stops at a link to a file that does not exist yet.
static const char *follow_links(Arena *arena, const char *path) {
    enum { MAX_LINKS = 40 };
    char target[PATH_MAX];
    ssize_t length;
    for (int i = 0; i < MAX_LINKS && (length = readlink(path, target, sizeof(target))) > 0; i++)
        path = arena_printf(arena, "%s%.*s", *target == '/' ? "" : folder_of(arena, path),
                            (int)length, target);
    return path;
}

const char *file_identity(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    if (realpath(path, resolved))
        return arena_printf(arena, "%s", resolved);
    path = follow_links(arena, path);
    if (!realpath(folder_of(arena, path), resolved))
        return path;
    const char *slash = strrchr(path, '/');
    return arena_printf(arena, "%s/%s", resolved[1] ? resolved : "", slash ? slash + 1 : path);
}

// Or -1. The file behind a descriptor is the caller's, who may be appending to it.
static int descriptor_named(const char *path) {
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (strncmp(path, folders[i], strlen(folders[i])) == 0) {
            char *end;
            long number = strtol(path + strlen(folders[i]), &end, 10);
            return *end || number <= 0 || number > INT_MAX ? -1 : (int)number;
        }
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

int file_obstacle(Arena *arena, const char *path) {
    struct stat status;
    if (descriptor_named(path) >= 0)
        return 0;
    bool exists = stat(path, &status) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return errno;
    if (exists && !S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : 0;
    const char *folder = folder_of(arena, file_identity(arena, path));
    return faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) == 0 ? 0 : errno;
}

int write_all(int fd, const void *data, size_t length) {
    while (length > 0) {
        ssize_t written = write(fd, data, length);
        if (written < 0)
            return errno;
        data = (const char *)data + written;
        length -= (size_t)written;
    }
    return 0;
}

// Takes what open() returned.
static int write_and_close(int fd, Filler *fill, void *context) {
    if (fd < 0)
        return errno;
    int failure = fill(context, fd);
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

// A file is written beside its destination and then renamed, so that no reader sees half of it.
typedef struct Staged {
    const char *path, *destination, *temporary;
} Staged;

static struct {
    bool is_open;
    Vec(Staged) files;
} batch;

static int stage(Arena *arena, const char *path, const struct stat *old, Filler *fill,
                 void *context) {
    const char *destination = file_identity(arena, path); // write through a link, not over it
    uint64_t name;
    if (getentropy(&name, sizeof(name)) != 0) // containers that share a folder share process ids
        return errno;
    const char *temporary =
        arena_printf(arena, "%s.tensorc-%" PRIx64 ".tmp", folder_of(arena, destination), name);
    temporary_hold(temporary);
    VEC_PUSH(arena, &batch.files, (Staged){path, destination, temporary});
    return write_and_close(create_like(temporary, old), fill, context);
}

static bool cannot_write(Arena *arena, const char *path, int failure, const char **error) {
    *error = arena_printf(arena, "cannot write '%s': %s", path, strerror(failure));
    return false;
}

void file_batch_open(void) {
    batch.is_open = true;
}

bool file_batch_close(Arena *arena, bool is_complete, const char **error) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before); // so that Ctrl-C leaves no mixture of old and new
    VEC_FOR (file, &batch.files) {
        if (is_complete && rename(file->temporary, file->destination) != 0)
            is_complete = cannot_write(arena, file->path, errno, error);
        temporary_release(file->temporary);
    }
    memset(&batch, 0, sizeof(batch));
    sigprocmask(SIG_SETMASK, &before, NULL);
    return is_complete;
}

bool file_fill(Arena *arena, const char *path, Filler *fill, void *context, const char **error) {
    guard_write(path);
    struct stat status;
    int failure, descriptor = descriptor_named(path);
    if (descriptor >= 0)
        failure = fflush(stdout) ? errno : fill(context, descriptor);
    else if (stat(path, &status) != 0)
        failure = errno == ENOENT ? stage(arena, path, NULL, fill, context) : errno;
    else if (S_ISREG(status.st_mode))
        failure = stage(arena, path, &status, fill, context);
    else // a device or a pipe cannot be replaced
        failure = write_and_close(open(path, O_WRONLY | O_CLOEXEC), fill, context);
    bool is_written = !failure || cannot_write(arena, path, failure, error);
    return batch.is_open ? is_written : file_batch_close(arena, is_written, error);
}

typedef struct Bytes {
    const void *data;
    size_t length;
} Bytes;

static int write_bytes(void *bytes, int fd) {
    return write_all(fd, ((Bytes *)bytes)->data, ((Bytes *)bytes)->length);
}

bool file_write(Arena *arena, const char *path, const void *data, size_t length,
                const char **error) {
    return file_fill(arena, path, write_bytes, &(Bytes){data, length}, error);
}
