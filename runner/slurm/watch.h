/* Follows a run's batches: their events through the shared folder, and their fate through squeue.
 */
#pragma once

#include "runner/report/console.h"
#include "runner/slurm/merger.h"

typedef struct Watch Watch;

/* All of it is borrowed. */
Watch *watch_new(const char *run, size_t batches, Merger *merger, Console *console, bool quiet);

/* Cancels whatever of Slurm's has not ended in order. */
void watch_free(Watch *watch);

/* Submits a batch, or an array of `shards` that starts with it. */
void watch_submit(Watch *watch, Strings sbatch, size_t first, size_t shards);

/* Reads what is new, and asks Slurm if that is due. */
void watch_step(Watch *watch);

/* Has each batch stop as on Ctrl-C. Those that haven't after `patience_ms` are given up. */
void watch_cancel(Watch *watch, const char *cause, int64_t patience_ms);
