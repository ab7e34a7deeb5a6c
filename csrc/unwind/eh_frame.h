/* Find the entry of .eh_frame that covers an address. */
#pragma once

#include "unwind/cursor.h"
#include "unwind/modules.h"

struct cg_frame_description {
    uintptr_t function;
    uint64_t code_alignment, return_column;
    int64_t data_alignment;
    uint8_t pointer_encoding;
    struct cg_cursor common_program, program;
};

bool cg_find_frame_description(const struct cg_module *module, uintptr_t address,
                               struct cg_frame_description *description);
