// Barriers and fences.
#include "codegen/mlir/emitter.h"

void synchronize_warp(Ir *ir) {
    ir_effect(ir, VOID, SPEC("nvvm.bar.warp.sync", NULL, ir_i32(ir, -1)));
}

void fence_async_proxy(Ir *ir) {
    ir_effect(ir, VOID,
              (Spec){"nvvm.fence.proxy",
                     "kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>"});
}

void emit_barrier(Emitter *emitter, const Stmt *stmt) {
    Ir *ir = emitter->ir;
    bool is_all = stmt->kind == STMT_BARRIER_ALL;
    if (stmt->kind == STMT_FENCE_ASYNC) {
        fence_async_proxy(ir);
    } else if (stmt->kind == STMT_PIN) { // it only counts an event for a profiler
        ir_effect(ir, VOID, ir_assembly(ir, "pmevent 0;", "", true, 0, NULL));
    } else if (stmt->kind == STMT_BARRIER_WARP) {
        synchronize_warp(ir);
    } else if (is_all && emitter->grid->cluster > 1) {
        ir_effect(ir, VOID, (Spec){"nvvm.cluster.arrive", "aligned"});
        ir_effect(ir, VOID, (Spec){"nvvm.cluster.wait", "aligned"});
    } else if (is_all || !emitter->grid->tma) {
        ir_effect(ir, VOID, (Spec){"nvvm.barrier0"});
    } else {
        ir_effect(ir, VOID,
                  ir_intrinsic(ir, "nvvm.barrier.cta.sync.aligned.count",
                               VALS(ir_i32(ir, 1), ir_i32(ir, emitter->threads))));
    }
}

void emit_turn(Emitter *emitter, const Stmt *stmt) {
    enum { FIRST_TURN = 2 }; // after the block's barrier and the consumers'
    Ir *ir = emitter->ir;
    bool passes = stmt->kind == STMT_PASS_TURN;
    Val own = warpgroup_number(emitter);
    Val whose = ir_xor(ir, own, ir_i32(ir, FIRST_TURN + passes));
    if (!is_power_of_two(emitter->threads)) // 0, 1 and 2 pass to 1, 2 and 0
        whose = ir_plus(
            ir,
            passes ? ir_mask(ir, ir_plus(ir, ir_add(ir, own, ir_shift(ir, own, -1)), 1), 3) : own,
            FIRST_TURN);
    ir_effect(ir, VOID,
              ir_intrinsic(ir,
                           passes ? "nvvm.barrier.cta.arrive.aligned.count"
                                  : "nvvm.barrier.cta.sync.aligned.count",
                           VALS(whose, ir_i32(ir, 2 << WARPGROUP_BITS))));
}
