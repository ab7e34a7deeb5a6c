#include "handler/jvm.h"

#include <limits.h>
#include <string.h>

#include "handler/arming.h"
#include "support/safe_read.h"
#include "unwind/modules.h"
#include "unwind/unwind.h"

enum { MAX_SEARCHED_BYTES = 16 << 20 };

static bool forget_if_ours(uintptr_t address)
{
    struct sigaction saved;
    if (address % sizeof address || !CG_READ(saved, address))
        return false;
    const struct cg_arming *arming = cg_arming_of(&saved);
    if (!arming || arming->displaced.sa_handler != SIG_DFL)
        return false;
    ((struct sigaction *)address)->sa_handler = SIG_DFL;
    return true;
}

/* Up to Java 16 the saved actions lie in the library's data; later, pointers to them do. */
static bool forget_us_in(const struct cg_module *jvm)
{
    bool was_found = false;
    ElfW(Phdr) segment;
    for (unsigned index = 0; cg_next_segment(jvm, PT_LOAD, &index, &segment);) {
        if (!(segment.p_flags & PF_W) || segment.p_memsz > MAX_SEARCHED_BYTES)
            continue;
        uintptr_t start = (jvm->bias + segment.p_vaddr + segment.p_filesz) & -sizeof start;
        for (uintptr_t at = start; at < jvm->bias + segment.p_vaddr + segment.p_memsz;
             at += sizeof at)
            was_found |= forget_if_ours(at) || forget_if_ours(cg_word_at(at));
    }
    return was_found;
}

bool cg_leave_fault_to_jvm(int number)
{
    static char path[PATH_MAX];
    struct sigaction front;
    if (cg_real_sigaction(number, NULL, &front) < 0 || cg_arming_of(&front))
        return false;
    cg_unwind_afresh();
    const struct cg_module *owner = cg_module_with_code((uintptr_t)front.sa_sigaction);
    return owner && cg_read_string(path, sizeof path, owner->name) && strstr(path, "/libjvm.so") &&
           forget_us_in(owner);
}
