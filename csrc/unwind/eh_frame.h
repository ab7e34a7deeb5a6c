/* Find the FDE (frame description entry) of .eh_frame that covers an address. */
#pragma once

#include "target/cursor.h"
#include "target/modules.h"

/* With what it takes from its CIE (common information entry). */
struct cg_fde {
    uintptr_t function;
    uint64_t code_alignment, return_column;
    int64_t data_alignment;
    uint8_t pointer_encoding;
    struct cg_cursor initial_instructions, instructions;
};

bool cg_find_fde(const struct cg_module *module, uintptr_t address, struct cg_fde *fde);
