/* When to report a signal, and when to let another handler go first. */
#pragma once

#include "handler/arming.h"

void cg_handle_signal(struct cg_arming *arming, int number, siginfo_t *info, void *context);

/* Call before the process is ended on purpose: a handler that does so has given up on its fault. */
void cg_report_if_in_handler(void);

/* Call as the process exits. It also holds the thread until any report in progress is done. */
void cg_before_exit(void);
