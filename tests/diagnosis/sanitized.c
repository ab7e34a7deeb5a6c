/* Errors for a sanitizer to find. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static char table[8];
static int count;

int read_block(int index)
{
    char *block = calloc(8, 1);
    int value = block[index];
    free(block);
    return value;
}

void copy_into_block(size_t size)
{
    memcpy(malloc(4), table, size);
}

char *released(void)
{
    char *block = malloc(8);
    free(block);
    return block;
}

int read_released(void)
{
    return *released();
}

void release_twice(void)
{
    free(released());
}

int read_local(int index)
{
    char cells[8] = {0};
    return cells[index];
}

int read_table(int index)
{
    return table[index];
}

int read_at(const char *address)
{
    return *address;
}

void give_up(void)
{
    char cells[8] = {0};
    read_at(cells);
    abort();
}

void leak_and_leave(void)
{
    for (int each = 0; each < 9; each++)
        (void)!malloc(8);
    exit(0);
}

int add(int one, int other)
{
    return one + other;
}

static void *count_up(void *unused)
{
    count++;
    return unused;
}

void race(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, count_up, NULL);
    count++;
    pthread_join(thread, NULL);
}
