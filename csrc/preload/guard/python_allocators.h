/* Python hands out small blocks without calling malloc. */
#pragma once

/* Blocks that are not guarded still come from Python's own allocator. */
void cg_hook_python_allocators(void);
