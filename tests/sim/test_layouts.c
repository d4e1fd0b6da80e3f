// Executes mma, wgmma, TMA, ldmatrix and stmatrix on data laid out by CuTe's tables.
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

static void check_mma(const MmaCase *mma) {
    Csv csv = csv_read(arena_printf(&test_arena, "layouts/mma_%s.csv", mma->table));
    const char *sum = mma->codes[1] == 1 ? "s32" : mma->half_sums ? "f16" : "f32";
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
        uint32_t value = pick(matrix, csv_number(row, 3, 10), csv_number(row, 4, 10));
        uint32_t bit = csv_number(row, 2, 10) * (matrix == 'C' ? sum_bits : mma->bits);
        trial.in[csv_number(row, 1, 10)][4 * (matrix - 'A') + bit / 32] |=
            (matrix == 'C' ? sum_code(sum, value) : mma->codes[value]) << bit % 32;
    }
    assert_int_equal(trial_pass(&trial).tensor_instructions, 1);
    int checked = 0;
    VEC_FOR (row, &csv) {
        if (row->fields[0][0] != 'C')
            continue;
        uint32_t m = csv_number(row, 3, 10), n = csv_number(row, 4, 10), total = pick('C', m, n);
        for (int k = 0; k < mma->depth; k++)
            total += pick('A', m, k) * pick('B', k, n);
        uint32_t bit = csv_number(row, 2, 10) * sum_bits;
        uint32_t got = trial.out[csv_number(row, 1, 10)][12 + bit / 32] >> bit % 32;
        assert_int_equal(mma->half_sums ? got & 0xffff : got, sum_code(sum, total));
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

// The descriptor tables assume a tile at shared address 1024, which is where %s points.
typedef struct SharedTile {
    const char *name;
    uint32_t size; // of an element
    bool mn_major;
} SharedTile;

static const SharedTile shared_tiles[] = {
    {"k_major_8bit", 1}, {"k_major_16bit", 2}, {"mn_major_16bit", 2, true}};

static uint32_t small_code(uint32_t value, uint32_t size) {
    return mma_cases[size == 1 ? 7 : size == 2 ? 1 : 5].codes[value];
}

// Lays B (k, mn) out at the start of `in`, as the table does for this swizzle.
static void lay_out_tile(const SharedTile *tile, const Csv *chunks, uint32_t swizzle) {
    VEC_FOR (row, chunks) {
        for (uint32_t i = 0; csv_number(row, 0, 10) == swizzle && i < 16 / tile->size; i++) {
            uint32_t mn = csv_number(row, 1, 10) + (tile->mn_major ? i : 0);
            uint32_t k = csv_number(row, 2, 10) + (tile->mn_major ? 0 : i);
            uint32_t code = small_code(pick('B', k, mn), tile->size);
            memcpy((uint8_t *)trial.in + csv_number(row, 3, 10) + i * tile->size, &code,
                   tile->size);
        }
    }
}

#define COPY_IN_TO_SHARED                                                                          \
    "mad.lo.u32 %r32, %t, 128, %s; mov.b64 %rd0, %my_in; mov.u32 %r33, 0;"                         \
    "copy: ld.global.b32 %r34, [%rd0]; st.shared.b32 [%r32], %r34; add.u32 %r32, %r32, 4;"         \
    "add.u64 %rd0, %rd0, 4; add.u32 %r33, %r33, 1; setp.lt.u32 %p0, %r33, 32; @%p0 bra copy;"      \
    "fence.proxy.async; bar.sync 0;"
#define FINISH "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"

// The other operand comes from A's register table, or is the same slice if that has 64 rows.
// A's registers travel in `out`, since the tile fills `in`.
static void check_slice(const SharedTile *tile, const CsvRow *slice, const Csv *a_table,
                        const Csv *d_table, bool a_is_shared) {
    uint32_t mn = csv_number(slice, 2, 10), k = csv_number(slice, 4, 10);
    uint32_t columns = csv_number(slice, 3, 10), depth = 32 / tile->size;
    columns = columns < 64 ? columns : 64;
    const char *descriptor = arena_printf(&test_arena, "0x%s", slice->fields[9]);
    const char *transposed = tile->mn_major ? ", 1" : ", 0";
    Text body = {&test_arena};
    text_printf(&body, "%s ld.global.v4.b32 %s, [%%my_out]; wgmma.fence.sync.aligned;",
                COPY_IN_TO_SHARED, register_list(36, 4));
    text_printf(&body, "wgmma.mma_async.sync.aligned.m64n%uk%u.%s %s, %s, %s, 0", columns, depth,
                tile->size == 1 ? "s32.s8.u8" : "f32.f16.f16", register_list(0, columns / 2),
                a_is_shared ? descriptor : register_list(36, 4), descriptor);
    if (tile->size == 2)
        text_printf(&body, ", 1, 1%s%s", transposed, a_is_shared ? transposed : "");
    text_printf(&body, "; %s", FINISH);
    for (int i = 0; i < ROW_WORDS; i += 4)
        text_printf(&body, "st.global.v4.b32 [%%my_out+%d], %s;", 4 * i, register_list(i, 4));
    trial.body = text_string(&body);
    memset(trial.out, 0, sizeof trial.out);
    VEC_FOR (row, a_table) {
        uint32_t code =
            small_code(pick('A', csv_number(row, 2, 10), csv_number(row, 3, 10)), tile->size);
        memcpy((uint8_t *)trial.out[csv_number(row, 0, 10)] + csv_number(row, 1, 10) * tile->size,
               &code, tile->size);
    }
    trial_pass(&trial);
    VEC_FOR (row, d_table) {
        uint32_t m = csv_number(row, 2, 10), n = csv_number(row, 3, 10), total = 0;
        for (uint32_t i = 0; i < depth; i++)
            total += (a_is_shared ? pick('B', k + i, mn + m) : pick('A', m, i)) *
                     pick('B', k + i, mn + n);
        if (n < columns)
            assert_int_equal(trial.out[csv_number(row, 0, 10)][csv_number(row, 1, 10)],
                             sum_code(tile->size == 1 ? "s32" : "f32", total));
    }
}

static void wgmma_follows_the_tables(void **state) {
    (void)state;
    Csv slices = csv_read("layouts/smem_descriptors.csv");
    Csv d_table = csv_read("layouts/wgmma_d_m64n64.csv");
    int checked = 0;
    for (const SharedTile *tile = shared_tiles; tile < shared_tiles + COUNT_OF(shared_tiles);
         tile++) {
        Csv chunks = csv_read(arena_printf(&test_arena, "layouts/smem_%s.csv", tile->name));
        Csv a_table = csv_read(tile->size == 1 ? "layouts/wgmma_a_m64k32_8bit.csv"
                                               : "layouts/wgmma_a_m64k16_f16.csv");
        VEC_FOR (slice, &slices) {
            if (strcmp(slice->fields[0], tile->name) != 0)
                continue;
            trial = (Trial){NULL, "sm_90a", 128, .shared_bytes = sizeof trial.in};
            lay_out_tile(tile, &chunks, csv_number(slice, 1, 10));
            check_slice(tile, slice, &a_table, &d_table, false);
            if (csv_number(slice, 3, 10) >= 64)
                check_slice(tile, slice, &a_table, &d_table, true);
            checked++;
        }
    }
    assert_int_equal(checked, 104);
}

// With an identity for B, the accumulator is A.
static void tf32_fragments_follow_the_table(void **state) {
    (void)state;
    trial = (Trial){
        on_registers("mad.lo.u32 %r32, %t, 4, %s; st.shared.b32 [%r32], %r4;"
                     "fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;"
                     "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%r8, %r9, %r10, %r11},"
                     "{%r0, %r1, %r2, %r3}, 0x80040, 0, 1, 1;" FINISH),
        "sm_90a", 128};
    for (int i = 0; i < 8; i++)
        trial.in[i / 4 * 32 + i * 4 + i % 4][4] = small_code(1, 4);
    Csv a_table = csv_read("layouts/wgmma_a_m64k8_tf32.csv");
    VEC_FOR (row, &a_table)
        trial.in[csv_number(row, 0, 10)][csv_number(row, 1, 10)] =
            sum_code("f32", 8 * csv_number(row, 2, 10) + csv_number(row, 3, 10));
    trial_pass(&trial);
    Csv d_table = csv_read("layouts/wgmma_d_m64n64.csv");
    VEC_FOR (row, &d_table)
        if (csv_number(row, 3, 10) < 8)
            assert_int_equal(trial.out[csv_number(row, 0, 10)][8 + csv_number(row, 1, 10)],
                             sum_code("f32", 8 * csv_number(row, 2, 10) + csv_number(row, 3, 10)));
}

// A third dimension steps from slab to slab, so one box is the whole K-major tile.
static void boxes_follow_the_table(void **state) {
    (void)state;
    Csv chunks = csv_read("layouts/smem_k_major_8bit.csv");
    for (uint32_t swizzle = 0; swizzle < 4; swizzle++) {
        uint32_t width = 16 << swizzle, checked = 0;
        trial = (Trial){"setp.ne.u32 %p0, %t, 0; @%p0 ret; mbarrier.init.shared.b64 [%s+16384], 1;"
                        "mbarrier.arrive.expect_tx.shared.b64 _, [%s+16384], 16384;"
                        "cp.async.bulk.tensor.3d.shared::cta.global.mbarrier::complete_tx::bytes"
                        "[%s], [%out, {0, 0, 0}], [%s+16384];" WAIT(
                            "[%s+16384]",
                            "0") "cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 16384;"
                                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
                        "sm_90a", .shared_bytes = 16392};
        SimTensorMap map = {SIM_MAP_UINT8, 3,
                            IN_ADDRESS,    {width, 64, 256 / width},
                            {256, width},  {width, 64, 256 / width},
                            {1, 1, 1},     .swizzle = swizzle};
        const char *error;
        assert_true(sim_encode_tensor_map(trial.out, &map, &error));
        for (uint32_t i = 0; i < TRIAL_ROWS * ROW_WORDS; i++)
            trial.in[i / ROW_WORDS][i % ROW_WORDS] = 4 * i;
        trial_pass(&trial);
        VEC_FOR (row, &chunks) {
            if (csv_number(row, 0, 10) != (swizzle ? width : 0))
                continue;
            uint32_t word = csv_number(row, 3, 10) / 4;
            assert_int_equal(trial.out[word / ROW_WORDS][word % ROW_WORDS],
                             256 * csv_number(row, 1, 10) + csv_number(row, 2, 10));
            checked++;
        }
        assert_int_equal(checked, 1024);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(mma_follows_the_tables), TEST(matrix_moves_follow_the_tables),
        TEST(wgmma_follows_the_tables), TEST(tf32_fragments_follow_the_table),
        TEST(boxes_follow_the_table)};
    return shared_data_exists("layouts") ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
