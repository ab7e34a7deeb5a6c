#include "unwind/expression.h"

#include "target/cursor.h"

enum { MAX_DEPTH = 16, MAX_BYTES = 256 };

enum {
    DW_OP_deref = 0x06,
    DW_OP_const1u = 0x08,
    DW_OP_const8s = 0x0f,
    DW_OP_constu = 0x10,
    DW_OP_consts = 0x11,
    DW_OP_drop = 0x13,
    DW_OP_and = 0x1a,
    DW_OP_minus = 0x1c,
    DW_OP_mul = 0x1e,
    DW_OP_plus = 0x22,
    DW_OP_plus_uconst = 0x23,
    DW_OP_shl = 0x24,
    DW_OP_ge = 0x2a,
    DW_OP_lit0 = 0x30,
    DW_OP_lit31 = 0x4f,
    DW_OP_breg0 = 0x70,
    DW_OP_breg31 = 0x8f,
};

static bool take_operand(uint8_t op, struct cg_cursor *code, const struct cg_registers *registers,
                         uintptr_t *operand)
{
    if (op >= DW_OP_lit0 && op <= DW_OP_lit31) {
        *operand = op - DW_OP_lit0;
    } else if (op >= DW_OP_breg0 && op <= DW_OP_breg31 &&
               cg_is_known(registers, op - DW_OP_breg0)) {
        *operand = registers->value[op - DW_OP_breg0] + cg_take_sleb(code);
    } else if (op >= DW_OP_const1u && op <= DW_OP_const8s) {
        size_t size = 1u << (op - DW_OP_const1u) / 2;
        *operand = op & 1 ? (uint64_t)cg_take_signed(code, size) : cg_take(code, size);
    } else if (op == DW_OP_constu || op == DW_OP_consts) {
        *operand = cg_take_leb(code, op == DW_OP_consts);
    } else {
        return false;
    }
    return true;
}

static bool combine(uint8_t op, uintptr_t *left, uintptr_t right)
{
    switch (op) {
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_shl:
        *left <<= right % (8 * sizeof right);
        return true;
    case DW_OP_ge:
        *left = (intptr_t)*left >= (intptr_t)right;
        return true;
    default:
        return op == DW_OP_drop;
    }
}

bool cg_evaluate(uintptr_t block, const struct cg_registers *registers, uintptr_t *value)
{
    uintptr_t stack[MAX_DEPTH] = {*value}, *top = stack;
    struct cg_cursor code = {block, block + MAX_BYTES, false};
    uint64_t size = cg_take_uleb(&code);
    if (size > MAX_BYTES)
        return false;
    for (code.end = code.at + size; cg_has_more(&code);) {
        uint8_t op = cg_take(&code, 1);
        if (op == DW_OP_deref)
            code.failed |= !CG_READ(*top, *top);
        else if (op == DW_OP_plus_uconst)
            *top += cg_take_uleb(&code);
        else if (top + 1 < stack + MAX_DEPTH && take_operand(op, &code, registers, top + 1))
            top++;
        else if (top > stack && combine(op, top - 1, *top))
            top--;
        else
            return false;
    }
    *value = *top;
    return !code.failed;
}
