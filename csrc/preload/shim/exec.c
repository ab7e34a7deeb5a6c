/* Every way to start a program, since the C library's own calls among them pass us by. */
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/shim/environment.h"

#define EXPORTED __attribute__((visibility("default")))

typedef int executor(const char *, char *const[], char *const[]);
typedef __typeof__(posix_spawn) spawner;

static struct {
    executor *execve, *execvpe;
    spawner *posix_spawn, *posix_spawnp;
    __typeof__(fexecve) *fexecve;
    __typeof__(system) *system;
    __typeof__(popen) *_Atomic popen;
} real;

/* Before glibc 2.36, dlsym finds the oldest version, which hands unknown formats to the shell. */
static spawner *find_spawner(const char *name)
{
    void *next = dlsym(RTLD_NEXT, name);
#ifdef __GLIBC__
    Dl_info of_next, of_current;
    void *current = dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
    if (current && dladdr(next, &of_next) && dladdr(current, &of_current) &&
        of_next.dli_fbase == of_current.dli_fbase)
        return current;
#endif
    return next;
}

/* Another library's constructor may call us before this one has run. */
__attribute__((constructor)) static void find_real_starters(void)
{
    if (real.popen)
        return;
    real.posix_spawn = find_spawner("posix_spawn");
    real.posix_spawnp = find_spawner("posix_spawnp");
    real.execve = dlsym(RTLD_NEXT, "execve");
    real.execvpe = dlsym(RTLD_NEXT, "execvpe");
    real.fexecve = dlsym(RTLD_NEXT, "fexecve");
    real.system = dlsym(RTLD_NEXT, "system");
    real.popen = dlsym(RTLD_NEXT, "popen");
}

struct call {
    enum { EXECVE, EXECVPE, FEXECVE, EXECVEAT, SPAWN, SPAWNP } function;
    struct cg_program program;
    char *const *arguments;
    int flags;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int pass_on(char *const environment[], void *context)
{
    const struct call *call = context;
    const char *name = call->program.name;
    switch (call->function) {
    case EXECVE:
        return real.execve(name, call->arguments, environment);
    case EXECVPE:
        return real.execvpe(name, call->arguments, environment);
    case FEXECVE:
        return real.fexecve(call->program.folder, call->arguments, environment);
    case EXECVEAT: /* Only glibc 2.34 and later have the function. */
        return syscall(SYS_execveat, call->program.folder, name, call->arguments, environment,
                       call->flags);
    default:
        return (call->function == SPAWN ? real.posix_spawn : real.posix_spawnp)(
            call->pid, name, call->actions, call->attributes, call->arguments, environment);
    }
}

static int start(struct call call, char *const environment[])
{
    find_real_starters();
    if (call.function == EXECVPE || call.function == SPAWNP)
        call.program.search_path = cg_search_path(environ);
    return cg_with_fit_environment(call.program, environment, pass_on, &call);
}

#define CALL(which, folder, name, ...)                                                             \
    (struct call)                                                                                  \
    {                                                                                              \
        .function = which, .program = {folder, name, NULL}, .arguments = __VA_ARGS__               \
    }

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return start(CALL(EXECVE, AT_FDCWD, path, arguments), environment);
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return start(CALL(EXECVE, AT_FDCWD, path, arguments), environ);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return start(CALL(EXECVPE, AT_FDCWD, name, arguments), environment);
}

EXPORTED int execvp(const char *name, char *const arguments[])
{
    return start(CALL(EXECVPE, AT_FDCWD, name, arguments), environ);
}

EXPORTED int fexecve(int file, char *const arguments[], char *const environment[])
{
    return start(CALL(FEXECVE, file, "", arguments), environment);
}

EXPORTED int execveat(int folder, const char *path, char *const arguments[],
                      char *const environment[], int flags)
{
    return start(CALL(EXECVEAT, folder, path, arguments, .flags = flags), environment);
}

#define DEFINE_SPAWNER(name, which)                                                                \
    EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,     \
                      const posix_spawnattr_t *attributes, char *const arguments[],                \
                      char *const environment[])                                                   \
    {                                                                                              \
        return start(CALL(which, AT_FDCWD, path, arguments, .pid = pid, .actions = actions,        \
                          .attributes = attributes),                                               \
                     environment);                                                                 \
    }
DEFINE_SPAWNER(posix_spawn, SPAWN)
DEFINE_SPAWNER(posix_spawnp, SPAWNP)

static int start_listed(struct call call, const char *first, va_list rest, bool has_environment)
{
    va_list counted;
    size_t count = 0;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, char *))
        count++;
    va_end(counted);
    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t index = 1; index <= count; index++)
        arguments[index] = va_arg(rest, char *);
    call.arguments = arguments;
    return start(call, has_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_LISTED(name, which, has_environment)                                                \
    EXPORTED int name(const char *path, const char *first, ...)                                    \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result =                                                                               \
            start_listed(CALL(which, AT_FDCWD, path, NULL), first, rest, has_environment);         \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }
DEFINE_LISTED(execl, EXECVE, false)
DEFINE_LISTED(execle, EXECVE, true)
DEFINE_LISTED(execlp, EXECVPE, false)

EXPORTED int system(const char *command)
{
    find_real_starters();
    cg_fit_own_environment_to_shell();
    return real.system(command);
}

EXPORTED FILE *popen(const char *command, const char *mode)
{
    find_real_starters();
    cg_fit_own_environment_to_shell();
    return real.popen(command, mode);
}

/* For a program that was started by a bare system call, as Go and static programs make it. The shim
 * replaces no function that AddressSanitizer must see first. */
EXPORTED const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
