/* What `crashguard why` calls inside a program under trial. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

PyObject *cg_prepare_counter(PyObject *module, PyObject *arguments);
PyObject *cg_count_on_this_thread(PyObject *module, PyObject *arguments);
PyObject *cg_count_libraries(PyObject *module, PyObject *unused);
PyObject *cg_keep_gil_in(PyObject *module, PyObject *arguments);
