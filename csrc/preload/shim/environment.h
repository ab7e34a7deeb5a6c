/* Leave our entries of LD_PRELOAD, LD_AUDIT and GLIBC_TUNABLES out for a program that they would
 * harm. */
#pragma once

#include "preload/shim/fitness.h"

typedef int cg_starter(char *const environment[], void *context);

/* Call `start` with the environment that the program is to have, and return its result. A changed
 * environment lasts only for that call. It neither allocates nor locks. */
int cg_with_fit_environment(struct cg_program program, char *const environment[], cg_starter *start,
                            void *context);

/* For system and popen, which take no environment but the process's own. It may allocate. */
void cg_fit_own_environment_to_shell(void);

/* Where execvp looks. */
const char *cg_search_path(char *const environment[]);
