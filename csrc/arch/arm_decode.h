/* ARM and Thumb instructions, as far as they steer control or move the stack.
 * The encodings are those of the ARMv7-A Architecture Reference Manual, chapters A5 and A6. */
#pragma once

#include "arch/arch.h"

enum cg_operation {
    CG_OTHER,
    CG_STOP,    /* It traps, or cannot be read. */
    CG_ADD,     /* to = from + amount */
    CG_COMPUTE, /* `to` gets a value that is not followed. */
    CG_LOAD,    /* The listed registers, upwards of from + offset; then from += amount. */
    CG_STORE,
    CG_BRANCH, /* To `target`. */
    CG_CALL,
    CG_CALL_REGISTER,
    CG_IF_THEN, /* The next `amount` instructions are conditional. */
};

struct cg_instruction {
    enum cg_operation operation;
    uint8_t size, to, from;
    bool is_conditional;
    uint16_t list;
    int32_t amount, offset;
    uintptr_t target;
};

/* All addresses have their Thumb bit. What cannot be read is 0. */
uint32_t cg_halfword_at(uintptr_t address);
struct cg_instruction cg_decode(uintptr_t address);

/* Whether an instruction shortly before loads the word here, which is then data amid the code. */
bool cg_is_literal(uintptr_t address);

/* For Thumb code: whether it is not the second half of a wide instruction, unless data lies before.
 */
bool cg_starts_instruction(uintptr_t address);
