/* A native thread container: says how many steps it takes to reduce a number to one digit, by
 * multiplying its digits. The number is its argument, or else its index. */
#include <skerry.h>
#include <stdio.h>
#include <stdlib.h>

int skerry_main(int argc, char **argv) {
    const char *text = argc > 1 ? argv[1] : getenv("SKERRY_INDEX");
    char *end = NULL;
    unsigned long long number = text ? strtoull(text, &end, 10) : 0;
    if (!text || end == text || *end) {
        (void)fprintf(stderr, "usage: digits.so NUMBER\n");
        return 2;
    }
    int steps = 0;
    for (; number > 9; steps++) {
        unsigned long long product = 1;
        for (; number; number /= 10)
            product *= number % 10;
        number = product;
    }
    printf("%s takes %d steps\n", text, steps);
    return 0;
}
