/* How the shim tells the extension module of a call that ends the process. */
#pragma once

#define CG_SHIM_EXITS_SYMBOL "crashguard_shim_exits_1"

enum cg_exit_call { CG_BY_EXIT, CG_BY_QUICK_EXIT, CG_BY_IMMEDIATE_EXIT };

enum { CG_UNKNOWN_STATUS = -1 };

/* `status` is from 0 to 255, as the parent will see it. */
typedef void cg_exit_watcher(enum cg_exit_call call, int status);
typedef void cg_exit_connector(cg_exit_watcher *watcher);
