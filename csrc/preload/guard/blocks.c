#include "preload/guard/blocks.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "preload/guard/stacks.h"
#include "target/safe_read.h"

/* Not 0, which is the commonest stray byte. Eight of them are no valid pointer. */
enum { PADDING = 0xd7 };
enum { LARGEST_FROM_PYMALLOC = 512 }; /* It passes larger requests on to malloc. */

struct cg_guard_state cg_guard = {.magic = {CG_GUARD_MAGIC}};
CG_THREAD_LOCAL bool cg_is_passing;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* A signal handler or a fork handler may allocate while its thread holds the lock. */
static CG_THREAD_LOCAL bool holds_lock;

void cg_lock_blocks(void)
{
    holds_lock = true;
    pthread_mutex_lock(&mutex);
}

void cg_unlock_blocks(void)
{
    pthread_mutex_unlock(&mutex);
    holds_lock = false;
}

static uintptr_t round_up(uintptr_t value, size_t unit)
{
    return (value + unit - 1) & -unit;
}

struct range {
    unsigned char *start, *end;
};

static struct range pages_of(const struct cg_slot *slot)
{
    uintptr_t start = slot->start, end = round_up(start + (slot->size ? slot->size : 1), cg_page);
    return (struct range){(unsigned char *)(start & -cg_page), (unsigned char *)end};
}

static struct range padding_of(const struct cg_slot *slot, bool is_after)
{
    unsigned char *start = (unsigned char *)(uintptr_t)slot->start;
    return is_after ? (struct range){start + slot->size, pages_of(slot).end}
                    : (struct range){pages_of(slot).start, start};
}

static bool open_block(struct cg_slot *slot, const struct cg_request *request, size_t bytes)
{
    size_t size = request->size ? request->size : 1, alignment = request->alignment;
    uintptr_t base = slot->first + ((slot->span - bytes) / 2 & -cg_page);
    base = round_up(base, alignment);
    size_t slack = round_up(size, cg_page) - size;
    slot->status = CG_UNUSED;
    slot->start = base + (cg_guard.is_before ? 0 : slack & -alignment);
    slot->size = request->size;
    slot->is_pythons = request->is_pythons;
    struct range pages = pages_of(slot);
    if (mprotect(pages.start, pages.end - pages.start, PROT_READ | PROT_WRITE) < 0)
        return false;
    for (int is_after = 0; is_after < 2; is_after++) {
        struct range padding = padding_of(slot, is_after);
        memset(padding.start, PADDING, padding.end - padding.start);
    }
    cg_take_stack(&slot->allocated, request->caller);
    slot->status = CG_LIVE;
    return true;
}

static void *place(const struct cg_request *request, const struct cg_choice *choice)
{
    if (!cg_has_room(choice) || request->size > SIZE_MAX / 4 || request->alignment > SIZE_MAX / 4)
        return NULL;
    size_t bytes = round_up(request->size ? request->size : 1, cg_page) +
                   (request->alignment > cg_page ? request->alignment : 0);
    struct cg_slot *slot = cg_take_slot(bytes);
    if (!slot)
        return NULL;
    if (!open_block(slot, request, bytes)) {
        cg_quarantine(slot, false);
        return NULL;
    }
    cg_charge(choice, slot);
    return (void *)(uintptr_t)slot->start;
}

void *cg_allocate(struct cg_request request)
{
    struct cg_choice choice;
    if (!cg_guard.is_on || cg_is_passing || holds_lock || !cg_choose(&request, &choice))
        return NULL;
    int saved_errno = errno;
    if (request.alignment < CG_MALLOC_ALIGNMENT)
        request.alignment = CG_MALLOC_ALIGNMENT;
    cg_lock_blocks();
    uint32_t began = cg_guard_clock();
    void *block = place(&request, &choice);
    cg_charge_time(choice.quota, began);
    cg_unlock_blocks();
    errno = saved_errno;
    return block;
}

/* Gives up the lock, since a handler of SIGABRT may allocate. */
static _Noreturn void stop(enum cg_misuse misuse, struct range bytes, const char *words)
{
    if (!cg_guard.misuse) {
        cg_guard.misuse_thread = syscall(SYS_gettid);
        cg_guard.misuse_start = (uintptr_t)bytes.start;
        cg_guard.misuse_end = (uintptr_t)bytes.end;
        cg_guard.misuse = misuse;
    }
    cg_unlock_blocks();
    syscall(SYS_write, STDERR_FILENO, words, strlen(words));
    abort();
}

static void check_padding(const struct cg_slot *slot, enum cg_misuse misuse)
{
    for (int is_after = 0; is_after < 2; is_after++) {
        struct range bytes = padding_of(slot, is_after);
        /* A program may protect the pages of a block that it has aligned. */
        if (bytes.start == bytes.end || !cg_probe((uintptr_t)bytes.start))
            continue;
        if (*bytes.start == PADDING &&
            memcmp(bytes.start, bytes.start + 1, bytes.end - bytes.start - 1) == 0)
            continue;
        while (bytes.start < bytes.end && *bytes.start == PADDING)
            bytes.start++;
        while (bytes.start < bytes.end && bytes.end[-1] == PADDING)
            bytes.end--;
        stop(misuse, bytes, "guarded heap: bytes next to a block were overwritten\n");
    }
}

static bool starts_block(const struct cg_slot *slot, const void *pointer)
{
    return slot->status == CG_LIVE && slot->start == (uintptr_t)pointer;
}

static struct cg_slot *slot_to_free(void *pointer)
{
    struct cg_slot *slot = cg_slot_at(pointer);
    if (!starts_block(slot, pointer))
        stop(CG_BAD_FREE, (struct range){pointer, pointer},
             slot->start == (uintptr_t)pointer ? "guarded heap: free(): double free\n"
                                               : "guarded heap: free(): invalid pointer\n");
    return slot;
}

void cg_release(void *guarded, uintptr_t caller)
{
    if (holds_lock) /* The block is lost, which is better than a deadlock. */
        return;
    int saved_errno = errno;
    cg_lock_blocks();
    uint32_t began = cg_guard_clock();
    struct cg_slot *slot = slot_to_free(guarded);
    check_padding(slot, CG_DAMAGE_AT_FREE);
    cg_take_stack(&slot->freed, caller);
    slot->status = CG_FREED;
    cg_refund(slot);
    /* Unlike mprotect, this returns the memory, and always merges with the mappings around it. */
    struct range pages = pages_of(slot);
    if (mmap(pages.start, pages.end - pages.start, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
        cg_quarantine(slot, cg_is_early(slot));
    if (slot->is_pythons) /* It may have been a frame or a code object that was read for a stack. */
        cg_forget_pages();
    cg_charge_time(slot->quota, began);
    cg_unlock_blocks();
    errno = saved_errno;
}

bool cg_is_pymallocs(void *guarded)
{
    const struct cg_slot *slot = cg_slot_at(guarded);
    return !holds_lock && starts_block(slot, guarded) && slot->is_pythons &&
           slot->size <= LARGEST_FROM_PYMALLOC;
}

void cg_refuse_free(void *guarded)
{
    cg_lock_blocks();
    stop(CG_WRONG_FREE, (struct range){guarded, guarded},
         "guarded heap: free(): invalid pointer, from Python's allocator\n");
}

size_t cg_size_of(void *guarded)
{
    const struct cg_slot *slot = cg_slot_at(guarded);
    return starts_block(slot, guarded) ? slot->size : 0;
}

bool cg_lock_blocks_soon(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++; /* A signal handler may have stopped the thread that holds the lock. */
    if (holds_lock || pthread_mutex_timedlock(&mutex, &deadline) != 0)
        return false;
    holds_lock = true;
    return true;
}

void cg_check_live_blocks(void)
{
    const struct cg_slot *slots = (const struct cg_slot *)(uintptr_t)cg_guard.slots;
    for (size_t index = 0; index < cg_guard.slot_count; index++)
        if (slots[index].status == CG_LIVE)
            check_padding(&slots[index], CG_DAMAGE_AT_EXIT);
}
