/* One thread reports at a time. A turn is not a lock: it runs out, so nobody waits for good. */
#pragma once

#include "support/system.h"

/* How long a turn lingers: while the process dies, or while the next handler has its first chance.
 */
#define CG_UNTIL_DEATH (2 * CG_SECOND)
#define CG_FOR_NEXT_HANDLER (500 * CG_MILLISECOND)

enum cg_turn { CG_TURN_MISSED, CG_TURN_TAKEN, CG_TURN_RESUMED };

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
