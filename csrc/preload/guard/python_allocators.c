#include "preload/guard/weak_python.h"

#include "preload/guard/blocks.h"
#include "preload/guard/python_allocators.h"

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
#endif
}
