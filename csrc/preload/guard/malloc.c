#include "preload/guard/hooks.h" /* Python's headers come first. */

#include "preload/guard/malloc.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/guard/blocks.h"
#include "preload/guard/stacks.h"
#include "preload/guard/symbols.h"

#define FAMILY(apply)                                                                              \
    apply(malloc) apply(calloc) apply(realloc) apply(free) apply(malloc_usable_size)               \
        apply(posix_memalign) apply(aligned_alloc) apply(memalign)
#define DECLARE(name) __typeof__(name) *name;

static struct {
    FAMILY(DECLARE) DECLARE(dlclose)
} real;

/* The first call comes before there is a second thread. Up to glibc 2.33 dlsym calls calloc, and
 * copes with a failure. */
static bool has_real(void)
{
    static bool has_begun;
    if (!has_begun) {
        has_begun = true;
#define FIND(name) real.name = dlsym(RTLD_NEXT, #name);
        FAMILY(FIND) FIND(dlclose)
    }
    return real.dlclose;
}

__attribute__((constructor)) static void find_real_functions(void)
{
    has_real();
}

/* ctypes.CDLL("libc.so.6").free and a library loaded with RTLD_DEEPBIND pass over what is
 * preloaded, and would hand guarded blocks to the real `free`. */
void cg_capture_direct_lookups(void)
{
#define REDIRECT(name) cg_redirect_symbol(#name, real.name, name);
    FAMILY(REDIRECT)
}

/* The real function is left to judge an alignment that is no power of two. */
static void *guarded(size_t size, size_t alignment, uintptr_t caller)
{
    bool is_valid = alignment && !(alignment & (alignment - 1));
    return is_valid ? cg_allocate((struct cg_request){size, alignment, caller, false, false})
                    : NULL;
}

static void *allocate(size_t size, uintptr_t caller)
{
    void *block = guarded(size, 1, caller);
    return block || !has_real() ? block : real.malloc(size);
}

static void *allocate_aligned(size_t alignment, size_t size, uintptr_t caller)
{
    void *block = guarded(size, alignment, caller);
    return block || !has_real() ? block : real.memalign(alignment, size);
}

static void release(void *pointer, uintptr_t caller)
{
    cg_is_loaders(caller);
    if (!cg_is_guarded(pointer)) {
        if (pointer && has_real())
            real.free(pointer);
    } else if (cg_is_pymallocs(pointer) && cg_is_python_hooked()) {
        cg_refuse_free(pointer);
    } else {
        cg_release(pointer, caller);
    }
}

/* A guarded block always moves, so a stale pointer to it is caught. */
static void *resize(void *old, size_t size, uintptr_t caller)
{
    if (!old || !has_real())
        return allocate(size, caller);
    bool was_guarded = cg_is_guarded(old);
    if (was_guarded && !size) { /* glibc then returns a null pointer, and musl a block. */
        cg_release(old, caller);
        return real.realloc(real.malloc(1), 0);
    }
    void *block = was_guarded ? allocate(size, caller) : size ? guarded(size, 1, caller) : NULL;
    if (!block)
        return was_guarded ? NULL : real.realloc(old, size);
    size_t old_size = was_guarded ? cg_size_of(old) : real.malloc_usable_size(old);
    memcpy(block, old, old_size < size ? old_size : size);
    release(old, caller);
    return block;
}

CG_EXPORTED void *malloc(size_t size)
{
    return allocate(size, CG_CALLER);
}

CG_EXPORTED void free(void *pointer)
{
    release(pointer, CG_CALLER);
}

CG_EXPORTED void *calloc(size_t count, size_t size)
{
    size_t total;
    void *block = __builtin_mul_overflow(count, size, &total) ? NULL : guarded(total, 1, CG_CALLER);
    return block || !has_real() ? block : real.calloc(count, size);
}

CG_EXPORTED void *realloc(void *old, size_t size)
{
    return resize(old, size, CG_CALLER);
}

CG_EXPORTED void *reallocarray(void *old, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return resize(old, total, CG_CALLER);
    errno = ENOMEM;
    return NULL;
}

CG_EXPORTED int posix_memalign(void **result, size_t alignment, size_t size)
{
    void *block = alignment < sizeof(void *) ? NULL : guarded(size, alignment, CG_CALLER);
    if (!block)
        return has_real() ? real.posix_memalign(result, alignment, size) : ENOMEM;
    *result = block;
    return 0;
}

CG_EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    void *block = guarded(size, alignment, CG_CALLER);
    return block || !has_real() ? block : real.aligned_alloc(alignment, size);
}

CG_EXPORTED void *memalign(size_t alignment, size_t size)
{
    return allocate_aligned(alignment, size, CG_CALLER);
}

CG_EXPORTED void *valloc(size_t size)
{
    return allocate_aligned(getpagesize(), size, CG_CALLER);
}

CG_EXPORTED void *pvalloc(size_t size)
{
    size_t page = getpagesize(), whole = (size + page - 1) & -page;
    return allocate_aligned(page, whole < size ? size : whole, CG_CALLER);
}

CG_EXPORTED size_t malloc_usable_size(void *pointer)
{
    if (cg_is_guarded(pointer))
        return cg_size_of(pointer);
    return has_real() ? real.malloc_usable_size(pointer) : 0;
}

static void count_unloading(int step)
{
    cg_lock_blocks();
    cg_count_unloading(step);
    cg_unlock_blocks();
}

/* The unwinder reads every library's headers, which must not be unmapped under it. */
CG_EXPORTED int dlclose(void *handle)
{
    has_real();
    count_unloading(1);
    int result = real.dlclose(handle);
    count_unloading(-1);
    return result;
}
