/* musl has neither unwind tables nor frame pointers, and a scan alone would find stale frames and
 * lose registers. So its code is followed along each branch: onwards until it returns, or from the
 * start of a function that never does. */
#include <stdlib.h>
#include <string.h>

#include "arch/row.h"
#include "arch/x86_64_decode.h"
#include "target/modules.h"

#if !defined __GLIBC__ || defined CG_OUTSIDE

enum { WORD = 8, MAX_STEPS = 4096, MAX_PENDING = 64, VISITED_BITS = 1 << 14, SHORT_FUNCTION = 256 };

/* What a register held at the start, plus a constant. With CG_PC it is not known. */
struct sum {
    unsigned base;
    intptr_t offset;
};

struct path {
    uintptr_t address;
    struct sum sp, fp, places[CG_PC]; /* Where each register is on the stack. */
    uint32_t pushed, popped;
};

static struct path pending[MAX_PENDING];
static unsigned pending_count;
static uint8_t visited[VISITED_BITS / 8];

static void follow_later(const struct path *path, uintptr_t address)
{
    uint8_t *byte = &visited[address % VISITED_BITS / 8], bit = 1u << address % 8;
    if (*byte & bit || pending_count == MAX_PENDING)
        return;
    *byte |= bit;
    pending[pending_count] = *path;
    pending[pending_count++].address = address;
}

static void push(struct path *path, unsigned number)
{
    path->sp.offset -= WORD;
    if (number != CG_PC && !((path->pushed | path->popped) >> number & 1)) {
        path->places[number] = path->sp;
        path->pushed |= 1u << number;
    }
}

/* What the path has pushed itself comes back unchanged. */
static void pop(struct path *path, unsigned number)
{
    if (path->sp.base != CG_SP || path->sp.offset >= 0) {
        path->places[number] = path->sp;
        path->popped |= 1u << number;
    }
    path->sp.offset += WORD;
}

static void run(struct path *path, struct cg_instruction instruction)
{
    switch (instruction.operation) {
    case CG_PUSH:
        push(path, instruction.number);
        break;
    case CG_POP:
        pop(path, instruction.number);
        break;
    case CG_LEAVE:
        path->sp = path->fp;
        pop(path, CG_FP);
        break;
    case CG_SET_FP:
        path->fp = path->sp;
        break;
    case CG_SET_SP:
        if (instruction.number != CG_SP)
            path->sp = instruction.number == CG_FP ? path->fp : (struct sum){CG_PC, 0};
        path->sp.offset += instruction.amount;
        break;
    case CG_JUMP:
    case CG_BRANCH:
        follow_later(path, path->address + instruction.amount);
        break;
    default:
        break;
    }
}

/* Leaves `path` at the goal or, if that is 0, at a return. The stack is aligned at a call, so a
 * path that ran on behind one that never returns is told by `is_in_call`. */
static bool explore(struct path *path, uintptr_t start, uintptr_t goal, bool is_in_call)
{
    *path = (struct path){.address = start, .sp = {CG_SP, 0}, .fp = {CG_FP, 0}};
    pending_count = 0;
    memset(visited, 0, sizeof visited);
    for (unsigned step = 0; step < MAX_STEPS; step++) {
        struct cg_instruction instruction = cg_decode(path->address);
        enum cg_operation operation = instruction.operation;
        if (goal ? path->address == goal
                 : operation == CG_RETURN && path->sp.base != CG_PC && path->sp.offset >= 0 &&
                       (!is_in_call || path->sp.offset % (2 * WORD) == WORD))
            return true;
        path->address += instruction.size;
        run(path, instruction);
        if (operation == CG_STOP || operation == CG_JUMP || operation == CG_RETURN) {
            if (!pending_count)
                break;
            *path = pending[--pending_count];
        }
    }
    return false;
}

/* `top` is where the return address lies, counted as the places are. */
static void fill(struct cg_row *row, const struct path *path, uint32_t saved, struct sum top)
{
    row->is_from_code = true;
    row->return_column = CG_PC;
    row->rules[CG_PC] = CG_AT_OFFSET;
    row->operands[CG_PC] = -WORD;
    for (unsigned number = 0; number < CG_PC; number++) {
        if ((saved & CG_CALLEE_SAVED) >> number & 1 && path->places[number].base == top.base) {
            row->rules[number] = CG_AT_OFFSET;
            row->operands[number] = path->places[number].offset - top.offset - WORD;
        }
    }
}

#ifdef CG_OUTSIDE
static uintptr_t never_returning[CG_NEVER_RETURNING_COUNT];

void cg_arch_locate_musl(const uintptr_t *functions)
{
    memcpy(never_returning, functions, sizeof never_returning);
}
#else
_Noreturn void __assert_fail(const char *, const char *, int, const char *);

static const uintptr_t never_returning[CG_NEVER_RETURNING_COUNT] = {
    (uintptr_t)abort, (uintptr_t)__assert_fail, (uintptr_t)exit};
#endif

bool cg_arch_row(uintptr_t address, bool is_exact, struct cg_row *row)
{
    struct path path;
    uintptr_t start = 0;
    const struct cg_module *module = cg_module_with_code(address);
    if (!module || module != cg_module_with_code(never_returning[0]))
        return false;
    for (size_t index = 0; index < CG_NEVER_RETURNING_COUNT; index++)
        if (never_returning[index] <= address - !is_exact && never_returning[index] > start)
            start = never_returning[index];
    /* Only at a call, since the path would run on into the next function. */
    if (!is_exact && address - start < SHORT_FUNCTION && explore(&path, start, address, false) &&
        path.sp.base == CG_SP && -path.sp.offset % (2 * WORD) == WORD) {
        *row = (struct cg_row){.cfa_register = CG_SP, .cfa_offset = WORD - path.sp.offset};
        fill(row, &path, path.pushed, (struct sum){CG_SP, 0});
        return true;
    }
    if (!explore(&path, address, 0, !is_exact))
        return false;
    *row = (struct cg_row){.cfa_register = path.sp.base, .cfa_offset = path.sp.offset + WORD};
    fill(row, &path, path.popped, path.sp);
    return true;
}

#endif
