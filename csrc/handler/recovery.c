#include "handler/recovery.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "handler/handler.h"
#include "hooks/got.h"
#include "incident/helper.h"
#include "incident/turn.h"
#include "python/objects.h"
#include "target/modules.h"
#include "unwind/unwind.h"

#define LONGEST_LOOK CG_SECOND

/* Parts of names. A C++ throw leaves a handler under -fnon-call-exceptions. */
static const char *const WAYS_TO_RECOVER[] = {
    "longjmp",  "setcontext", "swapcontext", "__cxa_throw", "pthread_exit",
    "mprotect", "mmap",       "mremap",      "truncate",    "fallocate",
};

static void exit_after_report(int status)
{
    cg_report_if_in_handler();
    exit(status);
}

static void exit_at_once_after_report(int status)
{
    cg_report_if_in_handler();
    _exit(status);
}

static void before_sending(int number)
{
    if (cg_is_among(number, CG_CRASH_SIGNALS | CG_SIGNAL_BIT(SIGKILL) | CG_SIGNAL_BIT(SIGTERM)))
        cg_report_if_in_handler();
}

static int raise_after_report(int number)
{
    before_sending(number);
    return raise(number);
}

static int kill_after_report(pid_t process, int number)
{
    before_sending(number);
    return kill(process, number);
}

static int kill_thread_after_report(pthread_t thread, int number)
{
    before_sending(number);
    return pthread_kill(thread, number);
}

static void *watch_ending(const char *name, void *unused)
{
    static const struct {
        const char *name;
        void *replacement;
    } endings[] = {
        {"exit", exit_after_report},          {"_exit", exit_at_once_after_report},
        {"_Exit", exit_at_once_after_report}, {"raise", raise_after_report},
        {"kill", kill_after_report},          {"pthread_kill", kill_thread_after_report},
    };
    (void)unused;
    for (size_t index = 0; index < CG_COUNT(endings); index++)
        if (strcmp(name, endings[index].name) == 0)
            return endings[index].replacement;
    return NULL;
}

static void *note_way_to_recover(const char *name, void *has_one)
{
    for (size_t index = 0; index < CG_COUNT(WAYS_TO_RECOVER); index++)
        *(bool *)has_one |= strstr(name, WAYS_TO_RECOVER[index]) != NULL;
    return NULL;
}

static const struct cg_module *library;

static int read_imports(void)
{
    const ElfW(Phdr) *headers = (const void *)library->headers;
    bool has_way = false;
    cg_visit_imports(library->bias, headers, library->header_count, note_way_to_recover, &has_way);
    if (has_way)
        cg_visit_imports(library->bias, headers, library->header_count, watch_ending, NULL);
    return has_way;
}

/* In a helper, which damaged tables can only kill. The interpreter's own handlers cure nothing. */
static void examine(const struct cg_registers *caller, void *data)
{
    struct cg_arming *examined = data;
    (void)caller;
    int has_way = false;
    cg_unwind_afresh();
    library = cg_module_with_code((uintptr_t)examined->displaced.sa_handler);
    if (library && library != cg_module_with_code(cg_interpreter_code())) {
        has_way = cg_run_in_helper(read_imports, cg_now() + LONGEST_LOOK);
        if (has_way == CG_NO_HELPER && !cg_modules_are_damaged())
            has_way = read_imports();
    }
    examined->outlook = has_way > 0 ? CG_MAY_RECOVER : CG_CANNOT_RECOVER;
}

bool cg_may_recover(struct cg_arming *arming)
{
    if (arming->outlook == CG_NOT_EXAMINED)
        cg_do_in_turn(examine, arming);
    return arming->outlook == CG_MAY_RECOVER;
}
