#pragma once

enum { CG_FP = 6, CG_SP = 7, CG_PC = 16, CG_REGISTER_COUNT = 17 };
enum { CG_LINK = CG_REGISTER_COUNT }; /* There is no link register. */

#define CG_MODE_BITS 0
#define CG_STACK_ALIGNMENT 8          /* At a call. */
#define CG_MAX_ABOVE_RETURN_ADDRESS 0 /* The bytes of a frame that may lie there. */

#define CG_REGISTER_NAMES "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip"
#define CG_CALLEE_SAVED UINT64_C(0xf048) /* rbx, rbp, r12 to r15 */
#define CG_VECTOR_BYTES 256              /* xmm0 to xmm15 */
#define CG_SYSCALL_ARGUMENTS {5, 4, 1, 10, 8, 9}

#define CG_RELOCATION_RELATIVE R_X86_64_RELATIVE
#define CG_RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define CG_RELOCATION_GLOB_DAT R_X86_64_GLOB_DAT

/* From the start of a __cxa_exception, which is its type, to its _Unwind_Exception. */
#define CG_CXX_HEADER_BYTES 80
#define CG_UNWIND_HEADER_BYTES 32
