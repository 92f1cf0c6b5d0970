/* A job. */
#include "conf/job.h"

#include <unistd.h>

Job *job_new(void) {
    Job *job = g_new0(Job, 1);
    job->arena = arena_new();
    job->class_name = "normal";
    job->user = g_get_user_name();
    job->folder = arena_adopt(job->arena, g_get_current_dir());
    job->environment = (Strings)environ;
    job->tasks = g_array_new(false, false, sizeof(Task));
    return job;
}

void job_free(Job *job) {
    g_array_unref(job->tasks);
    arena_free(job->arena);
    g_free(job);
}

Task *job_task(const Job *job, size_t index) {
    return &g_array_index(job->tasks, Task, index);
}

int64_t job_count_copies(const Job *job) {
    int64_t copies = 0;
    for (size_t i = 0; i < job->tasks->len; i++)
        copies += job_task(job, i)->count;
    return copies;
}
