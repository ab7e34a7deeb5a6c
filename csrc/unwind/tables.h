/* Unwind one frame by its library's CFI, or on 32-bit ARM by its EHABI tables.
 *
 * libgcc's unwinder is not used: it starts only from the calling thread, follows pointers
 * unchecked, aborts on bad data, and takes the loader's lock on musl and on glibc before 2.35. */
#pragma once

#include "arch/arch.h"

enum cg_table_result {
    CG_NO_TABLE,
    CG_TABLE_FAILED, /* It needs a register that is not known, or memory that cannot be read. */
    CG_OUTERMOST,
    CG_UNWOUND,
    CG_UNWOUND_BY_CODE, /* There is no table, and the function's instructions stood in for one. */
};

void cg_forget_tables(void);

/* Turn the registers into the caller's. With `is_exact` they are those of an interrupted frame.
 * `*function` gets the function's start wherever there is a table. */
enum cg_table_result cg_unwind_by_table(struct cg_registers *registers, bool is_exact,
                                        uintptr_t *function);

/* Set a calling frame's stack pointer as if its frame pointer led to its own frame record. */
bool cg_place_by_record(struct cg_registers *registers);
