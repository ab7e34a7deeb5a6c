/* Libraries that save our handler, and put it back or call it in their own way. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static const int FATAL[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTERM, SIGUSR1};
static struct sigaction saved[NSIG];

static void by_signal(int number)
{
    signal(number, signal(number, SIG_IGN));
}

static void by_sysv_signal(int number)
{
    sysv_signal(number, sysv_signal(number, SIG_IGN));
}

static void by_sigset(int number)
{
    sigset(number, sigset(number, SIG_IGN));
}

static void with_other_flags(int number)
{
    struct sigaction action;
    sigaction(number, NULL, &action);
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESETHAND;
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

/* What was saved for the first signal is put back for all. */
static void from_another_signal(int number)
{
    if (number == FATAL[0])
        sigaction(number, NULL, &saved[0]);
    else if (number != SIGTERM && number != SIGUSR1)
        sigaction(number, &saved[0], NULL);
}

static int is_left_to_default(int number)
{
    if (saved[number].sa_handler != SIG_DFL)
        return 0;
    signal(number, SIG_DFL);
    raise(number);
    return 1;
}

static void pass_number(int number)
{
    if (!is_left_to_default(number))
        saved[number].sa_handler(number);
}

static void pass_nulls(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    if (!is_left_to_default(number))
        saved[number].sa_sigaction(number, NULL, NULL);
}

static void pass_garbage(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    if (!is_left_to_default(number))
        saved[number].sa_sigaction(number, (void *)0x1130, (void *)0x1000);
}

static void pass_copies(int number, siginfo_t *info, void *context)
{
    siginfo_t its_info = *info;
    ucontext_t empty = {0};
    (void)context;
    if (!is_left_to_default(number))
        saved[number].sa_sigaction(number, &its_info, &empty);
}

static void pass_all(int number, siginfo_t *info, void *context)
{
    if (!is_left_to_default(number))
        saved[number].sa_sigaction(number, info, context);
}

static void stand_in_front(int number, void *handler, int flags)
{
    sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = flags}, &saved[number]);
}

#define CHAINER(name, handler, flags)                                                              \
    static void name(int number)                                                                   \
    {                                                                                              \
        stand_in_front(number, handler, flags);                                                    \
    }
CHAINER(number_alone, pass_number, 0)
CHAINER(null_pointers, pass_nulls, SA_SIGINFO)
CHAINER(wild_pointers, pass_garbage, SA_SIGINFO)
CHAINER(copies, pass_copies, SA_SIGINFO)
CHAINER(unfilled_arguments, pass_all, 0)

void meddle(const char *way)
{
#define TRY(name)                                                                                  \
    for (size_t index = 0; strcmp(way, #name) == 0 && index < sizeof FATAL / sizeof *FATAL; index++) \
        name(FATAL[index]);
    TRY(by_signal) TRY(by_sysv_signal) TRY(by_sigset) TRY(with_other_flags) TRY(from_another_signal)
    TRY(number_alone) TRY(null_pointers) TRY(wild_pointers) TRY(copies) TRY(unfilled_arguments)
}

/* So that a siginfo which the kernel does not fill in looks like that of a real fault elsewhere. */
void litter_stack(void)
{
    volatile siginfo_t litter[512];
    for (size_t index = 0; index < sizeof litter / sizeof(int); index++)
        ((volatile int *)litter)[index] = index % 4 == 0 ? SIGSEGV : index % 4 == 2;
}

void call_handler_directly(void)
{
    sigaction(SIGSEGV, NULL, &saved[SIGSEGV]);
    pass_number(SIGSEGV);
    _exit(0);
}
