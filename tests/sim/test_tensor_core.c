// The quick paths of the tensor core give the bits of the general ones.
#include "harness.h"

#include "sim/tensor_core.h"

static uint64_t random_state = 1;

static uint32_t draw(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return random_state >> 32;
}

static void operands_decode_as_all_other_values_do(void **state) {
    (void)state;
    static const char *const names[] = {"f16",  "bf16", "tf32", "e4m3", "e5m2",
                                        "e3m2", "e2m3", "e2m1", NULL};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const PtxType *type = names[i] ? type_named(names[i]) : &ptx_e2m1_in_byte;
        for (uint32_t first = 0; first < 1U << format_bits(*type->format); first += LANES) {
            uint32_t words[LANES];
            float values[LANES];
            for (int lane = 0; lane < LANES; lane++)
                words[lane] = (first + lane) << type->format->padding;
            sim_decode_operands(type, words, 0, LANES, values);
            for (int lane = 0; lane < LANES; lane++)
                if (bits_of(values[lane]) != bits_of(float_decode(*type->format, words[lane])))
                    fail_msg("%s 0x%x gives %a", type->name, words[lane], values[lane]);
        }
    }
}

// Sort 0 is just below a power of two, which makes the largest terms. Sort 1 is mostly zero.
static float random_value(const FloatFormat *format, int centre, int spread, uint32_t sort) {
    double value =
        sort == 0 ? 0x1.ffffp0 : ldexp((int32_t)draw() * 0x1p-30, (int)(draw() % (spread + 1)));
    value = sort == 1 && draw() % 8 ? copysign(0, value) : ldexp(value, centre);
    return (float)float_decode(*format, float_encode(*format, value, ROUND_ZERO, true));
}

static void fill(MatrixTile *tile) {
    int centre = (int)(draw() % 64) - 36, spread = (int)(draw() % 12);
    uint32_t sort = draw() % 4;
    for (int k = 0; k < tile->depth; k++) {
        for (int row = 0; row < TILE_ROWS; row++)
            tile->a[k][row] = random_value(tile->a_type->format, centre, spread, sort);
        for (int column = 0; column < TILE_COLUMNS; column++)
            tile->b[k][column] = random_value(tile->b_type->format, centre, spread, sort);
    }
    centre = draw() % 2 ? 2 * centre : (int)(draw() % 140) - 70;
    for (int i = 0; i < TILE_SUMS; i++)
        tile->sums[i / TILE_ROWS][i % TILE_ROWS] = random_value(&ptx_f32, centre, spread, sort);
}

// A NaN in one sum sends the whole tile down the general path, and changes no other sum.
static void ordinary_tiles_have_the_same_sums(void **state) {
    (void)state;
    static const struct {
        const char *type;
        int depth;
        DotModel model;
    } kinds[] = {{"f16", 16, {8, 24, 23}}, {"f16", 16, {16, 25, 23}},  {"bf16", 16, {16, 25, 23}},
                 {"tf32", 8, {4, 24, 23}}, {"e4m3", 32, {16, 13, 13}}, {"e5m2", 32, {32, 25, 23}}};
    static MatrixTile quick, general;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const PtxType *type = type_named(kinds[i].type);
        float lowest = (float)smallest_normal(*type->format);
        int ordinary = 0;
        for (int trial = 0; trial < 400; trial++) {
            quick = (MatrixTile){.depth = kinds[i].depth, type, type, type_named("f32")};
            fill(&quick);
            general = quick;
            general.sums[0][0] = NAN;
            assert_false(sim_tile_multiply_ordinary(&general, kinds[i].model, lowest, lowest));
            if (!sim_tile_multiply_ordinary(&quick, kinds[i].model, lowest, lowest))
                continue;
            sim_tile_multiply(&general, kinds[i].model);
            assert_memory_equal(&quick.sums[0][1], &general.sums[0][1],
                                (TILE_SUMS - 1) * sizeof(double));
            ordinary++;
        }
        assert_true(ordinary > 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(operands_decode_as_all_other_values_do),
                                       TEST(ordinary_tiles_have_the_same_sums)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
