/* When the process ends, check the blocks that were never freed, and say what was guarded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

extern bool cg_was_imported;

/* `allocators` holds pairs of strings, each ending in a NUL: part of the name of a library that has
 * its own allocator, and what to say if it was loaded. */
void cg_prepare_ending(const char *allocators, size_t size);
void cg_reset_ending_after_fork(void);
