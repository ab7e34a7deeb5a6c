/* Make the other threads stand still, and learn where each one is. */
#pragma once

#include <stdatomic.h>

#include "arch/arch.h"

enum { CG_MAX_THREADS = 32768 };

struct cg_thread {
    pid_t id;
    int fault;                 /* The signal, if it has crashed too. */
    uintptr_t ident;           /* Its pthread_t. */
    _Atomic uintptr_t context; /* 0 unless it answered. */
    bool is_awaited;
};

/* In the thread whose turn it is. */
void cg_stop_threads(void);
void cg_end_roll_call(void);

/* In the helper, which has descriptors where the process may have had none left. */
void cg_stop_threads_again(void);

/* Returns false if the thread has not been asked yet. */
bool cg_answer_roll_call(uintptr_t context, int fault);

const struct cg_thread *cg_other_threads(size_t *count);

/* What the kernel tells of a thread that is blocked. Returns false if it is running or gone. */
bool cg_registers_while_blocked(pid_t thread, struct cg_registers *registers);

/* Read a small file of /proc/PID/task/THREAD, and end the text in a NUL. */
size_t cg_read_thread_file(pid_t thread, const char *name, char *text, size_t capacity);
