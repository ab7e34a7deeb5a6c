/* The function, file and line that an offset in a code object stands for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cg_python_place {
    int line; /* 0 if there is none. */
    const char *name, *qualified_name, *file;
    size_t size; /* Of the three strings, which lie in that order in one static buffer. */
};

/* Returns false if no code object is there. A string that is damaged comes out empty. */
bool cg_read_python_place(uintptr_t code, intptr_t offset, struct cg_python_place *place);
