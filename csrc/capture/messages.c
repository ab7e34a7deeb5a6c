#include "capture/messages.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "incident/incident.h"
#include "record/record.h"
#include "target/safe_read.h"

enum { MAX_TEXT = 4096, STDERR_TAIL = 8192 };

/* glibc's struct dl_action_result, from 2.34 on. */
struct loader_result {
    int error_number;
    uint8_t source, was_returned;
    uintptr_t object_name, text;
};

static char text[2 * MAX_TEXT + STDERR_TAIL];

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

/* Qt, Rust, OpenMP and Py_FatalError only print why they abort. */
static void capture_stderr_tail(void)
{
    struct stat status;
    if (cg_incident.signal.si_signo == 0 || fstat(STDERR_FILENO, &status) < 0 ||
        !S_ISREG(status.st_mode) || fcntl(STDERR_FILENO, F_GETFD) != 0)
        return;
    off_t end = lseek(STDERR_FILENO, 0, SEEK_CUR);
    off_t start = end > STDERR_TAIL ? end - STDERR_TAIL : 0;
    int file = open("/proc/self/fd/2", O_RDONLY | O_CLOEXEC); /* Ours may be open only to write. */
    ssize_t size = end > 0 ? pread(file < 0 ? STDERR_FILENO : file, text, end - start, start) : 0;
    if (size > 0)
        cg_record_blob("stderr", text, size);
    if (file >= 0)
        close(file);
}

void cg_capture_messages(void)
{
    capture_abort_text();
    capture_loader_error();
    capture_stderr_tail();
}
