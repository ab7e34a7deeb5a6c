#include "report/reporter.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/file.h"
#include "record/record.h"
#include "settings.h"
#include "support/system.h"
#include "support/text.h"

enum { MAX_STRINGS = 64, OWN_ARGUMENTS = 5, CANNOT_EXECUTE = 127 };

static _Alignas(16) char stack[32 << 10];
static const char *arguments[MAX_STRINGS + OWN_ARGUMENTS + 1], *environment[MAX_STRINGS + 1];

static const char **list_strings(const char **list, struct cg_strings strings)
{
    size_t count = 0;
    CG_EACH_STRING(string, strings)
    {
        if (count < MAX_STRINGS)
            list[count++] = string;
    }
    list[count] = NULL;
    return list + count;
}

/* A copy that survives exec, or 0. */
static int inheritable(int descriptor)
{
    int copy = fcntl(descriptor, F_DUPFD, STDERR_FILENO + 1);
    return copy < 0 ? 0 : copy;
}

/* crashguard/reporter/main.py reads these. */
static void add_own_arguments(const char **end, int record, int64_t deadline)
{
    static char texts[OWN_ARGUMENTS - 1][24];
    /* The kernel checks access to this file as it is opened, so the reporter needs no right. */
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    const uint64_t numbers[] = {inheritable(record), inheritable(memory),
                                inheritable(cg_output_descriptor()), deadline};
    for (size_t index = 0; index < CG_COUNT(numbers); index++) {
        struct cg_text text = CG_TEXT_IN(texts[index]);
        cg_add_number(&text, numbers[index], 10, 1);
        *end++ = texts[index];
    }
    *end++ = cg_record_path(".raw");
    *end = NULL;
}

static int execute(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        close(descriptor);
        open("/dev/null", O_RDWR);
    }
    execve(arguments[0], (char **)arguments, (char **)environment);
    return CANNOT_EXECUTE;
}

static enum cg_reporter_result await(pid_t reporter, int64_t deadline)
{
    const uint64_t awaited = CG_SIGNAL_BIT(SIGCHLD);
    int status = 0;
    for (int64_t left; (left = deadline - cg_now()) > 0;) {
        struct cg_kernel_time limit = cg_kernel_time(left);
        syscall(SYS_rt_sigtimedwait, &awaited, NULL, &limit, sizeof awaited);
        if (waitpid(reporter, &status, WNOHANG) != 0)
            return status == 0 ? CG_REPORTED : CG_REPORTER_FAILED;
    }
    kill(reporter, SIGKILL);
    waitpid(reporter, &status, 0);
    return CG_REPORTER_LATE;
}

enum cg_reporter_result cg_run_reporter(struct cg_record_files files, int64_t deadline)
{
    const struct cg_settings *settings = cg_settings();
    if (!settings->reporter_command.size)
        return CG_NO_REPORTER;
    bool memory_has_more = cg_record_is_whole(files.in_memory) || files.on_disk < 0;
    list_strings(environment, settings->reporter_environment);
    add_own_arguments(list_strings(arguments, settings->reporter_command),
                      memory_has_more ? files.in_memory : files.on_disk, deadline);
    cg_set_disposition(SIGCHLD, SIG_DFL);
    pid_t reporter = clone(execute, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    return reporter < 0 ? CG_REPORTER_FAILED : await(reporter, deadline);
}
