/* A job: the tasks that are submitted together and get one result. */
#pragma once

#include "conf/task.h"

typedef struct {
    Arena *arena; /* owns every string of the job and of its tasks */
    const char *name;
    const char *class_name;
    const char *user;
    const char *folder;  /* where tasks start, and where a relative program is found */
    Strings environment; /* the submitter's; borrowed */
    GArray *tasks;       /* of Task */
} Job;

/* An empty job of this process's user, folder and environment. */
Job *job_new(void);
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

Task *job_task(const Job *job, size_t index);

/* The number of copies, over all tasks. */
int64_t job_count_copies(const Job *job);
