/* Whether a handler that cannot see the fault's context, or runs only once, may cure a fault.
 *
 * Most are last words, and may end the process in ways that we never see, so the report comes
 * first. One that recovers must jump out or change a mapping, which shows in its library's imports.
 * It goes first, and that library's calls to end the process are made to pass through us. */
#pragma once

#include "handler/arming.h"

bool cg_may_recover(struct cg_arming *arming);
