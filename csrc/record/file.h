/* The record's file in the report folder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The path is the folder and TIME-PID-ID, as crashguard/report/folder.py names reports. */
void cg_name_record(int64_t real_time, const uint8_t id[4]);

/* In a static buffer. */
const char *cg_record_path(const char *suffix);

/* Creates the folder and NAME.raw, locked while it is open. Returns -1 if that cannot be done. */
int cg_create_record_file(void);
