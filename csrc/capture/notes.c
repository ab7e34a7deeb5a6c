#include "capture/notes.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "crashguard.h"
#include "record/record.h"
#include "target/safe_read.h"

enum { MAX_NOTE_BYTES = 16 << 10 };

static char *_Atomic notes[CG_MAX_NOTES];
static atomic_size_t slots_used;

void cg_set_note(size_t slot, const char *text)
{
    if (slot >= CG_MAX_NOTES)
        return;
    for (size_t used = slots_used; used <= slot;)
        if (atomic_compare_exchange_weak(&slots_used, &used, slot + 1))
            break;
    free(atomic_exchange(&notes[slot], text ? strdup(text) : NULL));
}

void cg_capture_notes(void)
{
    static char text[MAX_NOTE_BYTES];
    for (size_t slot = 0; slot < slots_used && slot < CG_MAX_NOTES; slot++) {
        size_t size = cg_read_string(text, sizeof text, (uintptr_t)notes[slot]);
        if (size)
            CG_RECORD(CG_TAG_NOTE, text, size, slot);
    }
}
