/* When to report a signal, and when to let another handler go first. */
#pragma once

#include "handler/arming.h"

void cg_handle_signal(struct cg_arming *arming, int number, siginfo_t *info, void *context);

/* Call as the process exits. Reports the crash whose handler is exiting, and holds any other thread
 * until a report in progress is done. */
void cg_before_exit(void);
