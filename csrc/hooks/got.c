#include "hooks/got.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "arch/arch.h"

#if UINTPTR_MAX == UINT64_MAX
#define SYMBOL_OF ELF64_R_SYM
#define TYPE_OF ELF64_R_TYPE
#else
#define SYMBOL_OF ELF32_R_SYM
#define TYPE_OF ELF32_R_TYPE
#endif

struct image {
    uintptr_t bias, relro_start, relro_end;
    uintptr_t dynamic[DT_NUM];
    cg_import_visitor *visit;
    void *data;
};

struct hook {
    uintptr_t code;
    const char *name;
    void *replacement;
};

/* glibc adds the bias to these entries; musl does not. */
static uintptr_t table(const struct image *image, unsigned tag)
{
    return image->dynamic[tag] + (image->dynamic[tag] < image->bias ? image->bias : 0);
}

static void overwrite(const struct image *image, uintptr_t slot, void *replacement)
{
    uintptr_t page_size = getauxval(AT_PAGESZ), page = slot & -page_size;
    bool is_relro =
        page >= (image->relro_start & -page_size) && page < (image->relro_end & -page_size);
    if (is_relro && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) < 0)
        return;
    *(void *volatile *)slot = replacement;
    if (is_relro)
        mprotect((void *)page, page_size, PROT_READ);
}

/* System V gABI, "Dynamic Linking": each GOT slot has a JUMP_SLOT or GLOB_DAT relocation. */
static void visit_table(const struct image *image, unsigned tag, unsigned size_tag, size_t stride)
{
    const ElfW(Sym) *symbols = (const void *)table(image, DT_SYMTAB);
    const char *names = (const char *)table(image, DT_STRTAB);
    /* Relative relocations come first, and an interpreter has tens of thousands: go backwards. */
    for (size_t end = image->dynamic[size_tag]; end >= stride; end -= stride) {
        const ElfW(Rel) *relocation = (const void *)(table(image, tag) + end - stride);
        unsigned type = TYPE_OF(relocation->r_info), symbol = SYMBOL_OF(relocation->r_info);
        void *replacement;
        if (type == CG_RELOCATION_RELATIVE)
            break;
        if ((type == CG_RELOCATION_JUMP_SLOT || type == CG_RELOCATION_GLOB_DAT) &&
            symbols[symbol].st_value == 0 &&
            (replacement = image->visit(names + symbols[symbol].st_name, image->data)))
            overwrite(image, image->bias + relocation->r_offset, replacement);
    }
}

void cg_visit_imports(uintptr_t bias, const ElfW(Phdr) * headers, unsigned count,
                      cg_import_visitor *visit, void *data)
{
    struct image image = {.bias = bias, .visit = visit, .data = data};
    const ElfW(Dyn) *entry = NULL;
    for (const ElfW(Phdr) *segment = headers; segment < headers + count; segment++) {
        uintptr_t start = bias + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            entry = (const void *)start;
        if (segment->p_type == PT_GNU_RELRO)
            image.relro_start = start, image.relro_end = start + segment->p_memsz;
    }
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if ((size_t)entry->d_tag < DT_NUM)
            image.dynamic[entry->d_tag] = entry->d_un.d_val;
    bool has_addends = image.dynamic[DT_PLTREL] == DT_RELA;
    visit_table(&image, DT_JMPREL, DT_PLTRELSZ,
                has_addends ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel)));
    visit_table(&image, DT_RELA, DT_RELASZ, sizeof(ElfW(Rela)));
    visit_table(&image, DT_REL, DT_RELSZ, sizeof(ElfW(Rel)));
}

static void *replace_if_named(const char *name, void *data)
{
    const struct hook *hook = data;
    return strcmp(name, hook->name) == 0 ? hook->replacement : NULL;
}

static int hook_if_it_holds_code(struct dl_phdr_info *module, size_t size, void *data)
{
    struct hook *hook = data;
    (void)size;
    for (unsigned index = 0; index < module->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[index];
        if (segment->p_type == PT_LOAD &&
            hook->code - (module->dlpi_addr + segment->p_vaddr) < segment->p_memsz) {
            cg_visit_imports(module->dlpi_addr, module->dlpi_phdr, module->dlpi_phnum,
                             replace_if_named, hook);
            return 1;
        }
    }
    return 0;
}

void cg_hook_import(uintptr_t code, const char *name, void *replacement)
{
    dl_iterate_phdr(hook_if_it_holds_code, &(struct hook){code, name, replacement});
}
