#include "capture/steps.h"

#include <setjmp.h>

#include "record/record.h"
#include "support/system.h"

enum { FAULTED = 1, STALLED };

static const int FAULTS[] = {SIGSEGV, SIGBUS};

static struct sigaction displaced[CG_COUNT(FAULTS)];
static sigjmp_buf way_out;
static volatile sig_atomic_t in_step;
static pid_t runner;
static int timer;
static int64_t end_of_steps;

#ifdef CG_FAULT_INJECTION
#include "capture/injection.h"
#else
#define cg_inject(step) ((void)(step))
#endif

static void break_off(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    if (cg_thread_id() != runner)
        cg_sleep(10 * CG_MILLISECOND); /* Its fault will repeat until the steps are over. */
    else if (in_step)
        siglongjmp(way_out, info->si_code == SI_TIMER ? STALLED : FAULTED);
}

void cg_begin_steps(int64_t deadline)
{
    struct sigaction action = {.sa_sigaction = break_off, .sa_flags = SA_SIGINFO | SA_NODEFER};
    runner = cg_thread_id();
    end_of_steps = deadline;
    for (size_t index = 0; index < CG_COUNT(FAULTS); index++)
        cg_real_sigaction(FAULTS[index], &action, &displaced[index]);
    timer = cg_create_timer(CLOCK_MONOTONIC, runner, SIGBUS);
    cg_set_signal_mask(cg_set_signal_mask(-1) & ~(CG_SIGNAL_BIT(SIGSEGV) | CG_SIGNAL_BIT(SIGBUS)));
}

void cg_end_steps(void)
{
    cg_delete_timer(timer);
    cg_set_signal_mask(cg_set_signal_mask(-1) | CG_SIGNAL_BIT(SIGSEGV) | CG_SIGNAL_BIT(SIGBUS));
    for (size_t index = 0; index < CG_COUNT(FAULTS); index++)
        cg_real_sigaction(FAULTS[index], &displaced[index], NULL);
}

void cg_step(const char *name, void (*work)(void))
{
    int64_t budget = (end_of_steps - cg_now()) / 2;
    switch (sigsetjmp(way_out, 0)) {
    case 0:
        if (budget <= 0) {
            cg_record_problem(name, "no time was left for it");
            break;
        }
        in_step = true;
        cg_set_timer(timer, budget);
        cg_inject(name);
        work();
        in_step = false;
        break;
    case STALLED:
        in_step = false;
        cg_record_problem(name, "it ran out of time");
        break;
    default:
        in_step = false;
        cg_record_problem(name, "it met damaged memory");
    }
    cg_set_timer(timer, 0);
}
