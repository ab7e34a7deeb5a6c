#include "report/storer.h"

#include <unistd.h>

#include "incident/helper.h"
#include "record/file.h"
#include "support/system.h"

enum { UNDECIDED, KEEP, REMOVE };

static atomic_int state, verdict;
static pid_t storer;

static int store(void)
{
    int file = cg_store_record();
    state = file < 0 ? CG_RECORD_REFUSED : CG_RECORD_STORED;
    /* The lock on the file tells `crashguard list` that a reporter is still at work. */
    while (verdict == UNDECIDED)
        cg_wait(&verdict, UNDECIDED, cg_now() + CG_SECOND);
    if (verdict == REMOVE)
        unlink(cg_record_path());
    else
        cg_remove_draft();
    close(file);
    return 0;
}

void cg_forget_storer(void)
{
    state = CG_UNDER_WAY;
    verdict = UNDECIDED;
    storer = -1;
}

void cg_start_storer(void)
{
    storer = cg_start_beside_helper(store);
}

void cg_finish_storer(bool is_replaced, int64_t deadline)
{
    verdict = is_replaced ? REMOVE : KEEP;
    cg_wake(&verdict);
    if (storer > 0)
        cg_await_exit(storer, deadline);
    else if (!is_replaced)
        store();
}

enum cg_storing cg_storing(void)
{
    return state;
}
