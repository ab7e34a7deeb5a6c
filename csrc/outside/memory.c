/* A page that a core file lacks counts as readable, and yet no read of it succeeds: a return
 * address that points there is neither a smashed one nor a call to nowhere. */
#include "outside/memory.h"

#include <string.h>

#include "target/safe_read.h"

enum { REMEMBERED_PAGES = 512, MAX_VIEW = 8192 };

static cg_page_reader *read_page;
static uintptr_t numbers[REMEMBERED_PAGES];
static struct page {
    enum cg_page state;
    char content[CG_SMALLEST_PAGE];
} pages[REMEMBERED_PAGES];

static const struct page *page_at(uintptr_t address)
{
    uintptr_t number = address / CG_SMALLEST_PAGE, slot = number % REMEMBERED_PAGES;
    if (numbers[slot] != number + 1) {
        numbers[slot] = number + 1;
        pages[slot].state = read_page(number * CG_SMALLEST_PAGE, pages[slot].content);
    }
    return &pages[slot];
}

void cg_read_through(cg_page_reader *reader)
{
    read_page = reader;
}

bool cg_probe(uintptr_t address)
{
    return page_at(address)->state != CG_PAGE_UNMAPPED;
}

void cg_forget_pages(void)
{
    memset(numbers, 0, sizeof numbers);
}

bool cg_readable(uintptr_t address, size_t size)
{
    if (address < CG_SMALLEST_PAGE || address + size < address)
        return false;
    uintptr_t last = (address + size - 1) / CG_SMALLEST_PAGE;
    for (uintptr_t number = address / CG_SMALLEST_PAGE; number <= last; number++)
        if (!cg_probe(number * CG_SMALLEST_PAGE))
            return false;
    return true;
}

bool cg_read(void *to, uintptr_t address, size_t size)
{
    if (!cg_readable(address, size))
        return false;
    for (size_t done = 0, part; done < size; done += part) {
        const struct page *page = page_at(address + done);
        size_t offset = (address + done) % CG_SMALLEST_PAGE;
        if (page->state != CG_PAGE_READ)
            return false;
        part = size - done < CG_SMALLEST_PAGE - offset ? size - done : CG_SMALLEST_PAGE - offset;
        memcpy((char *)to + done, page->content + offset, part);
    }
    return true;
}

const void *cg_view(uintptr_t address, size_t size)
{
    static _Alignas(16) char view[MAX_VIEW];
    return size <= sizeof view && cg_read(view, address, size) ? view : NULL;
}
