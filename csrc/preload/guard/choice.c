/* A bug belongs to a place in the code, and most blocks come from a few places. So the first blocks
 * from each place come first, and busy places share what is left. */
#include "preload/guard/choice.h"

#include <stdatomic.h>
#include <time.h>

#include "preload/guard/aim.h"
#include "preload/guard/python.h"
#include "preload/guard/stacks.h"

#define RELAXED memory_order_relaxed

enum { SITE_BITS = 17, SMALLEST_BUFFER = 4096 };

/* A site's entry: part of its hash, whether it runs for an import, and in a library; a count.
 * Under --guard-only, what matters is instead whether it is aimed at. */
enum {
    COUNT_BITS = 0x3ff,
    IN_IMPORT = 0x400,
    IN_LIBRARY = 0x800,
    AIMED = 0x800,
    TAG_BITS = ~0xfff
};
enum { VERY_EARLY = 2, EARLY_BUFFERS = 32, EARLY_OBJECTS = 4, OBJECT_SAMPLING = 512 };

/* Time is in microseconds. Credit grows with the process's CPU time, up to the burst. */
enum { BURST = 300000 };
static const unsigned PERCENT_OF_TIME[] = {28, 7}; /* By tier. */
enum { AIMED_PERCENT_OF_TIME = 65 };
enum { LONGEST_CALL = 200 }; /* One that seems to take longer has waited for the CPU. */
/* Of fresh pages in a virtual machine, where faults are dear. */
enum { BYTES_A_MICROSECOND = 1500 };
/* From this size on, its highest M_MMAP_THRESHOLD, glibc has the page faults too. */
enum { ALWAYS_FRESH_PAGES = 32 << 20 };

enum { MOST_LIVE = 16384, MAPPINGS_A_BLOCK = 2 };
static const unsigned SIXTEENTHS[] = {6, 5, 4, 1},
                      AIMED_SIXTEENTHS[] = {6, 10, 0, 0}; /* By quota. */

static _Atomic uint32_t sites[1 << SITE_BITS];
static _Atomic uint16_t live_by_site[1 << SITE_BITS];
static _Atomic int live[4], limits[4];
static _Atomic int32_t credits[] = {BURST, BURST}; /* By tier. */
static _Atomic uint32_t finished_imports;
static _Atomic bool was_importing;

void cg_prepare_choice(size_t mapping_limit)
{
    size_t blocks = mapping_limit / 2 / MAPPINGS_A_BLOCK;
    const unsigned *shares = cg_is_aiming ? AIMED_SIXTEENTHS : SIXTEENTHS;
    for (unsigned quota = 0; quota < 4; quota++)
        limits[quota] = (blocks < MOST_LIVE ? blocks : MOST_LIVE) * shares[quota] / 16;
}

static uint32_t microseconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint32_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

/* The CPU clock takes a system call, so it is read once a tick of the coarse one. */
static void earn(void)
{
    static _Atomic uint32_t last_tick, last_time;
    uint32_t tick = microseconds(CLOCK_MONOTONIC_COARSE);
    if (tick == last_tick || atomic_exchange(&last_tick, tick) == tick)
        return;
    uint32_t time = microseconds(CLOCK_PROCESS_CPUTIME_ID);
    int64_t passed = (uint32_t)(time - atomic_exchange(&last_time, time));
    for (unsigned tier = 0; tier < 2; tier++) {
        unsigned percent = cg_is_aiming ? AIMED_PERCENT_OF_TIME : PERCENT_OF_TIME[tier];
        int64_t sum = credits[tier] + passed * percent / 100;
        credits[tier] = sum < BURST ? sum : BURST;
    }
}

static _Atomic int32_t *credit_of(enum cg_quota quota)
{
    return &credits[quota < CG_EARLY_OBJECTS ? CG_BUFFERS : CG_OBJECTS];
}

static bool can_afford(const struct cg_choice *choice, int32_t reserve)
{
    if (*credit_of(choice->quota) - choice->microseconds < reserve)
        earn();
    return *credit_of(choice->quota) - choice->microseconds >= reserve;
}

/* Blocks that live for good must not fill a quota. So each place has less room for every block of
 * its that is still live, and a part is kept for places that have none. */
bool cg_has_room(const struct cg_choice *choice)
{
    int limit = limits[choice->quota], own = live_by_site[choice->site];
    int kept = choice->is_in_import ? limit / 2 : own ? limit / 4 : 0;
    return limit - live[choice->quota] > kept + own;
}

/* `reserve` is the credit that must stay for blocks that matter more. */
static bool admit(struct cg_choice *choice, enum cg_quota quota, int32_t reserve)
{
    choice->quota = quota;
    return cg_has_room(choice) && can_afford(choice, reserve);
}

static bool admit_as_buffer(struct cg_choice *choice, uint32_t count)
{
    return (count < EARLY_BUFFERS &&
            admit(choice, CG_EARLY_BUFFERS, count < VERY_EARLY ? -BURST : -BURST / 2)) ||
           admit(choice, CG_LATER_BUFFERS, 0);
}

/* Objects that are aimed at draw on the quotas of buffers, and most get only the time that is left.
 */
static bool admit_beside_buffers(struct cg_choice *choice, uint32_t count)
{
    return (count < VERY_EARLY && admit(choice, CG_EARLY_BUFFERS, -BURST / 4)) ||
           admit(choice, CG_LATER_BUFFERS, BURST / 2);
}

/* Behind operator new or a library's wrapper, only the depth of the stack tells callers apart. */
static uint64_t site_hash(const struct cg_request *request, enum cg_tier tier)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = cg_python_position(request->is_pythons) * odd;
    hash = (hash ^ hash >> 32 ^ request->caller) * odd + __builtin_clzll(request->size | 1);
    uintptr_t depth = tier == CG_BUFFERS || cg_is_aiming ? (uintptr_t)request << 8 : 0;
    return (hash ^ hash >> 32 ^ depth) * odd;
}

/* A site that ran for an import is forgotten afterwards, since the program may use it too. */
static uint32_t tag_in_import(uint32_t tag)
{
    return tag + finished_imports * (uint32_t)-TAG_BITS;
}

/* Returns the site's entry as it was. Threads may lose each other's counts, which does no harm. */
static uint32_t visit(uint64_t hash, uint32_t site, uintptr_t caller)
{
    uint32_t entry = atomic_load_explicit(&sites[site], RELAXED), tag = hash >> 15 & TAG_BITS;
    if ((entry & TAG_BITS) != (entry & IN_IMPORT ? tag_in_import(tag) : tag)) {
        enum cg_import import = cg_current_import();
        bool is_importing = import != CG_NO_IMPORT;
        if (was_importing != is_importing && atomic_exchange(&was_importing, is_importing))
            finished_imports++;
        uint32_t marks = IN_IMPORT | (import == CG_LIBRARY_IMPORT ? IN_LIBRARY : 0);
        entry = is_importing ? tag_in_import(tag) | marks : tag;
        if (cg_is_aiming)
            entry = (entry & ~AIMED) | (cg_is_aimed_at(caller) ? AIMED : 0);
    }
    bool is_full = (entry & COUNT_BITS) == COUNT_BITS;
    atomic_store_explicit(&sites[site], entry + 1 - (is_full ? OBJECT_SAMPLING : 0), RELAXED);
    return entry;
}

enum cg_tier cg_count_block(const struct cg_request *request)
{
    bool is_object = !request->is_buffer && request->size < SMALLEST_BUFFER &&
                     cg_is_in_interpreter(request->caller);
    enum cg_tier tier = is_object ? CG_OBJECTS : CG_BUFFERS;
    atomic_fetch_add_explicit(&cg_guard.seen[tier], 1, RELAXED);
    return tier;
}

bool cg_choose(const struct cg_request *request, struct cg_choice *choice)
{
    choice->tier = cg_count_block(request);
    bool is_object = choice->tier == CG_OBJECTS;
    if (cg_is_loaders(request->caller))
        return false;
    uint64_t hash = site_hash(request, choice->tier);
    choice->site = hash >> (64 - SITE_BITS);
    uint32_t entry = visit(hash, choice->site, request->caller), count = entry & COUNT_BITS;
    choice->microseconds =
        request->size < ALWAYS_FRESH_PAGES ? request->size / BYTES_A_MICROSECOND : 0;
    /* Most of what an import allocates lives for good, and would leave no room for the program. */
    choice->is_in_import = entry & IN_IMPORT;
    if (cg_is_aiming)
        return entry & AIMED &&
               (is_object ? admit_beside_buffers(choice, count) : admit_as_buffer(choice, count));
    if (entry & IN_LIBRARY)
        return !is_object &&
               admit(choice, CG_LATER_BUFFERS, count < VERY_EARLY ? BURST / 2 : BURST * 9 / 10);
    if (is_object)
        return (count < EARLY_OBJECTS && admit(choice, CG_EARLY_OBJECTS, count ? BURST / 2 : 0)) ||
               (count <= OBJECT_SAMPLING && admit(choice, CG_LATER_OBJECTS, BURST * 3 / 4));
    return admit_as_buffer(choice, count);
}

void cg_charge(const struct cg_choice *choice, struct cg_slot *slot)
{
    slot->quota = choice->quota;
    slot->site = choice->site;
    live[slot->quota]++;
    live_by_site[slot->site]++;
    *credit_of(choice->quota) -= choice->microseconds;
    cg_guard.guarded[choice->tier]++;
}

uint32_t cg_guard_clock(void)
{
    return microseconds(CLOCK_MONOTONIC);
}

void cg_charge_time(enum cg_quota quota, uint32_t began)
{
    uint32_t spent = cg_guard_clock() - began;
    _Atomic int32_t *credit = credit_of(quota);
    if (*credit > -2 * BURST)
        *credit -= spent < LONGEST_CALL ? spent : LONGEST_CALL;
}

void cg_refund(const struct cg_slot *slot)
{
    live[slot->quota]--;
    live_by_site[slot->site]--;
}
