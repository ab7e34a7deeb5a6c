/* The C library's allocation functions. C++'s operators, and most others, end up in these. */
#pragma once

/* Make lookups that go straight to the C library find ours too. */
void cg_capture_direct_lookups(void);
