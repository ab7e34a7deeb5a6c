/* The preloaded library is a Python module too. It only forwards calls until Python starts it, so a
 * program that could write no report runs as it always does. */
#define PY_SSIZE_T_CLEAN
#include "preload/guard/weak_python.h"

#include <pthread.h>

#include "preload/guard/aim.h"
#include "preload/guard/blocks.h"
#include "preload/guard/ending.h"
#include "preload/guard/hooks.h"
#include "preload/guard/malloc.h"
#include "preload/guard/python.h"
#include "preload/guard/stacks.h"

static void after_fork_in_child(void)
{
    cg_unlock_blocks();
    cg_reset_python_after_fork();
    cg_reset_ending_after_fork();
}

/* This early, so that the lock is taken after other libraries have had their threads stop. */
__attribute__((constructor)) static void prepare_for_fork(void)
{
    pthread_atfork(cg_lock_blocks, cg_unlock_blocks, after_fork_in_child);
}

static PyObject *start(PyObject *module, PyObject *arguments)
{
    (void)module;
    int is_before, hooks_python;
    Py_ssize_t mapping_limit, size, names_size;
    const char *allocators, *names;
    if (!PyArg_ParseTuple(arguments, "ppny#y#", &is_before, &hooks_python, &mapping_limit,
                          &allocators, &size, &names, &names_size))
        return NULL;
    if (cg_guard.slots) /* Each subinterpreter comes here again. */
        return PyBool_FromLong(false);
    cg_prepare_stacks();
    cg_prepare_aim(names, names_size);
    cg_prepare_choice(mapping_limit);
    cg_prepare_ending(allocators, size);
    cg_guard.is_before = is_before;
    cg_guard.is_on = cg_prepare_slots() && cg_prepare_python();
    if (!cg_guard.is_on) {
        PySys_WriteStderr(
            "crashguard: the heap is not guarded: too little address space is left\n");
        return PyBool_FromLong(false);
    }
    cg_capture_direct_lookups();
    if (hooks_python)
        cg_hook_python_allocators();
    return PyBool_FromLong(true);
}

static PyObject *before_finalizing(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    cg_close_python();
    return PyBool_FromLong(true);
}

static PyObject *bypass_numpy_cache(PyObject *module, PyObject *capsule)
{
    (void)module;
    void **api = PyCapsule_GetPointer(capsule, NULL);
    return api ? PyBool_FromLong(cg_bypass_numpy_cache(api)) : NULL;
}

static PyObject *move_ctypes_buffers(PyObject *module, PyObject *base)
{
    (void)module;
    bool is_type = Py_TYPE(base)->tp_flags & Py_TPFLAGS_TYPE_SUBCLASS;
    return PyBool_FromLong(is_type && cg_move_ctypes_buffers((PyTypeObject *)base));
}

static PyMethodDef functions[] = {
    {"start", start, METH_VARARGS, NULL},
    {"before_finalizing", before_finalizing, METH_NOARGS, NULL},
    {"bypass_numpy_cache", bypass_numpy_cache, METH_O, NULL},
    {"move_ctypes_buffers", move_ctypes_buffers, METH_O, NULL},
    {0},
};

static PyModuleDef_Slot options[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "libcrashguard_guard",
    .m_methods = functions,
    .m_slots = options,
};

PyMODINIT_FUNC PyInit_libcrashguard_guard(void)
{
    cg_was_imported = true;
    return PyModuleDef_Init(&definition);
}
