#include "python/layout.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "hooks/got.h"
#include "incident/roll_call.h"
#include "python/activity.h"
#include "python/objects.h"
#include "support/system.h"

/* A loop around one long call is always at the same instruction, but its variables change. */
enum { WATCHED_FRAME_WORDS = sizeof(cg_python_frame) / sizeof(uintptr_t) + 48 };

static volatile unsigned handovers;

static int count_handover(pthread_cond_t *condition)
{
    handovers++;
    return pthread_cond_signal(condition);
}

#ifdef Py_GIL_DISABLED
/* With no GIL to hand over, nothing else shows that a loop around time.sleep goes round. */
static int count_sleep(clockid_t clock, int flags, const struct timespec *end,
                       struct timespec *left)
{
    handovers++;
    return clock_nanosleep(clock, flags, end, left);
}
#endif

void cg_watch_activity(void)
{
#ifdef Py_GIL_DISABLED
    cg_hook_import(cg_interpreter_code(), "clock_nanosleep", count_sleep);
#endif
    cg_hook_import(cg_interpreter_code(), "pthread_cond_signal", count_handover);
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

static uint64_t mix(uint64_t hash, uintptr_t word)
{
    return (hash ^ word) * UINT64_C(0x100000001b3);
}

/* The position of a `for` loop's iterator or, before 3.14, the version of the module's variables.
 */
static uintptr_t progress_in(uintptr_t address)
{
    struct {
        PyObject head;
        uintptr_t fields[2];
    } object = {0};
    if (!address || address % sizeof address || !copy(&object, address, sizeof object))
        return 0;
    const PyTypeObject *type = object.head.ob_type;
    bool counts = type == &PyRangeIter_Type || type == &PyListIter_Type ||
                  type == &PyTupleIter_Type || type == &PyEnum_Type || type == &PyDict_Type;
    return counts ? mix(mix(0, object.fields[0]), object.fields[1]) : 0;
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
            hash = mix(mix(hash, frame[index]), progress_in(frame[index]));
        at = (uintptr_t)thread.next;
    }
    return hash;
}
