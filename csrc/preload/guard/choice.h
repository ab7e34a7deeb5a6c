/* Which blocks are guarded, within budgets of mappings and of time. */
#pragma once

#include "preload/guard/state.h"

struct cg_request {
    size_t size, alignment;
    uintptr_t caller;
    bool is_pythons; /* It came through PyMem_Malloc or PyObject_Malloc. */
    bool is_buffer;  /* Whoever the caller is. */
};

/* How many blocks of each kind may live at once is limited apart, so none crowds out the others. */
enum cg_quota { CG_EARLY_BUFFERS, CG_LATER_BUFFERS, CG_EARLY_OBJECTS, CG_LATER_OBJECTS };

struct cg_choice {
    enum cg_tier tier;
    enum cg_quota quota;
    uint32_t site;
    bool is_in_import;
    int32_t microseconds; /* For the page faults that a block from malloc would not have. */
};

void cg_prepare_choice(size_t mapping_limit);

/* One of these is called for every block, with no lock. The first only counts it. */
enum cg_tier cg_count_block(const struct cg_request *request);
bool cg_choose(const struct cg_request *request, struct cg_choice *choice);

/* These need the lock of blocks.c. */
bool cg_has_room(const struct cg_choice *choice);
void cg_charge(const struct cg_choice *choice, struct cg_slot *slot);
void cg_refund(const struct cg_slot *slot);

/* Charge for the time since a reading of the clock. */
uint32_t cg_guard_clock(void);
void cg_charge_time(enum cg_quota quota, uint32_t began);

static inline bool cg_is_early(const struct cg_slot *slot)
{
    return slot->quota == CG_EARLY_BUFFERS || slot->quota == CG_EARLY_OBJECTS;
}
