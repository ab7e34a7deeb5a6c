#include "arch/arm_decode.h"

#include "target/safe_read.h"

enum { WORD = 4, ALWAYS = 14, LITERAL_REACH = 4096 };

#define FIELD(lowest, width) (code >> (lowest) & ((1u << (width)) - 1))
#define BIT(number) FIELD(number, 1)

typedef struct cg_instruction instruction;

uint32_t cg_halfword_at(uintptr_t address)
{
    uint16_t half;
    return CG_READ(half, address & ~1u) ? half : 0;
}

static int32_t extended(uint32_t value, unsigned width)
{
    return (int32_t)(value << (32 - width)) >> (32 - width);
}

static uint32_t rotated(uint32_t value, unsigned distance)
{
    return value >> distance | value << (-distance & 31);
}

static instruction add(unsigned to, unsigned from, uint32_t amount, bool is_negative)
{
    return (instruction){CG_ADD, .to = to, .from = from, .amount = is_negative ? -amount : amount};
}

static instruction compute(unsigned to)
{
    return (instruction){CG_COMPUTE, .to = to};
}

static instruction branch(uintptr_t target, bool is_conditional)
{
    return (instruction){CG_BRANCH, .target = target, .is_conditional = is_conditional};
}

static instruction transfer(bool loads, unsigned base, unsigned list, int32_t offset,
                            int32_t amount)
{
    return (instruction){loads ? CG_LOAD : CG_STORE, .from = base, .list = list, .offset = offset,
                         .amount = amount};
}

/* From here on, both instruction sets keep these bits in the same places. */
static instruction transfer_many(uint32_t code)
{
    int32_t size = WORD * __builtin_popcount(FIELD(0, 16));
    int32_t amount = BIT(23) ? size : -size;
    int32_t offset = (BIT(23) ? 0 : -size) + (BIT(23) == BIT(24) ? WORD : 0);
    return transfer(BIT(20), FIELD(16, 4), FIELD(0, 16), offset, BIT(21) ? amount : 0);
}

static instruction transfer_at(uint32_t code, bool loads, unsigned list, int32_t distance)
{
    distance = BIT(23) ? distance : -distance;
    return transfer(loads, FIELD(16, 4), list, BIT(24) ? distance : 0,
                    BIT(21) || !BIT(24) ? distance : 0);
}

static bool moves_base_of_floats(uint32_t code) /* As vpush and vpop do. */
{
    return (code & 0x0e200e00) == 0x0c200a00;
}

static instruction decode_arm(uint32_t code, uintptr_t pc)
{
    unsigned to = FIELD(12, 4), from = FIELD(16, 4), opcode = FIELD(21, 4);
    uintptr_t target = pc + WORD * extended(code, 24);
    if (FIELD(28, 4) > ALWAYS)
        return (instruction){FIELD(25, 3) == 5 ? CG_CALL : CG_OTHER,
                             .target = target + 2 * BIT(24) + 1};
    if (FIELD(25, 3) == 5)
        return (instruction){BIT(24) ? CG_CALL : CG_BRANCH, .target = target};
    if ((code & 0x0fffffd0) == 0x012fff10) /* bx, blx */
        return BIT(5) ? (instruction){.operation = CG_CALL_REGISTER}
                      : add(CG_PC, FIELD(0, 4), 0, false);
    if ((code & 0x0ff000f0) == 0x07f000f0 || (code & 0x0ff000f0) == 0x01200070) /* udf, bkpt */
        return (instruction){.operation = CG_STOP};
    if (FIELD(25, 3) == 4)
        return transfer_many(code);
    if (FIELD(25, 3) == 2 && !BIT(22))
        return transfer_at(code, BIT(20), 1u << to, FIELD(0, 12));
    if ((code & 0x0e5000d0) == 0x004000d0) /* ldrd, strd */
        return transfer_at(code, !BIT(5), 3u << to, FIELD(8, 4) << 4 | FIELD(0, 4));
    if (moves_base_of_floats(code))
        return add(from, from, WORD * FIELD(0, 8), !BIT(23));
    if (FIELD(25, 3) == 1 && (opcode == 2 || opcode == 4))
        return add(to, from, rotated(FIELD(0, 8), 2 * FIELD(8, 4)), opcode == 2);
    if ((code & 0x0fef0ff0) == 0x01a00000) /* mov */
        return add(to, FIELD(0, 4), 0, false);
    bool is_arithmetic = FIELD(26, 2) == 0 && opcode >> 2 != 2 && (BIT(25) || !BIT(4));
    bool is_indexed_load = (code & 0x0e500010) == 0x06100000;
    return is_arithmetic || is_indexed_load ? compute(to) : (instruction){0};
}

static instruction decode_narrow(uint32_t code, uintptr_t pc)
{
    unsigned wide_to = BIT(7) << 3 | FIELD(0, 3);
    if (code >> 11 == 0x1c)
        return branch(pc + 2 * extended(code, 11), false);
    if (code >> 12 == 0xd && FIELD(8, 4) < ALWAYS)
        return branch(pc + 2 * extended(code, 8), true);
    if ((code & 0xf500) == 0xb100) /* cbz, cbnz */
        return branch(pc + 2 * (BIT(9) << 5 | FIELD(3, 5)), true);
    if (code >> 9 == 0x5a) { /* push */
        unsigned list = FIELD(0, 8) | BIT(8) << CG_LINK;
        int32_t size = WORD * __builtin_popcount(list);
        return transfer(false, CG_SP, list, -size, -size);
    }
    if (code >> 9 == 0x5e) /* pop */
        return transfer(true, CG_SP, FIELD(0, 8) | BIT(8) << CG_PC, 0,
                        WORD * __builtin_popcount(FIELD(0, 9)));
    if (code >> 12 == 3 || code >> 10 == 7)
        return code >> 12 == 3 ? add(FIELD(8, 3), FIELD(8, 3), FIELD(0, 8), BIT(11))
                               : add(FIELD(0, 3), FIELD(3, 3), FIELD(6, 3), BIT(9));
    if (code >> 11 == 0x15)
        return add(FIELD(8, 3), CG_SP, WORD * FIELD(0, 8), false);
    switch (code >> 8) {
    case 0x44: /* add */
        return compute(wide_to);
    case 0x46: /* mov */
        return add(wide_to, FIELD(3, 4), 0, false);
    case 0x47: /* bx, blx */
        if (FIELD(0, 3))
            return (instruction){.operation = CG_STOP};
        return BIT(7) ? (instruction){.operation = CG_CALL_REGISTER}
                      : add(CG_PC, FIELD(3, 4), 0, false);
    case 0xb0:
        return add(CG_SP, CG_SP, WORD * FIELD(0, 7), BIT(7));
    case 0xbe: /* bkpt */
    case 0xde: /* udf */
        return (instruction){.operation = CG_STOP};
    case 0xbf:
        return (instruction){FIELD(0, 4) ? CG_IF_THEN : CG_OTHER,
                             .amount = 4 - __builtin_ctz(code | 16)};
    default:
        return (instruction){0};
    }
}

static instruction decode_wide_branch(uint32_t code, uintptr_t pc)
{
    uint32_t sign = BIT(26);
    if (!BIT(14) && !BIT(12)) {
        if (FIELD(22, 4) >= ALWAYS) /* udf, or a barrier or hint */
            return (instruction){.operation = code >> 20 == 0xf7f ? CG_STOP : CG_OTHER};
        uint32_t distance = sign << 19 | BIT(11) << 18 | BIT(13) << 17 | FIELD(16, 6) << 11;
        return branch(pc + 2 * extended(distance | FIELD(0, 11), 20), true);
    }
    uint32_t top = sign << 2 | (BIT(13) == sign) << 1 | (BIT(11) == sign);
    int32_t distance = 2 * extended(top << 21 | FIELD(16, 10) << 11 | FIELD(0, 11), 24);
    return (instruction){BIT(14) ? CG_CALL : CG_BRANCH,
                         .target = (BIT(12) ? pc : pc & -WORD) + distance};
}

static uint32_t expanded(uint32_t constant)
{
    static const uint32_t repeats[] = {1, 0x00010001, 0x01000100, 0x01010101};
    return constant >> 10 ? rotated(0x80 | (constant & 0x7f), constant >> 7)
                          : (constant & 0xff) * repeats[constant >> 8];
}

static instruction decode_wide(uint32_t code, uintptr_t pc)
{
    unsigned to = FIELD(8, 4), from = FIELD(16, 4), moved = FIELD(12, 4);
    uint32_t constant = BIT(26) << 11 | FIELD(12, 3) << 8 | FIELD(0, 8);
    if ((code & 0xf8008000) == 0xf0008000)
        return decode_wide_branch(code, pc);
    if ((code & 0xfe400000) == 0xe8000000)
        return transfer_many(code);
    if ((code & 0xfff0ffe0) == 0xe8d0f000) /* tbb, tbh */
        return compute(CG_PC);
    if ((code & 0xfe400000) == 0xe8400000 && (BIT(24) || BIT(21))) /* ldrd, strd */
        return transfer_at(code, BIT(20), moved < to ? 1u << moved | 1u << to : 0,
                           WORD * FIELD(0, 8));
    if ((code & 0xffe00000) == 0xf8c00000)
        return transfer(BIT(20), from, 1u << moved, FIELD(0, 12), 0);
    if ((code & 0xffe00800) == 0xf8400800 && from != CG_PC) {
        int32_t distance = BIT(9) ? FIELD(0, 8) : -FIELD(0, 8);
        return transfer(BIT(20), from, 1u << moved, BIT(10) ? distance : 0, BIT(8) ? distance : 0);
    }
    if ((code & 0xfff00000) == 0xf8500000)
        return compute(moved);
    if (code >> 28 == ALWAYS && moves_base_of_floats(code))
        return add(from, from, WORD * FIELD(0, 8), !BIT(23));
    if (to == CG_PC) /* A comparison. */
        return (instruction){0};
    if ((code & 0xfbe00000) == 0xf1000000 || (code & 0xfbe00000) == 0xf1a00000)
        return add(to, from, expanded(constant), BIT(23));
    if ((code & 0xfbf00000) == 0xf2000000 || (code & 0xfbf00000) == 0xf2a00000) /* addw, subw */
        return add(to, from, constant, BIT(23));
    if ((code & 0xffef70f0) == 0xea4f0000) /* mov */
        return add(to, FIELD(0, 4), 0, false);
    return code >> 27 == 0x1e || code >> 25 == 0x75 ? compute(to) : (instruction){0};
}

struct cg_instruction cg_decode(uintptr_t address)
{
    uint32_t first = cg_halfword_at(address), second = cg_halfword_at(address + 2);
    bool is_thumb = address & 1, is_narrow = is_thumb && first < 0xe800;
    instruction decoded = is_narrow  ? decode_narrow(first, address + 4)
                          : is_thumb ? decode_wide(first << 16 | second, address + 4)
                                     : decode_arm(second << 16 | first, address + 8);
    /* No compiler writes zeros, which fill gaps and stand for what cannot be read. */
    if (is_thumb ? !first : address % WORD || !(first | second))
        decoded = (instruction){.operation = CG_STOP};
    decoded.is_conditional |= !is_thumb && second >> 12 < ALWAYS;
    decoded.size = is_narrow ? 2 : 4;
    return decoded;
}

/* How far ahead a load from the program counter reads, or -1. */
static uint32_t literal_distance(uint32_t code, bool is_thumb)
{
    if ((code & 0x0fbf0e00) == 0x0d9f0a00 || (is_thumb && code >> 16 == 0xe9df)) /* vldr, ldrd */
        return WORD * FIELD(0, 8);
    if (!is_thumb)
        return FIELD(16, 12) == 0x59f ? FIELD(0, 12) : -1u;
    if (code >> 27 == 0x09 || code >> 27 == 0x14) /* ldr, adr */
        return WORD * FIELD(16, 8);
    return code >> 16 == 0xf8df ? FIELD(0, 12) : -1u;
}

static bool is_loaded(uintptr_t address, bool checks_load)
{
    bool is_thumb = address & 1;
    uintptr_t word = address & -WORD, step = is_thumb ? 2 : 4;
    uint16_t halves[2];
    for (uintptr_t at = word - step; word - at <= LITERAL_REACH && CG_READ(halves, at);
         at -= step) {
        uint32_t code = (uint32_t)halves[!is_thumb] << 16 | halves[is_thumb];
        /* The second half of a wide instruction may look like a load, and so may other data. */
        if (((at + 2 * step) & -WORD) + literal_distance(code, is_thumb) == word &&
            (!is_thumb || cg_starts_instruction(at)) &&
            !(checks_load && is_loaded(at | is_thumb, false)))
            return true;
    }
    return false;
}

bool cg_is_literal(uintptr_t address)
{
    return is_loaded(address, true);
}

bool cg_starts_instruction(uintptr_t address)
{
    enum { MAX_RUN = 32 };
    unsigned run = 0; /* Of halfwords that could each begin a wide instruction. */
    while (run < MAX_RUN && cg_halfword_at(address - 2 * (run + 1)) >= 0xe800)
        run++;
    return run % 2 == 0;
}
