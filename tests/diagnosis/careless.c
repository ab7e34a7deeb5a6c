/* An extension module that is careless with references, errors, memory and threads. */
#include <Python.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))
#define FUNCTION(name) static PyObject *name(PyObject *module, PyObject *argument)

static PyObject *kept;
static int *volatile nowhere;

FUNCTION(give_none) { return Py_None; }
FUNCTION(release) { Py_DECREF(argument); Py_RETURN_NONE; }
FUNCTION(keep) { kept = argument; Py_RETURN_NONE; }
FUNCTION(call_kept) { return Py_BuildValue("(N)", PyObject_CallOneArg(kept, argument)); }
FUNCTION(weigh) { return PyFloat_FromDouble(PyFloat_AS_DOUBLE(PyObject_GetAttrString(argument, "weight"))); }
FUNCTION(read_null) { return PyLong_FromLong(*nowhere); }

/* Sound but for the last line, and leaves dead objects and freed blocks about. */
FUNCTION(tidy_then_read_null)
{
    PyObject *text = PyObject_Repr(argument), *list = PySequence_List(text);
    void *volatile block = malloc(64);
    PyObject_GetAttrString(argument, "missing");
    PyErr_Clear();
    free(block);
    Py_DECREF(list);
    Py_DECREF(text);
    return PyLong_FromLong(*nowhere);
}

struct node {
    struct node *next, *previous;
    int *value;
    char rest[];
};
static struct node *current;

SEPARATE static int follow(struct node *node, long field)
{
    return field == 0 ? *node->next->value : field == 1 ? *node->previous->value : *node->value;
}

static struct node *node_of(PyObject *handle) { return PyCapsule_GetPointer(handle, NULL); }

FUNCTION(open_node)
{
    current = calloc(1, PyLong_AsLong(argument));
    *current = (struct node){current, current, (int *)current->rest};
    if (!malloc(PyLong_AsLong(argument))) /* So that it does not join the top of the heap. */
        return NULL;
    return PyCapsule_New(current, NULL, NULL);
}

FUNCTION(close_node) { ((volatile struct node *)node_of(argument))->value = NULL; free(node_of(argument)); Py_RETURN_NONE; }
FUNCTION(read_node) { return PyLong_FromLong(follow(node_of(argument), 2)); }
FUNCTION(follow_current) { return PyLong_FromLong(follow(current, PyLong_AsLong(argument))); }

static volatile int visitors;

FUNCTION(count_visitors) { return PyLong_FromLong(visitors); }

FUNCTION(work_on)
{
    Py_BEGIN_ALLOW_THREADS
    visitors++;
    while (argument == Py_None || follow(current, 2) >= 0) {}
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

FUNCTION(park)
{
    Py_BEGIN_ALLOW_THREADS
    for (visitors++;;) pause();
    Py_END_ALLOW_THREADS
}

/* Its destructor needs what a failed constructor has not made, or the thread that made it. */
typedef struct { PyObject_HEAD PyObject *other; int *state; unsigned long thread; } Widget;

static int widget_init(Widget *self, PyObject *arguments, PyObject *keywords)
{
    if (!PyArg_ParseTuple(arguments, ""))
        return -1;
    self->state = calloc(1, sizeof(int));
    self->thread = PyThread_get_thread_ident();
    return 0;
}

static void widget_destroy(Widget *self)
{
    *(volatile int *)self->state = 0;
    if (self->thread != PyThread_get_thread_ident()) {
        fputs("fatal: a widget was destroyed on the wrong thread\n", stderr);
        abort();
    }
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject widget = {PyVarObject_HEAD_INIT(NULL, 0) "careless.Widget", sizeof(Widget), .tp_new = PyType_GenericNew,
                              .tp_init = (initproc)widget_init, .tp_dealloc = (destructor)widget_destroy};

#define METHOD(name) {#name, name, METH_O}

PyMODINIT_FUNC PyInit_careless(void)
{
    static PyMethodDef methods[] = {
        METHOD(give_none), METHOD(release), METHOD(keep), METHOD(call_kept), METHOD(weigh), METHOD(read_null),
        METHOD(tidy_then_read_null), METHOD(open_node), METHOD(close_node), METHOD(read_node),
        METHOD(follow_current), METHOD(count_visitors), METHOD(work_on), METHOD(park), {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "careless", NULL, -1, methods};
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    PyModule_AddType(module, &widget);
    return module;
}
