#define _FILE_OFFSET_BITS 64
#include "preload/shim/fitness.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The first two are the kernel's own: BINPRM_BUF_SIZE, and exec_binprm's depth in fs/exec.c. */
enum { HEAD_BYTES = 256, MAX_INTERPRETERS = 5, MAX_SEGMENTS = 128, MAX_DYNAMIC = 512 };
enum { MAX_NAMES_BYTES = 1 << 20 };

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static const char *own_loader;

static int note_own_loader(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    own_loader = "";
    for (size_t index = 0; index < program->dlpi_phnum; index++)
        if (program->dlpi_phdr[index].p_type == PT_INTERP)
            own_loader = (const char *)(program->dlpi_addr + program->dlpi_phdr[index].p_vaddr);
    return 1;
}

__attribute__((constructor)) static void find_own_loader(void)
{
    dl_iterate_phdr(note_own_loader, NULL);
}

bool cg_names_sanitizer(const char *names)
{
    return strstr(names, "san.so") || strstr(names, "libclang_rt.");
}

static char *read_text(int file, off_t offset, char text[HEAD_BYTES + 1])
{
    memset(text, 0, HEAD_BYTES + 1);
    return pread(file, text, HEAD_BYTES, offset) > 0 ? text : strcpy(text, "");
}

static bool read_segment(int file, const ElfW(Ehdr) * elf, size_t index, ElfW(Phdr) * segment)
{
    return index < elf->e_phnum && index < MAX_SEGMENTS &&
           pread(file, segment, sizeof *segment, elf->e_phoff + index * sizeof *segment) ==
               sizeof *segment;
}

static bool read_dynamic(int file, off_t table, size_t index, ElfW(Dyn) * entry)
{
    return index < MAX_DYNAMIC &&
           pread(file, entry, sizeof *entry, table + index * sizeof *entry) == sizeof *entry &&
           entry->d_tag != DT_NULL;
}

static off_t offset_of(int file, const ElfW(Ehdr) * elf, ElfW(Addr) address)
{
    ElfW(Phdr) segment;
    for (size_t index = 0; read_segment(file, elf, index, &segment); index++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

static ElfW(Addr) dynamic_value(int file, off_t table, int tag)
{
    ElfW(Dyn) entry;
    for (size_t index = 0; read_dynamic(file, table, index, &entry); index++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

/* A runtime that is linked in leaves no name in a stripped program. But it starts from
 * .preinit_array, which next to nothing else uses. */
static bool has_sanitizer(int file, off_t table, off_t names)
{
    ElfW(Dyn) entry;
    char name[HEAD_BYTES + 1];
    for (size_t index = 0; read_dynamic(file, table, index, &entry); index++)
        if ((entry.d_tag == DT_PREINIT_ARRAYSZ && entry.d_un.d_val) ||
            (entry.d_tag == DT_NEEDED &&
             cg_names_sanitizer(read_text(file, names + entry.d_un.d_val, name))))
            return true;
    return false;
}

/* An interpreter, or a program that embeds one, imports or exports Python's functions. */
static bool names_python(int file, off_t names, size_t size)
{
    static const char prefix[] = "Py_";
    char piece[HEAD_BYTES + 1];
    for (size_t done = 0; done < size && done < MAX_NAMES_BYTES;
         done += HEAD_BYTES - strlen(prefix))
        if (memmem(read_text(file, names + done, piece), HEAD_BYTES, prefix, strlen(prefix)))
            return true;
    return false;
}

/* Another PT_INTERP comes with another C library: musl, or a glibc that may be too old for us. */
static bool is_own_loader(const char *path)
{
    struct stat theirs, ours;
    if (!own_loader) /* Another library's constructor is starting a program. */
        find_own_loader();
    return stat(path, &theirs) == 0 && stat(own_loader, &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

/* A static program loads nothing, and hands the variables on to any Python that it starts. */
static bool is_fit_elf(int file, const ElfW(Ehdr) * elf, bool *is_python)
{
    if (memcmp(elf->e_ident, __ehdr_start.e_ident, EI_VERSION) != 0 ||
        elf->e_machine != __ehdr_start.e_machine)
        return false;
    ElfW(Phdr) segment;
    char loader[HEAD_BYTES + 1];
    for (size_t index = 0; read_segment(file, elf, index, &segment); index++) {
        if (segment.p_type == PT_INTERP &&
            !is_own_loader(read_text(file, segment.p_offset, loader)))
            return false;
        if (segment.p_type != PT_DYNAMIC)
            continue;
        off_t table = segment.p_offset;
        off_t names = offset_of(file, elf, dynamic_value(file, table, DT_STRTAB));
        if (has_sanitizer(file, table, names))
            return false;
        if (is_python)
            *is_python = names_python(file, names, dynamic_value(file, table, DT_STRSZ));
    }
    return true;
}

/* Opening a device or a FIFO has effects. */
static int open_executable(int folder, const char *path)
{
    struct stat status;
    if (fstatat(folder, path, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
        faccessat(folder, path, X_OK, 0) < 0)
        return -1;
    return openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int open_on_path(const char *name, const char *folders)
{
    char path[PATH_MAX];
    for (size_t length;; folders += length + 1) {
        length = strcspn(folders, ":");
        if (length + strlen(name) + 2 <= sizeof path) {
            strcpy(mempcpy(mempcpy(path, folders, length), "/", length ? 1 : 0), name);
            int file = open_executable(AT_FDCWD, path);
            if (file >= 0)
                return file;
        }
        if (!folders[length])
            return -1;
    }
}

static int open_program(struct cg_program program)
{
    if (!*program.name)
        return fcntl(program.folder, F_DUPFD_CLOEXEC, 0);
    if (program.search_path && !strchr(program.name, '/'))
        return open_on_path(program.name, program.search_path);
    return open_executable(program.folder, program.name);
}

bool cg_can_load_ours(struct cg_program program, bool *is_python)
{
    union {
        ElfW(Ehdr) elf;
        char text[HEAD_BYTES + 1];
    } head;
    for (int depth = 0, file; depth <= MAX_INTERPRETERS; depth++) {
        if (!program.name || (file = open_program(program)) < 0)
            return false;
        bool is_script = strncmp(read_text(file, 0, head.text), "#!", 2) == 0;
        /* Other text goes to the shell. */
        bool is_elf = memcmp(head.text, ELFMAG, SELFMAG) == 0;
        bool is_fit = is_elf ? is_fit_elf(file, &head.elf, is_python) : head.text[0] != 0;
        close(file);
        if (!is_script)
            return is_fit;
        char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = 0;
        program = (struct cg_program){AT_FDCWD, interpreter, NULL};
    }
    return false;
}
