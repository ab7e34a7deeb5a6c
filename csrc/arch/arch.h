/* What differs between CPUs. Each has a header and a source file here; setup.py picks the file. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#include "arch/x86_64.h"
#elif defined(__aarch64__)
#include "arch/aarch64.h"
#elif defined(__arm__)
#include "arch/arm.h"
#else
#error "crashguard does not support this CPU"
#endif

#define CG_REGISTER_BIT(number) (UINT64_C(1) << (number))

/* By DWARF's numbers. */
struct cg_registers {
    uintptr_t value[CG_REGISTER_COUNT];
    uint64_t known;
    uintptr_t mode;    /* The program counter's CG_MODE_BITS, which choose an instruction set. */
    uintptr_t context; /* The ucontext_t that they were read from, if they all are known. */
};

static inline bool cg_is_known(const struct cg_registers *registers, uint64_t number)
{
    return number < CG_REGISTER_COUNT && (registers->known & CG_REGISTER_BIT(number));
}

static inline void cg_set_register(struct cg_registers *registers, unsigned number, uintptr_t value)
{
    registers->value[number] = value;
    registers->known |= CG_REGISTER_BIT(number);
}

/* The si_code of a hardware fault, and of any other signal, whose own code was not passed on. */
enum { CG_UNKNOWN_FAULT = 127, CG_UNKNOWN_SOURCE = -127 };

enum cg_access { CG_ACCESS_UNKNOWN, CG_ACCESS_READ, CG_ACCESS_WRITE, CG_ACCESS_EXECUTE };
enum cg_call { CG_NO_CALL, CG_DIRECT_CALL, CG_INDIRECT_CALL };

/* `context` is the address of a ucontext_t. These read it directly, for any thread. */
uintptr_t cg_arch_stack_pointer(uintptr_t context);
uintptr_t cg_arch_program_counter(uintptr_t context);
enum cg_access cg_arch_access(uintptr_t context);

/* errno, pthread_self and every cancellation point follow the pointers that a thread's control
 * block (TCB) has to itself. Set them right for our own work, and then put any damage back. */
struct cg_tcb_damage {
    uintptr_t *block; /* Null if it was sound. */
    uintptr_t words[2];
};
struct cg_tcb_damage cg_arch_mend_tcb(void);
void cg_arch_unmend_tcb(const struct cg_tcb_damage *damage);

/* Make the system call that a seccomp filter has trapped fail with ENOSYS. */
void cg_arch_refuse_system_call(void *context);

/* The caller's registers, as they are when this returns. */
void cg_arch_own_registers(struct cg_registers *registers);

void cg_arch_call_on_stack(void (*function)(void), void *top);

/* The rest use safe reads. */
bool cg_arch_read_context(struct cg_registers *registers, uintptr_t context);

/* Where the context's CG_VECTOR_BYTES of floating-point registers lie, or 0. */
uintptr_t cg_arch_vectors(uintptr_t context);

/* If the frame is the trampoline that a signal handler returns to, the address of the interrupted
 * context; else 0. */
uintptr_t cg_arch_signal_context(const struct cg_registers *registers);

/* The hardware fault that the kernel built this context for, if it was one. The kernel fills in
 * siginfo only for handlers with SA_SIGINFO, so this may come from the saved CPU state. */
bool cg_arch_fault_of(uintptr_t context, siginfo_t *info);

/* Where siginfo lies in the signal frame of a handler with SA_SIGINFO. */
uintptr_t cg_arch_siginfo_of(uintptr_t context);

/* The instruction that ends at this return address, which has its mode bits. For a direct call,
 * `*target` gets the address that it calls. */
enum cg_call cg_arch_call_before(uintptr_t return_address, uintptr_t *target);

/* Whether a jump to the address in a register starts here. */
bool cg_arch_is_indirect_jump(uintptr_t address);

/* The address that a saved return address stands for, less any signature or mode bit. */
uintptr_t cg_arch_code_address(uintptr_t saved);

static inline void cg_return_to(struct cg_registers *registers, uintptr_t saved)
{
    cg_set_register(registers, CG_PC, cg_arch_code_address(saved));
    registers->mode = saved & CG_MODE_BITS;
}

/* The call that a frame is to return behind. */
static inline enum cg_call cg_call_of(const struct cg_registers *frame)
{
    uintptr_t target;
    return cg_arch_call_before(frame->value[CG_PC] | frame->mode, &target);
}

/* What a member function returns if it only returns a field or a constant's address; else 0. */
uintptr_t cg_arch_getter_result(uintptr_t function, uintptr_t object);
