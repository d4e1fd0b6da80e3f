#include "data/contents.h"

#include "support/checked.h"
#include "support/guard.h"
#include "support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

// The sanitizer would otherwise miss a read past the end that stays in the last page.
static void guard_end(const Contents *contents, bool is_guarded) {
    int64_t slack = round_up(contents->size, sysconf(_SC_PAGESIZE)) - contents->size;
    (is_guarded ? __asan_poison_memory_region
                : __asan_unpoison_memory_region)(contents->data + contents->size, (size_t)slack);
}
#else
#define guard_end(contents, is_guarded) ((void)0)
#endif

static const char *map_file(int fd, int64_t size, Contents *contents) {
    void *mapping = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return strerror(errno);
    *contents = (Contents){mapping, size, true};
    guard_end(contents, true);
    return NULL;
}

static const char *read_stream(Arena *arena, int fd, Contents *contents) {
    Text text = {arena};
    char piece[64 * 1024];
    ssize_t got;
    while ((got = read(fd, piece, sizeof(piece))) > 0)
        text_append(&text, piece, (size_t)got);
    *contents = (Contents){(uint8_t *)text.data, (int64_t)text.length};
    return got < 0 ? strerror(errno) : NULL;
}

const char *contents_open(Arena *arena, const char *path, bool may_stream, Contents *contents) {
    *contents = (Contents){0};
    guard_input(path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | (may_stream ? 0 : O_NONBLOCK));
    if (fd < 0)
        return strerror(errno);
    struct stat status;
    const char *cause = "it is not a regular file";
    if (fstat(fd, &status) != 0)
        cause = strerror(errno);
    else if (S_ISREG(status.st_mode))
        cause = status.st_size > 0 ? map_file(fd, status.st_size, contents) : NULL;
    else if (S_ISFIFO(status.st_mode) && may_stream)
        cause = read_stream(arena, fd, contents);
    close(fd);
    return cause;
}

void contents_close(Contents *contents) {
    if (contents->is_mapped) {
        guard_end(contents, false);
        munmap(contents->data, (size_t)contents->size);
    }
    *contents = (Contents){0};
}

void contents_forget(Contents contents) {
    if (contents.is_mapped)
        madvise(contents.data, (size_t)contents.size, MADV_DONTNEED);
}

bool contents_start_with(Contents contents, const char *prefix) {
    size_t length = strlen(prefix);
    return contents.size >= (int64_t)length && memcmp(contents.data, prefix, length) == 0;
}

const char *contents_mistaken(Contents contents) {
    static const struct {
        const char *prefix, *cause;
    } kinds[] = {
        {"version https://git-lfs", "it is a Git LFS pointer, not the file itself"},
        {"<!DOCTYPE", "it is a web page, not the file itself"},
        {"<!doctype", "it is a web page, not the file itself"},
        {"\x93NUMPY", "it is a .npy file; give it that extension"},
        {"PK\3\4", "it is a zip archive, such as an .npz or a PyTorch pickle"},
        {"GGUF", "it is a GGUF file; give it that extension"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (contents_start_with(contents, kinds[i].prefix))
            return kinds[i].cause;
    return NULL;
}

const char *contents_listed(Arena *arena, const char *const *names, int count) {
    enum { MAX_LISTED = 8 };
    Text list = {arena};
    for (int i = 0; i < count && i < MAX_LISTED; i++)
        text_printf(&list, "%s'%s'", i ? ", " : "", names[i]);
    if (count > MAX_LISTED)
        text_printf(&list, " and %d more", count - MAX_LISTED);
    return text_string(&list);
}
