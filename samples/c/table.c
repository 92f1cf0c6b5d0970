/* table: finds the longest Collatz chain that starts below 100 million, and remembers the length of
 * every one. The table takes 400M, so this runs out of memory in a smaller container. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { STARTS = 100000000 };

int main(void) {
    uint32_t *steps = calloc(STARTS, sizeof *steps);
    if (!steps) {
        perror("table");
        return 1;
    }
    uint64_t best = 1;
    for (uint64_t start = 2; start < STARTS; start++) {
        uint64_t n = start;
        uint32_t count = 0;
        for (; n >= start; count++)
            n = n % 2 ? 3 * n + 1 : n / 2;
        steps[start] = count + steps[n];
        best = steps[start] > steps[best] ? start : best;
    }
    printf("%lu takes %u steps\n", (unsigned long)best, steps[best]);
    free(steps);
    return 0;
}
