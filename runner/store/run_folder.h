/* A run's folder, which holds its events and a folder for each job and container. The home lists
 * recent runs by number: as folders, or as links to those that were given their own. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define RUN_EVENTS "events.jsonl"
#define RUN_CONTAINERS "containers"
#define RUN_JOBS "jobs"

typedef struct {
    char *path;
    char *entry; /* in the home */
    int marker;  /* locked while the run is live */
    bool fresh;  /* it held no earlier run */
    bool begun;
} RunFolder;

/* Takes `out`, or a new folder in the home if that is NULL. Changes nothing that was there. */
RunFolder *run_folder_reserve(const char *home, const char *out, GError **error);

/* Clears an earlier run from it, makes the job's folder, and drops old runs from the home. */
bool run_folder_begin(RunFolder *folder, int64_t job_id, GError **error);

/* One that never began leaves nothing of ours. */
void run_folder_free(RunFolder *folder);
