/* How to find the caller's registers at one address, whatever kind of table it was read from. */
#pragma once

#include "arch/arch.h"

enum cg_rule {
    CG_UNCHANGED,
    CG_UNDEFINED,
    CG_AT_OFFSET,
    CG_IS_OFFSET,
    CG_IN_REGISTER,
    CG_AT_EXPRESSION,
    CG_IS_EXPRESSION,
};

/* A row of the table in DWARF 5, section 6.4.1. The CFA (canonical frame address) is the caller's
 * stack pointer, and offsets count from it. */
struct cg_row {
    uintptr_t function, return_column;
    uintptr_t cfa_expression, cfa_register;
    intptr_t cfa_offset;
    intptr_t operands[CG_REGISTER_COUNT];
    uint8_t rules[CG_REGISTER_COUNT];
    bool is_from_code;
};

/* A row for code that .eh_frame does not cover, on a CPU that has other means. `address` has its
 * mode bits, and is a return address unless `is_exact`. */
bool cg_arch_row(uintptr_t address, bool is_exact, struct cg_row *row);

/* On x86-64, where another process's musl has abort, __assert_fail and exit; or zeros. */
enum { CG_NEVER_RETURNING_COUNT = 3 };
void cg_arch_locate_musl(const uintptr_t *functions);
