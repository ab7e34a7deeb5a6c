/* __cxa_get_globals would give it, but may allocate, and a process often holds several copies of
 * the C++ runtime. So look on the stack for a pointer to an exception that is being handled. */
#include "capture/exception.h"

#include <string.h>

#include "arch/arch.h"
#include "record/record.h"
#include "target/safe_read.h"

enum { WORD = sizeof(uintptr_t), SCANNED_BYTES = 16 << 10, MAX_BASES = 32 };
enum { HANDLER_COUNT_FIELD = 5 * WORD, WHAT_SLOT = 2 * WORD, VIRTUAL_BASE = 1 };

static char text[4096];
static unsigned bases_seen;

static const char *name_of(uintptr_t type)
{
    cg_read_string(text, 512, cg_word_at(type + WORD));
    return text + (text[0] == '*'); /* It marks a type of one file. */
}

/* The std::exception inside the object, or 0. */
static uintptr_t standard_part(uintptr_t type, uintptr_t object)
{
    if (!type || ++bases_seen > MAX_BASES)
        return 0;
    if (strcmp(name_of(type), "St9exception") == 0)
        return object;
    const char *family = name_of(cg_word_at(cg_word_at(type) - WORD));
    if (strstr(family, "__si_class"))
        return standard_part(cg_word_at(type + 2 * WORD), object);
    uint32_t count = 0;
    if (strstr(family, "__vmi_class"))
        CG_READ(count, type + 2 * WORD + 4);
    for (uintptr_t base = type + 2 * WORD + 8; count-- && bases_seen <= MAX_BASES;
         base += 2 * WORD) {
        intptr_t flags = cg_word_at(base + WORD), offset = flags >> 8;
        if (flags & VIRTUAL_BASE)
            offset = cg_word_at(cg_word_at(object) + offset);
        uintptr_t part = standard_part(cg_word_at(base), object + offset);
        if (part)
            return part;
    }
    return 0;
}

static bool record_if_handled(uintptr_t unwind_header, bool is_only_for_llvm)
{
    char class[8]; /* "GNUCC++\0" or "CLNGC++\0", as a number. */
    int handlers;
    uintptr_t header = unwind_header - CG_CXX_HEADER_BYTES;
    if (unwind_header % (2 * WORD) || !CG_READ(class, unwind_header))
        return false;
    bool is_reversed = memcmp(class + 1, "++C", 3) == 0; /* ARM's ABI has it as text. */
    if ((!is_reversed && memcmp(class + 4, "C++", 3) != 0) ||
        !CG_READ(handlers, header + HANDLER_COUNT_FIELD) || handlers <= 0)
        return false;
    bool is_rethrown_pointer = class[is_reversed ? 0 : 7] == 1;
    /* libstdc++ keeps the primary exception in place of the type, and libc++abi just before it. */
    bool is_llvm = memcmp(class + 4 * is_reversed, is_reversed ? "GNLC" : "CLNG", 4) == 0;
    /* libstdc++ frees an exception with its handlerCount still at 1, and pointers to the object
     * stay on the stack. */
    if (is_only_for_llvm && !is_llvm)
        return false;
    uintptr_t object = is_rethrown_pointer ? cg_word_at(header - is_llvm * WORD)
                                           : unwind_header + CG_UNWIND_HEADER_BYTES;
    uintptr_t type = cg_word_at(object - CG_UNWIND_HEADER_BYTES - CG_CXX_HEADER_BYTES);
    const char *name = name_of(type);
    if (!name[0])
        return false;
    cg_record_blob("exception type", name, strlen(name));
    bases_seen = 0;
    uintptr_t part = standard_part(type, object);
    uintptr_t what = cg_arch_getter_result(cg_word_at(cg_word_at(part) + WHAT_SLOT), part);
    if (strcmp(name_of(type), "PKc") == 0) /* throw "text" */
        what = cg_word_at(object);
    cg_record_blob("exception text", text, cg_read_string(text, sizeof text, what));
    return true;
}

void cg_capture_exception(uintptr_t stack_pointer)
{
    /* To the _Unwind_Exception: from itself, from the thrown object, and from the __cxa_exception
     * of a 64-bit libc++abi. */
    static const intptr_t distances[] = {0, -CG_UNWIND_HEADER_BYTES,
                                         CG_CXX_HEADER_BYTES + 2 * WORD};
    uintptr_t word;
    for (size_t index = 0; index < sizeof distances / sizeof *distances; index++)
        for (uintptr_t at = 0; at < SCANNED_BYTES && CG_READ(word, stack_pointer + at); at += WORD)
            if (record_if_handled(word + distances[index], index > 0))
                return;
}
