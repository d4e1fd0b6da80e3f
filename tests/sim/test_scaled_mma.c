// sm_120a's narrow and block-scaled mma.sync, and the ldmatrix forms that feed it.
#include "harness.h"

#include <string.h>

static Trial trial;

#define MMA "mma.sync.aligned.row.col."
#define FRAGMENTS                                                                                  \
    " {%r12, %r13, %r14, %r15}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%r8, %r9, %r10, %r11}"
#define SCALES(a, b) FRAGMENTS ", %r16, {" a "}, %r17, {" b "};"
#define MX8 MMA "m16n8k32.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0"
#define MX4 MMA "m16n8k64.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0"
#define NV4 MMA "m16n8k64.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3"

typedef struct Element {
    const char *name;
    uint32_t codes[4]; // of `values`
} Element;

static const float values[] = {0.5F, 1, -3, 6};
static const Element in_bytes[] = {
    {"e4m3", {0x30, 0x38, 0xc4, 0x4c}}, {"e5m2", {0x38, 0x3c, 0xc2, 0x46}},
    {"e3m2", {0x08, 0x0c, 0x32, 0x16}}, {"e2m3", {0x04, 0x08, 0x34, 0x1c}},
    {"e2m1", {0x04, 0x08, 0x34, 0x1c}},
};
static const Element in_nibbles = {"e2m1", {1, 2, 13, 7}};

typedef struct Product {
    const char *kind;
    const Element *a, *b;
    uint32_t depth, scale_count;
    uint32_t bytes[2], threads[2]; // the selectors of A and B
} Product;

static float scale_value(const Product *product, char matrix, uint32_t mn, uint32_t k) {
    if (!product->scale_count)
        return 1;
    uint32_t choice = pick(matrix + 8, mn, k * product->scale_count / product->depth);
    return product->scale_count == 4 ? 1 + (float)choice / 4 : (float)(1 << choice);
}

// Every byte that the selectors leave out is NaN, or no ue4m3 at all.
static void place_scales(const Product *product) {
    for (int lane = 0; lane < 32; lane++)
        trial.in[lane][16] = trial.in[lane][17] = UINT32_MAX;
    Csv csv = csv_read("layouts/mma_block_scales.csv");
    VEC_FOR (row, &csv) {
        uint32_t side = row->fields[1][0] - 'A', lane = csv_number(row, 2, 10);
        if (csv_number(row, 0, 10) != product->scale_count ||
            lane % 4 / (2 - side) != product->threads[side])
            continue;
        uint32_t choice = pick('I' + side, csv_number(row, 4, 10),
                               csv_number(row, 5, 10) * product->scale_count / product->depth);
        ((uint8_t *)&trial.in[lane][16 + side])[product->bytes[side] + csv_number(row, 3, 10)] =
            product->scale_count == 4 ? 0x38 + 2 * choice : 127 + choice;
    }
}

static const char *product_text(const Product *product) {
    Text text = {&test_arena};
    text_printf(&text, MMA "m16n8k%u.kind::%s.f32.%s.%s.f32", product->depth, product->kind,
                product->a->name, product->b->name);
    if (!product->scale_count)
        return arena_printf(&test_arena, "%s%s;", text_string(&text), FRAGMENTS);
    return arena_printf(
        &test_arena,
        "mov.u16 %%h0, %u; %s.block_scale.scale_vec::%uX.%s%s, %%r16, {%%h0, %u}, %%r17, {%u, %u};",
        product->bytes[0], text_string(&text), product->scale_count,
        product->scale_count == 4 ? "ue4m3" : "ue8m0", FRAGMENTS, product->threads[0],
        product->bytes[1], product->threads[1]);
}

static void check_product(const Product *product) {
    Csv csv = csv_read(product->depth == 64 ? "layouts/mma_m16n8k64_fp4.csv"
                                            : "layouts/mma_m16n8k32_fp8.csv");
    trial = (Trial){on_registers(product_text(product)), "sm_120a"};
    place_scales(product);
    VEC_FOR (row, &csv) {
        char matrix = row->fields[0][0];
        uint32_t choice = pick(matrix, csv_number(row, 3, 10), csv_number(row, 4, 10));
        uint32_t bit = csv_number(row, 2, 10) * (matrix == 'C' ? 32 : 256 / product->depth);
        uint32_t code = matrix == 'C' ? float_bits(values[choice])
                                      : (matrix == 'A' ? product->a : product->b)->codes[choice];
        trial.in[csv_number(row, 1, 10)][4 * (matrix - 'A') + bit / 32] |= code << bit % 32;
    }
    assert_int_equal(trial_pass(&trial).tensor_instructions, 1);
    VEC_FOR (row, &csv) {
        if (row->fields[0][0] != 'C')
            continue;
        uint32_t m = csv_number(row, 3, 10), n = csv_number(row, 4, 10);
        float total = values[pick('C', m, n)];
        for (uint32_t k = 0; k < product->depth; k++)
            total += values[pick('A', m, k)] * scale_value(product, 'A', m, k) *
                     values[pick('B', k, n)] * scale_value(product, 'B', n, k);
        assert_int_equal(trial.out[csv_number(row, 1, 10)][12 + csv_number(row, 2, 10)],
                         float_bits(total));
    }
}

static void products_follow_the_tables(void **state) {
    (void)state;
    if (!shared_data_exists("layouts"))
        skip();
    for (uint32_t i = 0; i < 25; i++) {
        const Element *a = &in_bytes[i / 5], *b = &in_bytes[i % 5], *fp4 = &in_nibbles;
        uint32_t a_thread = i / 4 % 2, b_thread = i % 4;
        check_product(&(Product){"f8f6f4", a, b, 32});
        check_product(
            &(Product){"mxf8f6f4", a, b, 32, 1, {i % 4, i / 3 % 4}, {a_thread, b_thread}});
        check_product(&(Product){i % 2 ? "mxf4" : "mxf4nvf4",
                                 fp4,
                                 fp4,
                                 64,
                                 2,
                                 {i & 2, i / 3 & 2},
                                 {a_thread, b_thread}});
        check_product(&(Product){"mxf4nvf4", fp4, fp4, 64, 4, {0, 0}, {a_thread, b_thread}});
    }
}

static void sums_are_cut_as_modelled(void **state) {
    (void)state;
    static const struct {
        const char *line;
        uint32_t a, b, c, a_scale, b_scale, d; // the same in every register and lane
    } cases[] = {
        // 32 products of 2^-25 survive beside 1, and those of 2^-26 do not.
        {MX8 SCALES("0, 0", "0, 0"), 0x38383838, 0x38383838, 0x3f800000, 102, 127, 0x3f800008},
        {MX8 SCALES("0, 0", "0, 0"), 0x38383838, 0x38383838, 0x3f800000, 101, 127, 0x3f800000},
        // Sums of 16 products that come to -2^-35 pull 1 down, and those of -2^-36 do not.
        {MX4 SCALES("0, 0", "0, 0"), 0xaaaaaaaa, 0x22222222, 0x3f800000, 0x5858, 0x7f7f,
         0x3f7fffff},
        {MX4 SCALES("0, 0", "0, 0"), 0xaaaaaaaa, 0x22222222, 0x3f800000, 0x5757, 0x7f7f,
         0x3f800000},
        // The extreme scales cancel, or overflow.
        {MX8 SCALES("0, 0", "0, 0"), 0x38383838, 0x38383838, 0, 0, 254, 0x42000000},
        {MX4 SCALES("0, 0", "0, 0"), 0x22222222, 0x22222222, 0, 0xfefe, 0xfefe, 0x7f800000},
        // A NaN scale spoils even zeros.
        {MX8 SCALES("0, 0", "0, 0"), 0, 0, 0, 255, 127, 0x7fffffff},
        {MX4 SCALES("0, 0", "0, 0"), 0, 0, 0, 0x7f7f, 0xff7f, 0x7fffffff},
        {NV4 SCALES("0, 0", "0, 0"), 0, 0, 0, 0x387f3838, 0x38383838, 0x7fffffff},
        // Subnormal and zero ue4m3 scales: 16 * 2^-9.
        {NV4 SCALES("0, 0", "0, 0"), 0x22222222, 0x22222222, 0, 0x0100, 0x38383838, 0x3d000000},
        {MMA "m16n8k32.kind::f8f6f4.f16.e2m1.e3m2.f16 {%r12, %r13}, {%r0, %r1, %r2, %r3},"
             "{%r4, %r5}, {%r8, %r9};",
         0x08080808, 0x0c0c0c0c, 0x3c003c00, 0, 0, 0x50205020},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trial = (Trial){on_registers(cases[i].line), "sm_120a"};
        for (int lane = 0; lane < 32; lane++) {
            for (int r = 0; r < 12; r++)
                trial.in[lane][r] = r < 4 ? cases[i].a : r < 8 ? cases[i].b : cases[i].c;
            trial.in[lane][16] = cases[i].a_scale;
            trial.in[lane][17] = cases[i].b_scale;
        }
        trial_pass(&trial);
        assert_int_equal(trial.out[13][13], cases[i].d);
    }
}

#define NARROW(types) MMA "m16n8k32.kind::f8f6f4.f32." types ".f32" FRAGMENTS ";"
#define WIDEN(format) "ldmatrix.sync.aligned.m8n16.x1.shared.b8x16." format " {%r0}, [%r20];"

static void mistakes_are_named(void **state) {
    (void)state;
    static const Outcome outcomes[] = {
        {"mov.b32 %r3, 0x0200;" NARROW("e2m1.e4m3"), "0x00000200...e2m1 must lie in bits 5:2"},
        {"mov.b32 %r5, 0x40000000;" NARROW("e4m3.e2m1"), "e2m1 must lie in bits 5:2"},
        {"mov.b32 %r5, 0x80;" NARROW("e4m3.e3m2"), "e3m2 must lie in bits 5:0"},
        {"mov.b32 %r17, 0x8000;" NV4 SCALES("0, 0", "0, 0"), "scale 0x80 has its top bit set"},
        {MX8 SCALES("4, 0", "0, 0"), "byte-id-a is 4"},
        {MX4 SCALES("0, 0", "1, 0"), "byte-id-b is 1, which .scale_vec::2X"},
        {NV4 SCALES("2, 0", "0, 0"), "byte-id-a is 2, which .scale_vec::4X"},
        {MX8 SCALES("0, 2", "0, 0"), "thread-id-a is 2"},
        {MX8 SCALES("0, 0", "0, 4"), "thread-id-b is 4"},
        // The other half of the word that %h0 comes from is no part of it.
        {"shl.b32 %r21, %t, 16; mov.b32 {%h0, _}, %r21;" MX8 SCALES("%h0, %h0", "0, 0"), ""},
        {"cvt.u16.u32 %h0, %t;" MX8 SCALES("%h0, 0", "0, 0"), "a byte-id differs"},
        {MX8 SCALES("0", "0, 0"), "{byte-id, thread-id}"},
        {MMA "m16n8k64.kind::mxf4nvf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue4m3" SCALES(
             "0, 0", "0, 0"),
         "no form has these modifiers and types"},
        {"st.shared.v2.b32 [%r20], {0, 0}; bar.sync 0;" WIDEN("b4x16_p64"), ""},
        {"st.shared.v2.b32 [%r20], {0, 0}; bar.sync 0;" WIDEN("b6x16_p32"), "uninitialized"},
        {"ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%r0}, [%r20];", "two registers"},
    };
    trial = (Trial){NULL, "sm_120a"};
    check_outcomes(&trial, on_registers("mad.lo.u32 %r20, %t, 16, %s;"), outcomes,
                   COUNT_OF(outcomes));
    trial = (Trial){MX8 SCALES("0, 0", "0, 0"), "sm_100a"};
    assert_says(trial_run(&trial).error, "needs sm_120a, and the target is sm_100a", trial.body);
}

// Each lane's row comes from %r0 to %r3, and its fragment goes to %r4 to %r7.
static void load_bytes(const char *variant) {
    trial = (Trial){
        on_registers(arena_printf(&test_arena,
                                  "xor.b32 %%r32, %%t, 21; mad.lo.u32 %%r32, %%r32, 48, %%s;"
                                  "st.shared.v4.b32 [%%r32], {%%r0, %%r1, %%r2, %%r3}; bar.sync 0;"
                                  "ldmatrix.sync.aligned.shared.%s %s, [%%r32];",
                                  variant, register_list(4, 4))),
        "sm_120a"};
    for (uint32_t i = 0; i < 32 * 4; i++)
        trial.in[i / 4][i % 4] = (i + 1) * 2654435761U;
    trial_pass(&trial);
}

static uint32_t row_element(uint32_t lane, uint32_t element, uint32_t bits) {
    uint32_t value = 0;
    for (uint32_t i = 0, bit = element * bits; i < bits; i++, bit++)
        value |= (trial.in[lane][bit / 32] >> bit % 32 & 1) << i;
    return value;
}

static uint32_t loaded_byte(uint32_t lane, uint32_t reg, uint32_t part) {
    return trial.out[lane][4 + reg] >> 8 * part & 0xff;
}

static void widening_loads_follow_the_table(void **state) {
    (void)state;
    if (!shared_data_exists("layouts"))
        skip();
    Csv csv = csv_read("layouts/ldmatrix.csv");
    int checked = 0;
    for (uint32_t bits = 4; bits <= 6; bits += 2) {
        load_bytes(bits == 4 ? "m8n16.x4.b8x16.b4x16_p64" : "m8n16.x4.b8x16.b6x16_p32");
        VEC_FOR (row, &csv) {
            if (strcmp(row->fields[0], "m8n16.x4.b8x16") != 0)
                continue;
            assert_int_equal(
                loaded_byte(csv_number(row, 1, 10), csv_number(row, 2, 10), csv_number(row, 3, 10)),
                row_element(csv_number(row, 4, 10), csv_number(row, 5, 10), bits));
            checked++;
        }
    }
    assert_int_equal(checked, 1024);
}

static void square_loads_transpose(void **state) {
    (void)state;
    for (uint32_t bits = 4; bits <= 8; bits += 4) {
        load_bytes(bits == 4 ? "m16n16.x2.trans.b8x16.b4x16_p64" : "m16n16.x2.trans.b8");
        for (uint32_t row = 0; row < 32; row++)
            for (uint32_t column = 0; column < 16; column++)
                assert_int_equal(
                    loaded_byte(column % 8 * 4 + row % 16 / 4, row / 16 * 2 + column / 8, row % 4),
                    row_element(row, column, bits));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(products_follow_the_tables), TEST(sums_are_cut_as_modelled), TEST(mistakes_are_named),
        TEST(widening_loads_follow_the_table), TEST(square_loads_transpose)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
