// A zip archive ends with a record that places its directory, whose entries place each member's
// header and data. A size too large for its field is all ones there, and given again in 64 bits.
// Each function that can fail returns the cause, or NULL.
#include "run/files/npz.h"

#include "run/npy.h"
#include "run/number.h"
#include "support/checked.h"

#include <limits.h>
#include <string.h>
#include <zlib.h>

enum { END_BYTES = 22, LOCATOR_BYTES = 20, END64_BYTES = 56, ENTRY_BYTES = 46, HEADER_BYTES = 30 };
enum { MAX_COMMENT_BYTES = 0xFFFF, EXTRA_ZIP64 = 1, FLAG_ENCRYPTED = 1, METHOD_STORED = 0 };
enum { MAX_DEFLATE_RATIO = 1032 };

static const char DAMAGED[] = "its zip directory is damaged";

typedef struct Member {
    const char *name; // without ".npy"
    int64_t flags, method, checksum, size, packed_size, offset;
} Member;

typedef Vec(Member) Members;

// Empty if they are not all there.
static Contents part_of(Contents whole, int64_t start, int64_t size) {
    bool is_inside = whole.data && start >= 0 && size > 0 && size_add(start, size) <= whole.size;
    return is_inside ? (Contents){whole.data + start, size} : (Contents){0};
}

// 0 if it is not there, and at most SIZE_OVERFLOW.
static int64_t field(Contents record, int64_t start, int bytes) {
    Contents part = part_of(record, start, bytes);
    uint64_t value = part.data ? code_read(part.data, 0, 8 * bytes) : 0;
    return value < SIZE_OVERFLOW ? (int64_t)value : SIZE_OVERFLOW;
}

// Empty unless it is there, and has its signature.
static Contents record_at(Contents whole, int64_t start, int64_t size, const char *signature) {
    Contents record = part_of(whole, start, size);
    return contents_start_with(record, signature) ? record : (Contents){0};
}

bool is_npz(Contents contents) {
    return contents_start_with(contents, "PK\3\4") || contents_start_with(contents, "PK\5\6");
}

static const char *find_directory(Contents archive, Contents *directory) {
    int64_t at = archive.size - END_BYTES, first = max_i64(at - MAX_COMMENT_BYTES, 0);
    while (at >= first && !record_at(archive, at, END_BYTES, "PK\5\6").data)
        at--;
    if (at < first)
        return "it lacks the directory that ends a zip archive, so it may be cut short";
    int64_t size = field(archive, at + 12, 4), start = field(archive, at + 16, 4);
    Contents locator = record_at(archive, at - LOCATOR_BYTES, LOCATOR_BYTES, "PK\6\7");
    Contents end64 = record_at(archive, field(locator, 8, 8), END64_BYTES, "PK\6\6");
    if (end64.data) {
        size = field(end64, 40, 8);
        start = field(end64, 48, 8);
    }
    *directory = part_of(archive, start, size);
    return directory->size == size ? NULL : DAMAGED;
}

static void read_wide_sizes(Contents extras, Member *member) {
    int64_t at = 0;
    while (at < extras.size && field(extras, at, 2) != EXTRA_ZIP64)
        at += 4 + field(extras, at + 2, 2);
    int64_t *const sizes[] = {&member->size, &member->packed_size, &member->offset};
    for (size_t i = 0; i < COUNT_OF(sizes) && at < extras.size; i++)
        if (*sizes[i] == UINT32_MAX) {
            *sizes[i] = field(extras, at + 4, 8);
            at += 8;
        }
}

static const char *list_arrays(Arena *arena, Contents directory, Members *members) {
    static const char SUFFIX[] = ".npy", MACOS_FOLDER[] = "__MACOSX/";
    for (int64_t at = 0; at < directory.size;) {
        Contents entry = record_at(directory, at, ENTRY_BYTES, "PK\1\2");
        Contents name = part_of(directory, at + ENTRY_BYTES, field(entry, 28, 2));
        if (!name.data)
            return DAMAGED;
        int64_t extras_at = at + ENTRY_BYTES + name.size, stem = name.size - (int)strlen(SUFFIX);
        at = extras_at + field(entry, 30, 2) + field(entry, 32, 2);
        if (!record_at(name, stem, name.size - stem, SUFFIX).data ||
            contents_start_with(name, MACOS_FOLDER))
            continue;
        Member member = {arena_strndup(arena, (const char *)name.data, (size_t)stem),
                         .flags = field(entry, 8, 2),
                         .method = field(entry, 10, 2),
                         .checksum = field(entry, 16, 4),
                         .packed_size = field(entry, 20, 4),
                         .size = field(entry, 24, 4),
                         .offset = field(entry, 42, 4)};
        read_wide_sizes(part_of(directory, extras_at, field(entry, 30, 2)), &member);
        VEC_PUSH(arena, members, member);
    }
    return NULL;
}

static const char *choose_array(Arena *arena, const Members *members, const char *name,
                                Member *chosen) {
    if (members->count == 0)
        return "it is a zip archive with no .npy array; save PyTorch's tensors as .safetensors";
    for (int i = members->count - 1; i >= 0; i--) { // as in NumPy, the last of a name counts
        *chosen = members->items[i];
        if (name ? strcmp(chosen->name, name) == 0 : members->count == 1)
            return NULL;
    }
    const char **names = ARENA_ARRAY(arena, const char *, members->count);
    for (int i = 0; i < members->count; i++)
        names[i] = members->items[i].name;
    const char *list = contents_listed(arena, names, members->count);
    return name ? arena_printf(arena, "it has no array '%s'; it has %s", name, list)
                : arena_printf(arena, "it has %s; name one, as in FILE:%s", list, chosen->name);
}

// Whether the stream fills `into` exactly. zlib counts in 32 bits, so it is fed in pieces.
static bool inflate_all(Contents packed, Contents into) {
    z_stream stream = {.next_in = packed.data, .next_out = into.data};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        stream.avail_in = (uInt)min_i64(packed.data + packed.size - stream.next_in, UINT_MAX);
        stream.avail_out = (uInt)min_i64(into.data + into.size - stream.next_out, UINT_MAX);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END && stream.next_out == into.data + into.size;
}

static const char *extract(Arena *arena, Contents archive, const Member *member, Contents *file) {
    if (member->flags & FLAG_ENCRYPTED)
        return "it is encrypted";
    if (member->method != METHOD_STORED && member->method != Z_DEFLATED)
        return arena_printf(arena, "it has zip method %d; only stored and deflated arrays are read",
                            (int)member->method);
    Contents header = record_at(archive, member->offset, HEADER_BYTES, "PK\3\4");
    int64_t header_bytes = HEADER_BYTES + field(header, 26, 2) + field(header, 28, 2);
    Contents packed = part_of(archive, size_add(member->offset, header_bytes), member->packed_size);
    if (!header.data || !packed.data || member->size / MAX_DEFLATE_RATIO > packed.size)
        return DAMAGED;
    *file = packed;
    if (member->method == Z_DEFLATED)
        *file = (Contents){arena_alloc(arena, (size_t)member->size, 1), member->size};
    bool is_whole = (member->method == METHOD_STORED || inflate_all(packed, *file)) &&
                    (int64_t)crc32_z(0, file->data, (size_t)file->size) == member->checksum;
    return is_whole ? NULL : "its data does not match its checksum, so the file is damaged";
}

const char *npz_parse(Arena *arena, Contents contents, const char *name, Array *array) {
    Contents directory, file = {0};
    Members members = {0};
    Member member = {0};
    const char *cause = find_directory(contents, &directory);
    if (!cause)
        cause = list_arrays(arena, directory, &members);
    if (!cause)
        cause = choose_array(arena, &members, name, &member);
    if (cause)
        return cause;
    cause = extract(arena, contents, &member, &file);
    if (!cause)
        cause = npy_parse(arena, file, array);
    return cause ? arena_printf(arena, "array '%s': %s", member.name, cause) : NULL;
}
