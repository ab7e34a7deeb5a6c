#include "support/system.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From linux/futex.h, which musl's tool chains often lack. */
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };

int (*cg_real_sigaction)(int, const struct sigaction *, struct sigaction *) = sigaction;

int64_t cg_clock(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * CG_SECOND + time.tv_nsec;
}

int64_t cg_now(void)
{
    return cg_clock(CLOCK_MONOTONIC);
}

struct cg_kernel_time cg_kernel_time(int64_t duration)
{
    return (struct cg_kernel_time){duration / CG_SECOND, duration % CG_SECOND};
}

void cg_sleep(int64_t duration)
{
    atomic_int never = 0;
    cg_wait(&never, 0, cg_now() + duration);
}

void cg_wait(atomic_int *word, int expected, int64_t deadline)
{
    int64_t left = deadline - cg_now();
    struct cg_kernel_time limit = cg_kernel_time(left);
    if (left > 0)
        syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &limit);
}

void cg_wake(atomic_int *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

pid_t cg_thread_id(void)
{
    return syscall(SYS_gettid);
}

uint64_t cg_set_signal_mask(uint64_t blocked)
{
    uint64_t old = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, &old, sizeof blocked);
    return old;
}

void cg_set_disposition(int number, void (*disposition)(int))
{
    struct sigaction action = {.sa_handler = disposition};
    cg_real_sigaction(number, &action, NULL);
}

int cg_lift_descriptor(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int lifted = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return lifted;
}
