// Loops and branches, as scf operations. Each is appended only once its body is complete, so what
// the body hoists lands before it.
#include "codegen/mlir/integer.h"

#include <string.h>

// LLVM and ptxas would both unroll a loop that is already as long as it should be.
static const char rolled[] = "loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>";

void ir_open(Ir *ir, MlirBlock block, bool sealed) {
    Scope *scope = ARENA_NEW(ir->arena, Scope);
    *scope = (Scope){ir->scope, ir->scope ? ir->scope->depth + 1 : 0, block, sealed};
    ir->scope = scope;
}

void ir_close(Ir *ir) {
    ir->scope->closed = true;
    ir->scope = ir->scope->parent;
}

static MlirRegion open_region(Ir *ir, bool sealed) {
    MlirRegion region = mlirRegionCreate();
    MlirBlock block = mlirBlockCreate(0, NULL, NULL);
    mlirRegionAppendOwnedBlock(region, block);
    ir_open(ir, block, sealed);
    return region;
}

static Value *add_argument(Ir *ir, Scope *scope, Type type) {
    Value *value =
        ir_wrap(ir, mlirBlockAddArgument(scope->block, ir->types[type], ir->location), type);
    value->scope = scope;
    return value;
}

static void close_region(Ir *ir, int count, const Val *yielded) {
    ir_effect(ir, VOID, (Spec){"scf.yield", NULL, count, yielded});
    ir_close(ir);
}

static void finish(Ir *ir, IrControl *control, Spec spec, int count, const Val *like) {
    MlirOperationState state = ir_state(ir, spec);
    mlirOperationStateAddOwnedRegions(&state, control->index && !control->proceeds ? 1 : 2,
                                      control->regions);
    for (int i = 0; i < count; i++)
        mlirOperationStateAddResults(&state, 1, &ir->types[like[i]->type]);
    MlirOperation operation = ir_append(ir, &state);
    control->carried = ARENA_ARRAY(ir->arena, Val, control->count);
    for (int i = 0; i < control->count; i++)
        control->carried[i] = ir_wrap(ir, mlirOperationGetResult(operation, i), like[i]->type);
}

IrControl ir_for(Ir *ir, Val begin, Val end, uint64_t most, int count, const Val *initial) {
    IrControl loop = {{begin, end, ir_i32(ir, 1)}, {open_region(ir, false)}, count, initial};
    Value *index = add_argument(ir, ir->scope, I32);
    index->most = most;
    loop.index = index;
    loop.carried = ARENA_ARRAY(ir->arena, Val, count);
    for (int i = 0; i < count; i++)
        loop.carried[i] = add_argument(ir, ir->scope, initial[i]->type);
    return loop;
}

static Val move_on(Ir *ir, Induction *moving, int64_t ahead) {
    moving->latest =
        ir_offset(ir, moving->latest, ir_times(ir, moving->stride, ahead - moving->latest_ahead));
    moving->latest_ahead = ahead;
    return moving->latest;
}

Val ir_induction(Ir *ir, Val pointer, Val stride, Motion motion) {
    Scope *body = motion.iteration->scope;
    VEC_FOR (known, &body->inductions)
        if (known->origin == pointer && known->stride == stride &&
            known->first.per_iteration == motion.per_iteration)
            return move_on(ir, known, motion.ahead);
    Val initial = ir_offset(ir, pointer, ir_times(ir, stride, motion.ahead));
    Val current = add_argument(ir, body, pointer->type);
    VEC_PUSH(ir->arena, &body->inductions,
             (Induction){pointer, stride, initial, motion, current, motion.ahead});
    return current;
}

// An scf.while, whose index is the first of its values. Its first region only tests.
static void end_while(Ir *ir, IrControl *loop, const Val *next) {
    int count = loop->count + 1, flag = 0;
    Val *initial = ARENA_ARRAY(ir->arena, Val, count), *values = ARENA_ARRAY(ir->arena, Val, count);
    Val *tested = ARENA_ARRAY(ir->arena, Val, count + 1);
    initial[0] = loop->operands[0];
    values[0] = loop->is_endless
                    ? loop->index
                    : ir_pure(ir, I32, SPEC("llvm.add", NULL, loop->index, loop->operands[2]));
    for (int i = 1; i < count; i++) {
        initial[i] = loop->initial[i - 1];
        values[i] = next[i - 1];
        flag = loop->carried[i - 1] == loop->proceeds ? i : flag;
    }
    close_region(ir, count, values);
    loop->regions[1] = loop->regions[0];
    loop->regions[0] = open_region(ir, true);
    for (int i = 0; i < count; i++)
        tested[1 + i] = add_argument(ir, ir->scope, initial[i]->type);
    tested[0] = tested[1 + flag];
    if (!loop->is_endless)
        tested[0] = ir_and(ir, tested[0], ir_compare(ir, SLT, tested[1], loop->operands[1]));
    ir_effect(ir, VOID, (Spec){"scf.condition", NULL, count + 1, tested});
    ir_close(ir);
    loop->count = count;
    finish(ir, loop, (Spec){"scf.while", rolled, count, initial}, count, initial);
    loop->carried++;
}

void ir_end_for(Ir *ir, IrControl *loop, const Val *next) {
    if (loop->proceeds) {
        end_while(ir, loop, next);
        return;
    }
    int count = loop->count + ir->scope->inductions.count;
    Val *operands = ARENA_ARRAY(ir->arena, Val, 3 + count);
    Val *yielded = ARENA_ARRAY(ir->arena, Val, count);
    memcpy(operands, loop->operands, sizeof(loop->operands));
    for (int i = 0; i < loop->count; i++) {
        operands[3 + i] = loop->initial[i];
        yielded[i] = next[i];
    }
    for (int i = loop->count; i < count; i++) {
        Induction *moving = &ir->scope->inductions.items[i - loop->count];
        operands[3 + i] = moving->initial;
        yielded[i] = move_on(ir, moving, moving->first.ahead + moving->first.per_iteration);
    }
    close_region(ir, count, yielded);
    finish(ir, loop, (Spec){"scf.for", rolled, 3 + count, operands}, count, yielded);
}

IrControl ir_if(Ir *ir, Val condition, bool sealed) {
    return (IrControl){{condition}, {open_region(ir, sealed)}};
}

void ir_else(Ir *ir, IrControl *branch, int count, const Val *yielded, bool sealed) {
    close_region(ir, count, yielded);
    branch->count = count;
    branch->regions[1] = open_region(ir, sealed);
}

void ir_end_if(Ir *ir, IrControl *branch, const Val *yielded) {
    close_region(ir, branch->count, yielded);
    if (mlirRegionIsNull(branch->regions[1]))
        branch->regions[1] = mlirRegionCreate();
    finish(ir, branch, (Spec){"scf.if", NULL, 1, branch->operands}, branch->count, yielded);
}
