/* The loaded libraries, read from the loader's list without its lock. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

enum { CG_MAX_MODULES = 8192, CG_LINK_MAP_WORDS = 162 };

struct cg_module {
    uintptr_t bias, start, end;
    uintptr_t code_start, code_end;
    uintptr_t name, dynamic, link_map;
    uintptr_t headers;
    unsigned header_count;
};

/* At install time: it takes the loader's lock. */
void cg_modules_prepare(void);

struct cg_executable {
    uintptr_t link_map, headers;
    unsigned header_count;
    uintptr_t entry_point;
};

/* The same for another process. `words` has CG_LINK_MAP_WORDS of its first link_map. */
void cg_modules_start_at(const struct cg_executable *executable, const uintptr_t *words);

uintptr_t cg_entry_point(void);

/* The list is read on first use after this. */
void cg_forget_modules(void);

/* In load order. */
const struct cg_module *cg_modules(size_t *count);
const struct cg_module *cg_module_with_code(uintptr_t address);

/* Whether the loader's list is broken, so that libraries may be missing. */
bool cg_modules_are_damaged(void);

/* Add the library whose ELF header is here, if it is not listed and this mapping holds its code. */
bool cg_add_module(uintptr_t elf_header, uintptr_t code_start, uintptr_t code_end);

/* The next program header of this type from `*index` on. */
bool cg_next_segment(const struct cg_module *module, uint32_t type, unsigned *index,
                     ElfW(Phdr) * segment);
