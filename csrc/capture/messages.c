#include "capture/messages.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "incident/incident.h"
#include "record/record.h"
#include "target/safe_read.h"

enum { MAX_TEXT = 4096, STDERR_TAIL = 8192, STDOUT_TAIL = 1024, MAX_SANITIZER_TEXT = 64 << 10 };

/* glibc's struct dl_action_result, from 2.34 on. */
struct loader_result {
    int error_number;
    uint8_t source, was_returned;
    uintptr_t object_name, text;
};

static char text[2 * MAX_TEXT + STDERR_TAIL];
static uintptr_t sanitizer_text;

/* Both are 0 on another C library. The second is in static TLS, at one offset from any pthread_t.
 */
static uintptr_t abort_message_slot, loader_result_distance;

void cg_messages_prepare(void)
{
    abort_message_slot = (uintptr_t)dlsym(RTLD_DEFAULT, "__abort_msg");
    uintptr_t slot = (uintptr_t)dlsym(RTLD_DEFAULT, "__libc_dlerror_result");
    loader_result_distance = slot ? slot - (uintptr_t)pthread_self() : 0;
    dlerror(); /* A failed lookup of ours is not for the program to find. */
}

static void capture_abort_text(void)
{
    uintptr_t message = cg_word_at(abort_message_slot);
    if (message) /* The text follows the size of its allocation. */
        cg_record_blob("abort", text, cg_read_string(text, MAX_TEXT, message + sizeof(unsigned)));
}

static void capture_loader_error(void)
{
    struct loader_result result;
    if (!loader_result_distance ||
        !CG_READ(result, cg_word_at(cg_incident.ident + loader_result_distance)))
        return;
    size_t size = cg_read_string(text, MAX_TEXT, result.object_name) + 1;
    size += cg_read_string(text + size, MAX_TEXT, result.text);
    CG_RECORD(CG_TAG_DLERROR, text, size, result.error_number);
}

static void capture_tail(int stream, const char *path, off_t most, const char *name)
{
    struct stat status;
    if (fstat(stream, &status) < 0 || !S_ISREG(status.st_mode) || fcntl(stream, F_GETFD) != 0)
        return;
    off_t end = lseek(stream, 0, SEEK_CUR);
    off_t start = end > most ? end - most : 0;
    int file = open(path, O_RDONLY | O_CLOEXEC); /* Ours may be open only to write. */
    ssize_t size = end > 0 ? pread(file < 0 ? stream : file, text, end - start, start) : 0;
    if (size > 0)
        cg_record_blob(name, text, size);
    if (file >= 0)
        close(file);
}

/* What exit() is about to flush. The places of these two pointers are part of each library's ABI.
 */
static void capture_unflushed_stdout(void)
{
#ifdef __GLIBC__
    enum { START_WORD = 4, END_WORD = 5 }; /* _IO_write_base, _IO_write_ptr */
#else
    enum { START_WORD = 7, END_WORD = 5 }; /* wbase, wpos */
#endif
    uintptr_t start = cg_word_at((uintptr_t)stdout + START_WORD * sizeof start);
    uintptr_t end = cg_word_at((uintptr_t)stdout + END_WORD * sizeof end);
    size_t size = end - start < STDOUT_TAIL ? end - start : STDOUT_TAIL;
    if (start < end && cg_read(text, end - size, size))
        cg_record_blob("stdout", text, size);
}

void cg_set_sanitizer_text(const char *report)
{
    sanitizer_text = (uintptr_t)report;
}

void cg_capture_messages(void)
{
    capture_abort_text();
    capture_loader_error();
    for (size_t size, done = 0; done < MAX_SANITIZER_TEXT && sanitizer_text &&
                                (size = cg_read_string(text, sizeof text, sanitizer_text + done));
         done += size)
        cg_record_blob("sanitizer", text, size);
    /* Qt, Rust, OpenMP and Py_FatalError only print why they abort. */
    if (cg_incident.signal.si_signo || cg_incident.is_fatal)
        capture_tail(STDERR_FILENO, "/proc/self/fd/2", STDERR_TAIL, "stderr");
    if (cg_incident.kind == CG_EXIT) {
        capture_tail(STDOUT_FILENO, "/proc/self/fd/1", STDOUT_TAIL, "stdout");
        capture_unflushed_stdout();
    }
}
