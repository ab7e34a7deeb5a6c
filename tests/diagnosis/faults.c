/* One function for each way to fail that the rules name, and for some that only look like one. */
#include <assert.h>
#include <fenv.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define OPAQUE(value)                                                                              \
    ({                                                                                             \
        __typeof__(value) volatile hidden = (value);                                               \
        hidden;                                                                                    \
    })

FRAME int read_at(const int *place)
{
    return *place;
}
FRAME void write_at(int *place)
{
    *place = 1;
}
int call(int (*function)(void))
{
    return function() + 1;
}
int length_of(const char *text)
{
    return strlen(text) + 1;
}
int divide(int dividend, int divisor)
{
    return dividend / divisor;
}
void trap(void)
{
    __builtin_trap();
}
void give_up(void)
{
    abort();
}
void check(int count)
{
    assert(count > 0);
}
void raise_signal(int number)
{
    raise(number);
}
void free_table(int **table)
{
    OPAQUE(**table);
}

double trap_float(double zero)
{
    feenableexcept(FE_DIVBYZERO);
    return 1 / zero;
}

#ifdef __x86_64__
void run_xop(void)
{
    __asm__ volatile("vpcmov %xmm0, %xmm1, %xmm2, %xmm3");
}
void load_aligned(const char *place)
{
    __asm__ volatile("movaps (%0), %%xmm0" : : "r"(place));
}
#endif

void complain(void)
{
    fprintf(stderr, "grid: fatal error: the mesh has %d loose edges\n", OPAQUE(3));
    abort();
}

void forbidden_call(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpriority, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {4, filter};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        syscall(SYS_getpriority, 0, 0);
}

/* The heap */

void free_twice(size_t size)
{
    void *block = malloc(size), *again = OPAQUE(block);
    OPAQUE(malloc(size));
    free(block);
    free(again);
}

void free_stack(void)
{
    _Alignas(16) size_t words[8] = {0, 0x19};
    __asm__ volatile("" : : "r"(words) : "memory");
    free(OPAQUE(&words[2]));
}

void free_at(void *pointer)
{
    free(pointer);
}

void overrun_then_free(void)
{
    char *block = OPAQUE(malloc(60000));
    memset(block, 'x', OPAQUE(60100));
    __asm__ volatile("" : : "r"(block) : "memory");
    free(block);
}

int use_allocation(size_t size)
{
    char *block = OPAQUE(malloc(size));
    return *(volatile char *)block = 1;
}

/* The stack */

FRAME int descend(int depth)
{
    volatile char padding[200];
    padding[0] = 1;
    return depth == 0 ? 0 : descend(depth - 1) + padding[0];
}

FRAME int descend_allocating(int depth)
{
    void *block = OPAQUE(malloc(3000));
    free(block);
    return depth == 0 ? 0 : OPAQUE(descend_allocating(depth - 1));
}

int use_large_frame(size_t size)
{
    volatile char buffer[size];
    buffer[0] = 1;
    return buffer[0];
}

static void *descend_on_thread(void *depth)
{
    descend((intptr_t)depth);
    return NULL;
}

void descend_in_pthread(int depth)
{
    pthread_t thread;
    pthread_create(&thread, NULL, descend_on_thread, (void *)(intptr_t)depth);
    pthread_join(thread, NULL);
}

__attribute__((no_stack_protector)) void smash(int filler)
{
    char name[16];
    memset(OPAQUE(&name[0]), filler, OPAQUE(64));
    __asm__ volatile("" : : : "memory");
}

__attribute__((stack_protect)) void smash_protected(void)
{
    char name[16];
    memset(OPAQUE(&name[0]), 'A', OPAQUE(40));
    __asm__ volatile("" : : : "memory");
}

/* Handles and callbacks */

int *open_session(void)
{
    static int session = 7;
    return &session;
}

static int (*listener)(int);
void set_listener(int (*function)(int))
{
    listener = function;
}
int notify(void)
{
    return listener(1) + 1;
}

/* Python's C API, declared here so that one build serves every version */

extern void *PyExc_ValueError;
void PyErr_SetString(void *type, const char *message);
void PyErr_Clear(void);
void *PyList_New(long size);
void *PyObject_CallNoArgs(void *callable);
void Py_FatalError(const char *message);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);

int set_error(void)
{
    PyErr_SetString(PyExc_ValueError, "bad input");
    return -1;
}

int make_list(void)
{
    return PyList_New(3) != NULL;
}
void fatal_error(void)
{
    Py_FatalError("the table is in disorder");
}

int call_object(void *callable)
{
    int state = PyGILState_Ensure();
    PyObject_CallNoArgs(callable);
    PyGILState_Release(state);
    return 0;
}

static void clear_error(void)
{
    PyErr_Clear(), OPAQUE(0);
}
void use_python_at_exit(void)
{
    atexit(clear_error);
}

/* Threads */

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
int lock(int index)
{
    return pthread_mutex_lock(&locks[index]);
}
int lock_table(void)
{
    return pthread_rwlock_wrlock(&table);
}

static void *take_gil(void *unused)
{
    PyGILState_Release(PyGILState_Ensure());
    return unused;
}

int join_thread_that_needs_gil(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, take_gil, NULL);
    return pthread_join(thread, NULL);
}

static int **queue;

static void *serve(void *unused)
{
    for (;;)
        pause();
    return unused;
}

void start_pool(int advice)
{
    static int job;
    pthread_t thread;
    pthread_create(&thread, NULL, serve, NULL);
    queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *queue = &job;
    madvise(queue, 4096, advice);
}

void submit(void)
{
    **queue = 1;
}

static void *nap(void *unused)
{
    for (;;)
        usleep(10000);
    return unused;
}

void start_napping(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, nap, NULL);
}

static int *volatile shared;
static volatile int is_reading;

void read_forever(void)
{
    shared = open_session();
    for (;;)
        is_reading = *shared;
}

static void tear_down(void)
{
    shared = NULL;
    sleep(30);
}

void tear_down_at_exit(void)
{
    while (!is_reading)
        usleep(1000);
    atexit(tear_down);
}
