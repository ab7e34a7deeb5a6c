/* Whether Python code is running, as seen from a thread that stops nobody. */
#pragma once

#include <stdint.h>

/* Count the hand-overs of the GIL from now on. */
void cg_watch_activity(void);

/* A number that stays the same only while no Python thread moves. */
uint64_t cg_activity(void);
