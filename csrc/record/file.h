/* The record's file in the report folder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The path is the folder and TIME-PID-ID, as crashguard/store/folder.py names reports. */
void cg_name_record(int64_t real_time, const uint8_t id[4]);

const char *cg_record_path(void);

/* The path less its suffix. `to` holds CG_PATH_BYTES. */
void cg_copy_record_stem(char *to);

/* Creates the folder and NAME.raw, which stays locked until the descriptor is closed. Returns -1 if
 * nothing could be stored. A file system may never answer. */
int cg_store_record(void);

/* The one that a reporter leaves if it is killed as it stores the report. */
void cg_remove_draft(void);
