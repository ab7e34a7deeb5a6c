#include "target/safe_read.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REMEMBERED_PAGES = 512 };

static uintptr_t readable_pages[REMEMBERED_PAGES];

/* The kernel copies the mask in before it rejects the operation, so the error tells a bad address
 * from a good one. Unlike process_vm_readv or a pipe, this needs no permission or descriptor. */
bool cg_probe(uintptr_t address)
{
    uintptr_t page = address & -(uintptr_t)CG_SMALLEST_PAGE;
    int saved_errno = errno;
    bool readable = page && syscall(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) < 0 &&
                    errno == EINVAL;
    errno = saved_errno;
    return readable;
}

void cg_forget_pages(void)
{
    memset(readable_pages, 0, sizeof readable_pages);
}

bool cg_readable(uintptr_t address, size_t size)
{
    if (address < CG_SMALLEST_PAGE || address + size < address)
        return false;
    uintptr_t last = (address + size - 1) / CG_SMALLEST_PAGE;
    for (uintptr_t page = address / CG_SMALLEST_PAGE; page <= last; page++) {
        uintptr_t *remembered = &readable_pages[page % REMEMBERED_PAGES];
        if (*remembered != page && !cg_probe(page * CG_SMALLEST_PAGE))
            return false;
        *remembered = page;
    }
    return true;
}

bool cg_read(void *to, uintptr_t address, size_t size)
{
    if (!cg_readable(address, size))
        return false;
    memcpy(to, (const void *)address, size);
    return true;
}

const void *cg_view(uintptr_t address, size_t size)
{
    return cg_readable(address, size) ? (const void *)address : NULL;
}
