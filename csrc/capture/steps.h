/* Run work so that a fault or a stall in it loses that work alone. */
#pragma once

#include <stdint.h>

/* Steps run between these two, on one thread. The first takes SIGSEGV and SIGBUS. */
void cg_begin_steps(int64_t deadline);
void cg_end_steps(void);

/* The work gets half of the time that is left. If it is broken off, the record says so. */
void cg_step(const char *name, void (*work)(void));
