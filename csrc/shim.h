/* What the shim shares with the extension module. The number in its name is this layout's. */
#pragma once

#include <pthread.h>
#include <signal.h>

#define CG_SHIM_SYMBOL "crashguard_shim_1"

struct cg_shim_calls {
    int (*sigaction)(int, const struct sigaction *, struct sigaction *);
    int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    void (*before_exit)(void);
};

/* Send the process's calls to `ours`, or to the C library again for a null pointer. Returns the C
 * library's own functions. */
typedef const struct cg_shim_calls *cg_shim_connector(const struct cg_shim_calls *ours);
