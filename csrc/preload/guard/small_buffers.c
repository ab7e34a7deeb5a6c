#include "preload/guard/small_buffers.h"

#include "preload/guard/blocks.h"

/* From NumPy's C API, whose numbers and layouts never change. */
enum { FEATURE_VERSION_ENTRY = 211, DEFAULT_HANDLER_ENTRY = 306, NUMPY_1_22 = 15 };
enum { CACHED_SIZES = 1024, CACHED_OF_A_SIZE = 7 };

struct numpy_handler {
    char name[127];
    uint8_t version;
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *calloc, *realloc;
    void (*free)(void *context, void *pointer, size_t size);
};

static void (*numpy_free)(void *, void *, size_t);

/* The size serves only to choose a list in the cache. */
static void free_uncached(void *context, void *pointer, size_t size)
{
    numpy_free(context, pointer, size < CACHED_SIZES ? CACHED_SIZES : size);
}

bool cg_bypass_numpy_cache(void **api)
{
    if (numpy_free || ((unsigned (*)(void))api[FEATURE_VERSION_ENTRY])() < NUMPY_1_22)
        return false;
    struct numpy_handler *handler =
        PyCapsule_GetPointer(*(PyObject **)api[DEFAULT_HANDLER_ENTRY], "mem_handler");
    if (!handler || handler->version != 1)
        return false;
    numpy_free = handler->free;
    handler->free = free_uncached;
    cg_is_passing = true;
    for (size_t size = 1; size < CACHED_SIZES; size++)
        for (unsigned count = 0; count < CACHED_OF_A_SIZE; count++)
            free_uncached(handler->context, handler->malloc(handler->context, size), size);
    cg_is_passing = false;
    return true;
}

/* The start of CDataObject in Modules/_ctypes/ctypes.h. It ends in room for a small buffer, and
 * ctypes frees any other buffer with PyMem_Free. */
struct ctypes_object {
    PyObject head;
    char *buffer;
    int owns_buffer;
};

static newfunc ctypes_new;
static size_t ctypes_object_size;

/* The block is as large as the room that it replaces, which ctypes.resize relies on. */
static PyObject *new_with_own_buffer(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    struct ctypes_object *object = (struct ctypes_object *)ctypes_new(type, arguments, keywords);
    if (object && object->owns_buffer == 1) {
        size_t offset = object->buffer - (char *)object, size = ctypes_object_size - offset;
        char *block = offset < ctypes_object_size
                          ? cg_allocate((struct cg_request){size, 1, CG_CALLER, true, true})
                          : NULL;
        if (block)
            object->buffer = memcpy(block, object->buffer, size);
    }
    return (PyObject *)object;
}

bool cg_move_ctypes_buffers(PyTypeObject *base)
{
    if (!base->tp_new || (ctypes_new && base->tp_new != ctypes_new))
        return false;
    ctypes_new = base->tp_new;
    ctypes_object_size = base->tp_basicsize;
    base->tp_new = new_with_own_buffer;
    return true;
}
