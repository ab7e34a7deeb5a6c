/* Call frame information (CFI): DWARF 5, section 6.4. The opcodes are in its section 7.24. */
#include "unwind/tables.h"

#include "arch/row.h"
#include "unwind/eh_frame.h"
#include "unwind/expression.h"

#ifndef CG_CACHED_ROWS
#define CG_CACHED_ROWS 256
#endif

enum { MAX_REMEMBERED = 4, CACHED_ROWS = CG_CACHED_ROWS };

enum {
    DW_CFA_nop = 0x00,
    DW_CFA_advance_loc1 = 0x02,
    DW_CFA_advance_loc4 = 0x04,
    DW_CFA_offset_extended = 0x05,
    DW_CFA_restore_extended = 0x06,
    DW_CFA_undefined = 0x07,
    DW_CFA_same_value = 0x08,
    DW_CFA_register = 0x09,
    DW_CFA_remember_state = 0x0a,
    DW_CFA_restore_state = 0x0b,
    DW_CFA_def_cfa = 0x0c,
    DW_CFA_def_cfa_register = 0x0d,
    DW_CFA_def_cfa_offset = 0x0e,
    DW_CFA_def_cfa_expression = 0x0f,
    DW_CFA_expression = 0x10,
    DW_CFA_offset_extended_sf = 0x11,
    DW_CFA_def_cfa_sf = 0x12,
    DW_CFA_def_cfa_offset_sf = 0x13,
    DW_CFA_val_offset = 0x14,
    DW_CFA_val_offset_sf = 0x15,
    DW_CFA_val_expression = 0x16,
    DW_CFA_AARCH64_negate_ra_state_with_pc = 0x2c,
    DW_CFA_AARCH64_negate_ra_state = 0x2d,
    DW_CFA_GNU_args_size = 0x2e,
    /* These three carry an operand in their low six bits. */
    DW_CFA_advance_loc = 0x40,
    DW_CFA_offset = 0x80,
    DW_CFA_restore = 0xc0,
};

struct machine {
    const struct cg_fde *fde;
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
    return cg_take_leb(&machine->code, is_signed) * machine->fde->data_alignment;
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
    bool is_signed = op == DW_CFA_offset_extended_sf || op == DW_CFA_val_offset_sf;
    switch (op) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_rule(machine, number, CG_AT_OFFSET, take_offset(machine, is_signed));
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        set_rule(machine, number, CG_IS_OFFSET, take_offset(machine, is_signed));
        return true;
    case DW_CFA_restore_extended:
        if (number < CG_REGISTER_COUNT)
            set_rule(machine, number, machine->initial.rules[number],
                     machine->initial.operands[number]);
        return true;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        set_rule(machine, number, op == DW_CFA_undefined ? CG_UNDEFINED : CG_UNCHANGED, 0);
        return true;
    case DW_CFA_register:
        set_rule(machine, number, CG_IN_REGISTER, cg_take_uleb(code));
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        set_rule(machine, number, op == DW_CFA_expression ? CG_AT_EXPRESSION : CG_IS_EXPRESSION,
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
    if (op >= DW_CFA_offset)
        return run_register_instruction(
            machine, op >= DW_CFA_restore ? DW_CFA_restore_extended : DW_CFA_offset_extended,
            op & 0x3f);
    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register) {
        row->cfa_register = cg_take_uleb(code);
        row->cfa_expression = 0;
    }
    switch (op) {
    case DW_CFA_nop:
    case DW_CFA_def_cfa_register:
    case DW_CFA_AARCH64_negate_ra_state_with_pc:
    case DW_CFA_AARCH64_negate_ra_state: /* The PAC is stripped from every return address. */
        return true;
    case DW_CFA_GNU_args_size:
        cg_take_uleb(code);
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_offset:
        row->cfa_offset = cg_take_uleb(code);
        return true;
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_offset_sf:
        row->cfa_offset = take_offset(machine, true);
        return true;
    case DW_CFA_def_cfa_expression:
        row->cfa_expression = take_block(code);
        return true;
    case DW_CFA_remember_state:
        if (machine->depth == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->depth++] = *row;
        return true;
    case DW_CFA_restore_state:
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
    uintptr_t location = machine->fde->function;
    uint64_t unit = machine->fde->code_alignment;
    for (machine->code = program; cg_has_more(&machine->code) && location <= address;) {
        uint8_t op = cg_take(&machine->code, 1);
        if (op >= DW_CFA_advance_loc && op < DW_CFA_offset)
            location += (op & 0x3f) * unit;
        else if (op >= DW_CFA_advance_loc1 && op <= DW_CFA_advance_loc4)
            location += cg_take(&machine->code, 1u << (op - DW_CFA_advance_loc1)) * unit;
        else if (!run_instruction(machine, op))
            return false;
    }
    return !machine->code.failed;
}

static bool compute_row(uintptr_t address, struct cg_row *row)
{
    struct cg_fde fde;
    struct machine machine = {.fde = &fde};
    const struct cg_module *module = cg_module_with_code(address);
    if (!module || !cg_find_fde(module, address, &fde) || fde.return_column >= CG_REGISTER_COUNT ||
        !run_program(&machine, fde.initial_instructions, address))
        return false;
    machine.initial = machine.row;
    if (!run_program(&machine, fde.instructions, address))
        return false;
    *row = machine.row;
    row->function = fde.function;
    row->return_column = fde.return_column;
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
