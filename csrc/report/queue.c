#include "report/queue.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "support/system.h"

/* A place is a POSIX record lock on one byte of a device that every user can open and no program
 * locks. So it needs no file, and ends with its holder. A container has a /dev of its own. */
#define SHARED_FILE "/dev/full"
#define POLL (20 * CG_MILLISECOND)

enum { PLACES = 8, FIRST_BYTE = 0x63726173 };

static int file;

bool cg_take_place(int64_t deadline)
{
    file = open(SHARED_FILE, O_WRONLY | O_CLOEXEC);
    for (;; cg_sleep(POLL)) {
        for (unsigned place = 0; place < PLACES; place++) {
            struct flock byte = {.l_type = F_WRLCK, .l_start = FIRST_BYTE + place, .l_len = 1};
            if (fcntl(file, F_SETLK, &byte) == 0 || (errno != EAGAIN && errno != EACCES))
                return true;
        }
        if (cg_now() >= deadline)
            return false;
    }
}

void cg_leave_place(void)
{
    close(file);
    file = -1;
}
