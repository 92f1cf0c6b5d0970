/* Reads job files. */
#pragma once

#include "conf/job.h"

/* What the command line gives to each job and task that doesn't set its own. */
typedef struct {
    const char *name; /* NULL for the file's stem */
    Network network;
    Task task;
} JobModel;

/* Adds each job in `text`, the content of `path`, to an array of Job. An error starts with the
 * file, line and column. */
bool job_file_parse(const char *path, const char *text, const JobModel *model, GPtrArray *jobs,
                    GError **error);
