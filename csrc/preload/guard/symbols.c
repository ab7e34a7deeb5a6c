#include "preload/guard/symbols.h"

#include <string.h>
#include <sys/mman.h>

#include "preload/guard/slots.h"
#include "target/modules.h"

static uintptr_t dynamic_value(const struct cg_module *module, intptr_t tag)
{
    const ElfW(Dyn) *entry = (const ElfW(Dyn) *)module->dynamic;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_un.d_ptr;
}

/* glibc's loader has added the load bias to a d_ptr, and musl's has not. */
static uintptr_t dynamic_address(const struct cg_module *module, intptr_t tag)
{
    uintptr_t value = dynamic_value(module, tag);
    return value < module->bias ? value + module->bias : value;
}

static void overwrite(const struct cg_module *module, ElfW(Addr) * word, uintptr_t value)
{
    ElfW(Phdr) segment;
    void *page = (void *)((uintptr_t)word & -cg_page);
    for (unsigned index = 0; cg_next_segment(module, PT_LOAD, &index, &segment);) {
        int access = PROT_READ | (segment.p_flags & PF_W ? PROT_WRITE : 0) |
                     (segment.p_flags & PF_X ? PROT_EXEC : 0);
        if ((uintptr_t)word - module->bias - segment.p_vaddr < segment.p_memsz &&
            mprotect(page, cg_page, access | PROT_WRITE) == 0) {
            *word = value;
            mprotect(page, cg_page, access);
        }
    }
}

/* DT_SYMTAB has no stated length, but linkers put .dynstr behind .dynsym. */
void cg_redirect_symbol(const char *name, const void *old, const void *new)
{
    const struct cg_module *module = cg_module_with_code((uintptr_t)old);
    if (!module || !module->dynamic)
        return;
    const char *names = (const char *)dynamic_address(module, DT_STRTAB);
    ElfW(Sym) *symbol = (ElfW(Sym) *)dynamic_address(module, DT_SYMTAB);
    for (; (const char *)(symbol + 1) <= names; symbol++)
        if (module->bias + symbol->st_value == (uintptr_t)old &&
            symbol->st_name < dynamic_value(module, DT_STRSZ) &&
            strcmp(names + symbol->st_name, name) == 0)
            overwrite(module, &symbol->st_value, (uintptr_t)new - module->bias);
}
