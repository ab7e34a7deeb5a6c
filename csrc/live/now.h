/* Reports on a process that has not crashed. */
#pragma once

#include <signal.h>
#include <stdint.h>

/* What becomes of the program, and so who waits until the report is stored. */
enum cg_sequel {
    CG_GOES_ON, /* Nobody. */
    CG_MAY_END, /* The calling thread. */
    CG_ENDS,    /* Every thread. */
};

/* In a signal handler. `context` is 0 if there is none. */
void cg_report_on_signal(const siginfo_t *info, uintptr_t context, enum cg_sequel sequel);

/* Returns when the last report that nobody waited for is done. */
void cg_await_last_snapshot(void);
