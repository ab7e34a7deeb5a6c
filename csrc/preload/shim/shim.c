/* Preloaded by `crashguard run`, so that every library's threads and handlers pass through us.
 * Until the extension module connects, as in a child that is not Python, it only forwards. */
#include "shim.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "exit_calls.h"

#define EXPORTED __attribute__((visibility("default")))

typedef void (*handler)(int);
typedef handler handler_setter(int, handler);
typedef int mask_setter(int, const sigset_t *, sigset_t *);

static const int FAULTS[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};

static const struct cg_shim_calls *_Atomic connected;
static struct cg_shim_calls real;
static handler_setter *real_signal, *real_sysv_signal;
static mask_setter *real_pthread_sigmask, *real_sigprocmask;
static cg_exit_watcher *_Atomic exit_watcher;
static void (*real_exit)(int);
static void (*_Atomic real_immediate_exit)(int);

/* Another library's constructor may call us before this one has run. */
__attribute__((constructor)) static void find_real_functions(void)
{
    if (real_immediate_exit)
        return;
    real.sigaction = dlsym(RTLD_NEXT, "sigaction");
    real.pthread_create = dlsym(RTLD_NEXT, "pthread_create");
    real_signal = dlsym(RTLD_NEXT, "signal");
    real_sysv_signal = dlsym(RTLD_NEXT, "__sysv_signal");
    real_pthread_sigmask = dlsym(RTLD_NEXT, "pthread_sigmask");
    real_sigprocmask = dlsym(RTLD_NEXT, "sigprocmask");
    real_exit = dlsym(RTLD_NEXT, "exit");
    real_immediate_exit = dlsym(RTLD_NEXT, "_exit");
}

static const struct cg_shim_calls *calls(void)
{
    find_real_functions();
    const struct cg_shim_calls *ours = connected;
    return ours ? ours : &real;
}

EXPORTED const struct cg_shim_calls *crashguard_shim_1(const struct cg_shim_calls *ours)
{
    find_real_functions();
    connected = ours;
    return &real;
}

EXPORTED void crashguard_shim_exits_1(cg_exit_watcher *watcher)
{
    exit_watcher = watcher;
}

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return calls()->sigaction(number, action, old);
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*routine)(void *), void *argument)
{
    return calls()->pthread_create(thread, attributes, routine, argument);
}

/* The C library picks the flags; the action that it set is then put behind ours. */
static handler set_handler(handler_setter *const *set, int number, handler function)
{
    const struct cg_shim_calls *ours = calls();
    struct sigaction before, after;
    if (ours == &real || ours->sigaction(number, NULL, &before) < 0)
        return (*set)(number, function);
    if ((*set)(number, function) == SIG_ERR)
        return SIG_ERR;
    if (real.sigaction(number, NULL, &after) == 0)
        ours->sigaction(number, &after, NULL);
    return before.sa_handler;
}

EXPORTED handler signal(int number, handler function)
{
    return set_handler(&real_signal, number, function);
}

/* What glibc's headers make of signal() under a strict standard, such as -std=c99. */
EXPORTED handler __sysv_signal(int number, handler function)
{
    return set_handler(&real_sysv_signal, number, function);
}

/* A fault that is blocked kills with no handler run. Threads block everything to keep other signals
 * away; one that blocks only some faults means it. */
static const sigset_t *without_faults(int how, const sigset_t *set, sigset_t *copy)
{
    if (calls() == &real || !set || how == SIG_UNBLOCK)
        return set;
    *copy = *set;
    for (size_t index = 0; index < sizeof FAULTS / sizeof *FAULTS; index++) {
        if (!sigismember(set, FAULTS[index]))
            return set;
        sigdelset(copy, FAULTS[index]);
    }
    return copy;
}

EXPORTED int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t copy;
    set = without_faults(how, set, &copy);
    return real_pthread_sigmask(how, set, old);
}

EXPORTED int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t copy;
    set = without_faults(how, set, &copy);
    return real_sigprocmask(how, set, old);
}

static void before_exit(enum cg_exit_call call, int status)
{
    const struct cg_shim_calls *ours = calls();
    if (ours->before_exit)
        ours->before_exit();
    if (exit_watcher)
        exit_watcher(call, status & 0xff);
}

EXPORTED void exit(int status)
{
    before_exit(CG_BY_EXIT, status);
    real_exit(status);
    __builtin_unreachable();
}

EXPORTED void _exit(int status)
{
    before_exit(CG_BY_IMMEDIATE_EXIT, status);
    real_immediate_exit(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}
