/* Redirect the interpreter's own calls to a C library function. No other library is affected. */
#pragma once

#include <stdint.h>

/* An address in the interpreter's code. */
uintptr_t cg_interpreter_code(void);

/* Takes the loader's lock. */
void cg_hook_interpreter(const char *name, void *replacement);
