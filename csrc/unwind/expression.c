#include "unwind/expression.h"

#include "unwind/cursor.h"

enum { MAX_DEPTH = 16, MAX_BYTES = 256 };

enum {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_DROP = 0x13,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_GE = 0x2a,
    OP_LIT0 = 0x30,
    OP_LIT31 = 0x4f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
};

static bool take_operand(uint8_t op, struct cg_cursor *code, const struct cg_registers *registers,
                         uintptr_t *operand)
{
    if (op >= OP_LIT0 && op <= OP_LIT31) {
        *operand = op - OP_LIT0;
    } else if (op >= OP_BREG0 && op <= OP_BREG31 && cg_is_known(registers, op - OP_BREG0)) {
        *operand = registers->value[op - OP_BREG0] + cg_take_sleb(code);
    } else if (op >= OP_CONST1U && op <= OP_CONST8S) {
        size_t size = 1u << (op - OP_CONST1U) / 2;
        *operand = op & 1 ? (uint64_t)cg_take_signed(code, size) : cg_take(code, size);
    } else if (op == OP_CONSTU || op == OP_CONSTS) {
        *operand = cg_take_leb(code, op == OP_CONSTS);
    } else {
        return false;
    }
    return true;
}

static bool combine(uint8_t op, uintptr_t *left, uintptr_t right)
{
    switch (op) {
    case OP_AND:
        *left &= right;
        return true;
    case OP_MINUS:
        *left -= right;
        return true;
    case OP_MUL:
        *left *= right;
        return true;
    case OP_PLUS:
        *left += right;
        return true;
    case OP_SHL:
        *left <<= right % (8 * sizeof right);
        return true;
    case OP_GE:
        *left = (intptr_t)*left >= (intptr_t)right;
        return true;
    default:
        return op == OP_DROP;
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
        if (op == OP_DEREF)
            code.failed |= !CG_READ(*top, *top);
        else if (op == OP_PLUS_UCONST)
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
