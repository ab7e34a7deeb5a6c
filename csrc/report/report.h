/* From an incident to its report, within the time limit. For the thread whose turn it is. */
#pragma once

#include "incident.h"

/* What `cg_enter` changed in the calling thread. */
struct cg_entry {
    uint64_t signal_mask;
    int cancel_state, error_number;
};

/* Block signals and cancellation, before taking the turn; and undo that. */
struct cg_entry cg_enter(void);
void cg_leave(const struct cg_entry *entry);

/* The thread's own stack may be nearly used up, so real work is done on a static one. */
void cg_call_on_spare_stack(void (*work)(void));

/* On the spare stack, once the kind, signal, access, registers and details are in `cg_incident`. */
void cg_report_incident(void);
