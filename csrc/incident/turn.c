#include "incident/turn.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "incident/incident.h"
#include "incident/roll_call.h"
#include "incident/settings.h"
#include "support/system.h"

#define SLACK CG_SECOND
#define POLL (2 * CG_MILLISECOND)

/* The owner's thread id: positive while it works, negative while its turn lingers. */
static atomic_int owner;
static _Atomic int64_t expiry;

struct cg_incident cg_incident;

static _Alignas(16) char spare_stack[128 << 10];

struct cg_entry cg_enter(uint64_t spared)
{
    struct cg_entry entry = {.error_number = errno, .signal_mask = cg_block_signals(~spared)};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &entry.cancel_state);
    /* In deferred mode, glibc's cancellation points wait for good if a stray write has set
     * CANCELING_BITMASK in the TCB (nptl/cancellation.c). */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &entry.cancel_type);
    return entry;
}

void cg_leave(const struct cg_entry *entry)
{
    pthread_setcanceltype(entry->cancel_type, NULL);
    pthread_setcancelstate(entry->cancel_state, NULL);
    cg_set_signal_mask(entry->signal_mask);
    errno = entry->error_number;
}

void cg_call_on_spare_stack(void (*work)(void))
{
    cg_arch_call_on_stack(work, spare_stack + sizeof spare_stack);
}

/* After a fork the owner is a thread of another process. */
static bool is_here(pid_t thread)
{
    return syscall(SYS_tgkill, getpid(), thread, 0) == 0 || errno != ESRCH;
}

static bool is_free(int state, pid_t self)
{
    return state == 0 || state == -self || !is_here(state < 0 ? -state : state) ||
           (state < 0 && cg_now() >= expiry);
}

enum cg_turn cg_take_turn(uintptr_t context, int number)
{
    pid_t self = cg_thread_id();
    int64_t longest_turn = cg_settings()->timeout + SLACK;
    for (int64_t limit = cg_now() + 2 * longest_turn; cg_now() < limit;) {
        int state = owner;
        if (state == self)
            break;
        if (is_free(state, self)) {
            if (!atomic_compare_exchange_strong(&owner, &state, self))
                continue;
            expiry = cg_now() + longest_turn;
            return state == -self ? CG_TURN_RESUMED : CG_TURN_TAKEN;
        }
        bool was_heard = !context || cg_answer_roll_call(context, number);
        cg_wait(&owner, state, cg_now() + (was_heard ? 50 * POLL : POLL));
    }
    return CG_TURN_MISSED;
}

void cg_end_turn(int64_t linger)
{
    expiry = cg_now() + linger;
    owner = linger ? -cg_thread_id() : 0;
    /* To wake thousands of threads just before they are killed would only delay the death. */
    if (linger < SLACK)
        cg_wake(&owner);
}

void cg_stop_lingering(void)
{
    int lingering = -cg_thread_id();
    if (atomic_compare_exchange_strong(&owner, &lingering, 0))
        cg_wake(&owner);
}

void cg_wait_out_turn(void)
{
    pid_t self = cg_thread_id();
    int first = owner;
    /* Only for that one turn: the next will ask this thread anew. */
    for (int state = first; state == first || state == -first; state = owner) {
        if (state == self || is_free(state, self) || cg_now() >= expiry)
            return;
        cg_wait(&owner, state, expiry);
    }
}

static struct {
    cg_job *job;
    void *data;
    struct cg_registers caller;
} errand;

static void run_errand(void)
{
    errand.job(&errand.caller, errand.data);
}

void cg_do_in_turn(cg_job *job, void *data)
{
    struct cg_entry entry = cg_enter(0);
    enum cg_turn turn = cg_take_turn(0, 0);
    if (turn != CG_TURN_MISSED) {
        errand.job = job;
        errand.data = data;
        cg_arch_own_registers(&errand.caller);
        cg_call_on_spare_stack(run_errand);
        cg_end_turn(turn == CG_TURN_RESUMED ? CG_FOR_NEXT_HANDLER : 0);
    }
    cg_leave(&entry);
}
