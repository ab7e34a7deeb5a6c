/* DWARF expressions (DWARF 5, section 2.5), as far as CFI uses them: in PLTs, realigned frames and
 * assembly. */
#pragma once

#include "arch/arch.h"

/* `block` is the address of the expression's length. `*value` is on the stack at the start, and
 * gets the result. */
bool cg_evaluate(uintptr_t block, const struct cg_registers *registers, uintptr_t *value);
