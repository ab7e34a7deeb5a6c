#include "preload/guard/slots.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define IS_WIDE (sizeof(void *) == 8)
#define NO_ACCESS(address, size) mmap(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

enum { MAX_SLOTS = 40960, ORDERS = 24, SHARE_OF_ADDRESS_LIMIT = 8 };

/* Wide gaps keep an access that misses by far from landing in a neighbour. */
enum { SMALLEST_SLOT_PAGES = IS_WIDE ? 16 : 4 };

/* Of the smallest slots. Each doubling keeps half as many as the one before. */
enum { KEPT_PRECIOUS = 8192, KEPT_COMMON = 2048, LEAST_KEPT = 2 };

size_t cg_page;
uintptr_t cg_arena;
_Atomic size_t cg_arena_size;

static struct cg_slot *slots;
static uintptr_t firsts[MAX_SLOTS]; /* As in the slots, but close together for the search. */
static size_t room;

static struct queue {
    uint32_t oldest, newest, length;
} quarantine[ORDERS][2];

/* The arena grows as it is used: reserving it would use up an RLIMIT_AS that is set later. It
 * starts in the middle of a large hole, which other mappings fill from one end. */
bool cg_prepare_slots(void)
{
    cg_page = sysconf(_SC_PAGESIZE);
    slots = mmap(NULL, MAX_SLOTS * sizeof *slots, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (slots == MAP_FAILED)
        return false;
    cg_guard.slots = (uintptr_t)slots;
    for (room = (size_t)1 << (IS_WIDE ? 40 : 29); room >= 1 << 24; room /= 2) {
        char *hole = NO_ACCESS(NULL, 2 * room);
        if (hole != MAP_FAILED) {
            munmap(hole, 2 * room);
            cg_arena = (uintptr_t)hole + room;
            return true;
        }
    }
    return false;
}

static bool may_grow_by(size_t span)
{
    struct rlimit limit;
    return cg_guard.slot_count < MAX_SLOTS && span <= room - cg_arena_size &&
           (getrlimit(RLIMIT_AS, &limit) < 0 ||
            cg_arena_size + span <= limit.rlim_cur / SHARE_OF_ADDRESS_LIMIT);
}

static struct cg_slot *new_slot(size_t span)
{
    char *wanted = (char *)cg_arena + cg_arena_size;
    char *given = may_grow_by(span) ? NO_ACCESS(wanted, span) : MAP_FAILED;
    if (given != wanted) {
        if (given != MAP_FAILED)
            munmap(given, span);
        return NULL;
    }
    struct cg_slot *slot = &slots[cg_guard.slot_count];
    slot->first = firsts[cg_guard.slot_count] = (uintptr_t)given;
    slot->span = span;
    cg_guard.slot_count++;
    cg_arena_size += span;
    return slot;
}

static struct cg_slot *take_oldest(struct queue *queue, size_t kept)
{
    if (queue->length <= kept)
        return NULL;
    struct cg_slot *slot = &slots[queue->oldest];
    queue->oldest = slot->next_freed;
    queue->length--;
    return slot;
}

static size_t span_of(unsigned order)
{
    return SMALLEST_SLOT_PAGES * cg_page << order;
}

static unsigned order_of(size_t span)
{
    unsigned order = 0;
    while (span_of(order) < span)
        order++;
    return order;
}

struct cg_slot *cg_take_slot(size_t bytes)
{
    if (bytes > room / 4 || order_of(2 * bytes) >= ORDERS)
        return NULL;
    unsigned order = order_of(2 * bytes);
    struct queue *common = &quarantine[order][false], *precious = &quarantine[order][true];
    struct cg_slot *slot = take_oldest(common, (KEPT_COMMON >> order) + LEAST_KEPT);
    slot = slot ? slot : take_oldest(precious, (KEPT_PRECIOUS >> order) + LEAST_KEPT);
    slot = slot ? slot : new_slot(span_of(order));
    slot = slot ? slot : take_oldest(common, 0);
    return slot ? slot : take_oldest(precious, 0);
}

void cg_quarantine(struct cg_slot *slot, bool is_precious)
{
    struct queue *queue = &quarantine[order_of(slot->span)][is_precious];
    uint32_t index = slot - slots;
    *(queue->length++ ? &slots[queue->newest].next_freed : &queue->oldest) = index;
    queue->newest = index;
}

struct cg_slot *cg_slot_at(const void *guarded)
{
    size_t low = 0, high = cg_guard.slot_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(firsts[middle] <= (uintptr_t)guarded ? &low : &high) = middle;
    }
    return &slots[low];
}
