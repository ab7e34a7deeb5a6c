/* Python's headers, for a library that programs without Python load too. */
#pragma once

#include "python/layout.h"

#pragma weak PyArg_ParseTuple
#pragma weak PyBool_FromLong
#pragma weak PyBytes_Type
#pragma weak PyCapsule_GetPointer
#pragma weak PyCode_Type
#pragma weak PyDict_Type
#pragma weak PyFloat_Type
#pragma weak PyGC_Collect
#pragma weak PyGILState_GetThisThreadState
#pragma weak PyList_Type
#pragma weak PyMem_GetAllocator
#pragma weak PyMem_SetAllocator
#pragma weak PyModuleDef_Init
#pragma weak PySys_WriteStderr
#pragma weak PyTuple_Type
#pragma weak PyUnicode_Type
#pragma weak _PyArg_ParseTuple_SizeT

/* A number that differs for each instruction, from the frame alone. */
static inline uintptr_t cg_frame_position(const cg_python_frame *frame)
{
#if CG_PYTHON(13)
    return (uintptr_t)frame->instr_ptr;
#elif CG_PYTHON(11)
    return (uintptr_t)frame->prev_instr;
#else
    return (uintptr_t)frame->f_code ^ (uintptr_t)frame->f_lasti << 16;
#endif
}
