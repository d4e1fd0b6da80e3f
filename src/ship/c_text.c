#include "ship/c_text.h"

#include <ctype.h>
#include <string.h>

static const char taken[] =
    // C and C++
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
    " co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " contract_assert decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template"
    " this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned"
    " using virtual void volatile while xor xor_eq"
    // Macros that do not look like one, and what a launcher itself needs.
    " complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix"
    " NULL INT64_MIN ";

bool c_is_identifier(const char *word) {
    for (const char *at = word; *at; at++)
        if (!isalpha((unsigned char)*at) && *at != '_' &&
            !(at > word && isdigit((unsigned char)*at)))
            return false;
    return *word;
}

// C++ forbids a member to hide a type that its structure uses, and cuda.h renames its functions.
static bool is_taken(Arena *arena, const char *name) {
    size_t length = strlen(name);
    if (name[length - 1] == '_')
        return false;
    return strstr(taken, arena_printf(arena, " %s ", name)) ||
           (length > 2 && strcmp(name + length - 2, "_t") == 0) || strncmp(name, "tsr_", 4) == 0 ||
           (strncmp(name, "cu", 2) == 0 && isupper((unsigned char)name[2]));
}

static bool is_among(const CNames *names, const char *name) {
    VEC_FOR (other, names)
        if (strcmp(*other, name) == 0)
            return true;
    return false;
}

CNames c_names(Arena *arena, const CNames *names, bool are_stems) {
    CNames spelt = {0};
    VEC_FOR (original, names) {
        const char *name = *original;
        if (name[0] == '_' && (are_stems || name[1] == '_' || isupper((unsigned char)name[1])))
            name = arena_printf(arena, "k%s", name);
        else if (!are_stems && is_taken(arena, name))
            name = arena_printf(arena, "%s_", name);
        while (name != *original && (is_among(names, name) || is_among(&spelt, name)))
            name = arena_printf(arena, "%s_", name);
        VEC_PUSH(arena, &spelt, name);
    }
    return spelt;
}

// complex.h has I. POSIX has such as P_tmpdir, and members such as st_mtime and h_errno.
bool c_may_be_macro(const char *name) {
    const char *underscore = strchr(name, '_');
    return (isupper((unsigned char)name[0]) && (name[1] || name[0] == 'I')) ||
           (underscore && underscore - name <= 2);
}

// Question marks are escaped because of trigraphs.
void c_write_string(const char *bytes, size_t length, Text *out) {
    text_append(out, "\"", 1);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte == '\n' || byte == '\t')
            text_append(out, byte == '\n' ? "\\n" : "\\t", 2);
        else if (byte < ' ' || byte > '~')
            text_printf(out, "\\%03o", byte);
        else if (strchr("\"\\?", byte))
            text_printf(out, "\\%c", byte);
        else
            text_append(out, &bytes[i], 1);
    }
    text_append(out, "\"", 1);
}

void c_write_lines(const Text *text, Text *out) {
    for (const char *at = text_string(text); *at;) {
        size_t length = strcspn(at, "\n");
        length += strspn(at + length, "\n");
        text_append(out, "\n", 1);
        c_write_string(at, length, out);
        at += length;
    }
}

void c_write_words(const Text *bytes, Text *out) {
    enum { WORDS_IN_LINE = 5 };
    uint64_t word;
    for (size_t at = 0; at < bytes->length; at += sizeof word) {
        size_t left = bytes->length - at;
        word = 0;
        memcpy(&word, bytes->data + at, left < sizeof word ? left : sizeof word);
        text_printf(out, "%s%#llx,", at / sizeof word % WORDS_IN_LINE ? " " : "\n",
                    (unsigned long long)word);
    }
}
