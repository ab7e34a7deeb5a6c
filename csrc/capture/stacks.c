#include "capture/stacks.h"

#include "capture/native_frames.h"
#include "incident/helper.h"
#include "incident/incident.h"
#include "incident/roll_call.h"
#include "record/record.h"
#include "support/system.h"
#include "target/safe_read.h"
#include "unwind/unwind.h"

enum { MAX_SIGHTINGS = 20 };
/* Registers are kept for so many frames of so many other threads. */
enum { OTHER_DETAILED_FRAMES = 16, MAX_DETAILED_THREADS = 32 };

/* For all threads together, to wait until those that are running block again. */
#define PATIENCE (20 * CG_MILLISECOND)
#define NAP (CG_MILLISECOND / 4)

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
    size_t length = cg_read_task_file(thread->id, "comm", name, sizeof name);
    cg_record(CG_TAG_THREAD, words, CG_COUNT(words), name, length ? length - 1 : 0);
}

static void record_frame_registers(pid_t thread, const struct cg_registers *registers, size_t most)
{
    bool has_context =
        registers->context && registers->known == CG_REGISTER_BIT(CG_REGISTER_COUNT) - 1;
    uintptr_t vectors = has_context ? cg_arch_vectors(registers->context) : 0;
    cg_record_frame_registers(thread, registers, most, cg_view(vectors, CG_VECTOR_BYTES));
}

void cg_capture_own_registers(void)
{
    struct cg_thread self = {.id = cg_incident.thread, .ident = cg_incident.ident};
    record_thread(&self, true, &cg_incident.registers);
}

void cg_capture_own_stack(void)
{
    cg_list_native_frames(&cg_incident.registers, &cg_own_native_frames);
    cg_record_native_frames(cg_incident.thread, &cg_own_native_frames);
    record_frame_registers(cg_incident.thread, &cg_incident.registers, CG_MAX_DETAILED_FRAMES);
}

/* A thread that is blocked may wake while its stack is read. Its callers are then only a guess. */
static struct cg_sighting list_frames_of_blocked(const struct cg_thread *thread,
                                                 struct cg_frame_list *list, int64_t *patience)
{
    struct cg_sighting sighting = thread->sighting, fresh = sighting;
    list->depth = 0;
    for (unsigned count = 0; count < MAX_SIGHTINGS; count++, fresh = cg_sight(thread->id)) {
        if (fresh.state == CG_TASK_BLOCKED) {
            sighting = fresh;
            struct cg_registers registers = cg_sighted_registers(&sighting);
            cg_list_native_frames(&registers, list);
            if (!cg_has_run_since(thread->id, &sighting))
                return sighting;
        } else if (count && fresh.state == CG_TASK_RUNNING && (*patience -= NAP) > 0) {
            cg_sleep(NAP);
        } else if (count) {
            sighting = sighting.state == CG_TASK_BLOCKED ? sighting : fresh;
            break;
        }
    }
    for (size_t index = 1; index < list->depth && index < CG_COUNT(list->frames); index++)
        list->frames[index].detail = CG_TRUST_SCAN;
    return sighting;
}

void cg_capture_other_stacks(void)
{
    static struct cg_frame_list list;
    bool is_any_hidden = false;
    int64_t patience = PATIENCE;
    size_t count, detailed = 0;
    const struct cg_thread *thread = cg_other_threads(&count);
    if (!thread)
        cg_record_problem("threads", "/proc does not list them");
    if (count == CG_MAX_THREADS)
        cg_record_problem("threads", "there are more than can be listed");
    for (; thread && count--; thread++) {
        struct cg_registers registers = {0};
        bool is_still = cg_arch_read_context(&registers, thread->context);
        if (is_still || cg_is_emulated()) { /* /proc would give the emulator's own registers. */
            cg_list_native_frames(&registers, &list);
        } else {
            struct cg_sighting sighting = list_frames_of_blocked(thread, &list, &patience);
            registers = cg_sighted_registers(&sighting);
            is_any_hidden |= sighting.state == CG_TASK_HIDDEN;
        }
        record_thread(thread, is_still, &registers);
        cg_record_native_frames(thread->id, &list);
        if (is_still && detailed++ < MAX_DETAILED_THREADS)
            record_frame_registers(thread->id, &registers, OTHER_DETAILED_FRAMES);
    }
    if (is_any_hidden)
        cg_record_problem(
            "native frames",
            "those of waiting threads are missing: /proc/PID/task/N/syscall cannot be "
            "read, as under gVisor or in a process that is not dumpable");
}
