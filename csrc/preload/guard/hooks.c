#include "preload/guard/hooks.h"

#include "preload/guard/blocks.h"
#include "preload/guard/free_lists.h"

/* Python passes large requests on to malloc, which must not judge them a second time. */
#define PASS(call)                                                                                 \
    ({                                                                                             \
        bool was_passing = cg_is_passing;                                                          \
        cg_is_passing = true;                                                                      \
        void *passed = (call);                                                                     \
        cg_is_passing = was_passing;                                                               \
        passed;                                                                                    \
    })

/* Python treats a request for no bytes as one for one byte. */
static void *guarded(size_t size, uintptr_t caller)
{
    return cg_allocate((struct cg_request){size ? size : 1, 1, caller, true, false});
}

static void *allocate(const PyMemAllocatorEx *real, size_t size, uintptr_t caller)
{
    void *block = guarded(size, caller);
    return block ? block : PASS(real->malloc(real->ctx, size));
}

static void *hooked_malloc(void *context, size_t size)
{
    return allocate(context, size, CG_CALLER);
}

static void *hooked_calloc(void *context, size_t count, size_t size)
{
    const PyMemAllocatorEx *real = context;
    void *block = guarded(count * size, CG_CALLER); /* PyMem_Calloc has checked the product. */
    return block ? block : PASS(real->calloc(real->ctx, count, size));
}

static void *hooked_realloc(void *context, void *old, size_t size)
{
    const PyMemAllocatorEx *real = context;
    if (old && !cg_is_guarded(old)) { /* It cannot move here: only Python knows its size. */
        cg_count_block(&(struct cg_request){.size = size, .caller = CG_CALLER});
        return PASS(real->realloc(real->ctx, old, size));
    }
    void *block = allocate(real, size, CG_CALLER);
    if (block && old) {
        size_t old_size = cg_size_of(old);
        memcpy(block, old, old_size < size ? old_size : size);
        cg_release(old, CG_CALLER);
    }
    return block;
}

static void hooked_free(void *context, void *pointer)
{
    const PyMemAllocatorEx *real = context;
    if (cg_is_guarded(pointer))
        cg_release(pointer, CG_CALLER);
    else
        real->free(real->ctx, pointer);
}

static void hook(PyMemAllocatorDomain domain, PyMemAllocatorEx *real)
{
    PyMem_GetAllocator(domain, real);
    PyMem_SetAllocator(domain, &(PyMemAllocatorEx){real, hooked_malloc, hooked_calloc,
                                                   hooked_realloc, hooked_free});
}

void cg_hook_python_allocators(void)
{
    static PyMemAllocatorEx real_memory;
    hook(PYMEM_DOMAIN_MEM, &real_memory);
#ifndef Py_GIL_DISABLED /* Its garbage collector finds objects by walking mimalloc's heaps. */
    static PyMemAllocatorEx real_objects;
    hook(PYMEM_DOMAIN_OBJ, &real_objects);
    cg_bypass_free_lists();
#endif
}

bool cg_is_python_hooked(void)
{
    PyMemAllocatorEx present;
    PyMem_GetAllocator(PYMEM_DOMAIN_MEM, &present);
    return present.free == hooked_free;
}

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
