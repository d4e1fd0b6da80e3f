// A kernel's entries, as llvm.func operations.
#include "codegen/mlir/emitter.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/Dialect/LLVM.h>

void emit_at(Emitter *emitter, Span span) {
    if (!span.source)
        return;
    Position position = source_position(span.source, span.start);
    emitter->ir->location = mlirLocationFileLineColGet(
        emitter->ir->context, mlirStringRefCreateFromCString(span.source->path), position.line,
        position.column);
}

void emit_needs_ptx(Emitter *emitter, int version) {
    *emitter->ptx_version = max_i64(*emitter->ptx_version, version);
}

static Type argument_type(const Argument *argument) {
    static const Type types[] = {
        [ARGUMENT_POINTER] = GLOBAL_POINTER, [ARGUMENT_STRIDE] = I64, [ARGUMENT_EXTENT] = I32};
    if (argument->kind != ARGUMENT_SCALAR)
        return types[argument->kind];
    const Format *format = argument->param->type.element;
    if (format->bits <= 8)
        return I8;
    return format->bits == 16 && !format_is_float(format) ? I16 : type_of_format(format);
}

// A pointer carries the format of the plane that it points to, as an MLIR type.
static const char *argument_attributes(Arena *arena, const Interface *interface) {
    Text text = {arena};
    VEC_FOR (argument, &interface->arguments) {
        text_printf(&text, "%s{tsr.name = \"%s\"", text.length ? ", " : "", argument->name);
        if (argument->kind == ARGUMENT_POINTER) {
            Plane planes[MAX_PLANES];
            tensor_planes(&argument->param->type, planes);
            text_printf(&text, ", tsr.format = %s", planes[argument->plane].format->mlir);
        }
        text_printf(&text, "}");
    }
    return text_string(&text);
}

static void emit_entry(Emitter emitter, const Interface *interface, const Launch *launch) {
    Ir *ir = emitter.ir;
    Arena *arena = emitter.arena;
    int count = interface->arguments.count;
    MlirRegion region = mlirRegionCreate();
    MlirBlock block = mlirBlockCreate(0, NULL, NULL);
    MlirType *types = ARENA_ARRAY(arena, MlirType, count);
    Val *arguments = ARENA_ARRAY(arena, Val, count);
    emitter.module = ir->scope;
    mlirRegionAppendOwnedBlock(region, block);
    ir->scope = NULL;
    ir_open(ir, block, false);
    emit_at(&emitter, interface->kernel->span);
    for (int i = 0; i < count; i++) {
        const Argument *argument = &interface->arguments.items[i];
        Type type = argument_type(argument);
        types[i] = ir->types[type];
        Value *value = ir_wrap(ir, mlirBlockAddArgument(block, types[i], ir->location), type);
        value->most = argument->kind == ARGUMENT_EXTENT ? INT32_MAX : value->most;
        arguments[i] = value;
    }
    emitter.arguments = arguments;
    emitter.thread =
        ir_bounded(ir, I32, (Spec){"nvvm.read.ptx.sreg.tid.x"}, launch->fast.threads - 1);
    emitter.shared =
        ir_pure(ir, SHARED_POINTER, (Spec){"llvm.mlir.addressof", "global_name = @shared_memory"});
    emitter.tiles = ARENA_ARRAY(arena, Tile *, emitter.grid->node_count);
    emitter.variables = ARENA_ARRAY(arena, Tile *, emitter.grid->register_count);
    emitter.windows = ARENA_ARRAY(arena, WindowState, interface->kernel->window_count);
    emit_block(&emitter);
    emit_at(&emitter, interface->kernel->span);
    ir_effect(ir, VOID, (Spec){"llvm.return"});
    ir_close(ir);
    ir->scope = emitter.module;

    const char *attributes =
        arena_printf(arena,
                     "sym_name = \"%s\", arg_attrs = [%s], nvvm.kernel, nvvm.reqntid = array<i32: "
                     "%d>, nvvm.minctasm = 1 : i32",
                     emitter.aligned ? launch->fast.name : launch->general.name,
                     argument_attributes(arena, interface), launch->fast.threads);
    MlirOperationState state = ir_state(ir, (Spec){"llvm.func", attributes});
    MlirNamedAttribute signature = mlirNamedAttributeGet(
        mlirIdentifierGet(ir->context, mlirStringRefCreateFromCString("function_type")),
        mlirTypeAttrGet(mlirLLVMFunctionTypeGet(ir->types[VOID], count, types, false)));
    mlirOperationStateAddAttributes(&state, 1, &signature);
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
    ir_append(ir, &state);
}

void emit_kernel(Ir *ir, const Plan *plan, int *ptx_version) {
    for (int i = 0; i < plan->grids.count; i++) {
        const Launch *launch = &plan->interface.launches.items[i];
        Emitter emitter = {ir,   ir->arena,  plan->program->target, plan->grids.items[i],
                           true, ptx_version};
        emit_entry(emitter, &plan->interface, launch);
        emitter.aligned = false;
        if (launch->general.name)
            emit_entry(emitter, &plan->interface, launch);
    }
}
