/* The event that is being reported. It belongs to the thread whose turn it is. */
#pragma once

#include "arch/arch.h"
#include "crashguard.h"
#include "exit_calls.h"

struct cg_incident {
    enum cg_kind kind;
    bool is_fatal; /* The process is not expected to go on. */
    pid_t pid, thread;
    uintptr_t ident;
    siginfo_t signal; /* si_signo is 0 if there was none. */
    enum cg_access access;
    struct cg_registers registers;
    int error_number;
    enum cg_exit_call exit_call; /* These two for CG_EXIT. */
    int exit_status;
    const char *details;
    int64_t deadline;
    char proc[32]; /* The process's folder in /proc. */
    /* The outcome, unless a copy of the process is still at work on it. */
    enum cg_stored stored;
    pid_t copy;
};

extern struct cg_incident cg_incident;
