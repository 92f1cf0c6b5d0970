/* Makes one record of the events of a run's batches: each job is submitted once and finishes once,
 * and every copy gets a verdict, even if its batch never gave one. */
#pragma once

#include <jansson.h>

#include "runner/slurm/batch.h"

typedef struct Merger Merger;

typedef void MergerSink(void *context, const json_t *event);

/* It borrows arrays of Job and of Batch. The jobs are submitted at once. */
Merger *merger_new(const GPtrArray *jobs, const GPtrArray *batches, const char *run,
                   MergerSink *sink, void *context);
void merger_free(Merger *merger);

/* It may change the event. */
void merger_add(Merger *merger, size_t batch, json_t *event);

/* For a batch that will say no more. What it had running ends for that reason, and the rest fails;
 * or, if the reason is a cancellation of ours, does not run. `cause` ends a sentence. */
void merger_close(Merger *merger, size_t batch, Reason reason, const char *cause, bool ours);

bool merger_batch_is_over(const Merger *merger, size_t batch);

/* What is cancelled from now on has not passed, but does not make its job a cancelled one. */
void merger_fail_fast(Merger *merger);

/* Tells the status, and of jobs that have finished. True once all have. */
bool merger_review(Merger *merger);
