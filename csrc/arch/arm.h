#pragma once

/* The frame pointer is that of ARM code. Thumb code uses r7, if any. */
enum { CG_FP = 11, CG_SP = 13, CG_LINK = 14, CG_PC = 15, CG_REGISTER_COUNT = 16 };

#define CG_MODE_BITS 1 /* Set for Thumb code. */
#define CG_STACK_ALIGNMENT 4
#define CG_MAX_ABOVE_RETURN_ADDRESS 16 /* Arguments that came in registers. */

#define CG_REGISTER_NAMES "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc"
#define CG_CALLEE_SAVED UINT64_C(0x0ff0) /* r4 to r11 */
#define CG_VECTOR_BYTES 256              /* d0 to d31 */
#define CG_SYSCALL_ARGUMENTS {0, 1, 2, 3, 4, 5}

#define CG_RELOCATION_RELATIVE R_ARM_RELATIVE
#define CG_RELOCATION_JUMP_SLOT R_ARM_JUMP_SLOT
#define CG_RELOCATION_GLOB_DAT R_ARM_GLOB_DAT

#define CG_CXX_HEADER_BYTES 32
#define CG_UNWIND_HEADER_BYTES 88
