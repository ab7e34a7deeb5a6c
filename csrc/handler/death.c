#include "handler/death.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "arch/arch.h"
#include "handler/arming.h"
#include "report/helper.h"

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

void cg_die_on_return(const siginfo_t *info)
{
    int number = info->si_signo;
    pid_t process = getpid(), thread = cg_thread_id();
    /* The first process of a container can be killed by a fault, but cannot send itself one. */
    if (process == 1 && !cg_repeats(info))
        syscall(SYS_exit_group, 128 + number);
    cg_set_signal_mask(cg_set_signal_mask(-1) | CG_SIGNAL_BIT(number));
    cg_set_disposition(number, SIG_DFL);
    /* qemu-user takes a queued fault for one of its own, and ends in another way. */
    if (info->si_code == CG_UNKNOWN_SOURCE || cg_is_emulated() ||
        syscall(SYS_rt_tgsigqueueinfo, process, thread, number, info) < 0)
        syscall(SYS_tgkill, process, thread, number);
}
