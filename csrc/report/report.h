/* From an incident to its report, within the time limit. For the thread whose turn it is. */
#pragma once

#include "incident/incident.h"

/* On the spare stack, once the kind, signal, access, registers and details are in `cg_incident`. */
void cg_report_incident(void);
