// Source text as people save it, the limits on it, and how diagnostics show it.
#include "harness.h"

#include <string.h>

#define CHECK_LITERAL(text) check_bytes(text, sizeof(text) - 1, (SemaOptions){0})

static void line_endings_and_marks_keep_positions(void **state) {
    (void)state;
    static const char *const sources[] = {
        "// one\nconst A = 1;\nconst B = C;\n",
        "// one\r\nconst A = 1;\r\nconst B = C;\r\n",
        "// one\rconst A = 1;\rconst B = C;",
        "\xEF\xBB\xBF// one\nconst A = 1;\nconst B = C;",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_string_equal(check_text(sources[i]).text,
                            "t.tsr:3:11: error: E2001: unknown name `C`\n"
                            "    3 | const B = C;\n"
                            "      |           ^\n");
    assert_one(check_text("\xEF\xBB\xBF"
                          "const B = C;"),
               "t.tsr:1:11:");
}

static void spaces_of_every_kind_are_spaces(void **state) {
    (void)state;
    assert_int_equal(accepted("let\xC2\xA0x:\tTensor<f32,\xE2\x80\xAF[4]>\f;")->globals.count, 1);
    assert_int_equal(accepted("")->kernels.count, 0);
    assert_one(check_text("const A\xE2\x80\x8B = 1;"), "U+200B");
}

static void other_encodings_are_named(void **state) {
    (void)state;
    assert_one(CHECK_LITERAL("\xFF\xFE"
                             "c\0o\0"),
               "UTF-16");
    assert_one(CHECK_LITERAL("\xFE\xFF\0c\0o"), "UTF-16");
    assert_one(CHECK_LITERAL("c\0o\0n\0"), "UTF-16");
    assert_one(CHECK_LITERAL("const A = 1;\n\0"), "t.tsr:2:1: error: E1001: this file holds a NUL");
    assert_one(check_text("const A = \xED\xA0\x80;"), "the byte 0xED is not UTF-8");
}

static void carets_follow_tabs_and_wide_characters(void **state) {
    (void)state;
    assert_string_equal(check_text("\t/* é名\x1B */ const B = CD;").text,
                        "t.tsr:1:22: error: E2001: unknown name `CD`\n"
                        "    1 |     /* é名\xEF\xBF\xBD */ const B = CD;\n"
                        "      |                          ^^\n");
}

static void the_two_exact_messages(void **state) {
    (void)state;
    const char *tensors = "let w: Tensor<f4e2m1, [32, 32], Scale<f8e4m3, block: 16>>;\n"
                          "let v: Tensor<f4e2m1, [32, 32]>;\n";
    assert_one(check_text(arena_printf(&arena, "%slet y = w @ v;", tensors)),
               "t.tsr:3:11: error: E6002: matmul operands disagree on block scaling\n"
               "    3 | let y = w @ v;\n"
               "      |           ^\n"
               "  note: lhs is Scale<f8e4m3, block: 16>, rhs is unscaled f4e2m1\n");
    assert_one(
        check_text(arena_printf(&arena, "%slet y = v * 2;", tensors)),
        "t.tsr:3:9: error: E6001: 'f4e2m1' is a storage format and has no scalar arithmetic\n"
        "    3 | let y = v * 2;\n"
        "      |         ^\n"
        "  help: convert to a computational type (`as f32`), or feed both operands to a "
        "matmul\n");
}

static const char *repeated(const char *start, const char *piece, int count, const char *end) {
    Text text = {&arena};
    text_printf(&text, "%s", start);
    for (int i = 0; i < count; i++)
        text_append(&text, piece, strlen(piece));
    text_printf(&text, "%s", end);
    return text_string(&text);
}

static void deep_and_long_text_is_refused_once(void **state) {
    (void)state;
    accepted(repeated("const A = 0", " + 1", 256, ";"));
    assert_one(check_text(repeated("const A = 0", " + 1", 20000, ";")), "E1005");
    assert_one(check_text(repeated("const A = ", "(", 100000, "1")), "E1005");
    assert_one(check_text(repeated("const A = ", "-", 100000, "1;")), "E1005");
    assert_one(check_text(repeated("kernel k() { grid i in 1 {", "if true {", 5000, "")), "E1005");
    assert_one(check_text(repeated("const ", "a", 256, " = 1;")), "E1005");
    assert_one(check_text(repeated("kernel k() {", "let a = 1;", 5000, "}")), "4,096 names");
    assert_one(check_text(repeated("", "                ", MAX_SOURCE_BYTES / 16, " ")), "4 MiB");
}

static const char *chain(const char *first, const char *link, int count, const char *last) {
    Text text = {&arena};
    text_printf(&text, "%s\n", last);
    for (int i = count; i > 0; i--)
        for (const char *at = link; *at; at++)
            if (*at == '#' || *at == '$')
                text_printf(&text, "%d", *at == '#' ? i : i - 1);
            else
                text_append(&text, at, 1);
    text_printf(&text, "%s\n", first);
    return text_string(&text);
}

static void expansion_is_bounded(void **state) {
    (void)state;
    assert_one(check_text(chain("fn f0(x: f32) -> f32 { return x; }",
                                "fn f#(x: f32) -> f32 { return f$(f$(x)); }\n", 40,
                                "kernel k(x: f32) { let y = f40(x); }")),
               "500,000 terms");
    assert_one(check_text(chain("const C0 = 1;", "const C# = C$;\n", 5000, "")),
               "levels of nesting");
    Checked doubling =
        check_text(chain("type T0<N> = Tensor<f32, [N]>;", "type T#<N> = T$<N * N>;\n", 40,
                         "kernel k<N>(x: T40<N>) { }"));
    assert_one(doubling, "E3004");
}

static void a_flood_of_mistakes_is_cut_short(void **state) {
    (void)state;
    Checked checked = check_text(repeated("kernel k() {", "let a = b;\n", 300, "}"));
    assert_int_equal(checked.diags.error_count, 300);
    assert_int_equal(checked.diags.all.count, MAX_DIAGNOSTICS);
    assert_non_null(strstr(checked.text, "and 100 more, not shown\n"));
}

static void every_code_has_a_page(void **state) {
    (void)state;
    for (DiagCode code = 0; code < DIAG_CODE_COUNT; code++) {
        const char *page = diag_page(&arena, diag_code_name(code));
        if (!strstr(page, diag_summary(code)) || !strstr(page, "\n\n"))
            fail_msg("%s has no page in docs/errors", diag_code_name(code));
    }
    assert_null(diag_page(&arena, "E9999"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(line_endings_and_marks_keep_positions),
        TEST(spaces_of_every_kind_are_spaces),
        TEST(other_encodings_are_named),
        TEST(carets_follow_tabs_and_wide_characters),
        TEST(the_two_exact_messages),
        TEST(deep_and_long_text_is_refused_once),
        TEST(expansion_is_bounded),
        TEST(a_flood_of_mistakes_is_cut_short),
        TEST(every_code_has_a_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
