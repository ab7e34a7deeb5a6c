/* CPython keeps dead tuples, lists, dicts and floats for reuse, where no guard can stand. */
#pragma once

/* From now on their memory is freed. It needs the GIL. */
void cg_bypass_free_lists(void);
