#include "settings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "crashguard.h"
#include "support/system.h"

/* A report may still be reading the settings that were last replaced. */
static struct cg_settings *_Atomic current, *_Atomic replaced;

static struct cg_strings append(char **end, const char *start, size_t size)
{
    struct cg_strings copy = {memcpy(*end, start, size), size};
    *end += size;
    return copy;
}

bool cg_configure(const char *directory, bool is_private, int output, double timeout,
                  const char *reporter_command, size_t command_size,
                  const char *reporter_environment, size_t environment_size,
                  const char *variable_prefixes, size_t prefixes_size, const char *facts,
                  size_t facts_size)
{
    size_t directory_size = strlen(directory) + 1;
    size_t size = sizeof(struct cg_settings) + directory_size + command_size + environment_size +
                  prefixes_size + facts_size;
    struct cg_settings *fresh =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED)
        return false;
    struct stat file = {0};
    fstat(output, &file);
    *fresh = (struct cg_settings){
        .mapped_bytes = size,
        .is_private = is_private,
        .output = output,
        .output_device = file.st_dev,
        .output_inode = file.st_ino,
        .timeout = timeout * CG_SECOND,
    };
    char *end = (char *)(fresh + 1);
    fresh->directory = append(&end, directory, directory_size).start;
    fresh->reporter_command = append(&end, reporter_command, command_size);
    fresh->reporter_environment = append(&end, reporter_environment, environment_size);
    fresh->variable_prefixes = append(&end, variable_prefixes, prefixes_size);
    fresh->facts = append(&end, facts, facts_size);
    mprotect(fresh, size, PROT_READ);
    struct cg_settings *unused = atomic_exchange(&replaced, atomic_exchange(&current, fresh));
    if (unused)
        munmap(unused, unused->mapped_bytes);
    return true;
}

const struct cg_settings *cg_settings(void)
{
    return current;
}

int cg_output_descriptor(void)
{
    const struct cg_settings *settings = current;
    struct stat file;
    if (settings->output < 0)
        return -1;
    if (fstat(settings->output, &file) == 0 && file.st_dev == settings->output_device &&
        file.st_ino == settings->output_inode)
        return settings->output;
    /* The number now stands for another file. A redirected standard error is inheritable; a data
     * file that took the number of a closed one is not, and must not be written to. */
    return fcntl(STDERR_FILENO, F_GETFD) == 0 ? STDERR_FILENO : -1;
}
