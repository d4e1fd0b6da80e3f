// The planner's fragment layouts against the outside tables of mma.sync's operands.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "target/instruction.h"

enum { SKIPPED = 77, LANES = 32, LINE_BYTES = 128, DECIMAL = 10 };

static const char *const tables[] = {
    [FMT_F16] = SHARED_DIR "/layouts/mma_m16n8k16_f16.csv",
    [FMT_BF16] = SHARED_DIR "/layouts/mma_m16n8k16_f16.csv",
    [FMT_F32] = SHARED_DIR "/layouts/mma_m16n8k8_tf32.csv",
    [FMT_I8] = SHARED_DIR "/layouts/mma_m16n8k32_s8.csv",
    [FMT_F8E4M3] = SHARED_DIR "/layouts/mma_m16n8k32_fp8.csv",
    [FMT_F4E2M1] = SHARED_DIR "/layouts/mma_m16n8k64_fp4.csv",
};

static int next_field(char **cursor) {
    return (int)strtol(*cursor + 1, cursor, DECIMAL);
}

// A line is `operand,lane,value,row,col`, where A is (m, k), B is (k, n) and C is (m, n).
static void check_line(const Instruction *instruction, char *line) {
    const Fragment *fragments[] = {instruction->a, instruction->b, instruction->c};
    static const int rows[] = {BOX_M, BOX_K, BOX_M}, columns[] = {BOX_K, BOX_N, BOX_N};
    int operand = line[0] == 'A' ? 0 : line[0] == 'B' ? 1 : 2;
    assert_int_equal(line[0], 'A' + operand);
    char *cursor = line + 1;
    int lane = next_field(&cursor);
    int value = next_field(&cursor);
    int row = next_field(&cursor);
    int column = next_field(&cursor);
    assert_int_equal(fragment_coord(fragments[operand], lane, value),
                     row << rows[operand] | column << columns[operand]);
}

static void check_instruction(const Instruction *instruction) {
    // Narrow floats in bytes lie as FP8, the first of their formats, does.
    size_t format = (size_t)__builtin_ctz(instruction->operands);
    bool has_table = format < sizeof(tables) / sizeof(*tables) && tables[format];
    bool is_short = format == FMT_I8 && instruction_find(targets, INSTRUCTION_MMA, FORMAT(I8),
                                                         FORMAT(I8)) != instruction;
    FILE *file = is_short    ? fopen(SHARED_DIR "/layouts/mma_m16n8k16_s8.csv", "r")
                 : has_table ? fopen(tables[format], "r")
                             : NULL;
    if (!file) {
        fail_msg("%s has no table", instruction->name);
        return;
    }
    char line[LINE_BYTES];
    int count = 0;
    while (fgets(line, sizeof(line), file)) {
        if (strncmp(line, "operand", strlen("operand")) != 0) {
            check_line(instruction, line);
            count++;
        }
    }
    fclose(file);
    int m = instruction->m, n = instruction->n, k = instruction->k;
    assert_int_equal(LANES << fragment_value_bits(instruction->a), m * k);
    assert_int_equal(LANES << fragment_value_bits(instruction->b), k * n);
    assert_int_equal(LANES << fragment_value_bits(instruction->c), m * n);
    assert_int_equal(count, m * k + k * n + m * n);
}

static void every_mma_row_matches_its_table(void **state) {
    (void)state;
    int checked = 0;
    for (int i = 0; i < instruction_count; i++) {
        if (instructions[i].kind == INSTRUCTION_MMA) {
            check_instruction(&instructions[i]);
            checked++;
        }
    }
    assert_true(checked > 0);
}

int main(void) {
    if (access(tables[FMT_F16], R_OK) != 0)
        return SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_mma_row_matches_its_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
