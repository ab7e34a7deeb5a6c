/* DWARF expressions, as far as unwind tables use them: in PLTs, realigned frames and assembly. */
#pragma once

#include "arch/arch.h"

/* `block` is the address of the expression's length. `*value` is on the stack at the start, and
 * gets the result. */
bool cg_evaluate(uintptr_t block, const struct cg_registers *registers, uintptr_t *value);
