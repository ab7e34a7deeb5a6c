#include "arch/arch.h"

#include <errno.h>
#include <string.h>
#include <ucontext.h>

#include "arch/arm_decode.h"
#include "arch/arm_exidx.h"
#include "arch/arm_flow.h"
#include "target/modules.h"
#include "target/safe_read.h"

#ifdef __ARMEB__
#error "crashguard does not support big-endian CPUs"
#endif

enum { THUMB_STATE = 1 << 5, TRAP_UNDEFINED = 6, TRAP_PAGE = 14, WAS_WRITE = 1 << 11 };
enum { EXIT = 1, SIGRETURN = 119, RT_SIGRETURN = 173, THUMB_SYSTEM_CALL = 0xdf00 };
enum { START_UP_BYTES = 64 };

static const mcontext_t *machine_of(uintptr_t context)
{
    return &((const ucontext_t *)context)->uc_mcontext;
}

static uintptr_t view_of(uintptr_t context)
{
    return (uintptr_t)cg_view(context, offsetof(ucontext_t, uc_mcontext) + sizeof(mcontext_t));
}

static bool is_system_call(uintptr_t address)
{
    return address & 1 ? cg_halfword_at(address) == THUMB_SYSTEM_CALL
                       : cg_word_at(address) >> 24 == 0xef;
}

/* N, if the code is "mov r7, #N; svc"; else 0. */
static unsigned system_call_at(uintptr_t address)
{
    uint32_t first = cg_halfword_at(address), second = cg_halfword_at(address + 2);
    if (address & 1 && first >> 8 == 0x27 && is_system_call(address + 2))
        return first & 0xff;
    if (!is_system_call(address + 4))
        return 0;
    if (address & 1)
        return first == 0xf04f && second >> 8 == 0x07 ? second & 0xff : 0;
    return second == 0xe3a0 && first >> 8 == 0x70 ? first & 0xff : 0;
}

uintptr_t cg_arch_stack_pointer(uintptr_t context)
{
    return machine_of(context)->arm_sp;
}

uintptr_t cg_arch_program_counter(uintptr_t context)
{
    return machine_of(context)->arm_pc;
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
    ((ucontext_t *)context)->uc_mcontext.arm_r0 = -ENOSYS;
}

enum cg_access cg_arch_access(uintptr_t context)
{
    const mcontext_t *machine = machine_of(context);
    /* A 64-bit kernel gives a 32-bit process no trap number. */
    if (machine->trap_no ? machine->trap_no != TRAP_PAGE
                         : !machine->fault_address && !machine->error_code)
        return CG_ACCESS_UNKNOWN;
    if (machine->error_code & WAS_WRITE)
        return CG_ACCESS_WRITE;
    return machine->fault_address == machine->arm_pc ? CG_ACCESS_EXECUTE : CG_ACCESS_READ;
}

/* These instructions exist in both sets, so they are in whichever the compiler writes. */
__attribute__((naked)) void
cg_arch_own_registers(__attribute__((unused)) struct cg_registers *registers)
{
    __asm__("add r1, r0, #4*4\n"
            "stm r1, {r4-r11}\n"
            "str sp, [r0, #13*4]\n"
            "bic r1, lr, #1\n"
            "str r1, [r0, #15*4]\n"
            "mov r1, #0x0ff0\n" /* known: the above */
            "orr r1, r1, #0xa000\n"
            "str r1, [r0, #16*4]\n"
            "and r1, lr, #1\n"
            "str r1, [r0, #18*4]\n"
            "bx lr");
}

__attribute__((naked)) void cg_arch_call_on_stack(__attribute__((unused)) void (*function)(void),
                                                  __attribute__((unused)) void *top)
{
    __asm__("push {r4, lr}\n"
            "mov r4, sp\n"
            "mov sp, r1\n"
            "blx r0\n"
            "mov sp, r4\n"
            "pop {r4, pc}");
}

bool cg_arch_read_context(struct cg_registers *registers, uintptr_t context)
{
    uintptr_t view = view_of(context);
    if (!view)
        return false;
    memcpy(registers->value, (const char *)machine_of(view) + offsetof(mcontext_t, arm_r0),
           sizeof registers->value);
    registers->known = CG_REGISTER_BIT(CG_REGISTER_COUNT) - 1;
    registers->mode = (machine_of(view)->arm_cpsr & THUMB_STATE) != 0;
    registers->context = context;
    return true;
}

/* The kernel's vfp_sigframe. */
uintptr_t cg_arch_vectors(uintptr_t context)
{
    enum { MAGIC = 0x56465001, HEADER_BYTES = 8 };
    uintptr_t record = (uintptr_t)((const ucontext_t *)context)->uc_regspace;
    return cg_word_at(record) == MAGIC ? record + HEADER_BYTES : 0;
}

uintptr_t cg_arch_signal_context(const struct cg_registers *registers)
{
    unsigned call = system_call_at(registers->value[CG_PC] | registers->mode);
    if (call != SIGRETURN && call != RT_SIGRETURN)
        return 0;
    return registers->value[CG_SP] + (call == RT_SIGRETURN ? sizeof(siginfo_t) : 0);
}

uintptr_t cg_arch_siginfo_of(uintptr_t context)
{
    return context - sizeof(siginfo_t);
}

bool cg_arch_fault_of(uintptr_t context, siginfo_t *info)
{
    struct cg_registers registers = {0};
    if (!cg_arch_read_context(&registers, context))
        return false;
    /* A signal that was sent carries the thread's last trap, however old. Most arrive in a system
     * call. */
    uintptr_t pc = registers.value[CG_PC] | registers.mode, view = view_of(context);
    if (is_system_call(pc) || is_system_call(pc - (registers.mode ? 2 : 4)))
        return false;
    if (info->si_signo == SIGILL) {
        info->si_code = ILL_ILLOPC;
        info->si_addr = (void *)registers.value[CG_PC];
        return machine_of(view)->trap_no == TRAP_UNDEFINED;
    }
    info->si_code = CG_UNKNOWN_FAULT;
    info->si_addr = (void *)machine_of(view)->fault_address;
    return cg_arch_access(view) != CG_ACCESS_UNKNOWN &&
           (info->si_signo == SIGSEGV || info->si_signo == SIGBUS);
}

enum cg_call cg_arch_call_before(uintptr_t return_address, uintptr_t *target)
{
    for (unsigned size = 4; size >= (return_address & 1 ? 2 : 4); size -= 2) {
        struct cg_instruction call = cg_decode(return_address - size);
        *target = cg_arch_code_address(call.target);
        if (call.size == size && call.operation == CG_CALL && cg_readable(*target, 2))
            return CG_DIRECT_CALL;
        if (call.size == size && call.operation == CG_CALL_REGISTER)
            return CG_INDIRECT_CALL;
    }
    return CG_NO_CALL;
}

bool cg_arch_is_indirect_jump(uintptr_t address)
{
    (void)address; /* No table here tells which function holds it. */
    return false;
}

uintptr_t cg_arch_code_address(uintptr_t saved)
{
    return saved & ~(uintptr_t)CG_MODE_BITS;
}

/* No table marks the first frame of a process, or that of a thread, which exits as it is returned
 * to. */
static bool is_outermost(uintptr_t address)
{
    return address - cg_entry_point() < START_UP_BYTES || system_call_at(address) == EXIT;
}

bool cg_arch_row(uintptr_t address, bool is_exact, struct cg_row *row)
{
    /* /proc does not tell in which instruction set a thread waits. */
    if (is_exact && is_system_call((address | 1) - 2))
        address |= 1;
    if (!is_exact && is_outermost(address)) {
        *row = (struct cg_row){.return_column = CG_LINK, .rules[CG_LINK] = CG_UNDEFINED};
        return true;
    }
    uintptr_t inside = cg_arch_code_address(address) - !is_exact;
    return (!is_exact && cg_row_by_exidx(inside, row)) ||
           cg_row_by_epilogue(address, is_exact, row) ||
           (is_exact && cg_row_by_exidx(inside, row)) || cg_row_by_prologue(address, is_exact, row);
}

uintptr_t cg_arch_getter_result(uintptr_t function, uintptr_t object)
{
    uint32_t first = cg_word_at(cg_arch_code_address(function));
    uintptr_t body = cg_arch_code_address(function);
    if (function & 1) {
        if ((first & 0xfffff83f) == 0x47706800) /* ldr r0, [r0, #N]; bx lr */
            return cg_word_at(object + 4 * (first >> 6 & 31));
        if ((first & 0xffffff00) == 0x44784800 &&
            cg_halfword_at(body + 4) == 0x4770) /* ldr r0, =N; add r0, pc; bx lr */
            return body + 6 + cg_word_at(((body + 4) & ~3u) + 4 * (first & 0xff));
    } else {
        uint32_t second = cg_word_at(body + 4), offset = first & 0xfff;
        if (first >> 12 == 0xe5900 && second == 0xe12fff1e)
            return cg_word_at(object + offset);
        if (first >> 12 == 0xe59f0 && second == 0xe08f0000 && cg_word_at(body + 8) == 0xe12fff1e)
            return body + 12 + cg_word_at(body + 8 + offset);
    }
    return 0;
}
