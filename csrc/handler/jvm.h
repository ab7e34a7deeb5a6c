/* HotSpot writes its own log and aborts only for a fault that has no earlier handler. */
#pragma once

#include <stdbool.h>

/* If a JVM that started after us has the signal, make it forget us, so that it ends the process as
 * it would have when the fault comes again. For the thread that has just reported. */
bool cg_leave_fault_to_jvm(int number);
