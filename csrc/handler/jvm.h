/* HotSpot writes its own log and aborts only for a fault that has no earlier handler. So a JVM that
 * starts after us must not find us, and yet call us. It offers that to libjsig: see its "Signal
 * Chaining", and install_signal_handlers in signals_posix.cpp. A real libjsig comes first. */
#pragma once

#include <stdbool.h>

/* At install time. Makes libjsig's three names global. */
void cg_offer_chaining_to_jvm(void);

/* If a JVM passed us this fault, have it end the process as it would have when the fault comes
 * again. For the thread that has just reported. */
bool cg_leave_fault_to_jvm(int number);
