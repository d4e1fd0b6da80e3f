// Runs the PTX of Triton and nvcc, and checks that taking its synchronization away is noticed.
#include "harness.h"

#include "run/case.h"
#include "run/case_file.h"
#include "support/file.h"

#include <string.h>

static const char *corpus_path(const char *name, const char *file) {
    return arena_printf(&test_arena, "%s/ptx-corpus/%s/%s", SHARED_DIR, name, file);
}

static void cases_match(void **state) {
    (void)state;
    static const char *const names[] = {
        "attention_causal_sm80", "gemm_bf16_odd_sm80",     "gemm_f16_sm80",
        "gemm_w4a16_sm80",       "softmax_sm80",           "gemm_fp8_block_sm89",
        "cuda_atomics_sm80",     "cuda_convert_sm80",      "cuda_shuffles_sm80",
        "cuda_wmma_sm80",        "cuda_convert_sm100",     "rmsnorm_fp8_sm90",
        "quantize_nvfp4_sm100",  "attention_tma_sm90",     "gemm_bf16_mxfp4_sm90",
        "gemm_bf16_tma_kn_sm90", "gemm_f16_cpasync_sm90",  "gemm_f16_tma_sm90",
        "gemm_fp8_block_sm90",   "gemm_mxfp4_sm120",       "gemm_mxfp8_sm120",
        "gemm_nvfp4_sm120",      "gemm_bf16_m64_kn_sm100", "gemm_f16_sm100",
        "gemm_f16_ws_sm100",     "gemm_mxfp4_sm100",       "gemm_mxfp8_mxfp4_sm100",
        "gemm_mxfp8_sm100",      "gemm_nvfp4_sm100"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Text report = {&test_arena};
        if (!case_run(&test_arena, corpus_path(names[i], "case.json"), (SimOptions){0}, &report,
                      NULL))
            fail_msg("%s", text_string(&report));
        assert_says(text_string(&report), "elements match", names[i]);
    }
}

// Runs the case with every statement that starts with `opcode` blanked out.
static const char *error_without(const char *name, const char *opcode) {
    Case read;
    const char *error = NULL;
    size_t length = 0;
    assert_true(case_read(&test_arena, corpus_path(name, "case.json"), &read, &error));
    char *ptx = file_read(&test_arena, corpus_path(name, "kernel.ptx"), 1 << 20, &length, &error);
    for (char *found; (found = strstr(ptx, opcode));) {
        while (found[-1] != '\n' && found[-1] != '\t') // its guard goes too
            found--;
        memset(found, ' ', strcspn(found, ";"));
    }
    const SimModule *module = sim_load(&test_arena, name, ptx, length, &error);
    assert_non_null(module);
    return sim_launch(&test_arena, module, &read.launch).error;
}

static void missing_synchronization_fails(void **state) {
    (void)state;
    static const char *const mutants[][3] = {
        {"gemm_f16_sm80", "cp.async.wait_group", "has not been waited for"},
        {"gemm_f16_sm80", "cp.async.commit_group", "has not been waited for"},
        {"gemm_f16_sm80", "bar.sync", "shared"},
        {"gemm_w4a16_sm80", "cp.async.wait_group", "has not been waited for"},
        {"attention_causal_sm80", "bar.sync", "shared"},
        {"gemm_f16_tma_sm90", "wgmma.fence", "no wgmma.fence"},
        {"gemm_f16_tma_sm90", "wgmma.commit_group", "wgmma may still read it"},
        {"gemm_f16_tma_sm90", "wgmma.wait_group", "wgmma may still read it"},
        {"gemm_f16_tma_sm90", "fence.proxy.async", "no fence.proxy.async"},
        {"gemm_f16_tma_sm90", "mbarrier.try_wait", "has not been waited for"},
        {"gemm_f16_tma_sm90", "mbarrier.arrive", "deadlock...lacks 1 of 1 arrivals"},
        {"gemm_f16_tma_sm90", "mbarrier.init", "no mbarrier is initialized"},
        {"gemm_f16_tma_sm90", "cp.async.bulk.wait_group", "exits while the bulk store"},
        {"gemm_f16_tma_sm90", "cp.async.bulk.commit_group", "exits while the bulk store"},
        {"gemm_f16_tma_sm90", "bar.sync", "no barrier after its mbarrier.init"},
        {"attention_tma_sm90", "wgmma.wait_group", "an accumulator register is used"},
        {"gemm_f16_cpasync_sm90", "cp.async.wait_group", "has not been waited for"},
        {"gemm_bf16_mxfp4_sm90", "wgmma.wait_group", "wgmma"},
        {"gemm_f16_sm100", "tcgen05.dealloc", "no tcgen05.dealloc"},
        {"gemm_f16_sm100", "tcgen05.commit", "deadlock"},
        {"gemm_f16_sm100", "tcgen05.wait::st", "tcgen05.st may still write it"},
        {"gemm_f16_sm100", "tcgen05.wait::ld", "is freed while a tcgen05.ld"},
        {"gemm_f16_ws_sm100", "mbarrier.try_wait", "uninitialized shared memory"},
        {"gemm_nvfp4_sm100", "tcgen05.cp", "uninitialized tensor memory"},
        {"cuda_atomics_sm80", "bar.sync", "shared"},
        {"cuda_shuffles_sm80", "bar.sync", "shared-memory race: read after write"},
    };
    for (size_t i = 0; i < COUNT_OF(mutants); i++)
        assert_says(error_without(mutants[i][0], mutants[i][1]), mutants[i][2], mutants[i][0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(cases_match), TEST(missing_synchronization_fails)};
    return shared_data_exists("ptx-corpus") ? cmocka_run_group_tests(tests, NULL, NULL) : SKIPPED;
}
