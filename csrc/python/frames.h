/* The Python frames of every thread, read with no call that needs the GIL. */
#pragma once

#include "record/frame_list.h"

extern struct cg_frame_list cg_own_python_frames;

void cg_capture_own_python_frames(void);
void cg_capture_other_python_frames(void);
