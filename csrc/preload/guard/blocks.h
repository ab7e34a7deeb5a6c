/* Blocks that lie against a page that cannot be touched. */
#pragma once

#include "preload/guard/choice.h"
#include "preload/guard/slots.h"

#define CG_CALLER ((uintptr_t)__builtin_return_address(0))

enum { CG_MALLOC_ALIGNMENT = 16 };

/* Set while this thread's blocks are to go straight to the real allocator. */
extern CG_THREAD_LOCAL bool cg_is_passing;

/* A block full of zeros, or a null pointer if the real allocator is to serve the request. */
void *cg_allocate(struct cg_request request);

/* Aborts unless the pointer is the start of a live block. */
void cg_release(void *guarded, uintptr_t caller);

/* Whether it is a live block that pymalloc would have served, and that `free` cannot take. */
bool cg_is_pymallocs(void *guarded);
_Noreturn void cg_refuse_free(void *guarded);

/* 0 unless the pointer is the start of a live block. */
size_t cg_size_of(void *guarded);

/* Aborts if the padding of a live block has changed. It needs the lock. */
void cg_check_live_blocks(void);

void cg_lock_blocks(void);
bool cg_lock_blocks_soon(void); /* Returns false rather than wait for long. */
void cg_unlock_blocks(void);
