/* The rtld-audit(7) module behind `crashguard run --trace-loader`.
 *
 * It notes what the loader does in a ring in its own memory, which the reporter reads from the
 * stopped process (crashguard/collect/loader/trace.py). So there is no file to clean up, and a
 * forked child goes on with a copy of its own. The loader holds its lock around each call.
 *
 * It has no la_symbind or la_pltenter: those would slow every call through a PLT. */
#include <link.h>

#ifdef __GLIBC__ /* musl's loader has no auditing. */

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum { RING_BYTES = 1 << 20, MAX_HEAD = 128, MAX_TEXT = 4096 };

enum event { REQUESTED = 'R', TRIED = 'T', OPENED = 'O', CLOSED = 'C', SETTLED = 'S' };

/* Each entry is "EVENT SECONDS THREAD LINK_MAP BIAS DYNAMIC TEXT" and a zero byte. */
EXPORTED struct {
    uint64_t written;
    char ring[RING_BYTES];
} crashguard_loader_trace;

static uint64_t put(uint64_t position, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        crashguard_loader_trace.ring[(position + i) % RING_BYTES] = bytes[i];
    return position + length;
}

static void note(enum event event, const struct link_map *map, const char *text)
{
    char head[MAX_HEAD];
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    int length =
        snprintf(head, sizeof head, "%c %lld.%06ld %ld %" PRIxPTR " %" PRIxPTR " %" PRIxPTR " ",
                 event, (long long)now.tv_sec, now.tv_nsec / 1000, syscall(SYS_gettid),
                 (uintptr_t)map, (uintptr_t)map->l_addr, (uintptr_t)map->l_ld);
    uint64_t end = put(crashguard_loader_trace.written, head, (size_t)length);
    end = put(end, text, strnlen(text, MAX_TEXT));
    /* Last, so that a process stopped in the middle shows only whole entries. */
    __atomic_store_n(&crashguard_loader_trace.written, put(end, "", 1), __ATOMIC_RELEASE);
}

/* The loader starts each library's cookie as the address of its struct link_map. */
static const struct link_map *map_of(const uintptr_t *cookie)
{
    return (const struct link_map *)*cookie;
}

EXPORTED unsigned int la_version(unsigned int version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
    note(flag == LA_SER_ORIG ? REQUESTED : TRIED, map_of(cookie), name);
    return (char *)name;
}

EXPORTED unsigned int la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie)
{
    (void)namespace, (void)cookie;
    note(OPENED, map, map->l_name);
    return 0;
}

EXPORTED unsigned int la_objclose(uintptr_t *cookie)
{
    note(CLOSED, map_of(cookie), "");
    return 0;
}

EXPORTED void la_activity(uintptr_t *cookie, unsigned int flag)
{
    if (flag == LA_ACT_CONSISTENT)
        note(SETTLED, map_of(cookie), "");
}

#endif
