#include "handler/sanitizers.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "capture/messages.h"
#include "handler/crash.h"
#include "handler/exits.h"
#include "hooks/got.h"
#include "incident/turn.h"
#include "python/running.h"

#define SET_DEATH_CALLBACK "__sanitizer_set_death_callback"
#define SET_REPORT_CALLBACK "__asan_set_error_report_callback"

enum { SAME_REPORT_REACH = 4096 };

static atomic_bool expects_ubsan;

/* AddressSanitizer's text lasts until ~ScopedInErrorReport returns, which it does only if the
 * program may go on. The depth of the stack tells whether the death is still within it. */
static const char *_Atomic last_text;
static _Atomic uintptr_t its_frame;

static void note_text(const char *text)
{
    last_text = text;
    its_frame = (uintptr_t)__builtin_frame_address(0);
}

/* What leaked or raced is also told as the process exits, and is no crash. */
static void report_death(void)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    bool has_text = its_frame - frame + SAME_REPORT_REACH < 2 * SAME_REPORT_REACH;
    if (has_text || (cg_is_python_alive() && !cg_has_begun_to_exit())) {
        cg_set_sanitizer_text(has_text ? last_text : "\n");
        cg_report_crash(&(struct cg_delivery){.may_be_nested = true}, CG_AS_AN_ABORT,
                        CG_UNTIL_DEATH);
    }
}

static void *note_if_named(const char *name, void *wanted)
{
    if (*(const char **)wanted && strcmp(name, *(const char **)wanted) == 0)
        *(const char **)wanted = NULL;
    return NULL;
}

static int imports(struct dl_phdr_info *module, size_t size, void *name)
{
    (void)size;
    cg_visit_imports(module->dlpi_addr, module->dlpi_phdr, module->dlpi_phnum, note_if_named,
                     &name);
    return !name;
}

/* A runtime keeps one callback and does not give it back, so another's must not be replaced. */
static bool set_callback(void *runtime, const char *setter, void *callback)
{
    void (*set)(void *) = dlsym(runtime, setter);
    if (!set)
        dlerror(); /* A failed lookup of ours is not for the program to find. */
    else if (!dl_iterate_phdr(imports, (void *)setter))
        set(callback);
    return set;
}

/* Interceptors would take a read of a red zone for the program's error, and know of no helper. */
static void *without_interceptor(const char *name, void *c_library)
{
    static const char *const starts[] = {"mem",   "str",  "clone",  "read",       "pread",
                                         "write", "open", "close",  "pipe",       "poll",
                                         "wait",  "mmap", "munmap", "siglongjmp", "__sigsetjmp"};
    for (size_t index = 0; index < CG_COUNT(starts); index++)
        if (strncmp(name, starts[index], strlen(starts[index])) == 0)
            return dlsym(c_library, name);
    return NULL;
}

static int find_this_module(struct dl_phdr_info *module, size_t size, void *found)
{
    (void)size;
    *(struct dl_phdr_info *)found = (struct dl_phdr_info){.dlpi_addr = module->dlpi_addr,
                                                          .dlpi_phdr = module->dlpi_phdr,
                                                          .dlpi_phnum = module->dlpi_phnum};
    return strstr(module->dlpi_name, "/_crashguard_native.") != NULL;
}

void cg_sanitizers_prepare(void)
{
    bool is_loaded = set_callback(RTLD_DEFAULT, SET_DEATH_CALLBACK, report_death);
    expects_ubsan = is_loaded || getenv("UBSAN_OPTIONS");
    if (!is_loaded)
        return;
    set_callback(RTLD_DEFAULT, SET_REPORT_CALLBACK, note_text);
    void *c_library = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    struct dl_phdr_info own;
    if (c_library && dl_iterate_phdr(find_this_module, &own))
        cg_visit_imports(own.dlpi_addr, own.dlpi_phdr, own.dlpi_phnum, without_interceptor,
                         c_library);
    dlerror();
}

static int find_ubsan(struct dl_phdr_info *module, size_t size, void *found)
{
    (void)size;
    const char *name = strrchr(module->dlpi_name, '/');
    if (name && (!strncmp(name, "/libubsan", 9) || !strncmp(name, "/libclang_rt.ubsan", 18)))
        *(const char **)found = module->dlpi_name;
    return *(const char **)found != NULL;
}

bool cg_expects_ubsan(void)
{
    return expects_ubsan;
}

void cg_look_for_ubsan(void)
{
    const char *path = NULL;
    if (expects_ubsan && dl_iterate_phdr(find_ubsan, &path)) {
        void *runtime = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        expects_ubsan = false;
        if (runtime)
            set_callback(runtime, SET_DEATH_CALLBACK, report_death);
    }
}
