/* Let only a few reporters run at once on a machine. When many workers crash together, each would
 * otherwise get so little of the CPUs that none finished in time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns false if no place was free by the deadline. The place is given up with the process. */
bool cg_take_place(int64_t deadline);
void cg_leave_place(void);
