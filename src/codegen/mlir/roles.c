// Divides a block's warps among its roles. The consumers come first, then the producer's warpgroup.
// The warps of the issuer and the follower come after the producer threads that have work, in their
// warpgroup or the next.
#include "codegen/mlir/emitter.h"

// Otherwise ptxas would work out each map's address again in every step.
static const Val *kept_maps(const Emitter *emitter) {
    Ir *ir = emitter->ir;
    Val *maps = ARENA_ARRAY(emitter->arena, Val, emitter->grid->maps.count);
    for (int i = 0; i < emitter->grid->maps.count; i++) {
        Val address = ir_pure(ir, I64, SPEC("llvm.ptrtoint", NULL, emitter->maps[i])), words[2];
        for (int j = 0; j < 2; j++)
            words[j] = from_first_lane(ir, ir_extract(ir, ir_bitcast(ir, address, I32X2), j, I32));
        address = ir_bitcast(ir, ir_vector(ir, I32X2, 2, words), I64);
        maps[i] = ir_pure(ir, POINTER, SPEC("llvm.inttoptr", NULL, address));
    }
    return maps;
}

static void reallocate_registers(Emitter *emitter, WarpRole role) {
    Allotment allotment = emitter->grid->allotment;
    if (!allotment.producer)
        return;
    const int counts[] = {allotment.consumer, allotment.producer, allotment.issuer};
    const char *attributes =
        arena_printf(emitter->arena, "regCount = %d : i32, action = #nvvm<action %s>", counts[role],
                     role == CONSUMER ? "increase" : "decrease");
    ir_effect(emitter->ir, VOID, (Spec){"nvvm.setmaxregister", attributes});
}

// A role's threads count from 0.
static void emit_role(Emitter own, const Stmt *all, WarpRole role) {
    own.role = role;
    own.threads = role_threads(own.grid, role);
    own.thread_bits = floor_log2(2 * own.threads - 1);
    own.thread = ir_mask(own.ir, own.thread, (1 << own.thread_bits) - 1);
    reset_counters(&own);
    if (role == PRODUCER)
        own.maps = kept_maps(&own);
    VEC_FOR (stmt, &all->body)
        if ((*stmt)->role == role)
            emit_body(&own, &(*stmt)->body);
}

static void emit_issuer(Emitter *emitter, const Stmt *all, WarpRole role) {
    Ir *ir = emitter->ir;
    IrControl thread = ir_if(ir, elect(ir), true);
    if (emitter->grid->paired) {
        IrControl first = ir_if(ir, ir_compare(ir, EQ, cluster_rank(emitter), ir_i32(ir, 0)), true);
        emit_role(*emitter, all, ISSUER);
        ir_else(ir, &first, 0, NULL, true);
        emit_role(*emitter, all, RELAY);
        ir_end_if(ir, &first, NULL);
    } else {
        emit_role(*emitter, all, role);
    }
    ir_end_if(ir, &thread, NULL);
}

// Had the follower's branch come after the issuer's, ptxas would no longer see it as uniform.
static void emit_issuers(Emitter *emitter, const Stmt *all) {
    Ir *ir = emitter->ir;
    const GridPlan *grid = emitter->grid;
    bool has_issuer = grid->issuers >> ISSUER & 1;
    IrControl first = if_warp(emitter, EQ, grid->issuer);
    emit_issuer(emitter, all, has_issuer ? ISSUER : FOLLOWER);
    if (has_issuer && grid->issuers >> FOLLOWER & 1) {
        ir_else(ir, &first, 0, NULL, true);
        IrControl second = if_warp(emitter, EQ, grid->issuer + WARP_SIZE);
        emit_issuer(emitter, all, FOLLOWER);
        ir_end_if(ir, &second, NULL);
    }
    ir_end_if(ir, &first, NULL);
    synchronize_warp(ir);
}

static void emit_helpers(Emitter *emitter, const Stmt *all) {
    Ir *ir = emitter->ir;
    const GridPlan *grid = emitter->grid;
    bool apart = issuer_is_apart(grid);
    if (!apart)
        reallocate_registers(emitter, PRODUCER);
    IrControl loading = if_warp(emitter, ULT, producer_start(grid) + grid->producer_threads);
    if (apart)
        reallocate_registers(emitter, PRODUCER);
    emit_role(*emitter, all, PRODUCER);
    ir_else(ir, &loading, 0, NULL, true);
    if (apart)
        reallocate_registers(emitter, ISSUER);
    if (grid->issuer)
        emit_issuers(emitter, all);
    ir_end_if(ir, &loading, NULL);
}

void emit_roles(Emitter *emitter, const Stmt *all) {
    Ir *ir = emitter->ir;
    const GridPlan *grid = emitter->grid;
    IrControl helping = if_warp(emitter, UGE, producer_start(grid)), working = {0};
    emit_helpers(emitter, all);
    ir_else(ir, &helping, 0, NULL, true);
    reallocate_registers(emitter, CONSUMER);
    if (grid->thread_bits < WARPGROUP_BITS)
        working = if_warp(emitter, ULT, grid->threads);
    emit_role(*emitter, all, CONSUMER);
    if (grid->thread_bits < WARPGROUP_BITS)
        ir_end_if(ir, &working, NULL);
    ir_end_if(ir, &helping, NULL);
}
