#include "handler/crash.h"

#include <stdlib.h>
#include <unistd.h>

#include "handler/arming.h"
#include "incident/turn.h"
#include "report/report.h"
#include "target/modules.h"
#include "target/safe_read.h"
#include "unwind/unwind.h"

enum { MAX_SEARCHED_FRAMES = 128 };

struct origin {
    struct cg_registers registers;
    siginfo_t signal;
    enum cg_access access;
    bool is_aborting, is_nested, is_in_last_reported;
};

/* These belong to the thread whose turn it is. */
static struct origin origin, last_reported;
static enum cg_condition condition;
static bool is_resumed, must_search, condition_held;

static void begin_at(uintptr_t context, const siginfo_t *signal)
{
    cg_arch_read_context(&origin.registers, context);
    origin.signal = *signal;
    origin.access = signal->si_code > 0 ? cg_arch_access(context) : CG_ACCESS_UNKNOWN;
}

/* The signal that a frame was built for: the kernel's word if we handled it, else the CPU's. */
static bool read_signal(uintptr_t context, bool passed_through_us, siginfo_t *signal)
{
    if (passed_through_us && cg_delivered_with(context, signal) &&
        cg_is_among(signal->si_signo, CG_CRASH_SIGNALS))
        return true;
    *signal = (siginfo_t){.si_signo = origin.signal.si_signo};
    return origin.signal.si_code <= 0 && cg_arch_fault_of(context, signal);
}

/* On ARM and with musl, no table tells where a function starts. */
static bool is_in_abort(const struct cg_frame *frame)
{
    enum { UNTIL_RAISE = 256 };
    uintptr_t start = cg_arch_code_address((uintptr_t)abort);
    return frame->function ? frame->function == start : frame->pc - start < UNTIL_RAISE;
}

static bool is_last_reported(uintptr_t pc, uintptr_t sp)
{
    return pc == last_reported.registers.value[CG_PC] && sp == last_reported.registers.value[CG_SP];
}

/* A handler that raises its signal again, or aborts, hides the fault. Its signal frame has it. */
static void search_stack(void)
{
    cg_unwind_afresh();
    const struct cg_module *ours = cg_module_with_code((uintptr_t)search_stack);
    struct cg_unwinder unwinder = cg_unwinder_at(&origin.registers);
    struct cg_frame frame;
    bool passed_through_us = false, has_left_us = false;
    for (unsigned depth = 0; depth < MAX_SEARCHED_FRAMES && cg_next_frame(&unwinder, &frame);
         depth++) {
        siginfo_t signal;
        origin.is_aborting |= is_in_abort(&frame);
        if (frame.trust > CG_TRUST_CFI && !frame.signal_context)
            continue;
        bool is_ours = cg_module_with_code(frame.pc) == ours;
        passed_through_us |= is_ours && has_left_us;
        has_left_us |= !is_ours;
        origin.is_in_last_reported |= is_last_reported(frame.pc, frame.sp);
        if (frame.signal_context && read_signal(frame.signal_context, passed_through_us, &signal)) {
            begin_at(frame.signal_context, &signal);
            origin.is_nested = true;
        }
        passed_through_us &= !frame.signal_context;
    }
}

static bool was_reported(void)
{
    const uintptr_t *now = origin.registers.value;
    return is_resumed && (is_last_reported(now[CG_PC], now[CG_SP]) || origin.is_in_last_reported ||
                          (origin.is_aborting && last_reported.is_aborting));
}

static void trace_and_report(void)
{
    if (must_search)
        search_stack();
    origin.is_aborting |= condition == CG_AS_AN_ABORT;
    condition_held = condition == CG_ALWAYS ||
                     (condition == CG_IF_NESTED ? origin.is_nested : origin.is_aborting);
    if (!condition_held || was_reported())
        return;
    if (origin.is_aborting && origin.signal.si_code == CG_UNKNOWN_SOURCE)
        origin.signal.si_code = SI_TKILL, origin.signal.si_pid = getpid();
    last_reported = origin;
    cg_incident.kind = CG_CRASH;
    cg_incident.is_fatal = true;
    cg_incident.signal = origin.signal;
    cg_incident.access = origin.access;
    cg_incident.registers = origin.registers;
    cg_incident.details = NULL;
    cg_report_incident();
}

bool cg_report_crash(const struct cg_delivery *delivery, enum cg_condition wanted, int64_t linger)
{
    const siginfo_t *info = &delivery->info;
    if (!cg_is_wanted(SIGSEGV))
        return false;
    struct cg_entry entry = cg_enter(0);
    enum cg_turn turn = cg_take_turn(delivery->context, info->si_signo);
    bool held = false;
    if (turn != CG_TURN_MISSED) {
        origin = (struct origin){.signal = *info};
        cg_forget_pages();
        if (delivery->context)
            begin_at(delivery->context, info);
        else
            cg_arch_own_registers(&origin.registers);
        condition = wanted;
        is_resumed = turn == CG_TURN_RESUMED;
        must_search = is_resumed || delivery->may_be_nested ||
                      (info->si_code <= 0 && info->si_pid == getpid());
        cg_incident.error_number = entry.error_number;
        cg_call_on_spare_stack(trace_and_report);
        held = condition_held;
        cg_end_turn(held || is_resumed ? linger : 0);
    }
    cg_leave(&entry);
    return held;
}
