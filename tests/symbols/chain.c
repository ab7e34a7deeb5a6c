/* entry calls helper, into which second and, in turn, first are inlined. */

static inline __attribute__((always_inline)) int first(volatile int *cell)
{
    return *cell; /* in first */
}

static inline __attribute__((always_inline)) int second(volatile int *cell)
{
    return first(cell + 1) * 3; /* in second */
}

static __attribute__((noinline, noclone)) int helper(volatile int *cell)
{
    return second(cell) + 7; /* in helper */
}

int entry(volatile int *cell)
{
    return helper(cell) + 1; /* in entry */
}
