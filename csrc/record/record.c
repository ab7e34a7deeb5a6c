#include "record/record.h"

#include <string.h>
#include <unistd.h>

#include "support/system.h"

enum { MAX_RECORD_BYTES = 64 << 20, MAX_WORDS = 256, MAX_NAME = 64 };

struct entry_header {
    uint16_t tag, word_count;
    uint32_t size;
};
_Static_assert(sizeof(struct entry_header) == 8, "the reader relies on this layout");

static const char MAGIC[8] = "CGRAW\0\1";

static char buffer[2 * CG_MAX_ENTRY_BYTES];

/* A step can be broken off anywhere, so these change only when an entry or a write is whole. */
static volatile size_t flushed, end;

static struct output {
    int descriptor;
    bool is_whole;
} outputs[2];
static size_t output_count;

void cg_begin_record(void)
{
    memcpy(buffer, MAGIC, sizeof MAGIC);
    flushed = output_count = 0;
    end = sizeof MAGIC;
}

void cg_add_record_descriptor(int descriptor)
{
    if (descriptor >= 0 && output_count < CG_COUNT(outputs))
        outputs[output_count++] = (struct output){descriptor, true};
}

void cg_flush_record(void)
{
    ssize_t size = end - flushed;
    for (struct output *output = outputs; size && output < outputs + output_count; output++)
        if (output->is_whole)
            output->is_whole = pwrite(output->descriptor, buffer, size, flushed) == size;
    flushed = end;
}

bool cg_record_is_whole(int descriptor)
{
    for (size_t index = 0; index < output_count; index++)
        if (outputs[index].descriptor == descriptor)
            return outputs[index].is_whole;
    return false;
}

static void append(enum cg_tag tag, const void *head, size_t word_count, size_t head_size,
                   const void *bytes, size_t size)
{
    struct entry_header header = {tag, word_count, head_size - 8 * word_count + size};
    size_t total = sizeof header + head_size + size;
    if (end + total > MAX_RECORD_BYTES)
        return;
    if (end - flushed + total > sizeof buffer)
        cg_flush_record();
    char *at = buffer + (end - flushed);
    memcpy(at, &header, sizeof header);
    if (head_size)
        memcpy(at + sizeof header, head, head_size);
    if (size)
        memcpy(at + sizeof header + head_size, bytes, size);
    atomic_signal_fence(memory_order_seq_cst);
    end += total;
}

void cg_record(enum cg_tag tag, const uint64_t *words, size_t count, const void *bytes, size_t size)
{
    if (count <= MAX_WORDS && size <= CG_MAX_ENTRY_BYTES)
        append(tag, words, count, 8 * count, bytes, size);
}

void cg_record_blob(const char *name, const void *content, size_t size)
{
    for (size_t done = 0; done < size && done < MAX_RECORD_BYTES; done += CG_MAX_ENTRY_BYTES) {
        size_t part = size - done < CG_MAX_ENTRY_BYTES ? size - done : CG_MAX_ENTRY_BYTES;
        append(CG_TAG_BLOB, name, 0, strnlen(name, MAX_NAME) + 1, (const char *)content + done,
               part);
    }
}

void cg_record_problem(const char *step, const char *reason)
{
    append(CG_TAG_PROBLEM, step, 0, strnlen(step, MAX_NAME) + 1, reason, strnlen(reason, 256));
}
