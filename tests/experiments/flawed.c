/* Bugs that one change from outside brings out or cures. For ctypes, and as the module `flawed`. */
#include <Python.h>
#include <pthread.h>
#include <sys/syscall.h>

static int *volatile nowhere;
static char *volatile scratch;

int crash(void)
{
    return *nowhere;
}

int crash_if_set(const char *name)
{
    if (getenv(name)) {
        fprintf(stderr, "terminate called after throwing an instance of '%s'\n", getenv(name));
        abort();
    }
    return 0;
}

int tokenize(void)
{
    scratch = "text";
    usleep(2000);
    int first = *scratch;
    scratch = NULL;
    return first;
}

static void *work(void *unused)
{
    return getenv("OMP_NUM_THREADS") ? unused : (void *)(long)crash();
}

void run_pool(void)
{
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);
    pthread_join(worker, NULL);
}

int nest(int depth)
{
    volatile char frame[4096];
    frame[0] = 1;
    return depth ? nest(depth - 1) + frame[0] : 0;
}

/* The overrun is always there. The allocator notices it only where the variable is set. */
void overrun(const char *noticed_if)
{
    char *volatile block = malloc(4993);
    memset(block, ' ', *noticed_if && !getenv(noticed_if) ? 4997 : 5100);
    free(block);
}

int read_too_far(void)
{
    volatile char *block = malloc(32);
    return block[32];
}

static pid_t owner;

void use_session(void)
{
    owner = owner ? owner : getpid();
    if (owner != getpid())
        crash();
}

static void crash_at_exit(void)
{
    crash();
}

void register_teardown(void)
{
    atexit(crash_at_exit);
}

static int is_closed;

void close_device(void)
{
    is_closed = 1;
}

int use_device(void)
{
    return is_closed ? crash() : 0;
}

static PyObject *tokenize_without_gil(PyObject *module, PyObject *unused)
{
    Py_BEGIN_ALLOW_THREADS tokenize();
    Py_END_ALLOW_THREADS Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"tokenize", tokenize_without_gil, METH_NOARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "flawed", .m_methods = methods};

PyMODINIT_FUNC PyInit_flawed(void)
{
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
