#include "unwind/unwind.h"

#include "target/modules.h"
#include "target/safe_read.h"
#include "unwind/guess.h"
#include "unwind/tables.h"

void cg_unwind_afresh(void)
{
    cg_forget_pages();
    cg_forget_modules();
    cg_forget_tables();
}

/* A call to an address that holds no code faults before the callee has touched the stack. */
static bool undo_bad_call(struct cg_unwinder *unwinder, const struct cg_frame *frame)
{
    struct cg_registers caller = unwinder->registers;
    bool has_link = cg_is_known(&caller, CG_LINK);
    if (frame->trust != CG_TRUST_CONTEXT || cg_readable(frame->pc, 1))
        return false;
    if (!cg_follow_link(&caller)) {
        cg_return_to(&caller, cg_word_at(frame->sp));
        caller.value[CG_SP] += sizeof(uintptr_t);
    }
    enum cg_call call = cg_call_of(&caller);
    if (call == CG_NO_CALL)
        return false;
    /* After a return to nowhere, a link register still holds what an earlier call left. */
    if (has_link && call == CG_DIRECT_CALL)
        unwinder->trust = CG_TRUST_SCAN;
    unwinder->registers = caller;
    return true;
}

static bool step_to_caller(struct cg_unwinder *unwinder, struct cg_frame *frame)
{
    bool is_exact = frame->trust == CG_TRUST_CONTEXT;
    struct cg_registers caller = unwinder->registers;
    enum cg_table_result result = cg_unwind_by_table(&caller, is_exact, &frame->function);
    unwinder->trust = CG_TRUST_CFI;
    if (result == CG_OUTERMOST || (result == CG_UNWOUND && !is_exact && !caller.value[CG_PC]))
        return false;
    /* Only a function that has called nothing can share its caller's stack pointer. */
    if (result >= CG_UNWOUND && caller.value[CG_SP] >= frame->sp + !is_exact) {
        if (cg_readable(caller.value[CG_PC], 1)) {
            unwinder->registers = caller;
            unwinder->is_by_code = result == CG_UNWOUND_BY_CODE;
            return true;
        }
        frame->is_smashed = true;
        cg_set_register(&unwinder->registers, CG_SP, caller.value[CG_SP]);
        unwinder->registers.known &= ~CG_REGISTER_BIT(CG_LINK);
    }
    return undo_bad_call(unwinder, frame) ||
           cg_guess_caller(&unwinder->registers, &unwinder->trust);
}

bool cg_next_frame(struct cg_unwinder *unwinder, struct cg_frame *frame)
{
    if (unwinder->finished)
        return false;
    *frame = (struct cg_frame){
        .pc = unwinder->registers.value[CG_PC],
        .sp = unwinder->registers.value[CG_SP],
        .signal_context = cg_arch_signal_context(&unwinder->registers),
        .trust = unwinder->trust,
        .is_by_code = unwinder->is_by_code,
    };
    unwinder->is_by_code = false;
    if (frame->signal_context) {
        unwinder->trust = CG_TRUST_CONTEXT;
        unwinder->finished = !cg_arch_read_context(&unwinder->registers, frame->signal_context);
    } else {
        unwinder->finished = !step_to_caller(unwinder, frame);
    }
    return true;
}
