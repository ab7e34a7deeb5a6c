#include "record/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "incident/incident.h"
#include "incident/settings.h"
#include "record/record.h"
#include "support/directory.h"
#include "support/system.h"
#include "support/text.h"

/* Where no reporter can run, nothing else stops a crash loop from filling the disk. */
enum { MAX_UNFINISHED = 1000, MAX_UNFINISHED_BYTES = 200000000 };

#define RAW ".raw"

static char path[CG_PATH_BYTES];
static unsigned unfinished;

static void add_utc_time(struct cg_text *text, int64_t seconds)
{
    /* Years run from March here, which puts each leap day at a year's end. */
    uint32_t days = seconds / 86400 + 719468, of_era = days % 146097;
    uint32_t year = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365;
    uint32_t of_year = of_era - (365 * year + year / 4 - year / 100);
    uint32_t month = (5 * of_year + 2) / 153, of_day = seconds % 86400;
    cg_add_number(text, days / 146097 * 400 + year + (month >= 10), 10, 4);
    cg_add_number(text, (month + 2) % 12 + 1, 10, 2);
    cg_add_number(text, of_year - (153 * month + 2) / 5 + 1, 10, 2);
    cg_add_char(text, 'T');
    cg_add_number(text, of_day / 3600 * 10000 + of_day / 60 % 60 * 100 + of_day % 60, 10, 6);
}

void cg_name_record(int64_t real_time, const uint8_t id[4])
{
    struct cg_text text = CG_TEXT_IN(path);
    cg_add(&text, cg_settings()->directory);
    cg_add_char(&text, '/');
    add_utc_time(&text, real_time / CG_SECOND);
    cg_add_char(&text, '-');
    cg_add_number(&text, cg_incident.pid, 10, 1);
    cg_add_char(&text, '-');
    for (unsigned index = 0; index < 4; index++)
        cg_add_number(&text, id[index], 16, 2);
    cg_add(&text, RAW);
}

const char *cg_record_path(void)
{
    return path;
}

void cg_copy_record_stem(char *to)
{
    size_t length = strlen(path) - strlen(RAW);
    memcpy(to, path, length);
    to[length] = '\0';
}

void cg_remove_draft(void)
{
    static char draft[CG_PATH_BYTES];
    struct cg_text text = CG_TEXT_IN(draft);
    cg_add(&text, cg_settings()->directory);
    cg_add(&text, "/.");
    cg_add(&text, strrchr(path, '/') + 1);
    text.length -= strlen(RAW);
    cg_add(&text, ".json.00000000.tmp");
    unlink(draft);
}

static void create_folders(mode_t mode)
{
    static char folder[CG_PATH_BYTES];
    for (size_t at = 0; path[at]; at++) {
        folder[at] = '\0';
        if (at && path[at] == '/')
            mkdir(folder, mode);
        folder[at] = path[at];
    }
}

static bool count_unfinished(const char *name)
{
    size_t length = strlen(name);
    unfinished += length > 4 && strcmp(name + length - 4, RAW) == 0;
    return true;
}

int cg_store_record(void)
{
    const struct cg_settings *settings = cg_settings();
    unfinished = 0;
    if (!cg_list_directory(settings->directory, count_unfinished))
        create_folders(settings->is_private ? 0700 : 0777);
    if (unfinished >= MAX_UNFINISHED || unfinished >= MAX_UNFINISHED_BYTES / cg_record_size())
        return -1;
    /* It is not scrubbed, so it is its owner's alone in any folder. */
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return -1;
    flock(file, LOCK_EX | LOCK_NB);
    if (cg_write_record(file) || lseek(file, 0, SEEK_CUR) > 0)
        return file;
    close(file);
    unlink(path);
    return -1;
}
