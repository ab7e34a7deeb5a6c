#include "support/directory.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_READS = 256 };

struct kernel_entry {
    uint64_t inode, offset;
    uint16_t length;
    uint8_t type;
    char name[];
};

bool cg_list_directory(const char *path, bool (*visit)(const char *name))
{
    static _Alignas(struct kernel_entry) char buffer[32 << 10];
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool wanted = true;
    for (unsigned reads = 0; wanted && reads < MAX_READS; reads++) {
        long size = syscall(SYS_getdents64, folder, buffer, sizeof buffer);
        wanted = size > 0;
        for (long at = 0; wanted && at < size;) {
            const struct kernel_entry *entry = (const void *)(buffer + at);
            wanted = entry->length && visit(entry->name);
            at += entry->length;
        }
    }
    close(folder);
    return true;
}
