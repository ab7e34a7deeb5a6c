/* Work out a frame's layout from its function's instructions, since on ARM most C code has no
 * unwind table. `address` has its Thumb bit, and is a return address unless `is_exact`. */
#pragma once

#include "arch/row.h"

/* By following the code onwards until it returns. */
bool cg_row_by_epilogue(uintptr_t address, bool is_exact, struct cg_row *row);

/* By following the code from where it saved its return address. For functions that never return. */
bool cg_row_by_prologue(uintptr_t address, bool is_exact, struct cg_row *row);
