/* Reads that fail where a load would fault. safe_read.c reads this process, and outside/memory.c
 * another, so code that both use reaches memory through these calls alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CG_SMALLEST_PAGE = 4096 };

/* Whether the page can be read now. Any thread may ask. */
bool cg_probe(uintptr_t address);

/* The rest remember which pages were readable, so they are for the thread whose turn it is, inside
 * a step: a page that is unmapped after its probe still faults. */
void cg_forget_pages(void);
bool cg_readable(uintptr_t address, size_t size);
bool cg_read(void *to, uintptr_t address, size_t size);
#define CG_READ(variable, address) cg_read(&(variable), (address), sizeof(variable))

/* The bytes in a place that may be read directly until the next call, or a null pointer. */
const void *cg_view(uintptr_t address, size_t size);

/* The word, or 0 if it cannot be read. */
uintptr_t cg_word_at(uintptr_t address);

/* Copies as much as fits and can be read, adds a NUL, and returns the length. */
size_t cg_read_string(char *to, size_t capacity, uintptr_t address);
