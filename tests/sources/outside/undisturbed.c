/* Threads in calls that a careless tracer would disturb, and a count of each time that one is. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static atomic_int disturbed, is_over, sent, received;
static pthread_t target, sender;

static void *wait_long(void *unused)
{
    struct epoll_event event;
    for (int poll = epoll_create1(0);;)
        disturbed += epoll_wait(poll, &event, 1, 100000) != 0;
    return unused;
}

/* It is often seen running, and in the call a moment later. */
static void *wait_by_turns(void *unused)
{
    struct epoll_event event;
    for (int poll = epoll_create1(0);;) {
        for (volatile int count = 0; count < 100000; count++)
            ;
#ifdef __x86_64__
        disturbed += epoll_wait(poll, &event, 1, 1) != 0;
#endif
    }
    return unused;
}

static void *receive_all(void *unused)
{
    int ends[2];
    char bytes[2] = {0};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], bytes, 1) == 1)
        recv(ends[0], bytes, 2, MSG_WAITALL);
    disturbed++;
    return unused;
}

static void *sleep_long(void *unused)
{
    nanosleep(&(struct timespec){1000, 0}, NULL);
    disturbed++;
    return unused;
}

static void count_signal(int number)
{
    (void)number;
    received++;
}

static void *spin(void *unused)
{
    for (;;)
        ;
    return unused;
}

/* Real-time signals are queued, so each must arrive. */
static void *send_signals(void *unused)
{
    while (!is_over) {
        for (int count = 0; count < 20 && sent - received < 1000; count++)
            sent += pthread_kill(target, SIGRTMIN) == 0;
        usleep(100);
    }
    return unused;
}

void start(void)
{
    void *(*waiters[])(void *) = {wait_long, wait_by_turns, receive_all, sleep_long};
    pthread_t thread;
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal}, NULL);
    for (unsigned index = 0; index < sizeof waiters / sizeof *waiters; index++)
        pthread_create(&thread, NULL, waiters[index], NULL);
    pthread_create(&target, NULL, spin, NULL);
    pthread_create(&sender, NULL, send_signals, NULL);
}

int finish(void)
{
    is_over = 1;
    pthread_join(sender, NULL);
    for (int count = 0; count < 1000 && sent != received; count++)
        usleep(10000);
    return disturbed + abs(sent - received) + !sent;
}
