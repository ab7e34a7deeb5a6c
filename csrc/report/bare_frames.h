/* What the C half can print alone, when the reporter has not printed the report. */
#pragma once

/* Inside a step. `why` is a sentence. */
void cg_print_bare_frames(const char *why);
