#include "codegen/mlir/lower.h"

#include "codegen/mlir/backend.h"
#include "codegen/mlir/emitter.h"

#include <mlir-c/Conversion.h>
#include <mlir-c/Diagnostics.h>
#include <mlir-c/Dialect/GPU.h>
#include <mlir-c/Dialect/LLVM.h>
#include <mlir-c/Dialect/NVVM.h>
#include <mlir-c/Dialect/SCF.h>
#include <mlir-c/Pass.h>
#include <mlir-c/RegisterEverything.h>
#include <mlir-c/Target/LLVMIR.h>

typedef struct Built {
    MlirModule module;
    MlirOperation kernels; // the gpu.module
    int ptx_version;
} Built;

static void append_text(MlirStringRef piece, void *text) {
    text_append(text, piece.data, piece.length);
}

static MlirLogicalResult keep_message(MlirDiagnostic diagnostic, void *text) {
    mlirDiagnosticPrint(diagnostic, append_text, text);
    text_printf(text, " (");
    mlirLocationPrint(mlirDiagnosticGetLocation(diagnostic), append_text, text);
    text_printf(text, ")\n");
    return mlirLogicalResultSuccess();
}

MlirContext new_context(void) {
    MlirContext context = mlirContextCreateWithThreading(false);
    const MlirDialectHandle dialects[] = {
        mlirGetDialectHandle__gpu__(), mlirGetDialectHandle__llvm__(),
        mlirGetDialectHandle__nvvm__(), mlirGetDialectHandle__scf__()};
    mlirRegisterAllLLVMTranslations(context);
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        mlirDialectHandleLoadDialect(dialects[i], context);
    return context;
}

static void declare_shared_memory(Ir *ir) {
    MlirOperationState state = ir_state(
        ir, (Spec){"llvm.mlir.global", "sym_name = \"shared_memory\", global_type = !llvm.array<0 "
                                       "x i8>, addr_space = 3 : i32, "
                                       "alignment = 1024, linkage = #llvm.linkage<external>"});
    MlirRegion empty = mlirRegionCreate();
    mlirOperationStateAddOwnedRegions(&state, 1, &empty);
    ir_append(ir, &state);
}

static Built build_module(Ir *ir, const Target *target, const Schedule *const *entries, int count) {
    Built built = {mlirModuleCreateEmpty(ir->location), .ptx_version = target->ptx_version};
    MlirRegion region = mlirRegionCreate();
    MlirBlock block = mlirBlockCreate(0, NULL, NULL);
    mlirRegionAppendOwnedBlock(region, block);
    ir_open(ir, mlirModuleGetBody(built.module), false);
    ir_open(ir, block, false);
    declare_shared_memory(ir);
    for (int i = 0; i < count; i++)
        emit_entry(ir, entries[i], &built.ptx_version);
    ir_close(ir);
    const char *attributes = arena_printf(
        ir->arena,
        "sym_name = \"kernels\", targets = [#nvvm.target<chip = \"%s\", features = \"+ptx%d\"%s>]",
        target->name, built.ptx_version,
        // MLIR knows of tcgen05 on sm_100a alone. LLVM checks the rest of the family.
        target_has(target, FEATURE_TCGEN05) && !target_has(target, FEATURE_TCGEN05_INT8)
            ? ", verifyTarget = false"
            : "");
    MlirOperationState state = ir_state(ir, (Spec){"gpu.module", attributes});
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
    built.kernels = ir_append(ir, &state);
    return built;
}

// Only text can give a pass an option.
static bool add_passes(MlirPassManager passes, const char *pipeline, Text *messages) {
    return mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
        mlirPassManagerGetAsOpPassManager(passes), mlirStringRefCreateFromCString(pipeline),
        append_text, messages));
}

// With rollback it logs each operation that a branch moves, which is quadratic in a long block.
static bool add_branch_pass(MlirPassManager passes, Text *messages) {
    return add_passes(passes, "convert-scf-to-cf{allow-pattern-rollback=false}", messages);
}

// The default kind would mark the PTX's target `debug`.
static bool add_line_pass(MlirPassManager passes, Text *messages) {
    return add_passes(passes,
                      "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}",
                      messages);
}

static bool lower_to_llvm_dialect(MlirContext context, MlirOperation module, bool with_lines,
                                  Text *messages) {
    MlirPassManager passes = mlirPassManagerCreate(context);
    mlirPassManagerEnableVerifier(passes, false);
    bool is_ready = add_branch_pass(passes, messages);
    mlirPassManagerAddOwnedPass(passes, mlirCreateConversionConvertNVVMToLLVMPass());
    mlirPassManagerAddOwnedPass(passes, mlirCreateConversionArithToLLVMConversionPass());
    mlirPassManagerAddOwnedPass(passes, mlirCreateConversionConvertControlFlowToLLVMPass());
    bool lowered = is_ready && (!with_lines || add_line_pass(passes, messages)) &&
                   mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, module));
    mlirPassManagerDestroy(passes);
    return lowered;
}

static void print_module(MlirOperation module, Text *out) {
    MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
    mlirOpPrintingFlagsEnableDebugInfo(flags, true, false);
    mlirOperationPrintWithFlags(module, flags, append_text, out);
    mlirOpPrintingFlagsDestroy(flags);
}

static bool emit_built(MlirContext context, const Built *built, const Target *target, Emit emit,
                       Text *out, Text *messages) {
    MlirOperation module = mlirModuleGetOperation(built->module);
    if (!mlirOperationVerify(module))
        return false;
    if (emit == EMIT_MLIR) {
        print_module(module, out);
        return true;
    }
    if (!lower_to_llvm_dialect(context, module, emit == EMIT_PTX_WITH_LINES, messages))
        return false;
    LLVMContextRef llvm = LLVMContextCreate();
    LLVMModuleRef translated = mlirTranslateModuleToLLVMIR(built->kernels, llvm);
    bool done =
        translated && backend_emit(translated, target, built->ptx_version, emit, out, messages);
    LLVMContextDispose(llvm);
    return done;
}

void register_lowering(void) {
    mlirRegisterConversionSCFToControlFlowPass();
    mlirRegisterLLVMDIScopeForLLVMFuncOpPass();
    backend_register();
}

void lower_unit(MlirContext context, Arena *arena, Unit *unit) {
    unit->text = unit->messages = (Text){arena};
    MlirDiagnosticHandlerID handler =
        mlirContextAttachDiagnosticHandler(context, keep_message, &unit->messages, NULL);
    Arena scratch = {0};
    Ir ir;
    ir_init(&ir, &scratch, context);
    Built built = build_module(&ir, unit->target, unit->entries, unit->count);
    arena_free(&scratch);
    unit->ptx_version = built.ptx_version;
    unit->is_done =
        emit_built(context, &built, unit->target, unit->emit, &unit->text, &unit->messages);
    mlirModuleDestroy(built.module);
    mlirContextDetachDiagnosticHandler(context, handler);
}
