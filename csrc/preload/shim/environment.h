/* Leave our entries of LD_PRELOAD, LD_AUDIT and GLIBC_TUNABLES out for a program that they would
 * harm. */
#pragma once

#include <alloca.h>

#include "preload/shim/fitness.h"

struct cg_change {
    char *const *environment;
    size_t count;
    size_t room;      /* In bytes, for the changed copy. 0 if nothing changes. */
    unsigned cleared; /* A bit for each list that loses our entries. */
    const char *added;
};

struct cg_change cg_change_for(struct cg_program program, char *const environment[], bool is_shell);
char *const *cg_changed_environment(struct cg_change change, char *room[]);

/* The environment that a program is to have. A changed copy is in the calling function's frame:
 * after vfork, nothing may allocate or lock. */
#define CG_FITTED(given, is_shell, ...)                                                            \
    ({                                                                                             \
        struct cg_change change =                                                                  \
            cg_change_for((struct cg_program){__VA_ARGS__}, given, is_shell);                      \
        change.room ? cg_changed_environment(change, alloca(change.room)) : change.environment;    \
    })

/* For system and popen, which take no environment but the process's own. It may allocate. */
void cg_fit_own_environment_to_shell(void);

/* Where execvp looks. */
const char *cg_search_path(char *const environment[]);
