/* primes LIMIT: counts the primes below LIMIT. Under `skerry run -n N`, each copy takes one of N
 * slices, and leaves its count in the job's folder. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static long variable_number(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

/* -1 if there is no memory for the sieve. */
static long primes_count(long from, long to) {
    bool *composite = calloc(to - from + 1, sizeof *composite);
    if (!composite)
        return -1;
    for (long factor = 2; factor * factor < to; factor++) {
        long first = (from + factor - 1) / factor;
        for (long n = factor * (first > factor ? first : factor); n < to; n += factor)
            composite[n - from] = true;
    }
    long count = 0;
    for (long n = from; n < to; n++)
        count += n >= 2 && !composite[n - from];
    free(composite);
    return count;
}

static bool count_save(const char *folder, long index, long count) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/primes.%ld", folder, index);
    FILE *file = fopen(path, "we");
    return file && (fprintf(file, "%ld\n", count) > 0) + (fclose(file) == 0) == 2;
}

int main(int argc, char **argv) {
    long limit = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (limit < 1 || limit > INT_MAX) {
        (void)fputs("usage: primes LIMIT\n", stderr);
        return 2;
    }
    long index = variable_number("SKERRY_INDEX", 0);
    long copies = variable_number("SKERRY_COUNT", 1);
    long from = limit * index / copies;
    long to = limit * (index + 1) / copies;
    long count = primes_count(from, to);
    const char *folder = getenv("SKERRY_JOB_DIR");
    if (count < 0 || (folder && !count_save(folder, index, count))) {
        perror("primes");
        return 1;
    }
    printf("%ld primes from %ld up to %ld\n", count, from, to);
    return 0;
}
