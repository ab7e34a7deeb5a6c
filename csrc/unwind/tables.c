/* The call frame instructions of DWARF 5, section 6.4. */
#include "unwind/tables.h"

#include "unwind/eh_frame.h"
#include "unwind/expression.h"
#include "unwind/row.h"

#ifndef CG_CACHED_ROWS
#define CG_CACHED_ROWS 256
#endif

enum { MAX_REMEMBERED = 4, CACHED_ROWS = CG_CACHED_ROWS };

enum {
    CFA_NOP = 0x00,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    /* These three carry an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

struct machine {
    const struct cg_frame_description *description;
    struct cg_cursor code;
    struct cg_row row, initial, remembered[MAX_REMEMBERED];
    unsigned depth;
};

/* Deep recursions and crowds of threads ask for the same few rows. */
static struct cached_row {
    uintptr_t address;
    unsigned generation;
    bool is_exact, found;
    struct cg_row row;
} cache[CACHED_ROWS];
static unsigned generation = 1;

static void set_rule(struct machine *machine, uint64_t number, enum cg_rule rule, intptr_t operand)
{
    if (number < CG_REGISTER_COUNT) {
        machine->row.rules[number] = rule;
        machine->row.operands[number] = operand;
    }
}

static intptr_t take_offset(struct machine *machine, bool is_signed)
{
    return cg_take_leb(&machine->code, is_signed) * machine->description->data_alignment;
}

static uintptr_t take_block(struct cg_cursor *code)
{
    uintptr_t block = code->at;
    uint64_t size = cg_take_uleb(code);
    code->failed |= size > code->end - code->at;
    code->at += size;
    return block;
}

static bool run_register_instruction(struct machine *machine, uint8_t op, uint64_t number)
{
    struct cg_cursor *code = &machine->code;
    bool is_signed = op == CFA_OFFSET_EXTENDED_SF || op == CFA_VAL_OFFSET_SF;
    switch (op) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        set_rule(machine, number, CG_AT_OFFSET, take_offset(machine, is_signed));
        return true;
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        set_rule(machine, number, CG_IS_OFFSET, take_offset(machine, is_signed));
        return true;
    case CFA_RESTORE_EXTENDED:
        if (number < CG_REGISTER_COUNT)
            set_rule(machine, number, machine->initial.rules[number],
                     machine->initial.operands[number]);
        return true;
    case CFA_UNDEFINED:
    case CFA_SAME_VALUE:
        set_rule(machine, number, op == CFA_UNDEFINED ? CG_UNDEFINED : CG_UNCHANGED, 0);
        return true;
    case CFA_REGISTER:
        set_rule(machine, number, CG_IN_REGISTER, cg_take_uleb(code));
        return true;
    case CFA_EXPRESSION:
    case CFA_VAL_EXPRESSION:
        set_rule(machine, number, op == CFA_EXPRESSION ? CG_AT_EXPRESSION : CG_IS_EXPRESSION,
                 take_block(code));
        return true;
    default:
        return false;
    }
}

static bool run_instruction(struct machine *machine, uint8_t op)
{
    struct cg_cursor *code = &machine->code;
    struct cg_row *row = &machine->row;
    if (op >= CFA_OFFSET)
        return run_register_instruction(
            machine, op >= CFA_RESTORE ? CFA_RESTORE_EXTENDED : CFA_OFFSET_EXTENDED, op & 0x3f);
    if (op == CFA_DEF_CFA || op == CFA_DEF_CFA_SF || op == CFA_DEF_CFA_REGISTER) {
        row->cfa_register = cg_take_uleb(code);
        row->cfa_expression = 0;
    }
    switch (op) {
    case CFA_NOP:
    case CFA_DEF_CFA_REGISTER:
    case CFA_NEGATE_RA_STATE_WITH_PC:
    case CFA_NEGATE_RA_STATE: /* Signatures are stripped from every return address. */
        return true;
    case CFA_GNU_ARGS_SIZE:
        cg_take_uleb(code);
        return true;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_OFFSET:
        row->cfa_offset = cg_take_uleb(code);
        return true;
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_OFFSET_SF:
        row->cfa_offset = take_offset(machine, true);
        return true;
    case CFA_DEF_CFA_EXPRESSION:
        row->cfa_expression = take_block(code);
        return true;
    case CFA_REMEMBER_STATE:
        if (machine->depth == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->depth++] = *row;
        return true;
    case CFA_RESTORE_STATE:
        if (machine->depth == 0)
            return false;
        *row = machine->remembered[--machine->depth];
        return true;
    default:
        return run_register_instruction(machine, op, cg_take_uleb(code));
    }
}

static bool run_program(struct machine *machine, struct cg_cursor program, uintptr_t address)
{
    uintptr_t location = machine->description->function;
    uint64_t unit = machine->description->code_alignment;
    for (machine->code = program; cg_has_more(&machine->code) && location <= address;) {
        uint8_t op = cg_take(&machine->code, 1);
        if (op >= CFA_ADVANCE_LOC && op < CFA_OFFSET)
            location += (op & 0x3f) * unit;
        else if (op >= CFA_ADVANCE_LOC1 && op <= CFA_ADVANCE_LOC4)
            location += cg_take(&machine->code, 1u << (op - CFA_ADVANCE_LOC1)) * unit;
        else if (!run_instruction(machine, op))
            return false;
    }
    return !machine->code.failed;
}

static bool compute_row(uintptr_t address, struct cg_row *row)
{
    struct cg_frame_description description;
    struct machine machine = {.description = &description};
    const struct cg_module *module = cg_module_with_code(address);
    if (!module || !cg_find_frame_description(module, address, &description) ||
        description.return_column >= CG_REGISTER_COUNT ||
        !run_program(&machine, description.common_program, address))
        return false;
    machine.initial = machine.row;
    if (!run_program(&machine, description.program, address))
        return false;
    *row = machine.row;
    row->function = description.function;
    row->return_column = description.return_column;
    return true;
}

/* A return address may be the first byte after its function. */
static const struct cg_row *row_of(const struct cg_registers *frame, bool is_exact)
{
    uintptr_t address = frame->value[CG_PC] | frame->mode;
    struct cached_row *entry = &cache[(address ^ address >> 8) % CACHED_ROWS];
    if (entry->generation != generation || entry->address != address ||
        entry->is_exact != is_exact) {
        entry->generation = 0;
        entry->found = compute_row(frame->value[CG_PC] - !is_exact, &entry->row) ||
                       cg_arch_row(address, is_exact, &entry->row);
        entry->is_exact = is_exact;
        entry->address = address;
        entry->generation = generation;
    }
    return entry->found ? &entry->row : NULL;
}

static bool recover(const struct cg_row *row, unsigned number, uintptr_t cfa,
                    const struct cg_registers *callee, uintptr_t *value)
{
    intptr_t operand = row->operands[number];
    *value = cfa;
    switch (row->rules[number]) {
    case CG_UNCHANGED:
        *value = callee->value[number];
        return cg_is_known(callee, number) &&
               (CG_CALLEE_SAVED & CG_REGISTER_BIT(number) || number == row->return_column);
    case CG_AT_OFFSET:
        return CG_READ(*value, cfa + operand);
    case CG_IS_OFFSET:
        *value += operand;
        return true;
    case CG_IN_REGISTER:
        if (!cg_is_known(callee, operand))
            return false;
        *value = callee->value[operand];
        return true;
    case CG_AT_EXPRESSION:
        return cg_evaluate(operand, callee, value) && CG_READ(*value, *value);
    case CG_IS_EXPRESSION:
        return cg_evaluate(operand, callee, value);
    default:
        return false;
    }
}

static bool find_cfa(const struct cg_row *row, const struct cg_registers *registers, uintptr_t *cfa)
{
    if (row->cfa_expression)
        return cg_evaluate(row->cfa_expression, registers, cfa);
    if (!cg_is_known(registers, row->cfa_register))
        return false;
    *cfa = registers->value[row->cfa_register] + row->cfa_offset;
    return true;
}

void cg_forget_tables(void)
{
    generation++;
}

__attribute__((weak)) bool cg_arch_row(uintptr_t address, bool is_exact, struct cg_row *row)
{
    (void)address, (void)is_exact, (void)row;
    return false;
}

enum cg_table_result cg_unwind_by_table(struct cg_registers *registers, bool is_exact,
                                        uintptr_t *function)
{
    const struct cg_row *row = row_of(registers, is_exact);
    struct cg_registers caller = {0};
    uintptr_t cfa = 0, value;
    if (!row)
        return CG_NO_TABLE;
    *function = row->function;
    if (row->rules[row->return_column] == CG_UNDEFINED)
        return CG_OUTERMOST;
    if (!find_cfa(row, registers, &cfa))
        return CG_TABLE_FAILED;
    cg_set_register(&caller, CG_SP, cfa);
    for (unsigned number = 0; number < CG_REGISTER_COUNT; number++)
        if (recover(row, number, cfa, registers, &value))
            cg_set_register(&caller, number, value);
    if (!cg_is_known(&caller, row->return_column))
        return CG_TABLE_FAILED;
    caller.known &= ~CG_REGISTER_BIT(row->return_column); /* The call overwrote a link register. */
    cg_return_to(&caller, caller.value[row->return_column]);
    if (row->is_from_code && cg_call_of(&caller) == CG_NO_CALL && !cg_arch_signal_context(&caller))
        return CG_TABLE_FAILED;
    *registers = caller;
    return row->is_from_code ? CG_UNWOUND_BY_CODE : CG_UNWOUND;
}

bool cg_place_by_record(struct cg_registers *registers)
{
    const struct cg_row *row = row_of(registers, false);
    if (!row || row->cfa_expression || row->cfa_register != CG_SP ||
        row->rules[CG_FP] != CG_AT_OFFSET || !cg_is_known(registers, CG_FP))
        return false;
    registers->value[CG_SP] = registers->value[CG_FP] - row->operands[CG_FP] - row->cfa_offset;
    return true;
}
