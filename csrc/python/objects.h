/* The interpreter's state, and where its objects keep their fields. The reporter reads the objects.
 */
#pragma once

#include <stdint.h>

void cg_record_interpreter(void);

/* An address in the interpreter's code. */
uintptr_t cg_interpreter_code(void);
