/* Make a library keep the GIL, so that only one Python thread at a time is inside it. */
#include "preload/trial/probes.h"

#include "hooks/got.h"

#if PY_MINOR_VERSION < 13
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

/* The GIL may have been released before the hook was set, or by another library. */
static void restore_if_released(PyThreadState *thread)
{
    if (PyThreadState_GetUnchecked() != thread)
        PyEval_RestoreThread(thread);
}

static void *replace_gil_calls(const char *name, void *unused)
{
    (void)unused;
    if (strcmp(name, "PyEval_SaveThread") == 0)
        return PyThreadState_Get;
    bool takes_gil = !strcmp(name, "PyEval_RestoreThread") || !strcmp(name, "PyEval_AcquireThread");
    return takes_gil ? restore_if_released : NULL;
}

static int hook_if_named(struct dl_phdr_info *library, size_t size, void *name)
{
    (void)size;
    const char *slash = strrchr(library->dlpi_name, '/');
    if (!slash || strcmp(slash + 1, name) != 0)
        return 0;
    cg_visit_imports(library->dlpi_addr, library->dlpi_phdr, library->dlpi_phnum, replace_gil_calls,
                     NULL);
    return 1;
}

/* Returns whether a library with that file name is loaded. */
PyObject *cg_keep_gil_in(PyObject *module, PyObject *arguments)
{
    (void)module;
    char *name;
    if (!PyArg_ParseTuple(arguments, "y", &name))
        return NULL;
    return PyBool_FromLong(dl_iterate_phdr(hook_if_named, name));
}
