/* `--guard-only`: whether one of the named packages or libraries is asking for a block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

extern bool cg_is_aiming;

/* Each name ends in a NUL. With none, any block may be guarded. */
void cg_prepare_aim(const char *names, size_t size);

/* It takes a stack, and the lock of blocks.c. */
bool cg_is_aimed_at(uintptr_t caller);
