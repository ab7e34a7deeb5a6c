/* What the calling thread is doing in Python. It need not hold the GIL. */
#pragma once

#include "preload/guard/state.h"

bool cg_prepare_python(void);

/* From now on only the calling thread's frames are read: Python is about to free the others. */
void cg_close_python(void);
void cg_reset_python_after_fork(void);

bool cg_is_in_interpreter(uintptr_t address);

/* A number that stands for the instructions that the two innermost frames are at. */
uint64_t cg_python_position(bool holds_gil);

/* In a library's, the innermost frame is in the standard library or in an installed package. */
enum cg_import { CG_NO_IMPORT, CG_OWN_IMPORT, CG_LIBRARY_IMPORT };
enum cg_import cg_current_import(void);

/* Put the innermost frame's file name to the test. */
bool cg_python_file_is(bool (*test)(const char *file));

/* Returns how many there are. It needs the lock of blocks.c. */
unsigned cg_take_python_frames(uint32_t places[CG_PYTHON_FRAMES],
                               uintptr_t marks[CG_PYTHON_FRAMES]);
