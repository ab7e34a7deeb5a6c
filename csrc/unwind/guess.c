/* A stack is full of return addresses that earlier calls left behind. One is believed only if it
 * follows a call instruction, and the tables lead on from it through nothing but such addresses. */
#include "unwind/guess.h"

#include "support/safe_read.h"
#include "unwind/modules.h"
#include "unwind/tables.h"

enum {
    WORD = sizeof(uintptr_t),
    MAX_SCANNED_BYTES = 256 << 10,
    MAX_FRAME_BYTES = 1 << 20,
    CONVINCING_CHAIN = 24,
};

static bool is_return_address(uintptr_t address)
{
    return cg_module_with_code(address) && cg_arch_call_before(address) != CG_NO_CALL;
}

/* With a `target`, the chain must arrive exactly at that frame. */
static bool chain_holds(struct cg_registers registers, const struct cg_registers *target)
{
    for (unsigned length = 0; length < CONVINCING_CHAIN; length++) {
        uintptr_t function, sp = registers.value[CG_SP];
        enum cg_table_result result =
            cg_unwind_by_table(&registers, registers.value[CG_PC] - 1, &function);
        if (result != CG_UNWOUND) /* musl's start-up code has no tables. */
            return !target && length > 0 && (result == CG_OUTERMOST || result == CG_NO_TABLE);
        if (registers.value[CG_SP] <= sp)
            return false;
        if (target && registers.value[CG_SP] >= target->value[CG_SP])
            return registers.value[CG_PC] == target->value[CG_PC];
        if (!is_return_address(registers.value[CG_PC]))
            return !target && cg_arch_signal_context(&registers);
    }
    return !target;
}

/* The frame record is the caller's frame pointer and then the return address. */
static struct cg_registers caller_by_record(uintptr_t record)
{
    struct cg_registers caller = {0};
    cg_set_register(&caller, CG_FP, cg_word_at(record));
    cg_set_register(&caller, CG_PC, cg_arch_code_address(cg_word_at(record + WORD)));
    cg_set_register(&caller, CG_SP, record + 2 * WORD);
    return caller;
}

static bool follow_frame_pointer(const struct cg_registers *callee, struct cg_registers *caller)
{
    uintptr_t record = callee->value[CG_FP];
    if (!cg_is_known(callee, CG_FP) || record % WORD ||
        record - callee->value[CG_SP] > MAX_FRAME_BYTES)
        return false;
    *caller = caller_by_record(record);
    return cg_arch_call_before(caller->value[CG_PC]) != CG_NO_CALL;
}

static bool scan(const struct cg_registers *callee, const struct cg_registers *target,
                 struct cg_registers *caller)
{
    /* No library can call generated code, or a null pointer, directly. */
    bool needs_indirect_call = !cg_module_with_code(callee->value[CG_PC]);
    uintptr_t start = callee->value[CG_SP] & -(uintptr_t)WORD;
    uintptr_t end = target ? target->value[CG_SP] - WORD : start + MAX_SCANNED_BYTES;
    for (uintptr_t slot = start; slot < end && cg_readable(slot, WORD); slot += WORD) {
        *caller = caller_by_record(slot - WORD);
        uintptr_t address = caller->value[CG_PC];
        if (!is_return_address(address) ||
            (needs_indirect_call && cg_arch_call_before(address) != CG_INDIRECT_CALL))
            continue;
        if (chain_holds(*caller, target))
            return true;
        caller->value[CG_FP] = callee->value[CG_FP]; /* The callee may have left it alone. */
        if (cg_is_known(callee, CG_FP) && chain_holds(*caller, target))
            return true;
    }
    return false;
}

bool cg_guess_caller(struct cg_registers *registers, enum cg_trust *trust)
{
    struct cg_registers linked, scanned;
    bool is_linked = follow_frame_pointer(registers, &linked);
    /* The frame pointer may be that of a function further out, so look for frames before it. */
    if (scan(registers, is_linked ? &linked : NULL, &scanned)) {
        *registers = scanned;
        *trust = CG_TRUST_SCAN;
        return true;
    }
    if (is_linked) {
        *registers = linked;
        *trust = CG_TRUST_FRAME_POINTER;
    }
    return is_linked;
}
