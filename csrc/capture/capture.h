/* The steps that make the raw record, safest and most useful first. */
#pragma once

/* In the thread whose turn it is: forget the last incident, and name this one. */
void cg_prepare_capture(void);

void cg_capture(void);
