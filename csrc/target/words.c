#include "target/safe_read.h"

uintptr_t cg_word_at(uintptr_t address)
{
    uintptr_t word;
    return CG_READ(word, address) ? word : 0;
}

size_t cg_read_string(char *to, size_t capacity, uintptr_t address)
{
    size_t length = 0;
    while (length + 1 < capacity && CG_READ(to[length], address + length) && to[length])
        length++;
    to[length] = '\0';
    return length;
}
