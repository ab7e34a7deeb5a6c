#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int *volatile nowhere;

int read_null(void)
{
    return *nowhere;
}

static int descend(volatile char *above)
{
    volatile char here[256] = {*above};
    return nowhere ? 0 : descend(here) + here[1];
}

static void *overflow(void *argument)
{
    descend("");
    return argument;
}

static void *fault_with_all_blocked(void *argument)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    read_null();
    return argument;
}

static void on_own_thread(void *(*routine)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL);
    pthread_join(thread, NULL);
}

void overflow_on_own_thread(void)
{
    on_own_thread(overflow);
}

void fault_on_deaf_thread(void)
{
    on_own_thread(fault_with_all_blocked);
}

static void leave(int number, siginfo_t *info, void *context)
{
    _exit(77);
}

void fault_under_own_handler(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = leave, .sa_flags = SA_SIGINFO}, NULL);
    read_null();
}

/* What a library that saves and restores a handler must get back: its own. */
int sees_own_handler(void)
{
    struct sigaction seen;
    if (signal(SIGBUS, exit) != SIG_DFL || sigaction(SIGBUS, NULL, &seen) < 0)
        return 0;
    return seen.sa_handler == exit && signal(SIGBUS, SIG_DFL) == exit;
}

void wait_for_ever(void)
{
    for (;;)
        pause();
}

void spin_for_ever(void)
{
    while (!nowhere) {
    }
}
