/* Reports after which the program goes on. */
#pragma once

#include <signal.h>
#include <stdint.h>

/* In a signal handler. `context` is 0 if there is none. */
void cg_report_on_signal(const siginfo_t *info, uintptr_t context);
