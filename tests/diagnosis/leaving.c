/* A library that ends the process, or prints why it is about to. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void leave(int status)
{
    exit(status);
}

void leave_at_once(int status)
{
    _exit(status);
}

void leave_quickly(int status)
{
    quick_exit(status);
}

void refuse_header(int size)
{
    fprintf(stderr, "mesh: a header of %d bytes is too short\n", size);
    exit(2);
}

void refuse_on_stdout(int size)
{
    printf("mesh: only %d vertices were given\n", size);
    exit(0);
}

void refuse_and_abort(int size)
{
    fprintf(stderr, "mesh: %d faces have no normal\n", size);
    abort();
}

void refuse_file(void)
{
    errno = ENOENT;
    perror("mesh.off");
    exit(1);
}

/* As libzmq's errno_assert does. */
void run_out_of_files(void)
{
    fprintf(stderr, "%s (%s:%d)\n", strerror(EMFILE), "poller.c", __LINE__);
    abort();
}

void tell_progress(int size)
{
    fprintf(stderr, "mesh: reading the next %d faces\n", size);
    printf("mesh: all the faces were read, %d of them\n", size);
}

static pthread_barrier_t together;

static void *leave_on_thread(void *status)
{
    pthread_barrier_wait(&together);
    exit((long)status);
}

void leave_on_threads(int count, long status)
{
    pthread_t thread;
    pthread_barrier_init(&together, NULL, count);
    while (count--)
        pthread_create(&thread, NULL, leave_on_thread, (void *)status);
    pthread_join(thread, NULL);
}

int leave_in_child(int status)
{
    pid_t child = fork();
    if (child == 0)
        exit(status);
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}

static void on_signal(int number)
{
    exit(number);
}

void leave_on_signal(int number)
{
    signal(number, on_signal);
}

static int stop[2];
static pthread_t worker;

static void *work(void *unused)
{
    while (poll(&(struct pollfd){stop[0], POLLIN, 0}, 1, -1) < 1)
        ;
    return unused;
}

static void join_worker(void)
{
    if (write(stop[1], "", 1) == 1 && pthread_join(worker, NULL) == 0)
        puts("joined");
}

void start_worker(void)
{
    if (pipe(stop) == 0 && pthread_create(&worker, NULL, work, NULL) == 0)
        atexit(join_worker);
}

static void cut_short(void)
{
    _exit(9);
}

__attribute__((constructor)) static void start(void)
{
    if (getenv("LEAVE_WHEN_LOADED"))
        exit(4);
    if (getenv("CUT_EXIT_SHORT"))
        atexit(cut_short);
}
