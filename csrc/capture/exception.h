/* The C++ exception in flight, by the Itanium C++ ABI (exception handling, section 2.2) and without
 * running any of the program's code. */
#pragma once

#include <stdint.h>

void cg_capture_exception(uintptr_t stack_pointer);
