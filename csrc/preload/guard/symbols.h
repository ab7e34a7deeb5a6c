/* Change st_value in a loaded library's .dynsym. GOT slots that are already bound stay so. */
#pragma once

/* If the library that holds `old` exports it by this name, later lookups find `new`. */
void cg_redirect_symbol(const char *name, const void *old, const void *new);
