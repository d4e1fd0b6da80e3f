// wmma against a plain product, and the corners of tensor-core arithmetic.
#include "harness.h"

#include <string.h>

static Trial trial;

typedef struct WmmaCase {
    const char *type, *sum_type, *mma_types;
    int depth, bytes, registers;
    uint32_t codes[4]; // of the values 0 to 3
} WmmaCase;

static const WmmaCase wmma_cases[] = {
    {"f16", "f32", "f32.f32", 16, 2, 8, {0, 0x3c00, 0x4000, 0x4200}},
    {"bf16", "f32", "f32.bf16.bf16.f32", 16, 2, 4, {0, 0x3f80, 0x4000, 0x4040}},
    {"tf32", "f32", "f32.tf32.tf32.f32", 8, 4, 4, {0, 0x3f800000, 0x40000000, 0x40400000}},
    {"s8", "s32", "s32.s8.s8.s32", 16, 1, 2, {0, 1, 2, 3}},
};

// A, B and C each take 16 rows of the input. Bit i of `by_column` gives matrix i's layout.
static const char *wmma_body(const WmmaCase *wmma, int by_column) {
    const char *layouts[3], *sums = register_list(16, 8);
    const char *inputs[] = {register_list(0, wmma->registers), register_list(8, wmma->registers),
                            sums};
    Text body = {&test_arena};
    for (int i = 0; i < 3; i++) {
        layouts[i] = by_column >> i & 1 ? "col" : "row";
        text_printf(&body, "wmma.load.%c.sync.aligned.%s.m16n16k%d.global.%s %s, [%%in+%d], %d;",
                    'a' + i, layouts[i], wmma->depth, i < 2 ? wmma->type : wmma->sum_type,
                    inputs[i], 2048 * i, i < 2 ? 128 / wmma->bytes : 32);
    }
    text_printf(&body, "wmma.mma.sync.aligned.%s.%s.m16n16k%d.%s %s, %s, %s, %s;", layouts[0],
                layouts[1], wmma->depth, wmma->mma_types, sums, inputs[0], inputs[1], sums);
    text_printf(&body,
                "wmma.store.d.sync.aligned.%s.m16n16k%d.shared.%s [%%s], %s; bar.warp.sync -1;"
                "wmma.load.c.sync.aligned.row.m16n16k%d.shared.%s %s, [%%s];"
                "wmma.store.d.sync.aligned.row.m16n16k%d.%s [%%out], %s, 32;",
                layouts[2], wmma->depth, wmma->sum_type, sums, wmma->depth, wmma->sum_type, sums,
                wmma->depth, wmma->sum_type, sums);
    return text_string(&body);
}

static void check_wmma(const WmmaCase *wmma, int by_column) {
    trial = (Trial){wmma_body(wmma, by_column)};
    for (int i = 0; i < 3 * 256; i++) {
        int matrix = i / 256, line = i / 16 % 16, at = i % 16, bytes = matrix < 2 ? wmma->bytes : 4;
        uint32_t value =
            by_column >> matrix & 1 ? pick('A' + matrix, at, line) : pick('A' + matrix, line, at);
        uint32_t code = matrix < 2 ? wmma->codes[value] : sum_code(wmma->sum_type, value);
        memcpy((char *)trial.in[16 * matrix + line] + at * bytes, &code, bytes);
    }
    trial_pass(&trial);
    for (int m = 0; m < 16; m++) {
        for (int n = 0; n < 16; n++) {
            uint32_t total = pick('C', m, n);
            for (int k = 0; k < wmma->depth; k++)
                total += pick('A', m, k) * pick('B', k, n);
            assert_int_equal(by_column & 4 ? trial.out[n][m] : trial.out[m][n],
                             sum_code(wmma->sum_type, total));
        }
    }
}

static void wmma_multiplies_in_every_layout(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(wmma_cases); i++)
        for (int by_column = 0; by_column < 8; by_column++)
            check_wmma(&wmma_cases[i], by_column);
}

// Lane 0 holds the first elements of A's first row and of B's first column; the rest are zero.
static const struct {
    const char *target, *form;
    uint32_t a, b, c, expected;
} corners[] = {
    // 1 + 3 * 2^-24 is cut, where rounding to even would go up.
    {"sm_80", "m16n8k16.f32.f16.f16.f32", 0x0e000e00, 0x0c000c00, 0x3f800000, 0x3f800001},
    // 1 + 1.5 * 2^-24 + 2^-25 is 1 + 2^-23 only where the 25th bit is kept.
    {"sm_80", "m16n8k16.f32.f16.f16.f32", 0x0e000800, 0x0c000c00, 0x3f800000, 0x3f800000},
    {"sm_90", "m16n8k16.f32.f16.f16.f32", 0x0e000800, 0x0c000c00, 0x3f800000, 0x3f800001},
    // FP8 on sm_89 loses a product below 2^-13 of the accumulator.
    {"sm_89", "m16n8k32.f32.e4m3.e4m3.f32", 0x38, 0x38, 0x46800000, 0x46800000},
    {"sm_120a", "m16n8k32.f32.e4m3.e4m3.f32", 0x38, 0x38, 0x46800000, 0x46800200},
    {"sm_80", "m16n8k8.f32.tf32.tf32.f32", 0x3f801fff, 0x3f800000, 0, 0x3f800000},
    {"sm_80", "m16n8k16.f32.f16.f16.f32", 0x7c00, 0xbc00, 0x3f800000, 0xff800000},
    {"sm_80", "m16n8k16.f32.f16.f16.f32", 0x7c00, 0, 0, 0x7fffffff},
    {"sm_80", "m16n8k16.f32.f16.f16.f32", 0x7c00, 0x3c00, 0xff800000, 0x7fffffff},
    {"sm_80", "m16n8k16.f32.bf16.bf16.f32", 0x7f00, 0x7f00, 0, 0x7f800000},
    {"sm_80", "m16n8k16.f32.bf16.bf16.f32", 0x0080, 0x3f00, 0, 0x00400000},
    {"sm_80", "m16n8k32.s32.s8.u8.s32", 0x80, 0xff, 0x80000000, 0x7fff8080},
    {"sm_80", "m16n8k32.satfinite.s32.s8.u8.s32", 0x80, 0xff, 0x80000000, 0x80000000},
};

static void sums_follow_the_target(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(corners); i++) {
        const char *types = strchr(corners[i].form, '.');
        trial =
            (Trial){on_registers(arena_printf(
                        &test_arena, "mma.sync.aligned.%.*s.row.col%s %s, %s, %s, %s;",
                        (int)(types - corners[i].form), corners[i].form, types, register_list(8, 4),
                        register_list(0, 4), register_list(4, 2), register_list(8, 4))),
                    corners[i].target};
        trial.in[0][0] = corners[i].a;
        trial.in[0][4] = corners[i].b;
        trial.in[0][8] = corners[i].c;
        trial_pass(&trial);
        if (trial.out[0][8] != corners[i].expected)
            fail_msg("corner %zu gives %08x", i, trial.out[0][8]);
    }
}

static void doubles_multiply(void **state) {
    (void)state;
    trial = (Trial){"cvt.rn.f64.u32 %rd0, %t; add.f64 %rd1, %rd0, 0.5;"
                    "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%rd2, %rd3}, {%rd0}, {%rd1}, "
                    "{%rd0, %rd1}; st.global.v2.f64 [%my_out], {%rd2, %rd3};"};
    trial_pass(&trial);
    for (int lane = 0; lane < 32; lane++) {
        double got[2], expected[2] = {lane, lane + 0.5};
        for (int i = 0; i < 2; i++)
            for (int k = 0; k < 4; k++)
                expected[i] += ((lane & ~3) + k) * ((lane % 4 * 2 + i) * 4 + k + 0.5);
        memcpy(got, trial.out[lane], sizeof got);
        assert_true(got[0] == expected[0] && got[1] == expected[1]);
    }
}

static void movmatrix_transposes(void **state) {
    (void)state;
    trial = (Trial){on_registers("movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;")};
    for (uint32_t lane = 0; lane < 32; lane++)
        trial.in[lane][0] = 2 * lane | (2 * lane + 1) << 16;
    trial_pass(&trial);
    for (uint32_t lane = 0; lane < 32; lane++) {
        uint32_t first = lane % 4 * 16 + lane / 4;
        assert_int_equal(trial.out[lane][0], first | (first + 8) << 16);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(wmma_multiplies_in_every_layout),
                                       TEST(sums_follow_the_target), TEST(doubles_multiply),
                                       TEST(movmatrix_transposes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
