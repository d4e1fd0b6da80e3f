// A kernel's entries, as llvm.func operations.
#include "codegen/mlir/emitter.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/Dialect/LLVM.h>

enum { SMALL_PARAMETER_BYTES = 4096 }; // all that older PTX allows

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
static const char *argument_attributes(Arena *arena, const Interface *interface,
                                       const Entry *entry) {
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
    VEC_FOR (map, &entry->maps)
        text_printf(&text,
                    ", {tsr.name = \"%s.map\", llvm.byval = !llvm.array<128 x i8>, llvm.align = "
                    "64, nvvm.grid_constant}",
                    map->param->name);
    return text_string(&text);
}

// Adds the entry's arguments to its first block, and returns their types.
static MlirType *add_arguments(Emitter *emitter, const Interface *interface, int count) {
    Ir *ir = emitter->ir;
    MlirType *types = ARENA_ARRAY(emitter->arena, MlirType, count);
    Val *values = ARENA_ARRAY(emitter->arena, Val, count);
    for (int i = 0; i < count; i++) {
        const Argument *argument =
            i < interface->arguments.count ? &interface->arguments.items[i] : NULL;
        Type type = argument ? argument_type(argument) : POINTER;
        types[i] = ir->types[type];
        Value *value =
            ir_wrap(ir, mlirBlockAddArgument(ir->scope->block, types[i], ir->location), type);
        value->most = argument && argument->kind == ARGUMENT_EXTENT ? INT32_MAX : value->most;
        values[i] = value;
    }
    emitter->arguments = values;
    emitter->maps = values + interface->arguments.count;
    return types;
}

static void emit_schedule(Emitter *emitter) {
    Ir *ir = emitter->ir;
    const Entry *entry = emitter->schedule->entry;
    const GridPlan *grid = emitter->grid;
    emitter->threads = grid->threads;
    emitter->thread_bits = grid->thread_bits;
    emitter->thread = ir_bounded(ir, I32, (Spec){"nvvm.read.ptx.sreg.tid.x"}, entry->threads - 1);
    emitter->shared =
        ir_pure(ir, SHARED_POINTER, (Spec){"llvm.mlir.addressof", "global_name = @shared_memory"});
    emitter->real = ir_integer(ir, I1, 1);
    emitter->tiles = ARENA_ARRAY(emitter->arena, Tile *, grid->node_count);
    emitter->variables = ARENA_ARRAY(emitter->arena, Tile *, grid->register_count);
    emitter->late_operands = ARENA_ARRAY(emitter->arena, Words, grid->register_count);
    emitter->homes = ARENA_ARRAY(emitter->arena, const Node *, grid->register_count);
    emitter->register_sets = ARENA_ARRAY(emitter->arena, int, grid->node_count);
    emitter->ranges = ARENA_ARRAY(emitter->arena, Range, grid->kernel->window_count);
    emitter->prefetched = ARENA_ARRAY(emitter->arena, Tile **, grid->kernel->window_count);
    emitter->windows = ARENA_ARRAY(emitter->arena, WindowState, grid->kernel->window_count);
    if (grid->has_descriptors || grid->tma != TMA_NONE) {
        emitter->warp = from_first_lane(ir, emitter->thread);
        // From sm_90 on this address takes a slow special register, which ptxas would read in every
        // step.
        Val shared =
            from_first_lane(ir, ir_pure(ir, I32, SPEC("llvm.ptrtoint", NULL, emitter->shared)));
        emitter->shared = ir_pure(ir, SHARED_POINTER, SPEC("llvm.inttoptr", NULL, shared));
    }
    reset_counters(emitter);
    emit_body(emitter, &emitter->schedule->body);
    emit_at(emitter, grid->kernel->span);
    ir_effect(ir, VOID, (Spec){"llvm.return"});
}

// Asked for no count of blocks, ptxas may spill to fit more. A general entry has an address for
// each element, so it asks for one.
void emit_entry(Ir *ir, const Schedule *schedule, int *ptx_version) {
    Emitter emitter = {
        ir, ir->arena, schedule, schedule->target, schedule->grid, schedule->is_fast, ptx_version};
    const Interface *interface = schedule->interface;
    const Entry *entry = schedule->entry;
    int count = interface->arguments.count + entry->maps.count;
    if (interface->arguments.count * 8 + (entry->maps.count + 1) * 128 > SMALL_PARAMETER_BYTES)
        emit_needs_ptx(&emitter, 81);
    MlirRegion region = mlirRegionCreate();
    MlirBlock block = mlirBlockCreate(0, NULL, NULL);
    mlirRegionAppendOwnedBlock(region, block);
    emitter.module = ir->scope;
    ir->scope = NULL;
    ir_open(ir, block, false);
    emit_at(&emitter, interface->kernel->span);
    MlirType *types = add_arguments(&emitter, interface, count);
    emit_schedule(&emitter);
    ir_close(ir);
    ir->scope = emitter.module;

    Text attributes = {emitter.arena};
    text_printf(&attributes,
                "sym_name = \"%s\", arg_attrs = [%s], nvvm.kernel, nvvm.reqntid = array<i32: %d>, "
                "nvvm.minctasm = %d : i32",
                entry->name, argument_attributes(emitter.arena, interface, entry), entry->threads,
                emitter.aligned ? emitter.grid->allotment.blocks : 1);
    if (entry->cluster > 1)
        text_printf(&attributes, ", nvvm.cluster_dim = array<i32: %d, 1, 1>", entry->cluster);
    MlirOperationState state = ir_state(ir, (Spec){"llvm.func", text_string(&attributes)});
    MlirNamedAttribute signature = mlirNamedAttributeGet(
        mlirIdentifierGet(ir->context, mlirStringRefCreateFromCString("function_type")),
        mlirTypeAttrGet(mlirLLVMFunctionTypeGet(ir->types[VOID], count, types, false)));
    mlirOperationStateAddAttributes(&state, 1, &signature);
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
    ir_append(ir, &state);
}
