#include "capture/stacks.h"

#include "capture/threads.h"
#include "incident.h"
#include "record/record.h"
#include "report/helper.h"
#include "support/system.h"
#include "unwind/unwind.h"

struct cg_frame_list cg_own_native_frames;

static void record_thread(const struct cg_thread *thread, bool is_still,
                          const struct cg_registers *registers)
{
    enum { HEAD = 5 };
    uint64_t words[HEAD + CG_REGISTER_COUNT] = {thread->id, thread->ident, is_still, thread->fault,
                                                registers->known};
    char name[32];
    for (unsigned number = 0; number < CG_REGISTER_COUNT; number++)
        words[HEAD + number] = registers->value[number];
    size_t length = cg_read_thread_file(thread->id, "comm", name, sizeof name);
    cg_record(CG_TAG_THREAD, words, CG_COUNT(words), name, length ? length - 1 : 0);
}

static void record_frames(pid_t thread, const struct cg_registers *registers,
                          struct cg_frame_list *list)
{
    struct cg_unwinder unwinder = cg_unwinder_at(registers);
    struct cg_frame frame;
    for (list->depth = 0; list->depth < CG_MAX_DEPTH && cg_next_frame(&unwinder, &frame);) {
        unsigned flags = frame.trust | (frame.signal_context ? CG_SIGNAL_FRAME : 0) |
                         (frame.is_smashed ? CG_SMASHED_FRAME : 0) |
                         (frame.is_by_code ? CG_FOUND_BY_CODE : 0);
        cg_keep_frame(list, (struct cg_kept_frame){frame.pc, frame.sp, frame.function, flags});
    }
    size_t kept = cg_close_frame_list(list);
    CG_RECORD(CG_TAG_NATIVE_FRAMES, list->frames, kept * sizeof *list->frames, thread,
              list->depth - kept, CG_KEPT_AT_EACH_END);
    if (list->depth == CG_MAX_DEPTH)
        cg_record_problem("native frames", "a stack is deeper than can be followed");
}

void cg_capture_own_registers(void)
{
    struct cg_thread self = {.id = cg_incident.thread, .ident = cg_incident.ident};
    record_thread(&self, true, &cg_incident.registers);
}

void cg_capture_own_stack(void)
{
    record_frames(cg_incident.thread, &cg_incident.registers, &cg_own_native_frames);
}

void cg_capture_other_stacks(void)
{
    static struct cg_frame_list list;
    size_t count;
    for (const struct cg_thread *thread = cg_other_threads(&count); count--; thread++) {
        struct cg_registers registers = {0};
        bool is_still = cg_arch_read_context(&registers, thread->context);
        if (!is_still && !cg_is_emulated()) /* /proc would give the emulator's own registers. */
            cg_registers_while_blocked(thread->id, &registers);
        record_thread(thread, is_still, &registers);
        record_frames(thread->id, &registers, &list);
    }
}
