/* A native thread, so that it needs no GIL, that reports once for each stall. */
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "crashguard.h"
#include "python/activity.h"
#include "support/system.h"

#define LONGEST_NAP CG_SECOND
#define CLOSER_LOOK (100 * CG_MILLISECOND)

enum { LOOKS_PER_PERIOD = 10 };

struct cg_watchdog {
    atomic_int is_stopped;
    atomic_uint resets;
    int64_t period;
    bool on_python_stall;
    pid_t process;
    char details[];
};

static uint64_t progress(struct cg_watchdog *dog)
{
    return dog->on_python_stall ? cg_activity() : dog->resets;
}

/* A short loop has few states, so a handful of looks may all find it in the same one. */
static bool stirs_on_a_closer_look(uint64_t last)
{
    for (int64_t end = cg_now() + CLOSER_LOOK; cg_now() < end;) {
        if (cg_activity() != last)
            return true;
        cg_sleep(CG_MILLISECOND / 4);
    }
    return false;
}

static void *watch(void *argument)
{
    struct cg_watchdog *dog = argument;
    prctl(PR_SET_NAME, "crashguard-dog"); /* Reports leave out threads of this name. */
    int64_t nap = dog->period / LOOKS_PER_PERIOD + CG_MILLISECOND, stalled = 0;
    nap = nap < LONGEST_NAP ? nap : LONGEST_NAP;
    bool has_reported = false;
    /* Naps are counted, not timed, so a process that was suspended has not stalled. */
    for (uint64_t last = progress(dog);;) {
        for (int64_t end = cg_now() + nap; !dog->is_stopped && cg_now() < end;)
            cg_wait(&dog->is_stopped, 0, end);
        if (dog->is_stopped)
            break;
        uint64_t now = progress(dog);
        stalled = now == last ? stalled + nap : 0;
        has_reported &= now == last;
        last = now;
        if (stalled < dog->period || has_reported)
            continue;
        if (dog->on_python_stall && stirs_on_a_closer_look(last)) {
            stalled = 0;
        } else {
            cg_report_now(CG_HANG, dog->details, NULL);
            has_reported = true;
        }
    }
    free(dog);
    return NULL;
}

struct cg_watchdog *cg_watchdog_start(double seconds, bool on_python_stall, const char *details)
{
    struct cg_watchdog *dog = calloc(1, sizeof *dog + strlen(details) + 1);
    if (!dog)
        return NULL;
    dog->period = seconds * CG_SECOND;
    dog->on_python_stall = on_python_stall;
    dog->process = getpid();
    strcpy(dog->details, details);
    if (on_python_stall)
        cg_watch_activity();
    pthread_t thread;
    uint64_t mask =
        cg_set_signal_mask(-1); /* The thread must take none of the program's signals. */
    int error = cg_real_pthread_create(&thread, NULL, watch, dog);
    cg_set_signal_mask(mask);
    if (error) {
        free(dog);
        return NULL;
    }
    pthread_detach(thread);
    return dog;
}

void cg_watchdog_reset(struct cg_watchdog *dog)
{
    dog->resets++;
}

void cg_watchdog_stop(struct cg_watchdog *dog)
{
    if (dog->process != getpid()) {
        free(dog); /* A fork left its thread behind. */
    } else {
        dog->is_stopped = true;
        cg_wake(&dog->is_stopped);
    }
}
