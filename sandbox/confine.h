/* Puts a process in the default sandbox: a seccomp filter, and a Landlock domain that keeps it from
 * writing to cgroups, and so from lifting its own limits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "sandbox/site.h"

bool confine_has_seccomp(void);
bool confine_has_landlock(void);

/* Binds this process and all that it starts, and bars them from gaining privileges. */
bool confine_load_filter(const void *program, size_t size);

/* A Landlock ruleset, or -1 if the kernel has none that will do. */
int confine_make_ruleset(const Site *site);

/* Async-signal-safe. Like a system call, it returns -1 and sets errno. */
int confine_enter(int ruleset);
