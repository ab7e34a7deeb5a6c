#include "handler/jvm.h"

#include <dlfcn.h>

#include "handler/arming.h"

#define EXPORTED __attribute__((visibility("default")))

static struct sigaction chained[CG_LAST_SIGNAL + 1];
static atomic_bool is_chained[CG_LAST_SIGNAL + 1];

void cg_offer_chaining_to_jvm(void)
{
    Dl_info self;
    if (dladdr(chained, &self))
        dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

/* The JVM then saves what we had displaced. */
EXPORTED void JVM_begin_signal_setting(void)
{
    for (int number = 1; number <= CG_LAST_SIGNAL; number++) {
        const struct cg_arming *arming;
        if (cg_is_among(number, CG_CRASH_SIGNALS) && cg_is_wanted(number) && !is_chained[number] &&
            cg_real_sigaction(number, NULL, &chained[number]) == 0 &&
            (arming = cg_arming_of(&chained[number])))
            is_chained[number] = cg_real_sigaction(number, &arming->displaced, NULL) == 0;
    }
}

/* Take back those that it has left alone. */
EXPORTED void JVM_end_signal_setting(void)
{
    for (int number = 1; number <= CG_LAST_SIGNAL; number++) {
        struct sigaction now;
        if (is_chained[number] && cg_real_sigaction(number, NULL, &now) == 0 &&
            now.sa_handler == cg_arming_of(&chained[number])->displaced.sa_handler)
            is_chained[number] = cg_real_sigaction(number, &chained[number], NULL) < 0;
    }
}

/* Asked at each fault that is not the JVM's own. With no answer, it goes by what it saved. */
EXPORTED struct sigaction *JVM_get_signal_action(int number)
{
    return cg_is_among(number, CG_CRASH_SIGNALS) && is_chained[number] ? &chained[number] : NULL;
}

bool cg_leave_fault_to_jvm(int number)
{
    return atomic_exchange(&is_chained[number], false);
}
