#include "arch/arm_exidx.h"

#include "target/modules.h"
#include "target/safe_read.h"

enum { WORD = 4, ENTRY_BYTES = 8, CANNOT_UNWIND = 1, FINISH = 0xb0 };

/* The instructions run from the most significant byte of each word. */
struct program {
    uintptr_t words;
    unsigned at, end;
};

static uintptr_t relative_address_at(uintptr_t field)
{
    return field + ((int32_t)(cg_word_at(field) << 1) >> 1);
}

/* The address of the entry's second word, or 0. */
static uintptr_t find_entry(uintptr_t address)
{
    const struct cg_module *module = cg_module_with_code(address);
    ElfW(Phdr) segment;
    unsigned index = 0;
    if (!module || !cg_next_segment(module, PT_ARM_EXIDX, &index, &segment))
        return 0;
    uintptr_t found = 0;
    for (uintptr_t low = 0, high = segment.p_memsz / ENTRY_BYTES; low < high;) {
        uintptr_t middle = low + (high - low) / 2;
        uintptr_t entry = module->bias + segment.p_vaddr + middle * ENTRY_BYTES;
        if (relative_address_at(entry) <= address) {
            found = entry + WORD;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

static bool open_program(uintptr_t entry, struct program *program)
{
    uint32_t word;
    if (!CG_READ(word, entry) || word == CANNOT_UNWIND)
        return false;
    uintptr_t words = word >> 31 ? entry : relative_address_at(entry);
    if (!CG_READ(word, words))
        return false;
    if (word >> 31 == 0) /* The routine of C++ or another language, and then a count of words. */
        *program = (struct program){words + WORD, 1, WORD * (1 + (cg_word_at(words + WORD) >> 24))};
    else if (word >> 24 == 0x80)
        *program = (struct program){words, 1, WORD};
    else
        *program = (struct program){words, 2, WORD * (1 + (word >> 16 & 0xff))};
    return word >> 24 <= 0x82 && cg_readable(program->words, program->end);
}

static unsigned take(struct program *program)
{
    uint8_t byte;
    return program->at < program->end && CG_READ(byte, program->words + (program->at++ ^ 3))
               ? byte
               : FINISH;
}

static bool pop(struct cg_row *row, unsigned list)
{
    for (unsigned number = 0; number < CG_REGISTER_COUNT; number++) {
        if (list >> number & 1) {
            row->rules[number] = CG_AT_OFFSET;
            row->operands[number] = row->cfa_offset;
            row->cfa_offset += WORD;
        }
    }
    if (list >> CG_PC)
        row->return_column = CG_PC;
    return list != 0;
}

static bool skip(struct cg_row *row, int32_t bytes)
{
    row->cfa_offset += bytes;
    return true;
}

static bool run_instruction(struct program *program, unsigned op, struct cg_row *row)
{
    if (op < 0x80)
        return skip(row, (op & 0x40 ? -WORD : WORD) * ((op & 0x3f) + 1));
    if (op < 0x90)
        return pop(row, (op & 15) << 12 | take(program) << 4);
    if (op < 0xa0) { /* Compilers start from a frame pointer only before they pop anything. */
        row->cfa_register = op & 15;
        row->cfa_offset = 0;
        return row->rules[op & 15] == CG_UNCHANGED;
    }
    if (op < 0xb0)
        return pop(row, ((2u << (op & 7)) - 1) << 4 | (op & 8 ? 1u << CG_LINK : 0));
    if (op == 0xb1)
        return pop(row, take(program) & 15);
    if (op == 0xb2) {
        uint32_t words = 0;
        for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 28; shift += 7)
            words |= ((byte = take(program)) & 0x7f) << shift;
        return skip(row, 0x204 + WORD * words);
    }
    /* The rest pop floating-point registers. The older forms have a word of padding. */
    unsigned padding = op < 0xc0 ? WORD : 0;
    if (op == 0xb3 || op == 0xc8 || op == 0xc9)
        return skip(row, 8 * ((take(program) & 15) + 1) + padding);
    return (op >> 3 == 0xb8 >> 3 || op >> 3 == 0xd0 >> 3) &&
           skip(row, 8 * ((op & 7) + 1) + padding);
}

bool cg_row_by_exidx(uintptr_t address, struct cg_row *row)
{
    struct program program;
    if (!open_program(find_entry(address), &program))
        return false;
    *row = (struct cg_row){.return_column = CG_LINK, .cfa_register = CG_SP};
    for (unsigned op; (op = take(&program)) != FINISH;)
        if (!run_instruction(&program, op, row))
            return false;
    for (unsigned number = 0; number < CG_REGISTER_COUNT; number++)
        row->operands[number] -= row->cfa_offset;
    return true;
}
