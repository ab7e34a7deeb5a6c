#include "support/text.h"

#include <string.h>

static const char DIGITS[] = "0123456789abcdef";

struct cg_text cg_text_in(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct cg_text){buffer, 0, capacity};
}

void cg_add_char(struct cg_text *text, char character)
{
    if (text->length + 1 < text->capacity) {
        text->start[text->length++] = character;
        text->start[text->length] = '\0';
    }
}

void cg_add(struct cg_text *text, const char *string)
{
    while (*string && text->length + 1 < text->capacity)
        cg_add_char(text, *string++);
}

void cg_add_number(struct cg_text *text, uint64_t value, unsigned base, unsigned least_digits)
{
    char reversed[20];
    unsigned count = 0;
    do {
        reversed[count++] = DIGITS[value % base];
        value /= base;
    } while ((value || count < least_digits) && count < sizeof reversed);
    while (count)
        cg_add_char(text, reversed[--count]);
}

uint64_t cg_parse_number(const char **at, unsigned base)
{
    uint64_t value = 0;
    *at += strspn(*at, " \t");
    if (strncmp(*at, "0x", 2) == 0)
        *at += 2;
    for (const char *digit; (digit = memchr(DIGITS, **at, base)); ++*at)
        value = value * base + (digit - DIGITS);
    return value;
}
