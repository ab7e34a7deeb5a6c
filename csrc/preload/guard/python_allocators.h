/* Python and NumPy hand out small blocks without calling malloc. */
#pragma once

/* Blocks that are not guarded still come from Python's own allocator. */
void cg_hook_python_allocators(void);

/* Stop NumPy from keeping freed arrays of under 1 KiB for later ones. `api` is its table of C
 * functions. Returns false if this NumPy cannot be told to. */
_Bool cg_bypass_numpy_cache(void **api);
