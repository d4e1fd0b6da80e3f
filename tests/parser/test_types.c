// Tensor types: their planes and bytes, and that each prints as it is written.
#include "harness.h"

static const struct {
    const char *type;
    int64_t bytes[MAX_PLANES];
} cases[] = {
    {"Tensor<f4e2m1, [4096, 4096], Scale<f8e4m3, block: 16>>", {8388608, 1048576}},
    {"Tensor<f4e2m1, [4096, 4096], Scale<f8e8m0, block: 32>>", {8388608, 524288}},
    {"Tensor<f4e2m1, [3, 41], Scale<f8e4m3, block: 16>, Scale<f32, inverse>>", {63, 9, 4}},
    {"Tensor<f6e3m2, [2, 5]>", {8}},
    {"Tensor<u2, [7]>", {2}},
    {"Tensor<bool, [3, 3]>", {9}},
    {"Tensor<f64, []>", {8}},
    {"Tensor<f8e4m3, [300, 200], Scale<f32, block: [128, 128]>>", {60000, 24}},
    {"Tensor<f8e4m3, [3, 160], Scale<f8e8m0, block: 32, layout: swizzled>>", {480, 1024}},
    {"Tensor<f8e4m3, [2, 129, 32], Scale<f8e8m0, block: 8, layout: swizzled>>", {8256, 2048}},
    {"Tensor<i8, [5, 100], Scale<bf16, block: [1, 100]>>", {500, 10}},
    {"Tensor<i8, [5, 0], Scale<bf16, block: [1, 0]>>", {0, 10}},
    {"Tensor<u4, [4, 96], Scale<f16, block: 32, zero: u4 + 1>>", {192, 24, 8}},
    {"Tensor<u4, [4, 96], Scale<f16, block: 32, zero: 8>>", {192, 24}},
    {"Tensor<u8, [4], Scale<f32, zero: u8>>", {4, 1, 4}},
};

static void planes_take_what_they_really_occupy(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const TensorType *type =
            &accepted(arena_printf(&arena, "let t: %s;", cases[i].type))->globals.items[0]->type;
        assert_string_equal(tensor_type_string(&arena, type), cases[i].type);
        int64_t shape[MAX_RANK] = {0};
        for (int d = 0; d < type->rank; d++)
            shape[d] = type->shape[d]->value;
        Plane planes[MAX_PLANES];
        int count = tensor_planes(type, planes);
        for (int p = 0; p < MAX_PLANES; p++)
            assert_int_equal(p < count ? plane_bytes(&planes[p], shape) : 0, cases[i].bytes[p]);
    }
}

static void shapes_are_formulas(void **state) {
    (void)state;
    const Program *program = accepted("const D = 8;\n"
                                      "kernel k<M, N>(x: Tensor<i8, [(M + 1) * (D / 2), M - (N - "
                                      "1), N * 2], Scale<f32, block: 2 * N>>) { }");
    const TensorType *type = &program->kernels.items[0]->params.items[0]->type;
    assert_string_equal(
        tensor_type_string(&arena, type),
        "Tensor<i8, [(M + 1) * 4, M - (N - 1), N * 2], Scale<f32, block: [1, N * 2]>>");
    assert_int_equal(extent_value(type->shape[0], (int64_t[]){9, 3}), 40);
    assert_int_equal(extent_value(type->shape[1], (int64_t[]){9, 3}), 7);
    assert_int_equal(type->scales[0].block[2], BLOCK_WHOLE);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(planes_take_what_they_really_occupy),
                                       TEST(shapes_are_formulas)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
