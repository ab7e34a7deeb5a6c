#pragma once

/* Learn what a report needs and cannot learn safely later. It acts once, and takes no signal. */
void cg_prepare(void);
