#include "record/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "incident.h"
#include "settings.h"
#include "support/directory.h"
#include "support/system.h"
#include "support/text.h"

/* Where no reporter can run, nothing else stops a crash loop from filling the disk. */
enum { MAX_UNFINISHED = 100 };

static char path[CG_PATH_BYTES];
static size_t stem_length;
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
    stem_length = text.length;
}

const char *cg_record_path(const char *suffix)
{
    struct cg_text text = {path, stem_length, sizeof path};
    cg_add(&text, suffix);
    return path;
}

static void create_folders(mode_t mode)
{
    for (size_t at = 1; at < stem_length; at++) {
        if (path[at] == '/') {
            path[at] = '\0';
            mkdir(path, mode);
            path[at] = '/';
        }
    }
}

static bool count_unfinished(const char *name)
{
    size_t length = strlen(name);
    unfinished += length > 4 && strcmp(name + length - 4, ".raw") == 0;
    return unfinished < MAX_UNFINISHED;
}

int cg_create_record_file(void)
{
    const struct cg_settings *settings = cg_settings();
    unfinished = 0;
    if (!cg_list_directory(settings->directory, count_unfinished) && errno == ENOENT)
        create_folders(settings->is_private ? 0700 : 0777);
    if (unfinished == MAX_UNFINISHED)
        return -1;
    int file = open(cg_record_path(".raw"), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                    settings->is_private ? 0600 : 0666);
    if (file >= 0)
        flock(file, LOCK_EX | LOCK_NB);
    return cg_lift_descriptor(file);
}
