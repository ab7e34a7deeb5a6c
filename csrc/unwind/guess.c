/* A stack is full of return addresses that earlier calls left behind. One is believed only if it
 * follows a call instruction, and the tables lead on from it through nothing but such addresses. */
#include "unwind/guess.h"

#include "target/modules.h"
#include "target/safe_read.h"
#include "unwind/tables.h"

enum {
    WORD = sizeof(uintptr_t),
    MAX_SCANNED_BYTES = 256 << 10,
    MAX_FRAME_BYTES = 1 << 20,
    CONVINCING_CHAIN = 24,
    MAX_SEARCHED_CODE = 2048,
};

static bool is_after_call(const struct cg_registers *frame)
{
    return cg_module_with_code(frame->value[CG_PC]) && cg_call_of(frame) != CG_NO_CALL;
}

/* With a `target`, the chain must arrive exactly at that frame. */
static bool chain_holds(struct cg_registers registers, const struct cg_registers *target)
{
    for (unsigned length = 0; length < CONVINCING_CHAIN; length++) {
        uintptr_t function, sp = registers.value[CG_SP];
        enum cg_table_result result = cg_unwind_by_table(&registers, false, &function);
        if (result < CG_UNWOUND) /* musl's start-up code has no tables. */
            return !target && length > 0 && (result == CG_OUTERMOST || result == CG_NO_TABLE);
        if (registers.value[CG_SP] <= sp)
            return false;
        if (target && registers.value[CG_SP] >= target->value[CG_SP])
            return registers.value[CG_PC] == target->value[CG_PC];
        if (!is_after_call(&registers))
            return !target && cg_arch_signal_context(&registers);
    }
    return !target;
}

/* The same for a caller whose stack pointer is only the least that it can be: on AArch64 a callee's
 * variables lie above its return address. Corrects the stack pointer if the chain holds. */
static bool can_be_placed(struct cg_registers *caller, const struct cg_registers *target)
{
    struct cg_registers placed = *caller;
    uintptr_t least = caller->value[CG_SP];
    bool holds = CG_MAX_ABOVE_RETURN_ADDRESS && cg_place_by_record(&placed) &&
                 placed.value[CG_SP] - least < MAX_FRAME_BYTES && chain_holds(placed, target);
    for (int above = -least % CG_STACK_ALIGNMENT;
         !holds && above <= CG_MAX_ABOVE_RETURN_ADDRESS + CG_STACK_ALIGNMENT - WORD;
         above += CG_STACK_ALIGNMENT) {
        placed.value[CG_SP] = least + above;
        holds = chain_holds(placed, target);
    }
    if (holds)
        *caller = placed;
    return holds;
}

/* The frame record is the caller's frame pointer and then the return address. */
static struct cg_registers caller_by_record(uintptr_t record)
{
    struct cg_registers caller = {0};
    cg_set_register(&caller, CG_FP, cg_word_at(record));
    cg_return_to(&caller, cg_word_at(record + WORD));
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
    return cg_call_of(caller) != CG_NO_CALL;
}

bool cg_follow_link(struct cg_registers *registers)
{
    unsigned link = CG_LINK;
    if (!cg_is_known(registers, link))
        return false;
    cg_return_to(registers, registers->value[link]);
    registers->known &= CG_CALLEE_SAVED | CG_REGISTER_BIT(CG_SP) | CG_REGISTER_BIT(CG_PC);
    return true;
}

/* Whether `function` has given its frame up at this address, so that a jump there is a call. */
static bool has_left_frame(uintptr_t function, uintptr_t address, const struct cg_registers *caller)
{
    struct cg_registers callee = *caller;
    uintptr_t start = 0;
    unsigned link = CG_LINK;
    callee.value[CG_PC] = address;
    if (link < CG_REGISTER_COUNT)
        cg_set_register(&callee, link, caller->value[CG_PC]);
    else
        callee.value[CG_SP] -= WORD;
    return cg_unwind_by_table(&callee, true, &start) == CG_UNWOUND && start == function &&
           callee.value[CG_SP] == caller->value[CG_SP];
}

/* An indirect call, or a direct one to a function that may end in an indirect tail call. */
static bool may_reach_any_address(const struct cg_registers *caller)
{
    uintptr_t function = 0;
    if (cg_arch_call_before(caller->value[CG_PC] | caller->mode, &function) == CG_INDIRECT_CALL)
        return true;
    for (uintptr_t at = function; at < function + MAX_SEARCHED_CODE; at++)
        if (cg_arch_is_indirect_jump(at) && has_left_frame(function, at, caller))
            return true;
    return false;
}

static bool scan(const struct cg_registers *callee, const struct cg_registers *target,
                 struct cg_registers *caller)
{
    /* No library can call generated code, or a null pointer, directly. */
    bool needs_indirect_call = !cg_module_with_code(callee->value[CG_PC]);
    uintptr_t start = callee->value[CG_SP] & -(uintptr_t)WORD;
    uintptr_t end = target ? target->value[CG_SP] - WORD : start + MAX_SCANNED_BYTES;
    *caller = *callee;
    if (cg_follow_link(caller) && is_after_call(caller) &&
        !(target && target->value[CG_PC] == caller->value[CG_PC]) && can_be_placed(caller, NULL))
        return true;
    for (uintptr_t slot = start; slot < end && cg_readable(slot, WORD); slot += WORD) {
        *caller = caller_by_record(slot - WORD);
        if (!is_after_call(caller) || (needs_indirect_call && !may_reach_any_address(caller)))
            continue;
        if (can_be_placed(caller, target))
            return true;
        caller->value[CG_FP] = callee->value[CG_FP]; /* The callee may have left it alone. */
        if (cg_is_known(callee, CG_FP) && can_be_placed(caller, target))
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
        can_be_placed(&linked, NULL);
        *registers = linked;
        *trust = CG_TRUST_FRAME_POINTER;
    }
    return is_linked;
}
