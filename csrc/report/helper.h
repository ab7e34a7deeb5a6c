/* Run work in a process that shares our memory and nothing else.
 *
 * It has descriptors, limits and signal handlers of its own, so the program's stay as they are, and
 * the kernel ends it at the deadline whatever it is stuck in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { CG_NO_HELPER = -2, CG_HELPER_KILLED = -1 };

/* Returns the work's result, from 0 to 255, or one of the above. All signals must be blocked. */
int cg_run_in_helper(int (*work)(void), int64_t deadline);

/* Whether a helper was refused as invalid, which qemu-user does and no kernel. */
bool cg_is_emulated(void);
