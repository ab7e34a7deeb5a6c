#include "handler/delivery.h"

#include "handler/arming.h"
#include "incident/turn.h"
#include "target/safe_read.h"
#include "unwind/unwind.h"

enum { MAX_SEARCHED_FRAMES = 128 };

/* A frame whose own siginfo is left over from whatever the stack held before. */
static _Atomic uintptr_t unfilled_frame;
static siginfo_t its_signal;

/* `is_rebuilt` comes in false if the kernel has filled in the frame's siginfo. */
static void find_signal_frame(const struct cg_registers *caller, void *data)
{
    struct cg_delivery *found = data;
    cg_unwind_afresh();
    struct cg_unwinder unwinder = cg_unwinder_at(caller);
    struct cg_frame frame = {0};
    for (unsigned depth = 0; depth < MAX_SEARCHED_FRAMES && !frame.signal_context; depth++)
        if (!cg_next_frame(&unwinder, &frame))
            return;
    if (!cg_readable(frame.signal_context, sizeof(uintptr_t)))
        return;
    found->context = frame.signal_context;
    siginfo_t info;
    found->is_rebuilt |=
        !CG_READ(info, cg_arch_siginfo_of(found->context)) || info.si_signo != found->info.si_signo;
    if (found->is_rebuilt)
        info = found->info;
    if (!found->is_rebuilt || cg_arch_fault_of(found->context, &info))
        found->info = info;
    its_signal = found->info;
    unfilled_frame = found->is_rebuilt ? found->context : 0;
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
        delivery = (struct cg_delivery){.info = {.si_signo = number, .si_code = CG_UNKNOWN_SOURCE},
                                        .is_rebuilt = !has_siginfo,
                                        .may_be_nested = true};
        cg_do_in_turn(find_signal_frame, &delivery);
        delivery.is_rebuilt |= !delivery.context;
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
