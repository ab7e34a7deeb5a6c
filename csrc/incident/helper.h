/* Run work in a process that shares our memory and nothing else.
 *
 * It has descriptors, limits and signal handlers of its own, so the program's stay as they are, and
 * the kernel ends it at the deadline whatever it is stuck in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { CG_NO_HELPER = -2, CG_HELPER_KILLED = -1 };

/* At install time. */
void cg_helper_prepare(void);

/* Returns the work's result, from 0 to 255, or one of the above. All signals must be blocked. */
int cg_run_in_helper(int (*work)(void), int64_t deadline);

/* In the helper. Go on with `work` in a fork, which keeps the memory as it is now while the program
 * runs on, and is a child of the program's that its wait() does not see. Returns its pid, or -1. */
pid_t cg_continue_in_copy(int (*work)(void), int64_t deadline);

/* In the helper or its copy. Start `work` in a process that shares the memory, has no descriptors,
 * and ends with the caller at the latest. Returns its pid, or -1. */
pid_t cg_start_beside_helper(int (*work)(void));

/* The exit status of one of our processes. Else CG_HELPER_KILLED: it is killed at the deadline. */
int cg_await_exit(pid_t process, int64_t deadline);

/* Whether a helper was refused as invalid, which qemu-user does and no kernel. */
bool cg_is_emulated(void);

bool cg_is_under_valgrind(void);
