/* Report native code that ends the process in the middle of a Python call. */
#pragma once

#include <stdbool.h>

#include "exit_calls.h"

/* At install time. */
void cg_exits_prepare(void);

/* Exit handlers run last first, so this goes ahead of those that libraries have added since. */
void cg_watch_exit_again(void);

/* In the child of a fork that Python made. Any other child is a library's own, and may exit. */
void cg_note_python_fork(void);

/* Returns after the report, if this exit calls for one. Signal-safe, as _exit is. */
cg_exit_watcher cg_on_exit_call;

/* Whether the process has begun to exit while Python was alive. */
bool cg_has_begun_to_exit(void);
