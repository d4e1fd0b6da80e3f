// Executes tcgen05 on data and descriptors laid out by CuTe's tables.
#include "tensor_kernel.h"

#include <string.h>

static Trial trial;

typedef struct Element {
    const char *name;
    uint32_t bits, codes[4]; // of the values 0 to 3
} Element;

static const Element elements[] = {
    {"f16", 16, {0, 0x3c00, 0x4000, 0x4200}},
    {"bf16", 16, {0, 0x3f80, 0x4000, 0x4040}},
    {"tf32", 32, {0, 0x3f800000, 0x40000000, 0x40400000}},
    {"s8", 8, {0, 1, 2, 3}},
    {"u8", 8, {0, 1, 2, 3}},
    {"e4m3", 8, {0, 0x38, 0x40, 0x44}},
    {"e5m2", 8, {0, 0x3c, 0x40, 0x42}},
    {"e3m2", 6, {0, 0x0c, 0x10, 0x12}},
    {"e2m3", 6, {0, 0x08, 0x10, 0x14}},
    {"e2m1", 4, {0, 2, 4, 5}},
};

static const Element *element_named(const char *name) {
    const Element *found = elements;
    while (strcmp(found->name, name) != 0)
        found++;
    return found;
}

static void put(void *memory, uint32_t bit, const Element *type, uint32_t value) {
    for (uint32_t i = 0; i < type->bits; i++, bit++) {
        uint8_t *byte = (uint8_t *)memory + bit / 8;
        *byte = (*byte & ~(1 << bit % 8)) | (type->codes[value] >> i & 1) << bit % 8;
    }
}

static void start_trial(void) {
    trial = (Trial){NULL, "sm_100a", 128, .shared_bytes = TENSOR_SHARED_BYTES};
}

// Writes 32 columns of tensor memory to `out`, a lane to a row, in the blocks where %p3 holds.
static const char *read_back(uint32_t column) {
    Text text = {&test_arena};
    text_printf(&text, "tcgen05.ld" ALIGNED ".32x32b.x32.b32 %s, [%%r38+%u];" WAIT_LD,
                register_list(0, 32), column);
    for (int i = 0; i < ROW_WORDS; i += 4)
        text_printf(&text, "@%%p3 st.global.v4.b32 [%%my_out+%d], %s;", 4 * i, register_list(i, 4));
    return text_string(&text);
}

#define ONE_BLOCK START("1", "512") "setp.eq.u32 %p3, 0, 0;"
#define END SYNC FREE("1", "512")

// Loads with each shape from the upper half of the warp's lanes, and stores that to the lower.
static void transfers_follow_the_table(void **state) {
    (void)state;
    static const struct {
        const char *shape;
        int registers;
        uint32_t lane;
    } cases[] = {
        {"32x32b.x4", 4}, {"16x64b.x2", 2, 16}, {"16x128b.x2", 4, 16}, {"16x256b.x2", 8, 16}};
    Csv csv = csv_read("layouts/tmem_ld.csv");
    int checked = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *shape = cases[i].shape, *held = register_list(0, cases[i].registers);
        start_trial();
        trial.body = on_registers(arena_printf(
            &test_arena,
            "%s tcgen05.st" ALIGNED ".32x32b.x16.b32 [%%r38], %s;" WAIT_ST "tcgen05.ld" ALIGNED
            ".%s.b32 %s, [%%r38+%u];" WAIT_LD "tcgen05.st" ALIGNED ".%s.b32 [%%r38+32], %s;" WAIT_ST
            "tcgen05.ld" ALIGNED ".32x32b.x16.b32 %s, [%%r38+32];" WAIT_LD "%s",
            ONE_BLOCK, register_list(0, 16), shape, held, cases[i].lane << 16, shape, held,
            register_list(16, 16), END));
        for (uint32_t word = 0; word < TRIAL_ROWS * ROW_WORDS; word++)
            trial.in[word / ROW_WORDS][word % ROW_WORDS] = word;
        trial_pass(&trial);
        VEC_FOR (row, &csv) {
            if (strcmp(row->fields[0], shape) != 0)
                continue;
            uint32_t lane = 64 + csv_number(row, 3, 10), column = csv_number(row, 4, 10);
            uint32_t expected = trial.in[lane + cases[i].lane][column];
            assert_int_equal(trial.out[64 + csv_number(row, 1, 10)][csv_number(row, 2, 10)],
                             expected);
            assert_int_equal(trial.out[lane][16 + column], expected);
            checked++;
        }
    }
    assert_int_equal(checked, csv.count);
}

// The scale plane's tiles for the first four k blocks are 1536 bytes apart.
static void scale_tiles_become_scale_columns(void **state) {
    (void)state;
    Csv plane = csv_read("layouts/scale_128x4.csv"), columns = csv_read("layouts/tmem_scales.csv");
    start_trial();
    trial.body = arena_printf(
        &test_arena, "%s%s%s",
        ONE_BLOCK FETCH_ALL
        "@%p0 tcgen05.cp.cta_group::1.32x128b.warpx4 [%r39], 0x400800000040;"
        "@%p0 tcgen05.cp.cta_group::1.32x128b.warpx4 [%r39+4], 0x4008000000a0;" COMMIT DONE,
        read_back(0), END);
    VEC_FOR (row, &plane)
        ((uint8_t *)trial.in)[csv_number(row, 2, 10)] =
            csv_number(row, 0, 10) + 67 * csv_number(row, 1, 10);
    trial_pass(&trial);
    VEC_FOR (row, &columns)
        for (uint32_t lane = csv_number(row, 2, 10); lane < 128; lane += 32)
            assert_int_equal(
                (uint8_t)(trial.out[lane][csv_number(row, 3, 10)] >> 8 * csv_number(row, 4, 10)),
                (uint8_t)(csv_number(row, 0, 10) + 67 * csv_number(row, 1, 10)));
}

// Instruction descriptors. The odd block of a pair fetches A and B from one slab further on.

enum { KIND, A_TYPE, B_TYPE, D_TYPE, SCALE_TYPE, M, N, A_MAJOR, B_MAJOR, A_ID, B_ID, DESCRIPTOR };
enum { B_START = 4608, SCALES_START = 13312 };

typedef struct Product {
    const CsvRow *row;
    uint32_t depth, scale_count, blocks, columns;
} Product;

static void lay_out_operand(const Product *product, int side) {
    const Element *type = element_named(product->row->fields[A_TYPE + side]);
    uint32_t per_chunk = product->depth / 2;
    bool transposed = product->row->fields[A_MAJOR + side][0] == 'M';
    for (uint32_t line = 0; line < (side ? 256 : 136); line++) {
        for (uint32_t k = 0; k < product->depth; k++) {
            uint32_t chunk = transposed ? k : k / per_chunk * 8 + line % 8;
            uint32_t element = transposed ? line % 8 : k % per_chunk;
            put(trial.in, 8 * (side * B_START + line / 8 * 256 + chunk * 16) + element * type->bits,
                type, pick('A' + side, line, k));
        }
    }
}

static void lay_out_scales(const Product *product) {
    Csv csv = csv_read("layouts/tmem_scales.csv");
    for (uint32_t side = 0; side < 2; side++) {
        VEC_FOR (row, &csv) {
            uint32_t column = csv_number(row, 3, 10), tile = side + column / 4;
            uint32_t power = pick('S' + side, csv_number(row, 0, 10), csv_number(row, 1, 10));
            ((uint8_t *)trial.in)[SCALES_START + 512 * tile + 16 * csv_number(row, 2, 10) +
                                  column % 4 * 4 + csv_number(row, 4, 10)] =
                product->scale_count == 4 ? 0x38 + 8 * power : 127 + power;
        }
    }
}

static const char *product_text(const Product *product, uint32_t rank, uint32_t column) {
    bool paired = product->blocks == 2;
    Text text = {&test_arena};
    text_printf(&text, "%s%s setp.eq.u32 %%p3, %%cluster_ctarank, %u;",
                paired ? START("2", "512") : START("1", "512"),
                "mad.wide.u32 %rd0, %cluster_ctarank, 256, %in;" EXPECT("14336")
                    FETCH("%s", "%rd0", "12800") FETCH("%s+13312", "%in+13312", "1536")
                        FETCHED CLUSTER_SYNC "setp.eq.and.u32 %p0, %cluster_ctarank, 0, %p0;",
                rank);
    for (uint32_t tile = 0; product->scale_count && tile < 3; tile++)
        text_printf(&text,
                    "@%%p0 tcgen05.cp.cta_group::%u.32x128b.warpx4 [%%r39+%u], 0x40080000%04x;",
                    product->blocks, 256 + 4 * tile, (1024 + SCALES_START + 512 * tile) / 16);
    text_printf(&text, "@%%p0 tcgen05.mma.cta_group::%u.kind::%s", product->blocks,
                product->row->fields[KIND]);
    if (product->scale_count)
        text_printf(&text, ".block_scale.scale_vec::%uX", product->scale_count);
    text_printf(&text, " [%%r39], " PLAIN_TILE ", 0x401000080160, 0x%s, %s 0; %s%s%s%s",
                product->row->fields[DESCRIPTOR],
                product->scale_count ? "[%r39+256], [%r39+260]," : "",
                paired ? COMMIT_PAIR DONE : COMMIT DONE, read_back(column), CLUSTER_SYNC,
                paired ? FREE("2", "512") : FREE("1", "512"));
    return text_string(&text);
}

static uint32_t expected_sum(const Product *product, uint32_t rank, uint32_t m, uint32_t n) {
    uint32_t half = product->columns / product->blocks, total = 0;
    for (uint32_t k = 0; k < product->depth; k++) {
        uint32_t term = pick('A', m + 8 * rank, k) * pick('B', n % half + n / half * 8, k);
        uint32_t block = k * product->scale_count / product->depth;
        if (product->scale_count)
            term <<= pick('S', m, csv_number(product->row, A_ID, 10) + block) +
                     pick('T', n, csv_number(product->row, B_ID, 10) + block);
        total += term;
    }
    return sum_code(product->row->fields[D_TYPE], total);
}

static void check_columns(const Product *product, uint32_t rank, uint32_t first) {
    trial.body = product_text(product, rank, first);
    assert_int_equal(trial_pass(&trial).tensor_instructions, 1);
    Csv places = csv_read("layouts/tmem_accumulator.csv");
    uint32_t rows = csv_number(product->row, M, 10) / product->blocks, checked = 0;
    VEC_FOR (place, &places) {
        if (csv_number(place, 0, 10) != rows)
            continue;
        for (uint32_t step = 0; step < 32 && step < product->columns; step += 8)
            assert_int_equal(trial.out[csv_number(place, 3, 10)][step + csv_number(place, 4, 10)],
                             expected_sum(product, rank, csv_number(place, 1, 10),
                                          first + step + csv_number(place, 2, 10)));
        checked++;
    }
    assert_int_equal(checked, 8 * rows);
}

static void instruction_descriptors_follow_the_table(void **state) {
    (void)state;
    Csv csv = csv_read("layouts/tcgen05_instr_descriptors.csv");
    VEC_FOR (row, &csv) {
        uint32_t bits = element_named(row->fields[A_TYPE])->bits;
        Product product = {row,
                           strncmp(row->fields[KIND], "mxf4", 4) == 0 ? 64
                           : bits < 8                                 ? 32
                                                                      : 256 / bits,
                           .blocks = csv_number(row, M, 10) == 256 ? 2 : 1,
                           .columns = csv_number(row, N, 10)};
        if (*row->fields[SCALE_TYPE])
            product.scale_count =
                strcmp(row->fields[SCALE_TYPE], "ue4m3") == 0 ? 4 : product.depth / 32;
        start_trial();
        trial.blocks = product.blocks;
        trial.directives = product.blocks == 2 ? ".reqnctapercluster 2" : "";
        memset(trial.in, 0xff, sizeof trial.in);
        lay_out_operand(&product, 0);
        lay_out_operand(&product, 1);
        lay_out_scales(&product);
        for (uint32_t rank = 0; rank < product.blocks; rank++)
            for (uint32_t first = 0; first < product.columns; first += 32)
                check_columns(&product, rank, first);
    }
}

// Matrix descriptors, as B. A's rows travel in `out`, and go to tensor memory.

static void lay_out_tile(const CsvRow *slice, const Element *type, bool transposed) {
    Csv chunks = csv_read(arena_printf(&test_arena, "layouts/smem_%s.csv", slice->fields[0]));
    VEC_FOR (row, &chunks)
        for (uint32_t i = 0;
             csv_number(row, 0, 10) == csv_number(slice, 1, 10) && i < 128 / type->bits; i++)
            put(trial.in, 8 * csv_number(row, 3, 10) + i * type->bits, type,
                pick('B', csv_number(row, 1, 10) + (transposed ? i : 0),
                     csv_number(row, 2, 10) + (transposed ? 0 : i)));
}

static void check_slice(const CsvRow *slice) {
    bool is_half = strstr(slice->fields[0], "16bit"), transposed = slice->fields[0][0] == 'm';
    const Element *type = element_named(is_half ? "f16" : "u8");
    uint32_t columns = csv_number(slice, 3, 10), first = columns > 32 ? columns - 32 : 0;
    start_trial();
    lay_out_tile(slice, type, transposed);
    for (uint32_t m = 0; m < 128; m++)
        for (uint32_t k = 0; k < 256 / type->bits; k++)
            put(trial.out[m], k * type->bits, type, pick('A', m, k));
    trial.body = arena_printf(
        &test_arena,
        "%s ld.global.v4.b32 %s, [%%my_out]; ld.global.v4.b32 %s, [%%my_out+16];"
        "tcgen05.st" ALIGNED ".32x32b.x8.b32 [%%r38+256], %s;" WAIT_ST SYNC
        "@%%p0 tcgen05.mma.cta_group::1.kind::%s [%%r39], [%%r39+256], 0x%s, %u, 0; %s%s%s",
        ONE_BLOCK FETCH_ALL, register_list(0, 4), register_list(4, 4), register_list(0, 8),
        is_half ? "f16" : "i8", slice->fields[10],
        8 << 24 | columns << 14 | transposed << 16 | (is_half ? 0x10 : 0x20), COMMIT DONE,
        read_back(first), END);
    trial_pass(&trial);
    for (uint32_t m = 0; m < 128; m++) {
        for (uint32_t n = first; n < columns; n++) {
            uint32_t total = 0, line = csv_number(slice, 2, 10) + n,
                     from = csv_number(slice, 4, 10);
            for (uint32_t k = 0; k < 256 / type->bits; k++)
                total += pick('A', m, k) * pick('B', line, from + k);
            assert_int_equal(trial.out[m][n - first], sum_code(is_half ? "f32" : "s32", total));
        }
    }
}

static void matrix_descriptors_follow_the_table(void **state) {
    (void)state;
    Csv slices = csv_read("layouts/smem_descriptors.csv");
    VEC_FOR (slice, &slices)
        check_slice(slice);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(transfers_follow_the_table), TEST(scale_tiles_become_scale_columns),
        TEST(instruction_descriptors_follow_the_table), TEST(matrix_descriptors_follow_the_table)};
    return shared_data_exists("layouts") ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
