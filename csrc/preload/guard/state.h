/* What the reporter reads from the stopped process. crashguard/collect/guard_state.py has the same
 * layout, which is one for every CPU. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CG_GUARD_MAGIC "crashguard heap1"
#define CG_EXPORTED __attribute__((visibility("default")))

/* In a dynamic TLS model, __tls_get_addr may call malloc on a thread's first use. */
#define CG_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum { CG_NATIVE_FRAMES = 32, CG_PYTHON_FRAMES = 24 };

/* Stack pointers and marks count from the first frame's stack pointer. */
struct cg_stack {
    uint64_t addresses[CG_NATIVE_FRAMES];
    uint32_t stack_pointers[CG_NATIVE_FRAMES];
    uint32_t places[CG_PYTHON_FRAMES], marks[CG_PYTHON_FRAMES];
    uint32_t thread;
    uint16_t native_count, python_count;
};

/* A function, file and line. A stack refers to it by its offset from `places`; 0 is unknown. */
struct cg_place {
    uint32_t line, size;
    char strings[]; /* As in struct cg_python_place. */
};

enum cg_status { CG_UNUSED, CG_LIVE, CG_FREED };

/* A range of addresses, and the last block that lay in it. Only that block's pages, and only while
 * it lives, can be touched. */
struct cg_slot {
    uint64_t first, span;
    uint64_t start, size;
    uint32_t status, next_freed, site;
    uint16_t quota, is_pythons;
    struct cg_stack allocated, freed;
};

_Static_assert(sizeof(struct cg_stack) == 584 && sizeof(struct cg_slot) == 1216, "layout");

enum cg_misuse { CG_NO_MISUSE, CG_BAD_FREE, CG_DAMAGE_AT_FREE, CG_DAMAGE_AT_EXIT, CG_WRONG_FREE };

/* Small blocks that the interpreter asks for are objects; all others are buffers. */
enum cg_tier { CG_BUFFERS, CG_OBJECTS };

struct cg_guard_state {
#if __has_attribute(nonstring)
    __attribute__((nonstring))
#endif
    char magic[16];
    uint64_t is_on, is_before;
    uint64_t slots; /* In the order of their addresses. */
    _Alignas(8) _Atomic uint64_t slot_count;
    uint64_t places;
    _Alignas(8) _Atomic uint64_t seen[2], guarded[2]; /* By tier. */
    /* Why the guarded heap aborted: the pointer that was freed, or the bytes that had changed. */
    uint64_t misuse, misuse_thread, misuse_start, misuse_end;
};

extern struct cg_guard_state cg_guard;
