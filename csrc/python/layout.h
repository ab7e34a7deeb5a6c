/* How frames and thread states differ between Python versions. object_layout.h has the rest. */
#pragma once

#define Py_BUILD_CORE_MODULE 1
#include <Python.h>
#include <stdbool.h>
#include <stddef.h>

#define CG_PYTHON(minor) (PY_MINOR_VERSION >= (minor))

#if CG_PYTHON(14)
#include <internal/pycore_interpframe_structs.h>
#elif CG_PYTHON(11)
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

#if CG_PYTHON(11)
typedef _PyInterpreterFrame cg_python_frame;
#define CG_FRAME_CALLER previous
#define CG_CODE_QUALNAME(code) ((code).co_qualname)
#define CG_NATIVE_ID(thread) ((thread).native_thread_id)
#else
typedef PyFrameObject cg_python_frame;
#define CG_FRAME_CALLER f_back
#define CG_CODE_QUALNAME(code) NULL
#define CG_NATIVE_ID(thread) 0
#endif

/* Reads the word at an address, or gives 0. */
typedef uintptr_t cg_word_reader(uintptr_t address);

static inline uintptr_t cg_top_frame(const PyThreadState *thread, cg_word_reader *word_at)
{
#if CG_PYTHON(13)
    (void)word_at;
    return (uintptr_t)thread->current_frame;
#elif CG_PYTHON(11)
    return word_at((uintptr_t)thread->cframe + offsetof(_PyCFrame, current_frame));
#else
    (void)word_at;
    return (uintptr_t)thread->frame;
#endif
}

static inline uintptr_t cg_frame_code(const cg_python_frame *frame)
{
#if CG_PYTHON(14)
    return frame->f_executable.bits & ~(uintptr_t)3;
#elif CG_PYTHON(13)
    return (uintptr_t)frame->f_executable;
#else
    return (uintptr_t)frame->f_code;
#endif
}

/* In bytes. It is negative before the first instruction. */
static inline intptr_t cg_instruction_offset(const cg_python_frame *frame, const PyCodeObject *code,
                                             cg_word_reader *word_at)
{
    (void)code, (void)word_at;
#if defined(Py_GIL_DISABLED) && CG_PYTHON(14) /* Each thread runs its own copy of the byte code.   \
                                               */
    uintptr_t copies = (uintptr_t)code->co_tlbc + offsetof(_PyCodeArray, entries);
    return (uintptr_t)frame->instr_ptr - word_at(copies + frame->tlbc_index * sizeof(char *));
#elif CG_PYTHON(13)
    return (uintptr_t)frame->instr_ptr - cg_frame_code(frame) -
           offsetof(PyCodeObject, co_code_adaptive);
#elif CG_PYTHON(11)
    return (uintptr_t)frame->prev_instr - cg_frame_code(frame) -
           offsetof(PyCodeObject, co_code_adaptive);
#else
    return frame->f_lasti * 2;
#endif
}

/* A frame that is still being set up, or a trampoline: no traceback shows it. */
static inline bool cg_is_incomplete(const cg_python_frame *frame, const PyCodeObject *code,
                                    intptr_t offset)
{
#if CG_PYTHON(11)
    return frame->owner != FRAME_OWNED_BY_GENERATOR && offset < 2 * code->_co_firsttraceable;
#else
    (void)frame, (void)code, (void)offset;
    return false;
#endif
}

/* Each call of the evaluation loop leaves a mark on the C stack: an entry frame in the chain of
 * frames from 3.12 on, and before that a record in a chain of its own. */
#if CG_PYTHON(12)
#define CG_HAS_ENTRY_FRAMES 1
#else
#define CG_HAS_ENTRY_FRAMES 0
#endif

static inline bool cg_is_entry_frame(const cg_python_frame *frame)
{
#if CG_PYTHON(14)
    return frame->owner >= FRAME_OWNED_BY_INTERPRETER;
#elif CG_PYTHON(12)
    return frame->owner == FRAME_OWNED_BY_CSTACK;
#else
    (void)frame;
    return false;
#endif
}

static inline uintptr_t cg_first_mark(const PyThreadState *thread)
{
#if CG_HAS_ENTRY_FRAMES
    (void)thread;
    return 0;
#else
    return (uintptr_t)thread->cframe;
#endif
}

/* The mark for the frame at `caller`, given that of the frame that it called. 0 if not yet known.
 */
static inline uintptr_t cg_callers_mark(uintptr_t mark, uintptr_t caller, cg_word_reader *word_at)
{
#if CG_HAS_ENTRY_FRAMES
    (void)word_at;
    return caller == mark ? 0 : mark;
#elif CG_PYTHON(11)
    uintptr_t outer = word_at(mark + offsetof(_PyCFrame, previous));
    return word_at(outer + offsetof(_PyCFrame, current_frame)) == caller ? outer : mark;
#else
    (void)caller;
    return word_at(mark + offsetof(CFrame, previous));
#endif
}

/* Whether the thread may run Python code now: with a GIL, whether it holds it. */
static inline bool cg_is_attached(const PyThreadState *thread, uintptr_t address)
{
#if CG_PYTHON(12)
    (void)address;
    return thread->_status.active;
#else
    (void)thread;
    return (uintptr_t)_PyThreadState_UncheckedGet() == address;
#endif
}

static inline bool cg_is_finalizing(void)
{
#if CG_PYTHON(13)
    return Py_IsFinalizing();
#else
    return _Py_IsFinalizing();
#endif
}
