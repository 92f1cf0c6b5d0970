/* Shows submitted jobs as a run would, from their folder. It does not mind the server restarting.
 */
#pragma once

#include "runner/commands/workload.h"

typedef struct Onlooker Onlooker;

/* Does all that could refuse, so it comes before the submission. */
Onlooker *onlooker_new(const Workload *workload, const RunOptions *options, GError **error);
void onlooker_free(Onlooker *onlooker);

/* Returns the exit status. An interruption cancels the jobs, but a hang-up only leaves them. */
int onlooker_watch(Onlooker *onlooker, int64_t first_id, const char *run, GError **error);
