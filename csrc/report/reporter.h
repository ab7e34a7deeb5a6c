/* Start the Python half on a record, and wait for it. For the helper alone. */
#pragma once

#include <stdint.h>

enum cg_reporter_result {
    /* The reporter's own verdicts. */
    CG_ONLY_PRINTED,
    CG_REPORTED,
    CG_REPORTED_IN_HASTE, /* The raw record can give more later. */

    CG_NO_REPORTER,
    CG_REPORTER_FAILED,
    CG_REPORTER_LATE,
    CG_REPORTERS_BUSY,
};

enum cg_reporter_result cg_run_reporter(int64_t deadline);
