#include "handler/exits.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "handler/arming.h"
#include "incident/roll_call.h"
#include "incident/turn.h"
#include "python/objects.h"
#include "python/running.h"
#include "report/report.h"
#include "target/modules.h"
#include "target/safe_read.h"

enum { MAX_SEARCHED_FRAMES = 1 << 16, MAX_HANDLERS = 1024, THREADS_AT_ONCE = 64 };

/* Exit handlers may join a library's threads, so those stand still only briefly after the report.
 * Python's stay for longer: one that ran on could end the program in another way. */
#define FOR_EXIT_HANDLERS (100 * CG_MILLISECOND)

static pid_t first_process;
static _Atomic pid_t python_process, judged_process;

/* These belong to the thread whose turn it is. */
static char path[PATH_MAX];
static int64_t linger;

static const char *base_name(void)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The C library, the shim and this module lie between the call and here. */
static bool only_passes_on(const struct cg_module *module)
{
    cg_read_string(path, sizeof path, module->name);
    const char *name = base_name();
    return strstr(name, "crashguard_") || strstr(name, "san.so") || !strncmp(name, "ld-", 3) ||
           !strncmp(name, "libc.", 5) || !strncmp(name, "libc-", 5);
}

/* os._exit, or an application that embeds Python and ends its own process. */
static bool is_programs_own(const struct cg_module *caller)
{
    size_t count;
    if (cg_incident.exit_call == CG_BY_IMMEDIATE_EXIT &&
        caller == cg_module_with_code(cg_interpreter_code()))
        return true;
    if (caller != cg_modules(&count))
        return false;
    ssize_t size = readlink("/proc/self/exe", path, sizeof path - 1);
    path[size > 0 ? size : 0] = '\0';
    return strncmp(base_name(), "python", 6) != 0;
}

/* A signal handler that exits does as it was asked, or has given up on a crash. */
static bool stack_explains_it(void)
{
    struct cg_unwinder unwinder = cg_unwinder_at(&cg_incident.registers);
    struct cg_frame frame;
    bool has_caller = false;
    for (unsigned depth = 0; depth < MAX_SEARCHED_FRAMES && cg_next_frame(&unwinder, &frame);
         depth++) {
        if (frame.signal_context || (frame.trust != CG_TRUST_SCAN && cg_is_finishing_frame(&frame)))
            return true;
        const struct cg_module *module = has_caller ? NULL : cg_module_with_code(frame.pc - 1);
        if (!has_caller && !(module && only_passes_on(module))) {
            has_caller = true;
            if (module && is_programs_own(module))
                return true;
        }
    }
    return false;
}

static bool cuts_python_short(void)
{
    cg_unwind_afresh();
    struct cg_python_calls calls = cg_python_calls();
    bool is_for_python = calls.on_main_thread && cg_thread_id() != getpid(); /* A library's own. */
    return (calls.on_this_thread || is_for_python) && !calls.is_finishing && !stack_explains_it();
}

static void judge_and_report(void)
{
    if (cuts_python_short()) {
        linger = FOR_EXIT_HANDLERS;
        cg_report_incident();
        cg_keep_threads_still(cg_is_python_thread, cg_now() + CG_UNTIL_DEATH);
    }
}

bool cg_has_begun_to_exit(void)
{
    return judged_process == getpid();
}

/* _exit is how any child ends, also one that failed to start another program. */
static bool is_in_question(enum cg_exit_call call)
{
    return cg_is_python_alive() && cg_is_wanted(SIGSEGV) && !cg_has_begun_to_exit() &&
           getpid() == (call == CG_BY_IMMEDIATE_EXIT ? first_process : python_process);
}

void cg_on_exit_call(enum cg_exit_call call, int status)
{
    if (!is_in_question(call))
        return;
    struct cg_entry entry = cg_enter(0);
    enum cg_turn turn = cg_take_turn(0, 0);
    if (turn != CG_TURN_MISSED) {
        /* A turn that is resumed has just reported the crash that led here. */
        linger = turn == CG_TURN_RESUMED ? CG_FOR_NEXT_HANDLER : 0;
        if (!linger && !cg_has_begun_to_exit()) {
            cg_incident = (struct cg_incident){.kind = CG_EXIT,
                                               .is_fatal = true,
                                               .exit_call = call,
                                               .exit_status = status,
                                               .error_number = entry.error_number};
            cg_arch_own_registers(&cg_incident.registers);
            cg_call_on_spare_stack(judge_and_report);
        }
        judged_process = getpid(); /* Until now, any other thread that exits has had to wait. */
        cg_end_turn(linger);
    }
    cg_leave(&entry);
}

static void add_exit_handler(void);

static void handle_exit(int status)
{
    if (is_in_question(CG_BY_EXIT)) /* For the next thread. */
        add_exit_handler();
    cg_on_exit_call(CG_BY_EXIT, status);
}

#ifdef __GLIBC__
static void handle_exit_with(int status, void *unused)
{
    (void)unused;
    handle_exit(status & 0xff);
}

static void add_exit_handler(void)
{
    on_exit(handle_exit_with, NULL);
}

/* glibc passes the status to these too (stdlib/exit.c, ef_cxa). */
static void handle_quick_exit(void *unused, int status)
{
    (void)unused;
    cg_on_exit_call(CG_BY_QUICK_EXIT, status & 0xff);
}
#else
static void handle_exit_without_status(void)
{
    handle_exit(CG_UNKNOWN_STATUS);
}

static void add_exit_handler(void)
{
    atexit(handle_exit_without_status);
}

static void handle_quick_exit(void)
{
    cg_on_exit_call(CG_BY_QUICK_EXIT, CG_UNKNOWN_STATUS);
}
#endif

void cg_watch_exit_again(void)
{
    static atomic_uint count;
    if (count < MAX_HANDLERS) {
        count++;
        add_exit_handler();
    }
}

void cg_note_python_fork(void)
{
    python_process = getpid();
}

void cg_exits_prepare(void)
{
    python_process = first_process = getpid();
    /* Threads that exit together share the list, and the first to empty it ends the process. */
    for (unsigned count = 0; count < THREADS_AT_ONCE; count++)
        add_exit_handler();
    at_quick_exit((void (*)(void))handle_quick_exit);
}
