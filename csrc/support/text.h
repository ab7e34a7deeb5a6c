/* Build and read text without stdio, which is not signal-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Always ends in a NUL. What does not fit is dropped. */
struct cg_text {
    char *start;
    size_t length, capacity;
};

struct cg_text cg_text_in(char *buffer, size_t capacity);
#define CG_TEXT_IN(array) cg_text_in(array, sizeof(array))

void cg_add_char(struct cg_text *text, char character);
void cg_add(struct cg_text *text, const char *string);
void cg_add_number(struct cg_text *text, uint64_t value, unsigned base, unsigned least_digits);

/* Skips blanks and "0x", and leaves `*at` after the digits. */
uint64_t cg_parse_number(const char **at, unsigned base);
