/* The loaded libraries, in load order, with their build ids. */
#pragma once

void cg_capture_libraries(void);
