#include "preload/shim/environment.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The copy is on the caller's stack. A larger environment is passed on as it is. */
enum { MAX_VARIABLES = 8192, MAX_LIST_BYTES = 16384 };

enum { PRELOADS, AUDITORS, TUNABLES, LISTS };

static const struct list {
    const char *name, *separators, *mark; /* Our entries hold the mark. */
} lists[LISTS] = {
    [PRELOADS] = {"LD_PRELOAD", ": ", "/libcrashguard_"},
    [AUDITORS] = {"LD_AUDIT", ":", "/libcrashguard_"},
    /* As crashguard/launch/loader_trace.py spells it. */
    [TUNABLES] = {"GLIBC_TUNABLES", ":", "glibc.rtld.optional_static_tls=0x000"},
};

static const char *value_in(const char *variable, const char *name)
{
    size_t length = strlen(name);
    return strncmp(variable, name, length) == 0 && variable[length] == '=' ? variable + length + 1
                                                                           : NULL;
}

static const char *value_of(char *const environment[], const char *name)
{
    const char *value = NULL;
    while (environment && *environment && !value)
        value = value_in(*environment++, name);
    return value;
}

const char *cg_search_path(char *const environment[])
{
    return value_of(environment, "PATH") ?: "/bin:/usr/bin";
}

static const struct list *list_with_ours(const char *variable)
{
    for (const struct list *list = lists; list < lists + LISTS; list++)
        if (value_in(variable, list->name) && strstr(variable, list->mark))
            return list;
    return NULL;
}

static bool is_ours(const struct list *list, const char *entry, size_t length)
{
    return memmem(entry, length, list->mark, strlen(list->mark));
}

/* After chroot or setuid the shim may be out of reach, and the loader would complain. Where the
 * program has taken it out, nothing would keep the rest from the child's own children. */
static bool has_readable_shim(const char *preloads)
{
    char path[PATH_MAX];
    const char *name = "/libcrashguard_shim.so", *start = strstr(preloads, name);
    if (!start)
        return false;
    const char *end = start + strlen(name);
    while (start > preloads && !strchr(lists[PRELOADS].separators, start[-1]))
        start--;
    if (end - start >= PATH_MAX)
        return false;
    *(char *)mempcpy(path, start, end - start) = 0;
    return access(path, R_OK) == 0;
}

/* Returns false if no entry is left. */
static bool copy_without_ours(const struct list *list, const char *variable, char *copy)
{
    char *const start = stpcpy(stpcpy(copy, list->name), "="), *end = start;
    for (const char *entry = value_in(variable, list->name); *entry;) {
        size_t length = strcspn(entry, list->separators), whole = length + (entry[length] != 0);
        if (!is_ours(list, entry, length))
            end = mempcpy(end, entry, whole);
        else if (whole == length && end > start)
            end--; /* The separator came with our entry. */
        entry += whole;
    }
    *end = 0;
    return end > start;
}

/* With an auditor, glibc has little static TLS for a program's start-up libraries. The surplus was
 * raised for Python and the libraries preloaded then, so no other program gets the auditor. */
struct cg_change cg_change_for(struct cg_program program, char *const environment[], bool is_shell)
{
    struct cg_change change = {.environment = environment};
    size_t bytes = 0;
    for (char *const *each = environment; each && *each; each++, change.count++)
        bytes += list_with_ours(*each) ? strlen(*each) + 1 : 0;
    if (!bytes || bytes > MAX_LIST_BYTES || change.count > MAX_VARIABLES)
        return change;
    const char *preloads = value_of(environment, lists[PRELOADS].name) ?: "";
    const char *auditor = value_of(environment, "CRASHGUARD_AUDITOR"); /* A whole variable. */
    const char *reserved_for = value_of(environment, "CRASHGUARD_AUDITED_PRELOADS");
    bool may_audit = auditor && reserved_for && strcmp(preloads, reserved_for) == 0;
    bool is_audited = value_of(environment, lists[AUDITORS].name), is_python = false;
    if (!has_readable_shim(preloads) || cg_names_sanitizer(preloads) ||
        !cg_can_load_ours(program, may_audit ? &is_python : NULL))
        change.cleared = ~0u;
    else if (may_audit && (is_python || is_shell))
        change.added = is_python && !is_audited ? auditor : NULL;
    else if (is_audited)
        change.cleared = 1 << AUDITORS;
    if (change.cleared || change.added)
        change.room = (change.count + 2) * sizeof(char *) + bytes;
    return change;
}

char *const *cg_changed_environment(struct cg_change change, char *room[])
{
    char **next = room, *text = (char *)(room + change.count + 2);
    for (size_t index = 0; index < change.count; index++) {
        char *variable = change.environment[index];
        const struct list *list = list_with_ours(variable);
        if (!list || !(change.cleared >> (list - lists) & 1)) {
            *next++ = variable;
        } else if (copy_without_ours(list, variable, text)) {
            *next++ = text;
            text += strlen(text) + 1;
        }
    }
    next[0] = (char *)change.added;
    next[1] = NULL;
    return room;
}

/* The shell needs no static TLS, which spares the usual call a change to `environ`. */
void cg_fit_own_environment_to_shell(void)
{
    char *const *own = environ, *const *fitted = CG_FITTED(own, true, AT_FDCWD, "/bin/sh", NULL);
    for (const struct list *list = lists; fitted != own && list < lists + LISTS; list++) {
        const char *value = value_of(fitted, list->name);
        value ? setenv(list->name, value, true) : unsetenv(list->name);
    }
}
