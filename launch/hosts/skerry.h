/* A native thread container for Skerry is a shared object that exports this function:
 *
 *     cc -shared -fPIC -o task.so task.c
 *     skerry run --container thread -n 1000 -- ./task.so
 *
 * It is called as main would be, but on a fresh thread, and what it returns is the exit code. */
#ifndef SKERRY_H
#define SKERRY_H

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((visibility("default"))) int skerry_main(int argc, char **argv);

#ifdef __cplusplus
}
#endif

#endif
