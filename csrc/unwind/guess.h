/* Find a caller where the tables fail: by the link register or the frame pointer, or by scanning
 * the stack. */
#pragma once

#include "unwind/unwind.h"

/* Return to the address in the link register, if there is one and it is known. */
bool cg_follow_link(struct cg_registers *registers);

/* Turn the registers into those of the nearest caller that the evidence supports. */
bool cg_guess_caller(struct cg_registers *registers, enum cg_trust *trust);
