/* The requests of ptrace(2) that `attach` makes. */
#include <errno.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "outside/outside.h"

/* Unlike PTRACE_ATTACH this sends no SIGSTOP, so the thread goes on as it was when its tracer ends.
 */
int cg_outside_interrupt(int thread)
{
    return ptrace(PTRACE_SEIZE, thread, NULL, NULL) || ptrace(PTRACE_INTERRUPT, thread, NULL, NULL)
               ? -errno
               : 0;
}

int cg_outside_get_registers(int thread, int set, char *content, size_t size)
{
    return ptrace(PTRACE_GETREGSET, thread, (long)set, &(struct iovec){content, size}) ? -errno : 0;
}

int cg_outside_set_registers(int thread, int set, char *content, size_t size)
{
    return ptrace(PTRACE_SETREGSET, thread, (long)set, &(struct iovec){content, size}) ? -errno : 0;
}

/* Of the rest, signal(7) lists some that fail with EINTR, and a read or a write may end short. */
bool cg_outside_restarts(long call)
{
    switch (call) {
#ifdef SYS_futex_time64
    case SYS_futex_time64:
    case SYS_clock_nanosleep_time64:
#endif
    case SYS_futex:
    case SYS_restart_syscall:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_wait4:
    case SYS_waitid:
        return true;
    default:
        return false;
    }
}
