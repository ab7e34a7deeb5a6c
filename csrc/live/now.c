#include "live/now.h"

#include <unistd.h>

#include "handler/turn.h"
#include "install.h"
#include "record/file.h"
#include "report/report.h"
#include "support/safe_read.h"
#include "support/text.h"

static void tell_path(char *path)
{
    struct cg_text text = cg_text_in(path, CG_PATH_BYTES);
    if (access(cg_record_path(".json"), F_OK) == 0)
        cg_add(&text, cg_record_path(".json"));
    else if (access(cg_record_path(".raw"), F_OK) == 0)
        cg_add(&text, cg_record_path(".raw"));
}

static void report(enum cg_kind kind, const siginfo_t *info, uintptr_t context, const char *details,
                   char *path)
{
    struct cg_entry entry = cg_enter();
    if (cg_take_turn(context, 0) != CG_TURN_MISSED) {
        cg_incident = (struct cg_incident){.kind = kind, .signal = *info, .details = details};
        cg_forget_pages();
        if (!cg_arch_read_context(&cg_incident.registers, context))
            cg_arch_own_registers(&cg_incident.registers);
        cg_call_on_spare_stack(cg_report_incident);
        if (path)
            tell_path(path);
        cg_end_turn(0);
    }
    cg_leave(&entry);
}

void cg_report_now(enum cg_kind kind, const char *details, char *path)
{
    cg_prepare();
    report(kind, &(siginfo_t){0}, 0, details, path);
}

void cg_report_on_signal(const siginfo_t *info, uintptr_t context)
{
    report(CG_SNAPSHOT, info, context, NULL, NULL);
}
