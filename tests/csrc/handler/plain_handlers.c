/* Handlers that take the number alone. With RECOVERS, the library also has ways to cure a fault. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void by_exit(int number)
{
    exit(number);
}

static void by_immediate_exit(int number)
{
    _exit(number);
}

static void by_raise(int number)
{
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &own, NULL);
    raise(number);
}

static void by_sigkill(int number)
{
    (void)number;
    kill(getpid(), SIGKILL);
}

static void by_abort(int number)
{
    (void)number;
    abort();
}

static void by_returning(int number)
{
    signal(number, SIG_DFL);
}

static void by_system_call(int number)
{
    syscall(SYS_exit_group, number);
}

static void by_second_fault(int number)
{
    *(volatile int *)(size_t)number = 0;
}

static void by_growing_tired(int number)
{
    static int turns;
    if (++turns == 1000)
        syscall(SYS_exit_group, number);
}

void end_by(const char *way)
{
#define TRY(name)                                                                                  \
    if (strcmp(way, #name) == 0)                                                                   \
        signal(SIGSEGV, by_##name);
    TRY(exit) TRY(immediate_exit) TRY(raise) TRY(sigkill) TRY(abort) TRY(returning) TRY(system_call)
    TRY(second_fault) TRY(growing_tired)
}

#ifdef RECOVERS
static sigjmp_buf way_out;
static volatile char *page;
static volatile int is_probing;

static void cure(int number)
{
    if (is_probing == 1)
        siglongjmp(way_out, 1);
    if (is_probing != 2)
        _exit(number);
    mprotect((void *)page, 1, PROT_READ | PROT_WRITE);
}

void start_curing(void)
{
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, cure);
}

void fault_on_purpose(int way)
{
    mprotect((void *)page, 1, PROT_NONE);
    is_probing = way;
    if (!sigsetjmp(way_out, 1))
        *page = 1;
    is_probing = 0;
}
#endif
