// Damages the files of tests/diagnostics at random. The front end must always return, with
// diagnostics that render, and whatever kernels it accepts must be well formed.
//
// A number on the command line sets the rounds for each file.
#include "harness.h"

#include "support/file.h"

#include <ctype.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

static long rounds = 150;
static uint64_t seed = 1;

static size_t below(size_t bound) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (seed >> 33) % bound;
}

static bool is_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

// Without its comments, so that the damage falls on code.
static const char *read_code(Arena *keep, const char *path) {
    size_t length;
    const char *error;
    char *text = file_read(keep, path, MAX_SOURCE_BYTES, &length, &error), *end = text;
    assert_non_null(text);
    for (const char *at = text; *at; at++) {
        if (at[0] == '/' && at[1] == '/')
            at += strcspn(at, "\n") - 1;
        else
            *end++ = *at;
    }
    *end = '\0';
    return text;
}

// A word of the text, or one other character.
static const char *pick_token(const char *text, size_t *length) {
    const char *start = text + below(strlen(text) + 1);
    while (start > text && is_word(start[0]) && is_word(start[-1]))
        start--;
    for (*length = start[0] != '\0'; is_word(start[0]) && is_word(start[*length]);)
        ++*length;
    return start;
}

// Swapping a word for a word keeps the syntax whole, and so reaches sema.
static const char *mutate(const char *text) {
    static const char *const extras[] = {
        "0",  "1",   "2147483647", "1e39", "(0 - 1)",  "nan", "true", "f8e8m0",
        "u2", "f64", "bool",       ":",    "index(1)", "{",   "}",    "\xFF"};
    size_t length, other_length;
    const char *victim = pick_token(text, &length), *other = pick_token(text, &other_length);
    size_t choice = below(10);
    for (int tries = 0; choice < 7 && tries < 20 && !(is_word(*victim) && is_word(*other));
         tries++) {
        if (!is_word(*victim))
            victim = pick_token(text, &length);
        if (!is_word(*other))
            other = pick_token(text, &other_length);
    }
    if (choice == 5 || choice == 6) {
        other = extras[below(COUNT_OF(extras))];
        other_length = strlen(other);
    }
    const char *rest = choice == 9 && below(4) == 0 ? "" : victim + (choice == 7 ? 0 : length);
    return arena_printf(&arena, "%.*s%.*s%s", (int)(victim - text), text,
                        choice == 8 ? 0 : (int)other_length, other, rest);
}

// Returns how many kernels were accepted.
static int check_mutant(const char *text) {
    for (size_t count = 1 + below(4); count > 0; count--)
        text = mutate(text);
    Checked checked = check_bytes(text, strlen(text), (SemaOptions){&targets[below(TARGET_COUNT)]});
    VEC_FOR (diagnostic, &checked.diags.all) {
        Span span = (*diagnostic)->span;
        assert_true(span.source && span.start <= span.end && span.end <= span.source->length);
    }
    Text json = {&arena};
    diag_render_json(&checked.diags, &json);
    assert_non_null(strstr(text_string(&json), "\"errors\""));
    for (int i = 0; i < checked.program->kernels.count; i++)
        assert_well_formed(checked.program->kernels.items[i]);
    return checked.program->kernels.count;
}

static void damaged_files_never_crash(void **state) {
    glob_t files;
    assert_int_equal(glob(SOURCE_DIR "/tests/diagnostics/*.tsr", 0, NULL, &files), 0);
    Arena keep = {0};
    long kernels = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *text = read_code(&keep, files.gl_pathv[i]);
        for (long round = 0; round < rounds; round++) {
            kernels += check_mutant(text);
            release_arena(state);
        }
    }
    assert_true(kernels > rounds);
    arena_free(&keep);
    globfree(&files);
}

int main(int argc, char **argv) {
    if (argc > 1)
        rounds = strtol(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {TEST(damaged_files_never_crash)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
