// Executes mma, ldmatrix and stmatrix on data laid out by CuTe's tables.
#include "harness.h"

#include <string.h>

static Trial trial;

typedef struct MmaCase {
    const char *table, *target, *type;
    int depth, bits;
    uint32_t codes[4]; // of the values 0 to 3
    bool half_sums;
} MmaCase;

// clang-format off
static const MmaCase mma_cases[] = {
    {"m16n8k8_f16",  "sm_80", "f16",  8,  16, {0, 0x3c00, 0x4000, 0x4200}},
    {"m16n8k16_f16", "sm_80", "f16",  16, 16, {0, 0x3c00, 0x4000, 0x4200}},
    {"m16n8k16_f16", "sm_80", "f16",  16, 16, {0, 0x3c00, 0x4000, 0x4200}, true},
    {"m16n8k8_f16",  "sm_80", "bf16", 8,  16, {0, 0x3f80, 0x4000, 0x4040}},
    {"m16n8k16_f16", "sm_90", "bf16", 16, 16, {0, 0x3f80, 0x4000, 0x4040}},
    {"m16n8k4_tf32", "sm_80", "tf32", 4,  32, {0, 0x3f800000, 0x40000000, 0x40400000}},
    {"m16n8k8_tf32", "sm_80", "tf32", 8,  32, {0, 0x3f800000, 0x40000000, 0x40400000}},
    {"m16n8k16_s8",  "sm_80", "s8",   16, 8,  {0, 1, 2, 3}},
    {"m16n8k32_s8",  "sm_80", "u8",   32, 8,  {0, 1, 2, 3}},
    {"m16n8k32_fp8", "sm_89", "e4m3", 32, 8,  {0, 0x38, 0x40, 0x44}},
    {"m16n8k32_fp8", "sm_90", "e5m2", 32, 8,  {0, 0x3c, 0x40, 0x42}},
    {"m16n8k64_fp4", "sm_80", "s4",   64, 4,  {0, 1, 2, 3}},
};
// clang-format on

static uint32_t element(char matrix, uint32_t row, uint32_t column) {
    uint32_t hash = (matrix * 4096 + row * 64 + column) * 2654435761U;
    return (hash ^ hash >> 15) * 2246822519U >> 30;
}

static bool is_integer(const MmaCase *mma) {
    return mma->codes[1] == 1;
}

static uint32_t sum_code(const MmaCase *mma, uint32_t sum) {
    float value = (float)sum;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return is_integer(mma) || !sum ? sum : mma->half_sums ? (bits >> 13) - (112 << 10) : bits;
}

static void check_mma(const MmaCase *mma) {
    Csv csv = csv_read(arena_printf(&test_arena, "layouts/mma_%s.csv", mma->table));
    const char *sum = is_integer(mma) ? "s32" : mma->half_sums ? "f16" : "f32";
    int sum_bits = mma->half_sums ? 16 : 32, b_count = mma->depth * mma->bits / 128;
    trial =
        (Trial){on_registers(arena_printf(
                    &test_arena, "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s %s, %s, %s, %s;",
                    mma->depth, sum, mma->type, mma->type, sum, register_list(12, sum_bits / 8),
                    register_list(0, 2 * b_count), register_list(4, b_count),
                    register_list(8, sum_bits / 8))),
                mma->target};
    VEC_FOR (row, &csv) {
        char matrix = row->fields[0][0];
        uint32_t value = element(matrix, csv_number(row, 3, 10), csv_number(row, 4, 10));
        uint32_t bit = csv_number(row, 2, 10) * (matrix == 'C' ? sum_bits : mma->bits);
        trial.in[csv_number(row, 1, 10)][4 * (matrix - 'A') + bit / 32] |=
            (matrix == 'C' ? sum_code(mma, value) : mma->codes[value]) << bit % 32;
    }
    assert_int_equal(trial_pass(&trial).tensor_instructions, 1);
    int checked = 0;
    VEC_FOR (row, &csv) {
        if (row->fields[0][0] != 'C')
            continue;
        uint32_t m = csv_number(row, 3, 10), n = csv_number(row, 4, 10), total = element('C', m, n);
        for (int k = 0; k < mma->depth; k++)
            total += element('A', m, k) * element('B', k, n);
        uint32_t bit = csv_number(row, 2, 10) * sum_bits;
        uint32_t got = trial.out[csv_number(row, 1, 10)][12 + bit / 32] >> bit % 32;
        assert_int_equal(mma->half_sums ? got & 0xffff : got, sum_code(mma, total));
        checked++;
    }
    assert_int_equal(checked, 128);
}

static void mma_follows_the_tables(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(mma_cases); i++)
        check_mma(&mma_cases[i]);
}

static uint32_t half_of(const uint32_t *words, uint32_t index) {
    return words[index / 2] >> 16 * (index % 2) & 0xffff;
}

// Each lane's memory row passes through %r0 to %r3, and its fragment is in %r4 to %r7.
static void check_matrix_move(const char *instruction, const char *variant) {
    bool loads = instruction[0] == 'l';
    const char *fragment = register_list(4, variant[6] - '0');
    const char *move =
        loads ? arena_printf(&test_arena,
                             "st.shared.v4.b32 [%%r32], {%%r0, %%r1, %%r2, %%r3}; bar.sync 0;"
                             "ldmatrix.sync.aligned.%s.shared %s, [%%r32];",
                             variant, fragment)
              : arena_printf(&test_arena,
                             "stmatrix.sync.aligned.%s.shared [%%r32], %s; bar.sync 0;"
                             "ld.shared.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%r32];",
                             variant, fragment);
    trial = (Trial){
        on_registers(arena_printf(
            &test_arena, "xor.b32 %%r32, %%t, 21; mad.lo.u32 %%r32, %%r32, 48, %%s; %s", move)),
        "sm_90"};
    for (uint32_t lane = 0; lane < 32; lane++)
        for (uint32_t i = 0; i < 8; i++)
            trial.in[lane][i] = (lane * 16 + 2 * i) * 0x10001 + 0x10000;
    trial_pass(&trial);
    Csv csv = csv_read(arena_printf(&test_arena, "layouts/%s.csv", instruction));
    int checked = 0;
    VEC_FOR (row, &csv) {
        if (strcmp(row->fields[0], variant) != 0)
            continue;
        assert_int_equal(half_of(&trial.out[csv_number(row, 1, 10)][4 + csv_number(row, 2, 10)],
                                 csv_number(row, 3, 10)),
                         half_of(trial.out[csv_number(row, 4, 10)], csv_number(row, 5, 10)));
        checked++;
    }
    assert_int_equal(checked, 64 * (variant[6] - '0'));
}

static void matrix_moves_follow_the_tables(void **state) {
    (void)state;
    static const char *const variants[] = {"m8n8.x4.b16", "m8n8.x4.trans.b16",
                                           "m8n8.x2.b16", "m8n8.x2.trans.b16",
                                           "m8n8.x1.b16", "m8n8.x1.trans.b16"};
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        check_matrix_move("ldmatrix", variants[i]);
    check_matrix_move("stmatrix", variants[0]);
    check_matrix_move("stmatrix", variants[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(mma_follows_the_tables),
                                       TEST(matrix_moves_follow_the_tables)};
    return shared_data_exists("layouts") ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
