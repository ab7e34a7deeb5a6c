/* Who owns each signal.
 *
 * Each action that we displace gets an entry function of its own, for good. So a handler that
 * chains to us reaches what it would have reached without us, for whichever signal it saved us
 * from, and no chain can loop. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "support/system.h"

#define CG_CRASH_SIGNALS                                                                           \
    (CG_SIGNAL_BIT(SIGSEGV) | CG_SIGNAL_BIT(SIGBUS) | CG_SIGNAL_BIT(SIGABRT) |                     \
     CG_SIGNAL_BIT(SIGILL) | CG_SIGNAL_BIT(SIGFPE) | CG_SIGNAL_BIT(SIGTRAP) |                      \
     CG_SIGNAL_BIT(SIGSYS))

/* Chosen for snapshots, these leave the program running. */
#define CG_FREE_SIGNALS (CG_SIGNAL_BIT(SIGUSR1) | CG_SIGNAL_BIT(SIGUSR2) | UINT64_MAX << SIGSYS)

static inline bool cg_is_among(int number, uint64_t signals)
{
    return number >= 1 && number <= CG_LAST_SIGNAL && (signals & CG_SIGNAL_BIT(number));
}

static inline bool cg_is_function(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

struct cg_arming {
    struct sigaction displaced;
    atomic_bool is_ready, has_reported;
    _Atomic enum { CG_NOT_EXAMINED, CG_CANNOT_RECOVER, CG_MAY_RECOVER } outlook;
};

bool cg_is_wanted(int number);

/* Take these signals from whoever has them, and keep them. */
void cg_want_signals(uint64_t signals);

/* Give back every signal that no one has taken from us since. */
void cg_release_signals(void);

/* Take wanted signals back. Unless `from_anyone`, a handler with SA_SIGINFO stays in front. */
void cg_reclaim_signals(bool from_anyone);

/* sigaction as the program would see it without us, while we stay in front. The second stays in
 * front of a handler with SA_SIGINFO too. */
int cg_sigaction(int number, const struct sigaction *action, struct sigaction *old);
int cg_sigaction_behind_us(int number, const struct sigaction *action, struct sigaction *old);

/* What we displaced, if this action is ours; else a null pointer. */
struct cg_arming *cg_arming_of(const struct sigaction *action);

/* Give the current action its flags again, if it is ours and was put back by signal(). */
void cg_mend_flags(int number, struct sigaction current);
