/* Bring to the guarded heap the blocks that Python and its libraries get without malloc. */
#pragma once

#include "preload/guard/weak_python.h"

/* Blocks that are not guarded still come from pymalloc. */
void cg_hook_python_allocators(void);

/* Once a program has replaced the hooks, Python itself passes their blocks to `free`. */
bool cg_is_python_hooked(void);

/* NumPy and ctypes find room for small buffers without asking an allocator. These make them ask.
 * `api` is NumPy's table of C functions. Returns false if this NumPy cannot be told to. */
bool cg_bypass_numpy_cache(void **api);

/* `base` is _ctypes.Array or _ctypes.Structure, and has no subclass yet. */
bool cg_move_ctypes_buffers(PyTypeObject *base);
