#include "report/report.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/capture.h"
#include "capture/steps.h"
#include "capture/threads.h"
#include "record/record.h"
#include "report/bare_frames.h"
#include "report/helper.h"
#include "report/reporter.h"
#include "settings.h"
#include "support/system.h"
#include "support/text.h"
#include "unwind/unwind.h"

#define LONGEST_RESERVE (250 * CG_MILLISECOND)

struct cg_incident cg_incident;

static _Alignas(16) char spare_stack[128 << 10];
static int64_t reserve, end_of_printing; /* The last of the time is kept for the bare frames. */
static const char *why_bare;

struct cg_entry cg_enter(void)
{
    struct cg_entry entry = {.error_number = errno, .signal_mask = cg_set_signal_mask(-1)};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &entry.cancel_state);
    return entry;
}

void cg_leave(const struct cg_entry *entry)
{
    pthread_setcancelstate(entry->cancel_state, NULL);
    cg_set_signal_mask(entry->signal_mask);
    errno = entry->error_number;
}

void cg_call_on_spare_stack(void (*work)(void))
{
    cg_arch_call_on_stack(work, spare_stack + sizeof spare_stack);
}

/* /proc may belong to another pid namespace than ours, so ask it for our number. */
static void identify_process(void)
{
    char number[16] = {0};
    struct cg_text proc = CG_TEXT_IN(cg_incident.proc);
    cg_add(&proc, "/proc/");
    cg_add(&proc, readlink("/proc/self", number, sizeof number - 1) > 0 ? number : "self");
    cg_incident.pid = getpid();
    cg_incident.thread = cg_thread_id();
    cg_incident.ident = (uintptr_t)pthread_self();
}

static int capture_and_report(void)
{
    return cg_run_reporter(cg_capture(), cg_incident.deadline - reserve / 4);
}

static void capture_in_place(void)
{
    struct cg_record_files files = cg_capture();
    close(files.in_memory);
    close(files.on_disk);
}

static void print_frames(void)
{
    cg_print_bare_frames(why_bare);
}

static int print_in_a_step(void)
{
    cg_begin_record(); /* So that the step writes to none of the record's old descriptors. */
    cg_unwind_afresh();
    cg_begin_steps(end_of_printing);
    cg_step("printing", print_frames);
    cg_end_steps();
    return 0;
}

/* A write of ours may have raised one of these, which would end the process in its own way. */
static void discard_write_signals(void)
{
    const uint64_t raised = CG_SIGNAL_BIT(SIGPIPE) | CG_SIGNAL_BIT(SIGXFSZ);
    const struct cg_kernel_time no_wait = {0};
    for (unsigned count = 0; count < 2; count++)
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &no_wait, sizeof raised);
}

static const char *explain(int result)
{
    switch (result) {
    case CG_NO_HELPER:
        return cg_is_emulated() ? "An emulated process cannot start the reporter."
                                : "No process could be started to write the report.";
    case CG_NO_REPORTER:
        return "A frozen or embedded Python cannot start the reporter.";
    case CG_REPORTER_FAILED:
        return "The reporter failed.";
    case CG_HELPER_KILLED:
        if (cg_now() < cg_incident.deadline)
            return "The process that makes the report was killed.";
        /* fall through */
    default:
        return "The report was not finished within report_timeout.";
    }
}

static void report_incident(void)
{
    int64_t timeout = cg_settings()->timeout;
    reserve = timeout / 10 < LONGEST_RESERVE ? timeout / 10 : LONGEST_RESERVE;
    cg_incident.deadline = cg_now() + timeout - reserve;
    identify_process();
    cg_stop_threads();
    cg_prepare_capture();
    int result = cg_run_in_helper(capture_and_report, cg_incident.deadline);
    if (result == CG_NO_HELPER)
        capture_in_place();
    if (result != CG_REPORTED && cg_output_descriptor() >= 0) {
        why_bare = explain(result);
        end_of_printing = cg_now() + LONGEST_RESERVE;
        if (cg_run_in_helper(print_in_a_step, end_of_printing) == CG_NO_HELPER)
            print_in_a_step();
    }
    if (result == CG_NO_HELPER)
        discard_write_signals();
    cg_end_roll_call();
}

static void refuse_trapped_call(int number, siginfo_t *info, void *context)
{
    (void)number;
    if (info->si_code > 0)
        cg_arch_refuse_system_call(context);
}

/* If a seccomp filter trapped a call of ours while SIGSYS is blocked, the process would die of
 * that. */
void cg_report_incident(void)
{
    struct sigaction ours = {.sa_sigaction = refuse_trapped_call, .sa_flags = SA_SIGINFO},
                     displaced;
    bool is_taken =
        cg_incident.kind == CG_CRASH && cg_real_sigaction(SIGSYS, &ours, &displaced) == 0;
    cg_set_signal_mask(is_taken ? ~CG_SIGNAL_BIT(SIGSYS) : UINT64_MAX);
    report_incident();
    cg_set_signal_mask(-1);
    if (is_taken)
        cg_real_sigaction(SIGSYS, &displaced, NULL);
}
