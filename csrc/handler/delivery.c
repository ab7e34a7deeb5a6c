#include "handler/delivery.h"

#include "handler/arming.h"
#include "handler/turn.h"
#include "report/report.h"
#include "support/safe_read.h"
#include "unwind/unwind.h"

enum { MAX_SEARCHED_FRAMES = 128 };

/* These belong to the thread whose turn it is. */
static struct cg_registers start;
static struct cg_delivery found;
static bool was_filled_in;

/* A frame whose own siginfo is left over from whatever the stack held before. */
static _Atomic uintptr_t unfilled_frame;
static siginfo_t its_signal;

static void find_signal_frame(void)
{
    cg_unwind_afresh();
    struct cg_unwinder unwinder = cg_unwinder_at(&start);
    struct cg_frame frame = {0};
    for (unsigned depth = 0; depth < MAX_SEARCHED_FRAMES && !frame.signal_context; depth++)
        if (!cg_next_frame(&unwinder, &frame))
            return;
    if (!cg_readable(frame.signal_context, sizeof(uintptr_t)))
        return;
    found.context = frame.signal_context;
    siginfo_t info;
    if (was_filled_in && CG_READ(info, cg_arch_siginfo_of(found.context)) &&
        info.si_signo == found.info.si_signo) {
        found.is_rebuilt = false;
        found.info = info;
    } else {
        info = found.info;
        its_signal = found.info = cg_arch_fault_of(found.context, &info) ? info : found.info;
    }
    unfilled_frame = found.is_rebuilt ? found.context : 0;
}

static struct cg_delivery look_on_stack(int number, bool has_siginfo)
{
    struct cg_delivery delivery = {.info = {.si_signo = number, .si_code = CG_UNKNOWN_SOURCE},
                                   .is_rebuilt = true,
                                   .may_be_nested = true};
    struct cg_entry entry = cg_enter();
    enum cg_turn turn = cg_take_turn(0, number);
    if (turn != CG_TURN_MISSED) {
        found = delivery;
        was_filled_in = has_siginfo;
        cg_arch_own_registers(&start);
        cg_call_on_spare_stack(find_signal_frame);
        delivery = found;
        cg_end_turn(turn == CG_TURN_RESUMED ? CG_FOR_NEXT_HANDLER : 0);
    }
    cg_leave(&entry);
    return delivery;
}

struct cg_delivery cg_receive(int number, const siginfo_t *info, uintptr_t context)
{
    /* SA_RESETHAND has reset the handler by now, but the kernel leaves the flags. */
    struct sigaction front = {0};
    cg_real_sigaction(number, NULL, &front);
    bool has_siginfo = front.sa_flags & SA_SIGINFO, is_direct = cg_arming_of(&front);
    struct cg_delivery delivery;
    if (has_siginfo && (uintptr_t)info == cg_arch_siginfo_of(context) &&
        cg_probe((uintptr_t)info) && info->si_signo == number) {
        delivery = (struct cg_delivery){.info = *info, .context = context};
        atomic_compare_exchange_strong(&unfilled_frame, &context, 0);
    } else {
        delivery = look_on_stack(number, has_siginfo);
    }
    delivery.is_direct = is_direct || !cg_is_function(&front);
    cg_mend_flags(number, front);
    return delivery;
}

bool cg_delivered_with(uintptr_t context, siginfo_t *info)
{
    *info = its_signal;
    return context == unfilled_frame ||
           (CG_READ(*info, cg_arch_siginfo_of(context)) && info->si_errno == 0);
}
