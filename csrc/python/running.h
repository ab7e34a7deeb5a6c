/* Whether a Python program is under way, as seen from any thread, with or without the GIL. */
#pragma once

#include <stdbool.h>

#include "unwind/unwind.h"

/* From its start until its atexit callbacks have run. */
bool cg_is_python_alive(void);

/* Whether the calling thread is one that Python knows. */
bool cg_is_python_thread(void);

/* The rest use safe reads. */
struct cg_python_calls {
    bool on_this_thread, on_main_thread; /* There are Python frames. */
    bool is_finishing;                   /* This thread is in Py_FinalizeEx. */
};
struct cg_python_calls cg_python_calls(void);

/* Before Python 3.12 only the native stack shows that a thread is in Py_FinalizeEx. */
bool cg_is_finishing_frame(const struct cg_frame *frame);
