#include "preload/guard/stacks.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/guard/python.h"
#include "target/modules.h"
#include "target/safe_read.h"
#include "unwind/unwind.h"

/* Past the innermost Python frame, native frames are mostly the interpreter's. */
enum { MAX_OWN_FRAMES = 8, ENOUGH_FRAMES = 12 };

static uintptr_t loader_start, loader_size;
static _Atomic bool libraries_changed;
static int unloading;

void cg_prepare_stacks(void)
{
    size_t count;
    cg_modules_prepare();
    for (const struct cg_module *module = cg_modules(&count); count--; module++) {
        if (module->bias && module->bias == getauxval(AT_BASE)) {
            loader_start = module->code_start;
            loader_size = module->code_end - module->code_start;
        }
    }
#ifndef __GLIBC__ /* musl's loader is the C library, and has an allocator of its own. */
    loader_size = 0;
#endif
}

bool cg_is_loaders(uintptr_t caller)
{
    if (caller - loader_start >= loader_size)
        return false;
    libraries_changed = true;
    return true;
}

void cg_count_unloading(int step)
{
    unloading += step;
    libraries_changed = true;
}

/* A library that is loaded later joins the end of the link_map chain. */
static bool has_new_library(void)
{
    size_t count;
    const struct cg_module *modules = cg_modules(&count);
    return count && count < CG_MAX_MODULES &&
           cg_word_at(modules[count - 1].link_map + offsetof(struct link_map, l_next));
}

/* Returns the first frame's stack pointer. */
static uintptr_t take_native_frames(struct cg_stack *stack, uintptr_t caller, uintptr_t mark)
{
    struct cg_registers registers = {0};
    struct cg_frame frame;
    uintptr_t base = 0;
    if (libraries_changed || has_new_library()) {
        libraries_changed = false;
        cg_unwind_afresh();
    }
    cg_arch_own_registers(&registers);
    struct cg_unwinder unwinder = cg_unwinder_at(&registers);
    for (unsigned own = 0; own < MAX_OWN_FRAMES && cg_next_frame(&unwinder, &frame);) {
        if (!base && frame.pc != cg_arch_code_address(caller)) {
            own++;
            continue;
        }
        base = base ? base : frame.sp;
        if (frame.trust != CG_TRUST_CFI || frame.sp - base > UINT32_MAX)
            break;
        stack->addresses[stack->native_count] = frame.pc;
        stack->stack_pointers[stack->native_count] = frame.sp - base;
        if (++stack->native_count == CG_NATIVE_FRAMES ||
            (stack->native_count >= ENOUGH_FRAMES && mark && frame.sp > mark))
            break;
    }
    return base;
}

void cg_take_stack(struct cg_stack *stack, uintptr_t caller)
{
    uintptr_t marks[CG_PYTHON_FRAMES] = {0};
    stack->thread = syscall(SYS_gettid);
    stack->native_count = 0;
    stack->python_count = cg_take_python_frames(stack->places, marks);
    uintptr_t base = unloading ? 0 : take_native_frames(stack, caller, marks[0]);
    for (unsigned index = 0; index < stack->python_count; index++)
        stack->marks[index] = marks[index] - base < UINT32_MAX ? marks[index] - base : UINT32_MAX;
}
