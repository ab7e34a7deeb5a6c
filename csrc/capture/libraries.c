#include "capture/libraries.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "record/record.h"
#include "support/text.h"
#include "target/modules.h"
#include "target/safe_read.h"

enum { MAX_BUILD_ID = 64, MAX_NOTES = 64, MAX_CHUNKS = 8192, ROW_HEAD = 64 };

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

/* A row of the memory map starts START-END PERMISSIONS OFFSET. */
static void consider_mapping(const char *row, uintptr_t *file_start)
{
    uintptr_t start = cg_parse_number(&row, 16);
    row++;
    uintptr_t end = cg_parse_number(&row, 16);
    bool is_code = row[3] == 'x';
    row += 5;
    bool starts_file = cg_parse_number(&row, 16) == 0;
    if (is_code && !cg_add_module(*file_start, start, end) && starts_file)
        cg_add_module(start, start, end);
    *file_start = starts_file ? start : *file_start;
}

void cg_find_lost_libraries(void)
{
    static char chunk[4096], row[ROW_HEAD + 8];
    if (!cg_modules_are_damaged())
        return;
    size_t listed, found;
    cg_modules(&listed);
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    uintptr_t file_start = 0;
    size_t length = 0;
    ssize_t size;
    for (unsigned chunks = 0; chunks < MAX_CHUNKS && (size = read(maps, chunk, sizeof chunk)) > 0;
         chunks++) {
        for (const char *at = chunk; at < chunk + size; at++) {
            if (*at == '\n') {
                consider_mapping(row, &file_start);
                length = 0;
            } else if (length < ROW_HEAD) {
                row[length++] = *at;
            }
        }
    }
    close(maps);
    cg_modules(&found);
    if (found > listed) /* Else it only had a library that dlclose has just unmapped. */
        cg_record_problem("libraries", "the loader's list is damaged, so their order is not sure");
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
