#include "python/layout.h"

#include <link.h>
#include <sys/mman.h>

#include "arch/arch.h"
#include "hooks/got.h"

#if UINTPTR_MAX == UINT64_MAX
#define SYMBOL_OF ELF64_R_SYM
#define TYPE_OF ELF64_R_TYPE
#else
#define SYMBOL_OF ELF32_R_SYM
#define TYPE_OF ELF32_R_TYPE
#endif

struct hook {
    const char *name;
    void *replacement;
    uintptr_t bias, sealed_start, sealed_end;
    uintptr_t dynamic[DT_NUM];
};

uintptr_t cg_interpreter_code(void)
{
    return (uintptr_t)PyInterpreterState_Head;
}

/* glibc adds the bias to these entries; musl does not. */
static uintptr_t table(const struct hook *hook, unsigned tag)
{
    return hook->dynamic[tag] + (hook->dynamic[tag] < hook->bias ? hook->bias : 0);
}

static void overwrite(const struct hook *hook, uintptr_t slot)
{
    uintptr_t page_size = sysconf(_SC_PAGESIZE), page = slot & -page_size;
    bool is_sealed =
        page >= (hook->sealed_start & -page_size) && page < (hook->sealed_end & -page_size);
    if (is_sealed && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) < 0)
        return;
    *(void *volatile *)slot = hook->replacement;
    if (is_sealed)
        mprotect((void *)page, page_size, PROT_READ);
}

static void patch(const struct hook *hook, unsigned tag, unsigned size_tag, size_t stride)
{
    const ElfW(Sym) *symbols = (const void *)table(hook, DT_SYMTAB);
    const char *names = (const char *)table(hook, DT_STRTAB);
    /* Relative relocations come first, and an interpreter has tens of thousands: go backwards. */
    for (size_t end = hook->dynamic[size_tag]; end >= stride; end -= stride) {
        const ElfW(Rel) *relocation = (const void *)(table(hook, tag) + end - stride);
        unsigned type = TYPE_OF(relocation->r_info), symbol = SYMBOL_OF(relocation->r_info);
        if (type == CG_RELOCATION_RELATIVE)
            break;
        if ((type == CG_RELOCATION_JUMP_SLOT || type == CG_RELOCATION_GLOB_DAT) &&
            symbols[symbol].st_value == 0 &&
            strcmp(names + symbols[symbol].st_name, hook->name) == 0)
            overwrite(hook, hook->bias + relocation->r_offset);
    }
}

static int patch_if_interpreter(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct hook *hook = data;
    const ElfW(Dyn) *entry = NULL;
    bool is_interpreter = false;
    hook->bias = module->dlpi_addr;
    hook->sealed_start = hook->sealed_end = 0;
    for (unsigned index = 0; index < module->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[index];
        uintptr_t start = hook->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD)
            is_interpreter |= cg_interpreter_code() - start < segment->p_memsz;
        if (segment->p_type == PT_DYNAMIC)
            entry = (const void *)start;
        if (segment->p_type == PT_GNU_RELRO)
            hook->sealed_start = start, hook->sealed_end = start + segment->p_memsz;
    }
    if (!is_interpreter || !entry)
        return 0;
    for (; entry->d_tag != DT_NULL; entry++)
        if ((size_t)entry->d_tag < DT_NUM)
            hook->dynamic[entry->d_tag] = entry->d_un.d_val;
    bool has_addends = hook->dynamic[DT_PLTREL] == DT_RELA;
    patch(hook, DT_JMPREL, DT_PLTRELSZ, has_addends ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel)));
    patch(hook, DT_RELA, DT_RELASZ, sizeof(ElfW(Rela)));
    patch(hook, DT_REL, DT_RELSZ, sizeof(ElfW(Rel)));
    return 1;
}

void cg_hook_interpreter(const char *name, void *replacement)
{
    dl_iterate_phdr(patch_if_interpreter, &(struct hook){.name = name, .replacement = replacement});
}
