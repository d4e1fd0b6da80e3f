// Tensor maps of 4- and 6-bit elements.
#include "tensor_kernel.h"

static Trial trial;

enum { MAP_ROW = 127, STRIDE = 256 };

#define SETUP                                                                                      \
    "setp.eq.u32 %p0, %t, 0; add.u32 %r37, %s, 4096; add.u64 %rd0, %in, 16256;"                    \
    "@%p0 mbarrier.init.shared.b64 [%r37+8], 1; bar.sync 0;"
#define LOAD(space, corner)                                                                        \
    "@%p0 cp.async.bulk.tensor.2d.shared::" space ".global.mbarrier::complete_tx::bytes"           \
    "[%s], [%rd0, {" corner "}], [%r37+8];"
#define STORE                                                                                      \
    "@%p0 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd0, {128, 0}], [%s];"           \
    "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
#define COPY_OUT                                                                                   \
    "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 256;"                          \
    "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"

// Two rows of 256 elements.
static SimTensorMap rows_of(SimMapType type, uint64_t address) {
    uint32_t width = type == SIM_MAP_16U4_ALIGN8B ? 256 : 128;
    return (SimTensorMap){type, 2, address, {256, 2}, {STRIDE}, {width, 2}, {1, 1}};
}

static void prepare(const char *target, const char *body, SimTensorMap map) {
    trial = (Trial){body, target};
    for (uint32_t i = 0; i < MAP_ROW * ROW_WORDS; i++)
        trial.in[i / ROW_WORDS][i % ROW_WORDS] = (i + 1) * 2654435761U;
    const char *error;
    assert_true(sim_encode_tensor_map(trial.in[MAP_ROW], &map, &error));
}

// The box's second row lies beyond the tensor. The mbarrier counts no padding.
static void loads_pad_each_sixteen_elements(void **state) {
    (void)state;
    static const struct {
        SimMapType type;
        uint32_t bits, chunk_bytes, chunks_inside;
    } cases[] = {{SIM_MAP_16U4_ALIGN8B, 4, 16, 4},
                 {SIM_MAP_16U4_ALIGN16B, 4, 8, 8},
                 {SIM_MAP_16U6_ALIGN16B, 6, 12, 8}};
    static const uint8_t zeros[16];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint32_t size = cases[i].chunk_bytes;
        prepare("sm_120a",
                arena_printf(&test_arena, "mov.u32 %%r0, %u; %s", 16 * size,
                             SETUP EXPECT("%r0") LOAD("cta", "128, 1") FETCHED COPY_OUT),
                rows_of(cases[i].type, IN_ADDRESS));
        trial_pass(&trial);
        const uint8_t *source = (uint8_t *)trial.in + STRIDE + 16 * cases[i].bits;
        for (uint32_t chunk = 0; chunk < 16; chunk++)
            assert_memory_equal((uint8_t *)trial.out + 16 * chunk,
                                chunk < cases[i].chunks_inside ? source + size * chunk : zeros,
                                size);
    }
}

static uint32_t bit_at(const void *bytes, uint32_t index) {
    return ((const uint8_t *)bytes)[index / 8] >> index % 8 & 1;
}

static void stores_pack_six_bits_from_each_byte(void **state) {
    (void)state;
    prepare("sm_100a", SETUP EXPECT("256") FETCH("%s", "%in", "256") FETCHED STORE,
            rows_of(SIM_MAP_16U6_ALIGN16B, OUT_ADDRESS));
    trial_pass(&trial);
    for (uint32_t row = 0; row < 2; row++)
        for (uint32_t bit = 0; bit < 128 * 6; bit++)
            assert_int_equal(bit_at(trial.out, 8 * (row * STRIDE + 96) + bit),
                             bit_at(trial.in, 8 * (row * 128 + bit / 6) + bit % 6));
}

static void copies_have_limits(void **state) {
    (void)state;
    static const struct {
        const char *target, *body;
        SimMapType type;
        const char *says;
    } cases[] = {
        {"sm_90a", SETUP LOAD("cta", "0, 0"), SIM_MAP_16U4_ALIGN8B, "needs sm_100a or sm_120a"},
        {"sm_120a", SETUP LOAD("cluster", "0, 0"), SIM_MAP_16U4_ALIGN8B, "only to .shared::cta"},
        {"sm_100a", SETUP LOAD("cta", "1, 0"), SIM_MAP_16U4_ALIGN8B, "not a multiple of 16 bytes"},
        {"sm_100a", SETUP LOAD("cta", "64, 0"), SIM_MAP_16U6_ALIGN16B, "not a multiple of 128"},
        {"sm_100a", SETUP STORE, SIM_MAP_16U4_ALIGN16B, "can only be loaded"},
        {"sm_100a", SETUP EXPECT("256") LOAD("cta", "0, 0") FETCHED, SIM_MAP_16U4_ALIGN16B,
         "deadlock...128 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        prepare(cases[i].target, cases[i].body, rows_of(cases[i].type, IN_ADDRESS));
        assert_says(trial_run(&trial).error, cases[i].says, cases[i].body);
    }
}

static void maps_have_limits(void **state) {
    (void)state;
    static const char *const says[] = {"must be even",    "boxDim[0] of 128",
                                       "globalDim[0]",    "width of the swizzle",
                                       "multiples of 32", "multiples of 32"};
    SimTensorMap maps[COUNT_OF(says)];
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        maps[i] = rows_of(i ? SIM_MAP_16U6_ALIGN16B : SIM_MAP_16U4_ALIGN8B, IN_ADDRESS);
    maps[0].dims[0] = 255;
    maps[1].box[0] = 64;
    maps[2].dims[0] = 2880;
    maps[3].swizzle = SIM_SWIZZLE_64B;
    maps[4].address += 16;
    maps[5].strides[0] += 16;
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        const char *error = NULL;
        assert_false(sim_encode_tensor_map(trial.out, &maps[i], &error));
        assert_says(error, says[i], "a sub-byte map");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(loads_pad_each_sixteen_elements),
                                       TEST(stores_pack_six_bits_from_each_byte),
                                       TEST(copies_have_limits), TEST(maps_have_limits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
