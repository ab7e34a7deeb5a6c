/* End as the process would have ended without us. */
#pragma once

#include "handler/delivery.h"

/* Whether the signal comes again by itself when its handler returns. */
bool cg_repeats(const siginfo_t *info);

/* Whether the program has no handler of its own for the signal now. */
bool cg_is_left_to_default(int number);

/* The signal stays pending until the handler returns, so a core file shows the original registers
 * and siginfo. */
void cg_die_on_return(const struct cg_delivery *delivery);
