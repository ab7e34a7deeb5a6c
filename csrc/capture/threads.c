#include "capture/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "handler/turn.h"
#include "incident.h"
#include "record/record.h"
#include "support/directory.h"
#include "support/system.h"
#include "support/text.h"

/* Real-time signals are handed out from both ends, so look in the middle. */
enum { FIRST_SIGNAL_TRIED = 60, LAST_SIGNAL_TRIED = 40, MAX_LISTINGS = 4 };

#define USUAL_DELAY (10 * CG_MILLISECOND)
#define LONGEST_DELAY (200 * CG_MILLISECOND)

static struct cg_thread threads[CG_MAX_THREADS];
static size_t thread_count;
static uint16_t places[2 * CG_MAX_THREADS]; /* A hash table: one more than an index in `threads`. */
static atomic_int answers, signals_sent;
static atomic_bool is_calling;
static int stop_signal;
static bool was_listed;

static uint16_t *place_of(pid_t id)
{
    size_t at = id % CG_COUNT(places);
    for (size_t tries = 0; tries < CG_MAX_THREADS && places[at]; tries++) {
        if (threads[places[at] - 1].id == id)
            break;
        at = (at + 1) % CG_COUNT(places);
    }
    return &places[at];
}

bool cg_answer_roll_call(uintptr_t context, int fault)
{
    unsigned place = is_calling ? *place_of(cg_thread_id()) : 0;
    if (!place)
        return false;
    struct cg_thread *thread = &threads[place - 1];
    if (!thread->context) {
        thread->fault = fault;
        thread->ident = (uintptr_t)pthread_self();
        thread->context = context;
        if (++answers >= signals_sent)
            cg_wake(&answers);
    }
    return true;
}

static void stand_still(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    int saved_errno = errno;
    if (cg_answer_roll_call((uintptr_t)context, 0))
        cg_wait_out_turn();
    errno = saved_errno;
}

size_t cg_read_thread_file(pid_t thread, const char *name, char *text, size_t capacity)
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

/* The line is the call's number, its six arguments, the stack pointer and the program counter.
 * Outside a system call it is -1 and the last two. */
bool cg_registers_while_blocked(pid_t thread, struct cg_registers *registers)
{
    static const unsigned arguments[] = CG_SYSCALL_ARGUMENTS;
    char line[256];
    if (!cg_read_thread_file(thread, "syscall", line, sizeof line) || line[0] == 'r')
        return false;
    const char *at = line + strcspn(line, " ");
    for (size_t index = 0; line[0] != '-' && index < CG_COUNT(arguments); index++)
        cg_set_register(registers, arguments[index], cg_parse_number(&at, 16));
    cg_set_register(registers, CG_SP, cg_parse_number(&at, 16));
    cg_set_register(registers, CG_PC, cg_parse_number(&at, 16));
    return true;
}

/* A signal cuts short calls such as poll, which a program that lives on would notice. */
static bool is_left_alone(pid_t id)
{
    char line[8];
    return cg_incident.kind != CG_CRASH &&
           (!cg_read_thread_file(id, "syscall", line, sizeof line) || line[0] != 'r');
}

static bool call_thread(const char *name)
{
    pid_t id = cg_parse_number(&name, 10);
    uint16_t *place = place_of(id);
    if (id == 0 || id == cg_incident.thread || *place)
        return true;
    struct cg_thread *thread = &threads[thread_count];
    *thread = (struct cg_thread){.id = id};
    *place = ++thread_count;
    int number = is_left_alone(id) ? 0 : stop_signal;
    if (syscall(SYS_tgkill, cg_incident.pid, id, number) == 0) {
        thread->is_awaited = number != 0;
        signals_sent += thread->is_awaited;
    } else if (errno == ESRCH) {
        *place = 0;
        thread_count--;
    }
    return thread_count < CG_MAX_THREADS;
}

/* A thread that sleeps with the signal pending has blocked it, and will not answer. */
static bool may_still_answer(void)
{
    bool any = false;
    for (struct cg_thread *thread = threads; thread < threads + thread_count; thread++) {
        char state[8];
        if (thread->is_awaited && !thread->context)
            any |= thread->is_awaited =
                cg_read_thread_file(thread->id, "syscall", state, sizeof state) && state[0] == 'r';
    }
    return any;
}

static void await_answers(int64_t limit)
{
    int heard = -1;
    for (int64_t last_heard = 0; answers < signals_sent && cg_now() < limit;) {
        if (answers != heard) {
            heard = answers;
            last_heard = cg_now();
        } else if (cg_now() - last_heard > LONGEST_DELAY || !may_still_answer()) {
            return;
        }
        cg_wait(&answers, heard, cg_now() + USUAL_DELAY);
    }
}

void cg_stop_threads_again(void)
{
    if (was_listed)
        return;
    char buffer[48];
    struct cg_text path = CG_TEXT_IN(buffer);
    cg_add(&path, cg_incident.proc);
    cg_add(&path, "/task");
    int64_t limit = cg_now() + (cg_incident.deadline - cg_now()) / 4;
    /* A thread may start another before it stops. */
    for (unsigned listing = 0; listing < MAX_LISTINGS && thread_count < CG_MAX_THREADS; listing++) {
        size_t known = thread_count;
        was_listed |= cg_list_directory(buffer, call_thread);
        if (thread_count == known)
            break;
        await_answers(limit);
    }
}

static int take_free_signal(void)
{
    struct sigaction action = {.sa_sigaction = stand_still,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&action.sa_mask);
    for (int number = FIRST_SIGNAL_TRIED; number >= LAST_SIGNAL_TRIED; number--) {
        struct sigaction current;
        if (cg_real_sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_DFL &&
            cg_real_sigaction(number, &action, NULL) == 0)
            return number;
    }
    return 0;
}

void cg_stop_threads(void)
{
    is_calling = false;
    if (thread_count)
        memset(places, 0, sizeof places);
    thread_count = answers = signals_sent = 0;
    was_listed = false;
    stop_signal = take_free_signal();
    is_calling = true;
    cg_stop_threads_again();
}

void cg_end_roll_call(void)
{
    is_calling = false;
    if (stop_signal) {
        cg_set_disposition(stop_signal, SIG_IGN); /* Discards it wherever it is still pending. */
        cg_set_disposition(stop_signal, SIG_DFL);
    }
}

const struct cg_thread *cg_other_threads(size_t *count)
{
    if (!was_listed)
        cg_record_problem("threads", "/proc does not list them");
    if (thread_count == CG_MAX_THREADS)
        cg_record_problem("threads", "there are more than can be listed");
    *count = thread_count;
    return threads;
}
