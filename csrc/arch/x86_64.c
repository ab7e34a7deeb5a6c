#include "arch/arch.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "target/safe_read.h"

enum { TRAP_DIVIDE = 0, TRAP_OPCODE = 6, TRAP_PROTECTION = 13, TRAP_PAGE = 14 };
enum { PAGE_PRESENT = 1, PAGE_WRITE = 2, PAGE_FETCH = 16 };
enum { KERNEL_UCONTEXT_BYTES = 304 }; /* The C library's type is longer. */

static const greg_t *saved_registers(uintptr_t context)
{
    return ((const ucontext_t *)context)->uc_mcontext.gregs;
}

uintptr_t cg_arch_stack_pointer(uintptr_t context)
{
    return saved_registers(context)[REG_RSP];
}

uintptr_t cg_arch_program_counter(uintptr_t context)
{
    return saved_registers(context)[REG_RIP];
}

/* The TLS ABI has the thread pointer at %fs:0. glibc's tcbhead_t has it again, as `self`. */
#ifdef __GLIBC__
enum { SELF_WORD = 2 };
#else
enum { SELF_WORD = 0 };
#endif

struct cg_tcb_damage cg_arch_mend_tcb(void)
{
    enum { ARCH_GET_FS = 0x1003 };
    uintptr_t *block = NULL;
    syscall(SYS_arch_prctl, ARCH_GET_FS, &block);
    if (!block || (block[0] == (uintptr_t)block && block[SELF_WORD] == (uintptr_t)block))
        return (struct cg_tcb_damage){0};
    struct cg_tcb_damage damage = {block, {block[0], block[SELF_WORD]}};
    block[0] = (uintptr_t)block;
    block[SELF_WORD] = (uintptr_t)block;
    return damage;
}

void cg_arch_unmend_tcb(const struct cg_tcb_damage *damage)
{
    if (damage->block) {
        damage->block[0] = damage->words[0];
        damage->block[SELF_WORD] = damage->words[1];
    }
}

void cg_arch_refuse_system_call(void *context)
{
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = -ENOSYS;
}

enum cg_access cg_arch_access(uintptr_t context)
{
    const greg_t *saved = saved_registers(context);
    if (saved[REG_TRAPNO] != TRAP_PAGE)
        return CG_ACCESS_UNKNOWN;
    if (saved[REG_ERR] & PAGE_FETCH)
        return CG_ACCESS_EXECUTE;
    return saved[REG_ERR] & PAGE_WRITE ? CG_ACCESS_WRITE : CG_ACCESS_READ;
}

__asm__(".pushsection .text.cg_arch,\"ax\",@progbits\n"
        ".globl cg_arch_own_registers, cg_arch_call_on_stack\n"
        ".hidden cg_arch_own_registers, cg_arch_call_on_stack\n"
        "cg_arch_own_registers:\n"
        "    mov %rbx, 3*8(%rdi)\n"
        "    mov %rbp, 6*8(%rdi)\n"
        "    lea 8(%rsp), %rax\n"
        "    mov %rax, 7*8(%rdi)\n"
        "    mov %r12, 12*8(%rdi)\n"
        "    mov %r13, 13*8(%rdi)\n"
        "    mov %r14, 14*8(%rdi)\n"
        "    mov %r15, 15*8(%rdi)\n"
        "    mov (%rsp), %rax\n"
        "    mov %rax, 16*8(%rdi)\n"
        "    movq $0x1f0c8, 17*8(%rdi)\n" /* known: the above */
        "    ret\n"
        "cg_arch_call_on_stack:\n"
        "    push %rbp\n"
        "    mov %rsp, %rbp\n"
        "    mov %rsi, %rsp\n"
        "    call *%rdi\n"
        "    leave\n"
        "    ret\n"
        ".popsection");

bool cg_arch_read_context(struct cg_registers *registers, uintptr_t context)
{
    static const int places[CG_REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    uintptr_t view = (uintptr_t)cg_view(context, KERNEL_UCONTEXT_BYTES);
    if (!view)
        return false;
    for (unsigned number = 0; number < CG_REGISTER_COUNT; number++)
        cg_set_register(registers, number, saved_registers(view)[places[number]]);
    registers->context = context;
    return true;
}

uintptr_t cg_arch_vectors(uintptr_t context)
{
    enum { XMM_IN_FXSAVE = 160 };
    uintptr_t state = cg_word_at(context + offsetof(ucontext_t, uc_mcontext.fpregs));
    return state ? state + XMM_IN_FXSAVE : 0;
}

uintptr_t cg_arch_signal_context(const struct cg_registers *registers)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t trampoline[] = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05};
    uint8_t code[sizeof trampoline];
    bool matches = CG_READ(code, registers->value[CG_PC]) && !memcmp(code, trampoline, sizeof code);
    return matches ? registers->value[CG_SP] : 0;
}

uintptr_t cg_arch_siginfo_of(uintptr_t context)
{
    return context + KERNEL_UCONTEXT_BYTES;
}

static bool is_division(uintptr_t instruction)
{
    uint8_t code[4];
    if (!CG_READ(code, instruction))
        return false;
    const uint8_t *opcode = code + (code[0] == 0x66);
    opcode += (*opcode & 0xf0) == 0x40; /* REX */
    return (opcode[0] & 0xfe) == 0xf6 && (opcode[1] >> 3 & 7) >= 6;
}

bool cg_arch_fault_of(uintptr_t context, siginfo_t *info)
{
    uintptr_t view = (uintptr_t)cg_view(context, KERNEL_UCONTEXT_BYTES);
    if (!view)
        return false;
    const greg_t *saved = saved_registers(view);
    /* A signal that was sent carries the thread's last trap, however old. Most arrive in a system
     * call, which leaves the address after it in rcx. */
    if ((uintptr_t)(saved[REG_RCX] - saved[REG_RIP]) <= 2 && saved[REG_RIP])
        return false;
    switch (saved[REG_TRAPNO]) {
    case TRAP_PAGE:
        /* A page that is mapped but forbidden may not be present either, so the code is unknown
         * unless it was. */
        info->si_code = saved[REG_ERR] & PAGE_PRESENT ? SEGV_ACCERR : CG_UNKNOWN_FAULT;
        info->si_addr = (void *)saved[REG_CR2];
        return info->si_signo == SIGSEGV || info->si_signo == SIGBUS;
    case TRAP_PROTECTION:
        info->si_code = SI_KERNEL;
        info->si_addr = NULL;
        return info->si_signo == SIGSEGV;
    case TRAP_OPCODE:
        info->si_code = ILL_ILLOPN;
        info->si_addr = (void *)saved[REG_RIP];
        return info->si_signo == SIGILL;
    case TRAP_DIVIDE:
        info->si_code = FPE_INTDIV;
        info->si_addr = (void *)saved[REG_RIP];
        return info->si_signo == SIGFPE && is_division(saved[REG_RIP]);
    default:
        return false;
    }
}

/* The length of the instruction FF /2, from its ModRM and SIB bytes. */
static unsigned indirect_call_length(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6, base = modrm & 7;
    if (mode == 3)
        return 2;
    bool has_sib = base == 4;
    bool absolute = mode == 0 && (has_sib ? sib & 7 : base) == 5;
    return 2 + has_sib + (mode == 2 || absolute ? 4 : mode);
}

enum cg_call cg_arch_call_before(uintptr_t return_address, uintptr_t *target)
{
    enum { LONGEST = 7 };
    uint8_t code[LONGEST + 1] = {0};
    if (!cg_read(code, return_address - LONGEST, LONGEST))
        return CG_NO_CALL;
    int32_t distance;
    memcpy(&distance, code + LONGEST - 4, sizeof distance);
    *target = return_address + distance;
    if (code[LONGEST - 5] == 0xe8 && cg_readable(*target, 1))
        return CG_DIRECT_CALL;
    for (unsigned length = 2; length <= LONGEST; length++) {
        const uint8_t *call = code + LONGEST - length;
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 &&
            indirect_call_length(call[1], call[2]) == length)
            return CG_INDIRECT_CALL;
    }
    return CG_NO_CALL;
}

bool cg_arch_is_indirect_jump(uintptr_t address)
{
    uint8_t code[2]; /* After any prefix. */
    return CG_READ(code, address) && code[0] == 0xff && (code[1] & 0xf8) == 0xe0;
}

uintptr_t cg_arch_code_address(uintptr_t saved)
{
    return saved;
}

uintptr_t cg_arch_getter_result(uintptr_t function, uintptr_t object)
{
    uint8_t code[12];
    if (!CG_READ(code, function))
        return 0;
    size_t skipped = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4; /* endbr64 */
    const uint8_t *body = code + skipped;
    int32_t distance;
    memcpy(&distance, body + 3, sizeof distance);
    if (!memcmp(body, "\x48\x8b\x47", 3) && body[4] == 0xc3) /* mov N(%rdi), %rax; ret */
        return cg_word_at(object + (int8_t)body[3]);
    if (!memcmp(body, "\x48\x8b\x87", 3) && body[7] == 0xc3) /* the same, with a far field */
        return cg_word_at(object + distance);
    if (!memcmp(body, "\x48\x8d\x05", 3) && body[7] == 0xc3) /* lea N(%rip), %rax; ret */
        return function + skipped + 7 + distance;
    return 0;
}
