/* The code is run on symbols, along each branch: a value is what some register held at the start
 * plus a constant, or the word at such an address. Compilers keep the stack pointer the same on all
 * paths to an instruction, so the first path that arrives is as good as any. */
#include "arch/arm_flow.h"

#include <string.h>

#include "arch/arm_decode.h"

enum { WORD = 4, MAX_STEPS = 8192, MAX_PENDING = 128, VISITED_BITS = 1 << 16 };
enum { MAX_FUNCTION_BYTES = 128 << 10, MAX_ARGUMENT_BYTES = 16, MAX_BEFORE_PUSH = 24 };
enum { NOT_SAVED = 1 };
enum { THUMB_FP = 7, SCRATCH = 12, LINK_BIT = 1 << CG_LINK, KEPT = CG_CALLEE_SAVED | LINK_BIT };

struct value {
    enum { UNKNOWN, SUM, LOADED } kind : 8;
    uint8_t base;
    int32_t offset;
};

struct path {
    uintptr_t address;
    struct value values[CG_REGISTER_COUNT];
    int32_t saved_at[CG_REGISTER_COUNT]; /* From the first stack pointer. */
};

/* What became of a path at an instruction. */
enum turn { GOES_ON, ENDS, RETURNS, JUMPS_AWAY };

static struct {
    uintptr_t goal; /* 0 to look for a return. */
    struct path pending[MAX_PENDING];
    struct path in_body; /* At the first call or computed jump, if it has an address. */
    bool has_jumped;
    unsigned pending_count, steps;
    uint8_t visited[VISITED_BITS / 8];
} search;

static bool is_sum_of(struct value value, unsigned base)
{
    return value.kind == SUM && value.base == base;
}

static struct value plus(struct value value, int32_t amount)
{
    value.offset += amount;
    return value.kind == SUM || !amount ? value : (struct value){0};
}

static bool is_return_address(struct value value)
{
    return value.kind == LOADED || (is_sum_of(value, CG_LINK) && !value.offset);
}

/* If the saved return address is off the stack again, any jump is a call that takes our place. */
static bool has_left_frame(const struct path *path)
{
    struct value link = path->values[CG_LINK], sp = path->values[CG_SP];
    if (search.goal) /* The search began at a push. */
        return is_sum_of(sp, CG_SP) && path->saved_at[CG_LINK] != NOT_SAVED &&
               sp.offset > path->saved_at[CG_LINK];
    return link.kind == LOADED && is_sum_of(sp, link.base) && link.offset < sp.offset;
}

static void follow_later(const struct path *path, uintptr_t address)
{
    uint8_t *visited = &search.visited[address / 2 % VISITED_BITS / 8], bit = 1u << address / 2 % 8;
    if (*visited & bit || search.pending_count == MAX_PENDING)
        return;
    *visited |= bit;
    search.pending[search.pending_count] = *path;
    search.pending[search.pending_count++].address = address;
}

static bool move_registers(struct path *path, const struct cg_instruction *instruction)
{
    struct value base = path->values[instruction->from], place = plus(base, instruction->offset);
    bool is_of_ours = is_sum_of(place, CG_SP);
    for (unsigned number = 0; number < CG_REGISTER_COUNT; number++) {
        unsigned origin = number == CG_PC ? CG_LINK : number;
        if (!(instruction->list >> number & 1))
            continue;
        if (instruction->operation == CG_STORE) {
            /* A register that must be kept is saved before it is stored for any other reason. */
            if (is_of_ours && instruction->from == CG_SP && path->saved_at[number] == NOT_SAVED &&
                is_sum_of(path->values[number], number))
                path->saved_at[number] = place.offset;
            /* This is the next function, behind a call that never returns. */
            if (number == CG_LINK && instruction->from == CG_SP && instruction->amount &&
                path->saved_at[number] != place.offset)
                return false;
        } else if (is_of_ours && path->saved_at[origin] == place.offset) {
            path->values[number] = (struct value){SUM, origin, 0};
        } else {
            path->values[number] =
                (struct value){place.kind == SUM ? LOADED : UNKNOWN, place.base, place.offset};
        }
        place = plus(place, WORD);
    }
    if (instruction->amount)
        path->values[instruction->from] = plus(base, instruction->amount);
    return true;
}

/* Nothing but padding and constants follows many a call that never returns. */
static bool runs_into_data(uintptr_t address)
{
    return address & 2 ? cg_halfword_at(address) == 0xbf00 && cg_is_literal(address + 2)
                       : cg_is_literal(address);
}

static void forget_scratch_registers(struct path *path)
{
    for (unsigned number = 0; number < CG_PC; number++)
        if (number != CG_SP && !(CG_CALLEE_SAVED >> number & 1))
            path->values[number].kind = UNKNOWN;
}

static enum turn return_by_link(struct path *path)
{
    path->values[CG_PC] = path->values[CG_LINK];
    return is_return_address(path->values[CG_PC]) ? RETURNS : ENDS;
}

static enum turn jump_away(struct path *path)
{
    return has_left_frame(path) ? return_by_link(path) : JUMPS_AWAY;
}

static enum turn run(struct path *path, const struct cg_instruction *instruction)
{
    unsigned to = instruction->to;
    switch (instruction->operation) {
    case CG_STOP:
        return ENDS;
    case CG_ADD:
        path->values[to] = plus(path->values[instruction->from], instruction->amount);
        /* A PLT entry, which leaves for another library, starts with "bx pc" or ends with a load.
         */
        if (to == CG_PC && (instruction->from == CG_LINK || instruction->from == CG_PC))
            return return_by_link(path);
        return to == CG_PC ? jump_away(path) : GOES_ON;
    case CG_COMPUTE:
        path->values[to].kind = UNKNOWN;
        return to == CG_PC ? jump_away(path) : GOES_ON;
    case CG_LOAD:
    case CG_STORE:
        if (!move_registers(path, instruction))
            return ENDS;
        if (instruction->operation == CG_STORE || !(instruction->list >> CG_PC))
            return GOES_ON;
        if (instruction->from != CG_SP)
            return instruction->from == SCRATCH && instruction->amount ? return_by_link(path)
                                                                       : jump_away(path);
        return is_return_address(path->values[CG_PC]) ? RETURNS : ENDS;
    case CG_BRANCH:
        if (jump_away(path) == RETURNS && !instruction->is_conditional)
            return RETURNS;
        follow_later(path, instruction->target);
        return ENDS;
    case CG_CALL:
    case CG_CALL_REGISTER:
        if (!search.in_body.address)
            search.in_body = *path;
        forget_scratch_registers(path);
        return path->address != search.goal && runs_into_data(path->address) ? ENDS : GOES_ON;
    default:
        return GOES_ON;
    }
}

/* Leaves `path` at the goal, or at a return. */
static bool follow(struct path *path)
{
    struct path trial;
    unsigned conditionals = 0;
    bool is_trying = false;
    while (search.steps++ < MAX_STEPS && path->address != search.goal) {
        struct cg_instruction instruction = cg_decode(path->address);
        bool is_conditional = instruction.is_conditional || conditionals;
        conditionals = instruction.operation == CG_IF_THEN ? (unsigned)instruction.amount
                                                           : conditionals - !!conditionals;
        path->address += instruction.size;
        /* A run of conditional instructions, such as an early return, is tried on a copy. */
        if (is_conditional && !is_trying)
            trial = *path;
        trial.address = path->address;
        struct path *subject = is_conditional ? &trial : path;
        enum turn turn = run(subject, &instruction);
        is_trying = is_conditional && turn == GOES_ON;
        if (turn == RETURNS && !search.goal && subject->values[CG_SP].kind == SUM) {
            *path = *subject;
            return true;
        }
        if (turn == JUMPS_AWAY && !search.has_jumped) {
            search.in_body = *subject;
            search.has_jumped = true;
        }
        if (turn != GOES_ON && !is_conditional)
            return false;
    }
    return path->address == search.goal;
}

static bool explore(struct path *path, uintptr_t goal)
{
    search.goal = goal;
    search.pending_count = search.steps = search.in_body.address = search.has_jumped = 0;
    memset(search.visited, 0, sizeof search.visited);
    while (!follow(path)) {
        if (!search.pending_count || search.steps >= MAX_STEPS)
            return false;
        *path = search.pending[--search.pending_count];
    }
    return true;
}

static struct path path_from(uintptr_t address)
{
    struct path path = {.address = address};
    for (unsigned number = 0; number < CG_PC; number++) {
        path.values[number] = (struct value){SUM, number, 0};
        path.saved_at[number] = NOT_SAVED;
    }
    return path;
}

static void set_place(struct cg_row *row, unsigned number, int32_t offset)
{
    row->rules[number] = CG_AT_OFFSET;
    row->operands[number] = offset;
}

bool cg_row_by_epilogue(uintptr_t address, bool is_exact, struct cg_row *row)
{
    struct path path = path_from(address);
    if (!is_exact)
        forget_scratch_registers(&path);
    if ((!is_exact && runs_into_data(address)) || !explore(&path, 0))
        return false;
    struct value sp = path.values[CG_SP];
    path.values[CG_LINK] = path.values[CG_PC];
    *row = (struct cg_row){.return_column = CG_LINK,
                           .cfa_register = sp.base,
                           .cfa_offset = sp.offset,
                           .is_from_code = true};
    for (unsigned number = 0; number < CG_PC; number++) {
        struct value value = path.values[number];
        if (KEPT >> number & 1 && value.kind == LOADED && value.base == sp.base)
            set_place(row, number, value.offset - sp.offset);
    }
    return true;
}

static bool is_push(const struct cg_instruction *instruction)
{
    return instruction->operation == CG_STORE && instruction->from == CG_SP &&
           instruction->amount < 0 && !instruction->is_conditional;
}

static uintptr_t find_push_of_link(uintptr_t address)
{
    unsigned step = address & 1 ? 2 : 4;
    for (uintptr_t at = address - step; address - at < MAX_FUNCTION_BYTES; at -= step) {
        struct cg_instruction instruction = cg_decode(at);
        if (is_push(&instruction) && instruction.list >> CG_LINK == 1 && !cg_is_literal(at) &&
            (step == 4 || cg_starts_instruction(at) || cg_is_literal(at - 2)))
            return at;
    }
    return 0;
}

/* A function may first put the arguments that came in registers beside those on the stack. */
static uintptr_t start_of_prologue(uintptr_t push)
{
    unsigned step = push & 1 ? 2 : 4;
    for (uintptr_t at = push - step; push - at <= MAX_BEFORE_PUSH; at -= step) {
        struct cg_instruction instruction = cg_decode(at);
        bool makes_room = is_push(&instruction)
                              ? instruction.list >> 3 == 1
                              : instruction.operation == CG_ADD && instruction.to == CG_SP &&
                                    instruction.from == CG_SP;
        struct path path = path_from(at);
        if (makes_room && instruction.amount < 0 && instruction.amount >= -MAX_ARGUMENT_BYTES &&
            (step == 4 || cg_starts_instruction(at) || cg_is_literal(at - 2)) &&
            !cg_is_literal(at) && explore(&path, push))
            return at;
    }
    return push;
}

bool cg_row_by_prologue(uintptr_t address, bool is_exact, struct cg_row *row)
{
    uintptr_t push = find_push_of_link(address);
    if (!push)
        return false;
    struct path path = path_from(start_of_prologue(push));
    /* Behind a computed jump, or in a handler of exceptions, the frame is as in the rest of the
     * body. */
    if (!explore(&path, address)) {
        if (!search.in_body.address || (is_exact && !search.has_jumped))
            return false;
        path = search.in_body;
    }
    unsigned base = is_sum_of(path.values[CG_SP], CG_SP) ? CG_SP : address & 1 ? THUMB_FP : CG_FP;
    *row = (struct cg_row){.return_column = CG_LINK,
                           .cfa_register = base,
                           .cfa_offset = -path.values[base].offset,
                           .is_from_code = true};
    for (unsigned number = 0; number < CG_PC; number++)
        if (KEPT >> number & 1 && path.saved_at[number] != NOT_SAVED)
            set_place(row, number, path.saved_at[number]);
    return is_sum_of(path.values[base], CG_SP);
}
