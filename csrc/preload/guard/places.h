/* The Python lines of recorded stacks. They are copied, as a block may outlive the code object. */
#pragma once

#include "preload/guard/state.h"

bool cg_prepare_places(void);

/* 0 if the code object is damaged, or there is no room left. It needs the lock of blocks.c. */
uint32_t cg_place_of(uintptr_t code, intptr_t offset);
