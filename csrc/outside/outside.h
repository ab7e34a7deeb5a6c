/* The unwinder and the steps of the capture that read native state, built for another process or a
 * core file. cffi parses what follows the includes. One thread at a time may use it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Python supplies the memory, a page of 4,096 bytes at a time. A core file lacks some that the
 * process had. */
enum cg_page { CG_PAGE_UNMAPPED, CG_PAGE_MISSING, CG_PAGE_READ };
typedef enum cg_page cg_page_reader(uintptr_t address, char *page);

/* From the executable's r_debug, or 0, and from AT_PHDR, AT_PHNUM and AT_ENTRY. */
void cg_outside_begin(cg_page_reader *reader, uintptr_t link_map, uintptr_t headers,
                      unsigned header_count, uintptr_t entry_point);

/* For one that the loader's list may lack. */
_Bool cg_outside_add_module(uintptr_t elf_header, uintptr_t code_start, uintptr_t code_end);

/* Before any stack. They are 0 unless the C library is musl, whose code has no unwind tables. */
void cg_outside_locate_musl(uintptr_t abort, uintptr_t assert_fail, uintptr_t exit);

/* The process has run since, but has the same libraries. */
void cg_outside_forget_pages(void);

const char *cg_outside_register_names(void);

struct cg_outside_thread {
    uint64_t values[64], known; /* By DWARF's numbers. */
    _Bool is_thumb, has_vectors;
    char vectors[512];
};

/* Each gives entries of a raw record, which last until the next call. */
struct cg_outside_entries {
    const char *start;
    size_t size;
};
struct cg_outside_entries cg_outside_libraries(void);
struct cg_outside_entries cg_outside_stack(int id, const struct cg_outside_thread *thread,
                                           size_t detailed_frames);
struct cg_outside_entries cg_outside_exception(uintptr_t stack_pointer);

struct cg_outside_signal {
    int number, code, access;
    uintptr_t address;
};

/* If a handler raised this signal after another, change both to what that handler interrupted. */
void cg_outside_leave_handlers(struct cg_outside_thread *thread, struct cg_outside_signal *signal);

/* What the function returns, if that is a constant's address; else 0. */
uintptr_t cg_outside_constant_of(uintptr_t function);

/* These return 0, or a negated errno. */
int cg_outside_interrupt(int thread);
int cg_outside_get_registers(int thread, int set, char *content, size_t size);
int cg_outside_set_registers(int thread, int set, char *content, size_t size);

/* Whether a thread that is stopped in this system call goes on with it as if nothing had happened.
 */
_Bool cg_outside_restarts(long call);
