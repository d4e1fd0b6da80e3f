// The launcher, with entries written by hand: each stores its own mark at one column of each row.
#include "fixture.h"

#include "run/launch.h"

#include <string.h>

enum { FAST_MARK = 1, GENERAL_MARK = 2 };

static const char KERNEL[] = "kernel mark<M, N>(y: mut Tensor<u16, [M, N]>, column: i32) {\n"
                             "  grid m in M { y[m, column] = 1; }\n"
                             "}\n";

static const char ENTRY[] =
    ".visible .entry %s(.param .u64 base, .param .u64 stride, .param .u32 column) {\n"
    "  .reg .b64 %%rd<4>; .reg .b32 %%r<2>; .reg .b16 %%h;\n"
    "  ld.param.u64 %%rd0, [base]; ld.param.u64 %%rd1, [stride]; ld.param.u32 %%r0, [column];\n"
    "  mov.u32 %%r1, %%ctaid.x; cvt.u64.u32 %%rd2, %%r1;\n"
    "  mad.lo.u64 %%rd3, %%rd2, %%rd1, %%rd0; mad.wide.u32 %%rd3, %%r0, 2, %%rd3;\n"
    "  mov.u16 %%h, %d; st.global.u16 [%%rd3], %%h; ret;\n"
    "}\n";

typedef struct Trial {
    int64_t rows, columns, column;
    RowLayout layout;
    bool only_fast;
    int mark;            // 0 if nothing is launched
    const char *message; // part of the error
} Trial;

static Interface interface_for(Arena *arena, const Kernel *kernel, bool only_fast) {
    const Param *const *params = kernel->params.items;
    Interface interface = {kernel};
    VEC_PUSH(arena, &interface.arguments,
             (Argument){ARGUMENT_POINTER, "y", params[0], .alignment = 16});
    VEC_PUSH(arena, &interface.arguments,
             (Argument){ARGUMENT_STRIDE, "y.stride0", params[0], .alignment = 16});
    VEC_PUSH(arena, &interface.arguments, (Argument){ARGUMENT_SCALAR, "column", params[1]});
    VEC_PUSH(arena, &interface.launches,
             (Launch){kernel->body.items[kernel->body.count - 1],
                      {"fast", 1, .cluster = 1},
                      {only_fast ? NULL : "general", 1, .cluster = 1}});
    return interface;
}

static void check_trial(Trial trial) {
    Arena arena = {0};
    Call call = random_call(&arena, KERNEL, (int64_t[]){trial.rows, trial.columns});
    array_set_code(call.tensors[1].arrays, 0, (uint64_t)trial.column);
    const char *error = "";
    const char *ptx = arena_printf(&arena, ".version 7.0\n.target sm_80\n.address_size 64\n%s%s",
                                   arena_printf(&arena, ENTRY, "fast", FAST_MARK),
                                   arena_printf(&arena, ENTRY, "general", GENERAL_MARK));
    const SimModule *module = sim_load(&arena, "mark.ptx", ptx, strlen(ptx), &error);
    assert_string_equal(error, "");
    Interface interface = interface_for(&arena, call.kernel, trial.only_fast);
    LaunchRecords records = {0};
    bool launched =
        launch_in_simulator(&arena, &interface, module, &call, trial.layout, &records, &error);
    if (launched == (trial.message != NULL) || (trial.message && !strstr(error, trial.message)))
        fail_msg("unexpected outcome: '%s'", error);
    if (launched)
        assert_int_equal(records.items[0].entry != NULL, trial.mark != 0);
    for (int64_t i = 0; launched && i < trial.rows * trial.columns; i++)
        assert_int_equal(array_code(call.tensors[0].arrays, i),
                         i % trial.columns == trial.column ? trial.mark : 0);
    arena_free(&arena);
}

static void alignment_picks_the_entry(void **state) {
    (void)state;
    check_trial((Trial){3, 8, 7, ROWS_DEFAULT, .mark = FAST_MARK});
    check_trial((Trial){3, 7, 6, ROWS_DEFAULT, .mark = GENERAL_MARK});
    check_trial((Trial){3, 7, 6, ROWS_ALIGNED, .mark = FAST_MARK});
    check_trial((Trial){3, 8, 7, ROWS_OFFSET, .mark = GENERAL_MARK});
}

static void an_aligned_kernel_gets_padded_rows_or_a_refusal(void **state) {
    (void)state;
    check_trial((Trial){3, 7, 6, ROWS_DEFAULT, true, FAST_MARK});
    check_trial(
        (Trial){3, 7, 6, ROWS_DENSE, true, .message = "'y.stride0' to be a multiple of 16"});
    check_trial((Trial){3, 8, 6, ROWS_OFFSET, true, .message = "'y' to be a multiple of 16"});
}

static void an_empty_grid_is_not_launched(void **state) {
    (void)state;
    check_trial((Trial){0, 7, 0, ROWS_DENSE, true});
}

static void a_store_past_the_last_row_is_caught(void **state) {
    (void)state;
    check_trial((Trial){3, 7, 7, ROWS_ALIGNED, .message = "simulating 'fast'"});
}

static void a_store_between_rows_is_caught(void **state) {
    (void)state;
    Arena arena = {0};
    Call call = random_call(&arena,
                            "kernel mark<M>(y: mut Tensor<u16, [M, 7]>, column: i32) {\n"
                            "  grid m in 0..1 { y[m, column] = 1; }\n"
                            "}\n",
                            (int64_t[]){2});
    array_set_code(call.tensors[1].arrays, 0, 7);
    const char *error = "",
               *ptx = arena_printf(&arena, ".version 7.0\n.target sm_80\n.address_size 64\n%s",
                                   arena_printf(&arena, ENTRY, "fast", FAST_MARK));
    Interface interface = interface_for(&arena, call.kernel, true);
    assert_false(launch_in_simulator(&arena, &interface,
                                     sim_load(&arena, "mark.ptx", ptx, strlen(ptx), &error), &call,
                                     ROWS_ALIGNED, &(LaunchRecords){0}, &error));
    assert_string_equal(error, "the kernel wrote padding, at byte 14 of 'y'");
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(alignment_picks_the_entry),
        cmocka_unit_test(an_aligned_kernel_gets_padded_rows_or_a_refusal),
        cmocka_unit_test(an_empty_grid_is_not_launched),
        cmocka_unit_test(a_store_past_the_last_row_is_caught),
        cmocka_unit_test(a_store_between_rows_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
