#include "preload/guard/weak_python.h"

#include "preload/guard/free_lists.h"

/* A deallocator keeps only objects of its exact type, so each dies as one of a copy of that type.
 * The copy has the original deallocator, without which the trashcan would not limit recursion. */
#define BYPASS(name, may_go)                                                                       \
    static PyTypeObject dying_##name;                                                              \
    static void free_##name(PyObject *object)                                                      \
    {                                                                                              \
        if (object->ob_type == &Py##name##_Type && (may_go))                                       \
            object->ob_type = &dying_##name;                                                       \
        dying_##name.tp_dealloc(object);                                                           \
    }

BYPASS(Tuple, ((PyVarObject *)object)->ob_size != 0) /* The empty one is a singleton. */
BYPASS(List, true)
BYPASS(Dict, true)
BYPASS(Float, true)

static void bypass(PyTypeObject *type, PyTypeObject *copy, destructor replacement)
{
    *copy = *type;
    type->tp_dealloc = replacement;
}

void cg_bypass_free_lists(void)
{
    bypass(&PyTuple_Type, &dying_Tuple, free_Tuple);
    bypass(&PyList_Type, &dying_List, free_List);
    bypass(&PyDict_Type, &dying_Dict, free_Dict);
    bypass(&PyFloat_Type, &dying_Float, free_Float);
    PyGC_Collect(); /* A full collection empties the lists. */
}
