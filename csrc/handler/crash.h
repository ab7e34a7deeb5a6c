/* Report a crash once, and as it began, however many handlers it passes through. */
#pragma once

#include "handler/delivery.h"

/* CG_AS_AN_ABORT always holds too, and an abort() that follows belongs to the same crash. */
enum cg_condition { CG_ALWAYS, CG_AS_AN_ABORT, CG_IF_ABORTING, CG_IF_NESTED };

/* Returns whether the condition held. Other threads then stand still for `linger` more. */
bool cg_report_crash(const struct cg_delivery *delivery, enum cg_condition condition,
                     int64_t linger);
