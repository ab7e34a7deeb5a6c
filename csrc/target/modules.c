#include "target/modules.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>

#include "target/safe_read.h"

enum { MAX_HEADERS = 256 };

static uintptr_t first_link_map, entry_point;

/* Where the loader's private part of a link_map keeps the program headers and their count, or 0.
 * patchelf moves the headers, so the ELF header alone does not always lead to them. */
static size_t headers_field, count_field;

static struct cg_module modules[CG_MAX_MODULES];
static size_t module_count;
static bool listed, is_damaged;

void cg_modules_start_at(const struct cg_executable *executable, const uintptr_t *words)
{
    first_link_map = executable->link_map;
    entry_point = executable->entry_point;
    headers_field = count_field = 0;
    for (size_t at = 0; first_link_map && at + 2 < CG_LINK_MAP_WORDS; at++) {
        /* Valgrind prints a warning for each probe. */
        uintptr_t last = first_link_map + (at + 2) * sizeof *words;
        if (last % CG_SMALLEST_PAGE == 0 && !cg_probe(last))
            break;
        if (words[at] != executable->headers)
            continue;
        /* musl has the count next; glibc has the entry point between. */
        for (size_t count_at = at + 1; count_at <= at + 2; count_at++) {
            if ((uint16_t)words[count_at] == executable->header_count) {
                headers_field = at * sizeof *words;
                count_field = count_at * sizeof *words;
            }
        }
        break;
    }
}

/* The first library that the loader shows is the executable. */
static int start_at_first(struct dl_phdr_info *info, size_t size, void *link_map)
{
    (void)size;
    struct cg_executable executable = {(uintptr_t)link_map, (uintptr_t)info->dlpi_phdr,
                                       info->dlpi_phnum, getauxval(AT_ENTRY)};
    cg_modules_start_at(&executable, link_map);
    return 1;
}

void cg_modules_prepare(void)
{
    struct link_map *executable;
    void *handle = dlopen(NULL, RTLD_LAZY);
    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &executable) == 0)
        dl_iterate_phdr(start_at_first, executable);
}

uintptr_t cg_entry_point(void)
{
    return entry_point;
}

bool cg_next_segment(const struct cg_module *module, uint32_t type, unsigned *index,
                     ElfW(Phdr) * segment)
{
    while (*index < module->header_count && *index < MAX_HEADERS) {
        if (!CG_READ(*segment, module->headers + (*index)++ * sizeof *segment))
            return false;
        if (segment->p_type == type)
            return true;
    }
    return false;
}

static void take_headers_from(struct cg_module *module, uintptr_t elf_header)
{
    ElfW(Ehdr) elf;
    if (CG_READ(elf, elf_header) && memcmp(elf.e_ident, ELFMAG, SELFMAG) == 0) {
        module->headers = elf_header + elf.e_phoff;
        module->header_count = elf.e_phnum;
    }
}

static void find_headers(struct cg_module *module)
{
    if (headers_field) {
        module->headers = cg_word_at(module->link_map + headers_field);
        module->header_count = (uint16_t)cg_word_at(module->link_map + count_field);
    } else {
        take_headers_from(module, module->bias);
    }
}

static void widen(uintptr_t *start, uintptr_t *end, uintptr_t from, size_t size)
{
    if (*end == 0 || from < *start)
        *start = from;
    if (from + size > *end)
        *end = from + size;
}

static void measure(struct cg_module *module)
{
    ElfW(Phdr) segment;
    for (unsigned index = 0; cg_next_segment(module, PT_LOAD, &index, &segment);) {
        uintptr_t from = module->bias + segment.p_vaddr;
        widen(&module->start, &module->end, from, segment.p_memsz);
        if (segment.p_flags & PF_X)
            widen(&module->code_start, &module->code_end, from, segment.p_memsz);
    }
}

static void list_modules(void)
{
    struct link_map link;
    uintptr_t at = first_link_map, previous = 0;
    for (size_t count = 0; count < CG_MAX_MODULES && CG_READ(link, at);
         count++, at = (uintptr_t)link.l_next) {
        struct cg_module module = {
            .bias = link.l_addr,
            .name = (uintptr_t)link.l_name,
            .dynamic = (uintptr_t)link.l_ld,
            .link_map = at,
        };
        find_headers(&module);
        measure(&module);
        /* The entries of libraries that were loaded later lie in the heap, in reach of an overrun.
         */
        bool is_linked = (uintptr_t)link.l_prev == previous;
        bool is_whole = module.start <= module.dynamic && module.dynamic < module.end;
        /* If a library's file was cut short, its headers cannot be read though its entry is sound.
         */
        if (is_whole || (is_linked && !module.end && !cg_readable(module.bias, 1)))
            modules[module_count++] = module;
        is_damaged |= !is_linked || !is_whole;
        previous = at;
    }
    is_damaged |= at != 0;
}

bool cg_modules_are_damaged(void)
{
    size_t count;
    cg_modules(&count);
    return is_damaged;
}

bool cg_add_module(uintptr_t elf_header, uintptr_t code_start, uintptr_t code_end)
{
    struct cg_module module = {0};
    ElfW(Phdr) first, dynamic;
    take_headers_from(&module, elf_header);
    if (!cg_next_segment(&module, PT_LOAD, &(unsigned){0}, &first))
        return false;
    module.bias = elf_header - (first.p_vaddr - first.p_offset);
    measure(&module);
    bool is_dynamic = cg_next_segment(&module, PT_DYNAMIC, &(unsigned){0}, &dynamic);
    /* A static executable lies where it was linked. */
    if (module.code_start >= code_end || module.code_end <= code_start ||
        module_count == CG_MAX_MODULES || cg_module_with_code(module.code_start) ||
        (!is_dynamic && module.bias))
        return false;
    module.dynamic = is_dynamic ? module.bias + dynamic.p_vaddr : 0;
    modules[module_count++] = module;
    return true;
}

void cg_forget_modules(void)
{
    listed = is_damaged = false;
    module_count = 0;
}

const struct cg_module *cg_modules(size_t *count)
{
    if (!listed) {
        listed = true; /* First, so that a fault on the way keeps the modules before it. */
        list_modules();
    }
    *count = module_count;
    return modules;
}

const struct cg_module *cg_module_with_code(uintptr_t address)
{
    size_t count;
    for (const struct cg_module *module = cg_modules(&count); count--; module++)
        if (module->code_start <= address && address < module->code_end)
            return module;
    return NULL;
}
