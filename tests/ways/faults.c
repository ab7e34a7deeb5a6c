#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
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

_Atomic int is_closed;

/* Short waits of each kind, with work between them. Returns how many failed with EINTR. */
int count_interruptions(int work)
{
    int interruptions = 0, watcher = epoll_create1(0);
    while (!is_closed) {
        interruptions += poll(NULL, 0, 1) < 0;
        interruptions += epoll_wait(watcher, &(struct epoll_event){0}, 1, 1) < 0;
        for (int turn = 0; turn < 50; turn++) {
            interruptions += nanosleep(&(struct timespec){0, 1000}, NULL) < 0;
            for (volatile int step = 0; step < work; step++) {
            }
        }
    }
    return interruptions;
}
