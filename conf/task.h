/* A task: what to run, how many copies, and in what kind of container. */
#pragma once

#include "conf/key.h"
#include "conf/units.h"

#define CONTAINERS_PER_JOB_MAX INT64_C(1000000)

typedef enum { RUNTIME_AUTO, RUNTIME_NATIVE, RUNTIME_JVM, RUNTIME_MONO, RUNTIME_DOTNET } Runtime;

typedef enum { SANDBOX_DEFAULT, SANDBOX_NONE } SandboxKind;

/* Its strings belong to the job's arena. A field that is 0 or NULL was not set. */
typedef struct {
    const char *name;
    const char *item; /* the line of a list that the task was made from */
    Strings command;
    int64_t count;
    Amount amount;
    int64_t processes;
    int64_t timeout_ms;
    int64_t grace_ms;
    int64_t retries;
    int64_t skip_code;
    Strings env;
    const char *workdir;
    Strings files;
    Runtime runtime;
    SandboxKind sandbox;
} Task;

extern const Key TASK_KEYS[];

/* A task with every default. */
Task task_initial(void);

/* The checks that need more than one key, or a look at the files that a key names. */
bool task_check(const Task *task, GError **error);

/* The name that a staged file has in the container's folder. */
char *task_staged_name(const char *path);
