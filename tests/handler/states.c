/* Hostile states and other handlers, beyond those of tests/cases/native. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((noinline)) int read_at(volatile int *address)
{
    return *address + 1;
}

int call_at(int (*function)(void))
{
    return function() + 1;
}

/* As Numba's dispatcher enters its generated code. */
__attribute__((noipa, optimize("optimize-sibling-calls"))) static int jump_to(int (*function)(void))
{
    return function();
}

int call_through_jump(int (*function)(void))
{
    return jump_to(function) + 1;
}

int call_back(int (*function)(int), int depth)
{
    return function(depth) + 1;
}

/* The classic BPF of linux/filter.h: answer one system call with `action`, and allow the rest. */
int forbid(int number, uint32_t action)
{
    struct instruction {
        uint16_t code;
        uint8_t if_true, if_false;
        uint32_t value;
    } filter[] = {{0x20, 0, 0, 0}, {0x15, 0, 1, number}, {0x06, 0, 0, action}, {0x06, 0, 0, 0x7fff0000}};
    struct {
        unsigned short length;
        struct instruction *filter;
    } program = {4, filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &program);
}

int number_of(const char *call)
{
#define NUMBER(name)                                                                               \
    if (strcmp(call, #name) == 0)                                                                  \
        return SYS_##name;
    NUMBER(process_vm_readv) NUMBER(ptrace) NUMBER(clone) NUMBER(execve) NUMBER(flock)
    NUMBER(timer_create) NUMBER(getppid) NUMBER(getrandom) NUMBER(rt_tgsigqueueinfo)
    return -1;
}

volatile int is_waiting;

void wait_with_signals_blocked(void)
{
    uint64_t all = -1;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all);
    for (is_waiting = 1;;)
        pause();
}

void spin_with_signals_blocked(void)
{
    uint64_t all = -1;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all);
    for (;;)
        is_waiting = 1;
}

/* As an overrun from below would, up to the rseq area, over which the kernel kills. It then faults,
 * or spins if it has no address to read. */
int wreck_own_block(int filler, volatile int *address)
{
    volatile char *block = (volatile char *)pthread_self();
    for (int index = 0; index < 0x400; index++)
        block[index] = filler;
    while (!address)
        is_waiting = 1;
    return *address;
}

static void say(const char *text)
{
    if (write(STDOUT_FILENO, text, strlen(text)) < 0)
        _exit(99);
}

static void exit_with_7(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    say(info->si_addr == (void *)0x28 ? "saw the address\n" : "saw another address\n");
    exit(7);
}

static void reset_and_return(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    say("handler ran\n");
    signal(number, SIG_DFL);
}

static void reset_and_raise(int number, siginfo_t *info, void *context)
{
    reset_and_return(number, info, context);
    raise(number);
}

static void abort_instead(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    say("handler ran\n");
    abort();
}

static struct sigaction earlier;

static void chain(int number, siginfo_t *info, void *context)
{
    say("handler ran\n");
    if (earlier.sa_flags & SA_SIGINFO)
        earlier.sa_sigaction(number, info, context);
    else
        sigaction(number, &earlier, NULL);
}

void set_handler(const char *name)
{
    struct sigaction action = {.sa_flags = SA_SIGINFO};
#define PICK(handler)                                                                              \
    if (strcmp(name, #handler) == 0)                                                               \
        action.sa_sigaction = handler;
    PICK(exit_with_7) PICK(reset_and_return) PICK(reset_and_raise) PICK(abort_instead) PICK(chain)
    sigaction(SIGSEGV, &action, &earlier);
}

int recurse(int depth)
{
    volatile char frame[256] = {0};
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}
