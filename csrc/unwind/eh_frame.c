/* The format is that of the Linux Standard Base, "Exception Frames". */
#include "unwind/eh_frame.h"

enum {
    FORMAT_BITS = 0x0f,
    RELATIVE_TO_FIELD = 0x10,
    BASE_BITS = 0x70,
    TABLE_ENCODING = 0x3b, /* Signed 32 bits from the header's start: all that linkers write. */
};

static uintptr_t take_pointer(struct cg_cursor *cursor, uint8_t encoding)
{
    uintptr_t base = (encoding & BASE_BITS) == RELATIVE_TO_FIELD ? cursor->at : 0;
    bool is_signed = encoding & 8;
    unsigned format = encoding & 7;
    if (format == 1)
        return base + cg_take_leb(cursor, is_signed);
    if (format > 4) {
        cursor->failed = true;
        return 0;
    }
    size_t size = format == 0 ? sizeof(uintptr_t) : 1u << (format - 1);
    return base + (is_signed ? (uint64_t)cg_take_signed(cursor, size) : cg_take(cursor, size));
}

static struct cg_cursor open_entry(uintptr_t address)
{
    enum { MAX_ENTRY_BYTES = 1 << 22 };
    struct cg_cursor cursor = {address, address + 4, false};
    uint64_t length = cg_take(&cursor, 4);
    cursor.end += length;
    cursor.failed |= length > MAX_ENTRY_BYTES;
    return cursor;
}

static bool read_common_entry(uintptr_t address, struct cg_frame_description *description,
                              bool *has_extras)
{
    char augmentation[8];
    struct cg_cursor cursor = open_entry(address);
    if (cg_take(&cursor, 4) != 0)
        return false;
    uint64_t version = cg_take(&cursor, 1);
    cursor.at += cg_read_string(augmentation, sizeof augmentation, cursor.at) + 1;
    description->code_alignment = cg_take_uleb(&cursor);
    description->data_alignment = cg_take_sleb(&cursor);
    description->return_column = version == 1 ? cg_take(&cursor, 1) : cg_take_uleb(&cursor);
    description->pointer_encoding = 0;
    *has_extras = augmentation[0] == 'z';
    if (*has_extras) {
        uint64_t size = cg_take_uleb(&cursor);
        struct cg_cursor extras = cursor;
        cursor.at += size;
        for (const char *letter = augmentation + 1; *letter; letter++) {
            if (*letter == 'R')
                description->pointer_encoding = cg_take(&extras, 1);
            else if (*letter == 'L')
                cg_take(&extras, 1);
            else if (*letter == 'P')
                take_pointer(&extras, cg_take(&extras, 1));
        }
    }
    description->common_program = cursor;
    return !cursor.failed && (*has_extras || !augmentation[0]);
}

/* The entry with the highest start at or below the address, from the sorted table. */
static uintptr_t search_table(uintptr_t header, size_t size, uintptr_t address)
{
    struct cg_cursor cursor = {header, header + size, false};
    uint64_t version = cg_take(&cursor, 1);
    uint8_t section_encoding = cg_take(&cursor, 1);
    uint8_t count_encoding = cg_take(&cursor, 1);
    if (version != 1 || cg_take(&cursor, 1) != TABLE_ENCODING)
        return 0;
    take_pointer(&cursor, section_encoding);
    uintptr_t found = 0, low = 0, high = take_pointer(&cursor, count_encoding);
    while (low < high && !cursor.failed) {
        uintptr_t middle = low + (high - low) / 2;
        int32_t start_and_entry[2];
        if (!CG_READ(start_and_entry, cursor.at + middle * sizeof start_and_entry))
            return 0;
        if (header + start_and_entry[0] <= address) {
            found = header + start_and_entry[1];
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

bool cg_find_frame_description(const struct cg_module *module, uintptr_t address,
                               struct cg_frame_description *description)
{
    ElfW(Phdr) segment;
    unsigned index = 0;
    bool has_extras;
    if (!cg_next_segment(module, PT_GNU_EH_FRAME, &index, &segment))
        return false;
    struct cg_cursor cursor =
        open_entry(search_table(module->bias + segment.p_vaddr, segment.p_memsz, address));
    uintptr_t field = cursor.at;
    if (!read_common_entry(field - cg_take(&cursor, 4), description, &has_extras))
        return false;
    description->function = take_pointer(&cursor, description->pointer_encoding);
    uintptr_t size = take_pointer(&cursor, description->pointer_encoding & FORMAT_BITS);
    uint64_t skipped = has_extras ? cg_take_uleb(&cursor) : 0;
    cursor.at += skipped;
    description->program = cursor;
    return !cursor.failed && address - description->function < size;
}
