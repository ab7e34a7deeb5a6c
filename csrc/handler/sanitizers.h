/* Report a crash when a sanitizer has printed its own report and is about to end the process. */
#pragma once

#include <stdbool.h>

/* At install time, for a runtime that came with the process. It takes the loader's lock. */
void cg_sanitizers_prepare(void);

/* UBSan's runtime comes with the extension that needs it. It is looked for only beside another
 * sanitizer or under UBSAN_OPTIONS, since that takes the loader's lock too. */
bool cg_expects_ubsan(void);
void cg_look_for_ubsan(void);
