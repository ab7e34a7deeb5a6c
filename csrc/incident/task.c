#include "incident/task.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "incident/incident.h"
#include "support/system.h"
#include "support/text.h"

static uid_t first_user;
static gid_t first_group;

void cg_tasks_prepare(void)
{
    first_user = geteuid();
    first_group = getegid();
}

bool cg_open_task_files(void)
{
    return (geteuid() != first_user || getegid() != first_group) && prctl(PR_GET_DUMPABLE) == 0 &&
           prctl(PR_SET_DUMPABLE, 1L) == 0;
}

void cg_close_task_files(bool were_opened)
{
    if (were_opened)
        prctl(PR_SET_DUMPABLE, 0L);
}

size_t cg_read_task_file(pid_t thread, const char *name, char *text, size_t capacity)
{
    char buffer[80];
    struct cg_text path = CG_TEXT_IN(buffer);
    cg_add(&path, cg_incident.proc);
    cg_add(&path, "/task/");
    cg_add_number(&path, thread, 10, 1);
    cg_add_char(&path, '/');
    cg_add(&path, name);
    int file = open(buffer, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, capacity - 1);
    if (file >= 0)
        close(file);
    length = length < 0 ? 0 : length;
    text[length] = '\0';
    return length;
}

static const char *status_after(pid_t thread, const char *label)
{
    static char status[16 << 10]; /* A long list of groups comes early in it. */
    cg_read_task_file(thread, "status", status, sizeof status);
    const char *found = strstr(status, label);
    return found ? found + strlen(label) : "";
}

uint64_t cg_task_status(pid_t thread, const char *label, unsigned base)
{
    const char *at = status_after(thread, label);
    return cg_parse_number(&at, base);
}

/* The third field of schedstat: Documentation/scheduler/sched-stats.rst. */
static uint64_t turns_of(pid_t thread)
{
    char line[80];
    cg_read_task_file(thread, "schedstat", line, sizeof line);
    const char *at = strrchr(line, ' ');
    return at ? cg_parse_number(&at, 10) : 0;
}

/* proc_pid_syscall(5): "running", or the call's number, its six arguments, the stack pointer and
 * the program counter. Outside a system call it is -1 and the last two. */
struct cg_sighting cg_sight(pid_t thread)
{
    struct cg_sighting sighting = {.state = CG_TASK_RUNNING, .turns = turns_of(thread)};
    char line[256];
    if (!cg_read_task_file(thread, "syscall", line, sizeof line)) {
        char state = *status_after(thread, "\nState:\t");
        if (state != 'R')
            sighting.state = state && state != 'Z' && state != 'X' ? CG_TASK_HIDDEN : CG_TASK_GONE;
    } else if (line[0] != 'r') {
        const char *at = line + strcspn(line, " ");
        sighting.state = CG_TASK_BLOCKED;
        sighting.is_in_system_call = line[0] != '-';
        for (size_t index = 0; sighting.is_in_system_call && index < 6; index++)
            sighting.arguments[index] = cg_parse_number(&at, 16);
        sighting.stack_pointer = cg_parse_number(&at, 16);
        sighting.program_counter = cg_parse_number(&at, 16);
    }
    return sighting;
}

struct cg_registers cg_sighted_registers(const struct cg_sighting *sighting)
{
    static const unsigned arguments[] = CG_SYSCALL_ARGUMENTS;
    struct cg_registers registers = {0};
    if (sighting->state == CG_TASK_BLOCKED) {
        for (size_t index = 0; sighting->is_in_system_call && index < CG_COUNT(arguments); index++)
            cg_set_register(&registers, arguments[index], sighting->arguments[index]);
        cg_set_register(&registers, CG_SP, sighting->stack_pointer);
        cg_set_register(&registers, CG_PC, sighting->program_counter);
    }
    return registers;
}

bool cg_has_run_since(pid_t thread, const struct cg_sighting *sighting)
{
    return sighting->turns ? turns_of(thread) != sighting->turns
                           : *status_after(thread, "\nState:\t") == 'R';
}
