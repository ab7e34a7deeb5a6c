#include "capture/libraries.h"

#include <limits.h>
#include <string.h>

#include "record/record.h"
#include "support/safe_read.h"
#include "unwind/modules.h"

enum { MAX_BUILD_ID = 64, MAX_NOTES = 64 };

static uintptr_t aligned(uintptr_t offset, uintptr_t alignment)
{
    return (offset + alignment - 1) & -alignment;
}

static size_t read_build_id(const struct cg_module *module, char *id)
{
    ElfW(Phdr) segment;
    for (unsigned index = 0; cg_next_segment(module, PT_NOTE, &index, &segment);) {
        uintptr_t start = module->bias + segment.p_vaddr, alignment = segment.p_align == 8 ? 8 : 4;
        struct {
            ElfW(Nhdr) header;
            char name[4];
        } note;
        for (uintptr_t at = 0, count = 0;
             count < MAX_NOTES && at + sizeof note <= segment.p_memsz && CG_READ(note, start + at);
             count++) {
            size_t size = note.header.n_descsz;
            at = aligned(at + sizeof note.header + note.header.n_namesz, alignment);
            if (note.header.n_type == NT_GNU_BUILD_ID && memcmp(note.name, "GNU", 4) == 0)
                return size <= MAX_BUILD_ID && cg_read(id, start + at, size) ? size : 0;
            at = aligned(at + size, alignment);
        }
    }
    return 0;
}

void cg_capture_libraries(void)
{
    static char id_and_name[MAX_BUILD_ID + PATH_MAX];
    size_t count;
    const struct cg_module *module = cg_modules(&count);
    if (count == CG_MAX_MODULES)
        cg_record_problem("libraries", "there are more than can be listed");
    for (; count--; module++) {
        size_t id_size = read_build_id(module, id_and_name);
        size_t size = id_size + cg_read_string(id_and_name + id_size, PATH_MAX, module->name);
        CG_RECORD(CG_TAG_MODULE, id_and_name, size, module->bias, module->start, module->end,
                  module->dynamic, module->link_map, id_size);
    }
}
