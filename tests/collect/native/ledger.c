/* A chain of calls with variables of every kind, which ends in a write through null. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SEPARATE __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

enum side { DEBIT = -1, EVEN, CREDIT = 7 };
typedef struct { int x, y; } point;

struct entry {
    int64_t cents;
    const char *memo;
    enum side side;
    unsigned cleared : 1, kind : 5;
    int drift : 9;
    float rate;
    union { uint32_t code; int32_t signed_code; };
    struct entry *next;
};

volatile long sink;
static long *volatile nowhere;

SEPARATE long note(long value) { return sink += value; }

SEPARATE long post(struct entry *entry, long *total, int row, double weight, float share, short step)
{
    static int calls = 40;
    long before = entry->cents * row;
    unsigned char tag = row + 200;
    const int limit = 99;
    calls += step;
    *total = before + tag + limit;
    sink = weight * share + calls + step + row;
    return before + entry->kind;
}

INLINED long settle(struct entry *entry, int row, bool is_late)
{
    int penalty = is_late ? row * 3 : -1;
    long posted = post(entry, nowhere, row + 1, entry->rate * 2.5, entry->rate, -3);
    return note(posted + penalty + row);
}

SEPARATE long by_value(point corner, uint64_t mask, int8_t bias, struct entry *first)
{
    point moved = {corner.x + 5, corner.y * bias};
    long sum = 0;
    for (struct entry *each = first; each; each = each->next) {
        int row = moved.x + each->kind;
        if (each->side == DEBIT)
            sum += settle(each, row, mask & 1);
        sum += note(row);
    }
    return sum + moved.y + mask + corner.x;
}

/* Its arguments are dead by the call, so only the caller's DWARF has them. */
SEPARATE long forget(int width, long depth, struct entry *first)
{
    point corner = {width * 2, depth - 9};
    return note(by_value(corner, 0xfedcba9876543211u + sink % 2 * 2, -4, first)) + 1;
}

SEPARATE long many(int a, long b, short c, unsigned d, char e, size_t f, int g, long h, double i,
                   struct entry *first)
{
    int twice = a * 2;
    long result = forget(twice + 1, 70000000000, first);
    {
        int a = note(g);
        result += a;
    }
    return note(result + twice + b + c + d + e + f + g + h + i);
}

SEPARATE long descend(int level, const char *label, struct entry *first)
{
    unsigned long long seed = 0x8000000000000000u + level;
    int level_squared = level * level;
    long below = level ? descend(level - 1, label + 1, first)
                       : many(sink + 11, -22, -33, 4000000000u, 'e', 66, 77 + sink, -88, 9.75, first);
    return note(below ^ seed) + level_squared + *label;
}

long ledger(int count, const char *title)
{
    struct entry last = {-125000, "rent", DEBIT, 1, 19, -200, 0.1f, {0xfffffff0}, NULL};
    struct entry first = {990, "tea", CREDIT, 0, 3, 255, 1.5f, {12}, &last};
    char name[8] = "ledger";
    double scale = count / 8.0;
    enum side expected = count > 1 ? CREDIT : EVEN;
    long total = descend(count, title, &first);
    return note(total * scale) + expected + name[count];
}
