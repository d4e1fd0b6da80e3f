// `format` declarations. The body is checked as a function of scalars would be, and then made
// straight-line code: variables become their values, and branches become selects.
#include "sema/checker.h"

#include "ir/meaning.h"
#include "support/hash.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

typedef struct Flattener {
    Sema *sema;
    const Op **copies; // by id
    Block ops;
    bool ok;
} Flattener;

static const Op *put_copy(Flattener *flattener, Op parts) {
    parts.id = flattener->ops.count;
    Op *op = arena_copy(flattener->sema->arena, &parts, sizeof parts);
    VEC_PUSH(flattener->sema->arena, &flattener->ops, op);
    return op;
}

static void copy_value(Flattener *flattener, const Op *op) {
    Op copy = *op;
    for (int i = 0; i < op->operand_count; i++)
        copy.operands[i] = flattener->copies[op->operands[i]->id];
    flattener->copies[op->id] = put_copy(flattener, copy);
}

static void flatten(Flattener *flattener, const Block *block, const Op **variables);

static void flatten_if(Flattener *flattener, const Op *op, const Op **variables) {
    int count = flattener->sema->at->kernel->variable_count;
    const Op **taken = arena_copy(flattener->sema->arena, variables, count * sizeof *variables);
    flatten(flattener, &op->body, taken);
    flatten(flattener, &op->otherwise, variables);
    const Op *condition = flattener->copies[op->operands[0]->id];
    for (int v = 0; v < count && flattener->ops.count <= MAX_BODY_OPERATIONS; v++)
        if (taken[v] && variables[v] && taken[v] != variables[v])
            variables[v] = put_copy(flattener, (Op){OP_MATH, .span = op->span,
                                                    .type = taken[v]->type, .operand_count = 3,
                                                    .operands = {condition, taken[v], variables[v]},
                                                    .math = MATH_SELECT});
}

static bool is_scalar_value(const Op *op) {
    return op->type.rank == 0 &&
           (op->kind == OP_CONSTANT || op->kind == OP_POSITION || op->kind == OP_FIELD ||
            op->kind == OP_LOOKUP || op->kind == OP_MATH || op->kind == OP_CONVERT);
}

static void flatten(Flattener *flattener, const Block *block, const Op **variables) {
    for (int i = 0; i < block->count && flattener->ok; i++) {
        const Op *op = block->items[i];
        if (is_scalar_value(op)) {
            copy_value(flattener, op);
        } else if (op->kind == OP_READ) {
            flattener->copies[op->id] = variables[op->variable->id];
        } else if (op->kind == OP_WRITE && op->variable->type.rank == 0) {
            variables[op->variable->id] = flattener->copies[op->operands[0]->id];
        } else if (op->kind == OP_IF) {
            flatten_if(flattener, op, variables);
        } else {
            diag_note(sema_error(flattener->sema, DIAG_BAD_FORMAT, op->span,
                                 "a format's body cannot do this"),
                      "it computes one number, with `let`, `var`, `if`, arithmetic and functions");
            flattener->ok = false;
        }
    }
}

// Only what the result depends on, which then comes last.
static Block needed_ops(Arena *arena, const Block *all, const Op *result) {
    assert(all->items && result->id < all->count);
    bool *is_needed = ARENA_ARRAY(arena, bool, all->count);
    is_needed[result->id] = true;
    for (int id = result->id; id >= 0; id--)
        for (int i = 0; is_needed[id] && i < all->items[id]->operand_count; i++)
            is_needed[all->items[id]->operands[i]->id] = true;
    Block needed = {0};
    for (int id = 0; id <= result->id; id++) {
        all->items[id]->id = needed.count;
        if (is_needed[id])
            VEC_PUSH(arena, &needed, all->items[id]);
    }
    return needed;
}

static bool check_index_range(Sema *sema, const Record *record, const Op *op) {
    const int64_t *indices = op->operand_count && (op->kind == OP_FIELD || op->kind == OP_LOOKUP)
                                 ? record->meaning->values[op->operands[0]->id]
                                 : NULL;
    int count = !indices ? 0 : op->kind == OP_FIELD ? op->field->count : op->table->count;
    for (int i = 0; indices && i < record->length; i++) {
        if (indices[i] >= 0 && indices[i] < count)
            return true;
    }
    if (indices)
        sema_error(sema, DIAG_BAD_FORMAT, op->span, "this index is never among the %d entries",
                   count);
    return !indices;
}

static uint64_t hash_op(uint64_t hash, const Op *op) {
    const char *format = op->type.element->name;
    hash = hash_word(hash_bytes(hash, format, strlen(format)), op->kind);
    for (int i = 0; i < op->operand_count; i++)
        hash = hash_word(hash, op->operands[i]->id);
    if (op->kind == OP_LOOKUP)
        return hash_bytes(hash, (const char *)op->table->entries,
                          op->table->count * sizeof(double));
    if (op->kind == OP_FIELD)
        return hash_word(hash_word(hash, op->field->offset), op->field->count);
    return hash_word(hash, op->kind == OP_MATH       ? op->math
                           : op->kind == OP_CONSTANT ? op->integer
                                                     : 0);
}

static bool give_meaning(Sema *sema, Record *record, const Ast *node, const Op *result) {
    const Kernel *kernel = sema->at->kernel;
    Flattener flattener = {sema, ARENA_ARRAY(sema->arena, const Op *, kernel->op_count),
                           .ok = true};
    if (kernel->op_count <= MAX_BODY_OPERATIONS)
        flatten(&flattener, &kernel->body,
                ARENA_ARRAY(sema->arena, const Op *, kernel->variable_count));
    if (max_i64(kernel->op_count, flattener.ops.count) > MAX_BODY_OPERATIONS)
        sema_limit(sema, node->name_span, "a format's body has", MAX_BODY_OPERATIONS, "operations");
    if (!flattener.ok || sema->gave_up)
        return false;
    RecordBody *meaning = ARENA_NEW(sema->arena, RecordBody);
    meaning->ops = needed_ops(sema->arena, &flattener.ops, flattener.copies[result->id]);
    meaning_analyse(sema->arena, meaning, record->length);
    record->meaning = meaning;
    record->digest = hash_word(record->length, record->bytes);
    bool ok = true;
    VEC_FOR (op, &meaning->ops) {
        record->digest = hash_op(record->digest, *op);
        ok &= check_index_range(sema, record, *op);
    }
    return ok;
}

// The count of its entries, or 0 after an error.
static int64_t check_field_type(Sema *sema, const Ast *node, const Type *type) {
    const TensorType *tensor = &type->tensor;
    int64_t count = 1;
    for (int d = 0; d < tensor->rank; d++)
        count = size_mul(count,
                         tensor->shape[d]->kind == EXTENT_CONSTANT ? tensor->shape[d]->value : 0);
    const char *fault = node->is_mut || node->clauses.count ? "has no `mut` and no `with`"
                        : node->value                       ? "has no default"
                        : tensor_is_scaled(tensor)
                            ? "is plain numbers, with no scale or format of its own"
                        : count < 1 ? "has at least one entry"
                                    : NULL;
    if (fault)
        sema_error(sema, DIAG_BAD_FORMAT, node->span, "a field %s", fault);
    return fault ? 0 : min_i64(count, 8 * MAX_RECORD_BYTES + 1);
}

static Value declare_field(Sema *sema, Record *record, const Ast *node, int64_t *bits) {
    const Type *type = check_field_format(sema, node->type);
    int64_t count = type ? check_field_type(sema, node, type) : 0;
    if (!count)
        return POISON;
    Field *field = &record->fields[record->field_count++];
    *field = (Field){node->name, type->tensor.element, (int)count, (int)*bits};
    *bits += field_bits(field);
    if (type->tensor.rank > 0)
        return (Value){VALUE_FIELD, node->name_span, .field = field, .field_type = &type->tensor};
    return tile_value(op_add(sema, (Op){OP_FIELD, .span = node->name_span, .type = {field->format},
                                        .field = field}),
                      node->name_span);
}

static void declare_fields(Sema *sema, Record *record, const Ast *node) {
    int failures = sema->failures;
    int64_t bits = 0;
    if (node->items.count > MAX_FIELDS)
        sema_limit(sema, node->name_span, "a format has", MAX_FIELDS, "fields");
    for (int i = 0; i < node->items.count && !sema->gave_up; i++)
        scope_bind(sema, node->items.items[i],
                   declare_field(sema, record, node->items.items[i], &bits));
    if (bits > 8 * MAX_RECORD_BYTES)
        sema_limit(sema, node->name_span, "a format's record has", MAX_RECORD_BYTES, "bytes");
    else if (sema->failures == failures && (bits % 8 || !bits))
        diag_help(sema_error(sema, DIAG_BAD_FORMAT, node->name_span,
                             "a record is whole bytes, but these fields have %" PRId64 " bits",
                             bits),
                  "add a field for the rest, as in `spare: Tensor<u1, [%d]>`", 8 - (int)(bits % 8));
    record->bytes = (int)(bits / 8);
}

// To the rest of the compiler it is a narrow float that every 16-bit format holds.
static Format element_of(const Record *record, const char *name) {
    return (Format){name, 4, KIND_FLOAT, ROLE_STORAGE, 2, 0, -1, 1, .record = record};
}

static const Record *check_record(Sema *sema, const Ast *node, const char *name) {
    Context *at = sema->at;
    int failures = sema->failures;
    at->call = arena_copy(sema->arena, &(Call){NULL, node}, sizeof(Call));
    at->grid = at->stand_in = op_new(sema, (Op){OP_GRID});
    Record *record = ARENA_NEW(sema->arena, Record);
    int64_t length = 1;
    value_to_constant(sema, check_expr(sema, node->left->left), "a record's length", 1,
                      MAX_RECORD_LENGTH, &length);
    record->length = (int)length;
    record->packed = element_of(record, name);
    record->planar = element_of(record, arena_printf(sema->arena, "Planar<%s>", name));
    Span span = node->left->name_span;
    scope_bind(
        sema, node->left,
        tile_value(op_add(sema, (Op){OP_POSITION, .span = span, .type = {FORMAT(I32)}}), span));
    declare_fields(sema, record, node);
    Value result = check_function_body(sema, node);
    if (result.kind == VALUE_NOTHING)
        result = FAIL(sema, DIAG_BAD_FORMAT, node->name_span,
                      "`%s` must end with `return`, and the meaning of position `%s`", node->name,
                      node->left->name);
    result = value_to_tile(sema, result, FORMAT(F32));
    if (result.kind == VALUE_ERROR || sema->failures != failures)
        return NULL;
    return give_meaning(sema, record, node, op_convert(sema, result.op, FORMAT(F32), result.span))
               ? record
               : NULL;
}

// NULL unless each is a number or a plain format.
static const char *instance_name(Sema *sema, const Ast *node, const Value *arguments) {
    Text name = {sema->arena};
    text_printf(&name, "%s", node->name);
    for (int i = 0; i < node->generics.count; i++) {
        Value value = arguments[i];
        int64_t number;
        text_printf(&name, i ? ", " : "<");
        if (value.kind == VALUE_TYPE && !value.type->is_tensor)
            text_printf(&name, "%s", value.type->tensor.element->name);
        else if (value_to_constant(sema, value, "a format's argument", INT32_MIN, INT32_MAX,
                                   &number))
            text_printf(&name, "%" PRId64, number);
        else
            return NULL;
    }
    text_printf(&name, "%s", node->generics.count ? ">" : "");
    return text_string(&name);
}

Value check_format_declaration(Sema *sema, const Ast *node) {
    AstList names = {0};
    VEC_FOR (generic, &node->generics)
        VEC_PUSH(sema->arena, &names, *generic);
    VEC_PUSH(sema->arena, &names, node->left);
    int errors = sema->diags->error_count;
    scope_check_distinct(sema, names, node->items);
    VEC_FOR (generic, &node->generics)
        scope_bind(sema, *generic, POISON);
    const Record *record = check_record(sema, node, node->name);
    if (node->generics.count > 0)
        return sema->diags->error_count == errors ? (Value){VALUE_NOTHING} : POISON;
    return record ? format_value(sema, &record->packed) : POISON;
}

const Format *instantiate_format(Sema *sema, const Ast *node, const Value *arguments) {
    const char *name = instance_name(sema, node, arguments);
    VEC_FOR (known, &sema->instances)
        if (name && known->node == node && strcmp(known->record->packed.name, name) == 0)
            return &known->record->packed;
    if (!name)
        return NULL;
    Context *outer = context_enter(sema, node);
    const Type *argument = sema->argument;
    sema->argument = NULL;
    for (int i = 0; i < node->generics.count; i++)
        scope_bind(sema, node->generics.items[i], arguments[i]);
    const Record *record = check_record(sema, node, name);
    sema->argument = argument;
    sema->at = outer;
    if (record)
        VEC_PUSH(sema->arena, &sema->instances, (FormatInstance){node, record});
    return record ? &record->packed : NULL;
}

const Format *planar_format(Sema *sema, const Format *format, Span span) {
    const Record *record = format->record;
    if (record && record->field_count <= MAX_PLANAR_FIELDS)
        return &record->planar;
    if (record)
        sema_error(sema, DIAG_BAD_FORMAT, span, "`Planar` takes at most %d fields, and `%s` has %d",
                   MAX_PLANAR_FIELDS, format->name, record->field_count);
    else
        sema_error(sema, DIAG_BAD_TYPE, span,
                   "`Planar` takes what a `format` declares, and %s has no fields", format->name);
    return NULL;
}
