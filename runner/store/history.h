/* How long tasks took in earlier runs. It decides nothing but the order in which they start, so a
 * file that can't be used is left alone, and the run goes on without it. */
#pragma once

#include "conf/job.h"

typedef struct History History;

History *history_new(const char *home);
void history_free(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_free)

/* Sets past_ms in the tasks of an array of Job. */
bool history_load(History *history, const GPtrArray *jobs, GError **error);

/* The job and the task must last until it is saved. */
void history_note(History *history, const Job *job, const Task *task, int64_t wall_ms);

bool history_save(History *history, GError **error);
