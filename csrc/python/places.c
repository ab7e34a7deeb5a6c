#include "python/layout.h"

#include "python/places.h"
#include "support/text.h"
#include "target/cursor.h"

enum { MAX_NAME = 512, MAX_FILE = 4096, MAX_TABLE_BYTES = 16 << 20 };

static void add_utf8(struct cg_text *text, uint32_t character)
{
    unsigned followers = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    unsigned lead = followers ? 0xff80 >> followers : 0;
    cg_add_char(text, lead | character >> 6 * followers);
    while (followers--)
        cg_add_char(text, 0x80 | (character >> 6 * followers & 0x3f));
}

/* Returns the end of the copy, past its NUL. */
static char *copy_string(char *to, size_t capacity, const PyObject *object)
{
    struct cg_text text = cg_text_in(to, capacity);
    PyASCIIObject head;
    if (CG_READ(head, (uintptr_t)object) && head.ob_base.ob_type == &PyUnicode_Type &&
        head.state.compact && head.state.kind >= 1 && head.state.kind <= 4) {
        uintptr_t at =
            (uintptr_t)object + (head.state.ascii ? sizeof head : sizeof(PyCompactUnicodeObject));
        for (Py_ssize_t left = head.length; left > 0 && text.length + 5 < capacity; left--) {
            uint32_t character = 0;
            if (!cg_read(&character, at, head.state.kind) || !character)
                break;
            add_utf8(&text, character);
            at += head.state.kind;
        }
    }
    return to + text.length + 1;
}

/* The format of Objects/lnotab_notes.txt in CPython 3.10. */
static int line_from_pairs(struct cg_cursor *table, int line, intptr_t offset)
{
    for (intptr_t end = 0; cg_has_more(table);) {
        end += cg_take(table, 1);
        int step = cg_take_signed(table, 1);
        line += step == -128 ? 0 : step;
        if (offset < end)
            return step == -128 || table->failed ? 0 : line;
    }
    return 0;
}

static int take_signed_varint(struct cg_cursor *table)
{
    unsigned value = 0, byte = 64;
    for (unsigned shift = 0; shift < 32 && (byte & 64); shift += 6) {
        byte = cg_take(table, 1);
        value |= (byte & 63) << shift;
    }
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

/* The format of InternalDocs/code_objects.md, from 3.11 on. */
static int line_from_locations(struct cg_cursor *table, unsigned line, intptr_t offset)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
    for (intptr_t end = 0; cg_has_more(table);) {
        unsigned first = cg_take(table, 1), form = first >> 3 & 15;
        if (first < 0x80) /* Columns of the entry before. */
            continue;
        if (form >= ONE_LINE && form != NO_LOCATION)
            line += form < NO_COLUMNS ? (int)form - ONE_LINE : take_signed_varint(table);
        end += 2 * ((first & 7) + 1);
        if (offset < end)
            return form == NO_LOCATION || table->failed ? 0 : line;
    }
    return 0;
}

static int line_at(const PyCodeObject *code, intptr_t offset)
{
    PyVarObject bytes;
    uintptr_t address = (uintptr_t)code->co_linetable;
    if (!CG_READ(bytes, address) || bytes.ob_base.ob_type != &PyBytes_Type ||
        (size_t)bytes.ob_size > MAX_TABLE_BYTES)
        return 0;
    if (offset < 0)
        return code->co_firstlineno;
    address += offsetof(PyBytesObject, ob_sval);
    struct cg_cursor table = {address, address + bytes.ob_size, false};
    return CG_PYTHON(11) ? line_from_locations(&table, code->co_firstlineno, offset)
                         : line_from_pairs(&table, code->co_firstlineno, offset);
}

bool cg_read_python_place(uintptr_t address, intptr_t offset, struct cg_python_place *place)
{
    static char strings[2 * MAX_NAME + MAX_FILE];
    PyCodeObject code;
    if (!CG_READ(code, address) || ((PyObject *)&code)->ob_type != &PyCode_Type)
        return false;
    char *qualified_name = copy_string(strings, MAX_NAME, code.co_name);
    char *file = copy_string(qualified_name, MAX_NAME, CG_CODE_QUALNAME(code));
    char *end = copy_string(file, MAX_FILE, code.co_filename);
    int line = line_at(&code, offset);
    *place = (struct cg_python_place){line > 0 ? line : 0, strings, qualified_name, file,
                                      end - 1 - strings};
    return true;
}
