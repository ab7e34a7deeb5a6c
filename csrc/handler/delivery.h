/* What is known of a signal, whichever way it reached an entry function.
 *
 * The arguments are the kernel's only if the action in front has SA_SIGINFO, and each handler on
 * the way has passed them on as they were. A library that restores ours with signal() drops that
 * flag, and one that chains may pass null pointers, copies or the number alone. */
#pragma once

#include "arch/arch.h"

struct cg_delivery {
    siginfo_t info;
    uintptr_t context;  /* In the kernel's signal frame, or 0 if none was found. */
    bool is_direct;     /* No other handler stands in front of ours. */
    bool is_rebuilt;    /* `info` is not the kernel's, but made from the saved CPU state. */
    bool may_be_nested; /* In a handler that we called. */
};

struct cg_delivery cg_receive(int number, const siginfo_t *info, uintptr_t context);

/* The siginfo of a signal frame that has led to `cg_receive`. For the thread whose turn it is. */
bool cg_delivered_with(uintptr_t context, siginfo_t *info);
