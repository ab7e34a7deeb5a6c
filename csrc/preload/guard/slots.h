/* The guarded heap's address space, and its quarantine. Most calls need the lock of blocks.c. */
#pragma once

#include "preload/guard/state.h"

extern size_t cg_page;
extern uintptr_t cg_arena;
extern _Atomic size_t cg_arena_size;

/* Needs no lock. */
static inline bool cg_is_guarded(const void *pointer)
{
    return (uintptr_t)pointer - cg_arena < cg_arena_size;
}

bool cg_prepare_slots(void);

/* A slot with room for so many bytes and as many again around them, or a null pointer. */
struct cg_slot *cg_take_slot(size_t bytes);

/* Slots are handed out again oldest first, and precious ones only after many others. */
void cg_quarantine(struct cg_slot *slot, bool is_precious);

/* Needs no lock: slots are only ever added. */
struct cg_slot *cg_slot_at(const void *guarded);
