/* Instructions, as far as they steer control or move the stack. Only those that a C library's
 * compiler writes are known, so no AVX. */
#pragma once

#include "arch/arch.h"

enum cg_operation {
    CG_OTHER,
    CG_STOP, /* It traps, jumps to a computed place, or is not known. */
    CG_PUSH, /* The register `number`, or another value if that is CG_PC. */
    CG_POP,
    CG_SET_SP, /* To the register `number` plus `amount`, or to what is not followed if CG_PC. */
    CG_SET_FP, /* To the stack pointer. */
    CG_LEAVE,
    CG_JUMP, /* By `amount` from its end. */
    CG_BRANCH,
    CG_RETURN,
};

struct cg_instruction {
    enum cg_operation operation;
    unsigned size, number;
    int32_t amount;
};

struct cg_instruction cg_decode(uintptr_t address);
