/* Faults that tell when they happened, and what the capture cost. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static volatile double cpu_at_fault;

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Of all threads, and of the helper process that makes the record. */
static double cpu_so_far(void)
{
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    return seconds(CLOCK_PROCESS_CPUTIME_ID) + used.ru_utime.tv_sec + used.ru_stime.tv_sec +
           (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

static void print_cpu(int number)
{
    dprintf(STDOUT_FILENO, "%f\n", cpu_so_far() - cpu_at_fault);
    _exit(number);
}

/* crashguard calls an earlier handler of this kind as soon as it is done. */
void print_cpu_after_capture(void)
{
    signal(SIGSEGV, print_cpu);
}

int fault(volatile int *address)
{
    dprintf(STDOUT_FILENO, "%f\n", seconds(CLOCK_MONOTONIC));
    cpu_at_fault = cpu_so_far();
    return *address;
}
