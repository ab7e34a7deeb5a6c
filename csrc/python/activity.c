#include "python/layout.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "capture/threads.h"
#include "hooks/got.h"
#include "python/activity.h"
#include "support/system.h"

/* A loop around one long call is always at the same instruction, but its variables change. */
enum { WATCHED_FRAME_WORDS = sizeof(cg_python_frame) / sizeof(uintptr_t) + 16 };

static volatile unsigned handovers;

static int count_handover(pthread_cond_t *condition)
{
    handovers++;
    return pthread_cond_signal(condition);
}

void cg_watch_activity(void)
{
    cg_hook_interpreter("pthread_cond_signal", count_handover);
}

/* The owner may free the memory at any moment, so the kernel does the copying. */
static bool copy(void *to, uintptr_t address, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    return syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0) > 0;
}

static uintptr_t word_at(uintptr_t address)
{
    uintptr_t word = 0;
    copy(&word, address, sizeof word);
    return word;
}

uint64_t cg_activity(void)
{
    uint64_t hash = handovers;
    PyInterpreterState *interpreter = PyInterpreterState_Main();
    uintptr_t at = interpreter ? (uintptr_t)PyInterpreterState_ThreadHead(interpreter) : 0;
    for (unsigned count = 0; at && count < CG_MAX_THREADS; count++) {
        PyThreadState thread;
        uintptr_t frame[WATCHED_FRAME_WORDS] = {0};
        if (!copy(&thread, at, sizeof thread))
            return cg_now(); /* Claim no stall that cannot be seen. */
        copy(frame, cg_top_frame(&thread, word_at), sizeof frame);
        for (size_t index = 0; index < WATCHED_FRAME_WORDS; index++)
            hash = (hash ^ frame[index]) * UINT64_C(0x100000001b3);
        at = (uintptr_t)thread.next;
    }
    return hash;
}
