/* A run in the foreground: one engine, with real keepers, a run folder and the console. */
#pragma once

#include "runner/engine/host.h"
#include "runner/report/console.h"

typedef struct {
    Amount budget; /* 0 for what was not given */
    Enforce enforce;
    const char *each;
    const char *out;
    const char *events;
    Output output;
    int64_t log_max_bytes;
    bool quiet;
    bool single; /* one command and one copy, which stands in for Skerry */
} RunOptions;

/* Returns the exit status. */
int foreground_run(Job *job, const RunOptions *options, GError **error);
