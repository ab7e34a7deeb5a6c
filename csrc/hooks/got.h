/* Redirect one library's calls to the C library, through its GOT. No other library is affected. */
#pragma once

#include <link.h>
#include <stdint.h>

/* In the library that holds this code. Takes the loader's lock. */
void cg_hook_import(uintptr_t code, const char *name, void *replacement);

/* Returns what the import's slot is to hold from now on, or a null pointer to leave it. */
typedef void *cg_import_visitor(const char *name, void *data);

/* Takes no lock, but trusts the library's tables. */
void cg_visit_imports(uintptr_t bias, const ElfW(Phdr) * headers, unsigned count,
                      cg_import_visitor *visit, void *data);
