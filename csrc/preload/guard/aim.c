#include "preload/guard/aim.h"

#include <string.h>

#include "preload/guard/blocks.h"
#include "preload/guard/python.h"
#include "preload/guard/stacks.h"
#include "target/modules.h"
#include "target/safe_read.h"

bool cg_is_aiming;
static char names[2048];

void cg_prepare_aim(const char *given, size_t size)
{
    cg_is_aiming = size && size < sizeof names;
    if (cg_is_aiming)
        memcpy(names, given, size);
}

/* `zmq` names zmq/, zmq.py and libzmq-1a2b3c4d.so.5. */
static bool starts_with_name(const char *part)
{
    for (const char *name = names; *name; name += strlen(name) + 1)
        if (strncmp(part, name, strlen(name)) == 0 && strchr("/.-", part[strlen(name)]))
            return true;
    return false;
}

/* The folders above an environment's packages are the user's, and may have any name. */
static bool is_named(const char *path)
{
    const char *packages = strstr(path, "-packages/");
    for (const char *part = packages ? packages : path; part; part = strchr(part, '/')) {
        part += *part == '/';
        if (starts_with_name(part) || (strncmp(part, "lib", 3) == 0 && starts_with_name(part + 3)))
            return true;
    }
    return false;
}

/* A library allocates through operator new and Python's API too, so any frame of the call counts.
 */
static bool has_named_library(const struct cg_stack *stack)
{
    static char path[1024];
    const struct cg_module *last = NULL;
    for (unsigned index = 0; index < stack->native_count; index++) {
        if (stack->python_count && stack->stack_pointers[index] > stack->marks[0])
            break;
        uintptr_t address = stack->addresses[index];
        const struct cg_module *module =
            cg_is_in_interpreter(address) ? NULL : cg_module_with_code(address);
        if (module && module != last && cg_read_string(path, sizeof path, module->name) &&
            is_named(path))
            return true;
        last = module;
    }
    return false;
}

bool cg_is_aimed_at(uintptr_t caller)
{
    static struct cg_stack stack;
    cg_lock_blocks();
    cg_take_stack(&stack, caller);
    bool is_aimed = has_named_library(&stack);
    cg_unlock_blocks();
    return is_aimed || cg_python_file_is(is_named);
}
