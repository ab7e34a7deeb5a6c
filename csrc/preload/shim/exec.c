/* Every way to start a program, since libc's own calls among them do not go through the PLT. */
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

static int exec_path(const char *path, char *const arguments[], char *const environment[])
{
    find_real_starters();
    return real.execve(path, arguments, CG_FITTED(environment, false, AT_FDCWD, path, NULL));
}

static int exec_searched(const char *name, char *const arguments[], char *const environment[])
{
    find_real_starters();
    const char *folders = cg_search_path(environ);
    return real.execvpe(name, arguments, CG_FITTED(environment, false, AT_FDCWD, name, folders));
}

/* Our own calls use the static names: through the PLT they would meet other interposers again. */
EXPORTED executor execve __attribute__((alias("exec_path")));
EXPORTED executor execvpe __attribute__((alias("exec_searched")));

EXPORTED int execv(const char *path, char *const arguments[])
{
    return exec_path(path, arguments, environ);
}

EXPORTED int execvp(const char *name, char *const arguments[])
{
    return exec_searched(name, arguments, environ);
}

EXPORTED int fexecve(int file, char *const arguments[], char *const environment[])
{
    find_real_starters();
    return real.fexecve(file, arguments, CG_FITTED(environment, false, file, "", NULL));
}

/* Only glibc 2.34 and later have the function. */
EXPORTED int execveat(int folder, const char *path, char *const arguments[],
                      char *const environment[], int flags)
{
    char *const *fitted = CG_FITTED(environment, false, folder, path, NULL);
    return syscall(SYS_execveat, folder, path, arguments, fitted, flags);
}

#define DEFINE_SPAWNER(name, folders)                                                              \
    EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,     \
                      const posix_spawnattr_t *attributes, char *const arguments[],                \
                      char *const environment[])                                                   \
    {                                                                                              \
        find_real_starters();                                                                      \
        char *const *fitted = CG_FITTED(environment, false, AT_FDCWD, path, folders);              \
        return real.name(pid, path, actions, attributes, arguments, fitted);                       \
    }
DEFINE_SPAWNER(posix_spawn, NULL)
DEFINE_SPAWNER(posix_spawnp, cg_search_path(environ))

static int exec_listed(executor *exec, const char *path, const char *first, va_list rest,
                       bool has_environment)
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
    return exec(path, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_LISTED(name, exec, has_environment)                                                 \
    EXPORTED int name(const char *path, const char *first, ...)                                    \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_listed(exec, path, first, rest, has_environment);                        \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }
DEFINE_LISTED(execl, exec_path, false)
DEFINE_LISTED(execle, exec_path, true)
DEFINE_LISTED(execlp, exec_searched, false)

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
