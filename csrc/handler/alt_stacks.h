/* Stacks for the handler, so that it can run when a thread's own has overflowed. */
#pragma once

#include "support/system.h"

void cg_alt_stacks_prepare(void);

/* Does nothing if the calling thread has one. */
void cg_give_alt_stack(void);

/* pthread_create, for a thread that has one from its start. */
cg_thread_creator cg_create_thread;
