#include "preload/guard/weak_python.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "preload/guard/aim.h"
#include "preload/guard/blocks.h"
#include "preload/guard/ending.h"
#include "support/text.h"
#include "target/modules.h"
#include "target/safe_read.h"

static _Atomic pid_t owner; /* A child of vfork shares this memory, and must leave it alone. */
bool cg_was_imported;
static bool speaks;
static struct stat first_stderr;
static char own_allocators[2048];
static void (*real_exit)(int);

void cg_prepare_ending(const char *allocators, size_t size)
{
    if (size < sizeof own_allocators)
        memcpy(own_allocators, allocators, size);
}

/* What a child prints may be another program's input. */
void cg_reset_ending_after_fork(void)
{
    owner = getpid();
    speaks = false;
}

static void add_count(struct cg_text *text, uint64_t count)
{
    if (count >= 1000) {
        add_count(text, count / 1000);
        cg_add_char(text, ',');
    }
    cg_add_number(text, count % 1000, 10, count >= 1000 ? 3 : 1);
}

static void add_share(struct cg_text *text, enum cg_tier tier, const char *name)
{
    uint64_t guarded = cg_guard.guarded[tier], seen = cg_guard.seen[tier];
    uint64_t tenths = seen ? guarded * 1000 / seen : 0;
    add_count(text, guarded);
    cg_add(text, " of ");
    add_count(text, seen);
    cg_add(text, name);
    add_count(text, tenths / 10);
    cg_add_char(text, '.');
    add_count(text, tenths % 10);
    cg_add(text, "%)");
}

static bool is_loaded(const char *part)
{
    char path[1024];
    size_t count;
    for (const struct cg_module *module = cg_modules(&count); count--; module++) {
        cg_read_string(path, sizeof path, module->name);
        if (strstr(path, part))
            return true;
    }
    return false;
}

static void add_summary(struct cg_text *text)
{
    cg_add(text, "crashguard: the guarded heap saw no bad access in this process.\n  It guarded ");
    add_share(text, CG_BUFFERS, " buffers (");
    cg_add(text, " and ");
    add_share(text, CG_OBJECTS, " small Python objects (");
    cg_add(text, ".\n");
    if (cg_is_aiming && !cg_guard.guarded[CG_BUFFERS] && !cg_guard.guarded[CG_OBJECTS])
        cg_add(text, "  Nothing that --guard-only names asked for a block. Check the name.\n");
    else if (!cg_guard.is_before)
        cg_add(text, "  To catch reads before a block too, run again with --guard-heap=before.\n");
    cg_forget_pages();
    cg_forget_modules();
    for (const char *part = own_allocators, *words; *part; part = words + strlen(words) + 1) {
        words = part + strlen(part) + 1;
        if (is_loaded(part))
            cg_add(text, words);
    }
}

/* The program may have closed standard error, and opened a file of its own in that place. */
static void say(const struct cg_text *text)
{
    struct stat now;
    if (fstat(STDERR_FILENO, &now) == 0 && now.st_dev == first_stderr.st_dev &&
        now.st_ino == first_stderr.st_ino) {
        sigset_t broken_pipe;
        sigemptyset(&broken_pipe);
        sigaddset(&broken_pipe, SIGPIPE);
        pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);
        syscall(SYS_write, STDERR_FILENO, text->start, text->length);
    }
}

/* Signal-safe, as _exit is. */
__attribute__((destructor)) static void end(void)
{
    static char buffer[sizeof own_allocators + 512];
    pid_t self = getpid();
    if (!atomic_compare_exchange_strong(&owner, &self, 0) || cg_guard.misuse)
        return;
    struct cg_text text = CG_TEXT_IN(buffer);
    if (cg_guard.is_on && cg_lock_blocks_soon()) {
        cg_check_live_blocks();
        if (speaks)
            add_summary(&text);
        cg_unlock_blocks();
    } else if (!cg_was_imported && PyModuleDef_Init) {
        cg_add(&text, "crashguard: the heap of this Python was not guarded: it did not start the "
                      "crashguard that was given --guard-heap.\n");
    }
    if (speaks && text.length)
        say(&text);
}

/* crashguard/runtime/guard_heap.py sets the variable. */
__attribute__((constructor)) static void begin(void)
{
    const char *side = getenv("CRASHGUARD_GUARD_HEAP");
    real_exit = dlsym(RTLD_NEXT, "_exit");
    owner = getpid();
    const char *speaker = side ? strchr(side, ',') : NULL;
    speaks = side && (!speaker || atoi(speaker + 1) == owner) &&
             fstat(STDERR_FILENO, &first_stderr) == 0;
}

CG_EXPORTED void _exit(int status)
{
    end();
    if (real_exit)
        real_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}
