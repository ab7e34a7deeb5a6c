/* Find a caller where the tables fail: by the frame pointer, or by scanning the stack. */
#pragma once

#include "unwind/unwind.h"

/* Turn the registers into those of the nearest caller that the evidence supports. */
bool cg_guess_caller(struct cg_registers *registers, enum cg_trust *trust);
