/* List a folder without opendir, which allocates. For the thread whose turn it is. */
#pragma once

#include <stdbool.h>

/* Stops when `visit` returns false. Returns false if the folder cannot be opened. */
bool cg_list_directory(const char *path, bool (*visit)(const char *name));
