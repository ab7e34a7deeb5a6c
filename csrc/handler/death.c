#include "handler/death.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "arch/arch.h"
#include "handler/arming.h"
#include "incident/helper.h"

bool cg_repeats(const siginfo_t *info)
{
    const uint64_t faults = CG_SIGNAL_BIT(SIGSEGV) | CG_SIGNAL_BIT(SIGBUS) | CG_SIGNAL_BIT(SIGILL) |
                            CG_SIGNAL_BIT(SIGFPE);
    return info->si_code > 0 && cg_is_among(info->si_signo, faults);
}

bool cg_is_left_to_default(int number)
{
    struct sigaction seen;
    return cg_sigaction(number, NULL, &seen) == 0 && seen.sa_handler == SIG_DFL;
}

void cg_die_on_return(const struct cg_delivery *delivery)
{
    const siginfo_t *info = &delivery->info;
    int number = info->si_signo;
    pid_t process = getpid(), thread = cg_thread_id();
    /* The first process of a container can be killed by a fault, but cannot send itself one. */
    if (process == 1 && !cg_repeats(info))
        syscall(SYS_exit_group, 128 + number);
    uint64_t mask = cg_set_signal_mask(-1);
    cg_set_disposition(number, SIG_DFL);
    /* qemu-user and Valgrind take a queued fault for one of their own, and end in another way. */
    if (delivery->is_rebuilt || cg_is_emulated() || cg_is_under_valgrind() ||
        syscall(SYS_rt_tgsigqueueinfo, process, thread, number, info) < 0)
        syscall(SYS_tgkill, process, thread, number);
    /* The mask that sigreturn restores blocks a signal that only ppoll or sigsuspend let in. With
     * no signal frame, there may be no return. */
    if (delivery->context)
        sigdelset(&((ucontext_t *)delivery->context)->uc_sigmask, number);
    cg_set_signal_mask(delivery->context ? mask | CG_SIGNAL_BIT(number) : ~CG_SIGNAL_BIT(number));
}
