/* load STEP NUMBER...: puts a fixed, small load on its container, one step after another. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MEGABYTE = 1 << 20, WAIT_S = 60 };

static char *memory_map(long megabytes, int sharing) {
    char *memory = mmap(NULL, megabytes * MEGABYTE, PROT_READ | PROT_WRITE,
                        sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        perror("mmap");
        exit(2);
    }
    return memory;
}

static void step_hog(long megabytes) {
    memset(memory_map(megabytes, MAP_PRIVATE), 1, megabytes * MEGABYTE);
}

static void step_share(long megabytes) {
    memset(memory_map(megabytes, MAP_SHARED), 1, megabytes * MEGABYTE);
}

static void step_map(long megabytes) {
    memory_map(megabytes, MAP_PRIVATE)[0] = 1;
}

static void step_hold(long ms) {
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

static void step_spin(long cpu_ms) {
    while (clock() < cpu_ms * (CLOCKS_PER_SEC / 1000))
        ;
}

static void step_fork(long count) {
    for (long i = 0; i < count; i++) {
        pid_t pid = fork();
        if (pid < 0) {
            printf("refused after %ld\n", i);
            exit(3);
        }
        if (pid == 0)
            _exit((int)sleep(WAIT_S));
    }
}

static void *thread_wait(void *nothing) {
    sleep(WAIT_S);
    return nothing;
}

static void step_threads(long count) {
    for (long i = 0; i < count; i++)
        if (pthread_create(&(pthread_t){0}, NULL, thread_wait, NULL) != 0) {
            printf("refused after %ld\n", i);
            exit(3);
        }
}

static const struct {
    const char *name;
    void (*run)(long number);
} STEPS[] = {
    {"hog", step_hog},   {"share", step_share}, {"map", step_map},         {"hold", step_hold},
    {"spin", step_spin}, {"fork", step_fork},   {"threads", step_threads}, {0}};

int main(int argc, char **argv) {
    for (int i = 1; i + 1 < argc; i += 2) {
        size_t step = 0;
        while (STEPS[step].name && strcmp(STEPS[step].name, argv[i]) != 0)
            step++;
        if (!STEPS[step].name)
            return 2;
        STEPS[step].run(strtol(argv[i + 1], NULL, 10));
    }
    return 0;
}
