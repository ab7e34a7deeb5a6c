#include "handler/arming.h"

#include <errno.h>
#include <string.h>

#include "handler/handler.h"

#define EACH_ENTRY(X)                                                                              \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

enum { ENTRY_COUNT = 16 };

#define MEANINGFUL_FLAGS                                                                           \
    (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND | SA_NOCLDSTOP | SA_NOCLDWAIT)

static struct cg_arming armings[CG_LAST_SIGNAL + 1][ENTRY_COUNT];
static atomic_uint armings_used[CG_LAST_SIGNAL + 1];
static atomic_bool wanted[CG_LAST_SIGNAL + 1];

#define DEFINE_ENTRY(index)                                                                        \
    static void cg_entry_##index(int number, siginfo_t *info, void *context)                       \
    {                                                                                              \
        if (cg_is_among(number, UINT64_MAX))                                                       \
            cg_handle_signal(&armings[number][index], number, info, context);                      \
    }
EACH_ENTRY(DEFINE_ENTRY)

#define NAME_ENTRY(index) cg_entry_##index,
static void (*const entries[ENTRY_COUNT])(int, siginfo_t *, void *) = {EACH_ENTRY(NAME_ENTRY)};

bool cg_is_wanted(int number)
{
    return cg_is_among(number, UINT64_MAX) && wanted[number];
}

struct cg_arming *cg_arming_of(int number, const struct sigaction *action)
{
    for (size_t index = 0; cg_is_among(number, UINT64_MAX) && index < ENTRY_COUNT; index++)
        if (action->sa_sigaction == entries[index])
            return &armings[number][index];
    return NULL;
}

static bool acts_alike(const struct sigaction *one, const struct sigaction *other)
{
    return one->sa_handler == other->sa_handler &&
           (!cg_is_function(one) || (((one->sa_flags ^ other->sa_flags) & MEANINGFUL_FLAGS) == 0 &&
                                     !memcmp(&one->sa_mask, &other->sa_mask, sizeof(uint64_t))));
}

static struct cg_arming *find_arming(int number, const struct sigaction *displaced)
{
    for (struct cg_arming *arming = armings[number]; arming < armings[number] + ENTRY_COUNT;
         arming++)
        if (arming->is_ready && acts_alike(&arming->displaced, displaced))
            return arming;
    return NULL;
}

/* Handlers call sigaction too, so this takes no lock. */
static struct cg_arming *add_arming(int number, const struct sigaction *displaced, bool at_run_time)
{
    unsigned index = armings_used[number] < ENTRY_COUNT ? armings_used[number]++ : ENTRY_COUNT;
    if (index >= ENTRY_COUNT)
        return NULL;
    struct cg_arming *arming = &armings[number][index];
    arming->displaced = *displaced;
    arming->was_set_at_run_time = at_run_time;
    arming->is_ready = true;
    return arming;
}

/* With no entry left, the program's action stands alone. */
static int arm(int number, const struct sigaction *displaced, struct sigaction *old,
               bool at_run_time)
{
    struct cg_arming *arming = find_arming(number, displaced);
    if (!arming && !(arming = add_arming(number, displaced, at_run_time)))
        return cg_real_sigaction(number, displaced, old);
    struct sigaction ours = *displaced;
    if (!cg_is_function(displaced)) {
        ours.sa_flags = SA_RESTART;
        sigfillset(&ours.sa_mask);
    }
    ours.sa_sigaction = entries[arming - armings[number]];
    ours.sa_flags = (ours.sa_flags & ~SA_RESETHAND) | SA_SIGINFO | SA_ONSTACK;
    return cg_real_sigaction(number, &ours, old);
}

static bool may_recover(const struct sigaction *action)
{
    return cg_is_function(action) && (action->sa_flags & SA_SIGINFO);
}

static void take(int number, bool from_anyone)
{
    struct sigaction current;
    if (cg_real_sigaction(number, NULL, &current) == 0 && !cg_arming_of(number, &current) &&
        (from_anyone || !may_recover(&current)))
        arm(number, &current, NULL, false);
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
            cg_real_sigaction(number, NULL, &current) == 0 &&
            (arming = cg_arming_of(number, &current)))
            cg_real_sigaction(number, &arming->displaced, NULL);
    }
}

static int change(int number, const struct sigaction *action, struct sigaction *old,
                  bool any_handler)
{
    bool stays_behind = action && cg_is_wanted(number) && !cg_arming_of(number, action) &&
                        (any_handler || !may_recover(action) || find_arming(number, action));
    int result = stays_behind ? arm(number, action, old, any_handler)
                              : cg_real_sigaction(number, action, old);
    const struct cg_arming *arming = result == 0 && old ? cg_arming_of(number, old) : NULL;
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
