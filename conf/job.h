/* A job: the tasks that are submitted together and get one result. */
#pragma once

#include "conf/task.h"

enum { JOBS_PER_RUN_MAX = 10000 };

typedef enum { NETWORK_HOST, NETWORK_PRIVATE } Network;

typedef enum { ON_FAILURE_CONTINUE, ON_FAILURE_STOP } OnFailure;

typedef struct {
    Arena *arena; /* owns every string of the job and of its tasks */
    const char *name;
    const char *source;     /* with the name, tells this job from others in earlier runs */
    const char *class_name; /* NULL for the cluster's default */
    const char *user;
    const char *folder;  /* where tasks start, and where a relative program is found */
    Strings environment; /* the submitter's; borrowed */
    GArray *tasks;       /* of Task */
    size_t edge_count;
    int64_t timeout_ms; /* 0 for none */
    int64_t at_ms;      /* when it arrives, in a simulation */
    bool gang;
    OnFailure on_failure;
    Network network;
    Strings files;
    const char *schema; /* for editors alone */
} Job;

extern const Key JOB_KEYS[];

/* An empty job of this process's user, folder and environment. */
Job *job_new(void);
/* With the class, user and network of `model`, whose strings it borrows. */
Job *job_new_like(const Job *model);

void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

Task *job_task(const Job *job, size_t index);

/* The number of copies, over all tasks. */
int64_t job_count_copies(const Job *job);
