/* Whether a program can load our libraries. Nothing here allocates or locks: it runs after vfork.
 */
#pragma once

#include <stdbool.h>

/* A program as one of the exec functions names it. */
struct cg_program {
    int folder; /* As for openat. With an empty name, the program's own descriptor. */
    const char *name;
    const char *search_path; /* For a name without a slash. Null: there is no search. */
};

/* False too for a program that cannot be read. `is_python` may be null, which saves reading. */
bool cg_can_load_ours(struct cg_program program, bool *is_python);

/* Whether a library's name, or a list of them, has a sanitizer's runtime. */
bool cg_names_sanitizer(const char *names);
