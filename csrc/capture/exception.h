/* The C++ exception in flight, by the Itanium ABI and without running any of the program's code. */
#pragma once

void cg_capture_exception(void);
