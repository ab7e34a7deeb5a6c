#include "handler/alt_stacks.h"

#include <errno.h>
#include <sys/mman.h>

#include "handler/arming.h"

/* Other handlers run on it too, and wasmtime asks for this much. Pages cost nothing until used. */
enum { STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10 };

/* Each takes two of the process's 65,530 mappings. */
enum { MAX_STACKS = 8192 };

/* At the foot of the stack, which saves an allocation. */
struct start {
    void *(*routine)(void *);
    void *argument;
};

static void *_Atomic pool[64];
static atomic_int mapped;
static pthread_key_t owner_key;
static bool has_key;

static void *obtain(void)
{
    for (size_t index = 0; index < CG_COUNT(pool); index++) {
        void *stack = pool[index] ? atomic_exchange(&pool[index], NULL) : NULL;
        if (stack)
            return stack;
    }
    if (!has_key || mapped >= MAX_STACKS)
        return NULL;
    char *guard = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        return NULL;
    if (mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) < 0) {
        munmap(guard, GUARD_BYTES + STACK_BYTES);
        return NULL;
    }
    mapped++;
    return guard + GUARD_BYTES;
}

static void give_back(void *stack)
{
    for (size_t index = 0; index < CG_COUNT(pool); index++) {
        void *empty = NULL;
        if (!pool[index] && atomic_compare_exchange_strong(&pool[index], &empty, stack))
            return;
    }
    munmap((char *)stack - GUARD_BYTES, GUARD_BYTES + STACK_BYTES);
    mapped--;
}

static void at_thread_exit(void *stack)
{
    stack_t old;
    if (sigaltstack(&(stack_t){.ss_flags = SS_DISABLE, .ss_size = STACK_BYTES}, &old) < 0)
        return; /* It is in use. */
    if (old.ss_sp != stack && !(old.ss_flags & SS_DISABLE))
        sigaltstack(&old, NULL);
    give_back(stack);
}

static void adopt(void *stack)
{
    if (pthread_setspecific(owner_key, stack) == 0)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL);
    else
        give_back(stack);
}

void cg_alt_stacks_prepare(void)
{
    has_key = pthread_key_create(&owner_key, at_thread_exit) == 0;
}

void cg_give_alt_stack(void)
{
    stack_t current;
    if (!has_key || sigaltstack(NULL, &current) < 0 || !(current.ss_flags & SS_DISABLE))
        return;
    void *stack = pthread_getspecific(owner_key);
    if (stack || (stack = obtain()))
        adopt(stack);
}

static void *start_thread(void *stack)
{
    struct start start = *(struct start *)stack;
    adopt(stack);
    return start.routine(start.argument);
}

int cg_create_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                     void *argument)
{
    int saved_errno = errno;
    struct start *start = cg_is_wanted(SIGSEGV) ? obtain() : NULL;
    errno = saved_errno;
    if (!start)
        return cg_real_pthread_create(thread, attributes, routine, argument);
    *start = (struct start){routine, argument};
    int error = cg_real_pthread_create(thread, attributes, start_thread, start);
    if (error)
        give_back(start);
    return error;
}
