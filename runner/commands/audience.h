/* What the person who waits for a workload gets from its events: the console, the reports and the
 * exit status. */
#pragma once

#include "runner/commands/workload.h"
#include "runner/engine/engine.h"

typedef struct {
    const Workload *workload;
    const RunOptions *options;
    const char *run;
    Console *console;
    int stdout_fd; /* where evaluators' stdout goes */
    bool copies;   /* one command's output is passed on */
    int64_t drawn_ms;
    int status;
} Audience;

/* Unless its keeper `echoes` one command's output, that is read from its logs. */
Audience audience_open(const Workload *workload, const RunOptions *options, const char *run,
                       bool echoes, const Signals *signals);

void audience_follow(Audience *audience, const Event *event);

void audience_tell(const Audience *audience, const GPtrArray *notices);

/* Shows what is new. Returns how long until that is due again; or -1. `engine` may be NULL. */
int64_t audience_refresh(Audience *audience, int64_t elapsed_ms, const Engine *engine);

/* Keeps the timings, and writes the reports. */
bool audience_close(Audience *audience, GError **error);
