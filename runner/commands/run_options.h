/* The options of skerry run. */
#pragma once

#include "conf/job_file.h"
#include "runner/engine/host.h"
#include "runner/report/console.h"
#include "runner/report/reports.h"
#include "runner/suite/choice.h"
#include "runner/suite/ctest.h"

typedef struct {
    JobModel model;
    const char *each;
    Strings job_files;
    CtestOptions ctest;
    Choice choice;
    Amount budget; /* 0 for what was not given */
    Enforce enforce;
    const char *out;
    const char *events;
    Reports reports;
    Output output;
    int64_t log_max_bytes;
    bool quiet;
    bool fail_fast;
    bool dry_run;
    bool json;
} RunOptions;
