/* Makes a job of a CMake build's tests, by asking ctest for them. */
#pragma once

#include "conf/job.h"

typedef struct {
    const char *build; /* as typed */
    const char *configuration;
    Strings memories; /* of REGEX=SIZE */
} CtestOptions;

/* What can't be honoured is added to `notices`, as lines of text. */
bool ctest_fill(Job *job, const CtestOptions *options, Task model, GPtrArray *notices,
                GError **error);

/* The command of a test that was listed without one. If it waits for other tests then they may have
 * built its program, so ctest is asked again. */
Strings ctest_find_command(const Job *job, const Task *task, Arena *arena, GError **error);
