#include "incident/roll_call.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "incident/incident.h"
#include "incident/turn.h"
#include "support/directory.h"
#include "support/system.h"
#include "support/text.h"

enum { MAX_LISTINGS = 4 };

/* The first that nobody uses stops the threads. Debuggers pass the first two on in silence.
 * Real-time signals are handed out from both ends, so the rest are from the middle. */
static const int STOP_SIGNALS[] = {SIGURG, SIGVTALRM, 60, 57, 54, 51, 48, 45, 42};

#define USUAL_DELAY (5 * CG_MILLISECOND)
#define LONGEST_DELAY (200 * CG_MILLISECOND)

static struct cg_thread threads[CG_MAX_THREADS];
static size_t thread_count;
static uint16_t places[2 * CG_MAX_THREADS]; /* A hash table: one more than an index in `threads`. */
static atomic_int answers, signals_sent;
static atomic_bool is_calling;
static int stop_signal;
static bool was_listed;
static bool (*_Atomic is_kept_still)(void);
static _Atomic int64_t kept_until;

static uint16_t *place_of(pid_t id)
{
    size_t at = id % CG_COUNT(places);
    for (size_t tries = 0; tries < CG_MAX_THREADS && places[at]; tries++) {
        if (threads[places[at] - 1].id == id)
            break;
        at = (at + 1) % CG_COUNT(places);
    }
    return &places[at];
}

bool cg_answer_roll_call(uintptr_t context, int fault)
{
    unsigned place = is_calling ? *place_of(cg_thread_id()) : 0;
    if (!place)
        return false;
    struct cg_thread *thread = &threads[place - 1];
    if (!thread->context) {
        thread->fault = fault;
        thread->ident = (uintptr_t)pthread_self();
        thread->context = context;
        if (++answers >= signals_sent)
            cg_wake(&answers);
    }
    return true;
}

static void stand_still(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    struct cg_tcb_damage damage = cg_arch_mend_tcb();
    int saved_errno = errno;
    if (cg_answer_roll_call((uintptr_t)context, 0)) {
        cg_wait_out_turn();
        int64_t left = kept_until - cg_now();
        if (left > 0 && is_kept_still())
            cg_sleep(left);
    }
    errno = saved_errno;
    cg_arch_unmend_tcb(&damage);
}

/* A signal that is sent cuts calls such as poll short with EINTR, which a program that lives on
 * would notice. That of a timer on the thread's own CPU clock comes only as the thread returns to
 * user mode (CONFIG_POSIX_CPU_TIMERS_TASK_WORK), so it interrupts no call. */
static bool stop_between_calls(struct cg_thread *thread)
{
    enum { THREADS_SCHEDULER_CLOCK = 6 }; /* MAKE_THREAD_CPUCLOCK(id, CPUCLOCK_SCHED) */
    thread->sighting = cg_sight(thread->id);
    /* A signal left pending could reach the thread's own sigwait. */
    if (thread->sighting.state != CG_TASK_RUNNING ||
        (cg_task_status(thread->id, "\nSigBlk:", 16) & CG_SIGNAL_BIT(stop_signal)))
        return false;
    clockid_t clock = ~(unsigned)thread->id << 3 | THREADS_SCHEDULER_CLOCK;
    thread->timer = cg_create_timer(clock, thread->id, stop_signal);
    cg_set_timer(thread->timer, 1);
    return thread->timer >= 0;
}

static bool call_thread(const char *name)
{
    pid_t id = cg_parse_number(&name, 10);
    uint16_t *place = place_of(id);
    if (id == 0 || id == cg_incident.thread || *place)
        return true;
    struct cg_thread *thread = &threads[thread_count];
    *thread = (struct cg_thread){.id = id, .timer = -1};
    *place = ++thread_count;
    if (syscall(SYS_tgkill, cg_incident.pid, id, cg_incident.is_fatal ? stop_signal : 0) == 0) {
        thread->is_awaited = stop_signal && (cg_incident.is_fatal || stop_between_calls(thread));
        signals_sent += thread->is_awaited;
    } else if (errno == ESRCH) {
        *place = 0;
        thread_count--;
    }
    return thread_count < CG_MAX_THREADS;
}

/* A thread that sleeps has blocked the signal, or its clock stands still. */
static bool may_still_answer(void)
{
    bool any = false;
    for (struct cg_thread *thread = threads; thread < threads + thread_count; thread++) {
        if (thread->is_awaited && !thread->context) {
            thread->sighting = cg_sight(thread->id);
            any |= thread->is_awaited = thread->sighting.state == CG_TASK_RUNNING;
        }
    }
    return any;
}

static void await_answers(int64_t limit)
{
    int heard = -1;
    for (int64_t last_heard = 0; answers < signals_sent && cg_now() < limit;) {
        if (answers != heard) {
            heard = answers;
            last_heard = cg_now();
        } else if (cg_now() - last_heard > LONGEST_DELAY || !may_still_answer()) {
            return;
        }
        cg_wait(&answers, heard, cg_now() + USUAL_DELAY);
    }
}

void cg_stop_threads_again(void)
{
    if (was_listed)
        return;
    char buffer[48];
    struct cg_text path = CG_TEXT_IN(buffer);
    cg_add(&path, cg_incident.proc);
    cg_add(&path, "/task");
    int64_t limit = cg_now() + (cg_incident.deadline - cg_now()) / 4;
    /* A thread may start another before it stops. */
    for (unsigned listing = 0; listing < MAX_LISTINGS && thread_count < CG_MAX_THREADS; listing++) {
        size_t known = thread_count;
        was_listed |= cg_list_directory(buffer, call_thread);
        if (thread_count == known)
            break;
        await_answers(limit);
    }
}

static int take_free_signal(void)
{
    struct sigaction action = {.sa_sigaction = stand_still,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    uint64_t blocked = cg_incident.is_fatal ? UINT64_MAX : ~cg_ignored_signals();
    for (int number = 1; number <= CG_LAST_SIGNAL; number++)
        if (blocked & CG_SIGNAL_BIT(number))
            sigaddset(&action.sa_mask, number);
    for (const int *number = STOP_SIGNALS; number < STOP_SIGNALS + CG_COUNT(STOP_SIGNALS);
         number++) {
        struct sigaction current;
        cg_block_signals(CG_SIGNAL_BIT(*number)); /* Its handler must not run on this thread. */
        if (cg_real_sigaction(*number, NULL, &current) == 0 && current.sa_handler == SIG_DFL &&
            cg_real_sigaction(*number, &action, NULL) == 0)
            return *number;
    }
    return 0;
}

void cg_stop_threads(void)
{
    is_calling = false;
    if (thread_count)
        memset(places, 0, sizeof places);
    thread_count = 0;
    answers = 0;
    signals_sent = 0;
    was_listed = false;
    stop_signal = take_free_signal();
    is_calling = true;
    bool were_opened = cg_open_task_files();
    cg_stop_threads_again();
    cg_close_task_files(were_opened);
}

void cg_end_roll_call(void)
{
    struct sigaction current;
    is_calling = false;
    for (const struct cg_thread *thread = threads; thread < threads + thread_count; thread++)
        if (thread->timer >= 0)
            cg_delete_timer(thread->timer);
    if (stop_signal && cg_real_sigaction(stop_signal, NULL, &current) == 0 &&
        current.sa_sigaction == stand_still) {
        cg_set_disposition(stop_signal, SIG_IGN); /* Discards it wherever it is still pending. */
        cg_set_disposition(stop_signal, SIG_DFL);
    }
}

void cg_keep_threads_still(bool (*is_meant)(void), int64_t until)
{
    is_kept_still = is_meant;
    kept_until = until;
}

const struct cg_thread *cg_other_threads(size_t *count)
{
    *count = thread_count;
    return was_listed ? threads : NULL;
}
