/* Heap errors, and correct uses of the heap. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

void *make_block(size_t size)
{
    return malloc(size);
}

void *make_with(const char *function, size_t alignment, size_t size)
{
    void *block = NULL;
    if (!strcmp(function, "calloc"))
        return calloc(size / 8, 8);
    if (!strcmp(function, "realloc"))
        return realloc(make_block(1), size);
    if (!strcmp(function, "reallocarray"))
        return reallocarray(NULL, size / 8, 8);
    if (!strcmp(function, "aligned_alloc"))
        return aligned_alloc(alignment, size);
    if (!strcmp(function, "memalign"))
        return memalign(alignment, size);
    if (!strcmp(function, "valloc"))
        return valloc(size);
    return posix_memalign(&block, alignment, size) ? NULL : block;
}

void *grow_block(void *block, size_t size)
{
    return realloc(block, size);
}

void drop_block(void *block)
{
    free(block);
}

void write_at(char *block, ssize_t offset)
{
    block[offset] = 1;
}

int read_at(volatile char *block, ssize_t offset)
{
    return block[offset];
}

static void *drop(void *block)
{
    drop_block(block);
    return NULL;
}

void drop_on_thread(void *block)
{
    pthread_t thread;
    pthread_create(&thread, NULL, drop, block);
    pthread_join(thread, NULL);
}

int copy_and_drop(const char *text)
{
    char *volatile copy = strdup(text);
    int length = strlen(copy);
    free(copy);
    return length;
}

/* Random calls, with blocks that pass between threads. Returns how many results were wrong. */
int churn(unsigned seed, int rounds)
{
    static unsigned char *_Atomic shared[64];
    int wrong = 0;
    while (rounds--) {
        size_t size = sizeof size + rand_r(&seed) % (1 << rand_r(&seed) % 16), old_size;
        size_t alignment = (size_t)8 << rand_r(&seed) % 14;
        unsigned char *block, *old = __atomic_exchange_n(&shared[rand_r(&seed) % 64], NULL, 5);
        errno = 0;
        if (old) {
            memcpy(&old_size, old, sizeof size);
            block = realloc(old, size);
            for (size_t at = sizeof size; at < size && at < old_size; at++)
                wrong += block[at] != (unsigned char)old_size;
        } else if (rand_r(&seed) % 2) {
            block = calloc(size, 1);
            wrong += block[0] || block[size - 1];
        } else {
            block = memalign(alignment, size);
            wrong += (uintptr_t)block % alignment != 0;
        }
        wrong += errno || (uintptr_t)block % 8 || malloc_usable_size(block) < size;
        memset(block, size, malloc_usable_size(block));
        memcpy(block, &size, sizeof size);
        free(__atomic_exchange_n(&shared[rand_r(&seed) % 64], block, 5));
    }
    return wrong;
}
