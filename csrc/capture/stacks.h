/* Registers and native frames. */
#pragma once

#include "record/frame_list.h"

extern struct cg_frame_list cg_own_native_frames;

void cg_capture_own_registers(void);
void cg_capture_own_stack(void);
void cg_capture_other_stacks(void);
