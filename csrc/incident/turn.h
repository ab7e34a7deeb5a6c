/* One thread reports at a time. A turn is not a lock: it runs out, so nobody waits for good. */
#pragma once

#include "arch/arch.h"
#include "support/system.h"

/* How long a turn lingers: while the process dies, or while the next handler has its first chance.
 */
#define CG_UNTIL_DEATH (2 * CG_SECOND)
#define CG_FOR_NEXT_HANDLER (500 * CG_MILLISECOND)

enum cg_turn { CG_TURN_MISSED, CG_TURN_TAKEN, CG_TURN_RESUMED };

/* What `cg_enter` changed in the calling thread. */
struct cg_entry {
    uint64_t signal_mask;
    int cancel_state, cancel_type, error_number;
};

/* Block cancellation and all signals but those spared, before taking the turn; and undo that. */
struct cg_entry cg_enter(uint64_t spared);
void cg_leave(const struct cg_entry *entry);

/* The thread's own stack may be nearly used up, so real work is done on a static one. */
void cg_call_on_spare_stack(void (*work)(void));

/* All of those around a short job that needs the unwinder. `caller` has the registers of this call.
 * The work is left undone if the turn is missed. */
typedef void cg_job(const struct cg_registers *caller, void *data);
void cg_do_in_turn(cg_job *job, void *data);

/* Waits for another thread's turn to end. Meanwhile that thread's report gets `context`, if it is
 * not 0, and the number of the signal that brought us here. CG_TURN_RESUMED means that the last
 * turn was this thread's and was left to linger. */
enum cg_turn cg_take_turn(uintptr_t context, int number);

/* Other threads are held for so much longer, in which the process may die undisturbed. */
void cg_end_turn(int64_t linger);

/* End the caller's lingering turn, if it has one: the program has survived. */
void cg_stop_lingering(void);

/* Returns when no other thread of this process has the turn. */
void cg_wait_out_turn(void);
