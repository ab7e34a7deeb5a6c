/* What /proc/PID/task tells of a thread, without disturbing it. */
#pragma once

#include "arch/arch.h"

enum cg_task_state {
    CG_TASK_GONE,
    CG_TASK_RUNNING,
    CG_TASK_BLOCKED,
    CG_TASK_HIDDEN, /* Blocked, but the kernel does not tell where. */
};

struct cg_sighting {
    enum cg_task_state state;
    bool is_in_system_call;
    uintptr_t arguments[6], stack_pointer, program_counter;
    uint64_t turns; /* How often it had got a CPU, or 0 if the kernel keeps no schedstat. */
};

/* Under Yama only a thread of the process may do this, and not the helper. */
struct cg_sighting cg_sight(pid_t thread);
struct cg_registers cg_sighted_registers(const struct cg_sighting *sighting);
bool cg_has_run_since(pid_t thread, const struct cg_sighting *sighting);

/* The number after a label such as "\nVmPin:" in its status file, or 0. */
uint64_t cg_task_status(pid_t thread, const char *label, unsigned base);

/* Read one of its small files, and end the text in a NUL. */
size_t cg_read_task_file(pid_t thread, const char *name, char *text, size_t capacity);

/* At install time. */
void cg_tasks_prepare(void);

/* A change of user makes the process not dumpable, which closes its own task files to it. Sightings
 * between these two work all the same, unless the program itself asked for that state. */
bool cg_open_task_files(void);
void cg_close_task_files(bool were_opened);
