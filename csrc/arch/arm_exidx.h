/* .ARM.exidx, as the Exception Handling ABI for the Arm Architecture has it. An entry tells how a
 * frame looks during a call, not in its function's prologue or epilogue. */
#pragma once

#include "arch/row.h"

bool cg_row_by_exidx(uintptr_t address, struct cg_row *row);
