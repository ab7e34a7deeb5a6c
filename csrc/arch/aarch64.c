#include "arch/arch.h"

#include <errno.h>
#include <string.h>
#include <ucontext.h>

#include "target/safe_read.h"

#define SYSTEM_CALL 0xd4000001u /* svc #0 */
#define RETURN 0xd65f03c0u
#define LANDING_PAD 0xd503245fu /* bti c */

/* The exception syndrome register, which the kernel adds to the context of a fault. */
enum { SYNDROME_MAGIC = 0x45535201, CLASS_SHIFT = 26 };
enum { INSTRUCTION_ABORT = 0x20, DATA_ABORT = 0x24 };
enum { WAS_WRITE = 1 << 6, WAS_CACHE_MAINTENANCE = 1 << 8 };
enum { STATUS_BITS = 0x3c, PERMISSION_FAULT = 0x0c };

static const mcontext_t *machine_of(uintptr_t context)
{
    return &((const ucontext_t *)context)->uc_mcontext;
}

static uint32_t instruction_at(uintptr_t address)
{
    uint32_t instruction;
    return address % 4 == 0 && CG_READ(instruction, address) ? instruction : 0;
}

static int64_t signed_field(uint32_t instruction, unsigned lowest, unsigned width)
{
    return (int32_t)(instruction << (32 - lowest - width)) >> (32 - width);
}

static uint64_t syndrome_of(const mcontext_t *machine)
{
    const uint8_t *records = (const uint8_t *)machine->__reserved;
    struct {
        uint32_t magic, size;
        uint64_t value;
    } record;
    for (size_t at = 0; at + sizeof record <= sizeof machine->__reserved; at += record.size) {
        memcpy(&record, records + at, sizeof record);
        if (record.magic == SYNDROME_MAGIC)
            return record.value;
        if (!record.size)
            break;
    }
    return 0;
}

uintptr_t cg_arch_stack_pointer(uintptr_t context)
{
    return machine_of(context)->sp;
}

uintptr_t cg_arch_program_counter(uintptr_t context)
{
    return machine_of(context)->pc;
}

/* The thread pointer is a register, and the C library works out the rest from it. */
struct cg_tcb_damage cg_arch_mend_tcb(void)
{
    return (struct cg_tcb_damage){0};
}

void cg_arch_unmend_tcb(const struct cg_tcb_damage *damage)
{
    (void)damage;
}

void cg_arch_refuse_system_call(void *context)
{
    ((ucontext_t *)context)->uc_mcontext.regs[0] = -ENOSYS;
}

enum cg_access cg_arch_access(uintptr_t context)
{
    uint64_t syndrome = syndrome_of(machine_of(context));
    switch ((uint32_t)syndrome >> CLASS_SHIFT) {
    case INSTRUCTION_ABORT:
        return CG_ACCESS_EXECUTE;
    case DATA_ABORT:
        return (syndrome & (WAS_WRITE | WAS_CACHE_MAINTENANCE)) == WAS_WRITE ? CG_ACCESS_WRITE
                                                                             : CG_ACCESS_READ;
    default:
        return CG_ACCESS_UNKNOWN;
    }
}

__asm__(".pushsection .text.cg_arch,\"ax\",@progbits\n"
        ".globl cg_arch_own_registers, cg_arch_call_on_stack\n"
        ".hidden cg_arch_own_registers, cg_arch_call_on_stack\n"
        ".balign 4\n"
        "cg_arch_own_registers:\n"
        "    stp x19, x20, [x0, #19*8]\n"
        "    stp x21, x22, [x0, #21*8]\n"
        "    stp x23, x24, [x0, #23*8]\n"
        "    stp x25, x26, [x0, #25*8]\n"
        "    stp x27, x28, [x0, #27*8]\n"
        "    str x29, [x0, #29*8]\n"
        "    mov x1, sp\n"
        "    stp x1, x30, [x0, #31*8]\n"
        "    mov x1, #0x3ff80000\n" /* known: the above */
        "    orr x1, x1, #0x180000000\n"
        "    str x1, [x0, #33*8]\n"
        "    ret\n"
        "cg_arch_call_on_stack:\n"
        "    stp x29, x30, [sp, #-16]!\n"
        "    mov x29, sp\n"
        "    mov sp, x1\n"
        "    blr x0\n"
        "    mov sp, x29\n"
        "    ldp x29, x30, [sp], #16\n"
        "    ret\n"
        ".popsection");

bool cg_arch_read_context(struct cg_registers *registers, uintptr_t context)
{
    uintptr_t view = (uintptr_t)cg_view(context, sizeof(ucontext_t));
    if (!view)
        return false;
    const mcontext_t *machine = machine_of(view);
    for (unsigned number = 0; number < CG_SP; number++)
        cg_set_register(registers, number, machine->regs[number]);
    cg_set_register(registers, CG_SP, machine->sp);
    cg_set_register(registers, CG_PC, machine->pc);
    registers->context = context;
    return true;
}

/* The kernel puts its fpsimd_context first. */
uintptr_t cg_arch_vectors(uintptr_t context)
{
    enum { MAGIC = 0x46508001, HEADER_BYTES = 16 };
    uintptr_t record = (uintptr_t)machine_of(context)->__reserved;
    uint32_t magic;
    return CG_READ(magic, record) && magic == MAGIC ? record + HEADER_BYTES : 0;
}

uintptr_t cg_arch_signal_context(const struct cg_registers *registers)
{
    uintptr_t pc = registers->value[CG_PC];
    bool matches = instruction_at(pc) == 0xd2801168 /* mov x8, #SYS_rt_sigreturn */ &&
                   instruction_at(pc + 4) == SYSTEM_CALL;
    return matches ? registers->value[CG_SP] + sizeof(siginfo_t) : 0;
}

uintptr_t cg_arch_siginfo_of(uintptr_t context)
{
    return context - sizeof(siginfo_t);
}

bool cg_arch_fault_of(uintptr_t context, siginfo_t *info)
{
    uintptr_t view = (uintptr_t)cg_view(context, sizeof(ucontext_t));
    if (!view)
        return false;
    const mcontext_t *machine = machine_of(view);
    /* A signal that was sent carries the thread's last fault, however old. Most arrive in a system
     * call. */
    if (instruction_at(machine->pc - 4) == SYSTEM_CALL ||
        instruction_at(machine->pc) == SYSTEM_CALL)
        return false;
    if (info->si_signo == SIGILL) { /* It has no syndrome, so only udf is certain. */
        info->si_code = ILL_ILLOPC;
        info->si_addr = (void *)machine->pc;
        return cg_readable(machine->pc, 4) && instruction_at(machine->pc) >> 16 == 0;
    }
    bool is_forbidden = (syndrome_of(machine) & STATUS_BITS) == PERMISSION_FAULT;
    info->si_code = is_forbidden ? SEGV_ACCERR : CG_UNKNOWN_FAULT;
    info->si_addr = (void *)machine->fault_address;
    return cg_arch_access(view) != CG_ACCESS_UNKNOWN &&
           (info->si_signo == SIGSEGV || info->si_signo == SIGBUS);
}

enum cg_call cg_arch_call_before(uintptr_t return_address, uintptr_t *target)
{
    uint32_t call = instruction_at(return_address - 4);
    *target = return_address - 4 + 4 * signed_field(call, 0, 26);
    if (call >> 26 == 0x25) /* bl */
        return cg_readable(*target, 4) ? CG_DIRECT_CALL : CG_NO_CALL;
    /* blr, and its forms that check a signature */
    return (call & 0xfefff000) == 0xd63f0000 ? CG_INDIRECT_CALL : CG_NO_CALL;
}

bool cg_arch_is_indirect_jump(uintptr_t address)
{
    return address % 4 == 0 && (instruction_at(address) & 0xfffffc1f) == 0xd61f0000; /* br */
}

uintptr_t cg_arch_code_address(uintptr_t saved)
{
    register uintptr_t link __asm__("x30") = saved;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, which a CPU that signs no pointers passes over. */
    return link;
}

uintptr_t cg_arch_getter_result(uintptr_t function, uintptr_t object)
{
    uintptr_t body = function + (instruction_at(function) == LANDING_PAD ? 4 : 0);
    uint32_t first = instruction_at(body), second = instruction_at(body + 4);
    if ((first & 0xffc003ff) == 0xf9400000 && second == RETURN) /* ldr x0, [x0, #N] */
        return cg_word_at(object + 8 * (first >> 10 & 0xfff));
    if ((first & 0x9f00001f) == 0x90000000 && (second & 0xffc003ff) == 0x91000000 &&
        instruction_at(body + 8) == RETURN) { /* adrp x0, PAGE; add x0, x0, #N */
        int64_t pages = 4 * signed_field(first, 5, 19) + (first >> 29 & 3);
        return (body & -(uintptr_t)4096) + 4096 * pages + (second >> 10 & 0xfff);
    }
    return 0;
}
