#include "codegen/mlir/ir.h"

#include <assert.h>
#include <mlir-c/BuiltinAttributes.h>
#include <string.h>

enum { MEMO_BUCKETS = 1 << 13, MOST_KEY_WORDS = 8 };

// What has been built or parsed before. The key is a text, and a few words.
struct Memo {
    Memo *next;
    const char *text;
    uintptr_t words[MOST_KEY_WORDS];
    Val value;
    MlirAttribute attribute;
};

static const struct {
    const char *name;
    int bits; // of an integer
} type_rows[TYPE_COUNT] = {
    [VOID] = {"!llvm.void"},
    [I1] = {"i1", 1},
    [I8] = {"i8", 8},
    [I16] = {"i16", 16},
    [I32] = {"i32", 32},
    [I64] = {"i64", 64},
    [F16] = {"f16"},
    [BF16] = {"bf16"},
    [F32] = {"f32"},
    [F64] = {"f64"},
    [F16X2] = {"vector<2xf16>"},
    [BF16X2] = {"vector<2xbf16>"},
    [F32X2] = {"vector<2xf32>"},
    [I8X2] = {"vector<2xi8>"},
    [I16X2] = {"vector<2xi16>"},
    [I32X2] = {"vector<2xi32>"},
    [I32X4] = {"vector<4xi32>"},
    [I32X8] = {"vector<8xi32>"},
    [I32X16] = {"vector<16xi32>"},
    [I32X32] = {"vector<32xi32>"},
    [TENSOR_POINTER] = {"!llvm.ptr<6>"},
    [GLOBAL_POINTER] = {"!llvm.ptr<1>"},
    [CLUSTER_POINTER] = {"!llvm.ptr<7>"},
    [POINTER] = {"!llvm.ptr"},
    [SHARED_POINTER] = {"!llvm.ptr<3>"},
};

static MlirStringRef string_ref(const char *text) {
    return mlirStringRefCreate(text, strlen(text));
}

void ir_init(Ir *ir, Arena *arena, MlirContext context) {
    *ir = (Ir){arena, context, mlirLocationUnknownGet(context)};
    ir->memos = ARENA_ARRAY(arena, Memo *, MEMO_BUCKETS);
    for (int type = 0; type < TYPE_COUNT; type++)
        ir->types[type] = mlirTypeParseGet(context, string_ref(type_rows[type].name));
}

static Memo *find_memo(Ir *ir, const char *text, const uintptr_t words[MOST_KEY_WORDS]) {
    uint64_t hash = 0;
    for (const char *c = text; *c; c++)
        hash = hash * 31 + (uint8_t)*c;
    for (int i = 0; i < MOST_KEY_WORDS; i++)
        hash = (hash ^ words[i]) * 0x9E3779B97F4A7C15 + (hash >> 29);
    Memo **bucket = &ir->memos[(hash >> 32) % MEMO_BUCKETS];
    for (Memo *memo = *bucket; memo; memo = memo->next)
        if (memcmp(memo->words, words, sizeof(memo->words)) == 0 && strcmp(memo->text, text) == 0)
            return memo;
    Memo *memo = ARENA_NEW(ir->arena, Memo);
    *memo = (Memo){*bucket, text};
    memcpy(memo->words, words, sizeof(memo->words));
    return *bucket = memo;
}

static MlirAttribute parse_attribute(Ir *ir, const char *text, bool dictionary) {
    Memo *memo = find_memo(ir, text, (uintptr_t[MOST_KEY_WORDS]){TYPE_COUNT, dictionary});
    if (mlirAttributeIsNull(memo->attribute))
        memo->attribute = mlirAttributeParseGet(
            ir->context, string_ref(dictionary ? arena_printf(ir->arena, "{%s}", text) : text));
    assert(!mlirAttributeIsNull(memo->attribute));
    return memo->attribute;
}

MlirAttribute ir_attribute(Ir *ir, const char *text) {
    return parse_attribute(ir, text, false);
}

MlirOperationState ir_state(Ir *ir, Spec spec) {
    MlirOperationState state = mlirOperationStateGet(string_ref(spec.name), ir->location);
    MlirValue *operands = ARENA_ARRAY(ir->arena, MlirValue, spec.count);
    for (int i = 0; i < spec.count; i++) {
        assert(ir_in_reach(spec.operands[i]));
        operands[i] = spec.operands[i]->handle;
    }
    if (spec.count > 0)
        mlirOperationStateAddOperands(&state, spec.count, operands);
    if (!spec.attributes)
        return state;
    MlirAttribute all = parse_attribute(ir, spec.attributes, true);
    for (intptr_t i = 0; i < mlirDictionaryAttrGetNumElements(all); i++) {
        MlirNamedAttribute attribute = mlirDictionaryAttrGetElement(all, i);
        mlirOperationStateAddAttributes(&state, 1, &attribute);
    }
    return state;
}

static MlirOperation append_to(const Scope *scope, MlirOperationState *state) {
    MlirOperation operation = mlirOperationCreate(state);
    mlirBlockAppendOwnedOperation(scope->block, operation);
    return operation;
}

MlirOperation ir_append(Ir *ir, MlirOperationState *state) {
    return append_to(ir->scope, state);
}

Value *ir_wrap(Ir *ir, MlirValue handle, Type type) {
    Value *value = ARENA_NEW(ir->arena, Value);
    int bits = type_rows[type].bits;
    *value =
        (Value){handle, type, ir->scope, .most = bits ? UINT64_MAX >> (64 - bits) : UINT64_MAX};
    return value;
}

static Value *build_in(Ir *ir, Scope *scope, Type type, MlirOperationState *state) {
    mlirOperationStateAddResults(state, 1, &ir->types[type]);
    Value *value = ir_wrap(ir, mlirOperationGetResult(append_to(scope, state), 0), type);
    value->scope = scope;
    return value;
}

static Scope *outermost_for(const Ir *ir, Spec spec) {
    int depth = 0;
    for (int i = 0; i < spec.count; i++)
        depth = spec.operands[i]->scope->depth > depth ? spec.operands[i]->scope->depth : depth;
    Scope *scope = ir->scope;
    while (scope->depth > depth && !(scope->sealed && spec.count > 0))
        scope = scope->parent;
    return scope;
}

void ir_promise(Val a, uint64_t most) {
    if (!a->is_constant && most < a->most)
        ((Value *)a)->most = most;
}

Val ir_bounded(Ir *ir, Type type, Spec spec, uint64_t most) {
    uintptr_t words[MOST_KEY_WORDS] = {type};
    assert(spec.count + 2 <= MOST_KEY_WORDS);
    words[1] = spec.attributes ? (uintptr_t)parse_attribute(ir, spec.attributes, true).ptr : 0;
    for (int i = 0; i < spec.count; i++)
        words[2 + i] = (uintptr_t)spec.operands[i];
    Memo *memo = find_memo(ir, spec.name, words);
    if (!ir_in_reach(memo->value)) {
        MlirOperationState state = ir_state(ir, spec);
        Value *value = build_in(ir, outermost_for(ir, spec), type, &state);
        value->most = most < value->most ? most : value->most;
        bool adds = !strcmp(spec.name, "llvm.add") || !strcmp(spec.name, "llvm.getelementptr");
        bool offset = adds && spec.operands[1]->is_constant;
        if (offset || strcmp(spec.name, "llvm.bitcast") == 0)
            value->base = spec.operands[0];
        value->bits = offset ? spec.operands[1]->bits : 0;
        if (!strcmp(spec.name, "llvm.mul") && spec.operands[1]->is_constant &&
            value->most <= (type == I64 ? INT64_MAX : INT32_MAX)) {
            value->multiplicand = spec.operands[0];
            value->factor = spec.operands[1]->bits;
        }
        value->narrower = strcmp(spec.name, "llvm.zext") == 0 ? spec.operands[0] : NULL;
        memo->value = value;
    }
    return memo->value;
}

Val ir_pure(Ir *ir, Type type, Spec spec) {
    return ir_bounded(ir, type, spec, UINT64_MAX);
}

Val ir_effect(Ir *ir, Type type, Spec spec) {
    MlirOperationState state = ir_state(ir, spec);
    if (type != VOID)
        return build_in(ir, ir->scope, type, &state);
    ir_append(ir, &state);
    return NULL;
}

void ir_effect_many(Ir *ir, Type type, Spec spec, int count, Val *results) {
    static const char *const positions[] = {"position = array<i64: 0>", "position = array<i64: 1>",
                                            "position = array<i64: 2>", "position = array<i64: 3>",
                                            "position = array<i64: 4>", "position = array<i64: 5>",
                                            "position = array<i64: 6>", "position = array<i64: 7>"};
    if (count == 1) {
        results[0] = ir_effect(ir, type, spec);
        return;
    }
    assert(count <= (int)COUNT_OF(positions));
    Memo *memo = find_memo(ir, "struct", (uintptr_t[MOST_KEY_WORDS]){type, count});
    if (mlirAttributeIsNull(memo->attribute)) {
        const char *fields = type_rows[type].name;
        for (int i = 1; i < count; i++)
            fields = arena_printf(ir->arena, "%s, %s", fields, type_rows[type].name);
        memo->attribute = ir_attribute(ir, arena_printf(ir->arena, "!llvm.struct<(%s)>", fields));
    }
    MlirType structure = mlirTypeAttrGetValue(memo->attribute);
    MlirOperationState state = ir_state(ir, spec);
    mlirOperationStateAddResults(&state, 1, &structure);
    Val all = ir_wrap(ir, mlirOperationGetResult(ir_append(ir, &state), 0), VOID);
    for (int i = 0; i < count; i++)
        results[i] = ir_effect(ir, type, SPEC("llvm.extractvalue", positions[i], all));
}

Spec ir_intrinsic(Ir *ir, const char *name, int count, const Val *operands) {
    return (Spec){"llvm.call_intrinsic",
                  arena_printf(ir->arena,
                               "intrin = \"llvm.%s\", op_bundle_sizes = array<i32>, "
                               "operandSegmentSizes = array<i32: %d, 0>",
                               name, count),
                  count, operands};
}

Spec ir_assembly(Ir *ir, const char *ptx, const char *constraints, bool effects, int count,
                 const Val *operands) {
    return (Spec){"llvm.inline_asm",
                  arena_printf(ir->arena, "asm_string = \"%s\", constraints = \"%s%s\"%s", ptx,
                               constraints,
                               !effects       ? ""
                               : *constraints ? ",~{memory}"
                                              : "~{memory}",
                               effects ? ", has_side_effects" : ""),
                  count, operands};
}

static Value *build_constant(Ir *ir, Type type, MlirAttribute attribute) {
    Spec spec = {"llvm.mlir.constant"};
    MlirOperationState state = ir_state(ir, spec);
    MlirNamedAttribute named =
        mlirNamedAttributeGet(mlirIdentifierGet(ir->context, string_ref("value")), attribute);
    mlirOperationStateAddAttributes(&state, 1, &named);
    return build_in(ir, outermost_for(ir, spec), type, &state);
}

Val ir_integer(Ir *ir, Type type, int64_t value) {
    int unused = 64 - type_rows[type].bits;
    value = (int64_t)((uint64_t)value << unused) >> unused;
    Memo *memo = find_memo(ir, "integer", (uintptr_t[MOST_KEY_WORDS]){type, (uintptr_t)value});
    if (!ir_in_reach(memo->value)) {
        Value *constant = build_constant(ir, type, mlirIntegerAttrGet(ir->types[type], value));
        constant->is_constant = true;
        constant->bits = value;
        constant->most &= (uint64_t)value;
        memo->value = constant;
    }
    return memo->value;
}

Val ir_real(Ir *ir, Type type, double value) {
    uintptr_t words[MOST_KEY_WORDS] = {type};
    memcpy(&words[1], &value, sizeof(value));
    Memo *memo = find_memo(ir, "real", words);
    if (!ir_in_reach(memo->value))
        memo->value =
            build_constant(ir, type, mlirFloatAttrDoubleGet(ir->context, ir->types[type], value));
    return memo->value;
}
