#include "arch/x86_64_decode.h"

#include <string.h>

#include "target/cursor.h"

enum { LONGEST = 15, ESCAPE = 0x0f, REX_B = 1, REX_R = 4, REX_W = 8, RSP = 4, RBP = 5 };

/* What follows each opcode, 16 to a line. m: ModRM; b and z: a byte, and a constant of the
 * operand's size; B and Z: those after ModRM; t: ModRM, with a constant for test; p: it is a
 * prefix. */
/* clang-format off */
static const char OPERANDS[] =
    "mmmmbz..mmmmbz.m" "mmmmbz..mmmmbz.." "mmmmbzp.mmmmbzp." "mmmmbzp.mmmmbzp."
    "pppppppppppppppp" "----------------" "...mppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZ.Bmmmmmmmmmmm." "----------.-..--" "....----bz------" "bbbbbbbbzzzzzzzz"
    "BB.-..BZ.-......" "mmmm....mmmmmmmm" "........zz.b...." "p.pp.-tt--..--mm";
static const char ESCAPED_OPERANDS[] =
    ".....-.......m.." "mmmmmmmmmmmmmmmm" "........mmmmmmmm" ".-.............."
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.......mm"
    "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "..-mBm.....mBmmm" "mm.m..mmm.Bmmmmm"
    "mmBmBBBm--------" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmm.";
/* clang-format on */

static const uint8_t DWARF_NUMBERS[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

struct fields {
    unsigned opcode, rex, mode, reg, base; /* An escaped opcode has 0x100 added. */
    int32_t displacement, constant;
};

static void take_modrm(struct cg_cursor *code, struct fields *fields)
{
    unsigned modrm = cg_take(code, 1), base = modrm & 7;
    fields->mode = modrm >> 6;
    fields->reg = (modrm >> 3 & 7) | (fields->rex & REX_R ? 8 : 0);
    fields->base = base | (fields->rex & REX_B ? 8 : 0);
    if (fields->mode != 3 && base == RSP)
        base = cg_take(code, 1) & 7;
    if (fields->mode == 1 || fields->mode == 2 || (fields->mode == 0 && base == RBP))
        fields->displacement = cg_take_signed(code, fields->mode == 1 ? 1 : 4);
}

static bool take_fields(struct cg_cursor *code, struct fields *fields)
{
    unsigned wide = 4;
    while (OPERANDS[fields->opcode = cg_take(code, 1)] == 'p') {
        fields->rex = fields->opcode >> 4 == 4 ? fields->opcode : 0;
        wide = fields->opcode == 0x66 ? 2 : wide;
    }
    if (fields->rex & REX_W)
        wide = fields->opcode >> 3 == 0xb8 >> 3 ? 8 : 4;
    char operands = OPERANDS[fields->opcode];
    if (fields->opcode == ESCAPE) {
        fields->opcode = 0x100 + cg_take(code, 1);
        operands = ESCAPED_OPERANDS[fields->opcode - 0x100];
    }
    if (strchr("mBZt", operands))
        take_modrm(code, fields);
    if (operands == 't' && fields->reg % 8 < 2)
        operands = fields->opcode & 1 ? 'z' : 'b';
    if (strchr("bBzZ", operands))
        fields->constant = cg_take_signed(code, strchr("bB", operands) ? 1 : wide);
    return operands != '.' && !code->failed;
}

static struct cg_instruction set_sp(unsigned number, int32_t amount)
{
    return (struct cg_instruction){CG_SET_SP, .number = number, .amount = amount};
}

static struct cg_instruction interpret(struct fields fields)
{
    unsigned opcode = fields.opcode, kind = fields.reg % 8; /* In a group of opcodes. */
    bool writes_sp = fields.mode == 3 && fields.base == RSP && fields.rex & REX_W;
    if (opcode >> 4 == 5)
        return (struct cg_instruction){opcode & 8 ? CG_POP : CG_PUSH,
                                       .number =
                                           DWARF_NUMBERS[(opcode & 7) | (fields.rex & REX_B) << 3]};
    if (opcode == 0x68 || opcode == 0x6a || (opcode == 0xff && kind == 6))
        return (struct cg_instruction){CG_PUSH, .number = CG_PC};
    if (opcode >> 4 == 7 || opcode >> 4 == 0x18 || opcode == 0xe9 || opcode == 0xeb)
        return (struct cg_instruction){opcode >> 4 == 0xe ? CG_JUMP : CG_BRANCH,
                                       .amount = fields.constant};
    if (opcode == 0xc3 || opcode == 0xc9 || (opcode == 0xff && kind == 4))
        return (struct cg_instruction){.operation = opcode == 0xc3   ? CG_RETURN
                                                    : opcode == 0xc9 ? CG_LEAVE
                                                                     : CG_STOP};
    if ((opcode == 0x81 || opcode == 0x83) && writes_sp && kind != 7) /* add is 0, and sub 5. */
        return set_sp(kind == 0 || kind == 5 ? CG_SP : CG_PC,
                      kind ? -(int64_t)fields.constant : fields.constant);
    if (opcode == 0x8d && fields.reg == RSP) /* lea */
        return set_sp(DWARF_NUMBERS[fields.base], fields.displacement);
    if (opcode == 0x89 && fields.mode == 3 && fields.reg == RSP && fields.base == RBP)
        return (struct cg_instruction){.operation = CG_SET_FP};
    if ((opcode == 0x89 || opcode == 0x29 || opcode == 0x01) && writes_sp) /* mov, sub, add */
        return set_sp(opcode == 0x89 ? DWARF_NUMBERS[fields.reg] : CG_PC, 0);
    return (struct cg_instruction){0};
}

struct cg_instruction cg_decode(uintptr_t address)
{
    struct cg_cursor code = {address, address + LONGEST, false};
    struct fields fields = {0};
    if (!take_fields(&code, &fields))
        return (struct cg_instruction){.operation = CG_STOP};
    struct cg_instruction instruction = interpret(fields);
    instruction.size = code.at - address;
    return instruction;
}
