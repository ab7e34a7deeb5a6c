#include "handler/arming.h"

#include <errno.h>
#include <string.h>

#include "handler/handler.h"

#define EIGHT(X, high)                                                                             \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define EACH_ENTRY(X) EIGHT(X, 0) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05)

enum { ENTRY_COUNT = 48 };

#define NEEDED_FLAGS (SA_SIGINFO | SA_ONSTACK)
#define MEANINGFUL_FLAGS                                                                           \
    (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND | SA_NOCLDSTOP | SA_NOCLDWAIT)

static struct cg_arming armings[ENTRY_COUNT];
static atomic_uint armings_used;
static atomic_bool wanted[CG_LAST_SIGNAL + 1];

#define DEFINE_ENTRY(index)                                                                        \
    static void cg_entry_##index(int number, siginfo_t *info, void *context)                       \
    {                                                                                              \
        if (cg_is_among(number, UINT64_MAX))                                                       \
            cg_handle_signal(&armings[index], number, info, context);                              \
    }
EACH_ENTRY(DEFINE_ENTRY)

#define NAME_ENTRY(index) cg_entry_##index,
static void (*const entries[ENTRY_COUNT])(int, siginfo_t *, void *) = {EACH_ENTRY(NAME_ENTRY)};

bool cg_is_wanted(int number)
{
    return cg_is_among(number, UINT64_MAX) && wanted[number];
}

struct cg_arming *cg_arming_of(const struct sigaction *action)
{
    for (size_t index = 0; index < ENTRY_COUNT; index++)
        if (action->sa_sigaction == entries[index])
            return &armings[index];
    return NULL;
}

static bool acts_alike(const struct sigaction *one, const struct sigaction *other)
{
    return one->sa_handler == other->sa_handler &&
           (!cg_is_function(one) || (((one->sa_flags ^ other->sa_flags) & MEANINGFUL_FLAGS) == 0 &&
                                     !memcmp(&one->sa_mask, &other->sa_mask, sizeof(uint64_t))));
}

static struct cg_arming *find_arming(const struct sigaction *displaced)
{
    for (struct cg_arming *arming = armings; arming < armings + ENTRY_COUNT; arming++)
        if (arming->is_ready && acts_alike(&arming->displaced, displaced))
            return arming;
    return NULL;
}

/* Handlers call sigaction too, so this takes no lock. */
static struct cg_arming *add_arming(const struct sigaction *displaced)
{
    unsigned index = armings_used < ENTRY_COUNT ? armings_used++ : ENTRY_COUNT;
    if (index >= ENTRY_COUNT)
        return NULL;
    armings[index].displaced = *displaced;
    armings[index].is_ready = true;
    return &armings[index];
}

/* The program's action stands alone if no entry is left, or if it ignores a crash signal: execve
 * keeps SIG_IGN, but resets a handler to SIG_DFL. */
static int arm(int number, const struct sigaction *displaced, struct sigaction *old)
{
    struct cg_arming *arming = find_arming(displaced);
    if ((displaced->sa_handler == SIG_IGN && cg_is_among(number, CG_CRASH_SIGNALS)) ||
        (!arming && !(arming = add_arming(displaced))))
        return cg_real_sigaction(number, displaced, old);
    struct sigaction ours = *displaced;
    if (!cg_is_function(displaced)) {
        ours.sa_flags = SA_RESTART;
        /* No other signal may overtake one that ends the process. */
        if (displaced->sa_handler == SIG_DFL &&
            !cg_is_among(number, CG_IGNORED_BY_DEFAULT | CG_FREE_SIGNALS))
            sigfillset(&ours.sa_mask);
        else
            sigemptyset(&ours.sa_mask);
    }
    ours.sa_sigaction = entries[arming - armings];
    ours.sa_flags = (ours.sa_flags & ~SA_RESETHAND) | NEEDED_FLAGS;
    return cg_real_sigaction(number, &ours, old);
}

static bool takes_siginfo(const struct sigaction *action)
{
    return cg_is_function(action) && (action->sa_flags & SA_SIGINFO);
}

void cg_mend_flags(int number, struct sigaction current)
{
    if (cg_arming_of(&current) && (current.sa_flags & NEEDED_FLAGS) != NEEDED_FLAGS) {
        current.sa_flags |= NEEDED_FLAGS;
        cg_real_sigaction(number, &current, NULL);
    }
}

static void take(int number, bool from_anyone)
{
    struct sigaction current;
    if (cg_real_sigaction(number, NULL, &current) < 0)
        return;
    if (cg_arming_of(&current))
        cg_mend_flags(number, current);
    else if (from_anyone || !takes_siginfo(&current))
        arm(number, &current, NULL);
}

void cg_want_signals(uint64_t signals)
{
    for (int number = 1; number <= CG_LAST_SIGNAL; number++)
        if (cg_is_among(number, signals))
            take(number, !atomic_exchange(&wanted[number], true));
}

void cg_reclaim_signals(bool from_anyone)
{
    int saved_errno = errno;
    for (int number = 1; number <= CG_LAST_SIGNAL; number++)
        if (wanted[number])
            take(number, from_anyone);
    errno = saved_errno;
}

void cg_release_signals(void)
{
    for (int number = 1; number <= CG_LAST_SIGNAL; number++) {
        struct sigaction current;
        const struct cg_arming *arming;
        if (atomic_exchange(&wanted[number], false) &&
            cg_real_sigaction(number, NULL, &current) == 0 && (arming = cg_arming_of(&current)))
            cg_real_sigaction(number, &arming->displaced, NULL);
    }
}

static int change(int number, const struct sigaction *action, struct sigaction *old,
                  bool any_handler)
{
    bool stays_behind = action && cg_is_wanted(number) && !cg_arming_of(action) &&
                        (any_handler || !takes_siginfo(action) || find_arming(action));
    int result = stays_behind ? arm(number, action, old) : cg_real_sigaction(number, action, old);
    const struct cg_arming *arming = result == 0 && old ? cg_arming_of(old) : NULL;
    if (arming)
        *old = arming->displaced;
    return result;
}

int cg_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return change(number, action, old, false);
}

int cg_sigaction_behind_us(int number, const struct sigaction *action, struct sigaction *old)
{
    return change(number, action, old, true);
}
