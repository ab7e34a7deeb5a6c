/* The loaded libraries, in load order, with their build ids. */
#pragma once

/* Where the loader's list is damaged, find the rest in the memory map. */
void cg_find_lost_libraries(void);

void cg_capture_libraries(void);
