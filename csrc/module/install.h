#pragma once

/* Learn what a report needs and cannot learn safely later. It acts once, and takes no signal. */
void cg_prepare(void);

void cg_install(void);
void cg_uninstall(void);

/* Check who owns the signals after each call by which Python loads code. With the GIL. */
void cg_watch_loading(void);

/* Report the error that is ending the program, if it is the loader's. With the GIL. */
void cg_after_last_error(void);
