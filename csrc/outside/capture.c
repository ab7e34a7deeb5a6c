#include <string.h>
#include <ucontext.h>

#include "arch/row.h"
#include "capture/exception.h"
#include "capture/libraries.h"
#include "capture/native_frames.h"
#include "outside/memory.h"
#include "record/record.h"
#include "target/modules.h"
#include "target/safe_read.h"
#include "unwind/unwind.h"

enum { MAX_SEARCHED_FRAMES = 128 };

void cg_outside_begin(cg_page_reader *reader, uintptr_t link_map, uintptr_t headers,
                      unsigned header_count, uintptr_t entry_point)
{
    uintptr_t words[CG_LINK_MAP_WORDS];
    size_t count;
    cg_read_through(reader);
    cg_unwind_afresh();
    for (size_t index = 0; index < CG_LINK_MAP_WORDS; index++)
        words[index] = cg_word_at(link_map + index * sizeof *words);
    cg_modules_start_at(&(struct cg_executable){link_map, headers, header_count, entry_point},
                        words);
    cg_modules(&count);
}

bool cg_outside_add_module(uintptr_t elf_header, uintptr_t code_start, uintptr_t code_end)
{
    return cg_add_module(elf_header, code_start, code_end);
}

void cg_outside_locate_musl(uintptr_t abort, uintptr_t assert_fail, uintptr_t exit)
{
#ifdef __x86_64__
    cg_arch_locate_musl((uintptr_t[]){abort, assert_fail, exit});
#else
    (void)abort, (void)assert_fail, (void)exit;
#endif
}

void cg_outside_forget_pages(void)
{
    cg_forget_pages();
}

const char *cg_outside_register_names(void)
{
    return CG_REGISTER_NAMES;
}

static struct cg_outside_entries entries(void)
{
    return (struct cg_outside_entries){cg_record_content(), cg_record_size()};
}

static struct cg_registers registers_of(const struct cg_outside_thread *thread)
{
    struct cg_registers registers = {.known = thread->known, .mode = thread->is_thumb};
    for (unsigned number = 0; number < CG_REGISTER_COUNT; number++)
        registers.value[number] = thread->values[number];
    return registers;
}

struct cg_outside_entries cg_outside_libraries(void)
{
    cg_begin_record();
    cg_capture_libraries();
    return entries();
}

struct cg_outside_entries cg_outside_stack(int id, const struct cg_outside_thread *thread,
                                           size_t detailed_frames)
{
    static struct cg_frame_list list;
    struct cg_registers registers = registers_of(thread);
    cg_begin_record();
    cg_list_native_frames(&registers, &list);
    cg_record_native_frames(id, &list);
    if (detailed_frames && detailed_frames <= CG_MAX_DETAILED_FRAMES)
        cg_record_frame_registers(id, &registers, detailed_frames,
                                  thread->has_vectors ? thread->vectors : NULL);
    return entries();
}

struct cg_outside_entries cg_outside_exception(uintptr_t stack_pointer)
{
    cg_begin_record();
    cg_capture_exception(stack_pointer);
    return entries();
}

/* The CPU's saved state must bear it out: without SA_SIGINFO, the frame's siginfo is left over. */
static bool read_fault(uintptr_t context, struct cg_outside_signal *signal)
{
    siginfo_t stored = {0}, info = {.si_signo = signal->number};
    CG_READ(stored, cg_arch_siginfo_of(context));
    bool is_borne_out = stored.si_code > 0 && stored.si_errno == 0;
    siginfo_t other = {.si_signo = stored.si_signo};
    if (is_borne_out && cg_arch_fault_of(context, &other) && other.si_addr == stored.si_addr)
        info = stored;
    else if (!cg_arch_fault_of(context, &info))
        return false;
    uintptr_t view = (uintptr_t)cg_view(context, sizeof(ucontext_t));
    *signal = (struct cg_outside_signal){info.si_signo, info.si_code,
                                         view ? cg_arch_access(view) : 0, (uintptr_t)info.si_addr};
    return true;
}

void cg_outside_leave_handlers(struct cg_outside_thread *thread, struct cg_outside_signal *signal)
{
    struct cg_registers top = registers_of(thread), interrupted = {0};
    struct cg_unwinder unwinder = cg_unwinder_at(&top);
    struct cg_frame frame;
    for (unsigned depth = 0;
         depth < MAX_SEARCHED_FRAMES && signal->code <= 0 && cg_next_frame(&unwinder, &frame);
         depth++) {
        if (!frame.signal_context || !cg_arch_read_context(&interrupted, frame.signal_context))
            continue;
        /* At the same instruction, it had raised the first signal itself too. */
        if (!read_fault(frame.signal_context, signal) &&
            interrupted.value[CG_PC] != top.value[CG_PC])
            continue;
        for (unsigned number = 0; number < CG_REGISTER_COUNT; number++)
            thread->values[number] = interrupted.value[number];
        thread->is_thumb = interrupted.mode;
        thread->has_vectors =
            cg_read(thread->vectors, cg_arch_vectors(frame.signal_context), CG_VECTOR_BYTES);
    }
}

uintptr_t cg_outside_constant_of(uintptr_t function)
{
    return cg_arch_getter_result(function, 0);
}
