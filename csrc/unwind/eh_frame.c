/* LSB Core 5.0: section 10.6.1 has the CIE and the FDE, 10.6.2 .eh_frame_hdr, and 10.5.1 the
 * DW_EH_PE encodings of pointers. */
#include "unwind/eh_frame.h"

enum {
    FORMAT_BITS = 0x0f,
    DW_EH_PE_pcrel = 0x10,
    BASE_BITS = 0x70,
    TABLE_ENCODING = 0x3b, /* DW_EH_PE_datarel | DW_EH_PE_sdata4: all that linkers write. */
};

static uintptr_t take_pointer(struct cg_cursor *cursor, uint8_t encoding)
{
    uintptr_t base = (encoding & BASE_BITS) == DW_EH_PE_pcrel ? cursor->at : 0;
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

static bool read_cie(uintptr_t address, struct cg_fde *fde, bool *has_augmentation_data)
{
    char augmentation[8];
    struct cg_cursor cursor = open_entry(address);
    if (cg_take(&cursor, 4) != 0)
        return false;
    uint64_t version = cg_take(&cursor, 1);
    cursor.at += cg_read_string(augmentation, sizeof augmentation, cursor.at) + 1;
    fde->code_alignment = cg_take_uleb(&cursor);
    fde->data_alignment = cg_take_sleb(&cursor);
    fde->return_column = version == 1 ? cg_take(&cursor, 1) : cg_take_uleb(&cursor);
    fde->pointer_encoding = 0;
    *has_augmentation_data = augmentation[0] == 'z';
    if (*has_augmentation_data) {
        uint64_t size = cg_take_uleb(&cursor);
        struct cg_cursor data = cursor;
        cursor.at += size;
        for (const char *letter = augmentation + 1; *letter; letter++) {
            if (*letter == 'R')
                fde->pointer_encoding = cg_take(&data, 1);
            else if (*letter == 'L')
                cg_take(&data, 1);
            else if (*letter == 'P')
                take_pointer(&data, cg_take(&data, 1));
        }
    }
    fde->initial_instructions = cursor;
    return !cursor.failed && (*has_augmentation_data || !augmentation[0]);
}

/* The FDE with the highest start at or below the address, from .eh_frame_hdr's search table. */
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
        int32_t start_and_fde[2];
        if (!CG_READ(start_and_fde, cursor.at + middle * sizeof start_and_fde))
            return 0;
        if (header + start_and_fde[0] <= address) {
            found = header + start_and_fde[1];
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

bool cg_find_fde(const struct cg_module *module, uintptr_t address, struct cg_fde *fde)
{
    ElfW(Phdr) segment;
    unsigned index = 0;
    bool has_augmentation_data;
    if (!cg_next_segment(module, PT_GNU_EH_FRAME, &index, &segment))
        return false;
    struct cg_cursor cursor =
        open_entry(search_table(module->bias + segment.p_vaddr, segment.p_memsz, address));
    uintptr_t field = cursor.at;
    if (!read_cie(field - cg_take(&cursor, 4), fde, &has_augmentation_data))
        return false;
    fde->function = take_pointer(&cursor, fde->pointer_encoding);
    uintptr_t size = take_pointer(&cursor, fde->pointer_encoding & FORMAT_BITS);
    uint64_t skipped = has_augmentation_data ? cg_take_uleb(&cursor) : 0;
    cursor.at += skipped;
    fde->instructions = cursor;
    return !cursor.failed && address - fde->function < size;
}
