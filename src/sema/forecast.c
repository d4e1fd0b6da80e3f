#include "sema/forecast.h"

#include "support/checked.h"

#include <math.h>

enum { ASSUMED_EXTENT = 4096 };

double assumed_length(const Extent *dimension) {
    return dimension->kind == EXTENT_CONSTANT ? fmax((double)dimension->value, 1) : ASSUMED_EXTENT;
}

// `k_is_last` tells where the contracted dimension is in the term's shape.
static Operand read_operand(Sema *sema, const Term *term, bool k_is_last) {
    for (; term->kind == TERM_TRANSPOSE; term = term->parts.items[0])
        k_is_last = !k_is_last;
    if (term->kind != TERM_TENSOR) {
        const Format *element = term->has_wide_tensor ? FORMAT(F32) : FORMAT(BF16);
        return (Operand){element, .is_computed = true,
                         .stored_bits = element->bits * fmax(term->matrix_count, 1)};
    }
    TensorType type = tensor_value_type(sema, term->tensor);
    Operand operand = {type.element, .is_dense_along_k = k_is_last, .clauses = term->tensor.clauses,
                       .stored_bits = type.element->bits};
    if (type.scale_count == 0)
        return operand;
    const Scale *scale = arena_copy(sema->arena, type.scales, sizeof(Scale));
    int64_t step = scale->block[type.rank - 2 + k_is_last],
            across = scale->block[type.rank - 1 - k_is_last];
    operand.has_zero = scale_has_zero(scale);
    if (step == BLOCK_WHOLE)
        return operand;
    operand.scale = scale;
    operand.scale_step = (int)min_i64(step, INT32_MAX);
    operand.scale_rows = across == BLOCK_WHOLE ? INT64_MAX : across;
    if (across != BLOCK_WHOLE)
        operand.stored_bits +=
            (scale->format->bits + (scale->zero_format ? scale->zero_format->bits : 0)) /
            ((double)step * (double)across);
    return operand;
}

static bool consumes(const Instruction *row, const Operand *operand) {
    Until until = operand->clauses.until;
    if (operand->element->bits > 8 || operand->has_zero || until == UNTIL_LOAD ||
        until == UNTIL_READ)
        return false;
    if (!row->block)
        return !operand->scale || operand->scale_step >= row->k;
    return operand->scale && operand->scale_step >= row->block && !operand->scale->inverse &&
           operand->scale->format == &formats[row->scale];
}

// The instruction that takes both operands as they are stored, or NULL.
static const Instruction *find_native(const Target *target, const Operand *sides) {
    const Instruction *found = NULL;
    for (const Instruction *row = instructions; row < instructions + instruction_count; row++)
        if (row->kind >= INSTRUCTION_MMA && consumes(row, &sides[0]) && consumes(row, &sides[1]) &&
            instruction_takes(row, target, sides[0].element, sides[1].element) &&
            (!found || (row->block && !found->block)))
            found = row;
    return found;
}

// What both operands become if no instruction takes them as they are.
static const Format *served_format(const Operand *sides, Leaf leaf) {
    if (sides[0].element == FORMAT(F64) || sides[1].element == FORMAT(F64))
        return FORMAT(F64);
    const Format *halves[] = {FORMAT(BF16), FORMAT(F16)};
    for (size_t i = 0; i < COUNT_OF(halves) && leaf != LEAF_MEMORY; i++)
        if (format_holds(halves[i], sides[0].element) && format_holds(halves[i], sides[1].element))
            return halves[i];
    return FORMAT(F32);
}

static void foresee_route(const Target *target, Contraction *product) {
    Operand *sides = product->sides;
    Leaf leaf = sides[0].clauses.leaf ? sides[0].clauses.leaf : sides[1].clauses.leaf;
    const Instruction *row = leaf && leaf < LEAF_MMA ? NULL : find_native(target, sides);
    const Format *served = row ? NULL : served_format(sides, leaf);
    for (Operand *side = sides; side < sides + 2; side++) {
        side->served = served ? served : side->element;
        side->decodes = served && (side->element->bits < served->bits || side->scale);
        bool is_exact = served && side->scale && format_holds(served, side->scale->format);
        if (side->scale && !is_exact && !(row && row->block) && side->scale_step >= 16)
            product->part =
                product->part ? min_i64(product->part, side->scale_step) : side->scale_step;
    }
    if (!row && (served->bits == 16 || leaf >= LEAF_MMA))
        row = instruction_find(target, INSTRUCTION_MMA, served, served);
    if (!row)
        row = instruction_find(target, INSTRUCTION_FMA, served, served);
    InstructionKind kind =
        target_has(target, FEATURE_WGMMA) ? INSTRUCTION_WGMMA : INSTRUCTION_TCGEN05;
    product->narrow = row->kind == kind ? NULL : row;
    if (row->kind == kind)
        product->wide = row;
    else if (row->kind == INSTRUCTION_MMA && (!leaf || leaf > LEAF_MMA))
        product->wide = instruction_find(target, kind, sides[0].served, sides[1].served);
    product->needs_wide = product->wide && (!product->narrow || leaf > LEAF_MMA ||
                                            (kind == INSTRUCTION_TCGEN05 && row->promote_every));
    if (!product->part && !product->needs_wide && !sides[0].clauses.fast_sum &&
        !sides[1].clauses.fast_sum)
        product->part = row->promote_every;
}

Contraction foresee_product(Sema *sema, const Term *matmul, bool is_transposed) {
    const Term *left = matmul->parts.items[0], *right = matmul->parts.items[1];
    Contraction product = {.depth = assumed_length(right->shape.dimensions[0])};
    product.sides[is_transposed] = read_operand(sema, left, true);
    product.sides[!is_transposed] = read_operand(sema, right, false);
    foresee_route(sema->program->target, &product);
    return product;
}
