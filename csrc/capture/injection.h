/* Only in the build that tests the steps: INJECT_FAULT and INJECT_STALL name a step. */
#pragma once

#include <stdlib.h>
#include <string.h>

static bool names_step(const char *variable, const char *step)
{
    const char *value = getenv(variable);
    return value && strcmp(value, step) == 0;
}

static void cg_inject(const char *step)
{
    volatile int *volatile nowhere = NULL;
    if (names_step("INJECT_FAULT", step))
        *nowhere = 0;
    while (names_step("INJECT_STALL", step))
        cg_sleep(CG_SECOND);
}
