/* Start the Python half on a record, and wait for it. For the helper alone. */
#pragma once

#include <stdint.h>

#include "capture/capture.h"

enum cg_reporter_result { CG_REPORTED, CG_NO_REPORTER, CG_REPORTER_FAILED, CG_REPORTER_LATE };

enum cg_reporter_result cg_run_reporter(struct cg_record_files files, int64_t deadline);
