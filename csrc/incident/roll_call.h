/* Make the other threads stand still, and learn where each one is. */
#pragma once

#include <stdatomic.h>

#include "incident/task.h"

enum { CG_MAX_THREADS = 32768 };

struct cg_thread {
    pid_t id;
    int fault;                   /* The signal, if it has crashed too. */
    uintptr_t ident;             /* Its pthread_t. */
    _Atomic uintptr_t context;   /* 0 unless it answered. */
    struct cg_sighting sighting; /* The last, if it had not answered by then. */
    int timer;                   /* The one that is to stop it, or -1. */
    bool is_awaited;
};

/* In the thread whose turn it is. */
void cg_stop_threads(void);
void cg_end_roll_call(void);

/* In the helper, which has descriptors where the process may have had none left. */
void cg_stop_threads_again(void);

/* Returns false if the thread has not been asked yet. */
bool cg_answer_roll_call(uintptr_t context, int fault);

/* A null pointer if /proc does not list them. */
const struct cg_thread *cg_other_threads(size_t *count);

/* Before the turn ends. Each stopped thread for which `is_meant` holds then stays so for longer. */
void cg_keep_threads_still(bool (*is_meant)(void), int64_t until);
