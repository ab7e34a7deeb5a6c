/* A bounded reader of DWARF's encodings in memory. After an overrun it gives zeros. */
#pragma once

#include "target/safe_read.h"

struct cg_cursor {
    uintptr_t at, end;
    bool failed;
};

static inline bool cg_has_more(const struct cg_cursor *cursor)
{
    return !cursor->failed && cursor->at < cursor->end;
}

/* Little-endian, as every supported CPU is. */
static inline uint64_t cg_take(struct cg_cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (!cg_has_more(cursor) || size > cursor->end - cursor->at ||
        !cg_read(&value, cursor->at, size))
        cursor->failed = true;
    cursor->at += size;
    return value;
}

static inline int64_t cg_take_signed(struct cg_cursor *cursor, size_t size)
{
    unsigned spare = 64 - 8 * size;
    return (int64_t)(cg_take(cursor, size) << spare) >> spare;
}

static inline uint64_t cg_take_leb(struct cg_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cg_take(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && (byte & 0x40) && shift < 57 ? value | UINT64_MAX << (shift + 7)
                                                            : value;
    }
    cursor->failed = true;
    return 0;
}

static inline uint64_t cg_take_uleb(struct cg_cursor *cursor)
{
    return cg_take_leb(cursor, false);
}

static inline int64_t cg_take_sleb(struct cg_cursor *cursor)
{
    return (int64_t)cg_take_leb(cursor, true);
}
