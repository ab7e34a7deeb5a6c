#include "python/object_layout.h"

#include <pthread.h>

#include "incident/roll_call.h"
#include "python/running.h"
#include "target/safe_read.h"

enum { MAX_ENTRY_FRAMES = 8 };

bool cg_is_python_alive(void)
{
    return Py_IsInitialized() && !cg_is_finalizing();
}

bool cg_is_python_thread(void)
{
    return PyGILState_GetThisThreadState() != NULL;
}

static bool has_frames(const PyThreadState *thread)
{
    cg_python_frame frame;
    uintptr_t at = cg_top_frame(thread, cg_word_at);
    for (unsigned count = 0; count < MAX_ENTRY_FRAMES && CG_READ(frame, at); count++) {
        if (!cg_is_entry_frame(&frame))
            return true;
        at = (uintptr_t)frame.CG_FRAME_CALLER;
    }
    return false;
}

/* Set as Py_FinalizeEx begins, while Py_IsFinalizing waits for the atexit callbacks. */
static bool has_begun_to_finish(const PyInterpreterState *interpreter)
{
#if CG_PYTHON(12)
    return interpreter->finalizing;
#else
    (void)interpreter;
    return false;
#endif
}

struct cg_python_calls cg_python_calls(void)
{
    struct cg_python_calls calls = {0};
    PyThreadState thread;
    uintptr_t self = (uintptr_t)pthread_self();
    unsigned count = 0;
    /* Both lists have the newest first, so the main interpreter's main thread comes last. */
    for (PyInterpreterState *interpreter = PyInterpreterState_Head();
         interpreter && count++ < CG_MAX_THREADS;
         interpreter = PyInterpreterState_Next(interpreter)) {
        for (uintptr_t at = (uintptr_t)PyInterpreterState_ThreadHead(interpreter);
             count++ < CG_MAX_THREADS && CG_READ(thread, at); at = (uintptr_t)thread.next) {
            calls.on_main_thread = has_frames(&thread);
            calls.on_this_thread |= calls.on_main_thread && thread.thread_id == self;
            calls.is_finishing = thread.thread_id == self && has_begun_to_finish(interpreter);
        }
    }
    return calls;
}

/* On ARM and with musl, no table tells where a function starts. */
bool cg_is_finishing_frame(const struct cg_frame *frame)
{
    enum { UNTIL_CALLBACKS = 384 };
    uintptr_t start = cg_arch_code_address((uintptr_t)Py_FinalizeEx);
    return !CG_PYTHON(12) &&
           (frame->function ? frame->function == start : frame->pc - start < UNTIL_CALLBACKS);
}
