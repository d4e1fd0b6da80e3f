#include "fuzz.h"

#include "support/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char scratch[PATH_MAX];
static bool is_confined;

_Noreturn void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: false: %s\n", file, line, condition);
    abort();
}

static bool may_open(const char *path) {
    if (!is_confined)
        return true;
    Arena arena = {0};
    const char *identity = arena_printf(&arena, "%s/", file_identity(&arena, path));
    bool is_inside = strstr(identity, scratch_path(&arena, "")) == identity;
    arena_free(&arena);
    errno = is_inside ? 0 : EACCES;
    return is_inside;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
int __real_open(const char *path, int flags, mode_t mode);
int __wrap_open(const char *path, int flags, mode_t mode);
DIR *__real_opendir(const char *path);
DIR *__wrap_opendir(const char *path);

int __wrap_open(const char *path, int flags, mode_t mode) {
    return may_open(path) ? __real_open(path, flags, mode) : -1;
}

DIR *__wrap_opendir(const char *path) {
    return may_open(path) ? __real_opendir(path) : NULL;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_scratch(Arena *arena) {
    const char *parent = getenv("TMPDIR");
    char *pattern = arena_printf(arena, "%s/tensorc-fuzz-XXXXXX", parent ? parent : "/tmp");
    REQUIRE(mkdtemp(pattern) && realpath(pattern, scratch));
    REQUIRE(setenv("XDG_CACHE_HOME", scratch, 1) == 0 && atexit(remove_scratch) == 0);
}

const char *scratch_path(Arena *arena, const char *name) {
    return arena_printf(arena, "%s/%s", scratch, name);
}

const char *scratch_file(Arena *arena, const char *name, const void *data, size_t size) {
    const char *path = scratch_path(arena, name);
    int fd = __real_open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    close(fd);
    return path;
}

Text with_header_length(Arena *arena, const char *input, size_t size, Text magic, size_t width) {
    Text file = {arena};
    if (input[0] == '{') {
        const char *newline = memchr(input, '\n', size);
        uint64_t length = newline ? (size_t)(newline + 1 - input) : size;
        text_append(&file, text_string(&magic), magic.length);
        text_append(&file, (const char *)&length, width);
    }
    text_append(&file, input, size);
    return file;
}

// NOLINTNEXTLINE(readability-identifier-naming)
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    if (!scratch[0])
        make_scratch(&arena);
    is_confined = true;
    fuzz_one(&arena, arena_strndup(&arena, (const char *)data, size), size);
    is_confined = false;
    arena_free(&arena);
    return 0;
}
