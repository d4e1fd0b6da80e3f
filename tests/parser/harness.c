#include "harness.h"

#include <string.h>

Arena arena;

Checked check_bytes(const char *source, size_t length, SemaOptions options) {
    Checked checked = {.diags = {&arena}};
    checked.program =
        sema_check(&arena, source_new(&arena, "t.tsr", source, length), &options, &checked.diags);
    Text text = {&arena};
    diag_render_text(&checked.diags, false, &text);
    checked.text = text_string(&text);
    return checked;
}

Checked check_text(const char *source) {
    return check_bytes(source, strlen(source), (SemaOptions){0});
}

const Program *accepted(const char *source) {
    Checked checked = check_text(source);
    assert_string_equal(checked.text, "");
    for (int i = 0; i < checked.program->kernels.count; i++)
        assert_well_formed(checked.program->kernels.items[i]);
    return checked.program;
}

void assert_one(Checked checked, const char *text) {
    if (checked.diags.all.count != 1 || !strstr(checked.text, text))
        fail_msg("expected one diagnostic with \"%s\", but got:\n%s", text, checked.text);
}

static bool has_axis(const TileType *type, const Axis *axis) {
    for (int d = 0; d < type->rank; d++)
        if (type->axes[d] == axis)
            return true;
    return false;
}

static void assert_within(const TileType *part, const TileType *whole) {
    for (int d = 0; d < part->rank; d++)
        assert_true(has_axis(whole, part->axes[d]));
}

static void assert_operand(const Op *op, int position) {
    const TileType *type = &op->operands[position]->type;
    switch (op->kind) {
    case OP_MATH:
    case OP_REDUCE:
        assert_null(op->operands[position]->scaled);
        assert_int_equal(type->element->role, ROLE_COMPUTATIONAL);
        if (op->math != MATH_SELECT || position > 0)
            assert_ptr_equal(type->element, op->operands[op->operand_count - 1]->type.element);
        assert_within(op->kind == OP_MATH ? type : &op->type,
                      op->kind == OP_MATH ? &op->type : type);
        break;
    case OP_MATMUL:
        assert_true(has_axis(type, op->contracted) && !has_axis(&op->type, op->contracted));
        break;
    case OP_RENAME:
        for (int d = 0; d < type->rank; d++) {
            const Axis *from = type->axes[d], *to = op->type.axes[d];
            assert_true(from == to || (!from->window && !to->window && from->length == to->length));
        }
        break;
    case OP_RESHAPE:
        assert_int_equal(op->whole->length, op->outer->length * op->inner->length);
        assert_true(has_axis(type, op->whole) != has_axis(&op->type, op->whole));
        break;
    case OP_PRINT:
    case OP_ASSERT:
        break;
    case OP_WRITE:
        assert_ptr_equal(type->element, op->variable->type.element);
        assert_within(type, &op->variable->type);
        break;
    default:
        assert_within(type, &op->type);
    }
}

static void assert_window(const Window *window, const bool *visible) {
    assert_true(visible[window->begin->id] && visible[window->end->id]);
    assert_ptr_equal(window->end->type.element, FORMAT(I32));
}

static void assert_block(const Block *block, bool *visible, bool in_grid) {
    for (int i = 0; i < block->count; i++) {
        const Op *op = block->items[i];
        assert_true(in_grid || (op->type.rank == 0 && op->kind != OP_LOAD));
        for (TileType before = op->type; before.rank-- > 0;)
            assert_false(has_axis(&before, before.axes[before.rank]));
        for (int j = 0; j < op->operand_count; j++) {
            assert_true(visible[op->operands[j]->id]);
            assert_operand(op, j);
        }
        if (op->kind == OP_FOR)
            assert_window(op->window, visible);
        for (int j = 0; op->kind == OP_GRID && j < op->windows.count; j++)
            assert_window(op->windows.items[j], visible);
        if (op->kind >= OP_IF) {
            assert_int_equal(in_grid, op->kind != OP_GRID);
            assert_block(&op->body, visible, true);
            assert_block(&op->otherwise, visible, true);
        }
        visible[op->id] = true;
    }
    for (int i = 0; i < block->count; i++)
        visible[block->items[i]->id] = false;
}

void assert_well_formed(const Kernel *kernel) {
    assert_block(&kernel->body, ARENA_ARRAY(&arena, bool, kernel->op_count + 1), false);
}

int release_arena(void **state) {
    (void)state;
    arena_free(&arena);
    arena = (Arena){0};
    return 0;
}
