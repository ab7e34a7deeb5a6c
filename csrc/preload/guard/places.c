#include "preload/guard/weak_python.h"

#include <sys/mman.h>

#include "preload/guard/places.h"

/* As a file of its own, it would refer to Python's symbols strongly. */
#include "python/places.c"

enum { STORE_BYTES = 12 << 20, INDEX_SIZE = 1 << 17, MOST_PLACES = INDEX_SIZE / 4 * 3 };
enum { CACHE_SIZE = 1 << 14, CODE_BUCKETS = 4093 };

static char *store;
static size_t used = sizeof(struct cg_place), place_count;
static uint32_t by_content[INDEX_SIZE];

static struct cached {
    uintptr_t code;
    int32_t offset;
    uint32_t deaths, place;
} cache[CACHE_SIZE];

/* A new code object may get the address of an old one, whose cached places are then wrong. */
static _Atomic uint32_t deaths[CODE_BUCKETS];
static destructor destroy_code;

static void note_death(PyObject *code)
{
    destroy_code(code);
    deaths[(uintptr_t)code % CODE_BUCKETS]++;
}

bool cg_prepare_places(void)
{
    store = mmap(NULL, STORE_BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (store == MAP_FAILED)
        return false;
    cg_guard.places = (uintptr_t)store;
    destroy_code = PyCode_Type.tp_dealloc;
    PyCode_Type.tp_dealloc = note_death;
    return true;
}

static uint32_t *entry_for(const struct cg_python_place *wanted)
{
    uint32_t hash = wanted->line;
    for (size_t index = 0; index < wanted->size; index++)
        hash = (hash ^ (uint8_t)wanted->name[index]) * 16777619;
    for (hash ^= hash >> 15;; hash++) {
        uint32_t *entry = &by_content[hash % INDEX_SIZE];
        const struct cg_place *place = (const struct cg_place *)(store + *entry);
        if (!*entry || (place->line == (uint32_t)wanted->line && place->size == wanted->size &&
                        memcmp(place->strings, wanted->name, wanted->size) == 0))
            return entry;
    }
}

static uint32_t stored(uintptr_t code, intptr_t offset)
{
    struct cg_python_place read;
    if (!cg_read_python_place(code, offset, &read))
        return 0;
    uint32_t *entry = entry_for(&read);
    size_t bytes = (sizeof(struct cg_place) + read.size + 3) & ~(size_t)3;
    if (!*entry && place_count < MOST_PLACES && bytes <= STORE_BYTES - used) {
        struct cg_place *place = (struct cg_place *)(store + used);
        *place = (struct cg_place){read.line, read.size};
        memcpy(place->strings, read.name, read.size);
        *entry = used;
        used += bytes;
        place_count++;
    }
    return *entry;
}

uint32_t cg_place_of(uintptr_t code, intptr_t offset)
{
    struct cached *entry = &cache[(code / 16 + code / 4096 * 97 + offset * 31) % CACHE_SIZE];
    uint32_t now = deaths[code % CODE_BUCKETS];
    if (entry->code != code || entry->offset != offset || entry->deaths != now)
        *entry = (struct cached){code, offset, now, stored(code, offset)};
    return entry->place;
}
