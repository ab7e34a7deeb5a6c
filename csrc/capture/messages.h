/* What the process said as it died. */
#pragma once

/* At install time: a symbol lookup takes the loader's lock. */
void cg_messages_prepare(void);

/* A sanitizer is ending the process. `report` is its text, or an empty line if it gave none. */
void cg_set_sanitizer_text(const char *report);

/* That, glibc's abort text, the thread's last loader error, and the end of standard
 * error. At an exit, the end of standard output too. */
void cg_capture_messages(void);
