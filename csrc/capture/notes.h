/* Annotations and breadcrumbs. crashguard/runtime/notes.py gives the slots their meaning. */
#pragma once

void cg_capture_notes(void);
