#include "handler/handler.h"

#include <errno.h>
#include <unistd.h>

#include "handler/crash.h"
#include "handler/death.h"
#include "handler/jvm.h"
#include "handler/turn.h"
#include "live/now.h"
#include "support/safe_read.h"

enum { LEAST_SIGNAL_FRAME = 1024 };

/* Other threads are held while the process dies, or while the next handler has its first chance. */
#define UNTIL_DEATH (2 * CG_SECOND)
#define FOR_NEXT_HANDLER (500 * CG_MILLISECOND)

/* Only a hint: a handler that jumps out never lowers it. */
static atomic_int handlers_running;

static bool is_fault(const struct cg_delivery *delivery)
{
    return delivery->info.si_code > 0;
}

/* A handler that chains to us may pass on the number alone. */
static struct cg_delivery receive(int number, const siginfo_t *info, uintptr_t context)
{
    bool is_kernels = context && (uintptr_t)info == cg_arch_siginfo_of(context);
    if (is_kernels || (cg_probe((uintptr_t)info) && cg_probe((uintptr_t)(info + 1) - 1) &&
                       cg_probe(context) && info->si_signo == number))
        return (struct cg_delivery){*info, context, handlers_running > 0};
    return (struct cg_delivery){{.si_signo = number, .si_code = CG_UNKNOWN_SOURCE}, 0, true};
}

static void call(const struct sigaction *action, int number, siginfo_t *info, void *context)
{
    if (action->sa_flags & SA_RESETHAND)
        cg_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(number, info, context);
    else
        action->sa_handler(number);
}

/* Without our stack, the kernel would have had no room to start this handler. */
static bool has_no_room(const struct sigaction *action, const struct cg_delivery *delivery)
{
    if (delivery->info.si_signo != SIGSEGV || !is_fault(delivery) ||
        (action->sa_flags & SA_ONSTACK))
        return false;
    return !cg_probe(cg_arch_stack_pointer(delivery->context) - LEAST_SIGNAL_FRAME);
}

/* A handler that cannot see the context, or that runs only once, is a last word and no cure. The
 * exception is a probe for an instruction, which jumps out. */
static bool is_last_word(const struct cg_arming *arming, int number)
{
    int flags = arming->displaced.sa_flags;
    return (!(flags & SA_SIGINFO) || (flags & SA_RESETHAND)) &&
           !(number == SIGILL && arming->was_set_at_run_time);
}

/* Whether the handler has left the signal to its default action, and it is about to come again. */
static bool was_given_up(const struct cg_delivery *delivery)
{
    int number = delivery->info.si_signo;
    struct sigaction now;
    sigset_t pending;
    if (cg_real_sigaction(number, NULL, &now) < 0 || now.sa_handler != SIG_DFL)
        return false; /* If we are still in front, it will come to us. */
    return cg_repeats(&delivery->info) ||
           (sigpending(&pending) == 0 && sigismember(&pending, number));
}

static void pass_on(struct cg_arming *arming, const struct cg_delivery *delivery, siginfo_t *info,
                    void *context)
{
    int number = delivery->info.si_signo;
    bool is_aborting =
        number == SIGABRT && cg_report_crash(delivery, CG_IF_ABORTING, FOR_NEXT_HANDLER);
    if (is_fault(delivery) && is_last_word(arming, number) &&
        !atomic_exchange(&arming->has_reported, true))
        cg_report_crash(delivery, CG_ALWAYS, FOR_NEXT_HANDLER);
    handlers_running++;
    call(&arming->displaced, number, info, context);
    handlers_running--;
    int saved_errno = errno;
    if (was_given_up(delivery))
        cg_report_crash(delivery, CG_ALWAYS, UNTIL_DEATH);
    else if (!is_aborting && !cg_is_left_to_default(number))
        cg_stop_lingering();
    errno = saved_errno;
}

static void handle_crash(struct cg_arming *arming, const struct cg_delivery *delivery,
                         siginfo_t *info, void *context)
{
    const struct sigaction *displaced = &arming->displaced;
    /* The kernel drops what is sent to the first process of a container, as if it were ignored. */
    bool is_ignored = displaced->sa_handler == SIG_IGN || getpid() == 1;
    if (cg_is_function(displaced) && !has_no_room(displaced, delivery)) {
        pass_on(arming, delivery, info, context);
    } else if (is_ignored && !is_fault(delivery)) {
        cg_report_crash(delivery, CG_IF_ABORTING, UNTIL_DEATH); /* abort() goes on regardless. */
    } else {
        bool has_turn = cg_report_crash(delivery, CG_ALWAYS, UNTIL_DEATH);
        if (!(has_turn && cg_repeats(&delivery->info) &&
              cg_leave_fault_to_jvm(delivery->info.si_signo)))
            cg_die_on_return(&delivery->info);
    }
}

static void handle_dump_signal(const struct sigaction *displaced,
                               const struct cg_delivery *delivery, siginfo_t *info, void *context)
{
    const uint64_t ignored_by_default = CG_SIGNAL_BIT(SIGCHLD) | CG_SIGNAL_BIT(SIGCONT) |
                                        CG_SIGNAL_BIT(SIGURG) | CG_SIGNAL_BIT(SIGWINCH);
    const uint64_t free_to_use =
        CG_SIGNAL_BIT(SIGUSR1) | CG_SIGNAL_BIT(SIGUSR2) | UINT64_MAX << SIGSYS;
    int number = delivery->info.si_signo;
    bool is_wanted = cg_is_wanted(number);
    if (is_wanted)
        cg_report_on_signal(&delivery->info, delivery->context);
    if (cg_is_function(displaced))
        call(displaced, number, info, context);
    else if (displaced->sa_handler == SIG_DFL && getpid() != 1 &&
             !cg_is_among(number, ignored_by_default | (is_wanted ? free_to_use : 0)))
        cg_die_on_return(&delivery->info);
}

void cg_handle_signal(struct cg_arming *arming, int number, siginfo_t *info, void *context)
{
    struct cg_delivery delivery = receive(number, info, (uintptr_t)context);
    if (cg_is_among(number, CG_CRASH_SIGNALS))
        handle_crash(arming, &delivery, info, context);
    else
        handle_dump_signal(&arming->displaced, &delivery, info, context);
    __asm__ volatile(""); /* No tail call: the search for an origin looks for this frame. */
}

void cg_before_exit(void)
{
    if (handlers_running > 0)
        cg_report_crash(&(struct cg_delivery){.may_be_nested = true}, CG_IF_NESTED,
                        FOR_NEXT_HANDLER);
    cg_wait_out_turn();
}
