// Walks the capability table: every cell gets the same verdict at every door, and the manual's
// table has the same rows.
#include "harness.h"

#include "sema/operand.h"
#include "support/file.h"

#include <string.h>

// Each has a `$` where the clauses go.
static const char *const doors[] = {
    "kernel k<N>(w: W<N> with ($)) { }",
    "type Stated<N> = W<N> with ($);",
    "let w: W<64> with ($);",
    "kernel k<N>(w: W<N>) { grid n in N by 64 { let t with ($) = w[n, :]; } }",
    "kernel k<N>(w: W<N>) { grid n in N by 64 { let t with ($) = w[n, :].T; } }",
    "kernel k<N>(w: W<N>) { grid n in N by 64 { let t with ($) = transfer(w[n, :], shared); } }",
    ("fn f<E, R, C>(t: Tensor<E, [R, C]> with ($)) { }"
     "kernel k<N>(w: W<N>) { grid n in N by 64 { f(w[n, :]); } }"),
};

// The design's two facts, stated apart from the table.
static bool can_decode(const Capability *row, Until until) {
    if (until == UNTIL_LOAD)
        return row->delivery == DELIVERY_STRIDED;
    if (until == UNTIL_READ)
        return row->leaf == LEAF_MEMORY || row->load == LOAD_MANUAL || row->leaf == LEAF_WGMMA ||
               row->leaf == LEAF_TCGEN05;
    return row->leaf == LEAF_MMA || row->leaf == LEAF_WGMMA || row->leaf == LEAF_TCGEN05;
}

// NULL if the cell is to be accepted for f8e4m3.
static const char *verdict(const Target *target, const Capability *row, Until until) {
    if (!can_decode(row, until))
        return "E6011";
    if (until == UNTIL_MMA && !target_has(target, FEATURE_FP8))
        return "E6012";
    if (row->delivery == DELIVERY_TMA && !target_has(target, FEATURE_TMA))
        return "E6012";
    if (row->leaf == LEAF_WGMMA && !target_has(target, FEATURE_WGMMA))
        return "E6012";
    if (row->leaf == LEAF_TCGEN05 && !target_has(target, FEATURE_TCGEN05))
        return "E6012";
    return NULL;
}

static void check_cell(const Target *target, const Capability *row, Until until) {
    for (size_t i = 0; i < COUNT_OF(doors); i++) {
        const char *hole = strchr(doors[i], '$');
        const char *source = arena_printf(
            &arena,
            "target %s; type W<N> = Tensor<f8e4m3, [N, 64]>;\n%.*sdelivery: %s, leaf: %s, until: "
            "%s%s",
            target->name, (int)(hole - doors[i]), doors[i], operand_delivery_names[row->delivery],
            operand_leaf_name(row->leaf, row->load), operand_until_names[until], hole + 1);
        if (verdict(target, row, until))
            assert_one(check_text(source), verdict(target, row, until));
        else
            accepted(source);
    }
}

static void every_door_gives_each_cell_its_verdict(void **state) {
    (void)state;
    for (int t = 0; t < TARGET_COUNT; t++)
        for (int row = 0; row < CAPABILITY_COUNT; row++)
            for (Until until = UNTIL_LOAD; until <= UNTIL_MMA; until++)
                check_cell(&targets[t], &operand_capabilities[row], until);
}

static void the_manual_has_the_same_table(void **state) {
    (void)state;
    Text table = {&arena};
    for (int i = 0; i < CAPABILITY_COUNT; i++) {
        const Capability *row = &operand_capabilities[i];
        Text open = {&arena};
        for (Until until = UNTIL_LOAD; until <= UNTIL_MMA; until++)
            if (operand_cell_is_open(row, until))
                text_printf(&open, "%s`%s`", open.length ? ", " : "", operand_until_names[until]);
        text_printf(&table, "| `%s` | `%s` | %s |\n", operand_delivery_names[row->delivery],
                    operand_leaf_name(row->leaf, row->load), open.length ? open.data : "none");
    }
    size_t length;
    const char *error,
        *manual = file_read(&arena, SOURCE_DIR "/docs/language.md", 1 << 20, &length, &error);
    if (!manual || !strstr(manual, text_string(&table)))
        fail_msg("docs/language.md must have these rows:\n%s", text_string(&table));
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(every_door_gives_each_cell_its_verdict),
                                       TEST(the_manual_has_the_same_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
