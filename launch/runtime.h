/* Sizes a managed runtime from its grant: a JVM, Mono or .NET. */
#pragma once

#include "launch/message.h"

/* The runtime that a task has: the one it names, else the one that its program is. */
Runtime runtime_find(const Task *task);

/* Adds to the launch's command or environment, and fills in its fields about the heap. The user's
 * own settings win. Fails, with both sizes, if they ask for a heap that can't fit the grant. */
bool runtime_size(Launch *launch, double heap_slack, Arena *arena, GError **error);

/* What a runtime prints when it is out of memory. */
typedef enum {
    SIGN_FATAL,
    SIGN_UNCAUGHT, /* a JVM goes on after this, without the thread */
    SIGN_BUFFERS,
    SIGN_THREADS,
    SIGN_METASPACE,
    SIGNS,
} Sign;

/* A phrase for each, or NULL. */
Strings runtime_signs(Runtime runtime);

/* A value of NULL unsets it. */
void launch_set_variable(Launch *launch, const char *name, const char *value, Arena *arena);

/* For a runtime's own sizing. */
const char *launch_variable(const Launch *launch, const char *name);
bool launch_choose_heap(Launch *launch, const char *setting, int64_t bytes, GError **error);
int64_t launch_processors(const Launch *launch);

/* A whole number with an optional k, m, g or t; 0 if it is anything else. */
int64_t runtime_read_size(const char *text);
