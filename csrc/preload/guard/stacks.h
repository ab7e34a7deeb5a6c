/* Record who is allocating or freeing, with this library's own copy of the unwinder. */
#pragma once

#include "preload/guard/state.h"

void cg_prepare_stacks(void);

/* From the frame that `caller` returns to, outwards. It needs the lock of blocks.c. */
void cg_take_stack(struct cg_stack *stack, uintptr_t caller);

/* Whether the dynamic loader is the caller, which means that the libraries may be changing. */
bool cg_is_loaders(uintptr_t caller);

/* Around dlclose, with the lock. Meanwhile no native frames are taken. */
void cg_count_unloading(int step);
