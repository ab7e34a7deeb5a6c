/* The steps that make the raw record, safest and most useful first. */
#pragma once

/* Descriptors of the record in memory and in the report folder. Either may be -1. */
struct cg_record_files {
    int in_memory, on_disk;
};

/* In the thread whose turn it is: forget the last incident, and name this one. */
void cg_prepare_capture(void);

struct cg_record_files cg_capture(void);
