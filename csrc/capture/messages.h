/* What the process said as it died. */
#pragma once

/* At install time: a symbol lookup takes the loader's lock. */
void cg_messages_prepare(void);

/* glibc's abort text, the thread's last loader error, and the end of standard error. */
void cg_capture_messages(void);
