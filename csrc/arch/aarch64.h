#pragma once

enum { CG_FP = 29, CG_LINK = 30, CG_SP = 31, CG_PC = 32, CG_REGISTER_COUNT = 33 };

#define CG_MODE_BITS 0
#define CG_STACK_ALIGNMENT 16
#define CG_MAX_ABOVE_RETURN_ADDRESS 1024 /* No limit exists; this is how far a guess looks. */

#define CG_REGISTER_NAMES                                                                          \
    "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 "   \
    "x25 x26 x27 x28 x29 x30 sp pc"
#define CG_CALLEE_SAVED UINT64_C(0x3ff80000) /* x19 to x29 */
#define CG_VECTOR_BYTES 512                  /* v0 to v31 */
#define CG_SYSCALL_ARGUMENTS {0, 1, 2, 3, 4, 5}

#define CG_RELOCATION_RELATIVE R_AARCH64_RELATIVE
#define CG_RELOCATION_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define CG_RELOCATION_GLOB_DAT R_AARCH64_GLOB_DAT

#define CG_CXX_HEADER_BYTES 80
#define CG_UNWIND_HEADER_BYTES 32
