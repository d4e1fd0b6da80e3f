// Executes cvt on NVIDIA's conversion tables, and mma on dot products recorded on real GPUs.
#include "harness.h"

#include <stdlib.h>
#include <string.h>

static Trial trial;

// Runs `lines` with one column in %r0 and compares the bits `mask` of %r1 with another column.
static void check_column(const char *file, int from, int to, const char *lines, uint32_t mask) {
    Csv csv = csv_read(arena_printf(&test_arena, "numerics/formats/%s.csv", file));
    trial = (Trial){on_registers(lines), "sm_100a", TRIAL_ROWS};
    for (int first = 0; first < csv.count; first += TRIAL_ROWS) {
        for (int i = 0; i < TRIAL_ROWS && first + i < csv.count; i++)
            trial.in[i][0] = csv_number(&csv.items[first + i], from, 16);
        trial_pass(&trial);
        for (int i = 0; i < TRIAL_ROWS && first + i < csv.count; i++)
            if ((trial.out[i][1] & mask) != csv_number(&csv.items[first + i], to, 16))
                fail_msg("%s: %x gives %x in %s", file, trial.in[i][0], trial.out[i][1], lines);
    }
}

// The value goes through the upper element, and a zero through the lower one.
static void elements_convert(void **state) {
    (void)state;
    static const char *const names[] = {"f8e4m3", "f8e5m2", "f6e3m2", "f6e2m3", "f4e2m1"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *type = names[i] + 2;
        int bits = names[i][1] == '4' ? 4 : 8;
        const char *pair = bits == 4 ? "%b0" : "%h0";
        check_column(arena_printf(&test_arena, "encode_%s", names[i]), 0, 1,
                     arena_printf(&test_arena,
                                  "cvt.rn.satfinite.%sx2.f32 %s, %%r0, 0f00000000;"
                                  "cvt.u32.u%d %%r1, %s; shf.r.wrap.b32 %%r1, %%r1, %%r1, %d;",
                                  type, pair, 2 * bits, pair, bits),
                     UINT32_MAX);
        check_column(arena_printf(&test_arena, "decode_%s", names[i]), 0, 1,
                     arena_printf(&test_arena,
                                  "shl.b32 %%r2, %%r0, %d; cvt.u%d.u32 %s, %%r2;"
                                  "cvt.rn.f16x2.%sx2 %%r1, %s; prmt.b32 %%r1, %%r1, 0, 0x1032;",
                                  bits, 2 * bits, pair, type, pair),
                     UINT32_MAX);
    }
}

static void scales_convert(void **state) {
    (void)state;
    static const char *const modes[] = {"rz.satfinite", "rp.satfinite", "rz", "rp"};
    for (int i = 0; i < 4; i++)
        check_column(
            "encode_f8e8m0", 0, 1 + i,
            arena_printf(&test_arena,
                         "cvt.%s.ue8m0x2.f32 %%h0, 0f00000000, %%r0; cvt.u32.u16 %%r1, %%h0;",
                         modes[i]),
            UINT32_MAX);
    check_column("decode_f8e8m0", 0, 1, "cvt.u16.u32 %h0, %r0; cvt.rn.bf16x2.ue8m0x2 %r1, %h0;",
                 0xffff);
}

// Puts the elements in row 0 of A (step 2) or column 0 of B (step 1), which lanes 0 to 3 hold.
static void place_elements(const char *digits, int bits, int first_register, int step) {
    int e = 32 / bits;
    for (int k = 0; *digits; k++, digits += bits / 4) {
        uint32_t code = strtoul(arena_strndup(&test_arena, digits, bits / 4), NULL, 16);
        trial.in[k / e % 4][first_register + step * (k / e / 4)] |= code << bits * (k % e);
    }
}

// Returns how many results it compared.
static int check_dots(const char *device, const char *target, const char *type, bool half_sums) {
    Csv csv = csv_read(arena_printf(&test_arena, "numerics/dot/%s_%s.csv", device, type));
    int bits = type[0] == 'e' ? 8 : type[0] == 't' ? 32 : 16, column = half_sums ? 5 : 3, count = 0;
    const char *sum = half_sums ? "f16" : "f32", *sums = register_list(8, half_sums ? 2 : 4);
    const char *body = arena_printf(
        &test_arena,
        "ld.global.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%my_in]; ld.global.v2.b32 {%%r4, %%r5}, "
        "[%%my_in+16]; ld.global.b32 %%r8, [%%my_in+32];"
        "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s %s, {%%r0, %%r1, %%r2, %%r3}, {%%r4, %%r5}, "
        "%s;"
        "st.global.b32 [%%my_out], %%r8;",
        256 / bits, sum, type, type, sum, sums, sums);
    VEC_FOR (row, &csv) {
        if (!*row->fields[column])
            continue;
        trial = (Trial){body, target};
        place_elements(row->fields[1], bits, 0, 2);
        place_elements(row->fields[2], bits, 4, 1);
        trial.in[0][8] = csv_number(row, column, 16);
        trial_pass(&trial);
        uint32_t got = trial.out[0][0] & (half_sums ? 0xffff : UINT32_MAX);
        if (got != csv_number(row, column + 1, 16))
            fail_msg("%s %s row %s: %s sum is %x, recorded %s", device, type, row->fields[0], sum,
                     got, row->fields[column + 1]);
        count++;
    }
    return count;
}

// A is in registers. Column 0 of B is the two chunks that lanes 0 to 3 would hold for mma.sync.
static int check_wgmma_dots(const char *type) {
    Csv csv = csv_read(arena_printf(&test_arena, "numerics/dot/sm90_h100_%s.csv", type));
    int bits = type[0] == 'e' ? 8 : type[0] == 't' ? 32 : 16;
    const char *body = on_registers(
        arena_printf(&test_arena,
                     "mad.lo.u32 %%r32, %%t, 4, %%s; st.shared.b32 [%%r32], %%r4; st.shared.b32 "
                     "[%%r32+512], %%r5;"
                     "fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;"
                     "wgmma.mma_async.sync.aligned.m64n8k%d.f32.%s.%s {%%r8, %%r9, %%r10, %%r11},"
                     "{%%r0, %%r1, %%r2, %%r3}, 0x200040, 1, 1, 1%s;"
                     "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
                     256 / bits, type, type, bits == 16 ? ", 0" : ""));
    VEC_FOR (row, &csv) {
        trial = (Trial){body, "sm_90a", 128};
        place_elements(row->fields[1], bits, 0, 2);
        place_elements(row->fields[2], bits, 4, 1);
        trial.in[0][8] = csv_number(row, 3, 16);
        trial_pass(&trial);
        if (trial.out[0][8] != csv_number(row, 4, 16))
            fail_msg("%s row %s: wgmma gives %x, recorded %s", type, row->fields[0],
                     trial.out[0][8], row->fields[4]);
    }
    return csv.count;
}

// The FP8 rows were recorded with wgmma. It has the same published model as wmma for the others.
static void wgmma_dot_products_match(void **state) {
    static const char *const types[] = {"f16", "bf16", "tf32", "e4m3", "e5m2"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        assert_int_equal(check_wgmma_dots(types[i]), 300);
        release_arena(state);
    }
}

static void recorded_dot_products_match(void **state) {
    static const struct {
        const char *device, *target;
        int type_count;
    } devices[] = {{"sm80_a100", "sm_80", 3},
                   {"sm86_a2", "sm_86", 3},
                   {"sm89_ada", "sm_89", 5},
                   {"sm90_h100", "sm_90a", 5},
                   {"sm100_b200", "sm_100a", 5}};
    static const char *const types[] = {"f16", "bf16", "tf32", "e4m3", "e5m2"};
    int singles = 0, halves = 0;
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        for (int j = 0; j < devices[i].type_count; j++) {
            bool from_wgmma = strcmp(devices[i].target, "sm_90a") == 0 && types[j][0] == 'e';
            if (!from_wgmma)
                singles += check_dots(devices[i].device, devices[i].target, types[j], false);
            halves += check_dots(devices[i].device, devices[i].target, types[j], true);
            release_arena(state);
        }
    }
    assert_int_equal(singles, 5700);
    assert_int_equal(halves, 3300);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(elements_convert), TEST(scales_convert),
                                       TEST(recorded_dot_products_match),
                                       TEST(wgmma_dot_products_match)};
    return shared_data_exists("numerics") ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
