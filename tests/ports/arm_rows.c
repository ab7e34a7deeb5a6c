/* arm_rows FILE: for each line "OFFSET IS_EXACT", print the row that the file's instructions give.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/arm_flow.h"

int main(int count, char **arguments)
{
    int file = open(arguments[count - 1], O_RDONLY), is_exact;
    uintptr_t offset,
        start = (uintptr_t)mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    for (struct cg_row row; scanf("%u %d", &offset, &is_exact) == 2; putchar('\n')) {
        if (!cg_row_by_epilogue(start + offset, is_exact, &row) &&
            !cg_row_by_prologue(start + offset, is_exact, &row))
            continue;
        printf("%u %d", row.cfa_register, row.cfa_offset);
        for (unsigned number = 0; number < CG_REGISTER_COUNT; number++)
            printf(" %d", row.rules[number] == CG_AT_OFFSET ? row.operands[number] : 0);
    }
}
