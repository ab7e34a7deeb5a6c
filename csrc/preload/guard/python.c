#include "preload/guard/weak_python.h"

#include <pthread.h>

#include "preload/guard/places.h"
#include "preload/guard/python.h"
#include "target/modules.h"
#include "target/safe_read.h"

enum { MAX_WALKED = 64, MOST_WAITS = 1000, WAIT_MICROSECONDS = 1000 };

static uintptr_t interpreter_start, interpreter_size;
static _Atomic uintptr_t last_thread;
static _Atomic unsigned readers;

bool cg_prepare_python(void)
{
    const struct cg_module *module = cg_module_with_code((uintptr_t)PyCode_Type.tp_repr);
    if (module) {
        interpreter_start = module->code_start;
        interpreter_size = module->code_end - module->code_start;
    }
    return cg_prepare_places();
}

bool cg_is_in_interpreter(uintptr_t address)
{
    return address - interpreter_start < interpreter_size;
}

void cg_close_python(void)
{
    last_thread = (uintptr_t)pthread_self();
    for (unsigned waits = 0; readers && waits < MOST_WAITS; waits++)
        usleep(WAIT_MICROSECONDS);
}

void cg_reset_python_after_fork(void)
{
    readers = 0;
}

static const PyThreadState *own_state(void)
{
    bool is_gone = last_thread && last_thread != (uintptr_t)pthread_self();
    return is_gone ? NULL : PyGILState_GetThisThreadState();
}

static uintptr_t plain_word_at(uintptr_t address)
{
    return *(const uintptr_t *)address;
}

/* This runs for every block, so it trusts the thread's own frames as the interpreter does. */
static const cg_python_frame *own_top_frame(void)
{
    const PyThreadState *thread = own_state();
    return thread ? (const cg_python_frame *)cg_top_frame(thread, plain_word_at) : NULL;
}

uint64_t cg_python_position(bool holds_gil)
{
    uint64_t position = 0;
    unsigned frames = 2;
    if (!holds_gil)
        readers++;
    for (const cg_python_frame *frame = own_top_frame(); frame; frame = frame->CG_FRAME_CALLER) {
        if (cg_is_entry_frame(frame))
            continue;
        position = position * 1000003 + cg_frame_position(frame);
        if (--frames == 0)
            break;
    }
    if (!holds_gil)
        readers--;
    return position;
}

/* Empty unless the name is ASCII or Latin-1. A frame may outlast its code object by a moment. */
static const char *file_of(const cg_python_frame *frame)
{
    const PyCodeObject *code = (const PyCodeObject *)cg_frame_code(frame);
    if (cg_is_entry_frame(frame) || !code || Py_TYPE((PyObject *)code) != &PyCode_Type ||
        Py_REFCNT((PyObject *)code) == 0)
        return "";
    return PyUnicode_KIND(code->co_filename) == 1 ? PyUnicode_DATA(code->co_filename) : "";
}

bool cg_python_file_is(bool (*test)(const char *file))
{
    readers++;
    const cg_python_frame *top = own_top_frame();
    bool passes = top && test(file_of(top));
    readers--;
    return passes;
}

static bool is_librarys(const char *file)
{
    return strncmp(file, "<frozen", 7) == 0 || strstr(file, "-packages/") ||
           strstr(file, "/python3.");
}

enum cg_import cg_current_import(void)
{
    static const char importer[] = "<frozen importlib._bootstrap";
    enum cg_import import = CG_NO_IMPORT;
    readers++;
    const cg_python_frame *top = own_top_frame(), *frame = top;
    for (unsigned count = 0; frame && !import && count < MAX_WALKED; count++) {
        if (strncmp(file_of(frame), importer, sizeof importer - 1) == 0)
            import = is_librarys(file_of(top)) ? CG_LIBRARY_IMPORT : CG_OWN_IMPORT;
        frame = frame->CG_FRAME_CALLER;
    }
    readers--;
    return import;
}

/* The reads are safe ones: greenlet frees memory while the PyThreadState is half switched. */
static unsigned list_frames(const PyThreadState *thread, uint32_t *places, uintptr_t *marks)
{
    cg_python_frame frame;
    PyCodeObject code;
    unsigned count = 0, marked = 0;
    uintptr_t at = cg_top_frame(thread, cg_word_at), mark = cg_first_mark(thread);
    for (unsigned walked = 0; walked < MAX_WALKED && CG_READ(frame, at); walked++) {
        if (cg_is_entry_frame(&frame)) {
            while (marked < count)
                marks[marked++] = at;
        } else if (count == CG_PYTHON_FRAMES) {
            if (!CG_HAS_ENTRY_FRAMES || marked == count)
                break;
        } else if (CG_READ(code, cg_frame_code(&frame)) &&
                   ((PyObject *)&code)->ob_type == &PyCode_Type) {
            intptr_t offset = cg_instruction_offset(&frame, &code, cg_word_at);
            if (!cg_is_incomplete(&frame, &code, offset)) {
                marks[count] = mark;
                places[count++] = cg_place_of(cg_frame_code(&frame), offset);
            }
        }
        at = (uintptr_t)frame.CG_FRAME_CALLER;
        mark = cg_callers_mark(mark, at, cg_word_at);
    }
    return count;
}

unsigned cg_take_python_frames(uint32_t places[CG_PYTHON_FRAMES], uintptr_t marks[CG_PYTHON_FRAMES])
{
    readers++;
    const PyThreadState *thread = own_state();
    unsigned count = thread ? list_frames(thread, places, marks) : 0;
    readers--;
    return count;
}
